//! Takes prepared modules through the steps of a build.

use super::{Mode, Prepared, Resolver, budget, cargo_folders};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, locked};
use cudagen_codegen::Reliance;
use cudagen_config::Common;
use cudagen_config::arch::Architectures;
use cudagen_config::plan::Profile;
use cudagen_config::plan::quoting::survives_nvcc;
use cudagen_config::toolchain::Toolchain;
use cudagen_cpp::interface::Images;
use cudagen_engine::compile;
use cudagen_exec::journal::{Heading, Journal};
use cudagen_exec::{Executor, Places, trim_own_heap};
use cudagen_link::entries::Entries;
use cudagen_nvcc::Nvcc;
use cudagen_nvcc::compiled::Compiled;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Instant;

/// What the modules of one build share.
pub(crate) struct Pipeline<'a> {
    pub toolchain: Toolchain,
    pub(super) executor: Executor<'a>,
    pub(super) profile: Profile,
    pub(super) mode: Mode,
}

/// What one module's build gave. Its code and its Rust have been written to their destination.
#[derive(Default)]
pub(crate) struct Artifacts {
    /// The files that hold device code.
    pub code: Vec<PathBuf>,
    /// New bindings to commit, in [`Mode::Bindings`].
    pub draft: Option<PathBuf>,
    /// The images that its Rust includes.
    pub images: Vec<PathBuf>,
    /// The output of each source, for [`Mode::Watch`].
    pub(super) of_sources: Vec<Images<PathBuf>>,
    /// What a `fatbin` module's Rust relies on, likewise.
    pub(super) host_side: Vec<Reliance>,
    /// The fatbins from which other crates can link its device functions, if it exports those.
    pub relocatable: Vec<PathBuf>,
    /// What the module puts on the link line.
    pub entries: Entries,
    /// The `-I` and `-D` options that a CMake project gives its users.
    pub options: Vec<String>,
    /// The files that the sources of that code read, apart from the system's.
    pub inputs: BTreeSet<PathBuf>,
    /// The watched files of a CMake project that no step of its build read.
    pub unread: BTreeSet<PathBuf>,
    /// The flags of the host compiler that a CMake project chose, and that can change what the code means.
    pub host_flags: BTreeSet<String>,
    /// What the code was built for, where only the build could tell.
    pub architectures: Option<Architectures>,
}

impl<'a> Pipeline<'a> {
    /// Finds a toolkit for these modules. `work` is the only folder written to, apart from the cache and the outputs.
    pub fn open(resolver: &Resolver<'a>, modules: &[&Common], work: &Path) -> Result<Self> {
        let toolchain = resolver.toolchain(modules)?;
        let places = Places {
            root: resolver.root.clone(),
            work: work.to_owned(),
            artifacts: cargo_folders::separate_artifacts(resolver.env),
            scratch: scratch_folder(resolver, work)?,
            system_headers: toolchain.toolkit.include_dirs().to_vec(),
        };
        let profile = Profile::read(resolver.env, &toolchain.target)?;
        Ok(Self {
            profile: if resolver.mode == Mode::Prebuild { profile.for_release() } else { profile },
            executor: Executor::new(
                resolver.env,
                resolver.messages,
                places,
                resolver.overrides.jobs,
                crate::FINGERPRINT,
            )?,
            mode: resolver.mode.clone(),
            toolchain,
        })
    }

    /// As [`Self::open`], for a build that `timings` is to know of.
    pub fn open_with_journal(
        resolver: &Resolver<'a>,
        modules: &[&Common],
        work: &Path,
        heading: Option<Heading>,
    ) -> Result<Self> {
        let began = Instant::now();
        let mut pipeline = Self::open(resolver, modules, work)?;
        if let Some(heading) = heading {
            let executor = &mut pipeline.executor;
            executor.record_in(Journal::open(&heading, &resolver.root, executor.jobs.limit(), began));
            drop(executor.journal.stage_since(began, "find the toolkit", ""));
        }
        Ok(pipeline)
    }

