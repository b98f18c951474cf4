//! Fetches entries from the shared cache into this machine's, and stores this machine's there.
//!
//! Each entry is checked against the key that it came under, and only pure results and history-free values are entries.

use super::protocol::{MOST_BYTES, Reply, Request, Role};
use super::server::Call;
use super::{Counts, Remote};
use crate::action_cache::ActionCache;
use crate::scratch::Scratch;
use crate::state::State;
use crate::{ActionResult, Digest, Executor, Key, Step};
use cudagen_base::codec::{Bytes, Codec, codec};
use cudagen_base::{files, locked};
use std::collections::{HashMap, HashSet, VecDeque};

const BATCHES: &str = "batch 1";
/// What `timings` lists a failed upload under.
const UPLOADS: &str = "the uploads";

/// Other versions of cudagen read these too, so a new layout needs new keys.
pub(crate) enum Entry {
    Result { action: Digest, result: ActionResult },
    Division { action: Digest, parts: usize },
    Value { key: Key, bytes: Bytes },
}
codec! { enum Entry { Result { action, result }, Division { action, parts }, Value { key, bytes } } }

/// What this process has asked of the shared cache.
#[derive(Default)]
pub(super) struct Progress {
    known: HashMap<Key, Presence>,
    uploads: VecDeque<Upload>,
    /// Holds each entry until the helper has read it, so that a slow server costs no memory.
    spool: Option<Scratch>,
    spooled: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Missing,
    Fetched,
    Stored,
}

struct Upload {
    call: Call,
    is_result: bool,
}

impl Entry {
    fn key(&self) -> Key {
        match self {
            Self::Result { action, .. } => ActionCache::key(*action),
            Self::Division { action, .. } => State::division_key(*action),
            Self::Value { key, .. } => *key,
        }
    }
}

impl Remote {
    /// Copies the entry under a key into the local cache. Returns whether there was one.
    pub(crate) fn fetch(&self, executor: &Executor, key: Key, subject: &str) -> bool {
        self.fetch_all(executor, key, subject, &|entry| entry.key() == key)
    }

    fn fetch_all(&self, executor: &Executor, key: Key, subject: &str, is_wanted: &dyn Fn(&Entry) -> bool) -> bool {
        let Some(server) = self.server(Role::Read) else { return false };
        if locked(&self.shared_cache).known.get(&key) == Some(&Presence::Missing) {
            return false;
        }
        let reply = self.ask(executor, server, subject, &Request::Fetch { key: key.hex() });
        let Some(Reply::Done { entries, traffic }) = reply else { return false };
        let mut counts = Counts { traffic, ..Counts::default() };
        let mut fetched = Vec::new();
        for (name, bytes) in entries {
            let entry = Entry::from_bytes(&bytes.0).filter(|entry| entry.key().hex() == name && is_wanted(entry));
            fetched.extend(entry.as_ref().map(Entry::key));
            match entry {
                Some(Entry::Result { action, result }) => executor.actions.put(action, &result),
                Some(Entry::Division { action, parts }) => {
                    executor.state.put_division(action, parts);
                    continue;
                }
                Some(Entry::Value { key, bytes }) => executor.store.put(key, &bytes.0),
                None => {
                    self.fail(executor, server, subject, "an entry is not the one that was asked for");
                    continue;
                }
            }
            counts.hits += 1;
        }
        self.count(counts);
        let known = &mut locked(&self.shared_cache).known;
        known.extend(fetched.iter().map(|key| (*key, Presence::Fetched)));
        known.entry(key).or_insert(if fetched.is_empty() { Presence::Missing } else { Presence::Fetched });
        !fetched.is_empty()
    }

    pub(crate) fn has_fetched(&self, key: Key) -> bool {
        locked(&self.shared_cache).known.get(&key) == Some(&Presence::Fetched)
    }

    /// Counts a result that had to be made, if the shared cache was asked for it.
    pub(crate) fn count_miss(&self, key: Key) {
        let was_asked = locked(&self.shared_cache).known.get(&key) == Some(&Presence::Missing);
        self.count(Counts { misses: was_asked.into(), ..Counts::default() });
    }

    /// Starts to upload an entry, if this build may write, and the shared cache is not known to have it.
    pub(crate) fn store(&self, executor: &Executor, key: Key, entry: &dyn Fn() -> Entry) {
        if self.claim_upload(key) {
            self.send(executor, &entry());
        }
    }

    fn send(&self, executor: &Executor, entry: &Entry) {
        let key = entry.key();
        let bytes = entry.to_bytes();
        let spool = || {
            if bytes.len() as u64 > MOST_BYTES {
                return Err(format!("a result has more than {} MiB", MOST_BYTES >> 20));
            }
            let mut progress = locked(&self.shared_cache);
            progress.spooled += 1;
            let number = progress.spooled;
            let folder = match &mut progress.spool {
                Some(folder) => folder,
                none => none.insert(executor.scratch().map_err(|error| error.summary().to_owned())?),
            };
            let path = folder.path(&number.to_string());
            drop(progress);
            files::write(&path, &bytes).map_err(|error| error.summary().to_owned())?;
            Ok(Request::Store { key: key.hex(), path })
        };
        self.upload(executor, &spool, !matches!(entry, Entry::Division { .. }));
    }

    fn claim_upload(&self, key: Key) -> bool {
        if self.server(Role::Write).is_none() {
            return false;
        }
        let known = &mut locked(&self.shared_cache).known;
        let presence = known.entry(key).or_insert(Presence::Missing);
        let is_new = *presence == Presence::Missing;
        if is_new {
            *presence = Presence::Stored;
        }
        is_new
    }

