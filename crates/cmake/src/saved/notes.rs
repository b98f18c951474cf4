//! What is known of a run of CMake while its trace is read.

use super::folder_use::FolderUse;
use super::questions::Question;
use super::relocation::Place;
use crate::cache_file::CacheFile;
use crate::configuration::Configuration;
use crate::trace::Call;
use cudagen_base::collections::Collect;
use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_config::toolchain::Toolkit;
use cudagen_config::variables;
use cudagen_nvcc::Nvcc;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// What CMake, the `cc` crate and the compilers read without any CMake file naming it.
#[rustfmt::skip]
const VARIABLES: &[&str] = &[
    "PATH", "LIB", "INCLUDE", "LIBRARY_PATH", "CUDA_VISIBLE_DEVICES", "CROSS_COMPILE", "RUSTC_LINKER",
    "CC_KNOWN_WRAPPER_CUSTOM",
];

/// Why a run of CMake cannot be stood in for. The text follows the word "because".
#[derive(Debug, PartialEq)]
pub(super) struct Doubt(pub String);

impl Doubt {
    /// `deed` says what the call does.
    pub fn about(call: &Call, deed: &str) -> Self {
        Self(format!("`{}` at {}:{} {deed}", call.command, call.file.display(), call.line))
    }
}

/// Whose code a command is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The code with which CMake examines the system and the compilers.
    Detection,
    /// CMake's other modules.
    Module,
    Project,
}

/// A `find_package` that looked for a package's own CMake files.
pub(super) struct PackageSearch {
    pub names: Vec<String>,
    pub hints: Vec<PathBuf>,
    pub suffixes: Vec<String>,
}

/// The arguments of the `find_` commands. Each is taken to have had those of all the others too.
#[derive(Default)]
pub(super) struct Searches {
    pub hints: BTreeSet<PathBuf>,
    pub suffixes: BTreeSet<PathBuf>,
    /// The variables, such as `ZLIB_ROOT`, that add prefixes because of a `find_package`.
    pub roots: BTreeSet<String>,
    pub packages: Vec<PackageSearch>,
}

pub(super) struct Notes<'a> {
    pub env: &'a Environment,
    pub toolkit: &'a Toolkit,
    /// The module's folder. All that it holds comes of the configuration and of the run itself.
    pub folder: &'a Path,
    pub build: PathBuf,
    pub cmake_root: PathBuf,

    pub questions: BTreeSet<Question>,
    /// The files outside the module's folder that `configure_file` made.
    pub written: BTreeSet<PathBuf>,
    pub asks_git: bool,
    /// The compilers that are detected, as the files that describe them.
    pub detected: BTreeSet<PathBuf>,

    /// The folders whose `CMakeLists.txt` has run.
    pub source_folders: BTreeSet<PathBuf>,
    /// Every word that each of the variables that matter has held.
    pub values: BTreeMap<String, BTreeSet<String>>,
    /// The variables that have held something that the trace does not show.
    pub computed: BTreeSet<String>,
    /// The changes that the project has made to the environment.
    pub environment: BTreeMap<String, Option<String>>,
    /// Each text that has been written to a file in the module's folder.
    pub generated: BTreeMap<PathBuf, Vec<String>>,
    pub folder_use: FolderUse,
    /// The targets that stand for files from elsewhere.
    pub imported: BTreeSet<String>,
    pub searches: Searches,
    /// The files whose text has been searched for variables.
    scanned: BTreeSet<PathBuf>,
}

