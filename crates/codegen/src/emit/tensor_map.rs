//! Lets `types` map `CUtensorMap` to cudarc's, whose alignment follows a Cargo feature and not the toolkit.
//!
//! CUDA 12 aligns a tensor map to 64 bytes, and CUDA 13 to 128. The driver copies a kernel's arguments to where the
//! kernel wants them, and every map in a buffer is aligned to its size, so either alignment serves in Rust. A struct
//! that holds a map still has its own size, alignment and offsets asserted.

use crate::definitions;
use crate::names::mapped_types;
use crate::writer::RustWriter;
use cudagen_config::Bindings;
use cudagen_cpp::interface::{Layout, Types};

const NAME: &str = "CUtensorMap_st";
const LEAST_ALIGNMENT: u64 = 64;

/// Writes the layout assertions for the types of device code, with a looser one for a mapped tensor map.
pub(super) fn write_assertions(out: &mut RustWriter, types: &Types, bindings: &Bindings) {
    let mapped = types.get(NAME).and_then(|found| found.layout).filter(|_| mapped_types(bindings).contains_key(NAME));
    let Some(Layout { size, .. }) = mapped else { return definitions::write_assertions(out, types) };
    let mut others = types.clone();
    others.remove(NAME);
    definitions::write_assertions(out, &others);
    out.between("const _: () = assert!(", ");", |out| {
        out.line(format_args!(
            "::core::mem::size_of::<{NAME}>() == {size} && ::core::mem::align_of::<{NAME}>() >= {LEAST_ALIGNMENT},"
        ));
        out.line(format_args!(
            "\"`{NAME}` needs size {size} and an alignment of at least {LEAST_ALIGNMENT}, and its Rust type differs: \
             check `types`\""
        ));
    });
}
