//! One module as the build reads it: what every kind has, and a product that holds only what its kind uses.

use super::dependency::Dependency;
use super::flags::Flags;
use super::{Instances, Kind, Selection, Split};
use crate::arch::Requirement;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    pub common: Common,
    pub product: Product,
}

/// What a module's code becomes. There is one variant for each `kind`.
#[derive(Clone, Debug)]
pub enum Product {
    /// Images that the driver loads, with a typed launcher for each kernel.
    Fatbin {
        sources: SourcePatterns,
        linking: DeviceLinking,
        budgets: Budgets,
        bindings: Bindings,
        launchers: Launchers,
    },
    /// PTX as text constants.
    Ptx { sources: SourcePatterns, relocatable: bool, bindings: Bindings },
    /// A static library of host and device code, which cudagen compiles.
    Static {
        sources: SourcePatterns,
        linking: DeviceLinking,
        budgets: Budgets,
        bindings: Bindings,
        library: HostLibrary,
    },
    /// Libraries that a CMake project builds.
    Cmake { project: CmakeProject, bindings: Bindings, library: HostLibrary },
}

/// The settings that every kind of module uses. The fields are named after the manifest's keys.
#[derive(Clone, Debug, Default)]
pub struct Common {
    pub arch: Option<String>,
    pub requires: Option<String>,
    pub required_features: Vec<String>,
    pub optional: Option<bool>,
    pub cuda: Option<String>,
    pub toolkit: Option<PathBuf>,
    pub dependencies: BTreeMap<String, Dependency>,
    /// The builder's `download`, which holds for all the dependencies.
    pub downloads: Option<bool>,
    pub include: Vec<PathBuf>,
    pub defines: BTreeMap<String, Option<String>>,
    pub undefines: Vec<String>,
    pub flags: Flags,
    pub host_flags: Vec<String>,
    pub std: Option<String>,
    pub incremental: Option<bool>,
    pub split: Option<Split>,
    pub prebuilt: Option<PathBuf>,
    pub prebuilt_url: Option<String>,
    pub export: bool,
    pub uses: Vec<String>,
    /// How many folders at the end of `include` come from the crates in `uses`.
    pub used_folders: usize,
    /// The relocatable device code of the crates in `uses`, once that has been looked up.
    pub device_libraries: Vec<PathBuf>,
    /// The modules which that code belongs to, each with a hash of what it was compiled from.
    pub device_code_used: BTreeMap<String, String>,
}

/// Files, folders and globs, the globs that leave some of their files out, and the instances to add to them.
#[derive(Clone, Debug, Default)]
pub struct SourcePatterns {
    pub entries: Vec<PathBuf>,
    pub exclude: Vec<String>,
    pub instances: Vec<Instances>,
}

/// Whether the device code of a module's sources is linked together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DeviceLinking {
    None,
    /// `rdc`: kernels can call into other sources.
    Relocatable,
    /// `lto`: as `Relocatable`, with optimisation across sources.
    Optimised,
}

/// The limits on what each kernel may use.
#[derive(Clone, Debug, Default)]
pub struct Budgets {
    pub deny_spills: Option<bool>,
    pub allow_spills: Vec<String>,
    /// Those of `allow_spills` that come from the manifest's shared table, and may be meant for another module.
    pub inherited_spills: Vec<String>,
    /// The number of the manifest's modules that have budgets. It is 0 for a module that is described in code.
    pub modules_in_manifest: usize,
    pub max_registers: Option<u32>,
    /// The most bytes of stack for each thread.
    pub max_stack: Option<u32>,
}

/// How C++ declarations become Rust.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    /// The folder of committed bindings.
    pub folder: Option<PathBuf>,
    pub types: BTreeMap<String, String>,
    /// The keys of `types` that all modules share. A module need not use these.
    pub inherited_types: Vec<String>,
    /// Only launchers are renamed, but the committed bindings of every kind record this table.
    pub rename: BTreeMap<String, String>,
    /// Globs for the names of constants.
    pub constants: Vec<String>,
    /// How many of `constants`, from the start, all modules share. A module need not have these.
    pub inherited_constants: usize,
    /// The package's dependencies as Rust names them. A generated module of such a name would hide one.
    pub crates: Vec<String>,
    pub selection: Selection,
    pub enums: Enums,
}

