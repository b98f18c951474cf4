//! Remembers the results that serve only this machine and this version of cudagen, under the key of their inputs.

use super::inputs::{Inputs, Run};
use super::mentions::Mentions;
use super::state::State;
use super::store::Store;
use super::survey::Survey;
use super::vacancies::{Search, Vacancies};
use super::{Key, lookups};
use cudagen_base::codec::{Codec, codec};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::locked;
use std::collections::{BTreeSet, HashMap};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// Enough to go back and forth between a few branches.
const RUNS_KEPT: usize = 8;

pub struct Cache {
    store: Arc<Store>,
    state: State,
    inputs: Inputs,
    survey: Arc<Survey>,
    pub(crate) vacancies: Vacancies,
    /// The folders that the compilers search for headers without being told.
    default_folders: Mutex<BTreeSet<PathBuf>>,
    /// A lock for each result that is being made, so that threads which want the same one make it once.
    in_progress: Arc<Mutex<HashMap<Key, Arc<Mutex<()>>>>>,
}

/// A source file whose compilation reads other files, which are known only afterwards.
pub struct TrackedSource<'a> {
    /// The file, whose content is part of the key. It is empty where the text is among the inputs instead.
    pub path: &'a str,
    /// Tells apart the runs on one source, such as those for each architecture, in explanations.
    pub variant: &'a str,
    /// The user's include path, where a new file could hide one that was read.
    pub search_path: &'a [PathBuf],
}

/// A result, and the files and folders whose change could change it.
pub struct Tracked<T> {
    pub value: T,
    pub watched: Vec<PathBuf>,
    /// Why the result was not cached, if it depends on something that cannot be tracked.
    pub untracked: Option<Untracked>,
}

/// An input that cannot be compared between builds. Each variant holds a clause that says where it is used.
pub enum Untracked {
    Clock(String),
    /// A file whose name is not known, so that it cannot be watched either.
    File(String),
}

/// The files that a compiler read.
pub struct Read {
    pub files: Vec<PathBuf>,
    /// Whether an assembler ran that did not say which files it read.
    pub lacks_assembler_inputs: bool,
}

impl From<Vec<PathBuf>> for Read {
    fn from(files: Vec<PathBuf>) -> Self {
        Self { files, lacks_assembler_inputs: false }
    }
}

/// What a source depends on that no compiler lists.
pub struct Unreported {
    /// The names that the user's own files give `__has_include` or `#embed`.
    pub asked: BTreeSet<String>,
    /// Says where such a name is made by a macro.
    pub unknown_name: Option<String>,
    pub uses_clock: bool,
}

/// What a source was last compiled with. It only serves to explain why it is compiled again.
struct LastRun {
    inputs: Key,
    runs: Key,
}
codec! { struct LastRun { inputs, runs } }

impl Cache {
    pub fn new(store: Arc<Store>, inputs: Inputs, vacancies: Vacancies) -> Self {
        Self {
            state: State::new(store.clone()),
            store,
            inputs,
            survey: Arc::default(),
            vacancies,
            default_folders: Mutex::default(),
            in_progress: Arc::default(),
        }
    }

    /// The same cache for a command whose relative paths start at `root`.
    pub fn in_folder(&self, root: PathBuf, system_headers: &[PathBuf]) -> Self {
        Self {
            store: self.store.clone(),
            state: self.state.clone(),
            inputs: self.inputs.in_folder(root, system_headers),
            survey: self.survey.clone(),
            vacancies: Vacancies::default(),
            default_folders: Mutex::default(),
            in_progress: self.in_progress.clone(),
        }
    }

    /// The hash of a file's content, or nothing where it cannot be read.
    pub fn hash_of(&self, path: &str) -> String {
        self.inputs.hash_of(path)
    }

    /// Adds to the folders where a header that a source only asks for could appear.
    pub fn add_default_folders(&self, folders: &[PathBuf]) {
        locked(&self.default_folders).extend(folders.iter().cloned());
    }

    /// The value of this type that is stored under a key. Values of different types never replace each other.
    pub fn get<T: Codec>(&self, key: Key) -> Option<T> {
        T::from_bytes(&self.store.get(self.store.slot::<T>("result", key))?)
    }

    pub fn put<T: Codec>(&self, key: Key, value: &T) {
        self.store.put(self.store.slot::<T>("result", key), &value.to_bytes());
    }

    /// The result that was stored for these inputs, or else the one that `make` gives, which is then stored.
    ///
    /// `make` must depend on nothing but `inputs`.
    pub fn memoize<T: Codec>(&self, inputs: &impl Hash, make: impl FnOnce() -> Result<T>) -> Result<T> {
        self.memoize_under(Key::of(inputs), make)
    }

