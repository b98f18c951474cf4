//! Brings the commands of one `exec` to its own process, where they share its jobs and its memory.
//!
//! A client sends one request over a channel, and waits for one answer. Without that, it does the work itself.

use super::counts::Counts;
use super::{POOL_VARIABLE, serving};
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::{files, locked};
use cudagen_engine::launcher::{self, Done, Launcher, PassedOn};
use cudagen_exec::channel::{self, Listener, Stream};
use cudagen_exec::{Executor, USUAL_PEAK, child, remote};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::sync::Mutex;

#[derive(Serialize, Deserialize)]
struct Request {
    /// A client whose [`circumstances`] differ from the pool's does its own work.
    circumstances: String,
    process: u32,
    folder: OsString,
    variables: Vec<(OsString, OsString)>,
    compiler: OsString,
    arguments: Vec<OsString>,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    /// What the compiler would have printed. `None` passes the command on.
    pub printed: Option<String>,
}

pub struct Pool {
    pub listener: Listener,
    pub counts: Mutex<Counts>,
}

fn send(mut stream: &Stream, message: &impl Serialize) -> Option<()> {
    stream.write_all((serde_json::to_string(message).ok()? + "\n").as_bytes()).ok()
}

fn receive<T: serde::de::DeserializeOwned>(stream: &Stream) -> Option<T> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

/// cudagen's version, and what decides which files a process sees and with which rights it writes.
fn circumstances() -> String {
    let status = files::read_text("/proc/self/status".as_ref()).unwrap_or_default();
    let rights = status.lines().filter(|line| ["Umask:", "Uid:", "Gid:"].iter().any(|name| line.starts_with(name)));
    let views = ["ns/mnt", "ns/pid", "root"].map(|name| Path::new("/proc/self").join(name).read_link().ok());
    format!("{} {views:?} {}", crate::FINGERPRINT, String::from_iter(rights))
}

pub fn connect(env: &Environment) -> Option<Stream> {
    channel::connect(env.raw(POOL_VARIABLE)?.as_ref()).ok()
}

/// Returns `None` if there is no pool, or if it ends before it has answered.
pub fn ask(env: &Environment, compiler: &OsStr, arguments: &[OsString]) -> Option<Answer> {
    let stream = connect(env)?;
    let request = Request {
        circumstances: circumstances(),
        process: std::process::id(),
        folder: env.current_dir().into(),
        // A tool of the pool's that came back to it would wait for the slot that its own command holds.
        variables: (env.names().filter(|name| *name != POOL_VARIABLE))
            .filter_map(|name| Some((name.into(), env.raw(name)?.to_owned())))
            .collect(),
        compiler: compiler.to_owned(),
        arguments: arguments.to_vec(),
    };
    send(&stream, &request)?;
    receive(&stream)
}

impl Pool {
    pub fn open() -> Result<Self> {
        let listener = Listener::open().map_err(|error| files::failed("listen in", &std::env::temp_dir(), error))?;
        Ok(Self { listener, counts: Mutex::default() })
    }

    /// Answers each request on a thread of its own, until the process ends.
    pub fn serve(&self, executor: &Executor, launcher: &Launcher) {
        std::thread::scope(|scope| {
            for stream in std::iter::repeat_with(|| self.listener.accept()).flatten() {
                scope.spawn(move || self.answer(executor, launcher, &stream));
            }
        });
    }

    fn answer(&self, executor: &Executor, launcher: &Launcher, stream: &Stream) -> Option<()> {
        let request = receive::<Request>(stream).filter(|request| request.circumstances == circumstances())?;
        let env = Environment::new(request.variables, request.folder.into());
        // The client reports a wrong setting, and follows one that names another cache.
        let policy = serving::policy(&env, true).ok()?;
        let caches = |env: &Environment| (env.cache_dir(), env.starting_with(remote::settings::PREFIX));
        if env.is_off("CUDAGEN_CACHE") || caches(&env) != caches(executor.env) {
            return None;
        }
        let is_awaited = || channel::is_open(stream);
        let reply = |outcome: std::result::Result<Done, PassedOn>| {
            super::report(executor.messages);
            executor.trim_cache();
            locked(&self.counts).add(&serving::counts_of(&outcome));
            send(stream, &Answer { printed: outcome.ok().map(|done| done.printed) })
        };
        let command = launcher::understand(&env, executor.messages, &request.compiler, &request.arguments);
        let has_input = request.arguments.iter().any(|argument| env.current_dir().join(argument).is_file());
        if !has_input && let Err(question) = command {
            return reply(Err(question));
        }
        executor.jobs.for_build_tool(|| {
            let outcome = command.and_then(|command| launcher.run(&env, &policy, &command, &is_awaited));
            if outcome.is_ok() || !is_awaited() {
                return reply(outcome);
            }
            // The client becomes the compiler, which counts against the pool as our own tools do.
            executor.jobs.with_core(|| {
                let _share = executor.memory.take(USUAL_PEAK);
                reply(outcome).map(|()| child::wait_for_end(request.process))
            })
        })
    }
}