/// How a `fatbin` module's Rust launches its kernels.
#[derive(Clone, Debug, Default)]
pub struct Launchers {
    pub launcher: Launcher,
    pub cudarc_path: Option<String>,
    /// The Rust path of another module, whose `Launch` and `Error` this one uses.
    pub runtime: Option<String>,
    /// Whether the images' bytes are public although there are launchers, which `incremental = false` asks for.
    pub has_public_images: bool,
}

/// What it takes to bind and link a library of host code.
#[derive(Clone, Debug, Default)]
pub struct HostLibrary {
    pub headers: Vec<PathBuf>,
    pub link: Vec<String>,
    pub cudart: Cudart,
    pub load: Load,
    pub whole_archive: bool,
    /// Whether `bind = false` leaves the declarations to the user.
    pub is_unbound: bool,
}

impl HostLibrary {
    /// Whether the functions to bind are those that the sources define, for lack of headers.
    pub fn binds_sources(&self) -> bool {
        !self.is_unbound && self.headers.is_empty()
    }

    pub fn bound_headers(&self) -> &[PathBuf] {
        if self.is_unbound { &[] } else { &self.headers }
    }
}

#[derive(Clone, Debug, Default)]
pub struct CmakeProject {
    pub dir: Option<PathBuf>,
    pub targets: Vec<String>,
    pub defines: BTreeMap<String, String>,
    /// The configure preset whose variables come beneath `defines`.
    pub preset: Option<String>,
    pub generator: Option<String>,
    pub force_arch: bool,
    pub is_uncached: bool,
    /// The file to which CMake writes each command that it runs while it configures, for `prebuild`.
    pub trace: Option<PathBuf>,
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

impl Cudart {
    /// The name by which the linker finds the runtime.
    #[doc(hidden)]
    pub fn library(self) -> Option<&'static str> {
        match self {
            Self::Static => Some("cudart_static"),
            Self::Shared => Some("cudart"),
            Self::None => None,
        }
    }

    /// The value of CMake's `CUDA_RUNTIME_LIBRARY`.
    #[doc(hidden)]
    pub fn in_cmake(self) -> &'static str {
        match self {
            Self::Static => "Static",
            Self::Shared => "Shared",
            Self::None => "None",
        }
    }
}

/// When a program loads the shared libraries of the driver and the toolkit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Load {
    /// Before `main`, so the program does not start without them.
    #[default]
    Eager,
    /// At their first use, so the program starts on any machine.
    Lazy,
}

/// What the enums of host code become in Rust.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enums {
    /// A struct around the number, with a constant for each enumerator, as in `Mode::Fast`.
    #[default]
    Newtype,
    /// An alias of the number, with free constants such as `Mode_Fast`. This is bindgen's own style.
    Constants,
}

/// What a `fatbin` module's Rust code launches kernels with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launcher {
    /// Typed methods on the crate's own `cudarc`.
    #[default]
    Cudarc,
    /// The same methods on raw streams and addresses, with no dependency.
    Driver,
    /// Nothing: only types, symbols and image bytes, with no dependency.
    None,
}

impl Launcher {
    #[doc(hidden)]
    pub const NAMES: &[(&str, Self)] = &[("cudarc", Self::Cudarc), ("driver", Self::Driver), ("none", Self::None)];
}

impl Launchers {
    /// Whether the module has typed methods, of either kind.
    pub fn exist(&self) -> bool {
        self.launcher != Launcher::None
    }
}

impl Module {
    /// The `cfg` that is set when the module is built.
    pub fn cfg_name(&self) -> String {
        format!("cudagen_{}", self.name.replace('-', "_"))
    }

    /// Names this module in front of an error.
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("module `{}`", self.name))
    }
}

