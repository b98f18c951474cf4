//! Every setting that a module can have, before its kind decides which of them count.

use super::module::{
    Bindings, Budgets, CmakeProject, Common, DeviceLinking, HostLibrary, Launchers, Module, Product, SourcePatterns,
};
use super::{Kind, Launcher, Split};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::identifier::is_identifier;

/// A module's settings as they were given. Modules inherit from the manifest's shared table, so any field may be set.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub name: String,
    pub kind: Kind,
    pub common: Common,
    pub sources: SourcePatterns,
    pub rdc: bool,
    pub lto: bool,
    pub budgets: Budgets,
    pub bindings: Bindings,
    pub launchers: Launchers,
    pub library: HostLibrary,
    pub cmake: CmakeProject,
}

impl Budgets {
    /// The keys that set a limit whose breach stops the build.
    pub fn enforced_keys(&self) -> impl Iterator<Item = &'static str> {
        let spills = (self.deny_spills == Some(true)).then_some("deny-spills");
        spills.into_iter().chain(self.max_registers.map(|_| "max-registers")).chain(self.max_stack.map(|_| "max-stack"))
    }
}

impl Settings {
    /// Checks the settings, and keeps those that the kind uses.
    pub fn to_module(&self) -> Result<Module> {
        self.validate()?;
        let linking = self.device_linking();
        let Self { name, kind, mut common, sources, rdc, lto: _, budgets, bindings, launchers, library, cmake } =
            self.clone();
        for dependency in common.dependencies.values_mut() {
            dependency.download = common.downloads.unwrap_or(dependency.download);
        }
        let product = match kind {
            Kind::Fatbin => {
                let launchers = Launchers { has_public_images: common.incremental == Some(false), ..launchers };
                Product::Fatbin { sources, linking, budgets, bindings, launchers }
            }
            Kind::Ptx => Product::Ptx { sources, relocatable: rdc, bindings },
            Kind::Static => {
                let sources = SourcePatterns { instances: Vec::new(), ..sources };
                Product::Static { sources, linking, budgets, bindings, library }
            }
            Kind::Cmake => Product::Cmake { project: cmake, bindings, library },
        };
        Ok(Module { name, common, product })
    }

    pub fn accepted_sources(&self) -> super::sources::Accept {
        use super::sources::Accept;
        match self.kind {
            Kind::Fatbin | Kind::Ptx => Accept::CudaOnly,
            Kind::Static | Kind::Cmake => Accept::AnyLanguage,
        }
    }

    pub fn device_linking(&self) -> DeviceLinking {
        match (self.lto, self.rdc) {
            (true, _) => DeviceLinking::Optimised,
            (false, true) => DeviceLinking::Relocatable,
            (false, false) => DeviceLinking::None,
        }
    }

    /// Names this module in front of an error.
    pub fn blame(&self, error: Error) -> Error {
        error.within(format_args!("module `{}`", self.name))
    }

