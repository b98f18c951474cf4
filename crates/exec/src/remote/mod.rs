//! Shares results with other machines, and has them run actions. All of it only changes how long a build takes.
//!
//! The network's clients are in a `helper` process, with which the build speaks the `protocol`. A `server` follows the
//! health of one address, and the `ledger` tells other processes of it. `shared_cache` and `workers` make the requests.

mod helper;
mod ledger;
pub mod protocol;
mod server;
pub mod settings;
mod shared_cache;
mod workers;

pub use ledger::{Counts, Failure, Ledger};
pub(crate) use shared_cache::Entry;
pub use workers::{Delegated, Refusal};

use crate::state::State;
use crate::{Executor, Key};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, locked};
use protocol::{Reply, Request, Role};
use server::{Launch, Server};
use settings::Settings;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

pub struct Remote {
    pub(crate) settings: Settings,
    launch: Arc<Launch>,
    servers: Vec<Server>,
    shared_cache: Mutex<shared_cache::Progress>,
    /// The tools that have failed on a worker and then succeeded here, once for each time.
    refusals: Mutex<Vec<crate::Digest>>,
    report: Mutex<Report>,
    is_one_of_many: AtomicBool,
    upload_epoch: Option<Key>,
}

#[derive(Default)]
struct Report {
    counts: Counts,
    last_failure: Option<Failure>,
    warned_of: Vec<Role>,
    has_lost_uploads: bool,
}

impl Remote {
    /// Starts no helper unless the settings are new, or a server is known to be down.
    pub(crate) fn open(env: &Environment, settings: Settings, state: &State) -> Result<Self> {
        let program = helper::find(env)?;
        // No secret goes into a key, so a new one that is malformed may be reported only when it is used.
        let is_secret = |name: &str| name.ends_with("_TOKEN") || name.ends_with("_HEADERS");
        let mut variables = [settings::PREFIX, "AWS_ENDPOINT"].map(|prefix| env.starting_with(prefix)).concat();
        for (name, value) in &mut variables {
            *value = if is_secret(name) { String::new() } else { settings::shown(value) };
        }
        let checked = Key::of(&(files::tool_stamp(&program), variables));
        if state.get::<bool>(checked).is_none() {
            helper::check(env, &program)?;
            state.put(checked, &true);
        }
        let launch = Arc::new(Launch { env: env.with([]), program });
        let ledger = Ledger::read(env);
        let server = |role| Some(Server::new(role, settings.address(role)?, launch.clone(), &ledger));
        let servers = Vec::from_iter(Role::ALL.into_iter().filter_map(server));
        let is_cache_up = servers.iter().all(|server| server.role == Role::Execute || server.outage().is_none());
        let day = ledger::age(SystemTime::UNIX_EPOCH).as_secs() / (24 * 3600);
        let written = settings.address(Role::Write).filter(|_| is_cache_up);
        Ok(Self {
            upload_epoch: written.map(|address| Key::of(&(address, day, ledger.builds_with_lost_uploads))),
            servers,
            settings,
            launch,
            shared_cache: Mutex::default(),
            refusals: Mutex::default(),
            report: Mutex::default(),
            is_one_of_many: AtomicBool::new(false),
        })
    }

    /// Says that this process is one command of a build, which need not repeat the warnings of the others.
    pub fn serves_one_command(&self) {
        self.is_one_of_many.store(true, Relaxed);
    }

    fn server(&self, role: Role) -> Option<&Server> {
        self.servers.iter().find(|server| server.role == role)
    }

    fn count(&self, counts: Counts) {
        locked(&self.report).counts.add(&counts);
    }

    /// Counts a request that was not served, and warns of the first for each role.
    fn fail(&self, executor: &Executor, server: &Server, subject: &str, reason: &str) {
        let address = &server.address;
        let text = match server.role {
            Role::Read => format!("the shared cache at {address} could not be read: {reason}"),
            Role::Write => format!("the shared cache at {address} could not be written: {reason}"),
            Role::Execute => format!("the executor at {address} could not be used: {reason}"),
        };
        executor.journal.fell_back(subject, &text);
        let mut report = locked(&self.report);
        report.counts.failed += 1;
        report.has_lost_uploads |= server.role == Role::Write;
        report.last_failure = Some(Failure { time: SystemTime::now(), text: text.clone() });
        if report.warned_of.contains(&server.role) {
            return;
        }
        report.warned_of.push(server.role);
        let mut is_news = true;
        if self.is_one_of_many.load(Relaxed) {
            Ledger::update(&self.launch.env, &mut |ledger| {
                is_news = !ledger.warnings.contains_key(&server.name());
                ledger.warnings.entry(server.name()).or_insert_with(SystemTime::now);
            });
        }
        if is_news {
            executor.messages.warn(format!("{text} (the build goes on; `cargo cudagen doctor` tries it again)"));
        }
    }

    /// Waits for the server's reply without holding a job's slot. A failure is reported here.
    fn ask(&self, executor: &Executor, server: &Server, subject: &str, request: &Request) -> Option<Reply> {
        let reply = server.send(request).and_then(|call| executor.jobs.away(|| server.wait(call)));
        reply.inspect_err(|reason| self.fail(executor, server, subject, reason)).ok()
    }
}

impl Executor<'_> {
    /// Goes into the key of each value that is a short cut past results which a writer should upload.
    ///
    /// It changes with the address, after a failed upload, and daily, since stores expire their entries.
    pub fn upload_epoch(&self) -> Option<Key> {
        self.remote.as_ref()?.upload_epoch
    }

    /// Waits until the shared cache has this build's results, and returns what the servers did since the last call.
    pub fn finish_remote_work(&self) -> Counts {
        let Some(remote) = &self.remote else { return Counts::default() };
        remote.await_uploads(self);
        remote.servers.iter().for_each(Server::close);
        let mut report = locked(&remote.report);
        let counts = std::mem::take(&mut report.counts);
        if !counts.is_empty() {
            Ledger::update(&remote.launch.env, &mut |ledger| {
                ledger.counts.add(&counts);
                ledger.builds_with_lost_uploads += u64::from(std::mem::take(&mut report.has_lost_uploads));
                ledger.last_failure = report.last_failure.take().or(ledger.last_failure.take());
            });
        }
        counts
    }
}

/// Tries a role at its server, even one that is known to be down. Returns whether a writer has left an entry there.
pub fn probe(env: &Environment, address: &str, role: Role) -> Result<bool> {
    let program = helper::find(env)?;
    helper::check(env, &program)?;
    let server = Server::new(role, address, Arc::new(Launch { env: env.with([]), program }), &Ledger::default());
    let reply = server.send(&Request::Probe).and_then(|call| server.wait(call));
    let reply = reply.map_err(|reason| Error::new(ErrorKind::Download, reason))?;
    Ledger::update(env, &mut |ledger| drop(ledger.outages.remove(&server.name())));
    Ok(matches!(reply, Reply::Done { entries, .. } if !entries.is_empty()))
}