    /// A lock that a thread holds while it makes the result of this key.
    pub(crate) fn turn_for(&self, key: Key) -> Arc<Mutex<()>> {
        locked(&self.in_progress).entry(key).or_default().clone()
    }

    /// As [`Self::memoize`], for a result that is also looked up with [`Self::get`], or has another type of error.
    pub fn memoize_under<T: Codec, E>(&self, key: Key, make: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let turn = self.turn_for(self.store.slot::<T>("result", key));
        let _turn = locked(&turn);
        if let Some(value) = self.get(key) {
            return Ok(value);
        }
        let value = make()?;
        self.put(key, &value);
        Ok(value)
    }

    /// As [`Self::memoize`], for a result that also depends on a source and on the files that it includes.
    ///
    /// `make` is told why it has to run, and returns the files that it read. The key of the inputs leads to the lists
    /// of files that earlier runs read, and a list whose files all still have the same content leads to a result.
    pub fn memoize_tracked<T: Codec, R: Into<Read>>(
        &self,
        inputs: &impl Hash,
        source: &TrackedSource,
        make: impl FnOnce(&str) -> Result<(T, R)>,
    ) -> Result<Tracked<T>> {
        self.memoize_tracked_under(Key::of(inputs), source, make)
    }

    /// As [`Self::memoize_tracked`], for any type of error.
    pub fn memoize_tracked_under<T: Codec, R: Into<Read>, E>(
        &self,
        inputs: Key,
        source: &TrackedSource,
        make: impl FnOnce(&str) -> Result<(T, R), E>,
    ) -> Result<Tracked<T>, E> {
        // MSVC names headers by their absolute paths, so one checkout's list says nothing of another's files.
        let root = cfg!(windows).then(|| self.inputs.root());
        let inputs = Key::of(&(std::any::type_name::<T>(), inputs, root));
        // With the source's own hash in the key, other projects' files of the same name do not crowd out its runs.
        let key = Key::of(&(inputs, self.inputs.hash_of(source.path)));
        let mut runs: Vec<Run> = self.state.get(key).unwrap_or_default();
        for run in runs.iter().filter(|run| self.inputs.is_current(run, source.search_path)) {
            if let Some(value) = self.get(Key::of(&(key, run))) {
                let watched = self.watched(&run.paths(), source, run.places());
                return Ok(Tracked { value, watched, untracked: None });
            }
        }

        let place = Key::of(&(self.inputs.root(), source.path, source.variant));
        let reason = self.reason_to_run(self.state.get(place), inputs);
        self.state.put(place, &LastRun { inputs, runs: key });
        let started = SystemTime::now();
        let (value, read) = make(&reason)?;
        let Read { files, lacks_assembler_inputs } = read.into();
        let read = self.inputs.portable(&files);
        let paths: Vec<_> = read.iter().map(String::as_str).collect();
        let mentions = self.survey.of(self, &self.inputs, &paths, source.path);
        let system = Vec::from_iter(locked(&self.default_folders).iter().cloned());
        let places = lookups::places(&self.inputs, &mentions.lookups, &paths, source.search_path, &system);
        let watched = self.watched(&paths, source, &places);
        let untracked = untracked(mentions, lacks_assembler_inputs);
        if untracked.is_none()
            && let Some(run) = self.inputs.record(&paths, source.search_path, places, started)
        {
            self.put(Key::of(&(key, &run)), &value);
            runs.retain(|old| *old != run);
            runs.insert(0, run);
            runs.truncate(RUNS_KEPT);
            self.state.put(key, &runs);
        }
        Ok(Tracked { value, watched, untracked })
    }

    /// What Cargo can watch for one compilation. The rest is kept among the vacancies.
    fn watched(&self, paths: &[&str], source: &TrackedSource, places: &[super::inputs::Place]) -> Vec<PathBuf> {
        let default_folders = &Vec::from_iter(locked(&self.default_folders).iter().cloned());
        self.vacancies.note(&self.inputs, &Search { paths, own_folders: source.search_path, default_folders, places });
        self.inputs.watched(paths, source.search_path, places)
    }

    /// Whether any of the files that a source includes may tell the assembler to read another.
    pub fn has_assembler_input(&self, files: &[PathBuf], source: &str) -> bool {
        self.mentions(files, source).has_assembler_input
    }

