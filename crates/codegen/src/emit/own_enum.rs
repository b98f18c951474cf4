//! An enum that no signature has, in the form that bindgen gives the others.

use crate::writer::RustWriter;
use std::collections::BTreeSet;

pub(super) struct OwnEnum {
    /// The Rust type of its number.
    pub number: String,
    pub members: Vec<Enumerator>,
}

pub(super) struct Enumerator {
    pub name: String,
    /// An expression in Rust.
    pub value: String,
}

impl OwnEnum {
    pub fn write(&self, out: &mut RustWriter, name: &str) {
        out.doc("An enum of C++.");
        out.line("#[repr(transparent)]");
        out.line("#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq)]");
        out.line(format_args!("pub struct {name}(pub {});", self.number));
        out.line("#[allow(missing_docs)]");
        out.block(format_args!("impl {name}"), |out| {
            let mut seen = BTreeSet::new();
            for Enumerator { name, value } in &self.members {
                if seen.insert(name.as_str()) {
                    out.line(format_args!("pub const {name}: Self = {value};"));
                }
            }
        });
    }
}
