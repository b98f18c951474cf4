//! Decides which of a script's modules are taken from a pack, compiled, skipped or left out, and links them in order.

use super::Script;
use super::request::Topic;
use super::uses::{self, Used};
use crate::arch::Architectures;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, locked};
use crate::codegen::emit;
use crate::config::{Module, Settings, manifest};
use crate::link::Directive;
use crate::link::entries::Entries;
use crate::link::libraries::Libraries;
use crate::link::module::Linked;
use crate::pipeline::{Mode, Resolver, cargo_folders};
use crate::plan::Destination;
use crate::toolchain::Target;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// One module on its way through a script.
pub(super) struct Job {
    /// It has the settings of the crates that it uses, too.
    pub module: Module,
    pub used: Vec<Used>,
    pub state: State,
}

pub(super) enum State {
    /// It is still to be compiled. The error says why it took none of its packs, if it has any.
    Open(Option<Error>),
    LeftOut {
        reason: String,
    },
    /// Its Rust has been written, and no code is wanted.
    Skipped,
    Made(Box<Made>),
}

/// What the rest of the script needs of a module whose files are in place.
pub(super) struct Made {
    pub architectures: Architectures,
    pub libraries: Libraries,
    pub entries: Entries,
    /// The `-I` and `-D` options that a CMake project gives its users.
    pub options: Vec<String>,
    /// The fatbins from which other crates link its device functions.
    pub relocatable: Vec<PathBuf>,
    /// A hash of what those were compiled from.
    pub device_code: String,
}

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
                .fix("call this from build.rs, or use `cargo cudagen compile`")
        })?;
        self.answer(Topic::Started, "", &[out_dir])?;
        if let Some(Settings { name, .. }) = settings.iter().find(|module| locked(&NAMES).contains(&module.name)) {
            let summary = format!("this script has built a module `{name}` already, whose file would be overwritten");
            return Err(
                Error::new(ErrorKind::Config, summary).fix("give each its own name, or add all the sources to one")
            );
        }
        let modules = settings.iter().map(|module| module.to_module().map_err(|error| module.blame(error)));
        let built = self.build_modules(modules.collect::<Result<_>>()?, &env.absolute(out_dir).join("cudagen"))?;
        locked(&NAMES).extend(settings.iter().map(|module| module.name.clone()));
        self.answer(Topic::Finished, "", &[out_dir])?;
        Ok(built)
    }

    fn build_modules(&mut self, modules: Vec<Module>, folder: &Path) -> Result<Vec<Built>> {
        let mut jobs = Vec::new();
        for mut module in modules {
            let (used, state) = self.start(&mut module, folder).map_err(|error| module.blame(error))?;
            jobs.push(Job { module, used, state });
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
    fn start(&mut self, module: &mut Module, folder: &Path) -> Result<(Vec<Used>, State)> {
        let env = self.resolver.env;
        for instances in module.product.instances_mut() {
            instances.is_off = self.missing_feature(&instances.required_features).is_some();
        }
        if let Some(feature) = self.missing_feature(&module.common.required_features) {
            return Ok((Vec::new(), State::LeftOut { reason: format!("the feature `{feature}` is off") }));
        }
        let Some(variable) = self.skipping_variable() else {
            return Ok((uses::apply(env, module)?, State::Open(None)));
        };
        // No such library exists, so nothing that holds this crate can be linked and taken for a working program.
        self.directives.push(Directive::LinkLib(format!("dylib=CUDA_code_was_not_built__unset_{variable}")));
        let Some(text) = self.declarations_alone(module)? else {
            let reason =
                format!("{variable} is set, and it has no committed bindings; `cargo cudagen bindings` writes them");
            return Ok((Vec::new(), State::LeftOut { reason }));
        };
        files::write(&rust_file(folder, module), text)?;
        Ok((Vec::new(), State::Skipped))
    }

    /// Tells Cargo what became of a module.
    fn conclude(&mut self, job: &Job, folder: &Path) -> Result<Built> {
        let (Job { module, state, .. }, messages) = (job, self.resolver.messages);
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
        let is_wanted = *mode != Mode::Prebuild && !made.entries.all.is_empty();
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

    pub(super) fn destination(&self, module: &Module, folder: &Path) -> Destination {
        // With the package's name, the library shadows neither a system library nor another crate's module.
        let package = self.resolver.env.unwatched("CARGO_PKG_NAME").unwrap_or_default();
        Destination {
            folder: folder.join(&module.name),
            file: None,
            bindings: Some(rust_file(folder, module)),
            library: format!("{package}_{}_cudagen", module.name),
            is_linked_by_rustc: true,
        }
    }

    pub(super) fn answer(&self, topic: Topic, module: &str, paths: &[&Path]) -> Result<()> {
        match &self.request {
            Some(request) => request.answer(topic, module, paths),
            None => Ok(()),
        }
    }
}

pub(super) fn rust_file(folder: &Path, module: &Module) -> PathBuf {
    folder.join(format!("{}.rs", module.name))
}
