//! The steps that all modules share whose sources cudagen compiles itself.

use super::bindings::Unit;
use super::{budget, relocatable};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::arch::{Architectures, gencode};
use cudagen_config::plan::{Destination, Format, Plan, Planner, Profile, Recipe, Source};
use cudagen_config::sources::{self, Accept, Language};
use cudagen_config::{Budgets, Common, SourcePatterns};
use cudagen_engine::compile;
use cudagen_exec::{Claim, Executor};
use cudagen_nvcc::compiled::Compiled;
use cudagen_nvcc::{Nvcc, archiver, device_link, instances};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The most bytes of code that link, since code refers to data by 32-bit distances.
const MOST_LINKABLE: u64 = 1_800_000_000;

/// A plan, and the nvcc that carries it out.
pub(super) struct Compilation<'a> {
    pub nvcc: Nvcc<'a>,
    pub plan: Plan,
}

impl<'a> Compilation<'a> {
    pub fn new(
        nvcc: Nvcc<'a>,
        profile: &Profile,
        common: &Common,
        (patterns, recipe): (&SourcePatterns, Recipe),
        selected: &Architectures,
        destination: &Destination,
    ) -> Result<Self> {
        let accept = if recipe.format == Format::Object { Accept::AnyLanguage } else { Accept::CudaOnly };
        let found = sources::find(patterns, accept, nvcc.root())?;
        watch_searched_folders(nvcc.executor, &found.folders);
        watch_missing_folders(nvcc.executor, &common.include);
        nvcc.messages().warn_all(nvcc.toolchain.compression_warning(&nvcc.flags));
        let planner = Planner { root: nvcc.root(), target: &nvcc.toolchain.target, profile };
        let mut plan = planner.plan(common, recipe, &found.files, selected, destination)?;
        instances::assign(&nvcc, &mut plan, &patterns.instances)?;
        Ok(Self { nvcc, plan })
    }

    pub fn compile(&self, source: &Source, claim: &Claim) -> Result<Compiled> {
        let compiled = compile::source(&self.nvcc, &self.plan, source, claim)?;
        self.nvcc.executor.journal.finished(&source.path);
        // The bindings will need these, and other sources are still compiling. A failure is kept and reported then.
        if compiled.interface.uses_toolkit_types() {
            let _ = self.nvcc.toolkit_types();
        }
        Ok(compiled)
    }

    /// Links and archives the compiled sources as planned, and returns the files that then hold the module's code.
    ///
    /// `libraries` hold the device code of other crates, and the descriptions of its variables.
    pub fn join(
        &self,
        module: &str,
        compiled: &[Compiled],
        budgets: Option<&Budgets>,
        libraries: &[PathBuf],
    ) -> Result<Vec<PathBuf>> {
        let Self { nvcc, plan } = self;
        let _stage = nvcc.executor.journal.stage("archive", module);
        let mut objects: Vec<&Path> = plan.sources.iter().map(|source| source.output.as_path()).collect();
        let (descriptions, fatbins): (Vec<_>, Vec<_>) =
            libraries.iter().partition(|path| cudagen_link::is_description(path));
        self.refuse_copied_variables(&descriptions)?;
        // Edited kernels reach a device link in the same way as other crates' code.
        let patches = compiled.iter().flat_map(|one| &one.images.all()[1..]);
        let further = self.as_inputs(&Vec::from_iter(fatbins.into_iter().chain(patches).cloned()))?;
        let mut linked_usage = Vec::new();
        if let Some(link) = &plan.device_link {
            let inputs: Vec<_> = self.cuda_outputs().chain(&further).map(PathBuf::as_path).collect();
            linked_usage = device_link::run(nvcc, link, &inputs)?;
            objects.extend(further.iter().chain([&link.output]).map(PathBuf::as_path));
        }
        if let Some(budgets) = budgets {
            let own =
                plan.sources.iter().zip(compiled).map(|(source, compiled)| (source.path.as_str(), &compiled.usage));
            let all = own.chain([("the device link", &linked_usage)]);
            let usage: Vec<_> = all.flat_map(|(source, usage)| usage.iter().map(move |one| (source, one))).collect();
            budget::check(module, budgets, &plan.architectures, &usage, nvcc.messages())?;
        }
        if let Some(path) = &plan.archive {
            archiver::create(nvcc.executor, &nvcc.toolchain.target, &objects, path)?;
        }
        let code = match plan.archive.as_ref().or(plan.device_link.as_ref().map(|link| &link.output)) {
            Some(whole) => vec![whole.clone()],
            None => objects.into_iter().map(Path::to_owned).collect(),
        };
        if code.iter().filter_map(|path| Some(path.metadata().ok()?.len())).sum::<u64>() > MOST_LINKABLE {
            nvcc.messages().warn(format!(
                "module `{module}` has over 1.8 GB of code, and a program of more than 2 GB does not link; \
                 choose fewer architectures, or add `flags = [\"-Xfatbin=-compress-all\"]`"
            ));
        }
        Ok(code)
    }