    fn upload(&self, executor: &Executor, request: &dyn Fn() -> Result<Request, String>, is_result: bool) {
        let Some(server) = self.server(Role::Write) else { return };
        // The same server would keep the end of the build waiting too, and it has been reported already.
        if self.server(Role::Read).is_some_and(|reader| reader.outage().is_some()) {
            locked(&self.report).has_lost_uploads = true;
            return self.count(Counts { failed: 1, ..Counts::default() });
        }
        match server.outage().map_or_else(request, Err).and_then(|request| server.send(&request)) {
            Ok(call) => locked(&self.shared_cache).uploads.push_back(Upload { call, is_result }),
            Err(reason) => self.fail(executor, server, UPLOADS, &reason),
        }
        let mut progress = locked(&self.shared_cache);
        while let Some(reply) = progress.uploads.front().and_then(|upload| server.poll(&upload.call)) {
            let is_result = progress.uploads.pop_front().is_some_and(|upload| upload.is_result);
            self.note_upload(executor, reply, is_result);
        }
    }

    fn note_upload(&self, executor: &Executor, reply: Result<Reply, String>, is_result: bool) {
        match (reply, self.server(Role::Write)) {
            (Ok(Reply::Done { traffic, .. }), _) => {
                self.count(Counts { stored: is_result.into(), traffic, ..Counts::default() });
            }
            (Err(reason), Some(server)) => self.fail(executor, server, UPLOADS, &reason),
            _ => {}
        }
    }

    pub(super) fn await_uploads(&self, executor: &Executor) {
        let Some(server) = self.server(Role::Write) else { return };
        let mut progress = locked(&self.shared_cache);
        let _stage = (!progress.uploads.is_empty()).then(|| executor.journal.stage("upload", ""));
        for Upload { call, is_result } in std::mem::take(&mut progress.uploads) {
            self.note_upload(executor, server.wait(call), is_result);
        }
        progress.spool = None;
    }
}

impl Executor<'_> {
    pub fn has_shared_cache(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.server(Role::Read).is_some())
    }

    /// Fetches, in one lookup, the entries that [`Self::store_batch`] was given under this name.
    ///
    /// Each entry has its own key, so a batch that does not fit the build costs only its download.
    pub fn fetch_batch(&self, name: Digest, subject: &str) -> bool {
        // A value's key could name any place in the store, so a value is taken only where it is asked for by that key.
        let is_wanted = |entry: &Entry| !matches!(entry, Entry::Value { .. });
        let key = Key::portable(BATCHES, name);
        self.remote.as_ref().is_some_and(|remote| remote.fetch_all(self, key, subject, &is_wanted))
    }

    /// `actions` are those whose results, and whose divisions if they have any, belong together.
    pub fn store_batch(&self, name: Digest, actions: &HashSet<Digest>) {
        let key = Key::portable(BATCHES, name);
        let Some(remote) = self.remote.as_ref().filter(|remote| remote.server(Role::Write).is_some()) else { return };
        // A batch that was fetched is written again if this build had to make one of its results.
        let is_stored = |key| locked(&remote.shared_cache).known.get(&key) == Some(&Presence::Stored);
        if remote.has_fetched(key) && !actions.iter().any(|action| is_stored(ActionCache::key(*action))) {
            return;
        }
        let mut members = Vec::new();
        for &action in actions {
            let result = || self.actions.get(action).map(|result| Entry::Result { action, result });
            let division = self.state.division(action).map(|parts| Entry::Division { action, parts });
            let is_sent = is_stored(ActionCache::key(action));
            members.extend(is_sent.then(|| ActionCache::key(action).hex()));
            for entry in (!is_sent).then(result).flatten().into_iter().chain(division) {
                members.push(entry.key().hex());
                remote.send(self, &entry);
            }
        }
        remote.upload(self, &|| Ok(Request::Link { key: key.hex(), members: members.clone() }), false);
    }

    /// A value whose key holds nothing of this machine, and that this version of cudagen has made anywhere.
    pub fn shared_value<T: Codec>(&self, key: Key, step: &Step) -> Option<T> {
        let key = self.place_of_value::<T>(key);
        let Some(remote) = &self.remote else { return T::from_bytes(&self.store.get(key)?) };
        let fetch = || remote.fetch(self, key, &step.subject).then(|| self.store.get(key))?;
        let Some(bytes) = self.store.get(key).or_else(fetch) else {
            remote.count_miss(key);
            return None;
        };
        if remote.has_fetched(key) {
            self.served(step);
            self.journal.fetched(step);
        }
        remote.store(self, key, &|| Entry::Value { key, bytes: Bytes(bytes.clone()) });
        T::from_bytes(&bytes)
    }

    pub fn share_value<T: Codec>(&self, key: Key, value: &T) {
        let key = self.place_of_value::<T>(key);
        let bytes = value.to_bytes();
        self.store.put(key, &bytes);
        if let Some(remote) = &self.remote {
            remote.store(self, key, &|| Entry::Value { key, bytes: Bytes(bytes.clone()) });
        }
    }

    fn place_of_value<T>(&self, key: Key) -> Key {
        Key::of(&(self.fingerprint, "shared value", std::any::type_name::<T>(), key))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_encoding_of_a_result_stays_the_same() {
        let action = Digest::of(b"action");
        let result = ActionResult { status: 0, printed: "said".into(), files: [("o".into(), Bytes(vec![7]))].into() };
        let expected = [&b"\x06Result"[..], action.as_bytes(), b"\0\x04said\x01\x01o\x01\x07"].concat();
        assert_eq!(Entry::Result { action, result }.to_bytes(), expected);
    }
}
