//! Reads a cubin's sections, symbols and relocations with their places in the file, so that they can be rewritten there.

use cudagen_binary::number;
use object::LittleEndian as LE;
use object::elf::{FileHeader64, SHT_NOBITS, SHT_REL, SHT_RELA};
use object::read::elf::{FileHeader, SectionHeader};
use std::ops::Range;

/// From compute capability 10.0 on, a cubin has its code in a second form too, with tables of its own.
pub(super) const MERCURY_RELA: u32 = 0x7000_0082;
pub(super) const SYMBOL_SIZE: usize = 24;
pub(super) const OBJECT: usize = 1;
pub(super) const FUNCTION: usize = 2;

pub(super) struct Section<'a> {
    pub name: &'a str,
    pub kind: u32,
    /// Its place in the file, which is empty for one that starts as zeros.
    pub range: Range<usize>,
    pub size: usize,
    pub link: usize,
    pub info: usize,
    /// Where its header has its size.
    pub place_of_size: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Symbol<'a> {
    pub name: &'a str,
    pub kind: usize,
    pub section: usize,
    pub offset: usize,
    pub size: usize,
}

pub(super) struct Relocation<'a> {
    pub offset: usize,
    pub kind: usize,
    pub symbol: Symbol<'a>,
    /// It is `None` where the addend stands in the place itself.
    pub addend: Option<usize>,
    /// Its own place in the file.
    pub entry: Range<usize>,
}

pub(super) struct File<'a> {
    pub bytes: &'a [u8],
    pub sections: Vec<Section<'a>>,
}

impl<'a> File<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let header = FileHeader64::<LE>::parse(bytes).ok()?;
        let table = header.sections(LE, bytes).ok()?;
        let mut sections = Vec::new();
        for (index, one) in table.iter().enumerate() {
            let start = one.sh_offset(LE) as usize;
            let size = one.sh_size(LE) as usize;
            sections.push(Section {
                name: str::from_utf8(table.section_name(LE, one).ok()?).ok()?,
                kind: one.sh_type(LE).0,
                range: start..start + if one.sh_type(LE) == SHT_NOBITS { 0 } else { size },
                size,
                link: one.sh_link(LE) as usize,
                info: one.sh_info(LE) as usize,
                place_of_size: header.e_shoff(LE) as usize + 64 * index + 32,
            });
        }
        Some(Self { bytes, sections })
    }

    pub fn content(&self, section: usize) -> &'a [u8] {
        self.sections.get(section).and_then(|section| self.bytes.get(section.range.clone())).unwrap_or_default()
    }

    pub fn name_of(&self, section: usize) -> &'a str {
        self.sections.get(section).map_or("", |section| section.name)
    }

    pub fn symbol(&self, table: usize, index: usize) -> Option<Symbol<'a>> {
        let entry = self.content(table).get(index * SYMBOL_SIZE..)?;
        let name = self.content(self.sections[table].link).get(number(entry, 0, 4)?..)?;
        Some(Symbol {
            name: std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_str().ok()?,
            kind: number(entry, 4, 1)? & 15,
            section: number(entry, 6, 2)?,
            offset: number(entry, 8, 8)?,
            size: number(entry, 16, 8)?,
        })
    }

    /// The tables of relocations, without those for debug information.
    pub fn tables(&self) -> impl Iterator<Item = &Section<'a>> {
        let is_table = |section: &&Section| [SHT_REL.0, SHT_RELA.0, MERCURY_RELA].contains(&section.kind);
        self.sections
            .iter()
            .filter(is_table)
            .filter(|table| !table.name.contains(".debug_") && !table.name.contains(".nv_debug"))
    }

    pub fn relocations(&self, table: &Section) -> Option<Vec<Relocation<'a>>> {
        let size = if table.kind == SHT_REL.0 { 16 } else { 24 };
        let read = |at: usize| {
            Some(Relocation {
                offset: number(self.bytes, at, 8)?,
                kind: number(self.bytes, at + 8, 4)?,
                symbol: self.symbol(table.link, number(self.bytes, at + 12, 4)?)?,
                addend: if size == 24 { Some(number(self.bytes, at + 16, 8)?) } else { None },
                entry: at..at + size,
            })
        };
        table.range.clone().step_by(size).map(read).collect()
    }

    pub fn value_of(&self, symbol: &Symbol) -> &'a [u8] {
        self.content(symbol.section).get(symbol.offset..symbol.offset + symbol.size).unwrap_or_default()
    }
}
