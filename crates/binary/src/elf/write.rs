//! Writes small ELF objects that only steer the linker. A build from a pack has no compiler that could.

use super::{FileHeader, Relocation, SectionHeader, SymbolEntry};
use object::elf::{self, RelocationType, SectionFlags, SectionType, SymbolInfo, SymbolSection, SymbolVisibility};
use object::{I64, LittleEndian as LE, U16, U32, U64, pod};

/// The most groups in one object. Each takes two sections, and more would need the format's extended numbering.
pub const MOST_GROUPS: usize = 30_000;

// The places of the first two sections after the empty one.
const NAMES: u32 = 1;
const SYMBOLS: u32 = 2;

/// The processors that CUDA runs on.
#[derive(Clone, Copy)]
pub enum Machine {
    X86_64,
    Aarch64,
}

#[derive(Default)]
struct NewSection {
    name: u32,
    ty: SectionType,
    flags: SectionFlags,
    link: u32,
    info: u32,
    entry_size: usize,
    content: Vec<u8>,
}

/// A reference from a place in a section to an undefined symbol.
struct Reference<'a> {
    section: u32,
    place: u64,
    ty: RelocationType,
    symbol: &'a str,
    addend: i64,
}

pub struct Object {
    machine: Machine,
    sections: Vec<NewSection>,
}

impl Object {
    pub fn new(machine: Machine) -> Self {
        let names = NewSection { ty: elf::SHT_STRTAB, content: vec![0], ..NewSection::default() };
        let mut object = Self { machine, sections: vec![NewSection::default(), names] };
        object.sections[NAMES as usize].name = object.add_name(".strtab");
        let entry_size = size_of::<SymbolEntry>();
        let symbols =
            NewSection { link: NAMES, info: 1, entry_size, content: vec![0; entry_size], ..NewSection::default() };
        object.add_section(".symtab", elf::SHT_SYMTAB, symbols);
        // Without this section, the linker would give the program an executable stack.
        object.add_section(".note.GNU-stack", elf::SHT_PROGBITS, NewSection::default());
        object
    }

    /// Makes the linker look for a definition of this name, as `-u` does. Returns the symbol's index.
    pub fn refer_to(&mut self, name: &str) -> u32 {
        self.add_symbol(name, SymbolInfo::new(elf::STB_GLOBAL, elf::STT_NOTYPE), elf::STV_DEFAULT, 0)
    }

    /// Holds a function's address in a section that is always kept, so that the shared library which defines it counts as needed.
    pub fn keep(&mut self, name: &str) {
        let ty = match self.machine {
            Machine::X86_64 => elf::R_X86_64_64,
            Machine::Aarch64 => elf::R_AARCH64_ABS64,
        };
        let flags = elf::SHF_ALLOC | elf::SHF_WRITE | elf::SHF_GNU_RETAIN;
        let address = NewSection { flags, content: vec![0; 8], ..NewSection::default() };
        let section = self.add_section(".data.cudagen", elf::SHT_PROGBITS, address);
        self.add_reference(Reference { section, place: 0, ty, symbol: name, addend: 0 });
    }

    /// Defines a name in a group. Two such definitions are duplicates, unless their groups have the same name.
    pub fn define_in_group(&mut self, name: &str, group: &str) {
        let member = self.add_group(group, SymbolInfo::new(elf::STB_WEAK, elf::STT_NOTYPE), 1);
        let empty = NewSection { flags: elf::SHF_ALLOC | elf::SHF_GROUP, ..NewSection::default() };
        self.add_section(".bss.cudagen", elf::SHT_NOBITS, empty);
        self.add_symbol(name, SymbolInfo::new(elf::STB_GLOBAL, elf::STT_NOTYPE), elf::STV_HIDDEN, member);
    }

    /// Defines a function that jumps to another. No shared library sees it, and several objects may define it.
    pub fn define_jump(&mut self, name: &str, destination: &str) {
        let content = match self.machine {
            Machine::X86_64 => vec![0xe9, 0, 0, 0, 0],
            Machine::Aarch64 => vec![0, 0, 0, 0x14],
        };
        self.add_group(name, SymbolInfo::new(elf::STB_GLOBAL, elf::STT_FUNC), 2);
        let code = NewSection {
            flags: elf::SHF_ALLOC | elf::SHF_EXECINSTR | elf::SHF_GROUP,
            content,
            ..NewSection::default()
        };
        let section = self.add_section(".text.cudagen", elf::SHT_PROGBITS, code);
        let symbol = destination;
        self.add_reference(match self.machine {
            Machine::X86_64 => Reference { section, place: 1, ty: elf::R_X86_64_PLT32, symbol, addend: -4 },
            Machine::Aarch64 => Reference { section, place: 0, ty: elf::R_AARCH64_JUMP26, symbol, addend: 0 },
        });
    }

