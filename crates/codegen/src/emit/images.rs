//! Puts a `fatbin` module's file together: its API, the runtime, and the images of this build.

pub use super::tables::Built;

use super::clashes::UsersNames;
use super::frame::{self, constant_name, path_from};
use super::runtime::Runtime;
use super::tables::Tables;
use crate::api::Api;
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_config::Launchers;

/// A `fatbin` module's whole file. Without `built`, it has the same API and empty images.
pub fn file(module: &str, launchers: &Launchers, api: &Api, built: Option<&Built>) -> String {
    let users = UsersNames::of_items(api);
    let tables = Tables::new(api, built, &users);
    let style = Style::of(launchers.launcher);
    let runtime = style.map(Runtime::of);
    // What the user wrote comes first. The images come last, because each edited kernel adds lines to them, and rustc
    // checks again what has moved.
    let text = frame::file(module, built.map(|built| built.architectures), &users, |out| {
        if !api.constants.is_empty() {
            out.verbatim(&api.constants);
            out.blank();
        }
        if let Some(style) = style {
            out.module("mod cudagen_launchers", |out| write_launchers(out, style, api));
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
            if let Some(runtime) = &runtime {
                out.block(format_args!("pub mod {}", runtime.name), |out| {
                    out.line("pub use super::super::cudagen_runtime::*;")
                });
            }
        });
        out.blank();
        if let Some(runtime) = &runtime {
            runtime.write_exports(out, &users);
            runtime.write_shared_part(out, launchers);
            out.module("mod cudagen_tables", |out| tables.write(out));
            out.blank();
        }
        write_images(out, launchers, api, built, &users);
    });
    text + &frame::hidden_exports(module)
}

fn write_launchers(out: &mut RustWriter, style: Style, api: &Api) {
    out.line(format_args!("use super::cudagen_runtime::{{{}, Variable}};", style.imports()));
    out.line("use super::{cudagen_tables::tables, types};");
    if style == Style::Cudarc {
        out.line("use {super::cudagen_runtime::CudaContext, std::sync::Arc};");
    }
    out.blank();
    if !api.summary.is_empty() {
        out.verbatim(&api.summary);
        out.doc("");
    }
    out.doc("This holds the module's kernels and variables. An image is loaded when it is first needed.");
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
    Runtime::of(style).write_own_part(out, &UsersNames::of_methods(api));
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
    let has_launchers = launchers.exist();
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
