//! The manifest's settings as methods, for build scripts that decide in code.

use super::Built;
use crate::script;
use cudagen_base::error::Error;
use cudagen_config::toolchain::Cuda;
use cudagen_config::{Instances, Kind, Launcher, Settings};
use std::collections::BTreeSet;
use std::path::Path;

/// Describes one module in code. Each method is the manifest key of the same meaning.
///
/// Relative paths start at the folder of `Cargo.toml`. `arch`, `cuda`, `bindings`, `prebuilt`, `optional` and the
/// budgets default to the values in `[package.metadata.cudagen]`. A method that means nothing to the kind of module
/// that is built, such as `link` to a fatbin, is an error.
///
/// ```no_run
/// # fn main() -> Result<(), cudagen::Error> {
/// cudagen::Build::new().file("a.cu").include("inc").define("N", "4").fatbin("kernels")?;
/// cudagen::Build::new().file("ops.cu").header("ops.h").static_lib("ops")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
pub struct Build {
    settings: Settings,
    /// The manifest keys whose methods were called, to refuse those that the kind ignores.
    given: BTreeSet<&'static str>,
}

impl Build {
    /// A module with no sources yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Starts from `[package.metadata.cudagen.module.NAME]`.
    pub fn from_manifest(name: &str) -> Result<Self, Error> {
        script::manifest_module(name).map(|settings| Self { settings, given: BTreeSet::new() })
    }

    pub(super) fn set<T>(&mut self, key: &'static str, change: impl FnOnce(&mut Settings) -> T) -> &mut Self {
        change(&mut self.settings);
        self.given.insert(key);
        self
    }

    /// Adds a source file, a folder of them, or a glob such as `kernels/**/*.cu`.
    pub fn file(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.files([path])
    }

    /// Calls [`file`](Self::file) for each path.
    pub fn files(&mut self, paths: impl IntoIterator<Item: AsRef<Path>>) -> &mut Self {
        self.set("sources", |settings| {
            settings.sources.entries.extend(paths.into_iter().map(|path| path.as_ref().into()))
        })
    }

    /// Leaves out the sources whose name, path or folder matches a glob.
    pub fn exclude(&mut self, glob: impl AsRef<str>) -> &mut Self {
        self.set("exclude", |settings| settings.sources.exclude.push(glob.as_ref().into()))
    }

    /// Calls [`include`](Self::include) for each folder.
    pub fn includes(&mut self, folders: impl IntoIterator<Item: AsRef<Path>>) -> &mut Self {
        self.set("include", |settings| {
            settings.common.include.extend(folders.into_iter().map(|folder| folder.as_ref().into()))
        })
    }

    /// Defines a macro, with a value or `None`. The value reaches the compiler exactly as given.
    pub fn define<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.set("defines", |settings| settings.common.defines.insert(name.into(), value.into().map(str::to_owned)))
    }

    /// Undefines a macro.
    pub fn undefine(&mut self, name: &str) -> &mut Self {
        self.set("undefines", |settings| settings.common.undefines.push(name.into()))
    }

    /// Calls [`flag`](Self::flag) for each argument.
    pub fn flags(&mut self, flags: impl IntoIterator<Item: AsRef<str>>) -> &mut Self {
        self.set("flags", |settings| settings.common.flags.extend_from_setting(flags))
    }

    /// Compiles relocatable device code and links it, so that kernels can call into other files.
    pub fn rdc(&mut self, on: bool) -> &mut Self {
        self.set("rdc", |settings| settings.rdc = on)
    }

    /// As [`rdc`](Self::rdc), with optimisation across files.
    pub fn lto(&mut self, on: bool) -> &mut Self {
        self.set("lto", |settings| settings.lto = on)
    }

    /// Chooses what the generated code launches kernels with.
    pub fn launcher(&mut self, launcher: Launcher) -> &mut Self {
        self.set("launcher", |settings| settings.launchers.launcher = launcher)
    }

    /// Reaches cudarc through a re-export, such as `candle_core::cuda::cudarc`.
    pub fn cudarc_path(&mut self, path: &str) -> &mut Self {
        self.set("cudarc-path", |settings| settings.launchers.cudarc_path = Some(path.into()))
    }

    /// Uses the `Launch`, `Error`, `Raw` and `Held` of the module at this Rust path, such as `crate::kernels`.
    pub fn runtime(&mut self, path: &str) -> &mut Self {
        self.set("runtime", |settings| settings.launchers.runtime = Some(path.into()))
    }

    /// Instantiates a kernel template, with no change to its source.
    pub fn instances(&mut self, instances: Instances) -> &mut Self {
        self.set("instances", |settings| settings.sources.instances.push(instances))
    }

    /// Names the method of a kernel or variable, given its symbol, C++ name or default method name.
    pub fn rename(&mut self, from: &str, to: &str) -> &mut Self {
        self.set("rename", |settings| settings.bindings.rename.insert(from.into(), to.into()))
    }

    /// Makes a kernel that spills registers an error, in place of a warning.
    pub fn deny_spills(&mut self, on: bool) -> &mut Self {
        self.set("deny-spills", |settings| settings.budgets.deny_spills = Some(on))
    }

    /// Accepts the spills of the kernels whose C++ name matches a glob.
    pub fn allow_spills(&mut self, glob: &str) -> &mut Self {
        self.set("allow-spills", |settings| settings.budgets.allow_spills.push(glob.into()))
    }

    /// Makes a kernel that uses more registers for each thread an error. The code itself stays as it is.
    pub fn max_registers(&mut self, most: u32) -> &mut Self {
        self.set("max-registers", |settings| settings.budgets.max_registers = Some(most))
    }

    /// Makes a kernel that uses more bytes of stack for each thread an error.
    pub fn max_stack(&mut self, bytes: u32) -> &mut Self {
        self.set("max-stack", |settings| settings.budgets.max_stack = Some(bytes))
    }

    /// What this module would be built with.
    pub fn detect(&self) -> Result<Cuda, Error> {
        script::detect(self.settings.clone())
    }

    /// Compiles each source to a fatbin, and writes typed launchers to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn fatbin(&self, name: &str) -> Result<Built, Error> {
        self.build(name, Kind::Fatbin)
    }

    /// Compiles each source to PTX, and writes a constant for each to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn ptx(&self, name: &str) -> Result<Built, Error> {
        self.build(name, Kind::Ptx)
    }

    /// Compiles and links a static library, and writes its declarations to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn static_lib(&self, name: &str) -> Result<Built, Error> {
        self.build(name, Kind::Static)
    }

    fn build(&self, name: &str, kind: Kind) -> Result<Built, Error> {
        script::build_one(Settings { name: name.into(), kind, ..self.settings.clone() }, &self.given)
    }
}
