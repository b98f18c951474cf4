//! Drives a CMake project for Cargo. CMake itself says what to build, watch, bind and link.

mod architectures;
mod build_tool;
mod cache_file;
mod configuration;
mod configure;
mod defines;
mod dependencies;
mod fetching;
mod file_api;
mod find_cuda;
mod freshness;
mod given_file;
mod inputs;
mod launching;
mod link;
mod lookups;
mod mentions;
mod options;
mod preset;
mod program;
mod progress;
mod reply;
mod saved;
mod sources;
pub mod text;
pub mod toolchain;
mod trace;
mod untracked;
mod update;
mod variables;

pub use launching::{Serve, ServedBuild};
pub use lookups::{Lookups, Probe};
pub use program::Program;
pub use sources::CompiledSource;

use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::arch::Architectures;
use cudagen_config::download::Network;
use cudagen_config::plan::{Profile, Strategy};
use cudagen_config::{CmakeProject, Common, HostLibrary};
use cudagen_link::entries::Entries;
use cudagen_nvcc::Nvcc;
use launching::Launching;
use std::collections::BTreeSet;
use std::path::PathBuf;

pub struct Project<'a> {
    pub nvcc: Nvcc<'a>,
    pub architectures: Architectures,
    profile: &'a Profile,
    common: &'a Common,
    settings: Box<CmakeProject>,
    library: &'a HostLibrary,
    program: Program,
    launching: Launching,
    serve: Serve,
    network: Network,
    source: PathBuf,
    /// The folder of the build tree and of what goes with it. Nothing else writes there.
    folder: PathBuf,
}

/// What the user says about a project.
pub struct ProjectSettings<'a> {
    pub common: &'a Common,
    pub project: &'a CmakeProject,
    pub library: &'a HostLibrary,
}

/// What is known of a project that is configured and not built.
pub struct Configured {
    /// The `-I` and `-D` options that the users of the targets get.
    pub options: Vec<String>,
    pub sources: Vec<CompiledSource>,
}

/// What a project's build gave.
pub struct Built {
    pub entries: Entries,
    /// The libraries that hold device code.
    pub code: Vec<PathBuf>,
    /// What the targets were really built for.
    pub architectures: Architectures,
    /// The project's files that no step of the build read. CMake may still have done so while it configured.
    pub unread: BTreeSet<PathBuf>,
    /// The `-I` and `-D` options that the users of the targets get.
    pub options: Vec<String>,
    pub sources: Vec<CompiledSource>,
}

impl<'a> Project<'a> {
    pub fn new(
        nvcc: Nvcc<'a>,
        profile: &'a Profile,
        settings: ProjectSettings<'a>,
        architectures: Architectures,
        strategy: Strategy,
        serve: Serve,
        folder: PathBuf,
    ) -> Result<Self> {
        let ProjectSettings { common, project: settings, library } = settings;
        let dir = settings
            .dir
            .as_ref()
            .ok_or_else(|| Error::new(ErrorKind::Config, "no CMake project is named").fix("add `dir = \"FOLDER\"`"))?;
        let source = files::tidy(&nvcc.root().join(dir));
        if !source.join("CMakeLists.txt").is_file() {
            return Err(Error::new(ErrorKind::Input, format!("{} has no CMakeLists.txt", source.display()))
                .fix("check `dir`; if the folder is a git submodule, run `git submodule update --init`"));
        }
        #[cfg(windows)]
        if !cudagen_base::windows::is_in_code_page(&folder.to_string_lossy()) {
            // CMake tries nvcc there under the folder's long name.
            let summary =
                format!("nvcc cannot work in {}, whose name this machine's code page lacks", folder.display());
            return Err(
                Error::new(ErrorKind::Input, summary).fix("set CARGO_TARGET_DIR to a folder with an ASCII name")
            );
        }
        let program = Program::find(nvcc.executor.env, &nvcc.toolchain.target, settings.generator.as_deref())?;
        program.refuse_visual_studio_without_cuda(&nvcc.toolchain.toolkit)?;
        let settings = Box::new(preset::apply(nvcc.executor.env, &program, &source, settings)?);
        let launching = Launching::choose(&nvcc, &settings, strategy, &source);
        let network = Network::read(nvcc.executor.env)?;
        Ok(Self {
            nvcc,
            architectures,
            profile,
            common,
            settings,
            library,
            program,
            launching,
            serve,
            network,
            source,
            folder,
        })
    }

    pub fn build_dir(&self) -> PathBuf {
        self.folder.join("build")
    }

    /// Configures the project without building it.
    ///
    /// What each source includes is then unknown, unless an earlier build is still up to date.
    pub fn describe(&self) -> Result<Configured> {
        let description = self.update(None)?.description;
        let sources = description.targets.into_iter().flat_map(|target| target.compiled).collect();
        Ok(Configured { options: description.options, sources })
    }

    /// Builds the targets. `identity` is text that no other module of the program has.
    pub fn build(&self, identity: &str) -> Result<Built> {
        let state = self.update(Some(identity))?;
        let is_read = |file: &&PathBuf| {
            state.is_built_from(file)
                || state.description.cmake_files.contains(file)
                || preset::may_read(&self.settings, file)
        };
        let unread = state.files.keys().filter(|file| !is_read(file)).cloned().into_set();
        let description = state.description;
        let architectures = self.built_for(&description);
        let entries = self.link(&description)?;
        if !description.left_out.is_empty() {
            let flags = description.left_out.join(" ");
            let text = format_args!("rustc's link does not get these flags for the project's own programs: {flags}");
            self.nvcc.messages().explain(&files::name(&self.source), text);
        }
        let with_cuda = description.targets.iter().filter(|target| target.cuda_arguments.is_some());
        let mut code: Vec<_> = with_cuda.flat_map(|target| target.artifacts.clone()).collect();
        code.push(self.folder.join(link::DEVICE_LINK_ARCHIVE));
        code.retain(|path| path.is_file());
        let sources = description.targets.into_iter().flat_map(|target| target.compiled).collect();
        Ok(Built { entries, code, architectures, unread, options: description.options, sources })
    }
}
