//! The Rust file of a module with host code: `extern "C"` declarations and their types.

use super::ALLOWED_IN_BINDGEN;
use crate::arch::{Arch, Architectures, Capability, Requirement};
use crate::base::text::join;
use crate::codegen::definitions::{write_assertions, write_mapped};
use crate::codegen::writer::RustWriter;
use crate::codegen::{Api, names};
use crate::config::Bindings;
use crate::interface::Types;

/// bindgen's code, after aliases for the mapped types that it uses and before assertions of nvcc's figures.
pub(crate) fn declarations(
    bindings: &Bindings,
    is_used: impl Fn(&str) -> bool,
    code: &str,
    measured: &Types,
) -> String {
    RustWriter::render(|out| {
        write_mapped(out, bindings, is_used);
        out.verbatim(code);
        write_assertions(out, measured);
    })
}

pub(crate) fn file(
    module: &str,
    built_for: Option<&Architectures>,
    requires: Option<&Requirement>,
    api: &Api,
) -> String {
    // The name came after the first release, so it yields to a declaration that has it.
    let is_taken = |name: &str| {
        [&api.types, &api.constants].iter().any(|code| names::declared_in(code).contains(name))
            || api.types.contains(&format!("pub static mut {name}:"))
    };
    let mut name = "runs_on".to_owned();
    while is_taken(&name) {
        name.push('_');
    }
    let serves = |gpu: Capability| {
        built_for.is_some_and(|built| built.run_on(gpu))
            && requires.is_none_or(|wanted| wanted.adapt(Arch::plain(gpu)).is_some())
    };
    super::file(module, built_for, |out| {
        write_runs_on(out, &name, serves);
        out.blank();
        super::write_not_bound(out, &api.not_bound);
        out.verbatim(&api.constants);
        out.line("#[doc(inline)]");
        out.line("pub use self::declarations::*;");
        out.blank();
        out.line(format_args!("#[allow({ALLOWED_IN_BINDGEN})]"));
        out.module("mod declarations", |out| out.verbatim(&api.types));
    })
}

pub(super) fn write_runs_on(out: &mut RustWriter, name: &str, serves: impl Fn(Capability) -> bool) {
    let mut ranges = Vec::<(u32, u32)>::new();
    for number in (10..=999).filter(|number| serves(Capability::from_number(*number))) {
        match ranges.last_mut() {
            Some((_, last)) if *last + 1 == number => *last = number,
            _ => ranges.push((number, number)),
        }
    }
    let range =
        |(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first}..={last}") };
    out.doc("Whether this module has code for a GPU of this compute capability, and its `requires` admits that GPU.");
    out.line("#[allow(unused_variables, clippy::all)]");
    out.block(format_args!("pub const fn {name}(major: i32, minor: i32) -> bool"), |out| {
        if ranges.is_empty() {
            return out.line("false");
        }
        let patterns = join(ranges.iter().map(range), " | ");
        out.line(format_args!(
            "::core::matches!((major, minor), (1..=99, 0..=9)) && ::core::matches!(major * 10 + minor, {patterns})"
        ));
    });
}
