//! The methods of `Filled` that set a struct's pointer fields from buffers.

use crate::names;
use crate::passing::{self, Passing, RustSignature};
use crate::rust_type::SCOPE;
use crate::slots::{Slot, slots};
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_cpp::interface::Types;
use std::collections::BTreeMap;

/// The user's own types get no methods, because only the user knows which bytes they can hold.
pub(super) fn write(out: &mut RustWriter, style: Style, types: &Types, mapped: &BTreeMap<String, String>) {
    for name in types.keys() {
        let slots = slots(name, types, mapped);
        if slots.is_empty() {
            continue;
        }
        let paths = Vec::from_iter(slots.iter().map(|slot| slot.path.replace('.', "_")));
        let methods = names::distinct(paths.iter().map(|path| Some(path.as_str())), "", &["new"]);
        out.blank();
        out.line("#[allow(clippy::should_implement_trait, clippy::wrong_self_convention)]");
        out.block(format_args!("impl<'a> Filled<'a, {SCOPE}{name}>"), |out| {
            for (slot, method) in slots.iter().zip(methods) {
                write_setter(out, style, slot, &method);
            }
        });
    }
}

fn write_setter(out: &mut RustWriter, style: Style, Slot { path, pointer, offset, count }: &Slot, method: &str) {
    let passing = Passing::of(pointer);
    let RustSignature { generics, list: buffer } =
        passing::signature(style, std::slice::from_ref(&passing), &["buffer".into()], "T");
    let index = if count.is_some() { ", index: usize" } else { "" };
    out.doc(format_args!("Points `{path}{}` at a buffer.", if count.is_some() { "[index]" } else { "" }));
    out.block(
        format_args!("pub fn {method}{generics}(mut self{index}{}) -> Self", buffer.replacen('&', "&'a ", 1)),
        |out| {
            let mut offset = offset.to_string();
            if let Some(count) = count {
                out.line(format_args!("assert!(index < {count}, \"the array has {count} pointers\");"));
                offset = if offset == "0" { "8 * index".into() } else { format!("{offset} + 8 * index") };
            }
            out.line(format_args!(
                "let buffer = {};",
                passing.pointer(style, "buffer", "self.cudagen_fields.stream").unwrap_or_default()
            ));
            out.line("// SAFETY: the offset is that of a pointer field.");
            out.line(format_args!("unsafe {{ self.cudagen_fields.set({offset}, buffer) }};"));
            out.line("self");
        },
    );
}
