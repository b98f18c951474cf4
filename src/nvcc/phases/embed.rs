//! Puts device code into the sections that `templates/registration.h` left empty in an ELF object.

use crate::base::codec::Bytes;
use std::collections::BTreeSet;

const HEADER_SIZE: usize = 64;
/// In the file's header, this says that the real number is in the first section's header.
const IN_FIRST_SECTION: usize = 0xffff;

/// `images` are the fatbins, each with the kernels that it serves. Returns `None` for another kind of object.
pub(super) fn with_images(
    mut object: Vec<u8>,
    images: &[(Bytes, BTreeSet<String>)],
    has_table: bool,
) -> Option<Vec<u8>> {
    let (mut code, mut table, mut names) = (Vec::new(), (images.len() as u64).to_le_bytes().to_vec(), Vec::new());
    for (index, (image, kernels)) in images.iter().enumerate() {
        table.extend((code.len() as u64).to_le_bytes());
        code.extend_from_slice(&image.0);
        code.resize(code.len().next_multiple_of(8), 0);
        for symbol in kernels {
            names.extend([&[u8::try_from(index).ok()?], symbol.as_bytes(), &[0]].concat());
        }
    }
    fill(&mut object, ".nv_fatbin", &code)?;
    if has_table {
        fill(&mut object, ".rodata.cudagen_images", &[table, names, vec![0]].concat())?;
    }
    Some(object)
}

/// Appends the content to the file, and points the section at it. Nothing refers to more than the section's start.
fn fill(object: &mut Vec<u8>, name: &str, content: &[u8]) -> Option<()> {
    let number = |at: usize, size: usize| {
        let bytes = object.get(at..at.checked_add(size)?)?;
        Some(bytes.iter().rev().fold(0usize, |value, byte| value << 8 | usize::from(*byte)))
    };
    if !object.starts_with(b"\x7fELF\x02\x01") || number(0x3a, 2)? != HEADER_SIZE {
        return None;
    }
    let table = number(0x28, 8)?;
    let count = Some(number(0x3c, 2)?).filter(|count| *count > 0).or_else(|| number(table + 32, 8))?;
    let names = Some(number(0x3e, 2)?).filter(|index| *index != IN_FIRST_SECTION).or_else(|| number(table + 40, 4))?;
    let names = number(table + names * HEADER_SIZE + 24, 8)?;
    let wanted = [name.as_bytes(), &[0]].concat();
    let is_named = |header: &usize| {
        number(*header, 4).and_then(|at| object.get(names + at..)).is_some_and(|rest| rest.starts_with(&wanted))
    };
    let header = (0..count).map(|index| table + index * HEADER_SIZE).find(is_named)?;
    // The user's own code could have put something into the section too.
    if number(header + 32, 8)? != 8 {
        return None;
    }
    let offset = object.len().next_multiple_of(8);
    object[header + 24..header + 32].copy_from_slice(&(offset as u64).to_le_bytes());
    object[header + 32..header + 40].copy_from_slice(&(content.len() as u64).to_le_bytes());
    object.resize(offset, 0);
    object.extend_from_slice(content);
    Some(())
}
