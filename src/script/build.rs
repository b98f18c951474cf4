//! The manifest's settings as methods, for build scripts that decide in code.

use super::Built;
use crate::base::error::Result;
use crate::config::Split;
use crate::config::dependency::Dependency;
use crate::config::{Cudart, Enums, Instances, Kind, Launcher, Settings};
use crate::script;
use crate::toolchain::Cuda;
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
    pub fn from_manifest(name: &str) -> Result<Self> {
        script::manifest_module(name).map(|settings| Self { settings, given: BTreeSet::new() })
    }

    fn set<T>(&mut self, key: &'static str, change: impl FnOnce(&mut Settings) -> T) -> &mut Self {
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

    /// Adds a folder to search for headers.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.includes([folder])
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

    /// Adds an argument for nvcc.
    pub fn flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.flags([flag])
    }

    /// Calls [`flag`](Self::flag) for each argument.
    pub fn flags(&mut self, flags: impl IntoIterator<Item: AsRef<str>>) -> &mut Self {
        self.set("flags", |settings| settings.common.flags.extend_from_setting(flags))
    }

    /// Adds an argument for the host compiler.
    pub fn host_flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.set("host-flags", |settings| settings.common.host_flags.push(flag.as_ref().into()))
    }

    /// Sets the C++ standard. The default is `c++17`.
    pub fn std(&mut self, standard: &str) -> &mut Self {
        self.set("std", |settings| settings.common.std = Some(standard.into()))
    }

    /// Sets the architectures, such as `"80;90"`. `CUDAGEN_ARCH` and its kin override this.
    pub fn arch(&mut self, list: &str) -> &mut Self {
        self.set("arch", |settings| settings.common.arch = Some(list.into()))
    }

    /// Builds only for the selected architectures that qualify, such as `">=80"` or `"90a"`.
    pub fn requires(&mut self, requirement: &str) -> &mut Self {
        self.set("requires", |settings| settings.common.requires = Some(requirement.into()))
    }

    /// Leaves the module out unless this Cargo feature is on.
    pub fn required_feature(&mut self, feature: &str) -> &mut Self {
        self.set("required-features", |settings| settings.common.required_features.push(feature.into()))
    }

    /// Leaves the module out where no toolkit is found, which is otherwise an error.
    pub fn optional(&mut self, on: bool) -> &mut Self {
        self.set("optional", |settings| settings.common.optional = Some(on))
    }

    /// Takes the module's API from `FOLDER/NAME.rs`, which `cargo cudagen bindings` writes.
    pub fn bindings(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.set("bindings", |settings| settings.bindings.folder = Some(folder.as_ref().into()))
    }

    /// Takes the module from the packs in this folder where one fits. `cargo cudagen prebuild` writes them.
    pub fn prebuilt(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.set("prebuilt", |settings| settings.common.prebuilt = Some(folder.as_ref().into()))
    }

    /// Downloads a pack that is not in that folder from this address, in which `{file}` stands for its name.
    pub fn prebuilt_url(&mut self, url: &str) -> &mut Self {
        self.set("prebuilt-url", |settings| settings.common.prebuilt_url = Some(url.into()))
    }

    /// Offers the module's headers, macros and relocatable device code to the crates that depend on this one.
    pub fn export(&mut self, on: bool) -> &mut Self {
        self.set("export", |settings| settings.common.export = on)
    }

    /// Takes what the dependency with this `links` name offers.
    pub fn uses(&mut self, links: &str) -> &mut Self {
        self.set("uses", |settings| settings.common.uses.push(links.into()))
    }

    /// Searches these folders of a git commit for headers.
    ///
    /// `cargo cudagen fetch URL COMMIT` must have got it, unless [`download`](Self::download) is on.
    ///
    /// ```no_run
    /// # let (url, commit) = ("", "");
    /// cudagen::Build::new().dependency("cutlass", url, commit, ["include", "tools/util/include"]);
    /// ```
    pub fn dependency(
        &mut self,
        name: &str,
        url: &str,
        commit: &str,
        include: impl IntoIterator<Item: AsRef<Path>>,
    ) -> &mut Self {
        let dependency = Dependency::of_commit(url, commit, include);
        self.set("dependencies", |settings| settings.common.dependencies.insert(name.into(), dependency))
    }

    /// Lets a build fetch the module's git dependencies by itself.
    pub fn download(&mut self, on: bool) -> &mut Self {
        self.set("dependencies", |settings| settings.common.downloads = Some(on))
    }

    /// Accepts only toolkits that meet a version requirement, such as `">=12.4"`.
    pub fn cuda(&mut self, requirement: &str) -> &mut Self {
        self.set("cuda", |settings| settings.common.cuda = Some(requirement.into()))
    }

    /// Uses this toolkit folder or nvcc. `CUDAGEN_TOOLKIT`, `CUDACXX` and `NVCC` override it.
    pub fn toolkit(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.set("toolkit", |settings| settings.common.toolkit = Some(path.as_ref().into()))
    }

    /// Binds what this header declares, in place of the `extern "C"` functions that the sources define.
    pub fn header(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.set("headers", |settings| settings.library.headers.push(path.as_ref().into()))
    }

    /// Binds only the declarations whose names match this glob or another that is allowed.
    pub fn allow(&mut self, glob: &str) -> &mut Self {
        self.set("allow", |settings| settings.bindings.selection.allow.push(glob.into()))
    }

    /// Leaves out the declarations whose names match a glob.
    pub fn block(&mut self, glob: &str) -> &mut Self {
        self.set("block", |settings| settings.bindings.selection.block.push(glob.into()))
    }

    /// Chooses what the enums of a static library become.
    pub fn enums(&mut self, style: Enums) -> &mut Self {
        self.set("enums", |settings| settings.bindings.enums = style)
    }

    /// With `false`, a static library is only linked, and its declarations are left to you.
    pub fn bind(&mut self, on: bool) -> &mut Self {
        self.set("bind", |settings| settings.library.is_unbound = !on)
    }

    /// Links one of the toolkit's libraries, such as `cublas`, or `cuda` for the driver.
    pub fn link(&mut self, library: &str) -> &mut Self {
        self.set("link", |settings| settings.library.link.push(library.into()))
    }

    /// Chooses how a static library gets the CUDA runtime.
    pub fn cudart(&mut self, cudart: Cudart) -> &mut Self {
        self.set("cudart", |settings| settings.library.cudart = cudart)
    }

    /// Links every object of a static library, also one that only registers itself when the program starts.
    pub fn whole_archive(&mut self, on: bool) -> &mut Self {
        self.set("whole-archive", |settings| settings.library.whole_archive = on)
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

    /// Binds the `constexpr` values, enums and macros whose names match a glob, as `pub const`.
    pub fn constant(&mut self, glob: &str) -> &mut Self {
        self.set("constants", |settings| settings.bindings.constants.push(glob.into()))
    }

    /// Uses a Rust type of your own for a C++ type. Size and alignment are checked at compile time.
    pub fn map_type(&mut self, cpp_name: &str, rust_path: &str) -> &mut Self {
        self.set("types", |settings| settings.bindings.types.insert(cpp_name.into(), rust_path.into()))
    }

    /// Names the method of a kernel or variable, given its symbol, C++ name or default method name.
    pub fn rename(&mut self, from: &str, to: &str) -> &mut Self {
        self.set("rename", |settings| settings.bindings.rename.insert(from.into(), to.into()))
    }

    /// Whether an edit compiles only the kernels that it changes. `false` also makes a fatbin's bytes public.
    pub fn incremental(&mut self, on: bool) -> &mut Self {
        self.set("incremental", |settings| settings.common.incremental = Some(on))
    }

    /// Spreads each source's kernels over cores. `CUDAGEN_SPLIT` overrides this.
    pub fn split(&mut self, split: Split) -> &mut Self {
        self.set("split", |settings| settings.common.split = Some(split))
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

    /// What this module would be built with.
    pub fn detect(&self) -> Result<Cuda> {
        script::detect(self.settings.clone())
    }

    /// Compiles each source to a fatbin, and writes typed launchers to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn fatbin(&self, name: &str) -> Result<Built> {
        self.build(name, Kind::Fatbin)
    }

    /// Compiles each source to PTX, and writes a constant for each to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn ptx(&self, name: &str) -> Result<Built> {
        self.build(name, Kind::Ptx)
    }

    /// Compiles and links a static library, and writes its declarations to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn static_lib(&self, name: &str) -> Result<Built> {
        self.build(name, Kind::Static)
    }

    fn build(&self, name: &str, kind: Kind) -> Result<Built> {
        script::build_one(Settings { name: name.into(), kind, ..self.settings.clone() }, &self.given)
    }
}
