//! Serves the commands that `launcher.rs` hands over on Windows while a build tool runs.
//!
//! A request is the length of its text, and then these, each ended by a zero: the client's process number, its folder, its
//! variables, an empty item, and the command's words. The answer is [`DONE`] and the compiler's output, or else [`RUN`].

use super::{Launcher, Policy};
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_exec::channel::{self, Listener, Stream};
use cudagen_exec::child;
use std::ffi::OsString;
use std::io::{Read, Write};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

const DONE: &str = "d";
const RUN: &str = "r";

pub struct Server {
    listener: Listener,
    address: PathBuf,
}

struct Request {
    process: u32,
    env: Environment,
    words: Vec<OsString>,
}

impl Server {
    /// `name` stands for the pipe in an error.
    pub fn open(name: &Path) -> Result<Self> {
        let listener = Listener::open().map_err(|error| files::failed("open a pipe for", name, error))?;
        Ok(Self { address: listener.address(), listener })
    }

    /// The variables that lead a client here.
    pub fn variables(&self) -> [(&str, &Path); 1] {
        [("CUDAGEN_SERVER", &self.address)]
    }

    /// Answers each request on a thread of its own, until `build` has returned.
    pub fn serve<R>(&self, launcher: &Launcher, policy: &Policy, build: impl FnOnce() -> R) -> R {
        let has_ended = &AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while !has_ended.load(Ordering::SeqCst) {
                    if let Ok(stream) = self.listener.accept() {
                        scope.spawn(move || answer(launcher, policy, stream));
                    }
                }
            });
            let outcome = panic::catch_unwind(AssertUnwindSafe(build));
            has_ended.store(true, Ordering::SeqCst);
            // This wakes the thread that waits for clients.
            drop(channel::connect(&self.address));
            outcome.unwrap_or_else(|panic| panic::resume_unwind(panic))
        })
    }
}

fn answer(launcher: &Launcher, policy: &Policy, mut stream: Stream) -> Option<()> {
    let Request { process, env, words } = receive(&stream)?;
    let jobs = &launcher.executor.jobs;
    jobs.for_build_tool(move || match launcher.serve(&env, policy, &words) {
        Some(printed) => stream.write_all([DONE, &printed].concat().as_bytes()).ok(),
        // The client starts the compiler, which needs a core as our own tools do.
        None => jobs.with_core(move || {
            stream.write_all(RUN.as_bytes()).ok()?;
            drop(stream);
            child::wait_for_end(process);
            Some(())
        }),
    })
}

fn receive(mut stream: &Stream) -> Option<Request> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).ok()?;
    let mut text = String::new();
    stream.take(u32::from_le_bytes(length).into()).read_to_string(&mut text).ok()?;
    let mut items = text.split_terminator('\0');
    let (process, folder) = (items.next()?.parse().ok()?, items.next()?);
    let variables = items.by_ref().take_while(|item| !item.is_empty()).filter_map(|item| item.split_once('='));
    let env = Environment::new(variables.filter(|(name, _)| !name.is_empty()), files::tidy(folder.as_ref()));
    Some(Request { process, env, words: items.map(OsString::from).collect() })
}
