//! Hands the modules that are to be compiled to the pipeline.

use super::job::{Job, Made, State};
use super::request::Topic;
use super::{Script, uses, watched};
use crate::pipeline::bindings::{self, committed};
use crate::pipeline::{Artifacts, Mode, Pipeline, Prepared, Provenance, Qualified, Resolver};
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_config::Module;
use cudagen_config::arch::Architectures;
use cudagen_config::download::git;
use cudagen_config::toolchain::Toolchain;
use cudagen_exec::journal::{self, Heading};
use cudagen_link::libraries::Libraries;
use cudagen_link::pack::inputs::Observed;
use cudagen_link::pack::{self, Anchors, Inputs};
use std::path::Path;

/// What only a compilation knows of a module, and a pack of it must record.
pub(super) struct Record {
    pub toolchain: Toolchain,
    /// The architectures before the module's kind narrowed them.
    pub selected: Architectures,
    pub artifacts: Artifacts,
    pub provenance: Provenance,
}

impl Script<'_> {
    /// A module's Rust with its API and no code, if that can be had without a tool.
    pub(super) fn declarations_alone(&self, module: &Module) -> Result<Option<String>> {
        bindings::without_building(module, &self.resolver.root, self.resolver.messages)
    }

    /// Compiles the open modules. In [`Mode::Prebuild`], this returns a record of each that is not left out.
    pub(super) fn compile(&self, resolver: &Resolver, jobs: &mut [Job], folder: &Path) -> Result<Vec<Record>> {
        let mut open = Vec::from_iter(jobs.iter_mut().filter(|job| matches!(job.state, State::Open(_))));
        let Some(pipeline) = self.open_pipeline(resolver, &mut open, folder)? else { return Ok(Vec::new()) };
        let mut wanted = Vec::new();
        for job in open {
            match resolver.qualify(&pipeline.toolchain, &job.module).map_err(|error| job.module.blame(error))? {
                Qualified::For(selected) => {
                    let module = with_dependencies(resolver, &pipeline, job, &selected);
                    let module = module.map_err(|error| job.module.blame(error))?;
                    wanted.push((job, module, selected));
                }
                Qualified::LeftOut { reason } => job.state = State::LeftOut { reason },
            }
        }
        let mut prepared = Vec::new();
        let mut jobs = Vec::new();
        for (job, module, selected) in &mut wanted {
            prepared.push(self.prepare(&pipeline, module, selected, folder).map_err(|error| job.module.blame(error)));
            jobs.push((job, &*selected));
        }
        let prepared = Error::gather(prepared)?;
        let mut records = Vec::new();
        for ((prepared, mut artifacts), (job, selected)) in prepared.iter().zip(pipeline.build(&prepared)?).zip(jobs) {
            self.report(prepared.module, &artifacts)?;
            if let Some(request) = self.request.as_ref().filter(|request| request.mode.is_watched()) {
                watched::record(resolver, &request.folder, prepared, &artifacts)?;
            }
            let architectures = artifacts.architectures.take().unwrap_or_else(|| prepared.architectures().clone());
            job.state = State::Made(Box::new(Made {
                architectures: architectures.clone(),
                libraries: Libraries::of(&pipeline.toolchain.toolkit),
                entries: artifacts.entries.clone(),
                options: artifacts.options.clone(),
                relocatable: artifacts.relocatable.clone(),
                device_code: self.device_code(&job.module, &artifacts)?,
            }));
            if resolver.mode == Mode::Prebuild {
                let provenance =
                    prepared.provenance(&artifacts, &architectures).map_err(|error| job.module.blame(error))?;
                let toolchain = pipeline.toolchain.clone();
                records.push(Record { toolchain, selected: selected.clone(), artifacts, provenance });
            }
        }
        Ok(records)
    }

    /// Returns `None` where nothing is to be compiled, so that such a build needs no toolkit.
    fn open_pipeline<'r>(
        &self,
        resolver: &Resolver<'r>,
        jobs: &mut [&mut Job],
        folder: &Path,
    ) -> Result<Option<Pipeline<'r>>> {
        if jobs.is_empty() {
            return Ok(None);
        }
        let heading = Heading {
            path: folder.join(journal::FILE),
            name: resolver.env.unwatched("CARGO_PKG_NAME").unwrap_or_default(),
            driver: journal::parent_process(),
        };
        let modules = Vec::from_iter(jobs.iter().map(|job| &job.module.common));
        let may_lack_toolkit = modules.iter().all(|module| module.optional == Some(true))
            && (self.request.is_none() || resolver.mode.is_watched());
        let opened = Pipeline::open_with_journal(resolver, &modules, folder, Some(heading));
        let refusals = jobs.iter().filter_map(|job| match &job.state {
            State::Open(Some(refusal)) => Some(refusal.in_one_line()),
            _ => None,
        });
        let is_untried =
            |job: &&mut Job| matches!(job.state, State::Open(None)) && job.module.common.prebuilt.is_some();
        let are_packs_off = resolver.mode == Mode::Build && jobs.iter().any(is_untried);
        match opened {
            Err(error) if error.is_toolkit_missing() && may_lack_toolkit => {
                resolver.messages.warn_all(refusals);
                resolver.messages.note(error.to_string());
                let reason = "no CUDA toolkit was found; set CUDAGEN_TOOLKIT, or run `cargo cudagen toolkit install`";
                for job in jobs {
                    job.state = State::LeftOut { reason: reason.into() };
                }
                Ok(None)
            }
            Err(error) if error.is_toolkit_missing() && are_packs_off => {
                Err(error.also("or unset CUDAGEN_PREBUILT, so that the crate's packs are taken"))
            }
            Err(error) => Err(error.list("a toolkit is needed, because", refusals)),
            Ok(pipeline) => {
                resolver.messages.warn_all(refusals.map(|refusal| format!("{refusal}; it is built from source")));
                Ok(Some(pipeline))
            }
        }
    }

    fn prepare<'p>(
        &self,
        pipeline: &'p Pipeline,
        module: &'p Module,
        selected: &Architectures,
        folder: &Path,
    ) -> Result<Prepared<'p>> {
        let prepared = pipeline.prepare(module, selected, self.destination(module, folder))?;
        // The database comes before the build, because an editor is needed most while the sources do not compile.
        self.answer(Topic::Database, &module.name, &[&prepared.database()?])?;
        Ok(prepared)
    }

    fn report(&self, module: &Module, artifacts: &Artifacts) -> Result<()> {
        for path in &artifacts.code {
            self.answer(Topic::Code, &module.name, &[path])?;
        }
        let (root, Some(draft)) = (&self.resolver.root, &artifacts.draft) else { return Ok(()) };
        self.answer(Topic::Draft, &module.name, &[draft, root, &committed::path(module, root).unwrap_or_default()])
    }

    /// A hash of what a module's exported device code was compiled from. It is the same on every machine.
    fn device_code(&self, module: &Module, artifacts: &Artifacts) -> Result<String> {
        if artifacts.relocatable.is_empty() {
            return Ok(String::new());
        }
        let Resolver { env, root, .. } = &self.resolver;
        let anchors = Anchors::new(env, root);
        // A git dependency's commit is among the settings.
        let paths = artifacts.inputs.iter().filter(|path| !git::is_in_checkout(env, path)).cloned().into_set();
        let inputs = Inputs::record(&anchors, &Observed { paths, ..Observed::default() })?;
        let settings = pack::settings::of(module, env, root, &anchors)?;
        let mut hasher = blake3::Hasher::new();
        for (name, value) in settings.iter().chain(&inputs.files) {
            hasher.update(format!("{name}\0{value}\0").as_bytes());
        }
        Ok(hasher.finalize().to_hex()[..16].to_owned())
    }
}

/// The module with its dependencies in place, if the code that it uses goes with these architectures.
fn with_dependencies(resolver: &Resolver, pipeline: &Pipeline, job: &Job, selected: &Architectures) -> Result<Module> {
    if resolver.mode.needs_code() {
        uses::check(&job.module, &job.used, pipeline.toolchain.toolkit.version(), selected)?;
    }
    let mut module = job.module.clone();
    module.common.include_dependencies(resolver.env, &resolver.root)?;
    Ok(module)
}
