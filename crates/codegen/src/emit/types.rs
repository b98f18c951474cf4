//! The `types` module of a `fatbin` module.

use super::lints;
use crate::definitions::write_mapped;
use crate::names;
use crate::rust_type::rust_type;
use crate::unify::Unified;
use crate::writer::RustWriter;
use cudagen_base::identifier::is_identifier;
use cudagen_base::text::nearest;
use cudagen_config::{Bindings, Launcher, Launchers};
use cudagen_cpp::interface::{Shape, Types};

/// `definitions` is what bindgen wrote for the types.
pub(super) fn module(definitions: &str, unified: &Unified, bindings: &Bindings, launchers: &Launchers) -> String {
    RustWriter::render(|out| {
        out.doc("The C++ types that kernels and variables use. Pointer fields are device addresses.");
        out.line(lints::OF_BINDGEN);
        out.module("pub mod types", |out| {
            out.verbatim(definitions);
            write_mapped(out, bindings, |name| unified.types.contains_key(name));
            for (name, ty) in &unified.aliases {
                out.line(format_args!("pub type {name} = {};", rust_type(ty, "")));
            }
            super::tensor_map::write_assertions(out, &unified.types, bindings);
            if launchers.launcher == Launcher::Cudarc {
                write_marker_traits(out, &unified.types, bindings, &cudarc_path(launchers));
            }
        });
    })
}

/// Lets cudarc copy each type to the device, and allocate it as zeros.
fn write_marker_traits(out: &mut RustWriter, types: &Types, bindings: &Bindings, cudarc: &str) {
    let mapped = names::mapped_types(bindings);
    for (name, definition) in types {
        if definition.shape == Shape::Incomplete || mapped.contains_key(name) {
            continue;
        }
        // Only the user knows whether their own type takes any bits, so what a type holds must have the trait too.
        let held = if mapped.is_empty() { Vec::new() } else { definition.tags(false) };
        for marker in ["DeviceRepr", "ValidAsZeroBits"].map(|name| format!("{cudarc}::driver::{name}")) {
            // With `for<'a>`, rustc accepts a bound that is false.
            let bounds: String = held.iter().map(|held| format!(" for<'a> {held}: {marker},")).collect();
            out.line(format_args!("unsafe impl {marker} for {name} where{bounds} {{}}"));
        }
    }
}

/// A warning for each entry of the module's own `types` table that no signature uses.
pub(super) fn unused_mappings(module: &str, bindings: &Bindings, types: &Types) -> Vec<String> {
    let own =
        bindings.types.keys().filter(|cpp| !bindings.inherited_types.contains(cpp)).map(|cpp| names::readable(cpp));
    // Which of the toolkit's small floats a module uses depends on the architectures.
    let unused = own.filter(|name| !types.contains_key(name) && !name.starts_with("__"));
    let warning = |name: String| {
        let guess = nearest(&name, types.keys().map(String::as_str)).map(|guess| format!("; did you mean `{guess}`?"));
        format!("`{name}` in `types` is in no signature of module `{module}`{}", guess.unwrap_or_default())
    };
    unused.map(warning).collect()
}

pub(super) fn cudarc_path(launchers: &Launchers) -> String {
    match launchers.cudarc_path.as_deref().unwrap_or("cudarc").trim() {
        name if is_identifier(name) => format!("::{name}"),
        path => names::from_generated_code(path),
    }
}
