//! The methods of `Filled` that set a struct's pointer fields from buffers.

use super::passing::{self, Passing, SCOPE};
use crate::codegen::names;
use crate::codegen::writer::RustWriter;
use crate::interface::{Type, Types};
use std::collections::BTreeMap;

/// A pointer, or an array of them, somewhere in a struct.
pub(in crate::codegen) struct Slot<'a> {
    /// The field's name, after those of the fields that hold it.
    path: String,
    pointer: &'a Type,
    pub offset: u64,
    pub count: Option<u64>,
}

/// The user's own types get no methods, because only the user knows which bytes they can hold.
pub(super) fn write(out: &mut RustWriter, types: &Types, mapped: &BTreeMap<String, String>) {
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
                write_setter(out, slot, &method);
            }
        });
    }
}

/// Whether an argument is a struct with pointer fields that `Filled` can set.
pub(super) fn has_slots(passing: &Passing, types: &Types, mapped: &BTreeMap<String, String>) -> bool {
    let Passing::Value(ty) = passing else { return false };
    ty.strip_prefix(SCOPE).is_some_and(|name| !slots(name, types, mapped).is_empty())
}

pub(in crate::codegen) fn slots<'a>(name: &str, types: &'a Types, mapped: &BTreeMap<String, String>) -> Vec<Slot<'a>> {
    let record = types.get(name).and_then(|definition| definition.record()).filter(|_| !mapped.contains_key(name));
    let mut all = Vec::new();
    for (field, ty, offset) in record.map(|record| record.places(types)).unwrap_or_default() {
        let path = field.to_owned();
        match ty {
            Type::Array(pointer, count) if pointer.is_data_pointer() && *count > 0 => {
                all.push(Slot { path, pointer, offset, count: Some(*count) })
            }
            Type::Named(inner) => {
                let within = |slot: Slot<'a>| Slot {
                    path: format!("{path}.{}", slot.path),
                    offset: offset + slot.offset,
                    ..slot
                };
                all.extend(slots(inner, types, mapped).into_iter().map(within));
            }
            pointer if pointer.is_data_pointer() => all.push(Slot { path, pointer, offset, count: None }),
            _ => {}
        }
    }
    all
}

fn write_setter(out: &mut RustWriter, Slot { path, pointer, offset, count }: &Slot, method: &str) {
    let passing = Passing::of(pointer);
    let (generics, buffer) = passing::signature(std::slice::from_ref(&passing), &["buffer".into()], "T");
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
                passing.pointer("buffer", "self.cudagen_fields.stream").unwrap_or_default()
            ));
            out.line("// SAFETY: the offset is that of a pointer field.");
            out.line(format_args!("unsafe {{ self.cudagen_fields.set({offset}, buffer) }};"));
            out.line("self");
        },
    );
}
