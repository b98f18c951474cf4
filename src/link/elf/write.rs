//! Writes small ELF objects that only steer the linker. A build from a pack has no compiler that could.

use super::{
    ALLOCATED, EXECUTABLE, FUNCTION, GLOBAL, GROUP, HIDDEN, IN_GROUP, NO_BITS, PROGRAM_BITS, RELOCATION, RELOCATIONS,
    SECTION_HEADER, STRING_TABLE, SYMBOL, SYMBOL_TABLE, WEAK,
};
use crate::toolchain::Target;

const WRITABLE: usize = 1;
/// The flag of a section that the linker keeps although nothing refers to it.
const RETAINED: usize = 0x20_0000;
/// The most groups in one object. Each takes two sections, and more would need the format's extended numbering.
pub(in crate::link) const MOST_GROUPS: usize = 30_000;

// The places of the first two sections after the empty one.
const NAMES: usize = 1;
const SYMBOLS: usize = 2;

/// The processors that CUDA runs on.
#[derive(Clone, Copy)]
pub(in crate::link) enum Machine {
    X86_64 = 62,
    Aarch64 = 183,
}

impl Machine {
    /// Returns `None` for a target whose objects are not ELF.
    pub fn of(target: &Target) -> Option<Self> {
        match target.cpu() {
            _ if target.is_windows() => None,
            "x86_64" => Some(Self::X86_64),
            "aarch64" => Some(Self::Aarch64),
            _ => None,
        }
    }
}

#[derive(Default)]
struct NewSection {
    name: usize,
    ty: usize,
    flags: usize,
    link: usize,
    info: usize,
    entry_size: usize,
    content: Vec<u8>,
}

pub(in crate::link) struct Object {
    machine: Machine,
    sections: Vec<NewSection>,
}

impl Object {
    pub fn new(machine: Machine) -> Self {
        let names = NewSection { ty: STRING_TABLE, content: vec![0], ..NewSection::default() };
        let mut object = Self { machine, sections: vec![NewSection::default(), names] };
        object.sections[NAMES].name = object.add_name(".strtab");
        let content = vec![0; SYMBOL];
        let symbols = NewSection { link: NAMES, info: 1, entry_size: SYMBOL, content, ..NewSection::default() };
        object.add_section(".symtab", SYMBOL_TABLE, symbols);
        // Without this section, the linker would give the program an executable stack.
        object.add_section(".note.GNU-stack", PROGRAM_BITS, NewSection::default());
        object
    }

    /// Makes the linker look for a definition of this name, as `-u` does. Returns the symbol's index.
    pub fn refer_to(&mut self, name: &str) -> usize {
        self.add_symbol(name, [GLOBAL << 4, 0], 0)
    }

    /// Holds a function's address in a section that is always kept, so that the shared library which defines it counts as needed.
    pub fn keep(&mut self, name: &str) {
        const R_X86_64_64: usize = 1;
        const R_AARCH64_ABS64: usize = 257;
        let address = match self.machine {
            Machine::X86_64 => R_X86_64_64,
            Machine::Aarch64 => R_AARCH64_ABS64,
        };
        let section =
            NewSection { flags: ALLOCATED | WRITABLE | RETAINED, content: vec![0; 8], ..NewSection::default() };
        let section = self.add_section(".data.cudagen", PROGRAM_BITS, section);
        self.add_relocation(section, 0, address, name, 0);
    }

    /// Defines a name in a group. Two such definitions are duplicates, unless their groups have the same name.
    pub fn define_in_group(&mut self, name: &str, group: &str) {
        const ONCE: u32 = 1;
        // A group comes before its members.
        let member = self.sections.len() + 1;
        let content = [ONCE, member as u32].map(u32::to_le_bytes).concat();
        let info = self.add_symbol(group, [WEAK << 4, HIDDEN], member);
        self.add_section(
            ".group",
            GROUP,
            NewSection { link: SYMBOLS, info, entry_size: 4, content, ..NewSection::default() },
        );
        self.add_section(".bss.cudagen", NO_BITS, NewSection { flags: ALLOCATED | IN_GROUP, ..NewSection::default() });
        self.add_symbol(name, [GLOBAL << 4, HIDDEN], member);
    }

