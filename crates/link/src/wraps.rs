//! Carries out `--wrap` without the linker, so that it holds in dependent crates' programs too.

use super::entries::Entry;
use super::libraries::Archives;
use super::linked::Linked;
use super::runtimes;
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_binary::archive;
use cudagen_binary::elf::Elf;
use cudagen_binary::elf::edit::Editor;
use cudagen_binary::elf::write::{Machine, Object};
use std::collections::BTreeSet;

/// The other parts of the C library, which replace none of its functions.
const OF_C_LIBRARY: &[&str] = &["m", "dl", "rt", "pthread"];

pub(crate) struct Wrap {
    pub name: String,
    pub method: Method,
}

#[derive(PartialEq)]
pub(crate) enum Method {
    /// The archives have both the function and its wrapper, which takes the function's name.
    Swap,
    /// The C library has the function. The program gets one of that name, and reaches the real one by this version.
    Interpose { version: String },
    /// Only the linker can find every call.
    Linker,
}

impl Wrap {
    /// The object that leads every call to the wrapper, where the method needs one.
    pub fn interposer(&self, machine: Machine) -> Option<Vec<u8>> {
        let Self { name, method: Method::Interpose { version } } = self else { return None };
        let mut object = Object::new(machine);
        object.define_jump(name, &format!("__wrap_{name}"));
        object.define_jump(&format!("__real_{name}"), &format!("{name}@{version}"));
        Some(object.finish())
    }

    /// The names that must keep their spelling.
    pub fn pinned(&self) -> Vec<String> {
        match self.method {
            Method::Swap => Vec::new(),
            Method::Interpose { .. } | Method::Linker => vec![self.name.clone(), format!("__wrap_{}", self.name)],
        }
    }
}

impl Linked<'_> {
    /// Chooses a method for each name, and replaces the archives in which a function and its wrapper are swapped.
    pub(crate) fn wrap(&self, names: &BTreeSet<String>, line: &[Entry], archives: &mut Archives) -> Result<Vec<Wrap>> {
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let defined = archives.values().flat_map(|archive| archive::symbols(&archive.path)).into_set();
        let mut wraps = Vec::new();
        let mut swapped = Vec::new();
        for name in names {
            let method = if !defined.contains(name) {
                self.version_of(name, line)?.map_or(Method::Linker, |version| Method::Interpose { version })
            } else if defined.contains(&format!("__wrap_{name}")) {
                swapped.push(name.as_str());
                Method::Swap
            } else {
                Method::Linker
            };
            wraps.push(Wrap { name: name.clone(), method });
        }
        for (index, archive) in archives.values_mut().enumerate() {
            let bytes = files::read(&archive.path)?;
            let members = archive::members(&bytes).unwrap_or_default();
            let changed = Vec::from_iter(members.iter().map(|member| swap(member.content, &swapped)));
            if changed.iter().any(Option::is_some) {
                let objects = changed.into_iter().zip(members).map(|(new, old)| new.unwrap_or(old.content.to_vec()));
                let copy = self.folder.join(format!("wrapped/{index}.a"));
                files::write(&copy, archive::of_objects(&archive.path, objects.collect())?)?;
                archive.path = copy;
            }
        }
        Ok(wraps)
    }

    /// The version of a function of the C library, unless a library on the line may have one of that name.
    ///
    /// GNU ld binds a version rightly only if the library comes after the interposer, and only the C library always does.
    fn version_of(&self, function: &str, line: &[Entry]) -> Result<Option<String>> {
        let Ok(compiler) = self.target.cc().try_get_compiler() else { return Ok(None) };
        let find = |file: &str| runtimes::compilers_file(self.env, compiler.path(), file);
        for entry in line {
            let library = match entry {
                Entry::Shared(path) => Some(path.clone()),
                Entry::Library(name) if OF_C_LIBRARY.contains(&name.as_str()) => continue,
                Entry::Library(name) => find(&format!("lib{name}.so"))?,
                _ => continue,
            };
            let bytes = library.map(|path| files::read(&path)).transpose()?.unwrap_or_default();
            if Elf::parse(&bytes).is_none_or(|library| library.definitions().any(|(one, _)| one.name == function)) {
                return Ok(None);
            }
        }
        let bytes = find("libc.so.6")?.map(|path| files::read(&path)).transpose()?.unwrap_or_default();
        Ok(Elf::parse(&bytes).and_then(|library| library.version_of(function)).map(str::to_owned))
    }
}

/// Returns `None` for an object that knows none of the names.
fn swap(bytes: &[u8], names: &[&str]) -> Option<Vec<u8>> {
    let object = Elf::parse(bytes)?;
    let mut editor = Editor::new(&object)?;
    let mut is_changed = false;
    for (index, symbol) in object.symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_local()) {
        let new_name = match symbol.name.strip_prefix("__wrap_") {
            Some(name) if names.contains(&name) => name.to_owned(),
            _ if names.contains(&symbol.name) && !symbol.is_undefined => format!("__real_{}", symbol.name),
            _ => continue,
        };
        editor.rename(index, &new_name);
        is_changed = true;
    }
    if is_changed { editor.finish() } else { None }
}

/// The entries without the `--wrap` options that have been carried out.
pub(crate) fn without_carried_out(entries: &[Entry], wraps: &[Wrap]) -> Vec<Entry> {
    let is_done = |name: &str| wraps.iter().any(|wrap| wrap.method != Method::Linker && wrap.name == name);
    let word = |entry: &Entry| match entry {
        Entry::Argument(text) => text.strip_prefix("-Wl,").unwrap_or_default().trim_start_matches('-').to_owned(),
        _ => String::new(),
    };
    let mut kept = Vec::new();
    for entry in entries {
        if kept.last().is_some_and(|last| word(last) == "wrap") && is_done(&word(entry)) {
            kept.pop();
        } else if !word(entry).strip_prefix("wrap=").is_some_and(is_done) {
            kept.push(entry.clone());
        }
    }
    kept
}
