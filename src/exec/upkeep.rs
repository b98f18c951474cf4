//! Where the cache is, how large it may be, and keeping it that small.

use super::store::Store;
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

const DEFAULT_LIMIT: u64 = 5 << 30;
/// The cache's subfolder, which is renamed when its layout changes. What entries mean is covered by their keys.
const LAYOUT: &str = "v1";
/// The file that lists how much each build added, so that most builds need not look at every entry.
const LEDGER: &str = "sizes";

pub(crate) fn shared_folder(env: &Environment) -> Option<PathBuf> {
    env.cache_dir().map(|folder| folder.join(LAYOUT))
}

pub(crate) fn limit(env: &Environment) -> Result<u64> {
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

/// The user's cache. Where that is off or cannot be written, results go to `local`, which serves one package.
pub(super) fn open(env: &Environment, local: PathBuf) -> Result<Store> {
    let is_shared = env.switch("CUDAGEN_CACHE")?.unwrap_or(true);
    let shared = shared_folder(env).filter(|_| is_shared);
    Ok(Store::new(shared.into_iter().chain([local]).collect(), limit(env)?))
}

/// Each entry with its last use and its size.
pub(crate) fn entries(folder: &Path) -> Vec<(SystemTime, u64, PathBuf)> {
    let describe =
        |path: PathBuf| path.metadata().ok().and_then(|file| Some((file.modified().ok()?, file.len(), path)));
    files::children(folder).iter().flat_map(|shard| files::children(shard)).filter_map(describe).collect()
}

/// Notes what a build added, and removes what was used longest ago once there is too much.
pub(super) fn account(folder: &Path, added: u64, limit: u64) {
    let ledger = folder.join(LEDGER);
    let known = std::fs::read(&ledger).ok().filter(|bytes| bytes.len() % 8 == 0 && bytes.len() < 8 * 1000);
    let total = known
        .map(|bytes| bytes.as_chunks().0.iter().fold(added, |sum, size| sum.saturating_add(u64::from_le_bytes(*size))));
    if total.is_some_and(|total| total <= limit) {
        let _ = std::fs::File::options()
            .append(true)
            .open(ledger)
            .and_then(|mut file| file.write_all(&added.to_le_bytes()));
        return;
    }
    let mut entries = entries(folder);
    entries.sort();
    let mut total: u64 = entries.iter().map(|(_, size, _)| size).sum();
    // Well below the limit, so that the next build does not have to look again.
    let goal = if total > limit { limit / 10 * 8 } else { limit };
    for (_, size, path) in entries {
        if total > goal && std::fs::remove_file(path).is_ok() {
            total -= size;
        }
    }
    let _ = files::write(&ledger, total.to_le_bytes());
}

/// Removes the folders of jobs that were killed too hard to do it themselves.
pub(super) fn sweep(scratch: &Path) {
    let is_old = |path: &PathBuf| {
        let age = path.metadata().and_then(|file| file.modified()).ok().and_then(|date| date.elapsed().ok());
        files::name(path).starts_with("tmp-") && age > Some(Duration::from_secs(24 * 3600))
    };
    for path in files::children(scratch).into_iter().filter(is_old) {
        let _ = files::remove_dir(&path);
    }
}