    /// Defines a function that jumps to another.
    pub fn define_jump(&mut self, name: &str, destination: &str) {
        const R_X86_64_PLT32: usize = 4;
        const R_AARCH64_JUMP26: usize = 282;
        let content = match self.machine {
            Machine::X86_64 => vec![0xe9, 0, 0, 0, 0],
            Machine::Aarch64 => vec![0, 0, 0, 0x14],
        };
        let code = NewSection { flags: ALLOCATED | EXECUTABLE, content, ..NewSection::default() };
        let section = self.add_section(".text.cudagen", PROGRAM_BITS, code);
        self.add_symbol(name, [WEAK << 4 | FUNCTION, HIDDEN], section);
        match self.machine {
            Machine::X86_64 => self.add_relocation(section, 1, R_X86_64_PLT32, destination, -4),
            Machine::Aarch64 => self.add_relocation(section, 0, R_AARCH64_JUMP26, destination, 0),
        }
    }

    pub fn finish(self) -> Vec<u8> {
        const HEADER: usize = 64;
        let (mut contents, mut headers) = (Vec::new(), Vec::new());
        for section in &self.sections {
            let offset = if section.ty == 0 { 0 } else { HEADER + contents.len() };
            put::<4>(&mut headers, &[section.name, section.ty]);
            put::<8>(&mut headers, &[section.flags, 0, offset, section.content.len()]);
            put::<4>(&mut headers, &[section.link, section.info]);
            put::<8>(&mut headers, &[if section.ty == GROUP { 4 } else { 8 }, section.entry_size]);
            contents.extend_from_slice(&section.content);
            contents.resize(contents.len().next_multiple_of(8), 0);
        }
        // This says: 64 bits, little-endian, version 1, with GNU's extensions.
        let mut bytes = b"\x7fELF\x02\x01\x01\x03\0\0\0\0\0\0\0\0".to_vec();
        put::<2>(&mut bytes, &[1, self.machine as usize]);
        put::<4>(&mut bytes, &[1]);
        put::<8>(&mut bytes, &[0, 0, HEADER + contents.len()]);
        put::<4>(&mut bytes, &[0]);
        put::<2>(&mut bytes, &[HEADER, 0, 0, SECTION_HEADER, self.sections.len(), NAMES]);
        [bytes, contents, headers].concat()
    }

    fn add_name(&mut self, name: &str) -> usize {
        let names = &mut self.sections[NAMES].content;
        let start = names.len();
        names.extend_from_slice(name.as_bytes());
        names.push(0);
        start
    }

    fn add_section(&mut self, name: &str, ty: usize, section: NewSection) -> usize {
        let name = self.add_name(name);
        self.sections.push(NewSection { name, ty, ..section });
        self.sections.len() - 1
    }

    /// `kind` holds the byte with the binding and the type, and the one with the visibility.
    fn add_symbol(&mut self, name: &str, kind: [u8; 2], section: usize) -> usize {
        let name = self.add_name(name);
        let table = &mut self.sections[SYMBOLS].content;
        put::<4>(table, &[name]);
        table.extend_from_slice(&kind);
        put::<2>(table, &[section]);
        put::<8>(table, &[0, 0]);
        table.len() / SYMBOL - 1
    }

    fn add_relocation(&mut self, section: usize, place: usize, ty: usize, name: &str, addend: isize) {
        let mut content = Vec::new();
        put::<8>(&mut content, &[place]);
        put::<4>(&mut content, &[ty, self.refer_to(name)]);
        content.extend_from_slice(&(addend as i64).to_le_bytes());
        let table =
            NewSection { link: SYMBOLS, info: section, entry_size: RELOCATION, content, ..NewSection::default() };
        self.add_section(".rela.cudagen", RELOCATIONS, table);
    }
}

/// Appends little-endian numbers of `LENGTH` bytes each.
fn put<const LENGTH: usize>(bytes: &mut Vec<u8>, numbers: &[usize]) {
    for number in numbers {
        bytes.extend_from_slice(&(*number as u64).to_le_bytes()[..LENGTH]);
    }
}
