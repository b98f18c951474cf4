//! Generates Rust: `read` learns what the sources offer, bindgen writes the types, `emit` the rest.

mod api;
pub(crate) mod committed;
pub(crate) mod definitions;
mod emit;
mod header;
#[cfg_attr(not(feature = "bindgen"), path = "without_libclang.rs")]
mod libclang;
mod methods;
pub(crate) mod names;
mod unify;

pub(crate) use crate::interface::Interface;
pub(crate) use emit::host::{options as compiler_options, standard};
#[cfg(feature = "cli")]
pub(crate) use emit::is_generated;
pub(crate) use emit::left_out;
pub(crate) use read::device::describe as describe_device;
pub(crate) use read::host::describe as describe_host;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(crate) use read::parse_everything;
pub(crate) use read::{View, is_system, outline_of, survey};
#[cfg(feature = "cli")]
pub(crate) use {libclang::trial as try_libclang, names::readable, read::kernels_of_ptx};

use crate::arch::Architectures;
use crate::base::error::Result;
use crate::base::messages::Messages;
use crate::config::sources::{self, Language};
use crate::config::{Kind, Module};
use crate::nvcc::Nvcc;
use crate::nvcc::compile::Compiled;
use crate::nvcc::signatures as read;
use crate::pipeline::Prepared;
use api::Api;
use committed::Committed;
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
    if library.headers.is_empty() {
        return Ok(host::file(module, Some(architectures), ""));
    }
    of_headers(&reader, &library.headers, architectures)
}

fn of_headers(reader: &Headers, headers: &[PathBuf], architectures: &Architectures) -> Result<String> {
    let generate = |_: &mut ()| Ok(Api { types: reader.declarations(headers)?, ..Api::default() });
    let api = api::settle(
        reader.nvcc.session,
        reader.module,
        architectures,
        &mut (),
        |_, facts| reader.add_facts(headers, facts),
        generate,
    )?;
    Ok(host::file(reader.module, Some(architectures), &api.types))
}

/// A module's Rust with its API and no code, from no tool at all. `None` where that takes committed bindings that it lacks.
pub(crate) fn without_building(module: &Module, root: &Path, report: &Messages) -> Result<Option<String>> {
    if module.kind == Kind::Ptx {
        let found = sources::of(module, root)?;
        found.folders.iter().for_each(|folder| report.watch(folder));
        let named = found.files.iter().zip(crate::plan::unique_names(&found.files));
        let constants: String =
            named.map(|(path, name)| emit::ptx_constant(&path.to_string_lossy(), &name, "\"\"")).collect();
        return Ok(Some(emit::file(&module.name, None, &constants)));
    }
    let stored = if committed::has_declarations(module) {
        Committed::load(module, root, report)?
    } else {
        Some(Committed::default())
    };
    Ok(stored.map(|Committed { api, .. }| match module.kind {
        Kind::Fatbin => emit::file(&module.name, None, &emit::images::items(module, &api, None)),
        _ => host::file(module, None, &api.types),
    }))
}

/// The text of the Rust file that will be written to `bindings`.
pub(crate) fn generate(module: &Prepared, compiled: &[Compiled], bindings: &Path) -> Result<String> {
    let Prepared { plan, nvcc, headers } = module;
    if plan.module.kind == Kind::Ptx {
        return Ok(emit::ptx(plan, bindings));
    }
    let mut interfaces: Vec<_> = compiled.iter().map(|compiled| compiled.interface.clone()).collect();
    interfaces.iter().flat_map(|interface| &interface.warnings).for_each(|warning| nvcc.session.report.warn(warning));
    let toolkit = if interfaces.iter().any(uses_toolkit_types) {
        &toolkit_types::get(nvcc)?.types
    } else {
        &crate::interface::Types::new()
    };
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
    if !headers.is_empty() {
        return of_headers(&reader, headers, &plan.architectures);
    }
    let facts = |(interfaces, unified): &(Vec<Interface>, _), facts: &mut committed::facts::Facts| {
        interfaces.iter().flat_map(|interface| &interface.functions).for_each(|function| facts.add_function(function));
        facts.add_types(unified);
        // bindgen reads C and C++ sources themselves.
        let mut exporting = plan.sources.iter().zip(interfaces).filter(|(_, interface)| !interface.exported.is_empty());
        exporting.try_for_each(|(source, _)| reader.add_facts(&[source.path.clone().into()], facts))
    };
    let generate = |(interfaces, unified): &mut (Vec<_>, _)| {
        Ok(Api { types: reader.exported(plan, interfaces, unified)?, ..Api::default() })
    };
    let api =
        api::settle(nvcc.session, &plan.module, &plan.architectures, &mut (interfaces, unified), facts, generate)?;
    Ok(host::file(&plan.module, Some(&plan.architectures), &api.types))
}
