//! Reads the sections and symbols of a 64-bit little-endian ELF file.
//!
//! A crate for this would add to every user's build, and `objcopy` is not installed everywhere.

pub(super) mod edit;
pub(super) mod write;

use std::collections::BTreeMap;

const SECTION_HEADER: usize = 64;
const SYMBOL: usize = 24;
const RELOCATION: usize = 24;

// The types of sections.
const PROGRAM_BITS: usize = 1;
const SYMBOL_TABLE: usize = 2;
const STRING_TABLE: usize = 3;
const RELOCATIONS: usize = 4;
const DYNAMIC: usize = 6;
const NO_BITS: usize = 8;
const DYNAMIC_SYMBOLS: usize = 11;
const GROUP: usize = 17;
const WIDE_INDICES: usize = 18;

// The flags of sections.
const ALLOCATED: usize = 2;
const EXECUTABLE: usize = 4;
const IN_GROUP: usize = 0x200;

/// Section indices from this one up have special meanings.
const FIRST_RESERVED: usize = 0xff00;
/// The symbol is a plain number.
const ABSOLUTE: usize = 0xfff1;
/// The real index is in another table.
const ESCAPE: usize = 0xffff;

// The bindings of symbols.
const LOCAL: u8 = 0;
const GLOBAL: u8 = 1;
const WEAK: u8 = 2;

/// The visibility of a symbol that shared libraries cannot see.
const HIDDEN: u8 = 2;
/// The type of a symbol that names a function.
const FUNCTION: u8 = 2;

/// How the names start of the sections that list what runs before and after `main`.
const CONSTRUCTOR_LISTS: &[&str] = &[".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors"];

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
    /// Where a shared library loads it. In an object, that is zero.
    address: usize,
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
    ty: u8,
    pub is_undefined: bool,
}

/// What a shared library tells the loader.
#[derive(Default)]
pub(crate) struct Loading<'a> {
    pub soname: Option<&'a str>,
    pub needed: Vec<&'a str>,
    /// The folders of its run path, which may start with `$ORIGIN`.
    pub folders: Vec<&'a str>,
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

    pub fn is_function(&self) -> bool {
        self.ty == FUNCTION
    }
}

impl<'a> Elf<'a> {
    /// Returns `None` for any other format, and for a damaged file.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        if !bytes.starts_with(b"\x7fELF\x02\x01") {
            return None;
        }
        let mut elf = Self { bytes, sections: sections(bytes)?, symbols: Vec::new() };
        // Only a shared library's dynamic symbols take part in a link.
        let Some(table) = elf.of_type(DYNAMIC_SYMBOLS).or(elf.of_type(SYMBOL_TABLE)) else { return Some(elf) };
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
                ty: entry[4] & 0xf,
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
        let Some(section) = symbol.section.map(|index| &self.sections[index]) else { return &[] };
        let start = symbol.offset.wrapping_sub(section.address);
        section.content.get(start..start.saturating_add(symbol.size)).unwrap_or_default()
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

    /// A hash of a shared library's code and data, which leaves out the paths that it was linked with.
    pub fn hash_of_code(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for section in self.sections.iter().filter(|section| [".text", ".rodata", ".nv_fatbin"].contains(&section.name))
        {
            hasher.update(section.content);
        }
        for (symbol, _) in self.definitions().filter(|(_, section)| section.name == ".data") {
            hasher.update(self.initial_value(symbol));
        }
        hasher.finalize().to_string()
    }

    /// The names of the functions that run before and after `main`. A function whose name is unknown has an empty one.
    pub fn constructors(&self) -> Vec<&'a str> {
        let is_list = |section: &Section| CONSTRUCTOR_LISTS.iter().any(|start| section.name.starts_with(start));
        let tables = self.sections.iter().filter(|table| table.ty == RELOCATIONS);
        let tables = tables.filter(|table| self.sections.get(table.info).is_some_and(is_list));
        let name = |entry: &[u8]| {
            // An entry names a local function by its section and its place there.
            let target = self.symbols.get(number(entry, 12, 4)?)?;
            let offset = target.offset.checked_add(number(entry, 16, 8)?)?;
            let is_it =
                |symbol: &&Symbol| symbol.is_function() && symbol.section == target.section && symbol.offset == offset;
            Some(self.symbols.iter().find(is_it)?.name)
        };
        tables
            .flat_map(|table| table.content.chunks_exact(RELOCATION))
            .map(|entry| name(entry).unwrap_or_default())
            .collect()
    }

    pub fn loading(&self) -> Loading<'a> {
        const NEEDED: usize = 1;
        const SONAME: usize = 14;
        const RPATH: usize = 15;
        const RUNPATH: usize = 29;
        let mut loading = Loading::default();
        let Some(table) = self.of_type(DYNAMIC) else { return loading };
        for entry in table.content.chunks_exact(16) {
            let text = || string(self.sections.get(table.link)?.content, number(entry, 8, 8)?);
            match number(entry, 0, 8) {
                Some(NEEDED) => loading.needed.extend(text()),
                Some(SONAME) => loading.soname = text(),
                Some(RPATH | RUNPATH) => loading.folders.extend(text().into_iter().flat_map(|list| list.split(':'))),
                _ => {}
            }
        }
        loading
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
            address: number(header, 16, 8)?,
            ty: number(header, 4, 4)?,
            flags: number(header, 8, 8)?,
            link: number(header, 40, 4)?,
            info: number(header, 44, 4)?,
            header: first + index * SECTION_HEADER,
        })
    };
    (0..count).map(section).collect()
}
