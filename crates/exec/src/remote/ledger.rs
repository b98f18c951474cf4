//! What the builds of one machine know of the remote servers: how much those did, and which are down.
//!
//! A build may be thousands of processes. Through this file, only the first of them waits for a server that is down.

use super::protocol::Traffic;
use cudagen_base::codec::{Codec, codec};
use cudagen_base::environment::Environment;
use cudagen_base::files;
use std::collections::BTreeMap;
use std::io::{self, Read, Seek, Write};
use std::time::{Duration, SystemTime};

/// The number names the layout.
const FILE: &str = "cudagen-remote-1";
/// What no build has touched for so long belongs to an earlier build.
const MEMORY: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Ledger {
    pub counts: Counts,
    pub last_failure: Option<Failure>,
    pub(super) builds_with_lost_uploads: u64,
    /// These and the warnings are kept under a server's role and address.
    pub(super) outages: BTreeMap<String, Outage>,
    pub(super) warnings: BTreeMap<String, SystemTime>,
}
codec! { struct Ledger { counts, last_failure, builds_with_lost_uploads, outages, warnings } }

#[derive(Clone, Copy, Default)]
pub struct Counts {
    /// The results that came from the shared cache.
    pub hits: u64,
    /// The results that it was asked for and did not have.
    pub misses: u64,
    pub stored: u64,
    pub executed: u64,
    /// The requests that failed, or were not made because their server was down.
    pub failed: u64,
    pub traffic: Traffic,
}
codec! { struct Counts { hits, misses, stored, executed, failed, traffic } }

#[derive(Clone)]
pub struct Failure {
    pub time: SystemTime,
    pub text: String,
}
codec! { struct Failure { time, text } }

#[derive(Clone)]
pub(super) struct Outage {
    pub since: SystemTime,
    pub last_tried: SystemTime,
    pub reason: String,
    /// How many outages came shortly before it. A server may answer every probe and still fail at real work.
    pub relapses: u64,
    pub is_over: bool,
}
codec! { struct Outage { since, last_tried, reason, relapses, is_over } }

/// A time in the future counts as long ago, so that a clock which was put back keeps no server out.
pub(super) fn age(time: SystemTime) -> Duration {
    time.elapsed().unwrap_or(Duration::MAX)
}

impl Counts {
    pub(super) fn add(&mut self, other: &Self) {
        let add = |total: &mut u64, more: u64| *total = total.saturating_add(more);
        add(&mut self.hits, other.hits);
        add(&mut self.misses, other.misses);
        add(&mut self.stored, other.stored);
        add(&mut self.executed, other.executed);
        add(&mut self.failed, other.failed);
        add(&mut self.traffic.sent, other.traffic.sent);
        add(&mut self.traffic.received, other.traffic.received);
    }

    pub fn is_empty(&self) -> bool {
        [self.hits, self.misses, self.stored, self.executed, self.failed] == [0; 5]
    }

    pub fn summary(&self) -> String {
        let Self { hits, misses, stored, executed, failed, .. } = self;
        format!("{hits} fetched, {misses} missed, {stored} stored, {executed} executed, {failed} failed")
    }
}

impl Ledger {
    pub fn zero(&mut self) {
        self.counts = Counts::default();
        self.last_failure = None;
    }

    /// A file that is missing or damaged is an empty ledger.
    pub fn read(env: &Environment) -> Self {
        let file = env.cache_dir().map(|folder| folder.join(FILE)).filter(|path| path.is_file());
        file.and_then(|path| Self::parse(&mut files::open_locked(&path).ok()?).ok()).unwrap_or_default()
    }

    /// No build fails because this file cannot be written.
    pub fn update(env: &Environment, change: &mut dyn FnMut(&mut Self)) {
        let mut update = |folder: std::path::PathBuf| -> io::Result<()> {
            std::fs::create_dir_all(&folder)?;
            let mut file = files::open_locked(&folder.join(FILE))?;
            let mut ledger = Self::parse(&mut file)?;
            change(&mut ledger);
            let bytes = ledger.to_bytes();
            file.rewind()?;
            file.write_all(&bytes)?;
            file.set_len(bytes.len() as u64)
        };
        let _ = env.cache_dir().map(&mut update);
    }

    fn parse(file: &mut std::fs::File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        let mut ledger = Self::from_bytes(&bytes).unwrap_or_default();
        ledger.outages.retain(|_, outage| age(outage.last_tried) < MEMORY);
        ledger.warnings.retain(|_, time| age(*time) < MEMORY);
        Ok(ledger)
    }
}
