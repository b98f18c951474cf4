//! Reads, edits and writes ELF files, COFF objects and archives, on top of the `object` crate.
//!
//! That crate's own writers would add three dependencies to every user's build, so its structs are written as they are.

pub mod archive;
pub mod coff;
pub mod dll;
pub mod elf;
pub mod relocatable;

/// A little-endian number of up to eight bytes, for NVIDIA's formats, which `object` does not know.
pub fn number(bytes: &[u8], at: usize, length: usize) -> Option<usize> {
    let mut whole = [0; 8];
    whole[..length].copy_from_slice(bytes.get(at..at.checked_add(length)?)?);
    u64::from_le_bytes(whole).try_into().ok()
}

#[cfg(test)]
mod tests;
