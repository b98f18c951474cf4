//! Decides which of a script's modules are taken from a pack, compiled, skipped or left out, and links them in order.

use super::Script;
use super::job::{Job, Made, State, rust_file};
use super::request::Topic;
use super::{uses, watched};
use crate::pipeline::{Mode, Resolver, cargo_folders};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, locked};
use cudagen_codegen::emit;
use cudagen_config::arch::Architectures;
use cudagen_config::toolchain::Target;
use cudagen_config::{Module, Settings, manifest};
use cudagen_link::Directive;
use cudagen_link::linked::Linked;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// What became of one module.
#[derive(Clone, Debug)]
pub struct Built {
    bindings: PathBuf,
    architectures: Option<Architectures>,
}

impl Built {
    /// Whether the module was built, and not left out or skipped.
    pub fn available(&self) -> bool {
        self.architectures.is_some()
    }

    /// The architectures that it was built for; `None` where it was left out. A CMake project may choose its own.
    pub fn architectures(&self) -> Option<&Architectures> {
        self.architectures.as_ref()
    }

    /// The generated Rust file, `$OUT_DIR/cudagen/NAME.rs`.
    pub fn bindings(&self) -> &Path {
        &self.bindings
    }
}

impl Script<'_> {
    /// Builds these modules, and returns what became of each.
    pub(super) fn build(&mut self, settings: &[Settings]) -> Result<Vec<Built>> {
        /// The modules that earlier calls of this script have built.
        static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());
        let env = self.resolver.env;
        let out_dir = env.raw("OUT_DIR").map(Path::new).ok_or_else(|| {
            Error::new(ErrorKind::Config, "OUT_DIR is not set, so this is not a build script")
                .fix_by_command("call this from build.rs, or use `cargo cudagen compile`")
        })?;
        self.answer(Topic::Started, "", &[out_dir])?;
        if let Some(Settings { name, .. }) = settings.iter().find(|module| locked(&NAMES).contains(&module.name)) {
            let summary = format!("this script has built a module `{name}` already, whose file would be overwritten");
            return Err(
                Error::new(ErrorKind::Config, summary).fix("give each its own name, or add all the sources to one")
            );
        }
        let modules = settings.iter().map(|module| module.to_module().map_err(|error| module.blame(error)));
        let built = self.build_modules(modules.collect::<Result<_>>()?, &env.absolute(out_dir).join("cudagen"));
        if let (Err(error), Some(request)) = (&built, self.request.as_ref().filter(|one| one.mode.is_watched())) {
            watched::record_failure(request, &self.resolver.root, error)?;
        }
        let built = built?;
        locked(&NAMES).extend(settings.iter().map(|module| module.name.clone()));
        self.answer(Topic::Finished, "", &[out_dir])?;
        Ok(built)
    }

    fn build_modules(&mut self, modules: Vec<Module>, folder: &Path) -> Result<Vec<Built>> {
        let mut jobs = Vec::new();
        for module in modules {
            let mut job = Job { module, used: Vec::new(), state: State::Open(None) };
            self.start(&mut job, folder).map_err(|error| job.module.blame(error))?;
            jobs.push(job);
        }
        if self.resolver.mode == Mode::Build {
            self.take_packs(&mut jobs, folder)?;
        }
        self.finish_open(&mut jobs, folder)?;
        let mut results = Vec::new();
        for job in &jobs {
            results.push(self.conclude(job, folder).map_err(|error| job.module.blame(error))?);
        }
        Ok(results)
    }

    /// Settles what needs neither a toolkit nor a pack.
    fn start(&mut self, Job { module, used, state }: &mut Job, folder: &Path) -> Result<()> {
        let env = self.resolver.env;
        for instances in module.product.instances_mut() {
            instances.is_off = self.missing_feature(&instances.required_features).is_some();
        }
        if let Some(feature) = self.missing_feature(&module.common.required_features) {
            *state = State::LeftOut { reason: format!("the feature `{feature}` is off") };
            return Ok(());
        }
        let Some(variable) = self.skipping_variable() else {
            *used = uses::apply(env, module)?;
            return Ok(());
        };
        // No such library exists, so nothing that holds this crate can be linked and taken for a working program.
        self.directives.push(Directive::LinkLib(format!("dylib=CUDA_code_was_not_built__unset_{variable}")));
        let Some(text) = self.declarations_alone(module)? else {
            let reason =
                format!("{variable} is set, and it has no committed bindings; `cargo cudagen bindings` writes them");
            *state = State::LeftOut { reason };
            return Ok(());
        };
        files::write(&rust_file(folder, module), text)?;
        *state = State::Skipped;
        Ok(())
    }

    /// Settles the modules that are still open, as the mode asks.
    fn finish_open(&self, jobs: &mut [Job], folder: &Path) -> Result<()> {
        match self.resolver.mode {
            Mode::Prebuild => self.prebuild(jobs, folder),
            Mode::CheckPacks => self.check_packs(jobs, folder),
            Mode::Build | Mode::Inspect | Mode::Database | Mode::Bindings { .. } | Mode::Watch | Mode::Reload => {
                self.compile(&self.resolver, jobs, folder).map(drop)
            }
        }
    }

    /// Tells Cargo what became of a module.
    fn conclude(&mut self, job: &Job, folder: &Path) -> Result<Built> {
        let Job { module, state, .. } = job;
        let messages = self.resolver.messages;
        let mut built = Built { bindings: rust_file(folder, module), architectures: None };
        match state {
            State::LeftOut { reason } => {
                let message = format!("module `{}` is left out: {reason}", module.name);
                match self.missing_feature(&module.common.required_features) {
                    Some(_) => messages.note(message),
                    None => messages.warn(message),
                }
                files::write(&built.bindings, emit::left_out(module, reason))?;
            }
            State::Made(made) => {
                built.architectures = Some(made.architectures.clone());
                self.link(job, made, folder)?;
            }
            State::Open(_) | State::Skipped => {}
        }
        self.directives.push(Directive::Cfg(module.cfg_name(), built.available()));
        if module.common.export {
            self.export(job, folder)?;
        }
        Ok(built)
    }

    fn link(&mut self, Job { module, used, .. }: &Job, made: &Made, folder: &Path) -> Result<()> {
        let Resolver { env, messages, mode, root, .. } = &self.resolver;
        // A pack gets the archives as they were built, since its users may have other modules beside them.
        let is_wanted = ![Mode::Prebuild, Mode::Reload].contains(mode) && !made.entries.all.is_empty();
        if !is_wanted || module.product.library().is_none() {
            return Ok(());
        }
        let destination = self.destination(module, folder);
        let linked = Linked {
            env,
            messages,
            target: &Target::detect(env),
            libraries: &made.libraries,
            module,
            library: &destination.library,
            folder: &destination.folder,
            rust_file: &rust_file(folder, module),
            used: &uses::offers(used),
            has_foreign_code: manifest::has_other_build_dependencies(root) || uses::has_foreign_links(env),
        };
        let mut directives = linked.directives(&made.entries)?;
        cargo_folders::add_loader_paths(env, folder, &mut directives);
        self.directives.extend(directives);
        Ok(())
    }
}
