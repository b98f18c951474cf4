//! The front for build scripts: takes Cargo's variables in, and gives directives out.

pub(crate) mod build;
pub(crate) mod cargo;
pub(crate) mod cmake;
pub(crate) mod request;
mod skipped;

pub use build::Build;
pub use cmake::Cmake;

use crate::arch::Architectures;
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::messages::{Directive, Messages};
use crate::codegen;
use crate::config::manifest::{self, Manifest};
use crate::config::{Kind, Module};
use crate::link;
use crate::pipeline::database;
use crate::pipeline::session::{Overrides, Session, Setting};
use crate::pipeline::{self, in_module};
use crate::plan::{self, Outputs};
use crate::script::request::Errand;
use crate::toolchain::Cuda;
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

    /// The architectures that it was built for; `None` where it was left out.
    pub fn architectures(&self) -> Option<&Architectures> {
        self.architectures.as_ref()
    }

    /// The generated Rust file, `$OUT_DIR/cudagen/NAME.rs`.
    pub fn bindings(&self) -> &Path {
        &self.bindings
    }
}

enum Fate {
    Built(Architectures),
    /// With its Rust, for checking only.
    Skipped(String),
    /// With the reason.
    LeftOut(String),
}

pub(crate) fn build_manifest() -> Result<()> {
    in_script(|setting, manifest| {
        if manifest.modules.is_empty() {
            return Err(Error::new(
                ErrorKind::Config,
                format!("{} has no cudagen module", manifest::in_folder(&setting.root).display()),
            )
            .fix("add a table [package.metadata.cudagen.module.kernels] with `sources = [\"kernels\"]`"));
        }
        build(setting, &manifest.modules).map(drop)
    })
}

pub(crate) fn build_one(module: Module) -> Result<Built> {
    in_script(|setting, manifest| Ok(build(setting, &[with_defaults(module, manifest)])?.remove(0)))
}

pub(crate) fn is_skipped() -> bool {
    in_script(|setting, _| Ok(skipped::asked_by(setting).is_some())).unwrap_or(false)
}

pub(crate) fn manifest_module(name: &str) -> Result<Module> {
    in_script(|_, manifest| manifest.module(name).cloned())
}

pub(crate) fn detect(module: &Module) -> Result<Cuda> {
    in_script(|setting, manifest| setting.detect(&with_defaults(module.clone(), manifest), &[]))
}

pub(crate) fn detect_for_manifest() -> Result<Cuda> {
    in_script(|setting, manifest| {
        let enabled = manifest.modules.iter().filter(|module| missing_feature(setting.env, module).is_none());
        setting.detect(&manifest.shared, &enabled.cloned().collect::<Vec<_>>())
    })
}

fn with_defaults(module: Module, manifest: &Manifest) -> Module {
    let shared = &manifest.shared;
    Module {
        arch: module.arch.or(shared.arch.clone()),
        cuda: module.cuda.or(shared.cuda.clone()),
        bindings: module.bindings.or(shared.bindings.clone()),
        optional: module.optional.or(shared.optional),
        deny_spills: module.deny_spills.or(shared.deny_spills),
        allow_spills: [shared.allow_spills.clone(), module.allow_spills].concat(),
        max_registers: module.max_registers.or(shared.max_registers),
        ..module
    }
}

