//! The Rust file of a module with host code: `extern "C"` declarations and their types.

use super::clashes::UsersNames;
use super::{frame, lints};
use crate::api::Api;
use crate::definitions::{write_assertions, write_mapped};
use crate::writer::RustWriter;
use cudagen_config::Bindings;
use cudagen_config::arch::{Architectures, Requirement};
use cudagen_cpp::interface::Types;

/// bindgen's code, after aliases for the mapped types that it uses and before assertions of nvcc's figures.
pub fn declarations(bindings: &Bindings, is_used: impl Fn(&str) -> bool, code: &str, measured: &Types) -> String {
    RustWriter::render(|out| {
        write_mapped(out, bindings, is_used);
        out.verbatim(code);
        write_assertions(out, measured);
    })
}

pub fn file(module: &str, built_for: Option<&Architectures>, requires: Option<&Requirement>, api: &Api) -> String {
    let users = UsersNames::of_items(api);
    frame::file(module, built_for, &users, |out| {
        super::gpus::write_runs_on(out, &users.free("runs_on"), built_for, requires);
        out.blank();
        frame::write_not_bound(out, &api.not_bound, &users);
        out.verbatim(&api.constants);
        out.line("#[doc(inline)]");
        out.line("pub use self::declarations::*;");
        out.blank();
        out.line(lints::OF_BINDGEN);
        out.module("mod declarations", |out| out.verbatim(&api.types));
    })
}
