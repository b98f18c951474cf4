//! One role at one address. Once the server is down, nothing waits for it until a probe in the background has succeeded.

use super::helper::{Helper, Promised};
use super::ledger::{Ledger, Outage, age};
use super::protocol::{Reply, Request, Role};
use cudagen_base::environment::Environment;
use cudagen_base::locked;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(240);

/// How a helper is started.
pub(super) struct Launch {
    pub env: Environment,
    pub program: PathBuf,
}

pub(super) struct Server {
    pub role: Role,
    pub address: String,
    launch: Arc<Launch>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// It is started at the first request. During an outage, it is there only for the probe.
    helper: Option<Arc<Helper>>,
    outage: Option<Outage>,
    probe: Option<Promised>,
}

/// A request that has been sent.
pub(super) struct Call {
    helper: Arc<Helper>,
    reply: Promised,
}

/// The pause between probes grows with the outage and with each relapse, so that neither costs much.
fn is_due(outage: &Outage) -> bool {
    let least = SHORTEST_PAUSE * 8u32.pow(outage.relapses.min(4) as u32);
    age(outage.last_tried) >= (age(outage.since) / 20).max(least).min(LONGEST_PAUSE)
}

impl Server {
    pub fn new(role: Role, address: &str, launch: Arc<Launch>, ledger: &Ledger) -> Self {
        let server = Self { role, address: address.to_owned(), launch, state: Mutex::default() };
        locked(&server.state).outage = ledger.outages.get(&server.name()).cloned();
        // A probe that starts now may have its answer before the first source is preprocessed.
        server.outage();
        server
    }

    /// What the ledger knows it by.
    pub fn name(&self) -> String {
        format!("{} {}", self.role.name(), self.address)
    }

    /// Says why the server is down, if it is.
    pub fn outage(&self) -> Option<String> {
        self.follow_outage(&mut locked(&self.state))
    }

    /// Takes in the answer to a probe, or starts one if that is due.
    fn follow_outage(&self, state: &mut State) -> Option<String> {
        if let Some(reply) = state.probe.as_ref().and_then(Promised::poll) {
            state.probe = None;
            match reply {
                Reply::Down(reason) | Reply::Failed(reason) => {
                    state.helper = None;
                    state.outage.as_mut()?.reason = reason;
                }
                Reply::Done { .. } | Reply::Executed(_) => state.outage.as_mut()?.is_over = true,
            }
            self.record(state);
        }
        let outage = state.outage.as_mut().filter(|outage| !outage.is_over)?;
        let reason = format!("{}, as an earlier request found", outage.reason);
        if state.probe.is_none() && is_due(outage) {
            outage.last_tried = SystemTime::now();
            self.record(state);
            state.probe = self.helper(state).ok().map(|helper| helper.send(&Request::Probe));
        }
        Some(reason)
    }

    fn helper(&self, state: &mut State) -> Result<Arc<Helper>, String> {
        if let Some(helper) = &state.helper {
            return Ok(helper.clone());
        }
        let started = Helper::start(&self.launch.env, &self.launch.program, self.role);
        Ok(state.helper.insert(Arc::new(started.map_err(|error| error.summary().to_owned())?)).clone())
    }

    fn record(&self, state: &State) {
        if let Some(outage) = &state.outage {
            Ledger::update(&self.launch.env, &mut |ledger| drop(ledger.outages.insert(self.name(), outage.clone())));
        }
    }

    /// An error says why the server cannot be asked.
    pub fn send(&self, request: &Request) -> Result<Call, String> {
        let mut state = locked(&self.state);
        if let Some(reason) = self.follow_outage(&mut state) {
            return Err(reason);
        }
        let helper = self.helper(&mut state)?;
        drop(state);
        Ok(Call { reply: helper.send(request), helper })
    }

    pub fn wait(&self, call: Call) -> Result<Reply, String> {
        self.take_in(&call.helper, call.reply.wait())
    }

    pub fn poll(&self, call: &Call) -> Option<Result<Reply, String>> {
        Some(self.take_in(&call.helper, call.reply.poll()?))
    }

    fn take_in(&self, from: &Arc<Helper>, reply: Reply) -> Result<Reply, String> {
        match reply {
            Reply::Down(reason) => {
                let mut state = locked(&self.state);
                // Every open request gets this reply, and only the first begins the outage.
                if state.helper.take_if(|helper| Arc::ptr_eq(helper, from)).is_some() {
                    let now = SystemTime::now();
                    let recent = state.outage.as_ref().filter(|last| age(last.last_tried) < 2 * LONGEST_PAUSE);
                    let relapses = recent.map_or(0, |last| last.relapses + 1);
                    let reason = reason.clone();
                    state.outage = Some(Outage { since: now, last_tried: now, reason, relapses, is_over: false });
                    self.record(&state);
                }
                Err(reason)
            }
            Reply::Failed(reason) => Err(reason),
            Reply::Done { .. } | Reply::Executed(_) => Ok(reply),
        }
    }

    /// Ends the helper. After a long command, this keeps the next one from taking an outage for an earlier build's.
    pub fn close(&self) {
        let mut state = locked(&self.state);
        if state.probe.is_some() {
            self.follow_outage(&mut state);
        }
        if let Some(outage) =
            state.outage.as_mut().filter(|outage| !outage.is_over && age(outage.last_tried) > LONGEST_PAUSE)
        {
            outage.last_tried = SystemTime::now() - LONGEST_PAUSE;
            self.record(&state);
        }
        state.probe = None;
        state.helper = None;
    }
}
