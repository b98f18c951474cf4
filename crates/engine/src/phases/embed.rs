//! Puts device code into the sections that `include/registration.h` left empty in an ELF object.

use super::stub::Stub;
use cudagen_base::codec::Bytes;
use cudagen_binary::elf::edit;
use std::collections::BTreeSet;

/// The size of a section that holds only what the header put there.
const EMPTY: u64 = 8;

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
        fill(&mut object, ".rodata.cudagen_images", &[table, names, vec![0]].concat())?;
    }
    Some(object)
}

/// Nothing refers to more than the section's start, unless the user's own code has put something into it too.
fn fill(object: &mut Vec<u8>, name: &str, content: &[u8]) -> Option<()> {
    (edit::replace_section(object, name, content)? == EMPTY).then_some(())
}
