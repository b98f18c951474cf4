//! What the cache folder holds, how large it may be, and keeping it that small.
//!
//! The user may point the cache at a folder of their own, so only what has the name of an entry is ever removed.

use super::environment::Environment;
use super::error::{Error, ErrorKind, Result};
use super::lock::{self, Lock};
use super::{files, locked};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

const DEFAULT_LIMIT: u64 = 5 << 30;
/// The subfolder of results, which is renamed when its layout changes. What entries mean is covered by their keys.
const RESULTS: &str = "v1";
/// The subfolder of downloaded packs. Each is named by its hash.
pub const PACKS: &str = "packs";
/// The subfolder of fetched commits. Each is a folder that is named by its hash, with a [`receipt`] beside it.
pub const COMMITS: &str = "git";
const RECEIPT_ENDING: &str = "receipt";
/// The file that lists how much each build added, so that most builds need not look at every entry.
const LEDGER: &str = "cudagen-sizes";
const MOST_LEDGER_LINES: usize = 1000;

/// The downloads that this process uses. Each file stays open and locked until the process ends.
static HELD: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

/// The folders whose entries share one size limit.
pub struct CacheFolder {
    pub results: PathBuf,
    /// The folder above [`PACKS`] and [`COMMITS`]. A single package's store has none.
    downloads: Option<PathBuf>,
}

pub struct Entry {
    pub size: u64,
    kind: Kind,
    /// The entry's file, or a commit's receipt.
    path: PathBuf,
    last_use: SystemTime,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Result,
    Pack,
    Commit,
}

/// A store that holds only results.
impl From<PathBuf> for CacheFolder {
    fn from(results: PathBuf) -> Self {
        Self { results, downloads: None }
    }
}

impl CacheFolder {
    /// The user's cache, unless there is no home folder.
    pub fn shared(env: &Environment) -> Option<Self> {
        env.cache_dir().map(|root| Self { results: root.join(RESULTS), downloads: Some(root) })
    }

    pub fn entries(&self) -> Vec<Entry> {
        let shards = files::children(&self.results).into_iter().filter(|shard| is_hash(&files::name(shard), 2));
        let mut entries = Vec::from_iter(shards.flat_map(|shard| entries_in(&shard, Kind::Result)));
        if let Some(root) = &self.downloads {
            entries.extend(entries_in(&root.join(PACKS), Kind::Pack));
            entries.extend(entries_in(&root.join(COMMITS), Kind::Commit));
        }
        entries
    }

    /// Notes what was added, and removes what was used longest ago once there is too much.
    pub fn account(&self, added: u64, limit: u64) {
        let ledger = self.results.join(LEDGER);
        let known =
            std::fs::read(&ledger).ok().filter(|bytes| bytes.len() % 8 == 0 && bytes.len() < 8 * MOST_LEDGER_LINES);
        let add = |sum: u64, size: &[u8; 8]| sum.saturating_add(u64::from_le_bytes(*size));
        if known.is_some_and(|bytes| bytes.as_chunks().0.iter().fold(added, add) <= limit) {
            let _ = File::options().append(true).open(ledger).and_then(|mut file| file.write_all(&added.to_le_bytes()));
            return;
        }
        let mut entries = self.entries();
        entries.sort_by_key(|entry| entry.last_use);
        let mut total: u64 = entries.iter().map(|entry| entry.size).sum();
        // Well below the limit, so that the next build does not have to look again.
        let goal = if total > limit { limit / 10 * 8 } else { limit };
        for entry in entries {
            if total > goal && entry.remove().unwrap_or(false) {
                total -= entry.size;
            }
        }
        let _ = files::write(&ledger, total.to_le_bytes());
    }

    /// Removes the ledger, which no longer fits once entries are gone, and the folders of results that are empty.
    pub fn remove_leftovers(&self) {
        let _ = std::fs::remove_file(self.results.join(LEDGER));
        let shards = files::children(&self.results).into_iter().filter(|shard| is_hash(&files::name(shard), 2));
        for folder in shards.chain([self.results.clone()]) {
            let _ = std::fs::remove_dir(folder);
        }
    }
}

