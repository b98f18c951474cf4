//! Reads the sections and symbols of a COFF object for x86-64 or Arm64, be it a plain one or one from `/bigobj`.

mod edit;
pub mod write;

use super::relocatable::{Definition, Global};
use object::pe::{self, ImageSectionHeader};
use object::read::coff::{CoffHeader, Symbol as _};
use object::{LittleEndian as LE, SymbolIndex, pod};
use std::collections::BTreeMap;
use std::ops::Range;

/// The list of constructors into which nvcc puts the registration of an object's kernels.
const OF_NVCC: &str = ".CRT$XCT";
/// MSVC has a class's "vector deleting destructor" fall back on the plain one through a weak symbol.
const WEAK_DESTRUCTOR: &str = "??_E";

pub struct Coff<'a> {
    bytes: &'a [u8],
    layout: Layout,
    sections: Vec<Section<'a>>,
    /// They are listed by their indices, which count their auxiliary records too.
    symbols: BTreeMap<usize, Symbol<'a>>,
}

/// Where an object's tables lie.
struct Layout {
    is_big: bool,
    section_headers: usize,
    symbols: Range<usize>,
    symbol_size: usize,
}

struct Section<'a> {
    name: &'a str,
    header: &'a ImageSectionHeader,
    content: &'a [u8],
    /// The index of the symbol that describes it.
    symbol: Option<usize>,
    /// Whether other objects may have it too, and the linker keeps one.
    is_in_group: bool,
    /// Whether a constructor is kept or dropped with it.
    has_constructor: bool,
}

struct Symbol<'a> {
    name: &'a str,
    scope: Scope,
    /// Its place in `sections`.
    section: Option<usize>,
    offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scope {
    Local,
    Undefined,
    /// That includes common and absolute symbols, which have no section.
    Defined,
    /// It stands for another symbol unless something defines it. An archive's index lists only an alias.
    Weak {
        is_alias: bool,
    },
}

