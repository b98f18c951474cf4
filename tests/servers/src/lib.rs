//! Starts real caches and executors on the loopback address. Each has its own ports and folder, and ends when dropped.
//!
//! `cargo xtask test` installs the programs.
#![cfg(unix)]

mod buildgrid;
mod casd;
mod minio;
mod nginx;

pub use buildgrid::BuildGrid;
pub use casd::{Casd, Runner};
pub use minio::Minio;
pub use nginx::Nginx;

use anyhow::{Context, Result, bail, ensure};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// The password and the token that every server here expects.
pub const SECRET: &str = "only-for-tests";

/// A server, with whatever it starts.
struct Process {
    child: Child,
    log: PathBuf,
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

fn succeed(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("{command:?} did not start"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}

impl Process {
    fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = std::fs::File::create(log)?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
        Ok(Self { child: command.spawn().with_context(|| format!("{command:?} did not start"))?, log: log.to_owned() })
    }

    fn until(mut self, is_ready: impl Fn() -> bool) -> Result<Self> {
        let began = Instant::now();
        while !is_ready() {
            if self.child.try_wait()?.is_some() || began.elapsed() > Duration::from_secs(120) {
                bail!("a server did not come up:\n{}", std::fs::read_to_string(&self.log)?);
            }
            std::thread::sleep(Duration::from_millis(20));
        }
        Ok(self)
    }

    fn listening(self, port: u16) -> Result<Self> {
        self.until(|| TcpStream::connect(("127.0.0.1", port)).is_ok())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = Command::new("sh").args(["-c", "kill -KILL -$0", &self.child.id().to_string()]).output();
        let _ = self.child.wait();
    }
}