fn entries_in(folder: &Path, kind: Kind) -> Vec<Entry> {
    let describe = |path: PathBuf| {
        let file = path.symlink_metadata().ok().filter(|file| file.is_file())?;
        let size = match kind {
            Kind::Result | Kind::Pack => file.len(),
            Kind::Commit => files::read_text(&path).ok()?.parse().ok()?,
        };
        Some(Entry { size, kind, path, last_use: file.modified().ok()? })
    };
    files::children(folder).into_iter().filter(|path| kind.is_name(&files::name(path))).filter_map(describe).collect()
}

impl Kind {
    fn is_name(self, name: &str) -> bool {
        match self {
            // The second form is that of a file whose writer was killed.
            Self::Result => is_hash(name, 62) || name.strip_prefix(".tmp").is_some_and(|random| random.len() == 6),
            Self::Pack => is_hash(name, 64),
            Self::Commit => {
                name.split_once('.').is_some_and(|(hash, ending)| is_commit(hash) && ending == RECEIPT_ENDING)
            }
        }
    }
}

impl Entry {
    pub fn is_download(&self) -> bool {
        self.kind != Kind::Result
    }

    /// Returns false for a download that stays because a build is using it.
    pub fn remove(&self) -> Result<bool> {
        let opened = self.is_download().then(|| File::options().read(true).write(true).open(&self.path).ok()).flatten();
        if locked(&HELD).contains_key(&self.path) || opened.as_ref().is_some_and(|file| !lock::take(file, Lock::IfFree))
        {
            return Ok(false);
        }
        if self.kind == Kind::Commit {
            discard(&self.path.with_extension(""))?;
        }
        match std::fs::remove_file(&self.path) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
                Err(files::failed("remove", &self.path, error))
            }
            _ => Ok(true),
        }
    }
}

/// Removes a folder in one step, so that no build can find half of it.
pub fn discard(folder: &Path) -> Result<()> {
    let bin = files::temporary_dir(&folder.with_file_name(""))?;
    match std::fs::rename(folder, bin.path().join("removed")) {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(files::failed("remove", folder, error)),
        _ => Ok(()),
    }
}

/// The file that marks a commit's folder as cudagen's own. It holds the folder's size, and has the date of its last use.
pub fn receipt(checkout: &Path) -> PathBuf {
    checkout.with_extension(RECEIPT_ENDING)
}

/// Notes the use of a pack or a receipt, and keeps it in the cache while this process runs. Returns whether it exists.
pub fn hold(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    lock::take(&file, Lock::Shared);
    let _ = File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    locked(&HELD).insert(path.to_owned(), file);
    // It may have been removed while this waited for the lock.
    path.is_file()
}

/// Whether a name is a hash of this many digits, as cudagen spells one.
pub fn is_hash(name: &str, digits: usize) -> bool {
    name.len() == digits && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

pub fn is_commit(name: &str) -> bool {
    is_hash(name, 40) || is_hash(name, 64)
}

pub fn limit(env: &Environment) -> Result<u64> {
    let Some(text) = env.unwatched("CUDAGEN_CACHE_SIZE") else { return Ok(DEFAULT_LIMIT) };
    let upper = text.trim().to_uppercase();
    let digits = upper.trim_end_matches(char::is_alphabetic);
    let power =
        ["", "K", "M", "G", "T"].iter().position(|unit| *unit == upper[digits.len()..].trim_end_matches(['I', 'B']));
    match (digits.trim().parse::<f64>(), power) {
        (Ok(number), Some(power)) if number >= 0.0 => Ok((number * 1024f64.powi(power as i32)) as u64),
        _ => Err(Error::new(ErrorKind::Config, format!("CUDAGEN_CACHE_SIZE cannot be `{text}`"))
            .fix("write it as in 500M or 20G")),
    }
}

/// Removes the temporary folders of jobs that were killed too hard to do it themselves.
pub fn sweep(folder: &Path) {
    let is_abandoned = |path: &PathBuf| {
        let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|date| date.elapsed().ok());
        files::name(path).starts_with(files::TEMPORARY_PREFIX) && age > Some(Duration::from_secs(24 * 3600))
    };
    for path in files::children(folder).into_iter().filter(is_abandoned) {
        let _ = files::remove_dir(&path);
    }
}
