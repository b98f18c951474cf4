//! The Rust file of a module with host code: `extern "C"` declarations and their types.

use super::clashes::UsersNames;
use super::{frame, gpus, lints};
use crate::api::Api;
use crate::definitions::{write_assertions, write_mapped};
use crate::writer::RustWriter;
use cudagen_config::arch::{Architectures, Requirement};
use cudagen_config::{Bindings, Load};
use cudagen_cpp::interface::Types;

/// bindgen's code, after aliases for the mapped types that it uses and before assertions of nvcc's figures.
pub fn declarations(bindings: &Bindings, is_used: impl Fn(&str) -> bool, code: &str, measured: &Types) -> String {
    RustWriter::render(|out| {
        write_mapped(out, bindings, is_used);
        out.verbatim(code);
        write_assertions(out, measured);
    })
}

/// What a build made of a module with host code.
pub struct Built<'a> {
    pub architectures: &'a Architectures,
    pub requires: Option<&'a Requirement>,
    pub load: Load,
}

/// The functions by which a program asks whether this machine can run the module.
pub(super) fn write_checks(out: &mut RustWriter, users: &UsersNames, built: Option<&Built>) {
    let exports = ["LoadError", "load_libraries", "runs_on", "usable_context"].map(|name| users.export(name));
    out.line("#[doc(inline)]");
    out.line(format_args!("pub use self::cudagen_gpus::{{{}}};", exports.join(", ")));
    // In a module of its own, no constant of the user's can be taken for a parameter.
    out.module("mod cudagen_gpus", |out| {
        out.verbatim(include_str!("../../runtime/host/checks.rs"));
        let Some(built) = built else { return out.verbatim(include_str!("../../runtime/host/left_out.rs")) };
        out.verbatim(include_str!("../../runtime/host/built.rs"));
        out.verbatim(gpus::QUESTIONS);
        gpus::write_support(out, &users.free("ARCHITECTURES"), Some(built.architectures), built.requires);
        match built.load {
            // The link gives this the name of the module's own loader.
            Load::Lazy => {
                out.block("unsafe extern \"C\"", |out| out.line("pub fn cudagen_load_libraries() -> *const c_char;"))
            }
            _ => out.line("const unsafe fn cudagen_load_libraries() -> *const c_char { core::ptr::null() }"),
        }
    });
}

/// Without `built`, the file has the same API, and its checks fail.
pub fn file(module: &str, built: Option<&Built>, api: &Api) -> String {
    let users = UsersNames::of_items(api);
    frame::file(module, built.map(|built| built.architectures), &users, |out| {
        write_checks(out, &users, built);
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
