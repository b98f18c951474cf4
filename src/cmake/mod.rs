//! Drives a CMake project for Cargo. CMake itself says what to build, watch, bind and link.

mod configure;
mod dependencies;
mod freshness;
mod link;
mod program;
mod reply;
pub(crate) mod text;
pub(crate) mod toolchain;
mod update;

pub(crate) use program::Program;

use crate::arch::Architectures;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::text::join;
use crate::config::flags::Flags;
use crate::config::{CmakeProject, Common, HostLibrary};
use crate::link::Directive;
use crate::nvcc::Nvcc;
use crate::plan::Profile;
use reply::Description;
use std::collections::BTreeSet;
use std::path::PathBuf;

pub(crate) struct Project<'a> {
    pub nvcc: Nvcc<'a>,
    pub architectures: Architectures,
    profile: &'a Profile,
    common: &'a Common,
    settings: &'a CmakeProject,
    library: &'a HostLibrary,
    program: Program,
    source: PathBuf,
    /// The folder of the build tree and of what goes with it. Nothing else writes there.
    folder: PathBuf,
}

/// What a project's build gave.
pub(crate) struct Built {
    pub directives: Vec<Directive>,
    /// The libraries that hold device code.
    pub code: Vec<PathBuf>,
    /// The `-I` and `-D` options that the users of the targets get.
    pub options: Vec<String>,
    /// The headers that C sources include.
    pub read_by_c: BTreeSet<PathBuf>,
}

impl<'a> Project<'a> {
    pub fn new(
        nvcc: Nvcc<'a>,
        profile: &'a Profile,
        (common, settings, library): (&'a Common, &'a CmakeProject, &'a HostLibrary),
        architectures: Architectures,
        folder: PathBuf,
    ) -> Result<Self> {
        let dir = settings
            .dir
            .as_ref()
            .ok_or_else(|| Error::new(ErrorKind::Config, "no CMake project is named").fix("add `dir = \"FOLDER\"`"))?;
        let source = files::tidy(&nvcc.root().join(dir));
        if !source.join("CMakeLists.txt").is_file() {
            return Err(Error::new(ErrorKind::Input, format!("{} has no CMakeLists.txt", source.display()))
                .fix("check `dir`; if the folder is a git submodule, run `git submodule update --init`"));
        }
        let program = Program::find(nvcc.executor.env, &nvcc.toolchain.target, settings.generator.as_deref())?;
        Ok(Self { nvcc, architectures, profile, common, settings, library, program, source, folder })
    }

    pub fn build_dir(&self) -> PathBuf {
        self.folder.join("build")
    }

    /// Builds the targets. `library` is a name that no other library of the program has.
    pub fn build(&self, library: &str) -> Result<Built> {
        let state = self.update()?;
        let description = state.description;
        self.warn_of_other_architectures(&description);
        let directives = self.link(&description, library)?;
        let with_cuda = description.targets.iter().filter(|target| target.cuda_arguments.is_some());
        let mut code: Vec<_> = with_cuda.flat_map(|target| target.artifacts.clone()).collect();
        code.push(self.folder.join(link::DEVICE_LINK_ARCHIVE));
        code.retain(|path| path.is_file());
        Ok(Built { directives, code, options: description.options, read_by_c: state.read_by_c })
    }

    fn warn_of_other_architectures(&self, description: &Description) {
        let ours = link::images(&Flags::nvcc(self.architectures.gencode()));
        let machine_code = |images: &BTreeSet<(String, _)>| {
            images.iter().map(|(form, arch)| (form == "compute", *arch)).collect::<BTreeSet<_>>()
        };
        for target in &description.targets {
            let Some(theirs) = target.cuda_flags().as_ref().map(link::images) else { continue };
            if machine_code(&theirs) != machine_code(&ours) {
                let theirs = join(theirs.iter().rev().map(|(form, arch)| format!("{form}_{arch}")), ", ");
                self.nvcc.messages().warn(format!(
                    "the CMake project chooses its own architectures for `{}` ({}) in place of {}; to share one choice, \
                     have it set CMAKE_CUDA_ARCHITECTURES only where that is not defined",
                    target.name,
                    if theirs.is_empty() { "nvcc's" } else { &theirs },
                    self.architectures
                ));
            }
        }
    }
}