impl<'a> Coff<'a> {
    /// Returns `None` for any other format, for an import, for the result of `/GL`, and for a damaged file.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [0x64, 0x86 | 0xaa, ..] => Self::read::<pe::ImageFileHeader>(bytes),
            [0, 0, 0xff, 0xff, ..] => Self::read::<pe::AnonObjectHeaderBigobj>(bytes),
            _ => None,
        }
    }

    fn read<Header: CoffHeader>(bytes: &'a [u8]) -> Option<Self> {
        let mut offset = 0;
        let header = Header::parse(bytes, &mut offset).ok()?;
        let table = header.symbols(bytes).ok()?;
        let mut sections = Vec::new();
        for header in header.sections(bytes, offset).ok()?.iter() {
            let name = str::from_utf8(header.name(table.strings()).ok()?).ok()?;
            let content = header.coff_data(bytes).ok()?;
            sections.push(Section { name, header, content, symbol: None, is_in_group: false, has_constructor: false });
        }
        let mut symbols = BTreeMap::new();
        for (SymbolIndex(index), entry) in table.iter() {
            let section = entry.section().map(|number| number.0 - 1);
            if let Some(place) = section.filter(|_| entry.has_aux_section()) {
                let described = table.aux_section(SymbolIndex(index)).ok()?;
                let own = sections.get_mut(place)?;
                own.symbol = own.symbol.or(Some(index));
                let is_comdat = own.header.characteristics.get(LE).contains(pe::IMAGE_SCN_LNK_COMDAT);
                own.is_in_group = is_comdat && described.selection != pe::IMAGE_COMDAT_SELECT_NODUPLICATES;
                if is_comdat && described.selection == pe::IMAGE_COMDAT_SELECT_ASSOCIATIVE && own.is_constructors() {
                    let high = if Header::is_type_bigobj() { described.high_number.get(LE) } else { 0 };
                    let leader = usize::from(described.number.get(LE)) | usize::from(high) << 16;
                    sections.get_mut(leader.checked_sub(1)?)?.has_constructor = true;
                }
            }
            let scope = match entry.storage_class() {
                pe::IMAGE_SYM_CLASS_EXTERNAL if entry.section_number() != pe::IMAGE_SYM_UNDEFINED => Scope::Defined,
                pe::IMAGE_SYM_CLASS_EXTERNAL if entry.value() != 0 => Scope::Defined,
                pe::IMAGE_SYM_CLASS_EXTERNAL => Scope::Undefined,
                pe::IMAGE_SYM_CLASS_WEAK_EXTERNAL => {
                    let search = table.aux_weak_external(SymbolIndex(index)).ok()?.weak_search_type.get(LE);
                    Scope::Weak { is_alias: search == pe::IMAGE_WEAK_EXTERN_SEARCH_ALIAS }
                }
                _ => Scope::Local,
            };
            if section.is_some_and(|place| place >= sections.len()) {
                return None;
            }
            let name =
                if scope == Scope::Local { "" } else { str::from_utf8(entry.name(table.strings()).ok()?).ok()? };
            symbols.insert(index, Symbol { name, scope, section, offset: entry.value() as usize });
        }
        let (start, symbol_size) = (header.pointer_to_symbol_table() as usize, size_of::<Header::SymbolBytes>());
        let layout = Layout {
            is_big: Header::is_type_bigobj(),
            section_headers: offset as usize,
            symbols: start..start + table.len() * symbol_size,
            symbol_size,
        };
        Some(Self { bytes, layout, sections, symbols })
    }

    fn is_strong(&self, symbol: &Symbol) -> bool {
        !matches!(symbol.scope, Scope::Weak { .. }) && symbol.section.is_none_or(|at| !self.sections[at].is_in_group)
    }

    pub fn globals(&self) -> Vec<Global<'a>> {
        let globals = self.symbols.values().filter(|symbol| symbol.scope != Scope::Local);
        globals.map(|symbol| Global { name: symbol.name, is_strong: self.is_strong(symbol) }).collect()
    }

    pub fn offered(&self) -> Vec<&'a str> {
        let is_offered = |symbol: &&Symbol| matches!(symbol.scope, Scope::Defined | Scope::Weak { is_alias: true });
        self.symbols.values().filter(is_offered).map(|symbol| symbol.name).collect()
    }

    /// A symbol has no size here, so that of a variable is right only where it has a section to itself, as in a group.
    pub fn definitions(&self) -> Vec<Definition<'a>> {
        let describe = |symbol: &Symbol<'a>| {
            let (name, is_strong) = (symbol.name, self.is_strong(symbol));
            if matches!(symbol.scope, Scope::Weak { .. }) {
                let is_in_group = name.starts_with(WEAK_DESTRUCTOR);
                let (is_code, is_opaque) = (true, false);
                return Some(Definition { name, is_strong, is_in_group, is_code, size: 0, value: &[], is_opaque });
            }
            let section = &self.sections[symbol.section.filter(|_| symbol.scope == Scope::Defined)?];
            let flags = section.header.characteristics.get(LE);
            let has_addresses = section.header.number_of_relocations.get(LE) > 0;
            Some(Definition {
                name,
                is_strong,
                is_in_group: section.is_in_group,
                is_code: flags.contains(pe::IMAGE_SCN_CNT_CODE),
                size: (section.header.size_of_raw_data.get(LE) as usize).saturating_sub(symbol.offset),
                value: section.content.get(symbol.offset..).unwrap_or_default(),
                is_opaque: section.has_constructor || has_addresses && !flags.contains(pe::IMAGE_SCN_MEM_WRITE),
            })
        };
        self.symbols.values().filter_map(describe).collect()
    }

    pub fn has_own_constructor(&self) -> bool {
        self.sections.iter().any(|section| section.is_constructors() && section.name != OF_NVCC)
    }

    /// The names in options such as `/EXPORT:name,DATA`, `/INCLUDE:name` and `/ALTERNATENAME:name=other`.
    pub fn named_to_linker(&self) -> Vec<&'a str> {
        let texts = self.sections.iter().filter(|section| section.name == ".drectve");
        let options = texts.filter_map(|section| str::from_utf8(section.content).ok()).flat_map(|text| text.split(' '));
        let names_symbols = |(option, _): &(&str, &str)| {
            let option = option.trim_start_matches(['"', '-', '/']);
            ["export", "include", "alternatename"].iter().any(|known| option.eq_ignore_ascii_case(known))
        };
        let values = options.filter_map(|option| option.split_once(':')).filter(names_symbols);
        values.flat_map(|(_, value)| value.split(['=', ','])).map(|name| name.trim_matches(['"', '\0'])).collect()
    }

    pub fn fingerprint(&self) -> Option<String> {
        let is_loaded = |section: &Section| {
            let flags = section.header.characteristics.get(LE);
            !flags.contains(pe::IMAGE_SCN_MEM_DISCARDABLE) && !flags.contains(pe::IMAGE_SCN_LNK_REMOVE)
        };
        // Debug information shifts the sections' indices, so only the loaded sections are counted.
        let mut count = 0;
        let ranks = Vec::from_iter(self.sections.iter().map(|section| {
            count += usize::from(is_loaded(section));
            count
        }));
        let describe = |Symbol { name, scope, section, offset }: &Symbol| {
            format!("{name} {scope:?} {:?} {offset}\n", section.map(|place| ranks[place]))
        };
        let mut hasher = blake3::Hasher::new();
        for section in self.sections.iter().filter(|section| is_loaded(section) || section.name == ".drectve") {
            hasher.update(pod::bytes_of(&section.header.size_of_raw_data)).update(section.content);
            for entry in section.header.coff_relocations(self.bytes).ok()? {
                let target = self.symbols.get(&(entry.symbol_table_index.get(LE) as usize))?;
                hasher.update(pod::bytes_of(&entry.virtual_address)).update(pod::bytes_of(&entry.typ));
                hasher.update(describe(target).as_bytes());
            }
        }
        for symbol in self.symbols.values().filter(|symbol| symbol.scope != Scope::Local) {
            hasher.update(describe(symbol).as_bytes());
        }
        Some(hasher.finalize().to_string())
    }

    /// The place of the one section of this name.
    fn only_section(&self, name: &str) -> Option<usize> {
        let mut places = (0..self.sections.len()).filter(|place| self.sections[*place].name == name);
        places.next().filter(|_| places.next().is_none())
    }

    pub fn section_range(&self, name: &str) -> Option<Range<usize>> {
        let (start, size) = self.sections[self.only_section(name)?].header.coff_file_range()?;
        Some(start as usize..start as usize + size as usize)
    }
}

impl Section<'_> {
    fn is_constructors(&self) -> bool {
        self.name.starts_with(".CRT$")
    }
}
