//! What each kind of module does at each step of a build: prepare, finish and link.
//!
//! A new kind of module is a variant of [`Product`] with an arm in each `match` here.

use super::bindings::{Binder, Library, Written};
use super::compilation::{Compilation, watch_missing_folders, watch_searched_folders};
use super::{Artifacts, Pipeline, database};
use crate::arch::Architectures;
use crate::base::error::Result;
use crate::base::files;
use crate::cmake;
use crate::config::{DeviceLinking, HostLibrary, Launcher, Module, Product, sources};
use crate::link::isolation::{self, Isolation};
use crate::link::libraries::Linker;
use crate::link::{Directive, runtimes};
use crate::nvcc::Nvcc;
use crate::nvcc::compile::Compiled;
use crate::plan::{Destination, Format, Recipe, Signatures, Strategy};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// A module that is ready to build.
pub(crate) struct Prepared<'a> {
    pub module: &'a Module,
    destination: Destination,
    work: Work<'a>,
}

/// Who compiles a module's sources.
enum Work<'a> {
    Nvcc(Compilation<'a>),
    Cmake(cmake::Project<'a>),
}

impl<'a> Prepared<'a> {
    pub(super) fn compilation(&self) -> Option<&Compilation<'a>> {
        match &self.work {
            Work::Nvcc(compilation) => Some(compilation),
            Work::Cmake(_) => None,
        }
    }

    /// Those of the selected architectures that this kind of module is built for.
    pub fn architectures(&self) -> &Architectures {
        match &self.work {
            Work::Nvcc(compilation) => &compilation.plan.architectures,
            Work::Cmake(project) => &project.architectures,
        }
    }

    /// Writes the module's compile database, unless CMake will, and returns its path.
    pub fn database(&self) -> Result<PathBuf> {
        match &self.work {
            Work::Nvcc(compilation) => database::write(compilation, &self.module.common, &self.destination.folder),
            Work::Cmake(project) => Ok(project.build_dir().join(database::FILE)),
        }
    }
}

