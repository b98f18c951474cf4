//! Picks the declarations that a source's bindings need the places of.

use crate::Nvcc;
use cudagen_base::collections::Collect;
use cudagen_cpp::declarations::{self, Declaration, Form};
use cudagen_cpp::demangle;
use cudagen_cpp::interface::Interface;
use std::collections::BTreeSet;

/// The C++ names of the types and the variables that an interface binds, without template arguments.
pub fn wanted_names(interface: &Interface) -> BTreeSet<String> {
    let symbols = interface.types.keys().chain(interface.variables.iter().map(|variable| &variable.symbol));
    symbols.map(|symbol| demangle::without_arguments(&demangle::name(symbol))).into_set()
}

/// The kernels and C functions of preprocessed text, and the data of these names with their members.
pub fn read(nvcc: &Nvcc, text: &str, wanted: &BTreeSet<String>) -> Vec<Declaration> {
    let mut all = declarations::read(text, &|file| nvcc.is_system(file), !wanted.is_empty());
    all.retain(|declaration| match &declaration.form {
        Form::Kernel(_) | Form::Instance { .. } | Form::Function => true,
        Form::Type | Form::Variable { .. } => wanted.contains(&declaration.name),
        Form::Field => wanted.contains(declaration.split_name().0),
        Form::Enumerator { of } => wanted.contains(of),
        Form::Macro => false,
    });
    all
}

/// Joins the declarations that several architectures see.
pub fn joined(views: impl IntoIterator<Item = Vec<Declaration>>) -> Vec<Declaration> {
    let mut all = Vec::new();
    let mut earlier = BTreeSet::new();
    for view in views {
        let place = |one: &Declaration| (one.file.clone(), one.line, one.name.clone());
        let new = Vec::from_iter(view.into_iter().filter(|one| !earlier.contains(&place(one))));
        earlier.extend(new.iter().map(place));
        all.extend(new);
    }
    all
}
