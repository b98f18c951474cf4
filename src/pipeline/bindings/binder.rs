//! What the bindings of every kind of module are made with.

use super::libclang;
use super::libclang_search;
use crate::pipeline::mode::Mode;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_codegen::unify::{self, Unified};
use cudagen_codegen::{Generated, Reliance, Request};
use cudagen_config::arch::Architectures;
use cudagen_config::plan::Plan;
use cudagen_config::{Bindings, Module};
use cudagen_cpp::interface::{Interface, Types};
use cudagen_nvcc::Nvcc;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What writing a module's Rust file gave.
#[derive(Default)]
pub(in crate::pipeline) struct Written {
    /// The draft of committed bindings, if one was made.
    pub draft: Option<PathBuf>,
    /// What the Rust of a `fatbin` module relies on, if it is watched.
    pub host_side: Vec<Reliance>,
}

/// Writes one module's Rust file.
pub(in crate::pipeline) struct Binder<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub module: &'a Module,
    pub architectures: &'a Architectures,
    pub mode: &'a Mode,
    pub rust_file: &'a Path,
}

/// All that decides what bindgen writes, apart from the files that it reads.
#[derive(Hash)]
pub(super) struct BindgenRun {
    pub request: Request,
    /// It stands for the version of bindgen.
    sample: String,
    /// The stamp of libclang's file.
    library: String,
    search_variables: [String; 2],
}

impl Binder<'_> {
    /// Leaves the selected declarations in the sources' interfaces, and gives their types one set of Rust names.
    pub(super) fn unify(&self, bindings: &Bindings, plan: &Plan, interfaces: &mut [Interface]) -> Result<Unified> {
        self.nvcc.messages().warn_all(interfaces.iter().flat_map(|interface| &interface.warnings));
        let selection = &bindings.selection;
        let mut declared = BTreeSet::new();
        for interface in interfaces.iter_mut().filter(|_| !selection.is_everything()) {
            interface.retain(&mut |name| {
                declared.insert(name.to_owned());
                selection.admits(name)
            });
        }
        self.nvcc.messages().warn_all(selection.unmatched(&self.module.name, &declared));
        let toolkit = if interfaces.iter().any(Interface::uses_toolkit_types) {
            self.nvcc.toolkit_types()?
        } else {
            &Types::new()
        };
        let names: Vec<_> = plan.sources.iter().map(|source| source.name.as_str()).collect();
        Ok(unify::unify(interfaces, &names, toolkit))
    }

    /// Runs bindgen, through the cache, on a header that includes nothing.
    pub(super) fn run_bindgen(&self, request: &Request) -> Result<Generated> {
        let run = self.complete(request.clone())?;
        self.nvcc.executor.cache.memoize(&run, || Ok(libclang::generate(&run.request, None)?.0))
    }

    /// Adds what bindgen takes from the environment to a request.
    ///
    /// This fails without bindgen or libclang, so that a warm cache never hides that a build needs them.
    pub(super) fn complete(&self, mut request: Request) -> Result<BindgenRun> {
        let env = self.nvcc.executor.env;
        let for_target = format!("BINDGEN_EXTRA_CLANG_ARGS_{}", self.nvcc.toolchain.target.triple.replace('-', "_"));
        let [for_target, general] = [&for_target, "BINDGEN_EXTRA_CLANG_ARGS"].map(|name| env.get(name));
        request.extra_arguments = for_target.or(general).and_then(|text| shlex::split(&text)).unwrap_or_default();
        let search_variables = ["LIBCLANG_PATH", "CLANG_PATH"].map(|name| env.get(name).unwrap_or_default());
        let library = libclang_search::path(self.nvcc.executor)?;
        self.nvcc.messages().watch(&library);
        let library = files::tool_stamp(&library);
        // The same version of bindgen is another build in each of Cargo's profiles, and must not get other keys there.
        let inputs = (libclang::build_of_bindgen(), &library);
        let sample = self.nvcc.executor.cache.memoize(&inputs, libclang::sample)?;
        Ok(BindgenRun { request, sample, library, search_variables })
    }
}
