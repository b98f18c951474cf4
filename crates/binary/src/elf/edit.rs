//! Changes the symbols and the sections of an ELF object. New contents go to the end of the file, so nothing has to move.

use super::{Elf, SectionHeader, SymbolEntry, Word, array, file_header, section_headers};
use object::elf::{SHN_ABS, SHT_SYMTAB, SHT_SYMTAB_SHNDX, STB_WEAK, STT_FUNC, STT_NOTYPE, STV_HIDDEN};
use object::read::elf::FileHeader as _;
use object::{LittleEndian as LE, pod};

/// An object's table of symbols while it is changed. Each symbol keeps its index, by which relocations know it.
pub struct Editor<'a> {
    object: &'a Elf<'a>,
    entries: Vec<SymbolEntry>,
    names: Vec<u8>,
    /// The symbols' sections, in an object that has too many sections for the entries themselves.
    wide_indices: Option<Vec<Word>>,
}

impl<'a> Editor<'a> {
    /// Returns `None` for an object without symbols.
    pub fn new(object: &'a Elf<'a>) -> Option<Self> {
        let table = object.of_type(SHT_SYMTAB)?;
        Some(Self {
            object,
            entries: array(table.content).to_vec(),
            names: object.sections.get(table.link())?.content.to_vec(),
            wide_indices: object.of_type(SHT_SYMTAB_SHNDX).map(|section| array(section.content).to_vec()),
        })
    }

    pub fn rename(&mut self, index: usize, name: &str) {
        self.entries[index].st_name.set(LE, self.names.len() as u32);
        self.names.extend_from_slice(name.as_bytes());
        self.names.push(0);
    }

    /// Adds a weak symbol with the name and the place that a definition has now. Shared libraries see no hidden one.
    pub fn add_alias(&mut self, index: usize, is_hidden: bool) {
        let mut alias = self.entries[index];
        alias.set_st_info(STB_WEAK, alias.st_type());
        if is_hidden {
            alias.st_other = alias.st_other.with_visibility(STV_HIDDEN);
        }
        self.entries.push(alias);
        if let Some(indices) = &mut self.wide_indices {
            indices.extend(indices.get(index).copied());
        }
    }

    /// Adds a symbol that stands for nothing. A reference to it makes the linker take the object from its archive.
    pub fn add_anchor(&mut self, name: &str) {
        let mut anchor = SymbolEntry::default();
        anchor.set_st_info(STB_WEAK, STT_NOTYPE);
        anchor.st_other = anchor.st_other.with_visibility(STV_HIDDEN);
        anchor.st_shndx.set(LE, SHN_ABS);
        self.entries.push(anchor);
        if let Some(indices) = &mut self.wide_indices {
            indices.push(Word::default());
        }
        self.rename(self.entries.len() - 1, name);
    }

    pub fn finish(self) -> Option<Vec<u8>> {
        let mut bytes = self.object.bytes.to_vec();
        let table = self.object.of_type(SHT_SYMTAB)?;
        set_content(&mut bytes, table.index, pod::bytes_of_slice(&self.entries))?;
        set_content(&mut bytes, table.link(), &self.names)?;
        if let Some(indices) = &self.wide_indices {
            set_content(&mut bytes, self.object.of_type(SHT_SYMTAB_SHNDX)?.index, pod::bytes_of_slice(indices))?;
        }
        // gcc's intermediate code still has the old names. A linker that cannot find it uses the machine code.
        for section in self.object.sections.iter().filter(|section| section.name.starts_with(".gnu.lto_")) {
            let without_dot = section.header.sh_name.get(LE) + 1;
            header_mut(&mut bytes, section.index)?.sh_name.set(LE, without_dot);
        }
        Some(bytes)
    }
}

/// A relocatable cubin in which some kernels are weak, and have `ending` after their names.
///
/// Their sections get it too, because nvlink joins sections by name.
pub fn with_weak_kernels(cubin: &[u8], is_meant: &dyn Fn(&str) -> bool, ending: &str) -> Option<Vec<u8>> {
    let object = Elf::parse(cubin)?;
    let is_its_own = |name: &str| name.rsplit('.').next().is_some_and(is_meant);
    let mut editor = Editor::new(&object)?;
    for (index, symbol) in object.symbols.iter().enumerate().filter(|(_, symbol)| is_its_own(symbol.name)) {
        editor.rename(index, &format!("{}{ending}", symbol.name));
        if symbol.is_function() {
            editor.entries[index].set_st_info(STB_WEAK, STT_FUNC);
        }
    }
    let mut bytes = editor.finish()?;
    let mut names = section_headers(&bytes)?.names.to_vec();
    for section in object.sections.iter().filter(|section| is_its_own(section.name)) {
        header_mut(&mut bytes, section.index)?.sh_name.set(LE, names.len() as u32);
        names.extend([section.name, ending, "\0"].concat().into_bytes());
    }
    let index = file_header(&bytes[..])?.shstrndx(LE, &bytes[..]).ok()?;
    set_content(&mut bytes, index as usize, &names)?;
    Some(bytes)
}

/// Gives other content to the section of this name, and returns the size that it had. No symbol is read.
///
/// Returns `None`, and changes nothing, unless this is an ELF object with such a section.
pub fn replace_section(object: &mut Vec<u8>, name: &str, content: &[u8]) -> Option<u64> {
    let table = section_headers(object)?;
    let index = table.headers.iter().position(|header| table.name(header) == Some(name))?;
    let old_size = table.headers[index].sh_size.get(LE);
    set_content(object, index, content)?;
    Some(old_size)
}

/// Where the content of the section of this name lies in an object. No symbol is read.
pub fn section_range(object: &[u8], name: &str) -> Option<std::ops::Range<usize>> {
    let table = section_headers(object)?;
    let header = table.headers.iter().find(|header| table.name(header) == Some(name))?;
    let start = header.sh_offset.get(LE) as usize;
    Some(start..start.checked_add(header.sh_size.get(LE) as usize)?)
}

fn set_content(object: &mut Vec<u8>, section: usize, content: &[u8]) -> Option<()> {
    let start = object.len().next_multiple_of(8);
    let header = header_mut(object, section)?;
    header.sh_offset.set(LE, start as u64);
    header.sh_size.set(LE, content.len() as u64);
    object.resize(start, 0);
    object.extend_from_slice(content);
    Some(())
}

fn header_mut(object: &mut [u8], section: usize) -> Option<&mut SectionHeader> {
    let table = file_header(&*object)?.e_shoff.get(LE) as usize;
    let (header, _) = pod::from_bytes_mut(object.get_mut(table + section * size_of::<SectionHeader>()..)?).ok()?;
    Some(header)
}
