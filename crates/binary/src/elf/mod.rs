//! Reads the sections and symbols of a 64-bit little-endian ELF file.

pub mod edit;
pub mod inline;
pub mod write;

use cudagen_base::collections::Collect;
use object::elf::{self, SectionType, SymbolInfo};
use object::read::elf::{FileHeader as _, SectionHeader as _, SectionTable};
use object::{LittleEndian as LE, Pod, ReadCache, ReadRef, StringTable, SymbolIndex, pod};
use std::collections::BTreeMap;
use std::path::Path;

type FileHeader = elf::FileHeader64<LE>;
type SectionHeader = elf::SectionHeader64<LE>;
type SymbolEntry = elf::Sym64<LE>;
type Relocation = elf::Rela64<LE>;
type Word = object::U32<LE>;

/// How the files start that this reads.
pub const MAGIC: &[u8] = b"\x7fELF\x02\x01";

/// How the names start of the sections that list what runs before and after `main`.
const CONSTRUCTOR_LISTS: &[&str] = &[".init_array", ".fini_array", ".preinit_array", ".ctors", ".dtors"];

pub struct Elf<'a> {
    bytes: &'a [u8],
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

pub struct Section<'a> {
    pub name: &'a str,
    pub content: &'a [u8],
    index: usize,
    header: &'a SectionHeader,
}

pub struct Symbol<'a> {
    pub name: &'a str,
    /// The index of the section that defines it.
    pub section: Option<usize>,
    pub size: usize,
    offset: usize,
    info: SymbolInfo,
    pub is_undefined: bool,
}

/// What a shared library tells the loader.
#[derive(Default)]
pub struct Loading<'a> {
    pub soname: Option<&'a str>,
    pub needed: Vec<&'a str>,
    /// The folders of its run path, which may start with `$ORIGIN`.
    pub folders: Vec<&'a str>,
}

/// The length of a file that starts like this: up to the end of its tables of sections and segments, which come last.
pub fn declared_length(start: &[u8]) -> Option<u64> {
    let header: &FileHeader = start.read_at(0).ok()?;
    let end = |offset: u64, count: u16, size: u16| offset.saturating_add(u64::from(count) * u64::from(size));
    let of_segments = end(header.e_phoff(LE), header.e_phnum(LE), header.e_phentsize(LE));
    let of_sections = end(header.e_shoff(LE), header.e_shnum(LE), header.e_shentsize(LE));
    Some(of_segments.max(of_sections).max(size_of::<FileHeader>() as u64))
}

/// The names of a shared library's symbols and versions, each ended by a zero. The rest of it may have gigabytes.
pub fn dynamic_names(library: &Path) -> Option<Vec<u8>> {
    let file = ReadCache::new(std::fs::File::open(library).ok()?);
    let headers = file_header(&file)?.section_headers(LE, &file).ok()?;
    let symbols = headers.iter().find(|header| header.sh_type(LE) == elf::SHT_DYNSYM)?;
    Some(headers.get(symbols.link(LE).0)?.data(LE, &file).ok()?.to_vec())
}

/// What a shared library offers to a link.
#[derive(Default)]
pub struct Exports {
    pub soname: Option<String>,
    /// The libraries that it needs itself.
    pub needed: Vec<String>,
    pub functions: Vec<String>,
    pub variables: Vec<String>,
}

/// As [`dynamic_names`], this reads only the library's tables.
pub fn exports(library: &Path) -> Option<Exports> {
    let file = ReadCache::new(std::fs::File::open(library).ok()?);
    let headers = file_header(&file)?.section_headers(LE, &file).ok()?;
    let of_type = |ty| headers.iter().find(|header| header.sh_type(LE) == ty);
    let symbols = of_type(elf::SHT_DYNSYM)?;
    let names = headers.get(symbols.link(LE).0)?.data(LE, &file).ok()?;
    let mut exports = Exports::default();
    for symbol in array::<SymbolEntry>(symbols.data(LE, &file).ok()?) {
        let list = match symbol.st_info.st_type() {
            _ if [elf::SHN_UNDEF, elf::SHN_ABS].contains(&symbol.st_shndx.get(LE)) => continue,
            elf::STT_FUNC | elf::STT_GNU_IFUNC => &mut exports.functions,
            elf::STT_OBJECT => &mut exports.variables,
            _ => continue,
        };
        list.push(string(names, symbol.st_name.get(LE) as usize)?.to_owned());
    }
    for entry in array::<elf::Dyn64<LE>>(of_type(elf::SHT_DYNAMIC)?.data(LE, &file).ok()?) {
        let text = || string(names, entry.d_val.get(LE) as usize).map(str::to_owned);
        match entry.d_tag.get(LE) {
            elf::DT_NEEDED => exports.needed.extend(text()),
            elf::DT_SONAME => exports.soname = text(),
            _ => {}
        }
    }
    Some(exports)
}

