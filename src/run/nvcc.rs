//! nvcc, set up for one module.

use super::store::Key;
use crate::detect::{HostCompiler, wheel};
use crate::error::{Error, Result};
use crate::plan::flags::values_of;
use crate::session::Session;
use crate::{files, process};
use std::path::{Path, PathBuf};
use std::process::Command;

/// What nvcc and host compilers read from the environment.
const VARIABLES: &[&str] = &[
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SOURCE_DATE_EPOCH",
    "CL",
    "_CL_",
];

pub(crate) struct Nvcc<'a> {
    pub session: &'a Session<'a>,
    pub host: HostCompiler,
    /// Covers the tools, the environment and any files that flags name.
    identity: Key,
    /// The user's nvcc flags, with those from the environment.
    pub all_flags: Vec<String>,
    /// The user's include path, however it was given.
    pub search_path: Vec<PathBuf>,
}

/// A folder for one job's files, gone when dropped. nvcc's own names can clash between jobs.
pub(crate) struct Scratch {
    folder: tempfile::TempDir,
    /// The folder as nvcc is told it.
    pub argument: String,
}

impl Scratch {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn argument(&self, name: &str) -> String {
        format!("{}/{name}", self.argument)
    }
}

impl<'a> Nvcc<'a> {
    pub fn new(session: &'a Session<'a>, include: &[PathBuf], user_flags: &[String]) -> Result<Self> {
        let (env, machine) = (session.env, &session.machine);
        let host = HostCompiler::detect(env, &machine.target, &machine.toolkit, user_flags)?;
        session.report.watch(host.path());

        let flags = [&env.words("NVCC_PREPEND_FLAGS")?, user_flags, &env.words("NVCC_APPEND_FLAGS")?].concat();
        let variables = VARIABLES.iter().map(|name| env.get(name).unwrap_or_default());
        let mut identity = Key::new("nvcc").with(machine.toolkit.identity()).with(host.identity()).with_all(variables);
        for path in files_named_in(&flags, &session.root) {
            identity = identity.with(files::read(&path)?);
            session.report.watch(&path);
        }

        let in_flags = [values_of(&flags, "-I", "--include-path"), values_of(&flags, "-isystem", "--system-include")];
        let in_variables =
            ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().filter_map(|name| env.get(name));
        let mut search_path = include.to_vec();
        search_path.extend(in_flags.concat().into_iter().map(PathBuf::from));
        search_path.extend(in_variables.flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>()));
        Ok(Self { session, host, identity, all_flags: flags, search_path })
    }

    pub fn key(&self, step: &str) -> Key {
        self.identity.with(step)
    }

    pub fn scratch(&self) -> Result<Scratch> {
        let folder = files::temporary_dir(&self.session.scratch)?;
        let argument = files::relative(folder.path(), &self.session.root).to_string_lossy().into_owned();
        Ok(Scratch { folder, argument })
    }

    /// Runs in the project's folder, so that messages and `__FILE__` hold the user's short paths.
    pub fn command(&self, scratch: &Scratch) -> Command {
        self.command_with(self.session.machine.toolkit.nvcc(), scratch)
    }

    /// As [`Self::command`], with all that linking needs even where the toolkit is a bare wheel.
    pub fn link_command(&self, scratch: &Scratch) -> Result<Command> {
        Ok(self.command_with(&wheel::complete_nvcc(&self.session.machine.toolkit, &scratch.path("toolkit"))?, scratch))
    }

    fn command_with(&self, nvcc: &Path, scratch: &Scratch) -> Command {
        let toolkit = &self.session.machine.toolkit;
        let mut command = self.session.env.command(nvcc);
        command.current_dir(&self.session.root).envs(self.host.variables.iter().cloned());
        command.env(if cfg!(windows) { "TEMP" } else { "TMPDIR" }, &scratch.argument);
        command.args(&toolkit.arguments);
        if !self.host.named_in_flags {
            command.arg("-ccbin").arg(self.host.path());
        }
        command
    }

    /// Runs a command, and gives nvcc's warnings.
    pub fn run(&self, command: &mut Command, what: &str) -> Result<String> {
        let finished = process::capture(command)?;
        let words = finished.words();
        if finished.status.success() {
            return Ok(words);
        }
        let killed = finished.was_killed();
        let error = finished.into_error(what, command);
        Err(if killed { error } else { self.explain(error, &words) })
    }

    /// Adds the fix for failures whose cause lies outside the line that nvcc points at.
    fn explain(&self, error: Error, words: &str) -> Error {
        let version = self.session.machine.toolkit.version();
        let says = |texts: &[&str]| texts.iter().any(|text| words.contains(text));
        if says(&["exception specification is incompatible"]) && says(&["mathcalls.h"]) {
            error.fix(format!(
                "the maths headers of CUDA {version} clash with this machine's glibc; glibc 2.41 needs CUDA 13.0 and \
                 glibc 2.42 needs CUDA 13.2 (`cargo cudagen toolkit install 13.2`)"
            ))
        } else if says(&["Unresolved extern function"]) {
            error.fix("to call a __device__ function in another file, set `rdc = true`")
        } else if says(&["requires separate compilation mode"]) {
            error.fix("to launch a kernel from a kernel, set `rdc = true`")
        } else if says(&["not supported on .target", "requires .target"]) {
            error.fix("say which architectures this code needs, as in `requires = \">=80\"` or `requires = \"90a\"`")
        } else if says(&["No such file or directory\n"]) && says(&["#include"]) {
            error.fix(
                "add the header's folder to `include`; for a library's header, as of cuBLAS, install the library \
                       (`cargo cudagen toolkit install --with cublas`)",
            )
        } else {
            error
        }
    }
}

/// Option files, device libraries and the like, which no dependency file lists.
fn files_named_in(flags: &[String], root: &Path) -> Vec<PathBuf> {
    let compilers = values_of(flags, "-ccbin", "--compiler-bindir");
    let words = flags.iter().flat_map(|flag| flag.split(['=', ',', '@']));
    let words = words.filter(|word| !compilers.iter().any(|compiler| compiler == word));
    let (folders, libraries) = (values_of(flags, "-L", "--library-path"), values_of(flags, "-l", "--library"));
    let archives = folders
        .iter()
        .flat_map(|folder| libraries.iter().map(move |name| root.join(folder).join(format!("lib{name}.a"))));
    words.map(|word| root.join(word)).chain(archives).filter(|path| path.is_file()).collect()
}
