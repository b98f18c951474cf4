//! Reads the sections and symbols of a 64-bit little-endian ELF file, and renames symbols in an object.
//!
//! A crate for this would add to every user's build, and `objcopy` is not installed everywhere.

use std::collections::BTreeMap;

const SECTION_HEADER: usize = 64;
const SYMBOL: usize = 24;
const RELOCATION: usize = 24;

// The types of sections.
const SYMBOL_TABLE: usize = 2;
const RELOCATIONS: usize = 4;
const NO_BITS: usize = 8;
const GROUP: usize = 17;
const WIDE_INDICES: usize = 18;

// The flags of sections.
const ALLOCATED: usize = 2;
const EXECUTABLE: usize = 4;
const IN_GROUP: usize = 0x200;

/// Section indices from this one up have special meanings.
const FIRST_RESERVED: usize = 0xff00;
/// The real index is in another table.
const ESCAPE: usize = 0xffff;

// The bindings of symbols.
const LOCAL: u8 = 0;
const GLOBAL: u8 = 1;
const WEAK: u8 = 2;

pub(crate) struct Elf<'a> {
    bytes: &'a [u8],
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

pub(crate) struct Section<'a> {
    pub name: &'a str,
    pub content: &'a [u8],
    /// Its size in memory. A section of zeros has that, but no content.
    size: usize,
    ty: usize,
    flags: usize,
    link: usize,
    info: usize,
    /// The place of the section's header in the file.
    header: usize,
}

pub(crate) struct Symbol<'a> {
    pub name: &'a str,
    /// The index of the section that defines it.
    pub section: Option<usize>,
    pub size: usize,
    offset: usize,
    binding: u8,
    is_undefined: bool,
}

/// A little-endian number of `length` bytes.
pub(crate) fn number(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    let mut whole = [0; 8];
    whole[..length].copy_from_slice(bytes.get(at..at.checked_add(length)?)?);
    u64::from_le_bytes(whole).try_into().ok()
}

fn string(table: &[u8], at: usize) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(table.get(at..)?).ok()?.to_str().ok()
}

impl Section<'_> {
    pub fn is_loaded(&self) -> bool {
        self.flags & ALLOCATED != 0
    }

    pub fn is_code(&self) -> bool {
        self.flags & EXECUTABLE != 0
    }

    /// Whether it belongs to a group, of which the linker keeps only the first that has a given name.
    pub fn is_in_group(&self) -> bool {
        self.flags & IN_GROUP != 0
    }
}

impl Symbol<'_> {
    pub fn is_local(&self) -> bool {
        self.binding == LOCAL
    }

    /// Whether an archive's index lists it. That includes common and absolute symbols, which have no section.
    pub fn is_offered(&self) -> bool {
        !self.is_local() && !self.is_undefined
    }

    pub fn is_strong(&self) -> bool {
        self.binding == GLOBAL
    }
}

