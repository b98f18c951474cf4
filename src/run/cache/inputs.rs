//! Remembers the results of steps whose inputs are known only after they ran.
//!
//! A step's key leads to the lists of files that its earlier runs read. A list whose files are
//! all unchanged leads to a result. Content decides, never dates.

use super::store::{Key, Store};
use crate::error::Result;
use crate::files;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

/// Enough to go back and forth between a few branches.
const RUNS_KEPT: usize = 8;

/// What one run read: each file with its hash, and a hash of what else it could have found.
#[derive(Serialize, Deserialize, PartialEq)]
struct Run {
    files: Vec<(String, String)>,
    surroundings: String,
}

#[derive(Clone)]
struct Content {
    hash: String,
    /// It asks whether headers exist, so files that it never read matter too.
    probes_for_headers: bool,
    stamp: Option<(u64, SystemTime)>,
}

pub(crate) struct Inputs {
    root: PathBuf,
    /// Headers here come with the compiler, and nobody adds files beside them.
    system_dirs: Vec<PathBuf>,
    contents: Mutex<HashMap<String, Option<Content>>>,
}

pub(crate) struct Tracked<const N: usize> {
    pub parts: [Vec<u8>; N],
    /// The files that were read, and the user's folders in which a new header could replace one.
    pub watched: Vec<PathBuf>,
}

impl Inputs {
    pub fn new(root: PathBuf, toolkit_includes: &[PathBuf]) -> Self {
        let system_dirs = [&["/usr/include".into(), "/usr/lib".into()], toolkit_includes].concat();
        Self { root, system_dirs, contents: Mutex::default() }
    }

    pub fn is_system(&self, path: &Path) -> bool {
        self.system_dirs.iter().any(|folder| path.starts_with(folder))
    }

    /// `make` gives a result and the files that it read; `search` is the user's include path.
    pub fn remember<const N: usize>(
        &self,
        store: &Store,
        key: Key,
        search: &[PathBuf],
        make: impl FnOnce() -> Result<([Vec<u8>; N], Vec<PathBuf>)>,
    ) -> Result<Tracked<N>> {
        let mut runs: Vec<Run> = store.get_value(key).unwrap_or_default();
        for run in runs.iter().filter(|run| self.is_current(run, search)) {
            if let Some(parts) = store.get(run.result_key(key)) {
                return Ok(Tracked { parts, watched: self.watched(&run.paths(), search) });
            }
        }

        let started = SystemTime::now();
        let (parts, read) = make()?;
        let read: BTreeSet<_> = read.iter().map(|path| self.portable(path)).collect();
        let paths: Vec<_> = read.iter().map(String::as_str).collect();
        if let Some(run) = self.record(&paths, search, started) {
            store.put(run.result_key(key), &parts);
            runs.retain(|old| *old != run);
            runs.insert(0, run);
            runs.truncate(RUNS_KEPT);
            store.put_value(key, &runs);
        }
        Ok(Tracked { parts, watched: self.watched(&paths, search) })
    }

    /// The hash of a file's content, or nothing where it cannot be read.
    pub fn hash_of(&self, path: &str) -> String {
        self.content(path).map(|content| content.hash).unwrap_or_default()
    }

    /// What has changed since the last run of a step, in words.
    pub fn changes(&self, store: &Store, last_key: Key) -> Option<String> {
        let last = store.get_value::<Vec<Run>>(last_key)?.into_iter().next()?;
        let changed: Vec<_> = last
            .files
            .iter()
            .filter(|(path, hash)| self.hash_of(path) != *hash)
            .map(|(path, _)| path.as_str())
            .collect();
        Some(if changed.is_empty() {
            "a header was added or removed, or the result left the cache".into()
        } else {
            format!("{} changed", changed.join(", "))
        })
    }

    /// Relative inside the project, so that a copy of it elsewhere checks its own files.
    fn portable(&self, path: &Path) -> String {
        files::relative(&files::tidy(&self.root.join(path)), &self.root).to_string_lossy().into_owned()
    }