impl Pipeline<'_> {
    /// Finds a module's sources and its compilers, and decides what to run.
    pub fn prepare<'a>(
        &'a self,
        module: &'a Module,
        selected: &Architectures,
        destination: Destination,
    ) -> Result<Prepared<'a>> {
        let _stage = self.executor.journal.stage("prepare", &module.name);
        let nvcc = Nvcc::new(&self.executor, &self.toolchain, &self.profile, &module.common)?;
        let signatures = |wanted| if destination.bindings.is_some() { wanted } else { Signatures::None };
        let strategy = self.strategy(module);
        let recipe = |format, linking: &DeviceLinking, signatures| Recipe {
            format,
            linking: *linking,
            relocatable: *linking != DeviceLinking::None,
            signatures,
            strategy,
        };
        let (sources, recipe) = match &module.product {
            Product::Fatbin { sources, linking, .. } => {
                (sources, recipe(Format::Fatbin, linking, signatures(Signatures::Kernels)))
            }
            Product::Ptx { sources, relocatable, .. } => (
                sources,
                Recipe { relocatable: *relocatable, ..recipe(Format::Ptx, &DeviceLinking::None, Signatures::None) },
            ),
            Product::Static { sources, linking, library, .. } => {
                watch_searched_folders(&self.executor, &sources::headers(&library.headers, nvcc.root())?.folders);
                let wanted = if library.headers.is_empty() { Signatures::HostFunctions } else { Signatures::None };
                (sources, recipe(Format::Object, linking, signatures(wanted)))
            }
            Product::Cmake { project, library, .. } => {
                watch_missing_folders(&self.executor, &module.common.include);
                let (settings, folder) = ((&module.common, project, library), destination.folder.clone());
                let project = cmake::Project::new(
                    nvcc,
                    &self.profile,
                    settings,
                    selected.clone(),
                    self.strategy(module),
                    folder,
                )?;
                return Ok(Prepared { module, destination, work: Work::Cmake(project) });
            }
        };
        let compilation =
            Compilation::new(nvcc, &self.profile, &module.common, (sources, recipe), selected, &destination)?;
        Ok(Prepared { module, destination, work: Work::Nvcc(compilation) })
    }

    fn strategy(&self, module: &Module) -> Strategy {
        let asked = Strategy::new(&self.profile, &module.common);
        // An edited kernel gets an image of its own, and only launchers and objects know which image serves which.
        let takes_patches = match &module.product {
            Product::Fatbin { launchers, .. } => launchers.launcher == Launcher::Cudarc,
            Product::Ptx { .. } => false,
            Product::Static { .. } | Product::Cmake { .. } => true,
        };
        Strategy { incremental: asked.incremental && takes_patches && self.mode.allows_patches(), ..asked }
    }

    /// Joins a module's compiled sources, and writes its Rust. Modules do this side by side.
    pub(super) fn finish(&self, prepared: &Prepared, compiled: &[Compiled]) -> Result<Artifacts> {
        let (module, Some(compilation)) = (prepared.module, prepared.compilation()) else {
            return Ok(Artifacts::default());
        };
        let budgets = match &module.product {
            Product::Fatbin { budgets, .. } | Product::Static { budgets, .. } => Some(budgets),
            Product::Ptx { .. } | Product::Cmake { .. } => None,
        };
        let code = compilation.join(&module.name, compiled, budgets.filter(|_| self.mode.enforces_checks()))?;
        let (plan, Some(binder)) = (&compilation.plan, self.binder(prepared, &compilation.nvcc)) else {
            return Ok(Artifacts { code, ..Artifacts::default() });
        };
        let _stage = self.executor.journal.stage("bindings", &module.name);
        let Written { draft, symbols } = match &module.product {
            Product::Fatbin { bindings, launchers, .. } => binder.write_kernels(bindings, launchers, plan, compiled)?,
            Product::Ptx { bindings, .. } => binder.write_ptx(bindings, plan)?,
            Product::Static { bindings, library, .. } if library.headers.is_empty() => {
                binder.write_exported(bindings, plan, compiled)?
            }
            Product::Static { bindings, library, .. } => {
                let units = compilation.units(compiled);
                binder.write_headers(bindings, &Library { headers: &library.headers, options: Vec::new(), units })?
            }
            Product::Cmake { .. } => Written::default(),
        };
        Ok(Artifacts { code, draft, bound_symbols: symbols, ..Artifacts::default() })
    }

    /// Works out a module's link line. Modules do this in their order, and a CMake project is built in its turn,
    /// because its build tool takes all the jobs.
    pub(super) fn build_and_link(&self, prepared: &Prepared, artifacts: &mut Artifacts) -> Result<()> {
        let destination = &prepared.destination;
        match (&prepared.module.product, &prepared.work) {
            (Product::Static { library, .. }, Work::Nvcc(compilation)) if destination.is_linked_by_rustc => {
                artifacts.directives = self.link_static(prepared, compilation, library, &artifacts.bound_symbols)?;
            }
            (Product::Cmake { bindings, library, .. }, Work::Cmake(project)) => {
                let cmake::Built { directives, code, architectures, clashes, options, sources } =
                    project.build(&destination.library, self.isolation(prepared, library))?;
                // The headers are read after the build, which may have written them.
                if let Some(binder) = self.binder(prepared, &project.nvcc) {
                    let _stage = self.executor.journal.stage("bindings", &prepared.module.name);
                    let binder = Binder { architectures: &architectures, ..binder };
                    Written { draft: artifacts.draft, symbols: artifacts.bound_symbols } =
                        binder.write_headers(bindings, &binder.cmake_library(&library.headers, options, &sources))?;
                }
                clashes.refuse_bound(&artifacts.bound_symbols)?;
                (artifacts.directives, artifacts.code, artifacts.architectures) =
                    (directives, code, Some(architectures));
            }
            (Product::Fatbin { .. } | Product::Ptx { .. } | Product::Static { .. } | Product::Cmake { .. }, _) => {}
        }
        Ok(())
    }

    fn link_static(
        &self,
        prepared: &Prepared,
        compilation: &Compilation,
        library: &HostLibrary,
        bound_symbols: &BTreeSet<String>,
    ) -> Result<Vec<Directive>> {
        let (Compilation { nvcc, plan }, Destination { folder, library: name, .. }) =
            (compilation, &prepared.destination);
        if let Some(archive) = &plan.archive {
            isolation::refuse_shared_c_names(&prepared.module.name, archive)?;
            let sources = plan.sources.iter().map(|source| files::tidy(&nvcc.root().join(&source.path))).collect();
            let clashes = Isolation { sources, ..self.isolation(prepared, library) }.apply(&[(archive, archive)])?;
            clashes.unwrap_or_default().refuse_bound(bound_symbols)?;
        }
        let kind = if library.whole_archive { "static:+whole-archive" } else { "static" };
        let mut directives = vec![Directive::LinkSearch(folder.clone()), Directive::LinkLib(format!("{kind}={name}"))];
        let mut linker = Linker::new(self.executor.env, &self.toolchain, folder.join("toolkit"), name)?;
        // nvcc may have been told to forward the options that it does not know.
        linker.runtimes(&runtimes::needed(nvcc, nvcc.host_flags.arguments().chain(nvcc.flags.arguments()))?)?;
        directives.extend(linker.finish(&library.link, library.cudart, plan.device_link.is_some())?);
        Ok(directives)
    }

    /// The module's side of the link, without its sources.
    fn isolation<'a>(&'a self, prepared: &'a Prepared, library: &HostLibrary) -> Isolation<'a> {
        // A program may hold two versions of one crate.
        let version = self.executor.env.unwatched("CARGO_PKG_VERSION").unwrap_or_default();
        Isolation {
            module: &prepared.module.name,
            identity: format!("{} {version}", prepared.destination.library),
            sources: Default::default(),
            is_whole: library.whole_archive,
            messages: self.executor.messages,
        }
    }

    /// Returns `None` if no Rust is wanted.
    fn binder<'a>(&'a self, prepared: &'a Prepared, nvcc: &'a Nvcc) -> Option<Binder<'a>> {
        let rust_file = prepared.destination.bindings.as_deref()?;
        Some(Binder {
            nvcc,
            module: prepared.module,
            architectures: prepared.architectures(),
            mode: &self.mode,
            rust_file,
        })
    }
}
