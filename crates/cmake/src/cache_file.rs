//! Reads `CMakeCache.txt`.

pub(crate) const NAME: &str = "CMakeCache.txt";

pub(crate) struct CacheFile<'a> {
    pub entries: Vec<Entry<'a>>,
}

/// A line of the form `NAME:TYPE=VALUE`.
pub struct Entry<'a> {
    pub name: &'a str,
    pub ty: &'a str,
    pub value: &'a str,
    pub line: &'a str,
}

impl<'a> CacheFile<'a> {
    pub fn parse(text: &'a str) -> Self {
        let entry = |line: &'a str| {
            let (left, value) = line.split_once('=')?;
            let (name, ty) = left.rsplit_once(':')?;
            Some(Entry { name, ty, value, line })
        };
        let lines = text.lines().filter(|line| !line.starts_with('#') && !line.starts_with("//"));
        Self { entries: lines.filter_map(entry).collect() }
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.entries.iter().find(|entry| entry.name == name).map(|entry| entry.value)
    }
}
