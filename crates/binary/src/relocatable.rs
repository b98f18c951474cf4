//! What the object files of Linux and of Windows have in common.

use super::coff::Coff;
use super::elf::{Elf, edit};
use std::ops::Range;

pub enum Relocatable<'a> {
    Elf(Elf<'a>),
    Coff(Coff<'a>),
}

/// A symbol that an object offers to others, or needs from them.
pub struct Global<'a> {
    pub name: &'a str,
    pub is_strong: bool,
}

pub struct Definition<'a> {
    pub name: &'a str,
    /// Whether a second definition would be an error.
    pub is_strong: bool,
    /// Whether the linker keeps only the first definition of this name, as of an inline function.
    pub is_in_group: bool,
    pub is_code: bool,
    pub size: usize,
    /// A variable's first value. It is empty for one that starts as zeros.
    pub value: &'a [u8],
    /// Whether that value shows little, because it is made of constant addresses or is set before `main`.
    pub is_opaque: bool,
}

impl<'a> Relocatable<'a> {
    /// Returns `None` for any other format, and for a damaged file.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        Elf::parse(bytes).map(Self::Elf).or_else(|| Coff::parse(bytes).map(Self::Coff))
    }

    pub fn globals(&self) -> Vec<Global<'a>> {
        match self {
            Self::Elf(elf) => elf.globals().map(|one| Global { name: one.name, is_strong: one.is_strong() }).collect(),
            Self::Coff(coff) => coff.globals(),
        }
    }

    pub fn definitions(&self) -> Vec<Definition<'a>> {
        let elf = match self {
            Self::Elf(elf) => elf,
            Self::Coff(coff) => return coff.definitions(),
        };
        Vec::from_iter(elf.definitions().map(|(symbol, section)| Definition {
            name: symbol.name,
            is_strong: symbol.is_strong(),
            is_in_group: section.is_in_group(),
            is_code: section.is_code(),
            size: symbol.size,
            value: elf.initial_value(symbol),
            is_opaque: section.name.starts_with(".data.rel.ro"),
        }))
    }

    /// The names that an archive's index lists for it.
    pub fn offered(&self) -> Vec<&'a str> {
        match self {
            Self::Elf(elf) => elf.symbols.iter().filter(|one| one.is_offered()).map(|one| one.name).collect(),
            Self::Coff(coff) => coff.offered(),
        }
    }

    /// A hash of what the object puts into the program. Debug information and temporary files' names do not count.
    pub fn fingerprint(&self) -> Option<String> {
        match self {
            Self::Elf(elf) => elf.fingerprint(),
            Self::Coff(coff) => coff.fingerprint(),
        }
    }

    /// Whether it runs more before or after `main` than nvcc's registration of its kernels.
    pub fn has_own_constructor(&self) -> bool {
        match self {
            Self::Elf(elf) => elf.constructors().iter().any(|name| !name.contains("__cudaRegisterAll")),
            Self::Coff(coff) => coff.has_own_constructor(),
        }
    }

    /// The names that it gives the linker as text, which therefore cannot change.
    pub fn named_to_linker(&self) -> Vec<&'a str> {
        match self {
            Self::Elf(_) => Vec::new(),
            Self::Coff(coff) => coff.named_to_linker(),
        }
    }
}

/// Where the content of the section of this name lies in an object.
pub fn section_range(object: &[u8], name: &str) -> Option<Range<usize>> {
    edit::section_range(object, name).or_else(|| Coff::parse(object)?.section_range(name))
}

/// Gives other content to the section of this name, and returns the size that it had.
///
/// Returns `None`, and changes nothing, unless this is an object with such a section.
pub fn replace_section(object: &mut Vec<u8>, name: &str, content: &[u8]) -> Option<u64> {
    let Some(coff) = Coff::parse(object) else { return edit::replace_section(object, name, content) };
    let old_size = coff.section_range(name)?.len() as u64;
    *object = coff.with_section(name, content)?;
    Some(old_size)
}
