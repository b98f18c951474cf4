//! The keys of a `cmake` module as methods.

use super::Built;
use crate::base::error::Result;
use crate::config::Split;
use crate::config::dependency::Dependency;
use crate::config::{Cudart, Enums, Kind, Settings};
use crate::script;
use std::path::Path;

/// Builds targets of an existing CMake project, links them, and binds their headers.
///
/// CMake gets this build's toolkit, host compiler and architectures, and says what to link and watch.
///
/// ```no_run
/// # fn main() -> Result<(), cudagen::Error> {
/// cudagen::Cmake::new("native").target("engine").header("native/include/engine.h").build("engine")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Cmake {
    settings: Settings,
}

impl Cmake {
    /// The project whose `CMakeLists.txt` is in this folder.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        let mut settings = Settings::default();
        settings.cmake.dir = Some(folder.as_ref().into());
        Self { settings }
    }

    /// Starts from `[package.metadata.cudagen.module.NAME]`.
    pub fn from_manifest(name: &str) -> Result<Self> {
        script::manifest_module(name).map(|settings| Self { settings })
    }

    fn set<T>(&mut self, change: impl FnOnce(&mut Settings) -> T) -> &mut Self {
        change(&mut self.settings);
        self
    }

    /// Adds a library target to build and link, with all that it depends on.
    pub fn target(&mut self, name: &str) -> &mut Self {
        self.set(|settings| settings.cmake.targets.push(name.into()))
    }

    /// Binds what this header declares, as the targets' users would see it.
    pub fn header(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.set(|settings| settings.library.headers.push(path.as_ref().into()))
    }

    /// Sets a CMake variable, as `-DNAME=VALUE` does. This is the manifest's `cmake-defines`.
    pub fn define(&mut self, name: &str, value: impl AsRef<str>) -> &mut Self {
        self.set(|settings| settings.cmake.defines.insert(name.into(), value.as_ref().into()))
    }

    /// Defines a macro for every source of the project. This is the manifest's `defines`.
    pub fn define_macro<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.set(|settings| settings.common.defines.insert(name.into(), value.into().map(str::to_owned)))
    }

    /// Adds a folder that every source of the project searches for headers.
    pub fn include(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.set(|settings| settings.common.include.push(folder.as_ref().into()))
    }

    /// Adds an argument for nvcc.
    pub fn flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.set(|settings| settings.common.flags.extend_from_setting([flag]))
    }

    /// Adds an argument for the host compiler.
    pub fn host_flag(&mut self, flag: impl AsRef<str>) -> &mut Self {
        self.set(|settings| settings.common.host_flags.push(flag.as_ref().into()))
    }

    /// Whether an edit compiles only the kernels that it changes.
    pub fn incremental(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.common.incremental = Some(on))
    }

    /// Spreads each source's kernels over cores. `CUDAGEN_SPLIT` overrides this.
    pub fn split(&mut self, split: Split) -> &mut Self {
        self.set(|settings| settings.common.split = Some(split))
    }

    /// Chooses CMake's generator, such as `Ninja`. `CMAKE_GENERATOR` overrides this.
    pub fn generator(&mut self, name: &str) -> &mut Self {
        self.set(|settings| settings.cmake.generator = Some(name.into()))
    }

    /// Sets the C++ standard, where the project does not.
    pub fn std(&mut self, standard: &str) -> &mut Self {
        self.set(|settings| settings.common.std = Some(standard.into()))
    }

    /// See [`Build::arch`](crate::Build::arch).
    pub fn arch(&mut self, list: &str) -> &mut Self {
        self.set(|settings| settings.common.arch = Some(list.into()))
    }

    /// Whether the project's sources are compiled through cudagen and its cache, as they are by default.
    pub fn cache(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.cmake.is_uncached = !on)
    }

    /// Builds for the selected architectures even where the project chooses its own.
    pub fn force_arch(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.cmake.force_arch = on)
    }

    /// See [`Build::requires`](crate::Build::requires).
    pub fn requires(&mut self, requirement: &str) -> &mut Self {
        self.set(|settings| settings.common.requires = Some(requirement.into()))
    }

    /// See [`Build::required_feature`](crate::Build::required_feature).
    pub fn required_feature(&mut self, feature: &str) -> &mut Self {
        self.set(|settings| settings.common.required_features.push(feature.into()))
    }

    /// See [`Build::optional`](crate::Build::optional).
    pub fn optional(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.common.optional = Some(on))
    }

    /// See [`Build::bindings`](crate::Build::bindings).
    pub fn bindings(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.set(|settings| settings.bindings.folder = Some(folder.as_ref().into()))
    }

    /// See [`Build::cuda`](crate::Build::cuda).
    pub fn cuda(&mut self, requirement: &str) -> &mut Self {
        self.set(|settings| settings.common.cuda = Some(requirement.into()))
    }

    /// See [`Build::toolkit`](crate::Build::toolkit).
    pub fn toolkit(&mut self, path: impl AsRef<Path>) -> &mut Self {
        self.set(|settings| settings.common.toolkit = Some(path.as_ref().into()))
    }

    /// Links a toolkit library that the project uses without saying so.
    pub fn link(&mut self, library: &str) -> &mut Self {
        self.set(|settings| settings.library.link.push(library.into()))
    }

    /// Chooses the CUDA runtime, where the project does not.
    pub fn cudart(&mut self, cudart: Cudart) -> &mut Self {
        self.set(|settings| settings.library.cudart = cudart)
    }

    /// Links every object of the static libraries that the project builds, also one that nothing refers to.
    pub fn whole_archive(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.library.whole_archive = on)
    }

    /// See [`Build::constant`](crate::Build::constant).
    pub fn constant(&mut self, glob: &str) -> &mut Self {
        self.set(|settings| settings.bindings.constants.push(glob.into()))
    }

    /// See [`Build::map_type`](crate::Build::map_type).
    pub fn map_type(&mut self, cpp_name: &str, rust_path: &str) -> &mut Self {
        self.set(|settings| settings.bindings.types.insert(cpp_name.into(), rust_path.into()))
    }

    /// See [`Build::allow`](crate::Build::allow).
    pub fn allow(&mut self, glob: &str) -> &mut Self {
        self.set(|settings| settings.bindings.selection.allow.push(glob.into()))
    }

    /// See [`Build::block`](crate::Build::block).
    pub fn block(&mut self, glob: &str) -> &mut Self {
        self.set(|settings| settings.bindings.selection.block.push(glob.into()))
    }

    /// See [`Build::enums`](crate::Build::enums).
    pub fn enums(&mut self, style: Enums) -> &mut Self {
        self.set(|settings| settings.bindings.enums = style)
    }

    /// See [`Build::bind`](crate::Build::bind).
    pub fn bind(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.library.is_unbound = !on)
    }

    /// See [`Build::prebuilt`](crate::Build::prebuilt).
    pub fn prebuilt(&mut self, folder: impl AsRef<Path>) -> &mut Self {
        self.set(|settings| settings.common.prebuilt = Some(folder.as_ref().into()))
    }

    /// See [`Build::prebuilt_url`](crate::Build::prebuilt_url).
    pub fn prebuilt_url(&mut self, url: &str) -> &mut Self {
        self.set(|settings| settings.common.prebuilt_url = Some(url.into()))
    }

    /// See [`Build::export`](crate::Build::export).
    pub fn export(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.common.export = on)
    }

    /// See [`Build::uses`](crate::Build::uses).
    pub fn uses(&mut self, links: &str) -> &mut Self {
        self.set(|settings| settings.common.uses.push(links.into()))
    }

    /// See [`Build::dependency`](crate::Build::dependency).
    pub fn dependency(
        &mut self,
        name: &str,
        url: &str,
        commit: &str,
        include: impl IntoIterator<Item: AsRef<Path>>,
    ) -> &mut Self {
        self.set(|settings| {
            settings.common.dependencies.insert(name.into(), Dependency::of_commit(url, commit, include))
        })
    }

    /// See [`Build::download`](crate::Build::download).
    pub fn download(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.common.downloads = Some(on))
    }

    /// Builds and links the targets, and writes their declarations to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn build(&self, name: &str) -> Result<Built> {
        script::build_one(
            Settings { name: name.into(), kind: Kind::Cmake, ..self.settings.clone() },
            &Default::default(),
        )
    }
}