    pub fn nvcc(&self, common: &Common) -> Result<Nvcc<'_>> {
        Nvcc::new(&self.executor, &self.toolchain, &self.profile, common)
    }

    /// Builds the modules, and returns their artifacts in the same order.
    pub fn build(&self, modules: &[Prepared]) -> Result<Vec<Artifacts>> {
        let compiled: Vec<_> = modules.iter().zip(self.compile_sources(modules)?).collect();
        self.executor.warn_of_wrapper_failures();
        trim_own_heap();
        let finish = |(prepared, compiled): &(&Prepared, Vec<Compiled>)| {
            self.finish(prepared, compiled).map_err(|error| prepared.module.blame(error))
        };
        let mut all = Error::gather(self.executor.jobs.map(&compiled, |_| 0, finish))?;
        if self.mode.enforces_checks() {
            for (prepared, sources) in &compiled {
                budget::refuse_unmeasured(prepared, sources).map_err(|error| prepared.module.blame(error))?;
            }
            budget::check_shared(&compiled, self.executor.messages);
        }
        for (prepared, artifacts) in modules.iter().zip(&mut all) {
            let _stage = self.executor.journal.stage("link", &prepared.module.name);
            self.build_and_link(prepared, artifacts).map_err(|error| prepared.module.blame(error))?;
        }
        self.executor.journal.succeeded();
        Ok(all)
    }

    /// Compiles the sources of all modules together, longest first, so that no core waits for a module to end.
    fn compile_sources(&self, modules: &[Prepared]) -> Result<Vec<Vec<Compiled>>> {
        let jobs = &self.executor.jobs;
        let journal = &self.executor.journal;
        let compilations = modules.iter().filter_map(Prepared::compilation);
        let sources: Vec<_> =
            compilations.flat_map(|one| one.plan.sources.iter().map(move |source| (one, source))).collect();
        let stage = journal.stage("order the sources", "");
        let times = jobs.map(&sources, |_| 0, |(one, source)| compile::expected_time(&one.nvcc, &one.plan, source));
        let claimed = |(source, time)| (source, time, Mutex::new(Some(jobs.claim(time))));
        let timed: Vec<_> = sources.into_iter().zip(times).map(claimed).collect();
        drop(stage);
        let _stage = journal.stage("compile the sources", "");
        for ((_, source), time, _) in &timed {
            journal.expect(&source.path, *time);
        }
        // A source's claim ends with its compilation, which leaves its cores to the others.
        let results = jobs.map(
            &timed,
            |(_, time, _)| *time,
            |((one, source), _, claim)| locked(claim).take().map(|claim| one.compile(source, &claim)),
        );
        let mut compiled = Error::gather(results.into_iter().flatten())?.into_iter();
        let count = |prepared: &Prepared| prepared.compilation().map_or(0, |one| one.plan.sources.len());
        let mut by_module = Vec::new();
        for prepared in modules {
            by_module.push(compiled.by_ref().take(count(prepared)).collect());
        }
        Ok(by_module)
    }
}

/// A folder for nvcc's intermediate files whose path nvcc can hand to a shell.
fn scratch_folder(resolver: &Resolver, work: &Path) -> Result<PathBuf> {
    let is_usable = |folder: &PathBuf| files::relative(folder, &resolver.root).to_str().is_some_and(survives_nvcc);
    let in_cache = || resolver.env.cache_dir().map(|cache| cache.join("scratch")).filter(is_usable);
    Some(work.join(".scratch")).filter(is_usable).or_else(in_cache).ok_or_else(|| {
        Error::new(
            ErrorKind::Config,
            format!("nvcc cannot work in {}, because it hands the path to a shell", work.display()),
        )
        .fix("set CUDAGEN_CACHE_DIR to a folder whose path has no `$`, comma, quote or backslash")
    })
}