    /// Fills in what a module that was described in code takes from the manifest's shared table.
    pub fn inherit_defaults(&mut self, shared: &Self) {
        let common = &mut self.common;
        let budgets = &mut self.budgets;
        common.arch = common.arch.take().or_else(|| shared.common.arch.clone());
        common.cuda = common.cuda.take().or_else(|| shared.common.cuda.clone());
        common.optional = common.optional.or(shared.common.optional);
        common.split = common.split.or(shared.common.split);
        common.prebuilt = common.prebuilt.take().or_else(|| shared.common.prebuilt.clone());
        common.prebuilt_url = common.prebuilt_url.take().or_else(|| shared.common.prebuilt_url.clone());
        budgets.deny_spills = budgets.deny_spills.or(shared.budgets.deny_spills);
        budgets.max_registers = budgets.max_registers.or(shared.budgets.max_registers);
        budgets.max_stack = budgets.max_stack.or(shared.budgets.max_stack);
        budgets.allow_spills.extend_from_slice(&shared.budgets.allow_spills);
        budgets.inherited_spills.clone_from(&shared.budgets.allow_spills);
        self.bindings.crates.clone_from(&shared.bindings.crates);
        self.bindings.folder = self.bindings.folder.take().or_else(|| shared.bindings.folder.clone());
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
        if let Some(library) = self.library.link.iter().find(|library| !made_of(library, "_-.+")) {
            return Err(Error::new(ErrorKind::Config, format!("{library:?} in `link` is not a library's name"))
                .fix("write it as in \"cublas\""));
        }
        if let Some(std) =
            self.common.std.as_ref().filter(|std| !std.strip_prefix("c++").is_some_and(|year| made_of(year, "")))
        {
            return Err(Error::new(ErrorKind::Config, format!("`std = {std:?}` is not a C++ standard"))
                .fix("write it as in \"c++17\" or \"c++20\""));
        }
        for name in self.common.defines.keys().chain(&self.common.undefines) {
            if !is_identifier(name.split('(').next().unwrap_or_default()) {
                return Err(Error::new(ErrorKind::Config, format!("{name:?} is not a macro's name"))
                    .fix("give the name and the value apart, as in `defines = { TILE = 32 }`"));
            }
        }
        if let Some(Split::Into(count @ (0 | 257..))) = self.common.split {
            return Err(Error::new(ErrorKind::Config, format!("`split` cannot be {count}"))
                .fix(format!("use {}", Split::FORMS)));
        }
        if let Some(target) = self.cmake.targets.iter().find(|target| !made_of(target, "_-.+:")) {
            return Err(Error::new(ErrorKind::Config, format!("{target:?} is not a CMake target's name"))
                .fix("list each target on its own"));
        }
        if let Some(name) = self.cmake.defines.keys().find(|name| !made_of(name, "_-.+/:")) {
            return Err(Error::new(ErrorKind::Config, format!("{name:?} is not a CMake variable's name"))
                .fix("give the name and the value apart, as in `cmake-defines = { BUILD_TESTING = false }`"));
        }
        super::instances::validate(&self.sources.instances)?;
        if let Some(wrong) = self.bindings.constants.iter().find(|name| !made_of(name, "_:*?")) {
            return Err(Error::new(ErrorKind::Config, format!("{wrong:?} in `constants` is not a name"))
                .fix("write it as in \"TILE\", \"sim::Mode\" or \"WARP_*\""));
        }
        if let Some((key, wrong)) =
            self.bindings.selection.globs().find(|(_, glob)| !made_of(glob, "_:*?") || glob.contains("**"))
        {
            return Err(Error::new(ErrorKind::Config, format!("{wrong:?} in `{key}` is not a name or a glob"))
                .fix("write it as in \"ops_add\", \"sim::step\" or \"ops_*\"; this is no regular expression"));
        }
        if let Some(wrong) = self.common.uses.iter().find(|name| !made_of(name, "_-.")) {
            return Err(Error::new(ErrorKind::Config, format!("{wrong:?} in `uses` is not a name"))
                .fix("give the value of `links` in the other crate's manifest"));
        }
        let is_address = |url: &str| {
            ["https://", "http://"].iter().any(|start| url.starts_with(start))
                && url.contains("{file}")
                && !url.contains(|c: char| c.is_whitespace() || c.is_control())
        };
        if let Some(url) = self.common.prebuilt_url.as_ref().filter(|url| !is_address(url)) {
            return Err(Error::new(ErrorKind::Config, format!("`prebuilt-url = {url:?}` is not an address for packs"))
                .fix("write it as in \"https://example.com/v1/{file}\", where `{file}` stands for a pack's name"));
        }
        if let Some(path) = self.launchers.runtime.as_ref().filter(|path| !path.split("::").all(is_identifier)) {
            return Err(Error::new(ErrorKind::Config, format!("`runtime = {path:?}` is not a Rust path"))
                .fix("name the Rust module that includes the other module's file, as in \"crate::kernels\""));
        }
        if self.launchers.launcher == Launcher::Driver && self.launchers.cudarc_path.is_some() {
            return Err(Error::new(ErrorKind::Config, "`cudarc-path` means nothing with `launcher = \"driver\"`")
                .fix("remove one of the two"));
        }
        for path in self.bindings.types.values().chain(&self.launchers.cudarc_path) {
            let path_or_array = |c: char| c.is_alphanumeric() || "_:<>[];, ".contains(c);
            let semicolons_in_arrays = path.matches(';').count() <= path.matches('[').count();
            if path.trim().is_empty() || !path.chars().all(path_or_array) || !semicolons_in_arrays {
                return Err(Error::new(ErrorKind::Config, format!("{path:?} is not a Rust path"))
                    .fix("write it as in \"half::f16\" or \"crate::gpu::Params\""));
            }
        }
        match self.bindings.rename.values().find(|name| !is_identifier(name)) {
            Some(name) => Err(Error::new(ErrorKind::Config, format!("{name:?} in `rename` is not a Rust name"))
                .fix("use letters, digits and `_`")),
            None => Ok(()),
        }
    }
}