/// Tells Cargo what was found even when `work` fails, so that a script that goes on is rerun in time.
fn in_script<T>(work: impl FnOnce(&Setting, &Manifest) -> Result<T>) -> Result<T> {
    let (env, report) = (Environment::from_process()?, Messages::default());
    let package = env.raw("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let path = package.as_deref().map(manifest::in_folder).filter(|path| path.is_file());
    let manifest = path.as_deref().inspect(|path| report.watch(path)).map(Manifest::read).transpose();
    let root = package.unwrap_or_else(|| env.current_dir().to_owned());
    let setting = Setting { env: &env, report: &report, overrides: &Overrides::default(), root: root.clone() };
    let result = manifest.and_then(|manifest| work(&setting, &manifest.unwrap_or_default()));
    if let Some(out_dir) = env.raw("OUT_DIR") {
        let mut findings = report.into_findings();
        // What the script wrote itself is always newer than its start.
        findings.watched.retain(|path| !path.starts_with(out_dir));
        if result.as_ref().is_err_and(|error| !error.is_toolkit_missing()) {
            // Cargo shows all directives above the error, which hundreds of system headers would bury.
            findings
                .watched
                .retain(|path| path.starts_with(&root) || path.file_stem().is_some_and(|name| name == "nvcc"));
        }
        cargo::print(findings, &env.watched())?;
    }
    result
}

fn build(setting: &Setting, modules: &[Module]) -> Result<Vec<Built>> {
    let errand = Errand::receive(setting.env, &setting.root);
    let out_dir = PathBuf::from(setting.env.raw("OUT_DIR").unwrap_or_default());
    let tell = |event| errand.iter().try_for_each(|errand| errand.answer(event, "", &[&out_dir]));
    tell("started")?;
    static NAMES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    if let Some(module) = modules.iter().find(|module| crate::base::locked(&NAMES).contains(&module.name)) {
        return Err(Error::new(
            ErrorKind::Config,
            format!("this script has built a module `{}` already, whose file would be overwritten", module.name),
        )
        .fix("give each its own name, or add all the sources to one"));
    }
    let built = build_modules(setting, modules, skipped::asked_by(setting))?;
    crate::base::locked(&NAMES).extend(modules.iter().map(|module| module.name.clone()));
    tell("finished").map(|()| built)
}

fn build_modules(setting: &Setting, modules: &[Module], skipped_by: Option<&str>) -> Result<Vec<Built>> {
    let Setting { env, report, .. } = setting;
    let out_dir = env.raw("OUT_DIR").map(|folder| env.absolute(folder).join("cudagen")).ok_or_else(|| {
        Error::new(ErrorKind::Config, "OUT_DIR is not set, so this is not a build script")
            .fix("call this from build.rs, or use `cargo cudagen compile`")
    })?;
    modules.iter().try_for_each(|module| module.validate().map_err(|error| in_module(error, module)))?;

    // A crate whose CUDA features are all off must build on a machine without a toolkit.
    let enabled: Vec<_> = modules.iter().filter(|module| missing_feature(env, module).is_none()).collect();
    let may_lack_toolkit =
        enabled.iter().all(|module| module.optional == Some(true)) && Errand::receive(env, &setting.root).is_none();
    let session = match (!enabled.is_empty() && skipped_by.is_none()).then(|| setting.open(&enabled, &out_dir)) {
        Some(Err(error)) if error.is_toolkit_missing() && may_lack_toolkit => {
            report.note(error.to_string());
            None
        }
        opened => opened.transpose()?,
    };

    let (mut ready, mut results) = (Vec::new(), Vec::new());
    for module in modules {
        let bindings = out_dir.join(format!("{}.rs", module.name));
        let feature = missing_feature(env, module);
        let fate = match (feature, skipped_by, &session) {
            (Some(feature), ..) => Ok(Fate::LeftOut(format!("the feature `{feature}` is off"))),
            (_, Some(variable), _) => {
                skipped::text(setting, module, variable).map(|text| text.map_or_else(Fate::LeftOut, Fate::Skipped))
            }
            (_, _, Some(session)) => {
                pipeline::qualify(session, module).map(|selected| selected.map_or_else(Fate::LeftOut, Fate::Built))
            }
            _ => Ok(Fate::LeftOut(
                "no CUDA toolkit was found; set CUDAGEN_TOOLKIT, or run `cargo cudagen toolkit install`".into(),
            )),
        };
        let fate = fate.map_err(|error| in_module(error, module))?;
        report.direct(Directive::Cfg(module.cfg_name(), matches!(fate, Fate::Built(_))));
        let mut architectures = None;
        match fate {
            Fate::Built(selected) => {
                architectures = plan::built_for(module, &selected).ok();
                let complete =
                    module.with_dependencies(env, &setting.root).map_err(|error| in_module(error, module))?;
                ready.push((complete, selected, outputs(env, module, &out_dir, &bindings)));
            }
            Fate::Skipped(text) => files::write(&bindings, text)?,
            Fate::LeftOut(reason) => {
                let words = format!("module `{}` is left out: {reason}", module.name);
                if feature.is_some() {
                    report.note(words)
                } else {
                    report.warn(words)
                }
                files::write(&bindings, codegen::left_out(&reason))?;
            }
        }
        results.push(Built { bindings, architectures });
    }
    if let Some(session) = &session {
        compile_and_link(session, &ready)?;
    }
    Ok(results)
}

fn compile_and_link(session: &Session, ready: &[(Module, Architectures, Outputs)]) -> Result<()> {
    let compiled = ready.iter().filter(|(module, ..)| module.kind != Kind::Cmake);
    let prepared = Error::gather(compiled.map(|(module, selected, outputs)| {
        pipeline::prepare(session, module, selected, outputs.clone()).map_err(|error| in_module(error, module))
    }))?;
    // First, because an editor is needed most while the sources do not compile.
    prepared.iter().try_for_each(database::write)?;
    pipeline::build(session, &prepared)?;
    for (module, selected, outputs) in ready {
        let linked = match prepared.iter().find(|prepared| prepared.plan.module.name == module.name) {
            Some(prepared) => link::archive(session, &prepared.plan),
            None => crate::cmake::build(session, module, selected, outputs),
        };
        linked.map_err(|error| in_module(error, module))?;
    }
    Ok(())
}

fn missing_feature<'a>(env: &Environment, module: &'a Module) -> Option<&'a str> {
    let is_on =
        |feature: &str| env.raw(&format!("CARGO_FEATURE_{}", feature.to_uppercase().replace('-', "_"))).is_some();
    module.required_features.iter().map(String::as_str).find(|feature| !is_on(feature))
}

fn outputs(env: &Environment, module: &Module, out_dir: &Path, bindings: &Path) -> Outputs {
    // With the package's name, so that it shadows neither a system library nor another crate's module.
    let library = format!("{}_{}_cudagen", env.unwatched("CARGO_PKG_NAME").unwrap_or_default(), module.name);
    Outputs { folder: out_dir.join(&module.name), file: None, bindings: Some(bindings.to_owned()), library }
}
