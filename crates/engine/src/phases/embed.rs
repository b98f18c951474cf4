//! Puts device code into the sections that `include/registration.h` left empty in an object.

use super::stub::Stub;
use cudagen_base::codec::Bytes;
use cudagen_binary::{number, relocatable};
use cudagen_cpp::interface::Images;
use std::collections::BTreeSet;

/// The size of a section that holds only what the header put there.
const EMPTY: u64 = 8;
/// The table's section in ELF and in COFF.
const TABLE: [&str; 2] = [".rodata.cudagen_images", ".rdata$cudagen_images"];

/// `images` are the fatbins, each with the kernels that it serves. Returns `None` for another kind of object.
pub(super) fn with_images(mut object: Vec<u8>, images: &[(Bytes, BTreeSet<String>)], stub: &Stub) -> Option<Vec<u8>> {
    let mut code = Vec::new();
    let mut table = (images.len() as u64).to_le_bytes().to_vec();
    let mut names = Vec::new();
    for (index, (image, kernels)) in images.iter().enumerate() {
        table.extend((code.len() as u64).to_le_bytes());
        code.extend_from_slice(&image.0);
        code.resize(code.len().next_multiple_of(8), 0);
        for symbol in kernels {
            names.extend([&[u8::try_from(index).ok()?], symbol.as_bytes(), &[0]].concat());
        }
    }
    fill(&mut object, if stub.is_relocatable() { "__nv_relfatbin" } else { ".nv_fatbin" }, &code)?;
    if stub.can_register_apart() {
        let table = [table, names, vec![0]].concat();
        TABLE.iter().find_map(|name| fill(&mut object, name, &table))?;
    }
    Some(object)
}

/// The fatbins that any object registers. Returns `None` if it has none, as before a device link.
pub fn images_of(object: &[u8]) -> Option<Images<&[u8]>> {
    let code = object.get(relocatable::section_range(object, ".nv_fatbin")?)?;
    // A fatbin's header has 16 bytes, and ends with the size of the rest.
    let fatbin_at = |start: usize| code.get(start..start.checked_add(16)?.checked_add(number(code, start + 8, 8)?)?);
    let mut images = Images::new(fatbin_at(0)?);
    let table = TABLE.iter().find_map(|name| relocatable::section_range(object, name));
    let Some(table) = table else { return Some(images) };
    let table = object.get(table)?;
    let count = number(table, 0, 8)?;
    let entries = table.get(count.checked_add(1)?.checked_mul(8)?..)?.split(|byte| *byte == 0);
    for index in 1..count {
        let served = entries.clone().filter(|entry| entry.first().is_some_and(|image| usize::from(*image) == index));
        let symbols = served.map(|entry| String::from_utf8_lossy(&entry[1..]).into_owned());
        images.add(fatbin_at(number(table, 8 * (index + 1), 8)?)?, symbols);
    }
    Some(images)
}

/// Nothing refers to more than the section's start, unless the user's own code has put something into it too.
fn fill(object: &mut Vec<u8>, name: &str, content: &[u8]) -> Option<()> {
    (relocatable::replace_section(object, name, content)? == EMPTY).then_some(())
}
