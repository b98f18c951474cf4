//! Reads a link line that was written for a compiler driver, with the linker's own options inside it.

use cudagen_base::files;
use std::path::{Path, PathBuf};

/// The linker's options whose next word is a value, and so no input even if it looks like one.
const TAKE_A_VALUE: &str = "-z -u -e -T -y -m -h -f -F -Map -soname -rpath-link -plugin -plugin-opt --undefined \
    --require-defined --entry --script --wrap --defsym --version-script --dynamic-list --exclude-libs --soname \
    --rpath-link --just-symbols --export-dynamic-symbol --trace-symbol --audit --depaudit";
/// The same for the driver's options.
const DRIVER_TAKES_A_VALUE: &[&str] = &["-z", "-u", "-e", "-T", "-B", "--sysroot"];

/// One thing on a link line.
#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Archive {
        path: PathBuf,
        whole: bool,
    },
    /// `is_forced` keeps the library even if the program uses none of its symbols.
    Shared {
        path: PathBuf,
        is_forced: bool,
    },
    Object(PathBuf),
    /// What follows `-l`, which is a file's name if it starts with a colon.
    Named {
        name: String,
        modes: Modes,
    },
    Folder(PathBuf),
    RunPath(PathBuf),
    /// The archives between these two are searched until they have nothing more to give.
    GroupStart,
    GroupEnd,
    /// A word for the linker itself.
    ForLinker(String),
    ForDriver(String),
}

/// The options that apply to all the libraries after them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Modes {
    pub whole: bool,
    pub only_static: bool,
    pub is_forced: bool,
}

struct Word {
    text: String,
    is_for_linker: bool,
}

fn words(arguments: &[String]) -> Vec<Word> {
    let mut words = Vec::new();
    let mut rest = arguments.iter();
    let for_linker = |text: &str| Word { text: text.to_owned(), is_for_linker: true };
    while let Some(argument) = rest.next() {
        match argument.strip_prefix("-Wl,") {
            Some(list) => words.extend(list.split(',').filter(|text| !text.is_empty()).map(for_linker)),
            None if argument == "-Xlinker" => words.extend(rest.next().map(|text| for_linker(text))),
            None => words.push(Word { text: argument.clone(), is_for_linker: false }),
        }
    }
    words
}

/// Every word of `arguments` becomes an item, or a mode of the items after it. Relative paths start at `base`.
pub fn parse(arguments: &[String], base: &Path) -> Vec<Item> {
    let mut items = Vec::new();
    let mut modes = Modes::default();
    let mut saved = Vec::new();
    let mut words = words(arguments).into_iter();
    let path = |text: &str| files::tidy(&base.join(text));
    while let Some(word) = words.next() {
        let text = word.text.as_str();
        // The linker takes a long option with one dash or with two.
        let option = text.strip_prefix('-').filter(|_| word.is_for_linker).map(|rest| rest.trim_start_matches('-'));
        let (name, joined) = match option.unwrap_or_default().split_once('=') {
            Some((name, value)) => (name, Some(value)),
            None => (option.unwrap_or_default(), None),
        };
        let mut value = |joined: Option<&str>| {
            let joined = joined.filter(|text| !text.is_empty()).map(str::to_owned);
            joined.or_else(|| words.next().map(|word| word.text)).unwrap_or_default()
        };
        match name {
            "whole-archive" | "no-whole-archive" => modes.whole = name == "whole-archive",
            "as-needed" | "no-as-needed" => modes.is_forced = name == "no-as-needed",
            "Bstatic" | "dn" | "non_shared" | "static" => modes.only_static = true,
            "Bdynamic" | "dy" | "call_shared" => modes.only_static = false,
            "push-state" => saved.push(modes),
            "pop-state" => modes = saved.pop().unwrap_or_default(),
            "start-group" | "(" => items.push(Item::GroupStart),
            "end-group" | ")" => items.push(Item::GroupEnd),
            "rpath" | "R" => {
                let list = value(joined);
                items.extend(list.split(':').filter(|one| !one.is_empty()).map(|one| Item::RunPath(one.into())));
            }
            "library" => items.push(Item::Named { name: value(joined), modes }),
            "library-path" => items.push(Item::Folder(path(&value(joined)))),
            _ if text.starts_with("-l") => items.push(Item::Named { name: value(Some(&text[2..])), modes }),
            _ if text.starts_with("-L") => items.push(Item::Folder(path(&value(Some(&text[2..]))))),
            _ if word.is_for_linker && TAKE_A_VALUE.split_whitespace().any(|known| known == text) => {
                items.extend([text.to_owned(), anchored(&value(None), base)].map(Item::ForLinker));
            }
            _ if !word.is_for_linker && DRIVER_TAKES_A_VALUE.contains(&text) => {
                items.extend([text.to_owned(), anchored(&value(None), base)].map(Item::ForDriver));
            }
            _ => items.push(input(text, base, modes).unwrap_or_else(|| match word.is_for_linker {
                true => Item::ForLinker(anchored(text, base)),
                false => Item::ForDriver(anchored(text, base)),
            })),
        }
    }
    items
}

