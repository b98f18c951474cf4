//! Feeds the code generator: gathers what the compilers found, runs bindgen through the cache, and writes the Rust.

pub(super) mod clang;
pub(crate) mod committed;
mod host;
mod reader;

pub(super) use host::Library;

use super::Mode;
use crate::arch::Architectures;
use crate::base::error::Result;
use crate::base::files;
use crate::base::messages::Messages;
use crate::codegen::committed::facts::Facts;
use crate::codegen::definitions::Bindgen;
use crate::codegen::emit::{self, fatbin, images, ptx};
use crate::codegen::unify::{self, Unified};
use crate::codegen::{Api, Request, libclang};
use crate::config::sources::{self, Accept};
use crate::config::{Bindings, Launchers, Module, Product};
use crate::interface::{Interface, Types};
use crate::nvcc::Nvcc;
use crate::nvcc::compile::Compiled;
use crate::plan::{self, Plan};
use committed::Declarations;
use std::path::{Path, PathBuf};

/// Writes one module's Rust file. Each `write_` method returns the draft of committed bindings, if it made one.
pub(super) struct Binder<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub module: &'a Module,
    pub architectures: &'a Architectures,
    pub mode: &'a Mode,
    pub rust_file: &'a Path,
}

/// A `fatbin` module's kernels and variables.
struct Kernels<'a> {
    module: &'a str,
    launchers: &'a Launchers,
    bindgen: Bindgen<'a>,
    contents: fatbin::Contents<'a>,
}

impl Declarations for Kernels<'_> {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        self.contents.add_facts(facts);
        Ok(())
    }

    fn generate(&mut self, warnings: &mut Vec<String>) -> Result<Api> {
        self.contents.api(self.module, self.launchers, &self.bindgen, warnings)
    }
}

impl Binder<'_> {
    pub fn write_kernels(
        &self,
        bindings: &Bindings,
        launchers: &Launchers,
        plan: &Plan,
        compiled: &[Compiled],
    ) -> Result<Option<PathBuf>> {
        let (module, toolchain) = (&self.module.name, self.nvcc.toolchain);
        let (interfaces, unified) = self.unify(plan, compiled)?;
        let sources = (plan.sources.iter().zip(compiled)).map(|(source, compiled)| fatbin::Source {
            name: &source.name,
            path: &source.path,
            images: &compiled.images,
        });
        let linked = plan.device_link.as_ref().map(|link| link.output.as_path());
        let contents = fatbin::Contents::new(&Vec::from_iter(sources), interfaces, unified, linked);
        if !contents.has_kernels() {
            self.nvcc.messages().warn(format!(
                "module `{module}` has no kernel; a template becomes one only where it is instantiated, \
                 as with `template __global__ void scale<float>(float*);`"
            ));
        }
        let bindgen = Bindgen { target: &toolchain.target.triple, bindings, run: &|request| self.run_bindgen(request) };
        let mut kernels = Kernels { module, launchers, bindgen, contents };
        let (api, draft) = self.api(&mut kernels)?;
        let version = toolchain.toolkit.version();
        let built = images::Built {
            contents: &kernels.contents,
            architectures: self.architectures,
            toolkit: (version.major, version.minor),
            rust_file: self.rust_file,
        };
        files::write(self.rust_file, images::file(module, launchers, &api, Some(&built)))?;
        Ok(draft)
    }

    pub fn write_ptx(&self, plan: &Plan) -> Result<Option<PathBuf>> {
        let sources = plan.sources.iter().map(|source| ptx::Source {
            name: &source.name,
            path: &source.path,
            ptx: Some(&source.output),
        });
        let text = ptx::file(&self.module.name, Some(self.architectures), &Vec::from_iter(sources), self.rust_file);
        files::write(self.rust_file, text)?;
        Ok(None)
    }

    /// Each source's interface, and the types of all of them under one set of Rust names.
    fn unify(&self, plan: &Plan, compiled: &[Compiled]) -> Result<(Vec<Interface>, Unified)> {
        let mut interfaces: Vec<_> = compiled.iter().map(|compiled| compiled.interface.clone()).collect();
        self.nvcc.messages().warn_all(interfaces.iter().flat_map(|interface| &interface.warnings));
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
    fn run_bindgen(&self, request: &Request) -> Result<String> {
        self.nvcc.executor.cache.memoize(&(request, self.bindgen_identity()), || Ok(libclang::generate(request)?.0))
    }

    /// What shapes bindgen's output apart from the request.
    fn bindgen_identity(&self) -> [Option<String>; 4] {
        let for_target = format!("BINDGEN_EXTRA_CLANG_ARGS_{}", self.nvcc.toolchain.target.triple.replace('-', "_"));
        ["LIBCLANG_PATH", "CLANG_PATH", "BINDGEN_EXTRA_CLANG_ARGS", &for_target]
            .map(|name| self.nvcc.executor.env.get(name))
    }
}

/// A module's Rust with its API and no code, made with no tool at all.
///
/// Returns `None` if that would take committed bindings, and the module has none.
pub(crate) fn without_building(module: &Module, root: &Path, messages: &Messages) -> Result<Option<String>> {
    let api = match module.product.declarations() {
        Some(_) => committed::load(module, root, messages)?.map(|committed| committed.api),
        None => Some(Api::default()),
    };
    let Some(api) = api else { return Ok(None) };
    Ok(Some(match &module.product {
        Product::Fatbin { launchers, .. } => images::file(&module.name, launchers, &api, None),
        Product::Static { .. } | Product::Cmake { .. } => emit::host::file(&module.name, None, &api.types),
        Product::Ptx { sources, .. } => {
            let found = sources::find(sources, Accept::CudaOnly, root)?;
            for folder in &found.folders {
                messages.watch(folder);
            }
            let (names, paths) = (
                plan::unique_names(&found.files),
                Vec::from_iter(found.files.iter().map(|path| path.to_string_lossy())),
            );
            let sources: Vec<_> =
                names.iter().zip(&paths).map(|(name, path)| ptx::Source { name, path, ptx: None }).collect();
            ptx::file(&module.name, None, &sources, root)
        }
    }))
}
