//! buildbox-casd: a store, an action cache and an executor in one process.

use super::{Process, free_port};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::process::Command;

/// All that a sandboxed action sees of this machine.
const GLIBC: &[&str] = &["libc.so.6", "libm.so.6", "libdl.so.2", "librt.so.1", "libpthread.so.0"];
const LOADER: &str = "/lib64/ld-linux-x86-64.so.2";

#[derive(Clone)]
pub enum Runner {
    /// An action sees its inputs, glibc and these folders, and so no CUDA and no compiler.
    Sandbox(Vec<PathBuf>),
    /// The program `buildbox-run-hosttools`, for a machine that allows no sandbox.
    Plain(PathBuf),
}

pub struct Casd {
    process: Option<Process>,
    command: Command,
    pub port: u16,
    pub folder: tempfile::TempDir,
}

impl Casd {
    /// `programs` is the folder of buildbox's programs, and `launcher` goes in front of casd, as `taskset` does.
    pub fn start(programs: &Path, runner: &Runner, jobs: usize, launcher: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_port()?;
        let mut command = Command::new("env");
        command.args(launcher).arg(programs.join("buildbox-casd")).arg(format!("--bind=127.0.0.1:{port}"));
        command.arg(format!("--jobs={jobs}")).args(["--reserved=0", "--runner-arg=--staging-mode=copy-or-link"]);
        match runner {
            Runner::Plain(program) => _ = command.arg(format!("--buildbox-run={}", program.display())),
            Runner::Sandbox(folders) => {
                let libraries = GLIBC.iter().map(|name| Path::new("/lib/x86_64-linux-gnu").join(name));
                for path in libraries.chain([LOADER.into()]).chain(folders.iter().cloned()) {
                    command.arg(format!("--runner-arg=--ro-bind-mount={0}:{0}", path.display()));
                }
                command.arg(format!("--buildbox-run={}", programs.join("buildbox-run").display()));
            }
        }
        command.arg(folder.path().join("store"));
        let mut casd = Self { process: None, command, port, folder };
        casd.restart()?;
        Ok(casd)
    }

    pub fn address(&self) -> String {
        format!("grpc://127.0.0.1:{}", self.port)
    }

    /// The folder in which each blob is a file.
    pub fn blobs(&self) -> PathBuf {
        self.folder.path().join("store/cas/objects")
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// It keeps its port and its files.
    pub fn restart(&mut self) -> Result<()> {
        self.kill();
        self.process = Some(Process::start(&mut self.command, &self.folder.path().join("log"))?.listening(self.port)?);
        Ok(())
    }
}
