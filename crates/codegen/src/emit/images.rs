//! Puts a `fatbin` module's file together: its API, the runtime, and the images of this build.

pub use super::tables::Built;

use super::clashes::UsersNames;
use super::frame::{self, constant_name, path_from};
use super::tables::Tables;
use super::types::cudarc_path;
use crate::api::Api;
use crate::names;
use crate::writer::RustWriter;
use cudagen_base::text::join;
use cudagen_config::{Launcher, Launchers};

/// The part that modules can share.
const RUNTIME: &str = concat!(
    include_str!("../../runtime/engine.rs"),
    include_str!("../../runtime/context.rs"),
    include_str!("../../runtime/lookup.rs"),
    include_str!("../../runtime/error.rs"),
    include_str!("../../runtime/launch.rs"),
    include_str!("../../runtime/dispatch.rs"),
    include_str!("../../runtime/demands.rs"),
    include_str!("../../runtime/limits.rs"),
    include_str!("../../runtime/requirements.rs"),
    include_str!("../../runtime/arguments.rs"),
    include_str!("../../runtime/ordering.rs"),
    include_str!("../../runtime/fields.rs"),
    include_str!("../../runtime/pointers.rs"),
    include_str!("../../runtime/variable.rs"),
    include_str!("../../runtime/timer.rs"),
    include_str!("../../runtime/testing.rs"),
);
/// The part that each module has for itself.
const OWN_PART: &str = concat!(include_str!("../../runtime/module.rs"), "\n", include_str!("../../runtime/filled.rs"));
/// How other modules reach the runtime. The number changes with what is public in it, so that a mismatch does not compile.
const SHARED: &str = "cudagen_runtime_2";

/// What a module exports of its own part, and of the runtime.
const EXPORTS_OF_OWN_PART: &[&str] = &["Kernels", "Filled", "Templates", "test_context"];
const EXPORTS_OF_RUNTIME: &[&str] =
    &["Dim", "Error", "ErrorKind", "Held", "Launch", "Raw", "Variable", "Nullable", "Timer", "WithLengths"];
/// The methods that the own part gives `Kernels`.
const OWN_METHODS: &[&str] = &["load", "preload", "context", "function", "has", "best_block_size"];

/// A `fatbin` module's whole file. Without `built`, it has the same API and empty images.
pub fn file(module: &str, launchers: &Launchers, api: &Api, built: Option<&Built>) -> String {
    let users = UsersNames::of_items(api);
    let tables = Tables::new(api, built, &users);
    let has_launchers = launchers.launcher == Launcher::Cudarc;
    // What the user wrote comes first. The images come last, because each edited kernel adds lines to them, and rustc
    // checks again what has moved.
    let text = frame::file(module, built.map(|built| built.architectures), &users, |out| {
        if !api.constants.is_empty() {
            out.verbatim(&api.constants);
            out.blank();
        }
        if has_launchers {
            out.module("mod cudagen_launchers", |out| write_launchers(out, api));
            out.blank();
            out.verbatim(&api.fronts);
        }
        frame::write_not_bound(out, &api.not_bound, &users);
        out.line("pub use self::types::*;");
        out.blank();
        out.verbatim(&api.types);
        out.blank();
        tables.write_symbols(out);
        out.line("#[doc(hidden)]");
        out.block("pub(super) mod cudagen_hidden", |out| {
            tables.write_image_for(out);
            if has_launchers {
                out.block(format_args!("pub mod {SHARED}"), |out| {
                    out.line("pub use super::super::cudagen_runtime::*;")
                });
            }
        });
        out.blank();
        if has_launchers {
            write_exports(out, &users);
            write_runtime(out, launchers);
            out.module("mod cudagen_tables", |out| tables.write(out));
            out.blank();
        }
        write_images(out, launchers, api, built, &users);
    });
    text + &frame::hidden_exports(module)
}

