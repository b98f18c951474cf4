//! What each kind of module does at each step of a build: prepare, finish and link.
//!
//! A new kind of module is a variant of [`Product`] with an arm in each `match` here.

use super::bindings::{Binder, Library, Written};
use super::compilation::{Compilation, watch_missing_folders, watch_searched_folders};
use super::{Artifacts, Pipeline, database};
use cudagen_base::collections::Collect;
use cudagen_base::error::{ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::arch::Architectures;
use cudagen_config::plan::{Destination, Format, Recipe, Signatures, Strategy};
use cudagen_config::{Bindings, DeviceLinking, HostLibrary, Module, Product, sources};
use cudagen_link::entries::{Entries, Entry};
use cudagen_link::runtimes;
use cudagen_nvcc::Nvcc;
use cudagen_nvcc::compiled::Compiled;
use std::path::{Path, PathBuf};

/// A module that is ready to build.
pub(crate) struct Prepared<'a> {
    pub module: &'a Module,
    pub(super) destination: Destination,
    work: Work<'a>,
}

/// Who compiles a module's sources.
enum Work<'a> {
    Nvcc(Compilation<'a>),
    Cmake(cudagen_cmake::Project<'a>),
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

    pub(super) fn nvcc(&self) -> &Nvcc<'a> {
        match &self.work {
            Work::Nvcc(compilation) => &compilation.nvcc,
            Work::Cmake(project) => &project.nvcc,
        }
    }

    /// The sources that cudagen compiles, each with the text of its instances.
    #[cfg(feature = "cli")]
    pub fn sources(&self) -> &[cudagen_config::plan::Source] {
        self.compilation().map_or(&[], |compilation| &compilation.plan.sources)
    }

    /// Whether a file or a folder belongs to the compilers or to the system.
    pub fn is_system(&self, path: &Path) -> bool {
        let nvcc = self.nvcc();
        // libclang spells the system's folders through links, as in `/../lib/../include`.
        let real = path.canonicalize().unwrap_or_default();
        [path, &real].iter().any(|path| nvcc.is_system(path) || nvcc.is_installed(path))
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
        let nvcc = self.nvcc(&module.common)?;
        let signatures = |wanted| if destination.bindings.is_some() { wanted } else { Signatures::None };
        let strategy = self.strategy(module);
        let recipe = |format, linking: &DeviceLinking, signatures| Recipe {
            format,
            linking: *linking,
            relocatable: *linking != DeviceLinking::None,
            signatures,
            strategy,
            needs_code: self.mode.needs_code(),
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
                watch_searched_folders(
                    &self.executor,
                    &sources::headers(library.bound_headers(), nvcc.root())?.folders,
                );
                let wanted = if library.binds_sources() { Signatures::HostFunctions } else { Signatures::None };
                (sources, recipe(Format::Object, linking, signatures(wanted)))
            }
            Product::Cmake { project, library, .. } => {
                watch_missing_folders(&self.executor, &module.common.include);
                let settings = cudagen_cmake::ProjectSettings { common: &module.common, project, library };
                let folder = destination.folder.clone();
                let project = cudagen_cmake::Project::new(
                    nvcc,
                    &self.profile,
                    settings,
                    selected.clone(),
                    self.strategy(module),
                    super::serving::serve,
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
        let choose = if self.mode.is_watched() { Strategy::watched } else { Strategy::new };
        let asked = choose(&self.profile, &module.common);
        // An edited kernel gets an image of its own, and only launchers and objects know which image serves which.
        let takes_patches = match &module.product {
            // A device link makes one image in any case.
            Product::Fatbin { linking, .. } if *linking != DeviceLinking::None => true,
            Product::Fatbin { launchers, .. } => launchers.exist() && !launchers.has_public_images,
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
        let mut artifacts = Artifacts::default();
        if self.mode.needs_code() {
            compilation.refuse_extern_variables(compiled, &module.common)?;
            let budgets = budgets.filter(|_| self.mode.enforces_checks());
            artifacts.code = compilation.join(&module.name, compiled, budgets, &module.common.device_libraries)?;
            artifacts.images = compilation.images(compiled);
            if self.mode.is_watched() {
                artifacts.of_sources = compiled.iter().map(|one| one.images.map(|(_, path)| path.clone())).collect();
            }
            if module.common.export {
                artifacts.relocatable = compilation.relocatable_code()?;
                artifacts.inputs = compilation.own_inputs(compiled);
            }
        } else if let Some(link) = &compilation.plan.device_link {
            files::write(&link.output, "")?;
        }
        let (plan, Some(binder)) = (&compilation.plan, self.binder(prepared, &compilation.nvcc)) else {
            return Ok(artifacts);
        };
        let _stage = self.executor.journal.stage("bindings", &module.name);
        let Written { draft, host_side } = match &module.product {
            Product::Fatbin { bindings, launchers, .. } => binder.write_kernels(bindings, launchers, plan, compiled)?,
            Product::Ptx { bindings, .. } => binder.write_ptx(bindings, plan, compiled)?,
            Product::Static { bindings, library, .. } if library.binds_sources() => {
                binder.write_exported(bindings, plan, compiled)?
            }
            Product::Static { bindings, library, .. } => {
                let headers = library.bound_headers();
                let units = compilation.units(compiled);
                binder.write_headers(bindings, &Library { headers, options: Vec::new(), units })?
            }
            Product::Cmake { .. } => Written::default(),
        };
        Ok(Artifacts { draft, host_side, ..artifacts })
    }

    /// Works out a module's link line. A CMake project is built in its turn, because its build tool takes all the jobs.
    pub(super) fn build_and_link(&self, prepared: &Prepared, artifacts: &mut Artifacts) -> Result<()> {
        match (&prepared.module.product, &prepared.work) {
            (Product::Static { library, .. }, Work::Nvcc(compilation))
                if prepared.destination.is_linked_by_rustc && self.mode.needs_code() =>
            {
                artifacts.entries = static_entries(compilation, library)?;
            }
            (Product::Cmake { bindings, library, .. }, Work::Cmake(project)) => {
                if !self.mode.needs_code() {
                    match self.bind_without_building(prepared, project, bindings, library) {
                        Ok(described) => {
                            *artifacts = described;
                            return Ok(());
                        }
                        Err(error)
                            if matches!(error.kind(), ErrorKind::Cmake | ErrorKind::Io | ErrorKind::Internal) =>
                        {
                            return Err(error);
                        }
                        // The build may write headers that the sources include.
                        Err(error) => {
                            let reason = format_args!("it is built, because {}", error.summary());
                            self.executor.fall_back(&prepared.module.name, reason);
                        }
                    }
                }
                let cudagen_cmake::Built { entries, code, architectures, unread, options, sources } =
                    project.build(&cudagen_link::linked::identity(self.executor.env, &prepared.destination.library))?;
                // The headers are read after the build, which may have written them.
                if let Some(binder) = self.binder(prepared, &project.nvcc) {
                    let _stage = self.executor.journal.stage("bindings", &prepared.module.name);
                    let binder = Binder { architectures: &architectures, ..binder };
                    let library = binder.cmake_library(library.bound_headers(), options.clone(), &sources);
                    artifacts.draft = binder.write_headers(bindings, &library)?.draft;
                }
                let host_flags = sources.into_iter().flat_map(|source| source.host_flags).into_set();
                let architectures = Some(architectures);
                let draft = artifacts.draft.take();
                *artifacts = Artifacts {
                    code,
                    draft,
                    entries,
                    options,
                    unread,
                    host_flags,
                    architectures,
                    ..Artifacts::default()
                };
            }
            (Product::Fatbin { .. } | Product::Ptx { .. } | Product::Static { .. } | Product::Cmake { .. }, _) => {}
        }
        Ok(())
    }

    fn bind_without_building(
        &self,
        prepared: &Prepared,
        project: &cudagen_cmake::Project,
        bindings: &Bindings,
        library: &HostLibrary,
    ) -> Result<Artifacts> {
        let cudagen_cmake::Configured { options, sources } = project.describe()?;
        let Some(binder) = self.binder(prepared, &project.nvcc) else { return Ok(Artifacts::default()) };
        let mut library = binder.cmake_library(library.bound_headers(), options.clone(), &sources);
        if prepared.module.product.bindings().is_some() {
            binder.find_what_is_read(&mut library.units)?;
        }
        Ok(Artifacts { draft: binder.write_headers(bindings, &library)?.draft, options, ..Artifacts::default() })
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

fn static_entries(Compilation { nvcc, plan }: &Compilation, library: &HostLibrary) -> Result<Entries> {
    let sources = plan.sources.iter().map(|source| files::tidy(&nvcc.root().join(&source.path))).into_set();
    let all = plan.archive.iter().map(|path| Entry::Module { path: path.clone(), whole: library.whole_archive });
    let mut entries = Entries { all: all.collect(), sources };
    // nvcc may have been told to forward the options that it does not know.
    let flags = nvcc.host_flags.arguments().chain(nvcc.flags.arguments());
    entries.add_runtimes(runtimes::needed(nvcc.executor.env, &nvcc.toolchain.target, nvcc.host.path(), flags)?);
    Ok(entries.finish(&library.link, library.cudart, plan.device_link.is_some()))
}
