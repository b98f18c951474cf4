//! Remembers the results of steps whose inputs are known only after they ran.
//!
//! A step's key leads to the lists of files that its earlier runs read. A list whose files are
//! all unchanged leads to a result. Content decides, never dates.

use super::store::{Key, Store};
use crate::base::codec::{Codec, codec};
use crate::base::error::Result;
use crate::base::files;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// Enough to go back and forth between a few branches.
const RUNS_KEPT: usize = 8;

/// Size and time of the last change; `None` for a file that is not there.
type Stamp = Option<(u64, SystemTime)>;

type Names = Arc<[OsString]>;

/// What one run read: each file with its hash, and a hash of what else it could have found.
#[derive(PartialEq)]
struct Run {
    files: Vec<(String, String)>,
    surroundings: String,
}
codec! { struct Run { files, surroundings } }

#[derive(Clone)]
struct Content {
    hash: String,
    /// It asks whether headers exist, so files that it never read matter too.
    probes_for_headers: bool,
    /// What its `#include` lines name, if it is the user's.
    includes: Arc<[String]>,
    stamp: Stamp,
}

pub(crate) struct Inputs {
    root: PathBuf,
    /// Headers here come with the compiler, and nobody adds files beside them.
    system_dirs: Vec<PathBuf>,
    contents: Mutex<HashMap<String, Option<Content>>>,
    listings: Mutex<HashMap<PathBuf, (Stamp, Names)>>,
}

pub(crate) struct Tracked<const N: usize> {
    pub parts: [Vec<u8>; N],
    /// The files that were read, and the user's folders in which a new header could replace one.
    pub watched: Vec<PathBuf>,
}

