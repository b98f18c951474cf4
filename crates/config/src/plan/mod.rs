//! Decides what to compile for a module, with which arguments, and where each result goes. Nothing here does I/O.

pub mod ambient;
mod arguments;
mod names;
mod profile;
pub mod quoting;
mod strategy;

pub use names::unique_names;
pub use profile::Profile;
pub use strategy::{Parts, Strategy};

use crate::arch::Architectures;
use crate::flags::{Flags, Opt};
use crate::sources::Language;
use crate::toolchain::Target;
use crate::{Common, DeviceLinking};
use cudagen_base::error::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};

/// What a module's product asks of the compiler.
#[derive(Clone, Copy, Debug)]
pub struct Recipe {
    pub format: Format,
    pub linking: DeviceLinking,
    /// Whether device code is compiled for a later link, by cudagen or by the user.
    pub relocatable: bool,
    pub signatures: Signatures,
    pub strategy: Strategy,
    /// Whether code is wanted. Otherwise only the signatures count, and the outputs may be empty.
    pub needs_code: bool,
}

/// What each source is compiled to.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Format {
    Fatbin,
    Ptx,
    /// The machine code for one architecture, which only a build tool's command asks for.
    Cubin,
    /// Host and device code, for a static library.
    Object,
}

impl Format {
    /// The option with which nvcc writes it.
    pub fn option(self) -> &'static str {
        match self {
            Self::Fatbin => "-fatbin",
            Self::Ptx => "-ptx",
            Self::Cubin => "-cubin",
            Self::Object => "-c",
        }
    }
}

/// Which signatures are read from the sources, for the bindings.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub enum Signatures {
    None,
    Kernels,
    HostFunctions,
}

/// Where a module's results go.
#[derive(Clone, Debug)]
pub struct Destination {
    /// The folder for each source's result, and for what a link step needs.
    pub folder: PathBuf,
    /// The module's single result, where the user named it.
    pub file: Option<PathBuf>,
    /// The Rust file, if one is wanted.
    pub bindings: Option<PathBuf>,
    /// The static library's name, without `lib` and `.a`.
    pub library: String,
    /// Whether rustc will link the library, so that a link line is needed.
    pub is_linked_by_rustc: bool,
}

#[derive(Debug)]
pub struct Source {
    /// The path as nvcc is given it.
    pub path: String,
    /// A Rust name that no other source of the module has.
    pub name: String,
    pub language: Language,
    /// Everything but the architectures, the action, the input and the outputs.
    pub flags: Flags,
    pub output: PathBuf,
    /// The C++ that instantiates the templates which `instances` names. It is compiled after the source's own text.
    pub instances: String,
}

/// The step that joins the sources' device code.
#[derive(Debug)]
pub struct DeviceLink {
    pub flags: Flags,
    pub output: PathBuf,
}

#[derive(Debug)]
pub struct Plan {
    /// Tells the module from all others in a program.
    pub name: String,
    pub recipe: Recipe,
    pub architectures: Architectures,
    pub gencode: Vec<String>,
    pub sources: Vec<Source>,
    pub device_link: Option<DeviceLink>,
    pub archive: Option<PathBuf>,
    /// Whether other crates' device links get each source's fatbin.
    pub is_exported: bool,
}

pub struct Planner<'a> {
    pub root: &'a Path,
    pub target: &'a Target,
    pub profile: &'a Profile,
}

impl Planner<'_> {
    pub fn plan(
        &self,
        common: &Common,
        recipe: Recipe,
        files: &[PathBuf],
        selected: &Architectures,
        destination: &Destination,
    ) -> Result<Plan> {
        let architectures = built_for(&recipe, selected)?;
        let is_linked = recipe.linking != DeviceLinking::None;
        let extension = match recipe.format {
            Format::Fatbin => "fatbin",
            Format::Ptx => "ptx",
            Format::Cubin => "cubin",
            Format::Object if self.target.is_msvc() => "obj",
            Format::Object => "o",
        };
        let output = |name: &str, is_final: bool| match &destination.file {
            Some(file) if is_final => file.clone(),
            _ => destination.folder.join(format!("{name}.{extension}")),
        };

        let is_all_cuda = common.flags.value(Opt::Language) == Some("cu");
        let mut sources = Vec::new();
        for (path, name) in files.iter().zip(unique_names(files)) {
            let language = if is_all_cuda { Language::Cuda } else { language(path, recipe.format)? };
            let flags = self.source_flags(common, &recipe, language);
            let output = output(&name, recipe.format != Format::Object && !is_linked);
            let path = quoting::input(path, self.root)?;
            sources.push(Source { path, name, language, flags, output, instances: String::new() });
        }
        let has_device_code = sources.iter().any(|source| source.language == Language::Cuda);
        let device_link = (is_linked && has_device_code).then(|| DeviceLink {
            flags: self.device_link_flags(common, &recipe, &architectures),
            // No source's name has a hyphen.
            output: output("device-link", recipe.format == Format::Fatbin),
        });
        let archive = (recipe.format == Format::Object).then(|| {
            let in_folder = || destination.folder.join(self.target.archive_name(&destination.library));
            destination.file.clone().unwrap_or_else(in_folder)
        });
        // Other crates' device links may need the PTX that this module's own does not.
        let is_exported = is_linked && common.export;
        let compiled_for = if is_exported { selected } else { &architectures };
        let gencode = arguments::gencode_list(&recipe, compiled_for);
        Ok(Plan {
            name: destination.library.clone(),
            recipe,
            architectures,
            gencode,
            sources,
            device_link,
            archive,
            is_exported,
        })
    }
}

/// Those of the selected architectures that a recipe can build.
fn built_for(recipe: &Recipe, selected: &Architectures) -> Result<Architectures> {
    if recipe.format == Format::Ptx {
        return Ok(selected.lowest_as_ptx());
    }
    if recipe.linking == DeviceLinking::None {
        return Ok(selected.clone());
    }
    let linked = selected.without_ptx().ok_or_else(|| {
        let summary =
            format!("a device link (`rdc`, `lto`) gives machine code only, but only PTX is selected: {selected}");
        Error::new(ErrorKind::Architecture, summary)
            .fix(format!("select machine code, as in CUDAGEN_ARCH={}", selected.lowest()))
    })?;
    // An object keeps its own PTX, which the driver links again for a later GPU. A linked fatbin has no place for that.
    Ok(if recipe.format == Format::Object { selected.clone() } else { linked })
}

fn language(path: &Path, format: Format) -> Result<Language> {
    match Language::of(path) {
        Some(language) if language == Language::Cuda || format == Format::Object => Ok(language),
        Some(_) => {
            let kind = if format == Format::Ptx { "ptx" } else { "fatbin" };
            Err(Error::new(
                ErrorKind::Input,
                format!("{} is host code, which a {kind} module cannot hold", path.display()),
            )
            .fix("set `kind = \"static\"`; or, if it is CUDA under another ending, add `flags = [\"-x\", \"cu\"]`"))
        }
        None => {
            Err(Error::new(ErrorKind::Input, format!("{} is not a .cu, .cpp, .cc, .cxx or .c file", path.display()))
                .fix("leave it out of the sources; headers are found and watched without being listed"))
        }
    }
}
