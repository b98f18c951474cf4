//! Carries out the linker options that change which code runs, because Cargo gives no options to dependent crates.

use super::entries::Entry;
use super::line::{self, Item};
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_binary::archive;
use cudagen_binary::elf::Elf;
use cudagen_binary::elf::edit::Editor;
use cudagen_binary::elf::write::{Machine, Object};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What the options of a link line say about symbols.
#[derive(Default)]
pub struct Options {
    /// The names of `-u` and `--require-defined`.
    pub undefined: Vec<String>,
    /// The names of `--wrap`.
    pub wrapped: BTreeSet<String>,
    /// The names that other options give a meaning to, such as `--defsym`.
    pub named: BTreeSet<String>,
    /// The shared libraries that are linked with `--no-as-needed`, as paths or as `-lNAME`.
    pub forced: Vec<Item>,
}

impl Options {
    pub fn read(entries: &[Entry]) -> Self {
        let argument = |entry: &Entry| if let Entry::Argument(text) = entry { Some(text.clone()) } else { None };
        let mut options = Self::default();
        let mut words = Vec::new();
        for item in line::parse(&Vec::from_iter(entries.iter().filter_map(argument)), Path::new("")) {
            match item {
                Item::ForLinker(word) | Item::ForDriver(word) => words.push(word),
                library => options.forced.push(library),
            }
        }
        let mut words = words.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (option, joined) = word.split_once('=').map_or((word, None), |(option, value)| (option, Some(value)));
            let mut value = || joined.or_else(|| words.next()).unwrap_or_default();
            match option.trim_start_matches('-') {
                "u" | "undefined" | "require-defined" => options.undefined.push(value().to_owned()),
                "wrap" => drop(options.wrapped.insert(value().to_owned())),
                "defsym" => options.named.extend(value().split(['=', '+', '-']).map(|name| name.trim().to_owned())),
                name if option.starts_with("-u") && joined.is_none() && !name.starts_with("unique") => {
                    options.undefined.push(name[1..].to_owned());
                }
                _ => {}
            }
        }
        options
    }
}

/// How one `--wrap` is carried out.
pub(crate) struct Wrap {
    pub name: String,
    /// Whether the archives have both the function and its wrapper. The wrapper then takes the function's name, so that
    /// every caller in the program reaches it. Otherwise only the archives' own calls can be redirected.
    pub is_swapped: bool,
}

impl Wrap {
    /// `defined` are the names that the archives of the line define.
    pub fn new(name: &str, defined: &BTreeSet<String>) -> Self {
        Self {
            name: name.to_owned(),
            is_swapped: defined.contains(name) && defined.contains(&format!("__wrap_{name}")),
        }
    }

    fn new_name(&self, name: &str, is_undefined: bool) -> Option<String> {
        match (self.is_swapped, is_undefined) {
            (true, _) if name.strip_prefix("__wrap_") == Some(&self.name) => Some(self.name.clone()),
            (true, false) if name == self.name => Some(format!("__real_{name}")),
            (false, true) if name == self.name => Some(format!("__wrap_{name}")),
            _ => None,
        }
    }

    /// An object that defines `__real_NAME` for the programs whose linker does not get the option.
    pub fn real_function(&self, machine: Machine) -> Vec<u8> {
        let mut object = Object::new(machine);
        object.define_jump(&format!("__real_{}", self.name), &self.name);
        object.finish()
    }
}

/// Writes an archive to `copy` with the wraps carried out, and returns that path. Returns `None` if none concerns it.
pub(crate) fn wrap_archive(path: &Path, wraps: &[Wrap], copy: PathBuf) -> Result<Option<PathBuf>> {
    let bytes = files::read(path)?;
    let members = archive::members(&bytes).unwrap_or_default();
    let wrapped = Vec::from_iter(members.iter().map(|member| wrap_object(member.content, wraps)));
    if wrapped.iter().all(Option::is_none) {
        return Ok(None);
    }
    let objects = wrapped.into_iter().zip(members).map(|(new, old)| new.unwrap_or_else(|| old.content.to_vec()));
    files::write(&copy, archive::of_objects(path, objects.collect())?)?;
    Ok(Some(copy))
}

fn wrap_object(bytes: &[u8], wraps: &[Wrap]) -> Option<Vec<u8>> {
    let object = Elf::parse(bytes)?;
    let mut editor = Editor::new(&object)?;
    let mut is_changed = false;
    for (index, symbol) in object.symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_local()) {
        if let Some(name) = wraps.iter().find_map(|wrap| wrap.new_name(symbol.name, symbol.is_undefined)) {
            editor.rename(index, &name);
            is_changed = true;
        }
    }
    if is_changed { editor.finish() } else { None }
}

/// The entries without the `--wrap` options that have been carried out in full.
pub(crate) fn without_swapped(entries: &[Entry], wraps: &[Wrap]) -> Vec<Entry> {
    let is_swapped = |name: &str| wraps.iter().any(|wrap| wrap.is_swapped && wrap.name == name);
    let word = |entry: &Entry| match entry {
        Entry::Argument(text) => text.strip_prefix("-Wl,").unwrap_or_default().trim_start_matches('-').to_owned(),
        _ => String::new(),
    };
    let mut kept = Vec::new();
    for entry in entries {
        if kept.last().is_some_and(|last| word(last) == "wrap") && is_swapped(&word(entry)) {
            kept.pop();
        } else if !word(entry).strip_prefix("wrap=").is_some_and(is_swapped) {
            kept.push(entry.clone());
        }
    }
    kept
}