impl Product {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Fatbin { .. } => Kind::Fatbin,
            Self::Ptx { .. } => Kind::Ptx,
            Self::Static { .. } => Kind::Static,
            Self::Cmake { .. } => Kind::Cmake,
        }
    }

    /// The settings of the bindings, unless the module's Rust follows from the manifest alone.
    pub fn bindings(&self) -> Option<&Bindings> {
        match self {
            Self::Fatbin { bindings, .. } => Some(bindings),
            Self::Static { bindings, library, .. } if !library.is_unbound => Some(bindings),
            Self::Cmake { bindings, library, .. } if !library.bound_headers().is_empty() => Some(bindings),
            Self::Static { bindings, .. } | Self::Cmake { bindings, .. } | Self::Ptx { bindings, .. } => {
                (!bindings.constants.is_empty()).then_some(bindings)
            }
        }
    }

    /// The settings of the host code that the module links into the program, if it has any.
    pub fn library(&self) -> Option<&HostLibrary> {
        match self {
            Self::Static { library, .. } | Self::Cmake { library, .. } => Some(library),
            Self::Fatbin { .. } | Self::Ptx { .. } => None,
        }
    }

    /// The device link that cudagen makes of the module's own sources.
    pub fn device_linking(&self) -> DeviceLinking {
        match self {
            Self::Fatbin { linking, .. } | Self::Static { linking, .. } => *linking,
            Self::Ptx { .. } | Self::Cmake { .. } => DeviceLinking::None,
        }
    }

    pub fn instances(&self) -> &[Instances] {
        match self {
            Self::Fatbin { sources, .. } | Self::Ptx { sources, .. } => &sources.instances,
            Self::Static { .. } | Self::Cmake { .. } => &[],
        }
    }

    pub fn instances_mut(&mut self) -> &mut [Instances] {
        match self {
            Self::Fatbin { sources, .. } | Self::Ptx { sources, .. } => &mut sources.instances,
            Self::Static { .. } | Self::Cmake { .. } => &mut [],
        }
    }
}

impl Common {
    /// Finds the dependencies, and adds their folders to `include`.
    pub fn include_dependencies(&mut self, env: &Environment, root: &Path) -> Result<()> {
        for (name, dependency) in &self.dependencies {
            let folders = dependency.folders(name, env, root);
            self.include.extend(folders.map_err(|error| error.within(format_args!("dependency `{name}`")))?);
        }
        Ok(())
    }

    /// `-I`, `-D` and `-U` as any C compiler takes them. Relative folders are made to start at `base`.
    pub fn preprocessor_options(&self, base: &Path) -> Vec<String> {
        let includes = self.include.iter().map(|folder| format!("-I{}", base.join(folder).display()));
        includes.chain(self.macro_options()).collect()
    }

    pub fn macro_options(&self) -> impl Iterator<Item = String> {
        let defines = self.defines.iter().map(|(name, value)| match value {
            Some(value) => format!("-D{name}={value}"),
            None => format!("-D{name}"),
        });
        defines.chain(self.undefines.iter().map(|name| format!("-U{name}")))
    }

    pub fn requirement(&self) -> Result<Option<Requirement>> {
        self.requires.as_deref().map(Requirement::parse).transpose()
    }

    pub fn version_requirement(&self) -> Result<Option<semver::VersionReq>> {
        let parse = |text: &str| {
            // Toolkits are compared by `major.minor`, so a third number would shut out the release it names.
            let mut requirement = semver::VersionReq::parse(text).map_err(|error| {
                Error::new(ErrorKind::Config, format!("`cuda = {text:?}` is not a version requirement: {error}"))
                    .fix("write it as for a Cargo dependency, such as \">=12.0\" or \">=12.4, <13\"")
                    .caused_by(error)
            })?;
            for comparator in &mut requirement.comparators {
                comparator.patch = None;
            }
            Ok(requirement)
        };
        self.cuda.as_deref().map(parse).transpose()
    }
}
