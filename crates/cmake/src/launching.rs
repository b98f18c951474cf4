//! Puts a launcher in front of a project's compilers: cudagen's own, or the user's wrapper.

use super::given_file::GivenFile;
use super::{Project, text};
use cudagen_base::codec::Bytes;
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::process::Finished;
use cudagen_base::text::join;
use cudagen_config::plan::Strategy;
use cudagen_config::{CmakeProject, variables};
use cudagen_exec::{Action, Tool, child};
use cudagen_nvcc::Nvcc;
use std::path::{Path, PathBuf};
use std::process::Command;

const HOOK: &str = include_str!("../scripts/launcher.cmake");
const CLIENT: &str = include_str!("../scripts/launcher.sh");
const CLIENT_SOURCE: &str = include_str!("../runtime/launcher.rs");
const CLIENT_PROGRAM: &str = "launcher.exe";

/// How the compilers are started, for the targets that have no launcher of their own.
#[derive(Hash)]
pub(crate) enum Launching {
    Direct,
    /// Through `CUDAGEN_WRAPPER`.
    Wrapped(Vec<String>),
    /// Through a script that hands each command to this process.
    Served {
        strategy: Strategy,
        base_dirs: Vec<PathBuf>,
    },
}

/// Runs a build tool, and serves the commands that its launcher hands over.
pub type Serve = fn(&ServedBuild, &mut Command) -> Result<Finished>;

pub struct ServedBuild<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub strategy: Strategy,
    pub base_dirs: &'a [PathBuf],
    /// Whether no target keeps a launcher of its own.
    pub is_every_target_served: bool,
    /// Text that no other module of the program has.
    pub library: &'a str,
    /// The build tool's number of jobs, unless it takes tokens from the jobserver.
    pub reserved_jobs: Option<usize>,
    pub source: &'a Path,
    /// The module's own folder.
    pub folder: &'a Path,
    /// CMake may have been given a copy of the toolkit in that folder, whose path would spoil every key.
    pub nvcc_in_copy: PathBuf,
}

impl Launching {
    pub fn choose(nvcc: &Nvcc, settings: &CmakeProject, strategy: Strategy, source: &Path) -> Self {
        if let Some(command) = nvcc.executor.wrapper_for_build_tool() {
            return Self::Wrapped(command);
        }
        let reason = if settings.is_uncached {
            "the module sets `cache = false`"
        } else if !cfg!(any(target_os = "linux", windows)) {
            "that works only on Linux and Windows"
        } else {
            return Self::Served { strategy, base_dirs: variables::base_dirs(nvcc.executor.env) };
        };
        nvcc.executor.fall_back(&files::name(source), format_args!("its objects are not cached, because {reason}"));
        Self::Direct
    }
}

impl Project<'_> {
    /// The files that set the launcher up. They go into `folder`, beside `probe.cmake`.
    pub(crate) fn launcher_files(&self, folder: &Path) -> Vec<GivenFile> {
        let mut files = Vec::new();
        let command = match &self.launching {
            Launching::Direct => return files,
            Launching::Wrapped(command) => command.clone(),
            Launching::Served { .. } if cfg!(windows) => vec![text::path(&folder.join(CLIENT_PROGRAM))],
            Launching::Served { .. } => {
                let client = folder.join("launcher.sh");
                files.push(GivenFile::new(client.clone(), CLIENT));
                vec!["/bin/sh".into(), text::path(&client)]
            }
        };
        let list = join(command.iter().map(|word| text::argument(word)), " ");
        let is_for_cuda_alone = cfg!(windows) && matches!(self.launching, Launching::Served { .. });
        let languages = if is_for_cuda_alone { "CUDA" } else { "C CXX CUDA" };
        let code = format!(
            "set_property(GLOBAL PROPERTY CUDAGEN_LAUNCHER {list})\n\
             set_property(GLOBAL PROPERTY CUDAGEN_LAUNCHED {languages})\n{HOOK}"
        );
        files.push(GivenFile::new(folder.join("launcher.cmake"), code));
        files
    }

    /// Windows has no shell that could hand a command on as it is, but every build has rustc.
    fn write_client_program(&self) -> Result<()> {
        let executor = self.nvcc.executor;
        let rustc = Tool::simple(executor.env.raw("RUSTC").unwrap_or("rustc".as_ref()));
        let action = Action::new(&rustc).args(["--edition=2024", "--cap-lints=allow", "-Cstrip=symbols"]);
        let action = action.input("launcher.rs", CLIENT_SOURCE.as_bytes()).output("-o", CLIENT_PROGRAM);
        let compile = || executor.run_quick(&action, "rustc could not compile the compilers' launcher");
        let Bytes(program) = executor.cache.memoize(&action, || compile()?.bytes(CLIENT_PROGRAM).map(Bytes))?;
        files::write(&self.folder.join("cudagen").join(CLIENT_PROGRAM), program)
    }

    /// Runs `cmake --build`. `reserved` is its number of jobs, unless it takes tokens from the jobserver.
    pub(crate) fn run_build_tool(
        &self,
        command: &mut Command,
        reserved: Option<usize>,
        library: &str,
    ) -> Result<Finished> {
        let own = files::read_text(&self.build_dir().join("cudagen-launchers.txt")).unwrap_or_default();
        for launcher in own.lines().into_set() {
            let reason = format_args!("some targets keep their own launcher, `{launcher}`, and go without cudagen's");
            self.nvcc.executor.fall_back(&files::name(&self.source), reason);
        }
        match &self.launching {
            Launching::Direct => {}
            Launching::Wrapped(_) => self.nvcc.executor.start_wrapper(),
            Launching::Served { strategy, base_dirs } => {
                if cfg!(windows) {
                    self.write_client_program()?;
                }
                let build = ServedBuild {
                    nvcc: &self.nvcc,
                    strategy: *strategy,
                    base_dirs,
                    is_every_target_served: own.is_empty(),
                    library,
                    reserved_jobs: reserved,
                    source: &self.source,
                    folder: &self.folder,
                    nvcc_in_copy: self.folder.join("cudagen/toolkit/bin/nvcc"),
                };
                return (self.serve)(&build, command);
            }
        }
        child::run_build_tool(command)
    }
}