impl Inputs {
    pub fn new(root: PathBuf, toolkit_includes: &[PathBuf]) -> Self {
        let system_dirs = [&["/usr/include".into(), "/usr/lib".into()], toolkit_includes].concat();
        Self { root, system_dirs, contents: Mutex::default(), listings: Mutex::default() }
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

    /// As the compiler spelled it: what is relative, a copy of the project elsewhere looks up for itself.
    fn portable(&self, path: &Path) -> String {
        let tidied = files::tidy(path);
        (if self.is_system(&tidied) { &tidied } else { path }).to_string_lossy().into_owned()
    }

    fn is_current(&self, run: &Run, search: &[PathBuf]) -> bool {
        run.files.iter().all(|(path, hash)| self.content(path).is_some_and(|content| content.hash == *hash))
            && self.fingerprint(&self.surroundings(&run.paths(), search)) == run.surroundings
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
        let around = self.surroundings(paths, search);
        let appeared = |path: &PathBuf| {
            stamp(&self.root.join(path)).is_some_and(|(_, changed)| (started..=SystemTime::now()).contains(&changed))
        };
        (!around.keys().any(appeared)).then(|| Run { files, surroundings: self.fingerprint(&around) })
    }

    fn content(&self, path: &str) -> Option<Content> {
        if let Some(known) = crate::base::locked(&self.contents).get(path) {
            return known.clone();
        }
        let whole = self.root.join(path);
        let stamp = stamp(&whole);
        let content = std::fs::read(&whole).ok().map(|bytes| {
            let text = if self.is_system(&whole) { "".into() } else { String::from_utf8_lossy(&bytes) };
            let lines = text
                .split("include")
                .skip(1)
                .filter_map(|rest| rest.trim_start_matches([' ', '\t']).strip_prefix(['"', '<']));
            Content {
                hash: blake3::hash(&bytes).to_hex()[..32].to_owned(),
                probes_for_headers: text.contains("__has_include"),
                includes: lines.filter_map(|rest| rest.split(['"', '>', '\n']).next()).map(str::to_owned).collect(),
                stamp,
            }
        });
        crate::base::locked(&self.contents).insert(path.to_owned(), content.clone());
        content
    }

    /// The include path, and the folders of the user's files, where `#include "…"` looks first.
    fn searched_folders(&self, paths: &[&str], search: &[PathBuf]) -> BTreeSet<PathBuf> {
        let own = paths.iter().map(Path::new).filter(|path| !self.is_system(path));
        own.filter_map(Path::parent).map(Path::to_owned).chain(search.iter().cloned()).collect()
    }

    /// Everywhere that the user's `#include` lines could lead.
    fn candidates(&self, paths: &[&str], search: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut found = BTreeSet::new();
        for (path, content) in paths.iter().filter_map(|path| Some((Path::new(path), self.content(path)?))) {
            for folder in
                search.iter().map(PathBuf::as_path).chain(path.parent()).filter(|_| !content.includes.is_empty())
            {
                found.extend(content.includes.iter().map(|name| folder.join(name)));
            }
        }
        found
    }

    /// The files that could stand in for one that was read, and whether their content matters.
    ///
    /// It does for those that an `#include` names: gcc reports nothing of a `#pragma once` header
    /// that it skips because it looks just like another.
    fn surroundings(&self, paths: &[&str], search: &[PathBuf]) -> BTreeMap<PathBuf, bool> {
        let any_name = paths.iter().any(|path| self.content(path).is_some_and(|content| content.probes_for_headers));
        let names: BTreeSet<&OsStr> = paths.iter().flat_map(|path| Path::new(path).iter()).collect();
        let mut found = BTreeMap::new();
        let mut folders: Vec<_> = self.searched_folders(paths, search).into_iter().map(|folder| (folder, 0)).collect();
        while let Some((folder, depth)) = folders.pop() {
            for name in self.listing(&folder).iter().filter(|name| any_name || names.contains(name.as_os_str())) {
                let (path, whole) = (folder.join(name), self.root.join(&folder).join(name));
                if !whole.is_dir() {
                    found.insert(path, false);
                } else if depth < 8 && !files::name(&path).starts_with('.') && !whole.join("CACHEDIR.TAG").exists() {
                    folders.push((path, depth + 1));
                }
            }
        }
        found.extend(
            self.candidates(paths, search)
                .into_iter()
                .filter(|path| self.root.join(path).is_file())
                .map(|path| (path, true)),
        );
        found
    }

    /// Read once, or a folder of many sources would cost the square of their number.
    fn listing(&self, folder: &Path) -> Names {
        let whole = self.root.join(folder);
        let (now, mut known) = (stamp(&whole), crate::base::locked(&self.listings));
        match known.get(folder).filter(|(then, _)| *then == now) {
            Some((_, names)) => names.clone(),
            None => {
                let names: Arc<[_]> =
                    std::fs::read_dir(&whole).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect();
                known.insert(folder.to_owned(), (now, names.clone()));
                names
            }
        }
    }

    fn fingerprint(&self, surroundings: &BTreeMap<PathBuf, bool>) -> String {
        let describe = |(path, by_content): (&PathBuf, &bool)| {
            let path = path.to_string_lossy();
            format!("{path} {}", if *by_content { self.hash_of(&path) } else { String::new() })
        };
        Key::new("surroundings").with_all(surroundings.iter().map(describe)).hex()
    }

    fn watched(&self, paths: &[&str], search: &[PathBuf]) -> Vec<PathBuf> {
        // Cargo watches folders whole, so only what lies outside the searched ones needs adding.
        let above = self.candidates(paths, search).into_iter().filter(|path| path.iter().any(|part| part == ".."));
        let nearest =
            above.filter_map(|path| self.root.join(path).ancestors().find(|part| part.exists()).map(Path::to_owned));
        let folders = self
            .searched_folders(paths, search)
            .into_iter()
            .map(|folder| self.root.join(folder))
            .filter(|folder| folder.is_dir());
        let all = paths.iter().map(|path| self.root.join(path)).chain(folders).chain(nearest);
        all.map(|path| files::tidy(&path)).collect()
    }
}

impl Run {
    fn paths(&self) -> Vec<&str> {
        self.files.iter().map(|(path, _)| path.as_str()).collect()
    }

    fn result_key(&self, step: Key) -> Key {
        step.with(self.to_bytes())
    }
}

/// Size, and when the file last changed in a way that restoring its date does not hide.
pub(crate) fn stamp(path: &Path) -> Stamp {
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
