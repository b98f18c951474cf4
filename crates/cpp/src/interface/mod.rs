//! What a source offers to Rust, as plain values.

mod constant;
mod demands;
mod images;
mod lookup;
mod offsets;
mod question;
pub mod toolkit_types;
mod types;

pub use constant::{Constant, Element, Value};
pub use demands::Demands;
pub use images::Images;
pub use lookup::{Lookup, Meaning, Meanings};
pub use offsets::PlacedField;
pub use question::Number;
pub use question::{HostAnswer, HostQuestion};
pub use types::{Definition, Field, Initial, Layout, Record, Scalar, Shape, Type, Types};

use crate::declarations::Declaration;
use crate::demangle;
use cudagen_base::codec::codec;
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interface {
    /// The types by their tag, which is mangled for anything in a namespace or a template.
    pub types: Types,
    pub aliases: BTreeMap<String, Type>,
    pub kernels: Vec<Kernel>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// The functions that a C or C++ source exports. bindgen reads those sources itself.
    pub exported: Vec<String>,
    /// Where the user's files declare all these, and each kernel template, whether or not it has an instance.
    pub declarations: Vec<Declaration>,
    pub not_bound: Vec<NotBound>,
    pub warnings: Vec<String>,
}
codec! { struct Interface { types, aliases, kernels, variables, functions, exported, declarations, not_bound, warnings } }

/// A declaration that has no binding, for the list in the module's documentation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NotBound {
    pub name: String,
    /// A clause that can follow "because".
    pub reason: String,
}
codec! { struct NotBound { name, reason } }

impl NotBound {
    pub fn new(name: &str, reason: impl Into<String>) -> Self {
        Self { name: name.to_owned(), reason: reason.into() }
    }

    /// A function that is left out because of how C++ passes a class.
    pub fn by_value(function: &str, class: &str) -> Self {
        Self::new(function, format!("Rust cannot pass `{class}` by value as C++ does; pass a pointer to it"))
    }
}

impl std::fmt::Display for NotBound {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` is not bound, because {}", self.name, self.reason)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub name: Option<String>,
    pub ty: Type,
}
codec! { struct Parameter { name, ty } }

#[derive(Clone, Debug, PartialEq)]
pub struct Kernel {
    pub symbol: String,
    /// The C++ name, with the constants of enums spelled out among the template arguments.
    pub name: String,
    /// The parameters, or why they are not known.
    pub parameters: Result<Vec<Parameter>, String>,
    /// What the PTX says of each parameter.
    pub layouts: Vec<Layout>,
    pub architectures: Vec<String>,
    /// The first number of `__launch_bounds__`, which may differ between architectures.
    pub bounds: Vec<u64>,
    /// Its demands on each architecture where it has any.
    pub demands: Vec<(String, Demands)>,
    /// The number of its line in the text that was compiled. It only tells which of two overloads comes first.
    pub line: u64,
    /// Whether it is a `__tile_global__` kernel, which is in no PTX and so has no `layouts`.
    pub is_tile: bool,
}
codec! { struct Kernel { symbol, name, parameters, layouts, architectures, bounds, demands, line, is_tile } }

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    pub symbol: String,
    pub ty: Type,
    /// Declared `const`, so kernels may have its value built in.
    pub read_only: bool,
    pub layout: Layout,
    pub architectures: Vec<String>,
}
codec! { struct Variable { symbol, ty, read_only, layout, architectures } }

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub name: String,
    pub result: Type,
    pub parameters: Vec<Parameter>,
    pub can_throw: bool,
}
codec! { struct Function { name, result, parameters, can_throw } }

impl Interface {
    pub fn uses_toolkit_types(&self) -> bool {
        self.types.keys().any(|tag| toolkit_types::contains(tag))
    }

    /// Whether nvcc made up a symbol, as it does for some things that are private to a file.
    pub fn has_symbols_of_one_compilation(&self) -> bool {
        let kernels = self.kernels.iter().map(|kernel| &kernel.symbol);
        kernels.chain(self.variables.iter().map(|variable| &variable.symbol)).any(|symbol| demangle::is_made_up(symbol))
    }

    /// Keeps the kernels, variables and functions whose C++ names are wanted, and the types that they need.
    pub fn retain(&mut self, is_wanted: &mut dyn FnMut(&str) -> bool) {
        self.kernels.retain(|kernel| is_wanted(&kernel.name));
        self.variables.retain(|variable| is_wanted(&demangle::name(&variable.symbol)));
        self.functions.retain(|function| is_wanted(&function.name));
        self.exported.retain(|name| is_wanted(name));
        self.not_bound.retain(|omission| is_wanted(&omission.name));
        let mut waiting = Vec::from_iter(self.signature_types().flat_map(|ty| ty.tags(true)));
        let mut needed = Types::new();
        while let Some(tag) = waiting.pop() {
            if let Some(definition) = self.types.remove(&tag) {
                waiting.extend(definition.tags(true));
                needed.insert(tag, definition);
            }
        }
        self.aliases.retain(|name, ty| match ty {
            Type::Named(tag) => needed.contains_key(tag),
            _ => is_wanted(&demangle::name(name)),
        });
        self.types = needed;
    }

    /// The types in the signatures of its kernels, variables and functions.
    pub fn signature_types(&mut self) -> impl Iterator<Item = &mut Type> {
        let kernels =
            self.kernels.iter_mut().flat_map(|kernel| kernel.parameters.iter_mut().flatten()).map(|p| &mut p.ty);
        let functions = self.functions.iter_mut().flat_map(|function| {
            function.parameters.iter_mut().map(|parameter| &mut parameter.ty).chain([&mut function.result])
        });
        kernels.chain(functions).chain(self.variables.iter_mut().map(|variable| &mut variable.ty))
    }
}
