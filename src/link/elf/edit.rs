//! Changes the symbols and the sections of an ELF object. New contents go to the end of the file, so nothing has to move.

use super::{ABSOLUTE, Elf, GROUP, HIDDEN, SYMBOL, SYMBOL_TABLE, WEAK, WIDE_INDICES, number};
use std::collections::BTreeMap;

/// An object's table of symbols while it is changed. Each symbol keeps its index, by which relocations know it.
pub(in crate::link) struct Editor<'a> {
    object: &'a Elf<'a>,
    entries: Vec<u8>,
    names: Vec<u8>,
    /// The symbols' sections, in an object that has too many sections for the entries themselves.
    wide_indices: Option<Vec<u8>>,
}

impl<'a> Editor<'a> {
    /// Returns `None` for an object without symbols.
    pub fn new(object: &'a Elf<'a>) -> Option<Self> {
        let table = object.of_type(SYMBOL_TABLE)?;
        Some(Self {
            object,
            entries: table.content.to_vec(),
            names: object.sections[table.link].content.to_vec(),
            wide_indices: object.of_type(WIDE_INDICES).map(|section| section.content.to_vec()),
        })
    }

    pub fn rename(&mut self, index: usize, name: &str) {
        let at = index * SYMBOL;
        self.entries[at..at + 4].copy_from_slice(&(self.names.len() as u32).to_le_bytes());
        self.names.extend_from_slice(name.as_bytes());
        self.names.push(0);
    }

    /// Adds a weak symbol with the name and the place that a definition has now. Shared libraries see no hidden one.
    pub fn add_alias(&mut self, index: usize, is_hidden: bool) {
        let alias = self.entries.len();
        self.entries.extend_from_within(index * SYMBOL..(index + 1) * SYMBOL);
        self.entries[alias + 4] = WEAK << 4 | self.entries[alias + 4] & 0xf;
        if is_hidden {
            self.entries[alias + 5] = self.entries[alias + 5] & !3 | HIDDEN;
        }
        if let Some(indices) = self.wide_indices.as_mut().filter(|indices| indices.len() >= 4 * index + 4) {
            indices.extend_from_within(4 * index..4 * index + 4);
        }
    }

    /// Adds a symbol that stands for nothing. A reference to it makes the linker take the object from its archive.
    pub fn add_anchor(&mut self, name: &str) {
        let index = self.entries.len() / SYMBOL;
        self.entries.extend_from_slice(&[0, 0, 0, 0, WEAK << 4, HIDDEN]);
        self.entries.extend_from_slice(&(ABSOLUTE as u16).to_le_bytes());
        self.entries.resize((index + 1) * SYMBOL, 0);
        if let Some(indices) = &mut self.wide_indices {
            indices.extend_from_slice(&[0; 4]);
        }
        self.rename(index, name);
    }

    pub fn finish(self) -> Option<Vec<u8>> {
        let (object, mut bytes) = (self.object, self.object.bytes.to_vec());
        let table = object.of_type(SYMBOL_TABLE)?;
        append(&mut bytes, table.header, &self.entries);
        append(&mut bytes, object.sections[table.link].header, &self.names);
        if let Some(indices) = &self.wide_indices {
            append(&mut bytes, object.of_type(WIDE_INDICES)?.header, indices);
        }
        // gcc's intermediate code still has the old names. A linker that cannot find it uses the machine code.
        for section in object.sections.iter().filter(|section| section.name.starts_with(".gnu.lto_")) {
            let without_dot = number(&bytes, section.header, 4)? as u32 + 1;
            bytes[section.header..section.header + 4].copy_from_slice(&without_dot.to_le_bytes());
        }
        Some(bytes)
    }
}

impl Elf<'_> {
    /// For each section that belongs to a group, the index of the symbol that names the group.
    pub(in crate::link) fn group_names(&self) -> BTreeMap<usize, usize> {
        let mut names = BTreeMap::new();
        for group in self.sections.iter().filter(|section| section.ty == GROUP && section.info < self.symbols.len()) {
            let members = group.content.chunks_exact(4).skip(1).filter_map(|entry| number(entry, 0, 4));
            names.extend(members.map(|member| (member, group.info)));
        }
        names
    }

    /// The object with other content in the section of this name.
    pub fn with_section(&self, name: &str, content: Vec<u8>) -> Option<Vec<u8>> {
        let mut bytes = self.bytes.to_vec();
        append(&mut bytes, self.sections.iter().find(|section| section.name == name)?.header, &content);
        Some(bytes)
    }
}

/// Gives new content to the section whose header is at this place.
fn append(bytes: &mut Vec<u8>, header: usize, content: &[u8]) {
    let start = bytes.len().next_multiple_of(8);
    bytes.resize(start, 0);
    bytes.extend_from_slice(content);
    bytes[header + 24..header + 32].copy_from_slice(&(start as u64).to_le_bytes());
    bytes[header + 32..header + 40].copy_from_slice(&(content.len() as u64).to_le_bytes());
}
