//! Decides how much of a CMake build must run again.
//!
//! CMake and its build tools go by dates and keep old option values, so some changes that Cargo
//! sees would leave them stale.

use super::mentions::Mentions;
use super::reply::Description;
use super::variables::Variable;
use cudagen_base::codec::{Codec, codec};
use cudagen_base::collections::Collect;
use cudagen_base::files;
use cudagen_exec::{Key, Stamp, stamp};
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// What the last build saw. It is written before the build too, so that a failed one keeps its objects.
pub struct State {
    /// The key of the configuration.
    pub configuration: Key,
    pub finished: bool,
    pub started: SystemTime,
    /// When the build ended, unless it was interrupted.
    pub ended: Option<SystemTime>,
    pub description: Description,
    /// The project's own files and everything that they included, with size and time of change.
    pub files: BTreeMap<PathBuf, Stamp>,
    /// Which files the compilers read.
    pub read: BTreeSet<PathBuf>,
    /// Those of them that the build tool does not know of.
    pub untracked: BTreeSet<PathBuf>,
    /// Whether a source may have read further files.
    pub has_unknown_headers: bool,
    /// Hashes of the files that were read and did not change meanwhile.
    pub contents: BTreeMap<PathBuf, String>,
    /// The files that the build rules start from. They include the inputs of custom commands.
    pub inputs: BTreeSet<PathBuf>,
    /// The variables that the project may have read while it was configured.
    pub variables: Vec<Variable>,
}
codec! { struct State { configuration, finished, started, ended, description, files, read, untracked, has_unknown_headers, contents, inputs, variables } }

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Work {
    Nothing,
    Build,
    /// Configures with CMake's cache deleted, so that changed defaults and globs take effect.
    Configure,
    Everything,
}

/// How much must run again, and why. Of two needs, the greater covers the other.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub work: Work,
    pub reason: String,
}

impl Work {
    pub fn because(self, reason: impl Into<String>) -> Need {
        Need { work: self, reason: reason.into() }
    }
}

impl Need {
    pub const NONE: Self = Self { work: Work::Nothing, reason: String::new() };
}

impl State {
    /// The state of a build that starts now. It takes over what an `earlier` one learned of the project.
    pub fn starting(configuration: Key, started: SystemTime, earlier: Option<Self>) -> Self {
        let mut state = Self {
            configuration,
            finished: false,
            started,
            ended: None,
            description: Description::default(),
            files: BTreeMap::new(),
            read: BTreeSet::new(),
            untracked: BTreeSet::new(),
            has_unknown_headers: false,
            contents: BTreeMap::new(),
            inputs: BTreeSet::new(),
            variables: Vec::new(),
        };
        if let Some(Self { description, read, untracked, variables, .. }) = earlier {
            state = Self { description, read, untracked, variables, ..state };
        }
        state
    }

    pub fn load(path: &Path) -> Option<Self> {
        Self::from_bytes(&std::fs::read(path).ok()?)
    }

    /// `tree` lists the files that the project's folder holds now.
    pub fn need(&self, configuration: Key, tree: &[PathBuf]) -> Need {
        if self.configuration != configuration {
            return Work::Everything.because("an option, a variable, the architectures or a tool changed");
        }
        let names: BTreeSet<_> = self.read.iter().filter_map(|path| path.file_name()).into_set();
        let mentioned = LazyCell::new(|| Mentions::of(&self.read));
        let is_mentioned = |path: &Path| mentioned.may_name(path);
        let added = tree.iter().filter(|path| !self.files.contains_key(*path)).map(|path| {
            // No build tool notices a new header that hides an old one.
            let hides = path.file_name().is_some_and(|name| names.contains(name));
            let work = if hides || is_mentioned(path) { Work::Everything } else { Work::Configure };
            work.because(format!("{} is new", path.display()))
        });
        let changed = self.files.iter().filter(|(path, old)| stamp(path) != **old).map(|(path, _)| {
            let work = match path.metadata().and_then(|file| file.modified()) {
                _ if self.untracked.contains(path) && hash(path).as_ref() != self.contents.get(path) => {
                    Work::Everything
                }
                Err(_) if is_mentioned(path) => Work::Everything,
                Err(_) => Work::Configure,
                _ if self.description.cmake_files.contains(path) => Work::Configure,
                // Some object may be newer than this file, and yet made from its old content.
                Ok(date) if self.ended.is_none_or(|ended| date <= ended && self.is_built_from(path)) => {
                    // conda and uv mark a toolkit's headers as changed whenever they link them somewhere else.
                    let is_same = self.contents.get(path).is_some_and(|old| hash(path).as_ref() == Some(old));
                    if is_same { Work::Nothing } else { Work::Everything }
                }
                Ok(_) if self.read.contains(path) => Work::Build,
                Ok(_) if !self.inputs.contains(path) && is_mentioned(path) => Work::Everything,
                // The project may have read it while it was configured.
                Ok(_) => Work::Configure,
            };
            work.because(format!("{} changed", path.display()))
        });
        let intact = self.finished
            && self.description.targets.iter().flat_map(|target| &target.artifacts).all(|path| path.exists());
        let unfinished = (!intact).then(|| Work::Build.because("the last build did not finish, or a library is gone"));
        added.chain(changed).chain(unfinished).max().unwrap_or(Need::NONE)
    }

    pub fn is_built_from(&self, path: &Path) -> bool {
        self.read.contains(path) || self.inputs.contains(path)
    }

    /// `configure_file` renews the permissions of what it keeps among the sources, which is no edit.
    pub fn excuse_touched_files(&mut self) {
        let started = self.started;
        let cmake_files = &self.description.cmake_files;
        for (path, noted) in
            self.files.iter_mut().filter(|(path, _)| !self.read.contains(*path) && !cmake_files.contains(path))
        {
            let is_old = path.metadata().and_then(|file| file.modified()).is_ok_and(|date| date < started);
            if let Some(now) = stamp(path).filter(|(size, _)| is_old && noted.is_some_and(|(old, _)| old == *size)) {
                *noted = Some(now);
            }
        }
    }

    /// A file that the build has written among the sources is no edit, although it changed during the build.
    pub fn excuse_generated_files(&mut self) {
        for path in self.description.targets.iter().flat_map(|target| &target.generated) {
            if let Some(noted) = self.files.get_mut(path) {
                *noted = stamp(path);
            }
        }
    }

    pub fn note_contents(&mut self) {
        let steady = |path: &PathBuf| {
            let hash = hash(path)?;
            (self.files.get(path)?.as_ref()? == &stamp(path)?).then(|| (path.clone(), hash))
        };
        self.contents = self.read.union(&self.inputs).filter_map(steady).into_map();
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
    std::fs::read(path).ok().map(|bytes| files::content_hash(&bytes))
}