impl<'a> Elf<'a> {
    /// Returns `None` for any other format, and for a damaged file.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            return None;
        }
        let mut elf = Self { bytes, sections: sections(bytes)?, symbols: Vec::new() };
        let Some(table) = elf.of_type(SYMBOL_TABLE) else { return Some(elf) };
        let (names, wide) = (elf.sections.get(table.link)?.content, elf.of_type(WIDE_INDICES));
        let mut symbols = Vec::new();
        for (index, entry) in table.content.chunks_exact(SYMBOL).enumerate() {
            let section = match number(entry, 6, 2)? {
                ESCAPE => Some(number(wide?.content, 4 * index, 4)?),
                0 | FIRST_RESERVED.. => None,
                section => Some(section),
            };
            if section.is_some_and(|section| section >= elf.sections.len()) {
                return None;
            }
            let (offset, size) = (number(entry, 8, 8)?, number(entry, 16, 8)?);
            let name = string(names, number(entry, 0, 4)?)?;
            symbols.push(Symbol {
                name,
                section,
                size,
                offset,
                binding: entry[4] >> 4,
                is_undefined: entry[6..8] == [0, 0],
            });
        }
        elf.symbols = symbols;
        Some(elf)
    }

    fn of_type(&self, ty: usize) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.ty == ty)
    }

    /// The symbols that it offers to other objects, or needs from them.
    pub fn globals(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.symbols.iter().filter(|symbol| !symbol.is_local())
    }

    /// Each symbol that other objects can refer to, with the section that defines it.
    pub fn definitions(&self) -> impl Iterator<Item = (&Symbol<'a>, &Section<'a>)> {
        self.globals().filter_map(|symbol| Some((symbol, &self.sections[symbol.section?])))
    }

    /// A variable's first value. It is empty for one that starts as zeros.
    pub fn initial_value(&self, symbol: &Symbol) -> &'a [u8] {
        let content = symbol.section.map_or(&[][..], |index| self.sections[index].content);
        content.get(symbol.offset..symbol.offset.saturating_add(symbol.size)).unwrap_or_default()
    }

    /// A hash of what the object puts into the program. Debug information and temporary files' names do not count.
    pub fn fingerprint(&self) -> Option<String> {
        // Debug information shifts the sections' indices, so only the loaded sections are counted.
        let loaded = self.sections.iter().enumerate().filter(|(_, section)| section.is_loaded());
        let ranks: BTreeMap<_, _> = loaded.clone().enumerate().map(|(rank, (index, _))| (index, rank)).collect();
        let describe = |symbol: &Symbol| {
            let name = if symbol.is_local() { "" } else { symbol.name };
            let rank = symbol.section.and_then(|index| ranks.get(&index));
            format!("{name} {} {rank:?} {} {}\n", symbol.binding, symbol.offset, symbol.size)
        };
        let mut hasher = blake3::Hasher::new();
        for (_, section) in loaded {
            hasher.update(&section.size.to_le_bytes()).update(section.content);
        }
        for table in self.sections.iter().filter(|section| section.ty == RELOCATIONS) {
            let Some(rank) = ranks.get(&table.info) else { continue };
            hasher.update(&rank.to_le_bytes());
            for entry in table.content.chunks_exact(RELOCATION) {
                // An entry holds a place, a type, the index of a symbol and an addend.
                let symbol = self.symbols.get(number(entry, 12, 4)?)?;
                hasher.update(&entry[..12]).update(describe(symbol).as_bytes()).update(&entry[16..]);
            }
        }
        hasher.update(self.globals().map(describe).collect::<String>().as_bytes());
        Some(hasher.finalize().to_string())
    }

    /// The object with a suffix added to each of these names, and to the names of the groups that define them.
    ///
    /// An inline definition stays reachable under its old name too, as a weak symbol. An ordinary one does not, because
    /// the linker could then take it for the earlier module's.
    pub fn renamed(&self, suffixes: &BTreeMap<String, String>) -> Option<Vec<u8>> {
        let global = self.symbols.iter().enumerate().filter(|(_, symbol)| !symbol.is_local());
        let mut chosen: BTreeMap<_, _> =
            global.filter_map(|(index, symbol)| Some((index, suffixes.get(symbol.name)?))).collect();
        if chosen.is_empty() {
            return Some(self.bytes.to_vec());
        }
        let homes: BTreeMap<_, _> =
            chosen.iter().filter_map(|(index, suffix)| Some((self.symbols[*index].section?, *suffix))).collect();
        for group in self.sections.iter().filter(|section| section.ty == GROUP) {
            let mut members = group.content.chunks_exact(4).skip(1).filter_map(|entry| number(entry, 0, 4));
            if let Some(suffix) = members.find_map(|member| homes.get(&member)) {
                chosen.insert(group.info, suffix);
            }
        }

        let (table, wide) = (self.of_type(SYMBOL_TABLE)?, self.of_type(WIDE_INDICES));
        let strings = &self.sections[table.link];
        let (mut entries, mut text) = (table.content.to_vec(), strings.content.to_vec());
        let mut indices = wide.map(|section| section.content.to_vec());
        for (index, suffix) in chosen {
            let (symbol, at) = (self.symbols.get(index)?, index * SYMBOL);
            if symbol.section.is_some() && !symbol.is_local() && !symbol.is_strong() {
                let alias = entries.len();
                entries.extend_from_within(at..at + SYMBOL);
                entries[alias + 4] = WEAK << 4 | entries[alias + 4] & 0xf;
                if let (Some(indices), Some(wide)) = (&mut indices, wide) {
                    indices.extend_from_slice(wide.content.get(4 * index..4 * index + 4)?);
                }
            }
            entries[at..at + 4].copy_from_slice(&u32::try_from(text.len()).ok()?.to_le_bytes());
            text.extend_from_slice(format!("{}{suffix}\0", symbol.name).as_bytes());
        }

        let mut replaced = BTreeMap::from([(table.header, entries), (strings.header, text)]);
        replaced.extend(wide.map(|section| section.header).zip(indices));
        Some(self.with_contents(replaced))
    }

    /// The object with other content in the section of this name.
    pub fn with_section(&self, name: &str, content: Vec<u8>) -> Option<Vec<u8>> {
        let section = self.sections.iter().find(|section| section.name == name)?;
        Some(self.with_contents([(section.header, content)].into()))
    }

    /// `replaced` is keyed by the place of each section's header. The new contents go to the end of the file, so that
    /// nothing else has to move.
    fn with_contents(&self, replaced: BTreeMap<usize, Vec<u8>>) -> Vec<u8> {
        let mut bytes = self.bytes.to_vec();
        for (header, content) in replaced {
            let start = bytes.len().next_multiple_of(8);
            bytes.resize(start, 0);
            bytes.extend_from_slice(&content);
            bytes[header + 24..header + 32].copy_from_slice(&(start as u64).to_le_bytes());
            bytes[header + 32..header + 40].copy_from_slice(&(content.len() as u64).to_le_bytes());
        }
        bytes
    }
}

fn sections(bytes: &[u8]) -> Option<Vec<Section<'_>>> {
    let first = number(bytes, 40, 8)?;
    let header = |index: usize| bytes.get(first..)?.get(index.checked_mul(SECTION_HEADER)?..)?.get(..SECTION_HEADER);
    let content = |header: &[u8]| match number(header, 4, 4)? {
        0 | NO_BITS => Some(&[][..]),
        _ => bytes.get(number(header, 24, 8)?..)?.get(..number(header, 32, 8)?),
    };
    // Numbers that are too large for the file's header are in the first section's.
    let count = match number(bytes, 60, 2)? {
        0 => number(header(0)?, 32, 8)?,
        count => count,
    };
    let names = match number(bytes, 62, 2)? {
        ESCAPE => content(header(number(header(0)?, 40, 4)?)?)?,
        index => content(header(index)?)?,
    };
    let section = |index| {
        let header = header(index)?;
        Some(Section {
            name: string(names, number(header, 0, 4)?)?,
            content: content(header)?,
            size: number(header, 32, 8)?,
            ty: number(header, 4, 4)?,
            flags: number(header, 8, 8)?,
            link: number(header, 40, 4)?,
            info: number(header, 44, 4)?,
            header: first + index * SECTION_HEADER,
        })
    };
    (0..count).map(section).collect()
}