fn file_header<'a>(file: impl ReadRef<'a>) -> Option<&'a FileHeader> {
    FileHeader::parse(file).ok().filter(|header| header.is_little_endian())
}

struct SectionHeaders<'a> {
    headers: &'a [SectionHeader],
    names: &'a [u8],
}

fn section_headers(bytes: &[u8]) -> Option<SectionHeaders<'_>> {
    let file = file_header(bytes)?;
    let headers = file.section_headers(LE, bytes).ok()?;
    let names = headers.get(file.shstrndx(LE, bytes).ok()? as usize)?.data(LE, bytes).ok()?;
    Some(SectionHeaders { headers, names })
}

impl<'a> SectionHeaders<'a> {
    fn name(&self, header: &SectionHeader) -> Option<&'a str> {
        string(self.names, header.sh_name.get(LE) as usize)
    }
}

/// `object` would search with `memchr`, which a build script has without optimisation. The standard library has it with.
fn string(table: &[u8], at: usize) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(table.get(at..)?).ok()?.to_str().ok()
}

/// The whole entries in a section's content.
fn array<T: Pod>(content: &[u8]) -> &[T] {
    pod::slice_from_bytes(content, content.len() / size_of::<T>()).map_or(&[], |(entries, _)| entries)
}

impl Section<'_> {
    pub fn is_loaded(&self) -> bool {
        self.header.sh_flags.get(LE).contains(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.header.sh_flags.get(LE).contains(elf::SHF_EXECINSTR)
    }

    /// Whether it belongs to a group, of which the linker keeps only the first that has a given name.
    pub fn is_in_group(&self) -> bool {
        self.header.sh_flags.get(LE).contains(elf::SHF_GROUP)
    }

    fn is(&self, ty: SectionType) -> bool {
        self.header.sh_type.get(LE) == ty
    }

    /// The section that holds the names or the symbols to which this one's entries refer.
    fn link(&self) -> usize {
        self.header.sh_link.get(LE) as usize
    }

    /// For relocations, the section that they apply to. For a group, the symbol that names it.
    fn info(&self) -> usize {
        self.header.sh_info.get(LE) as usize
    }
}

impl Symbol<'_> {
    pub fn is_local(&self) -> bool {
        self.info.st_bind() == elf::STB_LOCAL
    }

    /// Whether an archive's index lists it. That includes common and absolute symbols, which have no section.
    pub fn is_offered(&self) -> bool {
        !self.is_local() && !self.is_undefined
    }

    pub fn is_strong(&self) -> bool {
        self.info.st_bind() == elf::STB_GLOBAL
    }

    pub fn is_function(&self) -> bool {
        self.info.st_type() == elf::STT_FUNC
    }
}

