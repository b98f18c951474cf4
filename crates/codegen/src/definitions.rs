//! Has bindgen write the Rust for types and host functions, and adds nvcc's figures as assertions.

use super::header::{self, Header, Side};
use super::names::mapped_types;
use super::request::{Diagnostics, Generated, Remarks, Request};
use super::writer::RustWriter;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_config::Bindings;
use cudagen_cpp::interface::{Definition, Function, Initial, Layout, NotBound, Shape, Types};
use std::error::Error as _;

/// How a module runs bindgen.
pub struct Bindgen<'a> {
    pub target: &'a str,
    pub bindings: &'a Bindings,
    /// Returns the Rust for a request, perhaps from a cache.
    pub run: &'a dyn Fn(&Request) -> Result<Generated>,
}

impl Bindgen<'_> {
    /// The Rust for these types and functions.
    ///
    /// A type whose members Rust cannot lay out as nvcc does is changed to plain bytes, and a function that Rust
    /// cannot call is removed. Each such change adds a warning.
    pub fn define(
        &self,
        types: &mut Types,
        functions: &mut Vec<Function>,
        side: Side,
        remarks: &mut Remarks,
    ) -> Result<String> {
        let mapped = mapped_types(self.bindings);
        let unreadable = types.iter().filter(|(_, found)| found.shape == Shape::Bytes).map(|(name, _)| name.clone());
        for name in unreadable.collect::<Vec<_>>() {
            self.make_opaque(types, &name, "it has virtual functions or members that cannot be read", remarks);
        }
        loop {
            for name in header::in_dependency_order(types).into_iter().map(str::to_owned).collect::<Vec<_>>() {
                if let Shape::Record(record) = &types[&name].shape
                    && let Some(reason) = header::obstacle(record, types)
                {
                    self.make_opaque(types, &name, &reason, remarks);
                }
            }
            for function in std::mem::take(functions) {
                match why_not_callable(&function, types) {
                    Some(omission) => remarks.refuse(omission),
                    None => functions.push(function),
                }
            }
            if functions.is_empty() && types.keys().all(|name| mapped.contains_key(name)) {
                return Ok(String::new());
            }
            let mut request = Request::new(Header { types, side }.write(functions), "c++", self.target, self.bindings);
            request.initial =
                types.iter().map(|(name, definition)| (name.clone(), definition.initial.clone())).into_map();
            request.never_throwing =
                functions.iter().filter(|one| !one.can_throw).map(|one| one.name.clone()).into_set();
            request.self_contained = true;
            request.clang_arguments.push("-std=c++17".into());
            let error = match (self.run)(&request) {
                Ok(mut generated) => {
                    remarks.take_from(&mut generated);
                    return Ok(generated.code);
                }
                Err(error) => error,
            };
            match mismatched_type(&error) {
                Some(name) if types.get(name).is_some_and(|found| found.shape != Shape::Bytes) => {
                    self.make_opaque(types, name, "its members cannot be laid out as nvcc does", remarks);
                }
                _ => return Err(error),
            }
        }
    }

    /// Keeps only a type's size and alignment, or nothing where those are not known.
    fn make_opaque(&self, types: &mut Types, name: &str, reason: &str, remarks: &mut Remarks) {
        let layout = types.get(name).and_then(|definition| definition.layout);
        let initial = types.get(name).map_or(Initial::Zeros, |definition| definition.initial.clone());
        let shape = if layout.is_some() { Shape::Bytes } else { Shape::Incomplete };
        types.insert(name.to_owned(), Definition { layout, initial, ..Definition::new(shape) });
        if layout.is_some() && !mapped_types(self.bindings).contains_key(name) {
            remarks.warnings.push(format!(
                "`{name}` is bound as plain bytes, because {reason}; `types` can map it to a type of your own"
            ));
        }
    }
}

/// The type whose layout libclang found to differ from nvcc's, if that is why bindgen failed.
fn mismatched_type(error: &Error) -> Option<&str> {
    header::first_mismatch(&error.source()?.downcast_ref::<Diagnostics>()?.0)
}

fn why_not_callable(Function { name, result, parameters, .. }: &Function, types: &Types) -> Option<NotBound> {
    parameters.iter().map(|parameter| &parameter.ty).chain([result]).find_map(|ty| {
        let unusable = header::unusable(ty, types).map(|reason| NotBound::new(name, reason));
        // Bytes would travel in other registers than the members that they stand for.
        unusable.or_else(|| header::bytes_within(ty.tags(false), types).map(|held| NotBound::by_value(name, &held)))
    })
}

/// Writes an alias for each of the user's own types that `is_used` says is needed.
pub(crate) fn write_mapped(out: &mut RustWriter, bindings: &Bindings, is_used: impl Fn(&str) -> bool) {
    for (name, path) in mapped_types(bindings).iter().filter(|(name, _)| is_used(name)) {
        out.line(format_args!("pub type {name} = {path};"));
    }
}

/// Has rustc check that each type has the size and alignment that nvcc gave it.
pub(crate) fn write_assertions(out: &mut RustWriter, types: &Types) {
    for (name, definition) in types {
        let Some(Layout { size, align }) = definition.layout else { continue };
        out.between("const _: () = assert!(", ");", |out| {
            out.line(format_args!(
                "::core::mem::size_of::<{name}>() == {size} && ::core::mem::align_of::<{name}>() == {align},"
            ));
            out.line(format_args!(
                "\"nvcc gives `{name}` size {size} and alignment {align}, and its Rust type differs: \
                 check `types`, and any `#ifdef __CUDACC__` in it\""
            ));
        });
    }
}
