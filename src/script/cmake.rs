//! The keys of a `cmake` module as methods.

use super::Built;
use crate::script;
use cudagen_base::error::Error;
use cudagen_config::{Kind, Settings};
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
    pub fn from_manifest(name: &str) -> Result<Self, Error> {
        script::manifest_module(name).map(|settings| Self { settings })
    }

    pub(super) fn set<T>(&mut self, change: impl FnOnce(&mut Settings) -> T) -> &mut Self {
        change(&mut self.settings);
        self
    }

    /// Adds a library target to build and link, with all that it depends on.
    pub fn target(&mut self, name: &str) -> &mut Self {
        self.set(|settings| settings.cmake.targets.push(name.into()))
    }

    /// Sets a CMake variable, as `-DNAME=VALUE` does. This is the manifest's `cmake-defines`.
    pub fn define(&mut self, name: &str, value: impl AsRef<str>) -> &mut Self {
        self.set(|settings| settings.cmake.defines.insert(name.into(), value.as_ref().into()))
    }

    /// Defines a macro for every source of the project. This is the manifest's `defines`.
    pub fn define_macro<'a>(&mut self, name: &str, value: impl Into<Option<&'a str>>) -> &mut Self {
        self.set(|settings| settings.common.defines.insert(name.into(), value.into().map(str::to_owned)))
    }

    /// Takes the cache variables of a configure preset in the project's `CMakePresets.json`.
    pub fn preset(&mut self, name: &str) -> &mut Self {
        self.set(|settings| settings.cmake.preset = Some(name.into()))
    }

    /// Chooses CMake's generator, such as `Ninja`. `CMAKE_GENERATOR` overrides this.
    pub fn generator(&mut self, name: &str) -> &mut Self {
        self.set(|settings| settings.cmake.generator = Some(name.into()))
    }

    /// Whether the project's sources are compiled through cudagen and its cache, as they are by default.
    pub fn cache(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.cmake.is_uncached = !on)
    }

    /// Builds for the selected architectures even where the project chooses its own.
    pub fn force_arch(&mut self, on: bool) -> &mut Self {
        self.set(|settings| settings.cmake.force_arch = on)
    }

    /// Builds and links the targets, and writes their declarations to `$OUT_DIR/cudagen/NAME.rs`.
    pub fn build(&self, name: &str) -> Result<Built, Error> {
        script::build_one(
            Settings { name: name.into(), kind: Kind::Cmake, ..self.settings.clone() },
            &Default::default(),
        )
    }
}