/// The library or object that a word names, if it names one.
fn input(text: &str, base: &Path, modes: Modes) -> Option<Item> {
    let (start, rest) = text.split_once(':').unwrap_or_default();
    if ["/WHOLEARCHIVE", "-WHOLEARCHIVE"].contains(&start.to_uppercase().as_str()) {
        return Some(Item::Archive { path: files::tidy(&base.join(rest)), whole: true });
    }
    if ["/LIBPATH", "-LIBPATH"].contains(&start.to_uppercase().as_str()) {
        return Some(Item::Folder(files::tidy(&base.join(rest))));
    }
    let is_msvc_option = start.starts_with('/') && start[1..].chars().all(|c| c.is_ascii_alphabetic());
    if text.starts_with(['-', '@']) || is_msvc_option {
        return None;
    }
    let path = files::tidy(&base.join(text));
    let name = files::name(text.as_ref());
    match name.rsplit_once('.')? {
        (stem, "lib") if name == text && !path.exists() => Some(Item::Named { name: stem.into(), modes }),
        (_, "a" | "lib") => Some(Item::Archive { path, whole: modes.whole }),
        (_, "o" | "obj") => Some(Item::Object(path)),
        _ if name.ends_with(".so") || name.contains(".so.") => Some(Item::Shared { path, is_forced: modes.is_forced }),
        _ => None,
    }
}

/// The word, with a whole path for the file in `base` that it names, since rustc links in another folder.
fn anchored(text: &str, base: &Path) -> String {
    let (option, value) = split_value(text);
    let path = base.join(value);
    if value.contains('.') && path.is_file() { format!("{option}{}", path.display()) } else { text.to_owned() }
}

fn split_value(text: &str) -> (&str, &str) {
    let start = if text.starts_with('-') { text.find('=') } else { text.starts_with('@').then_some(0) };
    text.split_at(start.map_or(0, |at| at + 1))
}

/// Replaces each `-l` that one of the line's own folders satisfies with the file that the linker would take.
pub fn resolve(items: Vec<Item>) -> Vec<Item> {
    let folders: Vec<_> =
        items.iter().filter_map(|item| if let Item::Folder(path) = item { Some(path.clone()) } else { None }).collect();
    let find = |item: &Item| {
        let Item::Named { name, modes } = item else { return None };
        let names = match name.strip_prefix(':') {
            Some(file) => vec![file.to_owned()],
            None if modes.only_static => vec![format!("lib{name}.a")],
            None => vec![format!("lib{name}.so"), format!("lib{name}.a"), format!("{name}.lib")],
        };
        let mut paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        input(paths.find(|path| path.is_file())?.to_str()?, Path::new(""), *modes)
    };
    items.into_iter().map(|item| find(&item).unwrap_or(item)).collect()
}

impl Item {
    /// The file that the linker reads for this item.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Archive { path, .. } | Self::Shared { path, .. } | Self::Object(path) => Some(path),
            Self::ForLinker(text) | Self::ForDriver(text) => {
                Some(Path::new(split_value(text).1)).filter(|path| path.is_absolute() && path.is_file())
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(line: &str) -> Vec<Item> {
        parse(&Vec::from_iter(line.split(' ').map(str::to_owned)), Path::new("/b"))
    }

    fn archive(path: &str, whole: bool) -> Item {
        Item::Archive { path: path.into(), whole }
    }

    #[test]
    fn an_archive_is_whole_in_every_spelling() {
        for line in [
            "-Wl,--whole-archive w.a -Wl,--no-whole-archive n.a",
            "-Wl,--whole-archive,w.a,--no-whole-archive n.a",
            "-Wl,-whole-archive,w.a -Wl,-no-whole-archive,n.a",
            "-Xlinker --whole-archive -Xlinker w.a -Xlinker --no-whole-archive n.a",
            "-Wl,--push-state,--whole-archive -Wl,--push-state,--as-needed,--pop-state w.a -Wl,--pop-state n.a",
            "/WHOLEARCHIVE:w.a n.a",
        ] {
            assert_eq!(items(line), [archive("/b/w.a", true), archive("/b/n.a", false)], "{line}");
        }
    }

    #[test]
    fn no_word_beside_a_known_option_is_lost() {
        let line = "-L /opt -Wl,-rpath,/x:/y,-z,now -Wl,--start-group,a.a,-Bstatic,-lz,-Bdynamic,--end-group \
                    -Wl,--no-as-needed,/l/libs.so.1,--as-needed -l m -Wl,--exclude-libs,a.a -u start -pthread";
        let linker = |text: &str| Item::ForLinker(text.into());
        let driver = |text: &str| Item::ForDriver(text.into());
        let expected = [
            Item::Folder("/opt".into()),
            Item::RunPath("/x".into()),
            Item::RunPath("/y".into()),
            linker("-z"),
            linker("now"),
            Item::GroupStart,
            archive("/b/a.a", false),
            Item::Named { name: "z".into(), modes: Modes { only_static: true, ..Modes::default() } },
            Item::GroupEnd,
            Item::Shared { path: "/l/libs.so.1".into(), is_forced: true },
            Item::Named { name: "m".into(), modes: Modes::default() },
            linker("--exclude-libs"),
            linker("a.a"),
            driver("-u"),
            driver("start"),
            driver("-pthread"),
        ];
        assert_eq!(items(line), expected);
    }
}
