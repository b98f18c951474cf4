//! What the user wants built, from the manifest or from the builder.

pub(crate) mod dependency;
pub(crate) mod manifest;
pub(crate) mod sources;

use crate::base::error::{Error, ErrorKind, Result};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Fatbin,
    Ptx,
    Static,
    Cmake,
}

impl Kind {
    pub const NAMES: &[(&str, Self)] =
        &[("fatbin", Self::Fatbin), ("ptx", Self::Ptx), ("static", Self::Static), ("cmake", Self::Cmake)];

    pub fn name(self) -> &'static str {
        Self::NAMES.iter().find(|(_, kind)| *kind == self).map_or("", |(name, _)| name)
    }
}

/// How a static library gets the CUDA runtime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cudart {
    /// Linked in, so that the program starts on machines without CUDA.
    #[default]
    Static,
    /// Loaded when the program starts.
    Shared,
    /// Left to another crate or to the user's own link line.
    None,
}

/// What a `fatbin` module's Rust code launches kernels with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launcher {
    /// Typed methods on the crate's own `cudarc`.
    #[default]
    Cudarc,
    /// Nothing: only types, symbols and image bytes, with no dependency.
    None,
}

/// One module's settings. The fields are the manifest's keys.
#[derive(Clone, Debug, Default)]
pub(crate) struct Module {
    pub name: String,
    pub kind: Kind,
    pub sources: Vec<PathBuf>,
    pub exclude: Vec<String>,
    pub include: Vec<PathBuf>,
    pub defines: BTreeMap<String, Option<String>>,
    pub undefines: Vec<String>,
    pub flags: Vec<String>,
    pub host_flags: Vec<String>,
    pub std: Option<String>,
    pub arch: Option<String>,
    pub cuda: Option<String>,
    pub toolkit: Option<PathBuf>,
    pub requires: Option<String>,
    pub required_features: Vec<String>,
    pub headers: Vec<PathBuf>,
    pub link: Vec<String>,
    pub cudart: Cudart,
    pub rdc: bool,
    pub lto: bool,
    pub launcher: Launcher,
    pub cudarc_path: Option<String>,
    pub types: BTreeMap<String, String>,
    /// Those of `types` that all modules share, so that not each has to use them.
    pub inherited_types: Vec<String>,
    pub rename: BTreeMap<String, String>,
    pub incremental: Option<bool>,
    pub deny_spills: Option<bool>,
    pub allow_spills: Vec<String>,
    pub max_registers: Option<u32>,
    /// The folder of committed bindings.
    pub bindings: Option<PathBuf>,
    pub optional: Option<bool>,
    pub dependencies: BTreeMap<String, dependency::Dependency>,
    pub dir: Option<PathBuf>,
    pub targets: Vec<String>,
    pub cmake_defines: BTreeMap<String, String>,
    pub generator: Option<String>,
}

impl Module {
    /// Whether the sources' device code is linked together.
    pub fn links_device_code(&self) -> bool {
        self.rdc || self.lto
    }

    pub fn cfg_name(&self) -> String {
        format!("cudagen_{}", self.name.replace('-', "_"))
    }

    pub fn version_requirement(&self) -> Result<Option<semver::VersionReq>> {
        let parse = |text: &str| {
            // Toolkits are compared by `major.minor`, so a third number would shut out the release it names.
            let mut requirement = semver::VersionReq::parse(text).map_err(|error| {
                Error::new(ErrorKind::Config, format!("`cuda = {text:?}` is not a version requirement: {error}"))
                    .fix("write it as for a Cargo dependency, such as \">=12.0\" or \">=12.4, <13\"")
                    .caused_by(error)
            })?;
            requirement.comparators.iter_mut().for_each(|comparator| comparator.patch = None);
            Ok(requirement)
        };
        self.cuda.as_deref().map(parse).transpose()
    }

    /// Checks the text that ends up in file names, generated Rust and Cargo directives.
    pub fn validate(&self) -> Result<()> {
        let made_of = |text: &str, others: &str| {
            !text.is_empty()
                && text.len() <= 100
                && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        if !made_of(&self.name, "_-") {
            return Err(Error::new(ErrorKind::Config, format!("{:?} cannot be a module's name", self.name))
                .fix("use up to 100 ASCII letters, digits, `_` and `-`"));
        }
        if let Some(library) = self.link.iter().find(|library| !made_of(library, "_-.+")) {
            return Err(Error::new(ErrorKind::Config, format!("{library:?} in `link` is not a library's name"))
                .fix("write it as in \"cublas\""));
        }
        if let Some(std) =
            self.std.as_ref().filter(|std| !std.strip_prefix("c++").is_some_and(|year| made_of(year, "")))
        {
            return Err(Error::new(ErrorKind::Config, format!("`std = {std:?}` is not a C++ standard"))
                .fix("write it as in \"c++17\" or \"c++20\""));
        }
        for name in self.defines.keys().chain(&self.undefines) {
            if !crate::base::identifier::is_identifier(name.split('(').next().unwrap_or_default()) {
                return Err(Error::new(ErrorKind::Config, format!("{name:?} is not a macro's name"))
                    .fix("give the name and the value apart, as in `defines = { TILE = 32 }`"));
            }
        }
        if let Some(target) = self.targets.iter().find(|target| !made_of(target, "_-.+:")) {
            return Err(Error::new(ErrorKind::Config, format!("{target:?} is not a CMake target's name"))
                .fix("list each target on its own"));
        }
        if let Some(name) = self.cmake_defines.keys().find(|name| !made_of(name, "_-.+/:")) {
            return Err(Error::new(ErrorKind::Config, format!("{name:?} is not a CMake variable's name"))
                .fix("give the name and the value apart, as in `cmake-defines = { BUILD_TESTING = false }`"));
        }
        for path in self.types.values().chain(&self.cudarc_path) {
            let path_or_array = |c: char| c.is_alphanumeric() || "_:<>[];, ".contains(c);
            let semicolons_in_arrays = path.matches(';').count() <= path.matches('[').count();
            if path.trim().is_empty() || !path.chars().all(path_or_array) || !semicolons_in_arrays {
                return Err(Error::new(ErrorKind::Config, format!("{path:?} is not a Rust path"))
                    .fix("write it as in \"half::f16\" or \"crate::gpu::Params\""));
            }
        }
        match self.rename.values().find(|name| !crate::base::identifier::is_identifier(name)) {
            Some(name) => Err(Error::new(ErrorKind::Config, format!("{name:?} in `rename` is not a Rust name"))
                .fix("use letters, digits and `_`")),
            None => Ok(()),
        }
    }
}