    /// Fatbins in the form that this module's device link takes.
    fn as_inputs(&self, fatbins: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let Self { nvcc, plan } = self;
        let Some(link) =
            plan.device_link.as_ref().filter(|_| plan.recipe.format == Format::Object && !fatbins.is_empty())
        else {
            return Ok(fatbins.to_vec());
        };
        let empty = device_link::empty_object(nvcc, plan.architectures.lowest())?;
        let wrap = |(index, fatbin): (usize, &PathBuf)| {
            let identity = format!("{} {index}", cudagen_link::linked::identity(nvcc.executor.env, &plan.name));
            let path = link.output.with_file_name(format!("used-{index}.o"));
            files::write(&path, relocatable::object_around(files::read(fatbin)?, &empty, &identity)?).map(|()| path)
        };
        fatbins.iter().enumerate().map(wrap).collect()
    }

    pub fn cuda_sources(&self) -> impl Iterator<Item = &Source> {
        self.plan.sources.iter().filter(|source| source.language == Language::Cuda)
    }

    fn cuda_outputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.cuda_sources().map(|source| &source.output)
    }

    /// The files that the module's Rust includes.
    pub fn images(&self, compiled: &[Compiled]) -> Vec<PathBuf> {
        match (self.plan.recipe.format, &self.plan.device_link) {
            (Format::Object, _) => Vec::new(),
            (_, Some(link)) => vec![link.output.clone()],
            (_, None) => compiled.iter().flat_map(|one| one.images.all()).cloned().collect(),
        }
    }

    /// The sources' device code as fatbins that another device link can take, after a description of its variables.
    ///
    /// There are none unless the code is relocatable.
    pub fn relocatable_code(&self) -> Result<Vec<PathBuf>> {
        let Some(link) = &self.plan.device_link else { return Ok(Vec::new()) };
        let mut all = vec![self.describe_device_variables(&link.output.with_file_name(""))?];
        for output in self.cuda_outputs() {
            let path = output.with_extension("fatbin");
            if self.plan.recipe.format == Format::Object {
                files::write(&path, relocatable::fatbin_in(&files::read(output)?)?)?;
            }
            all.push(path);
        }
        Ok(all)
    }

    /// The files that the sources read, apart from the system's.
    pub fn own_inputs(&self, compiled: &[Compiled]) -> BTreeSet<PathBuf> {
        let all = compiled.iter().flat_map(|one| &one.inputs);
        all.filter(|path| !self.nvcc.is_system(path) && path.is_file()).cloned().into_set()
    }

    /// The sources, as the bindings of their headers need to know them.
    pub fn units(&self, compiled: &[Compiled]) -> Vec<Unit> {
        let unit = |(source, compiled): (&Source, &Compiled)| Unit {
            path: files::tidy(&self.nvcc.root().join(&source.path)),
            language: source.language,
            arguments: source
                .flags
                .arguments()
                .map(str::to_owned)
                .chain([gencode(self.plan.architectures.lowest(), "compute")])
                .collect(),
            macros: Default::default(),
            read: compiled.inputs.iter().cloned().into_set(),
        };
        self.plan.sources.iter().zip(compiled).map(unit).collect()
    }
}

/// Has Cargo watch the folders in which a new file could become a source.
pub(super) fn watch_searched_folders(executor: &Executor, folders: &[PathBuf]) {
    for folder in folders {
        if executor.holds_build(folder) {
            executor.messages.warn(format!(
                "{} is searched for sources but also holds the build's own files, so Cargo reruns the build script \
                 every time; move the sources to a folder of their own, or name each file",
                folder.display()
            ));
        }
        executor.messages.watch(folder);
    }
}

/// Cargo takes a missing path for a changed one, so the nearest folder above a missing include folder is watched.
pub(super) fn watch_missing_folders(executor: &Executor, include: &[PathBuf]) {
    for folder in include {
        let path = executor.places.root.join(folder);
        if !path.is_dir() {
            executor.messages.warn(format!("the include folder `{}` does not exist", folder.display()));
            match path.ancestors().find(|above| above.exists()) {
                Some(above) if executor.holds_build(above) => executor.messages.await_file(path),
                above => executor.watch(above),
            }
        }
    }
}
