//! Hands plans to the agent in each process of the program.

use super::protocol::{FAILED, Plan, REFUSED, Wire, socket_in};
use cudagen_base::error::Result;
use cudagen_base::{files, locked};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// An agent may be waiting for the GPU to finish with old code.
const PATIENCE: Duration = Duration::from_secs(20);

pub(super) struct Channel(Arc<Shared>);

struct Shared {
    agents: Mutex<Agents>,
    /// What an agent has said unasked.
    failure: Mutex<Option<String>>,
}

#[derive(Default)]
struct Agents {
    connected: Vec<Agent>,
    /// The latest plan, as it is sent.
    plan: Vec<u8>,
}

struct Agent {
    stream: UnixStream,
    answers: Receiver<String>,
}

impl Channel {
    /// `folder` must be private. `wake` is called when there is a [`Self::failure`].
    pub fn open(folder: &Path, wake: impl Fn() + Clone + Send + 'static) -> Result<Self> {
        let listener = std::fs::File::open(folder).and_then(|open| UnixListener::bind(socket_in(&open)));
        let listener = listener.map_err(|error| files::failed("create a socket in", folder, error))?;
        let channel = Self(Arc::new(Shared { agents: Mutex::default(), failure: Mutex::default() }));
        channel.reset(&Plan::default());
        let shared = channel.0.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(mut agent) = Agent::new(stream, shared.clone(), wake.clone()) else { continue };
                let mut agents = locked(&shared.agents);
                // A process that has only just connected has nothing to object to.
                if agent.offer(&agents.plan) == Ok(true) {
                    agents.connected.push(agent);
                }
            }
        });
        Ok(channel)
    }

    /// Forgets the program that has been stopped. The next one starts with this plan.
    pub fn reset(&self, plan: &Plan) {
        *locked(&self.0.agents) = Agents { connected: Vec::new(), plan: encoded(plan) };
        self.failure();
    }

    /// Returns once every process has taken the plan, or else says why one has not.
    pub fn send(&self, plan: &Plan) -> Result<(), String> {
        let mut agents = locked(&self.0.agents);
        agents.plan = encoded(plan);
        let Agents { connected, plan } = &mut *agents;
        let mut outcome = Ok(());
        connected.retain_mut(|agent| agent.offer(plan).map_err(|reason| outcome = Err(reason)).unwrap_or(true));
        outcome
    }

    /// Why the program could not use new code that it had taken, if that has happened since the last call.
    pub fn failure(&self) -> Option<String> {
        locked(&self.0.failure).take()
    }
}

fn encoded(plan: &Plan) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing to memory cannot fail.
    let _ = plan.send(&mut bytes);
    bytes
}

impl Agent {
    fn new(stream: UnixStream, shared: Arc<Shared>, wake: impl Fn() + Send + 'static) -> Option<Self> {
        stream.set_write_timeout(Some(PATIENCE)).ok()?;
        let lines = BufReader::new(stream.try_clone().ok()?).lines();
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || {
            // The agent says it again at each launch.
            let mut has_failed = false;
            for line in lines.map_while(Result::ok) {
                match line.strip_prefix(FAILED) {
                    None => drop(sender.send(line)),
                    Some(_) if std::mem::replace(&mut has_failed, true) => {}
                    Some(reason) => {
                        locked(&shared.failure).get_or_insert_with(|| reason.to_owned());
                        wake();
                    }
                }
            }
        });
        Some(Self { stream, answers })
    }

    /// Returns whether its process is still there.
    fn offer(&mut self, plan: &[u8]) -> Result<bool, String> {
        let is_silent = || Err("the program does not answer".to_owned());
        match self.stream.write_all(plan) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return is_silent(),
            Err(_) => return Ok(false),
        }
        match self.answers.recv_timeout(PATIENCE) {
            Ok(answer) => answer.strip_prefix(REFUSED).map_or(Ok(true), |reason| Err(reason.to_owned())),
            Err(RecvTimeoutError::Disconnected) => Ok(false),
            Err(RecvTimeoutError::Timeout) => is_silent(),
        }
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.stream.shutdown(Shutdown::Both);
    }
}
