//! The front for build scripts: takes Cargo's variables in, and gives directives out.

mod awaited;
mod build;
mod cargo;
mod cmake;
mod compile;
pub(crate) mod export;
mod job;
mod modules;
mod prebuild;
mod prebuilt;
pub(crate) mod request;
mod setters;
pub(crate) mod uses;
pub(crate) mod watched;

pub use build::Build;
pub use cmake::Cmake;
pub use modules::Built;

use crate::pipeline::{Overrides, Resolver};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::messages::Messages;
use cudagen_base::process::install_command;
use cudagen_base::script_lock::ScriptLock;
use cudagen_config::manifest::{self, Manifest};
use cudagen_config::toolchain::Cuda;
use cudagen_config::{Settings, keys};
use cudagen_link::Directive;
use request::BuildRequest;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// One call from a build script into cudagen.
struct Script<'a> {
    resolver: Resolver<'a>,
    /// What `cargo cudagen` asked of this run, if it started it.
    request: Option<BuildRequest>,
    directives: Vec<Directive>,
}

pub(crate) fn build_manifest() -> Result<()> {
    in_script(|script, manifest| {
        if manifest.modules.is_empty() {
            let path = manifest::in_folder(&script.resolver.root);
            return Err(Error::new(ErrorKind::Config, format!("{} has no cudagen module", path.display()))
                .fix("add a table [package.metadata.cudagen.module.kernels] with `sources = [\"kernels\"]`"));
        }
        // A budget of the workspace may be meant for another package.
        for key in manifest.shared.budgets.enforced_keys().filter(|_| manifest.inherited_from.is_empty()) {
            if manifest.modules.iter().all(|module| keys::check_use(key, module.kind).is_err()) {
                return Err(Error::new(
                    ErrorKind::Budget,
                    format!("`{key}` applies to none of the manifest's modules"),
                )
                .fix("remove it; only the kernels of \"fatbin\" and \"static\" modules are measured"));
            }
        }
        script.build(&manifest.modules).map(drop)
    })
}

/// `given` holds the keys that the builder's methods have set.
fn build_one(mut settings: Settings, given: &BTreeSet<&str>) -> Result<Built> {
    in_script(|script, manifest| {
        refuse_ignored(&settings, given, &manifest.shared).map_err(|error| settings.blame(error))?;
        settings.inherit_defaults(&manifest.shared);
        Ok(script.build(&[settings])?.remove(0))
    })
}

/// Fails for a builder call that the kind does not use, and for such a budget in the module's own table.
fn refuse_ignored(settings: &Settings, given: &BTreeSet<&str>, shared: &Settings) -> Result<()> {
    let own_budget =
        settings.budgets.enforced_keys().find(|key| shared.budgets.enforced_keys().all(|other| other != *key));
    given.iter().copied().chain(own_budget).try_for_each(|key| keys::check_use(key, settings.kind))
}

pub(crate) fn is_skipped() -> bool {
    in_script(|script, _| Ok(script.skipping_variable().is_some())).unwrap_or(false)
}

fn manifest_module(name: &str) -> Result<Settings> {
    in_script(|_, manifest| manifest.module(name).cloned())
}

fn detect(mut settings: Settings) -> Result<Cuda> {
    in_script(|script, manifest| {
        settings.inherit_defaults(&manifest.shared);
        script.resolver.detect(&settings.common, &[])
    })
}

pub(crate) fn detect_for_manifest() -> Result<Cuda> {
    in_script(|script, manifest| {
        let all = manifest.modules.iter().map(|module| &module.common);
        let enabled: Vec<_> =
            all.filter(|module| script.missing_feature(&module.required_features).is_none()).collect();
        script.resolver.detect(&manifest.shared.common, &enabled)
    })
}

/// Tells Cargo what was found even when `work` fails, so that a script that goes on is rerun in time.
fn in_script<T>(work: impl FnOnce(&mut Script, &Manifest) -> Result<T>) -> Result<T> {
    let env = Environment::from_process()?;
    let messages = Messages::new(&env);
    let package = env.raw("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let manifest = match package.as_deref().map(manifest::in_folder).filter(|path| path.is_file()) {
        Some(path) => {
            messages.watch(&path);
            Manifest::read(&path)
        }
        None => Ok(Manifest::default()),
    };
    let root = package.unwrap_or_else(|| env.current_dir().to_owned());
    let request = BuildRequest::receive(&env, &root);
    let mode = request.as_ref().map(|request| request.mode.clone()).unwrap_or_default();
    let resolver = Resolver { root, mode, ..Resolver::new(&env, &messages, Overrides::default()) };
    let mut script = Script { resolver, request, directives: Vec::new() };
    let _lock = env.raw("OUT_DIR").map(|out| ScriptLock::acquire(&env.absolute(out).join("cudagen"))).transpose()?;
    let result = manifest.and_then(|manifest| {
        messages.warn_all(&manifest.warnings);
        for path in &manifest.inherited_from {
            messages.watch(path);
        }
        work(&mut script, &manifest)
    });

    if let Some(out_dir) = env.raw("OUT_DIR") {
        let mut collected = messages.take();
        // What the script wrote itself is always newer than its start.
        collected.watched.retain(|path| !path.starts_with(out_dir));
        collected.watched.extend(awaited::link(&env, out_dir.as_ref(), &collected.awaited)?);
        cargo::print(&env, collected, &script.directives)?;
    }
    result.map_err(|error| with_way_to_command(&env, error))
}

/// The users of a published crate have cudagen as a dependency, and have never heard of its command.
fn with_way_to_command(env: &Environment, error: Error) -> Error {
    let has_command = env.raw(request::VARIABLE).is_some() || env.which("cargo-cudagen").is_some();
    let needs_command = error.is_fixed_by_command() || error.kind() == ErrorKind::StaleBindings;
    if has_command || !needs_command {
        return error;
    }
    error.also(&format!("to get `cargo cudagen`, run `{}`", install_command("cli")))
}

impl Script<'_> {
    /// The variable that asks for Rust to check and no CUDA code, as docs.rs, editors and lint jobs do.
    fn skipping_variable(&self) -> Option<&'static str> {
        // The command's own requests need a real build.
        ["CUDAGEN_SKIP", "DOCS_RS"]
            .into_iter()
            .find(|name| self.resolver.env.is_on(name))
            .filter(|_| self.request.is_none())
    }

    /// The first of a module's required features that is off.
    fn missing_feature<'a>(&self, required: &'a [String]) -> Option<&'a str> {
        let is_on = |feature: &str| {
            self.resolver.env.raw(&format!("CARGO_FEATURE_{}", feature.to_uppercase().replace('-', "_"))).is_some()
        };
        required.iter().map(String::as_str).find(|feature| !is_on(feature))
    }
}
