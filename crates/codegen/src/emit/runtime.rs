//! The fixed text of a `fatbin` module's launchers, in either style.

use super::clashes::UsersNames;
use super::gpus;
use super::types::cudarc_path;
use crate::names;
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_base::text::join;
use cudagen_config::Launchers;

macro_rules! files {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../runtime/", $name, ".rs")), "\n"),*)
    };
}

/// The part that modules can share, as far as it is the same in both styles.
#[rustfmt::skip]
const COMMON: &str = files!(
    "engine", "context", "lookup", "error", "launch", "dispatch", "demands", "limits", "requirements", "arguments", "fields",
    "variable", "timer", "testing"
);
/// The part that each module has for itself, likewise.
const COMMON_OWN: &str = files!("module", "filled");
const EXPORTS_OF_OWN_PART: &[&str] = &["Kernels", "Filled", "Templates", "test_context", "usable_context"];
const COMMON_EXPORTS: &[&str] = &["Dim", "Error", "ErrorKind", "Launch", "Raw", "Variable", "Timer", "WithLengths"];
/// The methods that the own part gives `Kernels`.
const OWN_METHODS: &[&str] = &["load", "preload", "context", "function", "has", "best_block_size"];

/// What a style adds to the common parts.
pub(super) struct Runtime {
    shared: &'static str,
    own: &'static str,
    exports: &'static [&'static str],
    /// What `runtime::Context` stands for. Users' documentation would show only that private name.
    context: &'static str,
    /// How other modules reach it. The number changes with what is public in it, so that a mismatch does not compile.
    pub name: &'static str,
}

impl Runtime {
    pub fn of(style: Style) -> Self {
        match style {
            Style::Cudarc => Self {
                shared: files!(
                    "cudarc/binding",
                    "cudarc/ordering",
                    "cudarc/fields",
                    "cudarc/pointers",
                    "cudarc/variable"
                ),
                own: files!("cudarc/module"),
                exports: &["Held", "Nullable"],
                context: "Arc<CudaContext>",
                name: "cudagen_runtime_2",
            },
            Style::Driver => Self {
                shared: files!(
                    "driver/binding",
                    "driver/engines",
                    "driver/handles",
                    "driver/sys",
                    "driver/pointers",
                    "driver/variable"
                ),
                own: files!("driver/module"),
                exports: &["DriverError"],
                context: "*mut ::core::ffi::c_void",
                name: "cudagen_runtime_of_driver_1",
            },
        }
    }

    /// `users` are the names of the user's methods.
    pub fn write_own_part(&self, out: &mut RustWriter, users: &UsersNames) {
        let mut text = self.own.to_owned();
        for method in OWN_METHODS {
            text = text.replace(&format!(" fn {method}("), &format!(" fn {}(", users.free(method)));
        }
        out.verbatim(&text);
        out.verbatim(&COMMON_OWN.replace("runtime::Context", self.context));
    }

    pub fn write_exports(&self, out: &mut RustWriter, users: &UsersNames) {
        let of_runtime = [COMMON_EXPORTS, self.exports].concat();
        for (module, names) in [("cudagen_launchers", EXPORTS_OF_OWN_PART), ("cudagen_runtime", &of_runtime)] {
            out.line("#[doc(inline)]");
            out.line(format_args!(
                "pub use self::{module}::{{{}}};",
                join(names.iter().map(|name| users.export(name)), ", ")
            ));
        }
        out.blank();
    }

    pub fn write_shared_part(&self, out: &mut RustWriter, launchers: &Launchers) {
        out.line("#[allow(missing_docs, missing_copy_implementations, clippy::disallowed_methods)]");
        out.module("mod cudagen_runtime", |out| {
            if let Some(path) = &launchers.runtime {
                let path = names::from_generated_code(&format!("{path}::"));
                return out.line(format_args!("pub use {path}{}::*;", self.name));
            }
            if Style::of(launchers.launcher) == Some(Style::Cudarc) {
                out.line(format_args!("use {}::{{driver, nvrtc}};", cudarc_path(launchers)));
            }
            out.verbatim(COMMON);
            out.verbatim(self.shared);
            out.module("pub mod gpus", |out| out.verbatim(gpus::QUESTIONS));
        });
        out.blank();
    }
}