    /// `files` are all that some sources read, with the system's headers.
    pub fn unreported(&self, files: &[PathBuf]) -> Unreported {
        let Mentions { lookups, unknown_name, clock, .. } = self.mentions(files, "");
        let own = lookups.into_iter().filter(|lookup| !self.is_system(Path::new(&lookup.from)));
        Unreported { asked: own.map(|lookup| lookup.name).into_set(), unknown_name, uses_clock: clock.is_some() }
    }

    fn mentions(&self, files: &[PathBuf], source: &str) -> Mentions {
        let read = self.inputs.portable(files);
        self.survey.of(self, &self.inputs, &Vec::from_iter(read.iter().map(String::as_str)), source)
    }

    fn reason_to_run(&self, last: Option<LastRun>, inputs: Key) -> String {
        if last.as_ref().is_some_and(|last| last.inputs != inputs) {
            return "it is not in the cache with these settings".into();
        }
        let runs = last.and_then(|last| self.state.get::<Vec<Run>>(last.runs)).unwrap_or_default();
        match runs.first().map(|run| self.inputs.changed_files(run)) {
            None => "it is not in the cache".into(),
            Some(changed) if changed.is_empty() => "a header was added or removed, or the result left the cache".into(),
            Some(changed) => format!("{} changed", changed.join(", ")),
        }
    }

    /// The folders of the toolkit's headers and of the system's.
    pub fn system_folders(&self) -> &[PathBuf] {
        &self.inputs.system_dirs
    }

    /// Whether a file lies among the headers that come with the compilers.
    pub fn is_system(&self, path: &Path) -> bool {
        self.inputs.is_system(path)
    }
}

fn untracked(mentions: Mentions, lacks_assembler_inputs: bool) -> Option<Untracked> {
    let of_assembler = (lacks_assembler_inputs && mentions.has_assembler_input)
        .then(|| "it uses `.incbin` or `.include`, and only gcc's assembler says which files those read".to_owned());
    mentions.unknown_name.or(of_assembler).map(Untracked::File).or(mentions.clock.map(Untracked::Clock))
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_base::files;

    /// A new build on the same store, which "compiles" `k.cu` with `inc/h.h`. Returns why it ran, if it did.
    fn build(root: &Path, flags: &str) -> Option<String> {
        let store = Arc::new(Store::new(vec![root.join(".store")], u64::MAX, ""));
        let cache = Cache::new(store, Inputs::new(root.to_owned(), &[]), Vacancies::default());
        cache.add_default_folders(&[root.join("default")]);
        let source = TrackedSource { path: "k.cu", variant: "", search_path: &["first".into(), "inc".into()] };
        let mut reason = None;
        let make = |why: &str| {
            reason = Some(why.to_owned());
            Ok((1u64, vec![PathBuf::from("k.cu"), "inc/h.h".into()]))
        };
        assert_eq!(cache.memoize_tracked(&flags, &source, make).unwrap().value, 1);
        reason
    }

    #[test]
    fn a_tracked_result_follows_its_flags_its_files_and_what_could_hide_them() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let write = |name, text| files::write(&folder.path().join(name), text).unwrap();
        write("k.cu", "#include <h.h>");
        write("inc/h.h", "one");
        assert_eq!(build(root, "-O2").unwrap(), "it is not in the cache");
        assert_eq!(build(root, "-O2"), None);
        write("inc/h.h", "two");
        assert_eq!(build(root, "-O2").unwrap(), "inc/h.h changed");
        write("inc/h.h", "one");
        assert_eq!(build(root, "-O2"), None);
        assert!(build(root, "-O3").unwrap().ends_with("with these settings"));
        write("first/h.h", "hides the other");
        assert!(build(root, "-O3").unwrap().starts_with("a header was added"));
    }

    #[test]
    fn a_tracked_result_follows_what_is_only_asked_for_or_embedded() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let write = |name, text| files::write(&folder.path().join(name), text).unwrap();
        write("k.cu", "#include <h.h>\n#if HAS(<lib/a.h>) || __has_include(\"cfg/b.h\")\n#embed \"data\"\n#endif");
        write("inc/h.h", "#define HAS(name) __has_include(name)");
        assert!(build(root, "").is_some());
        for (name, text) in [("default/lib/a.h", ""), ("cfg/b.h", ""), ("data", "one"), ("data", "two")] {
            assert_eq!(build(root, ""), None);
            write(name, text);
            assert!(build(root, "").is_some(), "{name}");
        }
        for text in ["#if __has_include(NAME)", "auto built = __DATE__;"] {
            write("inc/h.h", text);
            assert!(build(root, "").is_some() && build(root, "").is_some(), "{text}");
        }
    }
}
