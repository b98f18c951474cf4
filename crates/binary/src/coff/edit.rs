//! Changes the symbols and the sections of a COFF object. Its tables of symbols and of names stay at its end.

use super::{Coff, Scope};
use object::pe::{
    self, AnonObjectHeaderBigobj as BigHeader, ImageAuxSymbolSection, ImageFileHeader as Header, ImageSectionHeader,
};
use object::{LittleEndian as LE, pod};
use std::mem::offset_of;

/// An object that is taken apart in front of its symbols.
struct Parts {
    body: Vec<u8>,
    symbols: Vec<u8>,
    /// The names that do not fit their entries, after four bytes for the table's size.
    names: Vec<u8>,
}

impl Parts {
    /// The first eight bytes of a symbol with this name.
    fn add_name(&mut self, name: &str) -> Option<[u8; 8]> {
        let place = u64::from(u32::try_from(self.names.len()).ok()?) << 32;
        self.names.extend(name.bytes().chain([0]));
        Some(place.to_le_bytes())
    }
}

impl Coff<'_> {
    /// The object with a suffix on some of its global symbols. Each keeps its index, by which relocations know it.
    ///
    /// `anchor` is a new symbol that stands for nothing. A reference to it makes the linker take the object from its archive.
    pub fn renamed<'s>(&self, suffix_of: &dyn Fn(&str) -> Option<&'s str>, anchor: Option<&str>) -> Option<Vec<u8>> {
        let mut parts = self.parts()?;
        let size = self.layout.symbol_size;
        for (index, symbol) in self.symbols.iter().filter(|(_, symbol)| symbol.scope != Scope::Local) {
            if let Some(suffix) = suffix_of(symbol.name) {
                let name = parts.add_name(&[symbol.name, suffix].concat())?;
                parts.symbols[index * size..][..8].copy_from_slice(&name);
            }
        }
        if let Some(anchor) = anchor {
            let name = parts.add_name(anchor)?;
            // After the name and the value comes the section's number, which is -1 for an absolute symbol.
            parts.symbols.extend(name.into_iter().chain([0; 4]).chain(std::iter::repeat_n(0xff, size - 16)));
            parts.symbols.extend([0, 0, pe::IMAGE_SYM_CLASS_EXTERNAL.0, 0]);
        }
        self.joined(parts)
    }

    /// The object with other content in its one section of this name.
    pub fn with_section(&self, name: &str, content: &[u8]) -> Option<Vec<u8>> {
        let place = self.only_section(name)?;
        let mut parts = self.parts()?;
        let (start, size) = (parts.body.len().next_multiple_of(8), u32::try_from(content.len()).ok()?);
        let at = self.layout.section_headers + place * size_of::<ImageSectionHeader>();
        let (header, _) = pod::from_bytes_mut::<ImageSectionHeader>(parts.body.get_mut(at..)?).ok()?;
        header.pointer_to_raw_data.set(LE, start.try_into().ok()?);
        header.size_of_raw_data.set(LE, size);
        parts.body.resize(start, 0);
        parts.body.extend_from_slice(content);
        let hash = *blake3::hash(content).as_bytes();
        let checksum = u32::from_le_bytes(*hash.first_chunk()?);
        // An incremental link knows a changed object by its date, and a changed section by MSVC's table of checksums.
        let date = if self.layout.is_big {
            offset_of!(BigHeader, time_date_stamp)
        } else {
            offset_of!(Header, time_date_stamp)
        };
        parts.body.get_mut(date..date + 4)?.copy_from_slice(&hash[..4]);
        if let Some(table) = self.section_range(".chks64").filter(|table| table.len() >= 8 * (place + 1)) {
            parts.body.get_mut(table)?[8 * place..][..8].copy_from_slice(&hash[..8]);
        }
        if let Some(index) = self.sections[place].symbol {
            let record = parts.symbols.get_mut((index + 1) * self.layout.symbol_size..)?;
            let (described, _) = pod::from_bytes_mut::<ImageAuxSymbolSection>(record).ok()?;
            described.length.set(LE, size);
            // The linker may join two sections that have the same checksum.
            described.check_sum.set(LE, checksum);
        }
        self.joined(parts)
    }

    /// Returns `None` if anything follows the names.
    fn parts(&self) -> Option<Parts> {
        let symbols = &self.layout.symbols;
        let names = self.bytes.get(symbols.end..)?;
        let size = crate::number(names, 0, 4)?.max(4);
        (symbols.start > 0 && names.get(size..)?.iter().all(|byte| *byte == 0)).then(|| Parts {
            body: self.bytes[..symbols.start].to_vec(),
            symbols: self.bytes[symbols.clone()].to_vec(),
            names: names[..size].to_vec(),
        })
    }

    fn joined(&self, Parts { mut body, symbols, mut names }: Parts) -> Option<Vec<u8>> {
        let start = u32::try_from(body.len()).ok()?;
        let count = u32::try_from(symbols.len() / self.layout.symbol_size).ok()?;
        if self.layout.is_big {
            let (header, _) = pod::from_bytes_mut::<BigHeader>(&mut body).ok()?;
            header.pointer_to_symbol_table.set(LE, start);
            header.number_of_symbols.set(LE, count);
        } else {
            let (header, _) = pod::from_bytes_mut::<Header>(&mut body).ok()?;
            header.pointer_to_symbol_table.set(LE, start);
            header.number_of_symbols.set(LE, count);
        }
        let size = u32::try_from(names.len()).ok()?;
        names[..4].copy_from_slice(&size.to_le_bytes());
        body.extend(symbols.into_iter().chain(names));
        Some(body)
    }
}
