//! Generates Rust: `read` learns what the sources offer, bindgen writes the types, `emit` the rest.

mod definitions;
mod emit;
mod header;
#[cfg_attr(not(feature = "bindgen"), path = "without_libclang.rs")]
mod libclang;
mod methods;
mod model;
mod names;
mod read;
mod unify;

pub(crate) use emit::host::{options as compiler_options, standard};
#[cfg(feature = "cli")]
pub(crate) use emit::is_generated;
pub(crate) use emit::left_out;
pub(crate) use model::Interface;
pub(crate) use names::{identifier, is_identifier};
pub(crate) use read::device::describe as describe_device;
pub(crate) use read::host::describe as describe_host;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(crate) use read::parse_everything;
pub(crate) use read::{View, demangle, is_system, outline_of, survey};
#[cfg(feature = "cli")]
pub(crate) use {libclang::trial as try_libclang, read::kernels_of_ptx};

use crate::arch::Architectures;
use crate::config::sources::Language;
use crate::config::{Kind, Module};
use crate::error::Result;
use crate::pipeline::Prepared;
use crate::run::compile::Compiled;
use crate::run::nvcc::Nvcc;
use emit::host::{self, Headers};
use read::toolkit_types;
use std::path::{Path, PathBuf};

pub(crate) struct Library {
    pub headers: Vec<PathBuf>,
    /// The `-I` and `-D` options that the library's users get.
    pub options: Vec<String>,
    /// The headers that its C sources include.
    pub implemented_in_c: Vec<PathBuf>,
}

fn uses_toolkit_types(interface: &Interface) -> bool {
    interface.types.keys().any(|tag| toolkit_types::is_one(tag))
}

/// Does early, while other sources still compile, what `generate` would otherwise wait for.
pub(crate) fn prefetch(nvcc: &Nvcc, interface: &Interface) {
    if uses_toolkit_types(interface) {
        // A failure is kept, and reported by `generate`.
        let _ = toolkit_types::get(nvcc);
    }
}

/// The Rust file of a library that another build system made, from its headers.
pub(crate) fn of_library(
    nvcc: &Nvcc,
    module: &Module,
    library: &Library,
    architectures: &Architectures,
) -> Result<String> {
    let implemented_in_c = |header: &Path| library.implemented_in_c.iter().any(|path| path == header);
    let reader = Headers {
        nvcc,
        module,
        options: [library.options.clone(), host::options(nvcc, module)].concat(),
        implemented_in_c: &implemented_in_c,
    };
    let code = if library.headers.is_empty() { String::new() } else { reader.declarations(&library.headers)? };
    Ok(host::file(module, &architectures.to_string(), &code))
}

/// The text of the Rust file that will be written to `bindings`.
pub(crate) fn generate(module: &Prepared, compiled: &[Compiled], bindings: &Path) -> Result<String> {
    let Prepared { plan, nvcc, headers } = module;
    if plan.module.kind == Kind::Ptx {
        return Ok(emit::ptx(plan, bindings));
    }
    let mut interfaces: Vec<_> = compiled.iter().map(|compiled| compiled.interface.clone()).collect();
    interfaces.iter().flat_map(|interface| &interface.warnings).for_each(|warning| nvcc.session.report.warn(warning));
    let toolkit =
        if interfaces.iter().any(uses_toolkit_types) { &toolkit_types::get(nvcc)?.types } else { &model::Types::new() };
    let sources: Vec<_> = plan.sources.iter().map(|source| source.name.as_str()).collect();
    let unified = unify::unify(&mut interfaces, &sources, toolkit);
    if plan.module.kind == Kind::Fatbin {
        return emit::fatbin::write(nvcc.session, plan, compiled, interfaces, unified, bindings);
    }

    let implemented_in_c = |header: &Path| {
        let mut sources = plan.sources.iter().zip(compiled);
        sources
            .any(|(source, compiled)| source.language == Language::C && compiled.read.iter().any(|path| path == header))
    };
    let options = host::options(nvcc, &plan.module);
    let reader = Headers { nvcc, module: &plan.module, options, implemented_in_c: &implemented_in_c };
    let code =
        if headers.is_empty() { reader.exported(plan, interfaces, unified)? } else { reader.declarations(headers)? };
    Ok(host::file(&plan.module, &plan.architectures.to_string(), &code))
}
