/// One kernel of a module.
#[derive(Clone, Copy)]
pub struct Chosen<'a> {
    pub engine: &'a Loaded,
    pub kernel: usize,
}

/// An instance of a template: a number for each of its arguments, its kernel's index, and its C++ name.
pub type Row = (&'static [i128], usize, &'static str);

impl Loaded {
    /// A kernel by its symbol, its method's name or its C++ name, which are tried in that order.
    pub fn find(&self, name: &str) -> Result<Chosen<'_>, Error> {
        let Tables { kernels, by_symbol, names, .. } = self.tables;
        let from = &by_symbol[by_symbol.partition_point(|index| kernels[*index].symbol < name)..];
        let mut found: Vec<_> = from.iter().copied().take_while(|index| kernels[*index].symbol == name).collect();
        if found.len() != 1 {
            found = kernels.iter().position(|entry| entry.method == name).map_or(found, |index| vec![index]);
        }
        if found.is_empty() {
            let is_same = |other: &str| other.bytes().filter(|c| *c != b' ').eq(name.bytes().filter(|c| *c != b' '));
            found.extend(names.iter().filter(|one| is_same(one.1)).map(|one| one.0));
        }
        let message = match found[..] {
            [kernel] => return Ok(Chosen { engine: self, kernel }),
            [] => {
                let template = format!("{}<", name.split('<').next().unwrap_or_default().trim());
                let is_like = |other: &&str| other.starts_with(&template) || other.contains(&format!("::{}", template));
                match listed(names.iter().map(|one| one.1).filter(is_like)) {
                    Some(instances) => format!("this module has no kernel `{}`; it has {}", name, instances),
                    None => format!("this module has no kernel `{}`; `SYMBOLS` lists those it has", name),
                }
            }
            _ => {
                let methods = listed(found.iter().map(|index| kernels[*index].method)).unwrap_or_default();
                format!("several kernels have the name `{}`; ask for one of {}", name, methods)
            }
        };
        Err(Error::new(ErrorKind::NotFound, message))
    }

    /// The instance with these arguments. `rows` is sorted, and `wanted` spells the instance for an error.
    #[inline]
    pub fn instance(&self, rows: &[Row], key: &[i128], wanted: impl FnOnce() -> String) -> Result<Chosen<'_>, Error> {
        match rows.binary_search_by(|row| row.0.cmp(key)) {
            Ok(index) => Ok(Chosen { engine: self, kernel: rows[index].1 }),
            Err(_) => Err(no_instance(rows, &wanted())),
        }
    }
}

#[cold]
fn no_instance(rows: &[Row], wanted: &str) -> Error {
    let all = listed(rows.iter().map(|row| row.2)).unwrap_or_default();
    let message =
        format!("there is no instance `{}`; there are {}\nfix: add it to `instances` in Cargo.toml", wanted, all);
    Error::new(ErrorKind::NotFound, message)
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> Option<String> {
    const SHOWN: usize = 64;
    let names: Vec<_> = names.collect();
    let rest = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
    (!names.is_empty()).then(|| names[..names.len().min(SHOWN)].join(", ") + &rest)
}

impl fmt::Debug for Chosen<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.engine.tables.kernels[self.kernel].method)
    }
}