impl<'a> Notes<'a> {
    pub fn new(nvcc: &Nvcc<'a>, configuration: &Configuration<'a>, cache: &CacheFile, place: &Place) -> Self {
        let mut notes = Self {
            env: nvcc.executor.env,
            toolkit: &nvcc.toolchain.toolkit,
            folder: configuration.folder,
            build: configuration.folder.join("build"),
            cmake_root: cache.get("CMAKE_ROOT").unwrap_or("/nowhere").into(),
            questions: VARIABLES.iter().map(|name| Question::Variable(name.to_string())).into_set(),
            written: BTreeSet::new(),
            asks_git: false,
            detected: BTreeSet::new(),
            source_folders: BTreeSet::new(),
            values: BTreeMap::new(),
            computed: BTreeSet::new(),
            environment: BTreeMap::new(),
            generated: BTreeMap::new(),
            folder_use: FolderUse::new(place),
            imported: BTreeSet::new(),
            searches: Searches::default(),
            scanned: BTreeSet::new(),
        };
        notes.ask(Question::Variables { start: "CMAKE_".into(), end: String::new() });
        notes.ask(Question::Content("/proc/sys/kernel/osrelease".into()));
        for entry in &cache.entries {
            notes.add_values(entry.name, &mut entry.value.split(';'));
        }
        for (name, value) in &configuration.defines {
            notes.add_values(name.split(':').next().unwrap_or(name), &mut value.split(';'));
        }
        notes
    }

    pub fn ask(&mut self, question: Question) {
        self.questions.insert(question);
    }

    pub fn add_values(&mut self, name: &str, words: &mut dyn Iterator<Item = &str>) {
        let words = words.filter(|word| !word.is_empty()).map(str::to_owned);
        self.values.entry(name.to_owned()).or_default().extend(words);
    }

    /// The values of the variables whose names start with `CMAKE_` and hold `part`.
    pub fn values_like(&self, part: &str) -> Vec<String> {
        let named = self.values.iter().filter(|(name, _)| name.starts_with("CMAKE_") && name.contains(part));
        named.flat_map(|(_, words)| words.iter().cloned()).collect()
    }

    /// Where a path lies if that is outside the module's folder, which has links to the toolkit.
    pub fn outside(&self, path: &Path) -> Option<PathBuf> {
        let mut path = files::tidy(path);
        if path.starts_with(self.folder) {
            path = path.canonicalize().ok()?;
            if path.starts_with(self.folder.canonicalize().ok()?) {
                return None;
            }
        }
        Some(path)
    }

    /// The paths that an argument may mean. The trace does not say in which folder a function was called.
    pub fn resolve(&self, call: &Call, word: &str) -> Vec<PathBuf> {
        if word.starts_with('/') {
            vec![word.into()]
        } else if call.is_outermost && call.file.ends_with("CMakeLists.txt") {
            vec![call.file.with_file_name("").join(word)]
        } else {
            self.source_folders.iter().map(|folder| folder.join(word)).collect()
        }
    }

    /// Asks about a file whose text CMake ran or may have expanded, and about the variables that the text names.
    pub fn ask_about_code(&mut self, path: &Path) {
        if !self.scanned.insert(path.to_owned()) {
            return;
        }
        let is_cmakes = path.starts_with(&self.cmake_root);
        if let Some(path) = self.outside(path).filter(|path| !self.written.contains(path)) {
            self.ask(if is_cmakes { Question::Installed(path) } else { Question::Content(path) });
        }
        for reference in variables::cmake_references(&files::read_text(path).unwrap_or_default()) {
            let Some((start, rest)) = reference.split_once("${") else {
                self.ask(Question::Variable(reference.to_owned()));
                continue;
            };
            let end = rest.rsplit('}').next().unwrap_or_default();
            // Where CMake's own modules make a whole name, it is one that is asked about anyway, such as `CFLAGS`.
            if !(is_cmakes && start.is_empty() && end.is_empty()) {
                self.ask(Question::Variables { start: start.to_owned(), end: end.to_owned() });
            }
        }
    }

    /// Asks about the files that CMake's cache names: all of them, or else only the compilers and their tools.
    pub fn ask_about_found_files(&mut self, cache: &CacheFile, wants_all: bool) {
        for entry in cache.entries.iter().filter(|entry| wants_all || entry.name.starts_with("CMAKE_")) {
            if entry.ty == "FILEPATH" && entry.value.starts_with('/') {
                self.questions.extend(self.outside(entry.value.as_ref()).map(Question::Installed));
            }
        }
    }
}
