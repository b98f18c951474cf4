//! Gives the symbols of objects their suffixes.

use super::offer::Suffixes;
use super::symbols;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_binary::archive::{self, Member};
use cudagen_binary::elf::Elf;
use cudagen_binary::elf::edit::Editor;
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
pub(crate) fn stateless<'a>(object: &Elf<'a>) -> Vec<&'a str> {
    let in_groups = object.definitions().filter(|(_, section)| section.is_in_group());
    let chosen = in_groups.filter(|(symbol, section)| section.is_code() || symbols::is_table_of_a_type(symbol.name));
    chosen.map(|(symbol, _)| symbol.name).collect()
}

impl Renaming {
    fn apply(&self, object: &Elf) -> Option<Vec<u8>> {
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

/// Writes an archive of ELF objects, with one renaming for each of its files.
pub(crate) fn write_archive(path: &Path, members: &[Member], renamings: &[&Renaming]) -> Result<()> {
    let renamed = |place: usize| {
        let content = members[place].content;
        match renamings[place] {
            Renaming { suffixes, anchor: None, .. } if suffixes.is_empty() => Some(content.into()),
            renaming => Some(renaming.apply(&Elf::parse(content)?)?.into()),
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
    write_archive(path, &members, &vec![renaming; members.len()])
}
