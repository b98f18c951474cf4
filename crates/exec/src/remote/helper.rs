//! Finds the program that has the network's clients, starts it, and matches its replies with their requests.

use super::protocol::{self, CHECK, GREETING, Reply, Request, Role, SUBCOMMAND};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, locked, process};
use std::collections::HashMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

const NAME: &str = "cargo-cudagen";
const HAS_ENDED: &str = "its helper has ended";

/// A running helper, which is killed when this is dropped.
pub(super) struct Helper {
    child: Child,
    input: Mutex<ChildStdin>,
    open: Arc<Mutex<OpenRequests>>,
}

#[derive(Default)]
struct OpenRequests {
    last_number: u64,
    senders: HashMap<u64, Sender<Reply>>,
    /// Why no further request will be answered.
    end: Option<String>,
}

/// A reply that may not have come yet.
pub(super) struct Promised(Receiver<Reply>);

fn unusable(summary: String) -> Error {
    let install = process::install_command("remote");
    Error::new(ErrorKind::Config, summary)
        .fix(format!("run `{install}`, or unset CUDAGEN_REMOTE_CACHE and CUDAGEN_REMOTE_EXECUTOR"))
}

/// The command itself, or else the one that Cargo would run for `cargo cudagen`.
pub(super) fn find(env: &Environment) -> Result<PathBuf> {
    let own = std::env::current_exe().ok().filter(|path| path.file_stem().is_some_and(|name| name == NAME));
    if let Some(named) = env.unwatched("CUDAGEN_EXECUTABLE").filter(|_| own.is_none()) {
        return env.which(&named).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("CUDAGEN_EXECUTABLE names {named}, which is no program"))
                .fix(format!("point it at {NAME}, or unset it"))
        });
    }
    let installed = || env.which(Path::new(&env.unwatched("CARGO_HOME")?).join("bin").join(NAME));
    own.or_else(|| env.which(NAME)).or_else(installed).ok_or_else(|| {
        unusable(format!("a shared cache or an executor needs the program {NAME}, which is not on PATH"))
    })
}

/// Fails if the program is no helper that this build can talk to, or if it finds its settings wrong.
pub(super) fn check(env: &Environment, program: &Path) -> Result<()> {
    let answer = process::capture(env.command(program).args([SUBCOMMAND, CHECK]))?.stdout;
    let Some(complaint) = answer.strip_prefix(GREETING) else {
        let fault = if answer.is_empty() { "lacks the feature `remote`" } else { "is of another version" };
        return Err(unusable(format!(
            "a shared cache or an executor needs a helper, but {} {fault}",
            program.display()
        )));
    };
    match complaint.trim_end().split_once('\n') {
        Some((summary, fix)) => Err(Error::new(ErrorKind::Config, summary).fix(fix)),
        None => Ok(()),
    }
}

impl Helper {
    pub fn start(env: &Environment, program: &Path, role: Role) -> Result<Self> {
        let mut command = env.command(program);
        command.args([SUBCOMMAND, role.name()]).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // A Ctrl-C that reached the helper first would look like a fault of the server's.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(|error| process::not_started(&command, error))?;
        let (Some(input), Some(output)) = (child.stdin.take(), child.stdout.take()) else {
            return Err(Error::new(ErrorKind::Internal, format!("{} has no pipes", files::name(program))));
        };
        let open = Arc::new(Mutex::new(OpenRequests::default()));
        let for_reader = open.clone();
        std::thread::spawn(move || {
            let reason = deliver_replies(output, &for_reader);
            let mut open = locked(&for_reader);
            for (_, sender) in open.senders.drain() {
                let _ = sender.send(Reply::Down(reason.clone()));
            }
            open.end = Some(reason);
        });
        Ok(Self { child, input: Mutex::new(input), open })
    }

    pub fn send(&self, request: &Request) -> Promised {
        let (sender, receiver) = channel();
        let mut open = locked(&self.open);
        if let Some(reason) = &open.end {
            let _ = sender.send(Reply::Down(reason.clone()));
            return Promised(receiver);
        }
        open.last_number += 1;
        let number = open.last_number;
        open.senders.insert(number, sender);
        drop(open);
        // This fails only once the helper has ended, which its reader notices too.
        let _ = locked(&self.input).write_all(&protocol::frame(number, request));
        Promised(receiver)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Returns why no more replies will come.
fn deliver_replies(mut output: ChildStdout, open: &Mutex<OpenRequests>) -> String {
    let mut greeting = [0; GREETING.len()];
    if output.read_exact(&mut greeting).is_err() || greeting != GREETING.as_bytes() {
        return HAS_ENDED.into();
    }
    loop {
        match protocol::read_frame(&mut output) {
            Ok((_, Reply::Down(reason))) => return reason,
            Ok((number, reply)) => drop(locked(open).senders.remove(&number).map(|sender| sender.send(reply))),
            Err(_) => return HAS_ENDED.into(),
        }
    }
}

impl Promised {
    /// The helper has a deadline for each request, so this ends.
    pub fn wait(self) -> Reply {
        self.0.recv().unwrap_or_else(|_| Reply::Down(HAS_ENDED.into()))
    }

    pub fn poll(&self) -> Option<Reply> {
        self.0.try_recv().ok()
    }
}
