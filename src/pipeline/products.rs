//! What each kind of module does at each step of a build: prepare, finish and link.
//!
//! A new kind of module is a variant of [`Product`] with an arm in each `match` here.

use super::bindings::{Binder, Library};
use super::compilation::{Compilation, watch_searched_folders};
use super::{Artifacts, Pipeline, database};
use crate::arch::Architectures;
use crate::base::error::Result;
use crate::cmake;
use crate::config::{DeviceLinking, Launcher, Module, Product, sources};
use crate::link::libraries::Linker;
use crate::link::{self, Directive};
use crate::nvcc::Nvcc;
use crate::nvcc::compile::Compiled;
use crate::plan::{Destination, Format, Recipe, Signatures};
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
        let nvcc = Nvcc::new(&self.executor, &self.toolchain, &self.profile, &module.common)?;
        let signatures = |wanted| if destination.bindings.is_some() { wanted } else { Signatures::None };
        let recipe = |format, linking: &DeviceLinking, signatures| Recipe {
            format,
            linking: *linking,
            relocatable: *linking != DeviceLinking::None,
            signatures,
            incremental: false,
        };
        let (sources, recipe) = match &module.product {
            Product::Fatbin { sources, linking, launchers, .. } => {
                // Only launchers know which image serves which kernel.
                let incremental = launchers.launcher == Launcher::Cudarc
                    && launchers.incremental.unwrap_or(self.profile.is_dev)
                    && self.mode.allows_patches();
                (sources, Recipe { incremental, ..recipe(Format::Fatbin, linking, signatures(Signatures::Kernels)) })
            }
            Product::Ptx { sources, relocatable } => (
                sources,
                Recipe { relocatable: *relocatable, ..recipe(Format::Ptx, &DeviceLinking::None, Signatures::None) },
            ),
            Product::Static { sources, linking, library, .. } => {
                watch_searched_folders(&self.executor, &sources::headers(&library.headers, nvcc.root())?.folders);
                let wanted = if library.headers.is_empty() { Signatures::HostFunctions } else { Signatures::None };
                (sources, recipe(Format::Object, linking, signatures(wanted)))
            }
            Product::Cmake { project, library, .. } => {
                let (settings, folder) = ((&module.common, project, library), destination.folder.clone());
                let project = cmake::Project::new(nvcc, &self.profile, settings, selected.clone(), folder)?;
                return Ok(Prepared { module, destination, work: Work::Cmake(project) });
            }
        };
        let compilation =
            Compilation::new(nvcc, &self.profile, &module.common, (sources, recipe), selected, &destination)?;
        Ok(Prepared { module, destination, work: Work::Nvcc(compilation) })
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
        let draft = match &module.product {
            Product::Fatbin { bindings, launchers, .. } => binder.write_kernels(bindings, launchers, plan, compiled)?,
            Product::Ptx { .. } => binder.write_ptx(plan)?,
            Product::Static { bindings, library, .. } if library.headers.is_empty() => {
                binder.write_exported(bindings, plan, compiled)?
            }
            Product::Static { bindings, library, .. } => {
                let units = compilation.units(compiled);
                binder.write_headers(bindings, &Library { headers: &library.headers, options: Vec::new(), units })?
            }
            Product::Cmake { .. } => None,
        };
        Ok(Artifacts { code, draft, directives: Vec::new() })
    }

    /// Works out a module's link line. Modules do this in their order, and a CMake project is built in its turn,
    /// because its build tool takes all the jobs.
    pub(super) fn build_and_link(&self, prepared: &Prepared, artifacts: &mut Artifacts) -> Result<()> {
        let Destination { folder, library: name, .. } = &prepared.destination;
        match (&prepared.module.product, &prepared.work) {
            (Product::Static { library, .. }, Work::Nvcc(Compilation { plan, .. }))
                if prepared.destination.is_linked_by_rustc =>
            {
                if let Some(archive) = &plan.archive {
                    link::refuse_shared_symbols(&prepared.module.name, archive)?;
                }
                artifacts.directives =
                    vec![Directive::LinkSearch(folder.clone()), Directive::LinkLib(format!("static={name}"))];
                let linker = Linker::new(self.executor.env, &self.toolchain, folder.join("toolkit"), name)?;
                artifacts.directives.extend(linker.finish(
                    &library.link,
                    library.cudart,
                    plan.device_link.is_some(),
                )?);
            }
            (Product::Cmake { bindings, library, .. }, Work::Cmake(project)) => {
                let cmake::Built { directives, code, options, read_by_c } = project.build(name)?;
                (artifacts.directives, artifacts.code) = (directives, code);
                // The headers are read after the build, which may have written them.
                if let Some(binder) = self.binder(prepared, &project.nvcc) {
                    artifacts.draft = {
                        let _ = read_by_c;
                        binder
                            .write_headers(bindings, &Library { headers: &library.headers, options, units: Vec::new() })
                    }?;
                }
            }
            (Product::Fatbin { .. } | Product::Ptx { .. } | Product::Static { .. } | Product::Cmake { .. }, _) => {}
        }
        Ok(())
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
