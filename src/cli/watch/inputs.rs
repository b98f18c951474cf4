//! Watches the files that a program is built from.
//!
//! An event only says that it is time to look. The contents decide, so it does not matter how an editor saves.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::sources::{self, Language};
use notify::event::{AccessKind, AccessMode};
use notify::{EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A file's date may lag behind the clock by this much, and two writes within it may get the same one.
const TICK: Duration = Duration::from_millis(20);

pub(super) struct Inputs {
    watcher: RecommendedWatcher,
    watched: BTreeSet<PathBuf>,
    known: HashMap<PathBuf, Content>,
}

#[derive(Clone)]
struct Content {
    hash: String,
    /// Unlike the date of modification, a rename or a copy cannot set this back.
    changed_at: SystemTime,
    read_at: SystemTime,
    is_empty: bool,
}

/// The inputs that exist.
#[derive(Clone, Default)]
pub(super) struct Snapshot(BTreeMap<PathBuf, Content>);

fn cannot_watch(error: notify::Error) -> Error {
    Error::new(ErrorKind::Io, format!("could not watch the sources: {error}"))
        .fix("raise `fs.inotify.max_user_watches` and `fs.inotify.max_user_instances` with sysctl")
}

/// Whether a file in a folder may be an input, and is neither an editor's backup nor something that the program writes.
pub(super) fn is_source(path: &Path) -> bool {
    let has_ending = path.extension().is_some();
    let is_cmake = path.ends_with("CMakeLists.txt") || path.extension().is_some_and(|ending| ending == "cmake");
    let is_rust = path.extension().is_some_and(|ending| ending == "rs") || path.ends_with("Cargo.toml");
    let is_code = has_ending && sources::may_be_included(path) || Language::of(path).is_some() || is_rust;
    (is_code || is_cmake) && !files::name(path).starts_with('#')
}

impl Inputs {
    pub fn new(wake: impl Fn() + Send + 'static) -> Result<Self> {
        let is_reading =
            |kind| matches!(kind, EventKind::Access(access) if access != AccessKind::Close(AccessMode::Write));
        let watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            if !event.is_ok_and(|event| is_reading(event.kind)) {
                wake();
            }
        });
        Ok(Self { watcher: watcher.map_err(cannot_watch)?, watched: BTreeSet::new(), known: HashMap::new() })
    }

    /// Reads these files, and those below these folders. A later change to any of them wakes the command.
    pub fn look(&mut self, paths: &BTreeSet<PathBuf>) -> Result<Snapshot> {
        let mut all = BTreeSet::new();
        let mut folders = BTreeSet::new();
        for path in paths {
            if path.is_dir() {
                folders.insert(path.clone());
                let tree = sources::tree_below(path).unwrap_or_default();
                folders.extend(tree.folders);
                all.extend(tree.files.into_iter().filter(|file| is_source(file)));
            } else {
                all.insert(path.clone());
            }
        }
        // A watch on the file itself would end when an editor replaces it.
        for file in &all {
            let real = file.is_symlink().then(|| file.canonicalize().ok()).flatten();
            folders.extend(
                [Some(file), real.as_ref()].into_iter().flatten().filter_map(|path| Some(path.parent()?.to_owned())),
            );
        }
        self.watch(folders)?;
        Ok(Snapshot(all.into_iter().filter_map(|path| Some((path.clone(), self.content(path)?))).collect()))
    }

    /// Each folder is named again, since it may have been removed and made anew. A missing one is awaited from above.
    fn watch(&mut self, folders: BTreeSet<PathBuf>) -> Result<()> {
        let existing = folders.iter().filter_map(|folder| folder.ancestors().find(|above| above.is_dir()));
        let wanted = BTreeSet::from_iter(existing.map(Path::to_owned));
        for folder in self.watched.difference(&wanted) {
            let _ = self.watcher.unwatch(folder);
        }
        for folder in &wanted {
            match self.watcher.watch(folder, RecursiveMode::NonRecursive) {
                Err(error) if folder.is_dir() => return Err(cannot_watch(error)),
                _ => {}
            }
        }
        self.watched = wanted;
        Ok(())
    }

    fn content(&mut self, path: PathBuf) -> Option<Content> {
        let metadata = path.metadata().ok()?;
        let changed_at = SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime() as u64, metadata.ctime_nsec() as u32);
        let is_current = |known: &&Content| known.changed_at == changed_at && changed_at + TICK < known.read_at;
        if let Some(known) = self.known.get(&path).filter(is_current) {
            return Some(known.clone());
        }
        let read_at = SystemTime::now();
        let bytes = files::read(&path).ok()?;
        let content = Content { hash: files::content_hash(&bytes), changed_at, read_at, is_empty: bytes.is_empty() };
        self.known.insert(path, content.clone());
        Some(content)
    }
}

impl Snapshot {
    /// The files that are new, gone or different.
    pub fn changes_since<'a>(&'a self, earlier: &'a Self) -> BTreeSet<&'a Path> {
        let hash_in = |snapshot: &'a Self, path| snapshot.0.get::<Path>(path).map(|content| &content.hash);
        let all = self.0.keys().chain(earlier.0.keys()).map(PathBuf::as_path);
        all.filter(|path| hash_in(self, path) != hash_in(earlier, path)).collect()
    }

    /// Whether an editor seems to be in the middle of saving, because a file has just become empty or is gone.
    pub fn is_half_saved(&self, earlier: &Self) -> bool {
        self.changes_since(earlier).into_iter().any(|path| self.0.get(path).is_none_or(|content| content.is_empty))
    }

    /// Whether a build that began after `before` was taken may have read other contents than these.
    ///
    /// With `counts_touches`, so may one during which a file was changed and changed back.
    pub fn overlaps_build(&self, before: &Self, began: SystemTime, counts_touches: bool) -> bool {
        let is_gone = |path: &PathBuf| !self.0.contains_key(path) && !path.exists();
        let is_written = |(path, now): (&PathBuf, &Content)| match before.0.get(path) {
            Some(then) => then.hash != now.hash || counts_touches && then.changed_at != now.changed_at,
            None => (began - TICK..=now.read_at).contains(&now.changed_at),
        };
        before.0.keys().any(is_gone) || self.0.iter().any(is_written)
    }

    /// Only the files that are wanted.
    pub fn part(&self, is_wanted: impl Fn(&Path) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|(path, _)| is_wanted(path))
                .map(|(path, content)| (path.clone(), content.clone()))
                .collect(),
        )
    }
}