impl<'a> Elf<'a> {
    /// Returns `None` for any other format, and for a damaged file.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let table = section_headers(bytes)?;
        let mut sections = Vec::with_capacity(table.headers.len());
        for (index, header) in table.headers.iter().enumerate() {
            // The first header's size is the number of sections, where that is too large for the file's own header.
            let content = if index == 0 { &[] } else { header.data(LE, bytes).ok()? };
            sections.push(Section { name: table.name(header)?, content, index, header });
        }
        let mut file = Self { bytes, sections, symbols: Vec::new() };
        // Only a shared library's dynamic symbols take part in a link.
        if let Some(section) = file.of_type(elf::SHT_DYNSYM).or_else(|| file.of_type(elf::SHT_SYMTAB)) {
            file.symbols = file.read_symbols(section, table.headers)?;
        }
        Some(file)
    }

    fn read_symbols(&self, section: &Section, headers: &'a [SectionHeader]) -> Option<Vec<Symbol<'a>>> {
        let sections = SectionTable::<FileHeader>::new(headers, StringTable::default());
        let table = sections.symbol_table_by_index(LE, self.bytes, object::SectionIndex(section.index)).ok()?;
        let names = self.sections.get(section.link())?.content;
        let mut symbols = Vec::with_capacity(table.len());
        for entry in table.symbols() {
            let section = match table.symbol_section(LE, entry, SymbolIndex(symbols.len())) {
                Ok(None) => None,
                Ok(Some(section)) if section.0 < headers.len() => Some(section.0),
                _ => return None,
            };
            symbols.push(Symbol {
                name: string(names, entry.st_name.get(LE) as usize)?,
                section,
                size: entry.st_size.get(LE) as usize,
                offset: entry.st_value.get(LE) as usize,
                info: entry.st_info,
                is_undefined: entry.st_shndx.get(LE) == elf::SHN_UNDEF,
            });
        }
        Some(symbols)
    }

    fn of_type(&self, ty: SectionType) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.is(ty))
    }

    fn target_of(&self, relocation: &Relocation) -> Option<&Symbol<'a>> {
        self.symbols.get(relocation.r_sym(LE, false) as usize)
    }

    /// For each section that belongs to a group, the index of the symbol that names the group.
    pub fn group_names(&self) -> BTreeMap<usize, usize> {
        let mut names = BTreeMap::new();
        for group in self.sections.iter().filter(|one| one.is(elf::SHT_GROUP) && one.info() < self.symbols.len()) {
            // The first word holds the group's flags.
            for member in array::<Word>(group.content).iter().skip(1) {
                names.insert(member.get(LE) as usize, group.info());
            }
        }
        names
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
        let start = symbol.offset.wrapping_sub(section.header.sh_addr.get(LE) as usize);
        section.content.get(start..start.saturating_add(symbol.size)).unwrap_or_default()
    }

    /// The default version of one of a shared library's functions.
    pub fn version_of(&self, function: &str) -> Option<&'a str> {
        let headers = section_headers(self.bytes)?.headers;
        let versions =
            SectionTable::<FileHeader>::new(headers, StringTable::default()).versions(LE, self.bytes).ok()??;
        for (index, symbol) in self.symbols.iter().enumerate() {
            let is_code = symbol.section.is_some_and(|section| self.sections[section].is_code());
            let version = versions.version_index(LE, SymbolIndex(index));
            if symbol.name == function && is_code && !version.is_hidden() {
                return str::from_utf8(versions.version(version.into()).ok()??.name()).ok();
            }
        }
        None
    }

    /// A hash of what the object puts into the program. Debug information and temporary files' names do not count.
    pub fn fingerprint(&self) -> Option<String> {
        // Debug information shifts the sections' indices, so only the loaded sections are counted.
        let loaded = self.sections.iter().enumerate().filter(|(_, section)| section.is_loaded());
        let ranks: BTreeMap<_, _> = loaded.clone().enumerate().map(|(rank, (index, _))| (index, rank)).into_map();
        let describe = |symbol: &Symbol| {
            let name = if symbol.is_local() { "" } else { symbol.name };
            let rank = symbol.section.and_then(|index| ranks.get(&index));
            format!("{name} {} {rank:?} {} {}\n", symbol.info.st_bind().0, symbol.offset, symbol.size)
        };
        let mut hasher = blake3::Hasher::new();
        for (_, section) in loaded {
            hasher.update(pod::bytes_of(&section.header.sh_size)).update(section.content);
        }
        for table in self.sections.iter().filter(|section| section.is(elf::SHT_RELA)) {
            let Some(rank) = ranks.get(&table.info()) else { continue };
            hasher.update(&rank.to_le_bytes());
            for entry in array::<Relocation>(table.content) {
                // Debug information shifts the symbols' indices too.
                let without_index =
                    Relocation { r_info: Relocation::r_info(LE, false, 0, entry.r_type(LE, false)), ..*entry };
                hasher.update(pod::bytes_of(&without_index)).update(describe(self.target_of(entry)?).as_bytes());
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
        let tables = self.sections.iter().filter(|table| table.is(elf::SHT_RELA));
        let tables = tables.filter(|table| self.sections.get(table.info()).is_some_and(is_list));
        let name = |entry: &Relocation| {
            // An entry names a local function by its section and its place there.
            let target = self.target_of(entry)?;
            let offset = target.offset.checked_add_signed(entry.r_addend.get(LE) as isize)?;
            let is_it =
                |symbol: &&Symbol| symbol.is_function() && symbol.section == target.section && symbol.offset == offset;
            Some(self.symbols.iter().find(is_it)?.name)
        };
        tables.flat_map(|table| array(table.content)).map(|entry| name(entry).unwrap_or_default()).collect()
    }

    pub fn loading(&self) -> Loading<'a> {
        let mut loading = Loading::default();
        let Some(table) = self.of_type(elf::SHT_DYNAMIC) else { return loading };
        for entry in array::<elf::Dyn64<LE>>(table.content) {
            let text = || string(self.sections.get(table.link())?.content, entry.d_val.get(LE) as usize);
            match entry.d_tag.get(LE) {
                elf::DT_NEEDED => loading.needed.extend(text()),
                elf::DT_SONAME => loading.soname = text(),
                elf::DT_RPATH | elf::DT_RUNPATH => {
                    loading.folders.extend(text().into_iter().flat_map(|list| list.split(':')))
                }
                _ => {}
            }
        }
        loading
    }
}
