//! Gives the symbols of objects their suffixes.

use super::offer::Suffixes;
use super::symbols;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_binary::archive::{self, Member};
use cudagen_binary::elf::Elf;
use cudagen_binary::elf::edit::Editor;
use cudagen_binary::relocatable::{Definition, Relocatable};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// What becomes of one object's symbols.
#[derive(Clone, Default)]
pub struct Renaming {
    pub suffixes: Suffixes,
    /// The definitions that lose their plain name. All others keep it as a weak alias.
    pub without_alias: BTreeSet<String>,
    /// A new symbol, by which the object can be brought into the program.
    pub anchor: Option<String>,
}

/// The inline functions, template instances and tables of types. They hold no state, so a copy does no harm.
pub(crate) fn stateless<'a>(object: &Relocatable<'a>) -> Vec<&'a str> {
    let in_groups = object.definitions().into_iter().filter(|one| one.is_in_group);
    in_groups.filter(|one| one.is_code || symbols::is_table_of_a_type(one.name)).map(|one| one.name).collect()
}

impl Renaming {
    fn apply(&self, object: &Relocatable) -> Option<Vec<u8>> {
        match object {
            Relocatable::Elf(object) => self.apply_to_elf(object),
            Relocatable::Coff(object) => {
                object.renamed(&|name| self.suffixes.get(name).map(String::as_str), self.anchor.as_deref())
            }
        }
    }

    /// The plain names that a COFF object cannot keep itself, each with its suffix. They go into an archive of their own.
    pub(crate) fn outside_aliases(&self, object: &Relocatable) -> Vec<(String, String)> {
        let Relocatable::Coff(object) = object else { return Vec::new() };
        // Whoever calls an inline function of C, or one of the C++ library, has a copy of it.
        let is_needed = |one: &Definition| one.is_strong || one.name.starts_with('?') && symbols::is_users(one.name);
        let kept =
            object.definitions().into_iter().filter(|one| is_needed(one) && !self.without_alias.contains(one.name));
        kept.filter_map(|one| Some((one.name.to_owned(), self.suffixes.get(one.name)?.clone()))).collect()
    }

    fn apply_to_elf(&self, object: &Elf) -> Option<Vec<u8>> {
        let mut chosen = BTreeMap::new();
        let group_names = object.group_names();
        for (index, symbol) in object.symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_local()) {
            let Some(suffix) = self.suffixes.get(symbol.name) else { continue };
            chosen.insert(index, suffix);
            // The linker keeps one group of each name, so the name of the group must change too.
            if let Some(group_name) = symbol.section.and_then(|section| group_names.get(&section)) {
                chosen.entry(*group_name).or_insert(suffix);
            }
        }
        let mut editor = Editor::new(object)?;
        for (index, suffix) in chosen {
            let symbol = &object.symbols[index];
            let is_aliased = !symbol.is_local() && !self.without_alias.contains(symbol.name);
            if let Some(section) = symbol.section.filter(|_| is_aliased).map(|section| &object.sections[section]) {
                // A shared library that has the same inline function must go on using its own.
                editor.add_alias(index, section.is_in_group() && section.is_code());
            }
            editor.rename(index, &format!("{}{suffix}", symbol.name));
        }
        if let Some(anchor) = &self.anchor {
            editor.add_anchor(anchor);
        }
        editor.finish()
    }
}

/// Writes an archive of objects, with one renaming for each of its files.
pub(crate) fn write_archive(path: &Path, members: &[Member], renamings: &[&Renaming]) -> Result<()> {
    let renamed = |place: usize| {
        let content = members[place].content;
        match renamings[place] {
            Renaming { suffixes, anchor: None, .. } if suffixes.is_empty() => Some(content.into()),
            renaming => Some(renaming.apply(&Relocatable::parse(content)?)?.into()),
        }
    };
    let names = Vec::from_iter(members.iter().map(|member| member.name));
    let writer = archive::Writer::new(&names, &renamed).ok_or_else(|| {
        Error::new(ErrorKind::Link, format!("{} would be larger than the 4 GB that an archive can be", path.display()))
            .fix("choose fewer architectures, or divide the sources among several modules")
    })?;
    files::write_with(path, |file| writer.write_to(file))
}

/// Renames all the objects of an archive alike.
pub(crate) fn rewrite_archive(path: &Path, renaming: &Renaming) -> Result<()> {
    let bytes = files::read(path)?;
    let members = archive::members(&bytes).unwrap_or_default();
    let renamings = vec![renaming; members.len()];
    if !cfg!(windows) {
        return write_archive(path, &members, &renamings);
    }
    // The link line has the archive through a hard link, which would keep a file that was replaced.
    let fresh = path.with_extension("fresh");
    write_archive(&fresh, &members, &renamings)?;
    let copied = std::fs::write(path, files::read(&fresh)?).and_then(|()| std::fs::remove_file(&fresh));
    copied.map_err(|error| files::failed("write", path, error))
}