fn write_launchers(out: &mut RustWriter, api: &Api) {
    out.line("use super::cudagen_runtime::{self as runtime, CudaContext, CudaFunction, CudaStream, DevicePtr, DevicePtrMut};");
    out.line("use super::cudagen_runtime::{Error, Launch, Variable};");
    out.line("use super::{cudagen_tables::tables, types};");
    out.line("use std::sync::Arc;");
    out.blank();
    if !api.summary.is_empty() {
        out.verbatim(&api.summary);
        out.doc("");
    }
    out.doc(
        "This holds the module's kernels and variables in one context. An image is loaded when it is first needed.",
    );
    out.line("pub struct Kernels(Module);");
    out.blank();
    out.verbatim(&api.methods);
    out.blank();
    if !api.fronts.is_empty() {
        out.block("impl std::ops::Deref for Kernels", |out| {
            out.line("type Target = Templates;");
            out.blank();
            out.line("#[inline]");
            out.block("fn deref(&self) -> &Templates", |out| out.line("&self.0.templates"));
        });
        out.blank();
    }
    let users = UsersNames::of_methods(api);
    let mut own_part = OWN_PART.to_owned();
    for method in OWN_METHODS {
        own_part = own_part.replace(&format!("pub fn {method}("), &format!("pub fn {}(", users.free(method)));
    }
    out.verbatim(&own_part);
}

fn write_exports(out: &mut RustWriter, users: &UsersNames) {
    let export =
        |name: &&str| if users.contains(name) { format!("{name} as {}", users.free(name)) } else { (*name).to_owned() };
    for (module, names) in [("cudagen_launchers", EXPORTS_OF_OWN_PART), ("cudagen_runtime", EXPORTS_OF_RUNTIME)] {
        out.line("#[doc(inline)]");
        out.line(format_args!("pub use self::{module}::{{{}}};", join(names.iter().map(export), ", ")));
    }
    out.blank();
}

fn write_runtime(out: &mut RustWriter, launchers: &Launchers) {
    out.line("#[allow(missing_docs, missing_copy_implementations, clippy::disallowed_methods)]");
    out.module("mod cudagen_runtime", |out| match &launchers.runtime {
        Some(path) => {
            out.line(format_args!("pub use {}{SHARED}::*;", names::from_generated_code(&format!("{path}::"))))
        }
        None => {
            out.line(format_args!("use {}::{{driver, nvrtc}};", cudarc_path(launchers)));
            out.verbatim(RUNTIME);
        }
    });
    out.blank();
}

fn write_images(out: &mut RustWriter, launchers: &Launchers, api: &Api, built: Option<&Built>, users: &UsersNames) {
    let images: Vec<(&str, Option<String>)> = match built {
        Some(built) => built
            .contents
            .images
            .iter()
            .map(|image| (image.name, Some(path_from(built.rust_file, image.path))))
            .collect(),
        None => api.images.iter().map(|name| (name.as_str(), None)).collect(),
    };
    // The images of edited kernels follow the sources' own, and are never public.
    let constant =
        |index: usize, name| if index < api.images.len() { constant_name(name) } else { format!("edited_{index}") };
    let has_launchers = launchers.launcher != Launcher::None;
    let is_public = !has_launchers || launchers.has_public_images;
    out.doc("The compiled images, each aligned as the driver wants.");
    out.module(format_args!("{}mod {}", if is_public { "pub " } else { "" }, users.free("images")), |out| {
        out.line("#[repr(C, align(8))]");
        out.line("struct Aligned<T>(T);");
        for (index, (name, path)) in images.iter().enumerate() {
            out.doc(format_args!("The fatbin `{name}`."));
            let head = format!("pub static {}: &[u8] =", constant(index, name));
            match path {
                Some(path) => out.between(format_args!("{head} {{"), "};", |out| write_bytes(out, path, has_launchers)),
                None => out.line(format_args!("{head} &[];")),
            }
        }
        out.doc("Every image, with its name.");
        out.between("pub static ALL: &[(&str, &[u8])] = &[", "];", |out| {
            for (index, (name, _)) in images.iter().enumerate() {
                out.line(format_args!("({name:?}, {}),", constant(index, name)));
            }
        });
    });
}

fn write_bytes(out: &mut RustWriter, path: &str, has_launchers: bool) {
    // cuobjdump looks in this section. Naming one counts as unsafe code, which a crate without launchers may forbid.
    if has_launchers {
        out.line("#[cfg_attr(target_os = \"linux\", unsafe(link_section = \".nv_fatbin\"))]");
    }
    out.line(format_args!(
        "static BYTES: Aligned<[u8; include_bytes!({path:?}).len()]> = Aligned(*include_bytes!({path:?}));"
    ));
    out.line("&BYTES.0");
}
