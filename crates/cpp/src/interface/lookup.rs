//! A constant in a kernel's `@requires`, and what the compiler makes of it where that kernel is defined.

use super::constant::Value;
use cudagen_base::codec::codec;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lookup {
    /// The kernel's name with its namespaces, and the first line of its definition.
    pub kernel: String,
    pub line: u64,
    /// A name with its fields and indices, or the `sizeof` of a type.
    pub expression: String,
}
codec! { struct Lookup { kernel, line, expression } }

#[derive(Clone, Debug, PartialEq)]
pub enum Meaning {
    Constant(Value),
    /// The compiler does not take it for a constant there.
    Unknown,
    /// It uses this name, which the kernel declares itself.
    KernelsOwn(String),
    /// It differs between the architectures, or between the kernel's definitions.
    Varies,
}
codec! { enum Meaning { Constant(value), Unknown, KernelsOwn(name), Varies } }

pub type Meanings = BTreeMap<Lookup, Meaning>;

impl Meaning {
    /// What holds in two places together.
    pub fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::Varies }
    }
}
