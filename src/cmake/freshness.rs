//! Decides how much of a CMake build must run again.
//!
//! CMake and its build tools go by dates and keep old option values, so some changes that Cargo
//! sees would leave them stale.

use super::reply::Description;
use crate::base::codec::{Codec, codec};
use crate::base::files;
use crate::cpp::depfile;
use crate::exec::inputs::stamp;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// What the last build saw. It is written before the build too, so that a failed one keeps its objects.
pub(super) struct State {
    pub settings: String,
    pub finished: bool,
    pub started: SystemTime,
    /// `None` where it was interrupted.
    pub ended: Option<SystemTime>,
    pub description: Description,
    /// The project's own files and everything that they included, with size and time of change.
    pub files: BTreeMap<PathBuf, Option<(u64, SystemTime)>>,
    /// Which files the compilers read, and which of those the C sources did.
    pub read: BTreeSet<PathBuf>,
    pub read_by_c: BTreeSet<PathBuf>,
    /// Hashes of the files that were read and did not change meanwhile.
    pub contents: BTreeMap<PathBuf, String>,
}
codec! { struct State { settings, finished, started, ended, description, files, read, read_by_c, contents } }

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Work {
    Nothing,
    Build,
    /// With the cache deleted, so that changed defaults and globs take effect.
    Configure,
    Everything,
}

impl State {
    pub fn load(path: &Path) -> Option<Self> {
        Self::from_bytes(&std::fs::read(path).ok()?)
    }

    /// `tree` is the files that the project's folder holds now. The reason comes with the answer.
    pub fn work(&self, settings: &str, tree: &[PathBuf]) -> (Work, String) {
        if self.settings != settings {
            return (Work::Everything, "an option, a variable, the architectures or a tool changed".into());
        }
        let names: BTreeSet<_> = self.read.iter().filter_map(|path| path.file_name()).collect();
        let added = tree.iter().filter(|path| !self.files.contains_key(*path)).map(|path| {
            // No build tool notices a new header that hides an old one.
            let hides = path.file_name().is_some_and(|name| names.contains(name));
            (if hides { Work::Everything } else { Work::Configure }, format!("{} is new", path.display()))
        });
        let changed = self.files.iter().filter(|(path, old)| stamp(path) != **old).map(|(path, _)| {
            let work = match path.metadata().and_then(|file| file.modified()) {
                Err(_) => Work::Configure,
                _ if self.description.cmake_files.contains(path) => Work::Configure,
                // Some object may be newer than this file, and yet made from its old content.
                Ok(date) if self.ended.is_none_or(|ended| date <= ended && self.read.contains(path)) => {
                    // conda and uv mark a toolkit's headers as changed whenever they link them somewhere else.
                    let is_same = self.contents.get(path).is_some_and(|old| hash(path).as_ref() == Some(old));
                    if is_same { Work::Nothing } else { Work::Everything }
                }
                Ok(_) if self.read.contains(path) => Work::Build,
                // The project may have read it while it was configured.
                Ok(_) => Work::Configure,
            };
            (work, format!("{} changed", path.display()))
        });
        let intact = self.finished
            && self.description.targets.iter().flat_map(|target| &target.artifacts).all(|path| path.exists());
        let unfinished = (!intact).then(|| (Work::Build, "the last build did not finish, or a library is gone".into()));
        added.chain(changed).chain(unfinished).max().unwrap_or((Work::Nothing, String::new()))
    }

    /// `configure_file` renews the permissions of what it keeps among the sources, which is no edit.
    pub fn excuse_touched_files(&mut self) {
        let (started, cmake_files) = (self.started, &self.description.cmake_files);
        for (path, noted) in
            self.files.iter_mut().filter(|(path, _)| !self.read.contains(*path) && !cmake_files.contains(path))
        {
            let is_old = path.metadata().and_then(|file| file.modified()).is_ok_and(|date| date < started);
            if let Some(now) = stamp(path).filter(|(size, _)| is_old && noted.is_some_and(|(old, _)| old == *size)) {
                *noted = Some(now);
            }
        }
    }

    pub fn note_contents(&mut self) {
        let steady = |path: &PathBuf| {
            let hash = hash(path)?;
            (self.files.get(path)?.as_ref()? == &stamp(path)?).then(|| (path.clone(), hash))
        };
        self.contents = self.read.iter().filter_map(steady).collect();
    }

    /// Notes the files that are not known yet. One that changed during the build stays unknown.
    pub fn note<'a>(&mut self, paths: impl IntoIterator<Item = &'a PathBuf>) {
        for path in paths {
            let started = self.started;
            self.files.entry(path.clone()).or_insert_with(|| stamp(path).filter(|(_, changed)| *changed <= started));
        }
    }
}

fn hash(path: &Path) -> Option<String> {
    Some(blake3::hash(&std::fs::read(path).ok()?).to_hex()[..32].to_owned())
}

/// Each object with the files that its compiler read, from `ninja -t deps`.
pub(super) fn from_ninja(listing: &str) -> Vec<(String, PathBuf)> {
    let mut object = "";
    let pair = |line| {
        let line: &str = line;
        object = line.split_once(": #deps").map_or(object, |(name, _)| name);
        line.strip_prefix("    ").map(|path| (object.to_owned(), path.into()))
    };
    listing.lines().filter_map(pair).collect()
}

/// The same from a Makefile tree: the compilers' rules, or before CMake 3.20, CMake's own.
pub(super) fn from_makefiles(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for path in files::children(folder).into_iter().filter(|path| !path.is_symlink()) {
        let name = files::name(&path);
        if path.is_dir() {
            found.extend(from_makefiles(&path));
        } else if name.ends_with(".o.d") || name.ends_with(".obj.d") || name == "depend.make" {
            let rules = files::read_text(&path).unwrap_or_default().replace("\\\n", " ");
            for rule in rules.lines().filter(|line| !line.starts_with('#')) {
                let object = rule.split(": ").next().unwrap_or_default().trim();
                found.extend(depfile::parse(rule).into_iter().map(|file| (object.to_owned(), file)));
            }
        }
    }
    found
}