    fn is_current(&self, run: &Run, search: &[PathBuf]) -> bool {
        run.files.iter().all(|(path, hash)| self.content(path).is_some_and(|content| content.hash == *hash))
            && self.surroundings(&run.paths(), search) == run.surroundings
    }

    /// `None` where a file changed while the step ran, so that nobody knows which content it saw.
    fn record(&self, paths: &[&str], search: &[PathBuf], started: SystemTime) -> Option<Run> {
        let entry = |path: &&str| {
            let whole = self.root.join(path);
            let content = self.content(path).filter(|content| content.stamp == stamp(&whole))?;
            let (_, changed) = content.stamp?;
            (changed < started || changed > SystemTime::now()).then(|| (path.to_string(), content.hash))
        };
        let files = paths.iter().map(entry).collect::<Option<Vec<_>>>().filter(|files| !files.is_empty())?;
        Some(Run { files, surroundings: self.surroundings(paths, search) })
    }

    fn content(&self, path: &str) -> Option<Content> {
        if let Some(known) = crate::locked(&self.contents).get(path) {
            return known.clone();
        }
        let whole = self.root.join(path);
        let stamp = stamp(&whole);
        let content = std::fs::read(&whole).ok().map(|bytes| Content {
            hash: blake3::hash(&bytes).to_hex()[..32].to_owned(),
            probes_for_headers: !self.is_system(&whole) && String::from_utf8_lossy(&bytes).contains("__has_include"),
            stamp,
        });
        crate::locked(&self.contents).insert(path.to_owned(), content.clone());
        content
    }

    /// The include path, and the folders of the user's files, where `#include "…"` looks first.
    fn searched_folders(&self, paths: &[&str], search: &[PathBuf]) -> BTreeSet<PathBuf> {
        let own = paths.iter().map(|path| self.root.join(path)).filter(|path| !self.is_system(path));
        let beside = own.filter_map(|path| path.parent().map(Path::to_owned));
        beside.chain(search.iter().map(|folder| files::tidy(&self.root.join(folder)))).collect()
    }

    /// A hash of the files in searched folders that could stand in for one that was read.
    fn surroundings(&self, paths: &[&str], search: &[PathBuf]) -> String {
        let any_name = paths.iter().any(|path| self.content(path).is_some_and(|content| content.probes_for_headers));
        let names: BTreeSet<&OsStr> = paths.iter().flat_map(|path| Path::new(path).iter()).collect();
        let mut found = BTreeSet::new();
        let mut folders: Vec<_> = self.searched_folders(paths, search).into_iter().map(|folder| (folder, 0)).collect();
        while let Some((folder, depth)) = folders.pop() {
            for path in files::children(&folder) {
                if !any_name && !path.file_name().is_some_and(|name| names.contains(name)) {
                    continue;
                }
                if !path.is_dir() {
                    found.insert(files::relative(&path, &self.root));
                } else if depth < 8 && !files::name(&path).starts_with('.') && !path.join("CACHEDIR.TAG").exists() {
                    folders.push((path, depth + 1));
                }
            }
        }
        Key::new("surroundings").with_all(found.iter().map(|path| path.as_os_str().as_encoded_bytes())).hex()
    }

    fn watched(&self, paths: &[&str], search: &[PathBuf]) -> Vec<PathBuf> {
        let folders = self.searched_folders(paths, search).into_iter().filter(|folder| folder.is_dir());
        paths.iter().map(|path| self.root.join(path)).chain(folders).collect()
    }
}

impl Run {
    fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|(path, _)| path.as_str()).collect()
    }

    fn result_key(&self, step: Key) -> Key {
        step.with(serde_json::to_vec(self).unwrap_or_default())
    }
}

/// Size, and when the file last changed in a way that restoring its date does not hide.
pub(crate) fn stamp(path: &Path) -> Option<(u64, SystemTime)> {
    let file = std::fs::metadata(path).ok()?;
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        SystemTime::UNIX_EPOCH
            + std::time::Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?)
    };
    #[cfg(not(unix))]
    let changed = file.modified().ok()?;
    Some((file.len(), changed))
}
