//! Serves the commands that `launcher.sh` hands over while a build tool runs.
//!
//! A client makes a FIFO that is named after its process number, and writes that number to the FIFO `requests`.
//! The server holds the client's FIFO open until it answers, so the client notices when the server dies.

use super::{Launcher, Policy};
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_exec::child;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};

const PASSED_ON: &str = "run\n";

pub struct Server {
    folder: tempfile::TempDir,
    requests: File,
    /// The path of `requests` among this process's open files, by which a client tells that the server lives.
    sign_of_life: PathBuf,
}

impl Server {
    /// `parent` is a folder that nothing else uses. What a killed build left there is removed.
    pub fn open(parent: &Path) -> Result<Self> {
        files::remove_dir(parent)?;
        let folder = files::temporary_dir(parent)?;
        let path = folder.path().join("requests");
        let requests = make_fifo(&path).map_err(|error| files::failed("make the FIFO", &path, error))?;
        let sign_of_life = PathBuf::from(format!("/proc/{}/fd/{}", std::process::id(), requests.as_raw_fd()));
        sign_of_life.metadata().map_err(|error| files::failed("read", &sign_of_life, error))?;
        Ok(Self { folder, requests, sign_of_life })
    }

    /// The variables that lead a client here.
    pub fn variables(&self) -> [(&str, &Path); 2] {
        [("CUDAGEN_SERVER", &self.sign_of_life), ("CUDAGEN_SERVER_FOLDER", self.folder.path())]
    }

    /// Answers each request on a thread of its own, until `build` has returned.
    pub fn serve<R>(&self, launcher: &Launcher, policy: &Policy, build: impl FnOnce() -> R) -> R {
        std::thread::scope(|scope| {
            scope.spawn(move || {
                let lines = BufReader::new(&self.requests).lines().map_while(io::Result::ok);
                for client in lines.take_while(|line| line != "end").filter_map(|line| line.parse().ok()) {
                    scope.spawn(move || self.answer(launcher, policy, client));
                }
            });
            let outcome = panic::catch_unwind(AssertUnwindSafe(build));
            let _ = (&self.requests).write_all(b"end\n");
            outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }

    fn answer(&self, launcher: &Launcher, policy: &Policy, client: u32) {
        let path = self.folder.path().join(client.to_string());
        let reply = File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path);
        // ENXIO says that the client has died. After any other error, such as too many open files, it still waits.
        let _ = match &reply {
            Err(error) if error.raw_os_error() != Some(libc::ENXIO) => {
                launcher.executor.fall_back("a command", format_args!("passed on, because of this: {error}"));
                std::fs::rename(&path, path.with_extension("refused"))
            }
            _ => std::fs::remove_file(&path),
        };
        let Ok(reply) = reply else { return };
        let jobs = &launcher.executor.jobs;
        jobs.for_build_tool(|| {
            let command = read_client(client).map_err(|error| launcher.pass_on("a command", error.into())).ok();
            // The first two words are the shell and its script.
            let printed = command.and_then(|(env, words)| launcher.serve(&env, policy, words.get(2..)?));
            let answer = match printed {
                Some(printed) if printed.is_empty() => "done\n",
                Some(printed) if files::write(&path.with_extension("printed"), &printed).is_ok() => "printed\n",
                _ => PASSED_ON,
            };
            let send = || _ = { reply }.write_all(answer.as_bytes());
            if answer != PASSED_ON {
                return send();
            }
            // The client becomes the compiler. It needs a core, since a build tool that feeds workers has more jobs than those.
            jobs.with_core(|| {
                send();
                child::wait_for_end(client);
            });
        });
    }
}

fn make_fifo(path: &Path) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the pointer is to a live string that ends in a zero.
    if unsafe { libc::mkfifo(name.as_ptr(), 0o600) } != 0 {
        return Err(io::Error::last_os_error());
    }
    File::options().read(true).write(true).open(path)
}

/// A process's folder and variables, and the words of its command.
fn read_client(client: u32) -> Result<(Environment, Vec<OsString>)> {
    let process = PathBuf::from(format!("/proc/{client}"));
    let list = |name| -> Result<Vec<OsString>> {
        let bytes = files::read(&process.join(name))?;
        let items = bytes.strip_suffix(&[0]).unwrap_or(&bytes).split(|byte| *byte == 0);
        Ok(items.map(|item| OsStr::from_bytes(item).to_owned()).collect())
    };
    let link = process.join("cwd");
    let folder = link.read_link().map_err(|error| files::failed("read", &link, error))?;
    let entries = list("environ")?;
    let variables = entries.iter().filter_map(|entry| {
        let mut parts = entry.as_bytes().splitn(2, |byte| *byte == b'=').map(OsStr::from_bytes);
        parts.next().zip(parts.next())
    });
    Ok((Environment::new(variables, folder), list("cmdline")?))
}
