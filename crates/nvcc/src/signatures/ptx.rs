//! Reads kernels and variables from PTX, which says what an image really holds.

use cudagen_cpp::interface::{Demands, Layout};

#[derive(Debug, Default, PartialEq)]
pub struct Entry {
    pub symbol: String,
    pub parameters: Vec<Layout>,
    pub max_threads: Option<u64>,
    pub demands: Option<Demands>,
}

#[derive(Debug, Default)]
pub struct Contents {
    pub entries: Vec<Entry>,
    pub variables: Vec<(String, Layout)>,
    /// How many variables have a form that is not understood.
    pub unread: usize,
}

pub fn parse(ptx: &str) -> Contents {
    let mut contents = Contents::default();
    let mut entry: Option<Entry> = None;
    for line in ptx.split('\n') {
        // Instructions are indented, and they are nearly all of the text.
        if entry.is_none() && !matches!(line.as_bytes(), [b'.', ..]) {
            continue;
        }
        let line = line.trim();
        let line = line.strip_prefix(".visible ").or(line.strip_prefix(".weak ")).unwrap_or(line);
        let (directive, rest) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        match (&mut entry, directive) {
            (None, ".entry") => {
                entry = Some(Entry {
                    symbol: rest.split('(').next().unwrap_or_default().trim().to_owned(),
                    ..Entry::default()
                });
            }
            (None, ".global" | ".const" | ".common") => match declaration(rest) {
                Some(variable) => contents.variables.push(variable),
                None => contents.unread += 1,
            },
            (Some(entry), ".param") => {
                entry.parameters.push(declaration(rest).map_or(Layout { size: 0, align: 0 }, |(_, layout)| layout))
            }
            (Some(entry), ".maxntid") => {
                entry.max_threads =
                    rest.split(',').try_fold(1u64, |all, number| all.checked_mul(number.trim().parse().ok()?));
            }
            (Some(entry), ".reqntid") => entry.demands.get_or_insert_default().block = dimensions(rest),
            (Some(entry), ".reqnctapercluster") => entry.demands.get_or_insert_default().cluster = dimensions(rest),
            (Some(entry), ".explicitcluster") => entry.demands.get_or_insert_default().needs_clusters = true,
            (Some(entry), ".blocksareclusters") => entry.demands.get_or_insert_default().counts_clusters = true,
            (Some(_), "{") => contents.entries.extend(entry.take()),
            _ => {}
        }
        // A semicolon ends the mere declaration of a kernel that is defined further down.
        if line.ends_with(';') && !line.starts_with(".pragma") {
            entry = None;
        }
    }
    contents
}

/// Reads one to three numbers as x, y and z. Anything else gives none, and leaves the check to the driver.
fn dimensions(text: &str) -> Vec<u64> {
    let numbers = text.split(',').chain(["1", "1"]).take(3).map(|number| number.trim().parse::<u32>().map(u64::from));
    numbers.collect::<Result<_, _>>().unwrap_or_default()
}

/// Reads `.align 4 .b8 name[16]`, or `.u64 .ptr .align 1 name` where the alignment is the pointee's.
fn declaration(text: &str) -> Option<(String, Layout)> {
    let mut words = text.split(['=', ';', ',']).next()?.split_whitespace();
    let mut width = None;
    let mut align = None;
    while let Some(word) = words.next() {
        match word.strip_prefix('.') {
            Some("align") => align = words.next()?.parse::<u64>().ok().filter(|_| width.is_none()).or(align),
            Some(kind) => {
                width = width.or(kind.trim_start_matches(['b', 'u', 's', 'f']).parse::<u64>().ok().map(|bits| bits / 8))
            }
            None => {
                let mut parts = word.split(['[', ']']).filter(|part| !part.is_empty());
                let name = parts.next()?.to_owned();
                let size = parts.try_fold(width?, |size, length| size.checked_mul(length.parse().ok()?))?;
                return Some((name, Layout { size, align: align.or(width)? }));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_and_variables() {
        let contents = parse(
            ".global .attribute(.managed) .align 4 .u32 man;\n.visible .const .align 8 .b8 tab[64] = {1, 2};\n\
             .extern .const .align 4 .b8 elsewhere[16];\n.weak .entry k\n(\n\t.param .u64 k_param_0\n)\n;\n\
             .weak .entry k(\n\t.param .u64 .ptr .align 1 k_param_0,\n\t.param .align 16 .b8 k_param_1[32]\n)\n\
             .maxntid 16, 4, 1\n{\n\t.param .b64 param0;\n}\n.entry none()\n{\n}\n",
        );
        let layout = |size, align| Layout { size, align };
        assert_eq!(contents.variables, [("man".into(), layout(4, 4)), ("tab".into(), layout(64, 8))]);
        let parameters = vec![layout(8, 8), layout(32, 16)];
        let k = Entry { symbol: "k".into(), parameters, max_threads: Some(64), demands: None };
        assert_eq!(contents.entries, [k, Entry { symbol: "none".into(), ..Entry::default() }]);
    }

    #[test]
    fn demands_on_a_launch() {
        let demands = |directives| parse(&format!(".entry k()\n{directives}\n{{\n}}\n")).entries.remove(0).demands;
        let sized =
            Demands { block: vec![64, 2, 1], cluster: vec![4, 1, 1], counts_clusters: true, ..Demands::default() };
        assert_eq!(demands(".blocksareclusters\n.reqntid 64, 2, 1\n.reqnctapercluster 4"), Some(sized));
        assert_eq!(demands(".explicitcluster"), Some(Demands { needs_clusters: true, ..Demands::default() }));
        assert_eq!(demands(".maxntid 128, 1, 1\n.maxclusterrank 4"), None);
    }
}