    pub fn finish(self) -> Vec<u8> {
        let mut contents = Vec::new();
        let mut headers = Vec::new();
        for section in &self.sections {
            headers.push(section.header(size_of::<FileHeader>() + contents.len()));
            contents.extend_from_slice(&section.content);
            contents.resize(contents.len().next_multiple_of(8), 0);
        }
        let header = self.header(size_of::<FileHeader>() + contents.len());
        [pod::bytes_of(&header), &contents, pod::bytes_of_slice(&headers)].concat()
    }

    fn header(&self, start_of_section_headers: usize) -> FileHeader {
        let machine = match self.machine {
            Machine::X86_64 => elf::EM_X86_64,
            Machine::Aarch64 => elf::EM_AARCH64,
        };
        FileHeader {
            e_ident: elf::Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: elf::ELFDATA2LSB,
                version: elf::EV_CURRENT,
                // A retained section is one of GNU's extensions.
                os_abi: elf::ELFOSABI_GNU,
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: U16::new(LE, elf::ET_REL),
            e_machine: U16::new(LE, machine),
            e_version: U32::new(LE, elf::EV_CURRENT.0.into()),
            e_entry: U64::default(),
            e_phoff: U64::default(),
            e_shoff: U64::new(LE, start_of_section_headers as u64),
            e_flags: U32::default(),
            e_ehsize: U16::new(LE, size_of::<FileHeader>() as u16),
            e_phentsize: U16::default(),
            e_phnum: U16::default(),
            e_shentsize: U16::new(LE, size_of::<SectionHeader>() as u16),
            e_shnum: U16::new(LE, self.sections.len() as u16),
            e_shstrndx: U16::new(LE, SymbolSection::new(NAMES)),
        }
    }

    /// Adds a group of the `count` sections that are added next, and returns the index of the first, which defines `name`.
    fn add_group(&mut self, name: &str, symbol: SymbolInfo, count: u32) -> u32 {
        let first = self.sections.len() as u32 + 1;
        let content = [elf::GRP_COMDAT.0].into_iter().chain(first..first + count).flat_map(u32::to_le_bytes).collect();
        let info = self.add_symbol(name, symbol, elf::STV_HIDDEN, first);
        let list = NewSection { link: SYMBOLS, info, entry_size: 4, content, ..NewSection::default() };
        self.add_section(".group", elf::SHT_GROUP, list);
        first
    }

    fn add_name(&mut self, name: &str) -> u32 {
        let names = &mut self.sections[NAMES as usize].content;
        let start = names.len();
        names.extend_from_slice(name.as_bytes());
        names.push(0);
        start as u32
    }

    fn add_section(&mut self, name: &str, ty: SectionType, section: NewSection) -> u32 {
        let name = self.add_name(name);
        self.sections.push(NewSection { name, ty, ..section });
        self.sections.len() as u32 - 1
    }

    fn add_symbol(&mut self, name: &str, info: SymbolInfo, visibility: SymbolVisibility, section: u32) -> u32 {
        let entry = SymbolEntry {
            st_name: U32::new(LE, self.add_name(name)),
            st_info: info,
            st_other: elf::SymbolOther::default().with_visibility(visibility),
            st_shndx: U16::new(LE, SymbolSection::new(section)),
            ..SymbolEntry::default()
        };
        let table = &mut self.sections[SYMBOLS as usize].content;
        let index = table.len() / size_of::<SymbolEntry>();
        table.extend_from_slice(pod::bytes_of(&entry));
        index as u32
    }

    fn add_reference(&mut self, Reference { section, place, ty, symbol, addend }: Reference) {
        let entry = Relocation {
            r_offset: U64::new(LE, place),
            r_info: Relocation::r_info(LE, false, self.refer_to(symbol), ty),
            r_addend: I64::new(LE, addend),
        };
        let content = pod::bytes_of(&entry).to_vec();
        let flags = self.sections[section as usize].flags & elf::SHF_GROUP;
        let entry_size = content.len();
        let table = NewSection { flags, link: SYMBOLS, info: section, entry_size, content, ..NewSection::default() };
        self.add_section(".rela.cudagen", elf::SHT_RELA, table);
    }
}

impl NewSection {
    fn header(&self, offset: usize) -> SectionHeader {
        SectionHeader {
            sh_name: U32::new(LE, self.name),
            sh_type: U32::new(LE, self.ty),
            sh_flags: U64::new(LE, self.flags),
            sh_addr: U64::default(),
            sh_offset: U64::new(LE, if self.ty == elf::SHT_NULL { 0 } else { offset as u64 }),
            sh_size: U64::new(LE, self.content.len() as u64),
            sh_link: U32::new(LE, self.link),
            sh_info: U32::new(LE, self.info),
            sh_addralign: U64::new(LE, if self.ty == elf::SHT_GROUP { 4 } else { 8 }),
            sh_entsize: U64::new(LE, self.entry_size as u64),
        }
    }
}
