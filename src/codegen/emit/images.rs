//! Puts a `fatbin` module's file together: its API, the runtime, and the images of this build.

use super::fatbin::Contents;
use super::tables::Tables;
use super::types::cudarc_path;
use super::{constant_name, path_from};
use crate::arch::Architectures;
use crate::codegen::api::Api;
use crate::codegen::names;
use crate::codegen::writer::RustWriter;
use crate::config::{Launcher, Launchers};
use std::path::Path;

/// The part that modules can share.
const RUNTIME: &str = concat!(
    include_str!("../../../templates/runtime/engine.rs"),
    include_str!("../../../templates/runtime/context.rs"),
    include_str!("../../../templates/runtime/lookup.rs"),
    include_str!("../../../templates/runtime/error.rs"),
    include_str!("../../../templates/runtime/launch.rs"),
    include_str!("../../../templates/runtime/dispatch.rs"),
    include_str!("../../../templates/runtime/demands.rs"),
    include_str!("../../../templates/runtime/limits.rs"),
    include_str!("../../../templates/runtime/requirements.rs"),
    include_str!("../../../templates/runtime/arguments.rs"),
    include_str!("../../../templates/runtime/ordering.rs"),
    include_str!("../../../templates/runtime/fields.rs"),
    include_str!("../../../templates/runtime/pointers.rs"),
    include_str!("../../../templates/runtime/variable.rs"),
    include_str!("../../../templates/runtime/timer.rs"),
    include_str!("../../../templates/runtime/testing.rs"),
);
/// The part that each module has for itself.
const OWN_PART: &str = concat!(
    include_str!("../../../templates/runtime/module.rs"),
    "\n",
    include_str!("../../../templates/runtime/filled.rs")
);
/// How other modules reach the runtime. The number changes with what is public in it, so that a mismatch does not compile.
const SHARED: &str = "cudagen_runtime_2";

/// The runtime's names that a module exports. The first release had the first eight, which hide C++ types of their names.
pub(super) const EXPORTED: &[&str] = &[
    "Kernels",
    "Dim",
    "Error",
    "ErrorKind",
    "Held",
    "Launch",
    "Raw",
    "Variable",
    "Nullable",
    "Timer",
    "Filled",
    "Templates",
    "test_context",
    "WithLengths",
];
const FIRST_EXPORTED: usize = 8;
const OF_OWN_PART: &[&str] = &["Kernels", "Filled", "Templates", "test_context"];

/// What a build gave.
pub(crate) struct Built<'a> {
    pub contents: &'a Contents<'a>,
    pub architectures: &'a Architectures,
    /// The toolkit's major and minor version.
    pub toolkit: (u32, u32),
    /// The Rust file, which names the images relative to itself.
    pub rust_file: &'a Path,
}

/// A `fatbin` module's whole file. Without `built`, it has the same API and empty images.
pub(crate) fn file(module: &str, launchers: &Launchers, api: &Api, built: Option<&Built>) -> String {
    let (tables, has_launchers) = (Tables::new(api, built), launchers.launcher == Launcher::Cudarc);
    // What the user wrote comes first. The images come last, because each edited kernel adds lines to them, and rustc
    // checks again what has moved.
    let text = super::file(module, built.map(|built| built.architectures), |out| {
        if !api.constants.is_empty() {
            out.verbatim(&api.constants);
            out.blank();
        }
        if has_launchers {
            out.module("mod cudagen_launchers", |out| write_launchers(out, api));
            out.blank();
            out.verbatim(&super::upgrade::fronts(api));
        }
        super::write_not_bound(out, &api.not_bound);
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
            write_exports(out, api);
            write_runtime(out, launchers);
            out.module("mod cudagen_tables", |out| tables.write(out));
            out.blank();
        }
        write_images(out, launchers, api, built);
    });
    text + &super::hidden_exports(module)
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
    out.verbatim(&super::upgrade::methods(api));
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
    out.verbatim(OWN_PART);
}

/// A name that came after the first release yields to a C++ type or constant that has it.
fn write_exports(out: &mut RustWriter, api: &Api) {
    let mut declared = names::declared_in(&api.types);
    declared.extend(names::declared_in(&api.constants));
    let export = |(index, name): (usize, &&str)| {
        let mut shown = (*name).to_owned();
        while index >= FIRST_EXPORTED && declared.contains(shown.as_str()) {
            shown.push('_');
        }
        if shown == *name { shown } else { format!("{name} as {shown}") }
    };
    for (module, is_own) in [("cudagen_launchers", true), ("cudagen_runtime", false)] {
        let names = EXPORTED.iter().enumerate().filter(|(_, name)| OF_OWN_PART.contains(name) == is_own);
        out.line("#[doc(inline)]");
        out.line(format_args!("pub use self::{module}::{{{}}};", Vec::from_iter(names.map(export)).join(", ")));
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

fn write_images(out: &mut RustWriter, launchers: &Launchers, api: &Api, built: Option<&Built>) {
    let images: Vec<(&str, Option<String>)> = match built {
        Some(built) => {
            built.contents.images.iter().map(|(name, path)| (*name, Some(path_from(built.rust_file, path)))).collect()
        }
        None => api.images.iter().map(|name| (name.as_str(), None)).collect(),
    };
    // The images of edited kernels follow the sources' own, and are never public.
    let constant =
        |index: usize, name| if index < api.images.len() { constant_name(name) } else { format!("edited_{index}") };
    let has_launchers = launchers.launcher != Launcher::None;
    let is_public = !has_launchers || launchers.has_public_images;
    out.doc("The compiled images, each aligned as the driver wants.");
    out.module(if is_public { "pub mod images" } else { "mod images" }, |out| {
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
