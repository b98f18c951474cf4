//! Finds the pointer fields of a struct, which `Filled` sets from buffers.

use super::passing::Passing;
use super::rust_type::SCOPE;
use cudagen_cpp::interface::{PlacedField, Type, Types};
use std::collections::BTreeMap;

/// A pointer, or an array of them, somewhere in a struct.
pub(crate) struct Slot<'a> {
    /// The field's name, after those of the fields that hold it.
    pub path: String,
    pub pointer: &'a Type,
    pub offset: u64,
    pub count: Option<u64>,
}

/// Whether an argument is a struct with pointer fields that `Filled` can set.
pub(crate) fn has_slots(passing: &Passing, types: &Types, mapped: &BTreeMap<String, String>) -> bool {
    let Passing::Value(ty) = passing else { return false };
    ty.strip_prefix(SCOPE).is_some_and(|name| !slots(name, types, mapped).is_empty())
}

pub(crate) fn slots<'a>(name: &str, types: &'a Types, mapped: &BTreeMap<String, String>) -> Vec<Slot<'a>> {
    let record = types.get(name).and_then(|definition| definition.record()).filter(|_| !mapped.contains_key(name));
    let mut all = Vec::new();
    for PlacedField { name, ty, offset } in record.map(|record| record.places(types)).unwrap_or_default() {
        let path = name.to_owned();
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
