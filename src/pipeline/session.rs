//! What all the modules of one build share.

use crate::arch::{Architectures, Dialect, Request};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::messages::Messages;
use crate::config::Module;
use crate::exec::inputs::Inputs;
use crate::exec::jobs::Jobs;
use crate::exec::memory::Memory;
use crate::exec::store::Store;
use crate::exec::upkeep;
use crate::interface::Interface;
use crate::plan::flags::{Profile, user_flags};
use crate::plan::quoting::survives_nvcc;
use crate::script::request::{Errand, Purpose};
use crate::toolchain::{Cuda, HostCompiler, Toolchain, Wanted};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

/// What the command line says, which beats every other setting.
#[derive(Default)]
pub(crate) struct Overrides {
    pub toolkit: Option<PathBuf>,
    pub arch: Option<Request>,
    pub jobs: Option<usize>,
}

/// Where a build happens, as its front knows it.
pub(crate) struct Setting<'a> {
    pub env: &'a Environment,
    pub report: &'a Messages,
    pub overrides: &'a Overrides,
    /// Where the user's relative paths start.
    pub root: PathBuf,
}

pub(crate) struct Session<'a> {
    pub env: &'a Environment,
    pub report: &'a Messages,
    pub overrides: &'a Overrides,
    pub root: PathBuf,
    pub machine: Toolchain,
    pub profile: Profile,
    pub jobs: Jobs,
    pub memory: Memory,
    pub wrapper: Option<Wrapper>,
    /// Whether to say why each thing is built.
    pub explains: bool,
    pub errand: Option<Errand>,
    pub store: Store,
    pub inputs: Inputs,
    pub scratch: PathBuf,
    /// The layouts of `float4`, `__half` and their kin, found once for all sources.
    pub toolkit_types: OnceLock<Result<Interface>>,
    pub work_dir: PathBuf,
}

/// `CUDAGEN_WRAPPER`, such as sccache.
pub(crate) struct Wrapper {
    pub words: Vec<String>,
    /// Told only where the build succeeds; otherwise the fault is the source's.
    pub failures: Mutex<Vec<String>>,
}

impl<'a> Setting<'a> {
    /// One toolkit for all these modules.
    pub fn machine(&self, modules: &[&Module]) -> Result<Toolchain> {
        Toolchain::detect(self.env, &self.wanted(modules)?, self.report)
    }

    pub fn wanted(&self, modules: &[&Module]) -> Result<Wanted> {
        let mut wanted = Wanted { flag: self.overrides.toolkit.clone(), ..Wanted::default() };
        for module in modules {
            wanted.project = wanted.project.or(module.toolkit.clone());
            wanted.versions.extend(module.version_requirement()?.filter(|new| !wanted.versions.contains(new)));
        }
        Ok(wanted)
    }

    pub fn architectures(&self, machine: &Toolchain, module: &Module) -> Result<Architectures> {
        let request = Request::choose(self.env, self.overrides.arch.as_ref(), module.arch.as_deref())?;
        let selected = Architectures::select(&request, &machine.available())?;
        self.report.note(format!("building for {selected}, chosen by {}", selected.origin()));
        let warnings = selected.warnings.iter().cloned().chain(machine.unserved_gpus(&selected));
        warnings.for_each(|warning| self.report.warn(warning));
        Ok(selected)
    }

    /// The architectures that `cargo cudagen bindings` wants covered, if it started this build.
    pub fn for_bindings(&self, machine: &Toolchain) -> Result<Option<Architectures>> {
        let errand = Errand::receive(self.env, &self.root).filter(|errand| errand.purpose == Purpose::Bindings);
        let select = |errand: Errand| {
            Architectures::select(
                &Request::parse(&errand.architectures, Dialect::Cudagen, "--arch")?,
                &machine.available(),
            )
        };
        errand.map(select).transpose()
    }

    /// What `module` would be built with, given a toolkit that also suits `others`.
    pub fn detect(&self, module: &Module, others: &[Module]) -> Result<Cuda> {
        let machine = self.machine(&std::iter::once(module).chain(others).collect::<Vec<_>>())?;
        // A script that chooses by the architectures must see those that its kernels will be built for.
        let architectures = self.for_bindings(&machine)?.map_or_else(|| self.architectures(&machine, module), Ok)?;
        let host_compiler = HostCompiler::detect(self.env, &machine.target, &machine.toolkit, &user_flags(module)?)?;
        Ok(Cuda { machine, host_compiler, architectures })
    }

    /// `work_dir` is the only folder that the session writes to, apart from the cache and the outputs.
    pub fn open(&self, modules: &[&Module], work_dir: &Path) -> Result<Session<'a>> {
        let machine = self.machine(modules)?;
        Ok(Session {
            env: self.env,
            report: self.report,
            overrides: self.overrides,
            root: self.root.clone(),
            profile: Profile::read(self.env, &machine.target)?,
            jobs: Jobs::new(self.env, self.overrides.jobs)?,
            memory: Memory::detect(),
            wrapper: Some(self.env.words("CUDAGEN_WRAPPER")?)
                .filter(|words| !words.is_empty())
                .map(|words| Wrapper { words, failures: Mutex::default() }),
            explains: self.env.get("CUDAGEN_EXPLAIN").is_some_and(|value| value != "0"),
            errand: Errand::receive(self.env, &self.root),
            store: upkeep::open(self.env, work_dir.join(".store"))?,
            inputs: Inputs::new(self.root.clone(), machine.toolkit.include_dirs()),
            scratch: self.scratch(work_dir).inspect(|folder| upkeep::sweep(folder))?,
            toolkit_types: OnceLock::new(),
            work_dir: work_dir.to_owned(),
            machine,
        })
    }

    fn scratch(&self, work_dir: &Path) -> Result<PathBuf> {
        let usable = |folder: &PathBuf| files::relative(folder, &self.root).to_str().is_some_and(survives_nvcc);
        let in_cache = || self.env.cache_dir().map(|cache| cache.join("scratch")).filter(usable);
        Some(work_dir.join(".scratch")).filter(usable).or_else(in_cache).ok_or_else(|| {
            Error::new(
                ErrorKind::Config,
                format!("nvcc cannot work in {}, because it hands the path to a shell", work_dir.display()),
            )
            .fix("set CUDAGEN_CACHE_DIR to a folder whose path has no `$`, comma, quote or backslash")
        })
    }
}

impl Session<'_> {
    pub fn setting(&self) -> Setting<'_> {
        let Self { env, report, overrides, .. } = *self;
        Setting { env, report, overrides, root: self.root.clone() }
    }

    pub fn architectures(&self, module: &Module) -> Result<Architectures> {
        self.setting().architectures(&self.machine, module)
    }

    /// Tells the command where something is, if it asked.
    pub fn answer(&self, kind: &str, module: &Module, path: &Path) -> Result<()> {
        self.errand.iter().try_for_each(|errand| errand.answer(kind, &module.name, &[path]))
    }

    /// Whether a folder holds the build's own files. Cargo would find it changed after every build.
    pub fn holds_build(&self, folder: &Path) -> bool {
        self.work_dir.starts_with(folder)
    }

    pub fn watch(&self, paths: &[PathBuf]) {
        paths.iter().filter(|path| !self.holds_build(path)).for_each(|path| self.report.watch(path));
    }
}
