//! Feeds the code generator: gathers what the compilers found, runs bindgen through the cache, and writes the Rust.

pub(super) mod clang;
mod cmake_units;
pub(crate) mod committed;
mod constants;
mod host;
mod kernels;
mod libclang_search;
mod macros;
mod ptx;
mod reader;
mod requirements;
mod skipped;
mod views;

pub(super) use host::Library;
pub(crate) use skipped::without_building;
pub(super) use views::Unit;

use super::Mode;
use crate::arch::Architectures;
use crate::base::error::Result;
use crate::codegen::unify::{self, Unified};
use crate::codegen::{Generated, Request, libclang};
use crate::config::{Bindings, Module};
use crate::interface::{Interface, Types};
use crate::nvcc::Nvcc;
use crate::plan::Plan;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// What writing a module's Rust file gave.
#[derive(Default)]
pub(super) struct Written {
    /// The draft of committed bindings, if one was made.
    pub draft: Option<PathBuf>,
}

/// Writes one module's Rust file.
pub(super) struct Binder<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub module: &'a Module,
    pub architectures: &'a Architectures,
    pub mode: &'a Mode,
    pub rust_file: &'a Path,
}

impl Binder<'_> {
    /// Each source's interface, and the types of all of them under one set of Rust names.
    fn unify(
        &self,
        bindings: &Bindings,
        plan: &Plan,
        mut interfaces: Vec<Interface>,
    ) -> Result<(Vec<Interface>, Unified)> {
        self.nvcc.messages().warn_all(interfaces.iter().flat_map(|interface| &interface.warnings));
        let (selection, mut declared) = (&bindings.selection, BTreeSet::new());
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
        let unified = unify::unify(&mut interfaces, &names, toolkit);
        Ok((interfaces, unified))
    }

    /// Runs bindgen, through the cache, on a header that includes nothing.
    fn run_bindgen(&self, request: &Request) -> Result<Generated> {
        let (request, identity) = self.complete(request.clone())?;
        self.nvcc.executor.cache.memoize(&(&request, identity), || Ok(libclang::generate(&request, None)?.0))
    }

    /// Adds what bindgen takes from the environment to a request, and returns what else shapes its output.
    ///
    /// This fails without bindgen or libclang, so that a warm cache never hides that a build needs them.
    fn complete(&self, mut request: Request) -> Result<(Request, String)> {
        let env = self.nvcc.executor.env;
        let for_target = format!("BINDGEN_EXTRA_CLANG_ARGS_{}", self.nvcc.toolchain.target.triple.replace('-', "_"));
        let [for_target, general] = [&for_target, "BINDGEN_EXTRA_CLANG_ARGS"].map(|name| env.get(name));
        request.extra_arguments = for_target.or(general).and_then(|text| shlex::split(&text)).unwrap_or_default();
        let variables = ["LIBCLANG_PATH", "CLANG_PATH"].map(|name| env.get(name).unwrap_or_default());
        let library = libclang_search::path(self.nvcc.executor)?;
        self.nvcc.messages().watch(&library);
        Ok((request, format!("{} {}", libclang::identity(&library), variables.join(" "))))
    }
}
