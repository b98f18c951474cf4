//! The things that CMake can learn of a machine, in a form in which they can be asked again.

use cudagen_base::codec::codec;
use cudagen_base::environment::Environment;
use cudagen_base::{files, process};
use cudagen_config::download::Network;
use cudagen_config::sources;
use cudagen_exec::stamp;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display};
use std::fs::{self, Metadata};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

/// These hold the descriptors of Cargo's jobserver.
const UNSTEADY: &[&str] = &["CARGO_MAKEFLAGS", "MAKEFLAGS"];
/// No layout of a package has its files further below a prefix.
const DEEPEST_PACKAGE: usize = 6;

/// The cheap questions come first. Programs come last, so that one runs only where CMake would run it too.
#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    Variable(String),
    /// The variables whose names start and end so.
    Variables {
        start: String,
        end: String,
    },
    Content(PathBuf),
    /// The size and date of a tool, a library or one of CMake's own files.
    Installed(PathBuf),
    /// Whether a path exists, what it is, and where it leads.
    Kind(PathBuf),
    /// The names in a folder.
    Entries(PathBuf),
    /// The names of a project's files.
    Sources(PathBuf),
    /// The paths in a folder, or at any depth below it, whose last part matches a pattern.
    Glob {
        folder: PathBuf,
        pattern: String,
        is_deep: bool,
    },
    /// The CMake files below some prefixes, in the folders that have one of `steps` as their name or start with one of `names`.
    Package {
        names: Vec<String>,
        prefixes: BTreeSet<PathBuf>,
        steps: BTreeSet<String>,
    },
    /// The sizes and dates of the files in a folder, or at any depth below it.
    Dates {
        folder: PathBuf,
        is_deep: bool,
    },
    /// The names and the content of the files at any depth below a folder.
    Contents(PathBuf),
    Output(Query),
}
codec! {
    enum Question {
        Variable(name), Variables { start, end }, Content(path), Installed(path), Kind(path), Entries(folder),
        Sources(folder), Glob { folder, pattern, is_deep }, Package { names, prefixes, steps }, Dates { folder, is_deep },
        Contents(folder), Output(query)
    }
}

/// A command that changes nothing.
#[derive(Clone, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Query {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// Where it runs. A relative path starts at the build tree.
    pub folder: PathBuf,
    /// The variables that the project has set or removed.
    pub variables: BTreeMap<String, Option<String>>,
}
codec! { struct Query { program, arguments, folder, variables } }

impl Display for Question {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(out, "the variable {name}"),
            Self::Variables { start, end } => write!(out, "one of the variables {start}*{end}"),
            Self::Content(path) | Self::Installed(path) | Self::Kind(path) => path.display().fmt(out),
            Self::Entries(folder) | Self::Sources(folder) => write!(out, "the list of files in {}", folder.display()),
            Self::Glob { folder, pattern, .. } => {
                write!(out, "the result of the glob {}", folder.join(pattern).display())
            }
            Self::Package { names, .. } => write!(out, "the result of the search for `{}`", names.join("` or `")),
            Self::Dates { folder, .. } | Self::Contents(folder) => write!(out, "a file in {}", folder.display()),
            Self::Output(query) => {
                write!(out, "the output of `{} {}`", files::name(&query.program), query.arguments.join(" "))
            }
        }
    }
}

pub(super) struct Answer {
    pub hash: String,
    /// When the answer may last have changed, where that is known.
    pub changed: Option<SystemTime>,
}

/// What the questions are put to.
pub(super) struct Machine<'a> {
    pub env: &'a Environment,
    pub network: &'a Network,
    pub build: PathBuf,
}

impl Machine<'_> {
    pub fn answer(&self, question: &Question) -> Answer {
        let mut seen = Seen::default();
        match question {
            Question::Variable(name) => self.add_variable(name, &mut seen),
            Question::Variables { start, end } => {
                let matches = |name: &&str| name.starts_with(start) && name.ends_with(end) && !UNSTEADY.contains(name);
                self.env.names().filter(matches).for_each(|name| self.add_variable(name, &mut seen));
            }
            Question::Content(path) => seen.add_content(path),
            Question::Installed(path) => {
                seen.add_target(path);
                fs::metadata(path).iter().for_each(|file| seen.add_date(file));
            }
            Question::Kind(path) => seen.add_kind(path),
            Question::Entries(folder) => seen.add_entries(folder),
            Question::Sources(folder) => {
                sources::files_below(folder).unwrap_or_default().iter().for_each(|path| seen.add_path(path));
            }
            Question::Glob { folder, pattern, is_deep } => {
                seen.add_matches(folder, glob::Pattern::new(pattern).ok().as_ref(), *is_deep);
            }
            Question::Package { names, prefixes, steps } => {
                let is_step = |name: &str| steps.contains(name) || names.iter().any(|start| name.starts_with(start));
                prefixes.iter().for_each(|prefix| seen.add_package_files(prefix, &is_step, DEEPEST_PACKAGE));
            }
            Question::Dates { folder, is_deep } => seen.add_dates(folder, *is_deep),
            Question::Contents(folder) => seen.add_contents(folder),
            Question::Output(query) => {
                if let Ok(finished) = process::capture(self.command(query).args(&query.arguments)) {
                    seen.add(format!("{} {:?} {:?}", finished.status, finished.stdout, finished.stderr).as_bytes());
                }
            }
        }
        Answer { hash: files::content_hash(&seen.bytes), changed: seen.changed }
    }

    /// When the repository last got a commit or a tag, for a question to git.
    pub fn repository_changed(&self, question: &Question) -> Option<SystemTime> {
        let Question::Output(query) = question else { return None };
        if !query.program.ends_with("git") {
            return None;
        }
        let mut command = self.command(query);
        command.args(query.arguments.iter().take(if query.arguments.first()? == "-C" { 2 } else { 0 }));
        let found = process::capture(command.args(["rev-parse", "--absolute-git-dir"])).ok()?;
        let folder = found.status.success().then(|| Path::new(found.stdout.trim_end()))?;
        ["HEAD", "logs/HEAD", "refs/heads", "refs/tags"].iter().filter_map(|name| modified(&folder.join(name))).max()
    }

    fn add_variable(&self, name: &str, seen: &mut Seen) {
        if let Some(value) = self.env.raw(name) {
            seen.add(name.as_bytes());
            seen.add(value.as_encoded_bytes());
        }
    }

    fn command(&self, query: &Query) -> Command {
        let mut command = self.env.command(&query.program);
        self.network.configure(&mut command);
        for (name, value) in &query.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.current_dir(self.build.join(&query.folder));
        command
    }
}

pub(super) fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

/// The instructions that this machine has.
pub(super) fn processor() -> Option<String> {
    let lines = BufReader::new(fs::File::open("/proc/cpuinfo").ok()?).lines();
    lines.map_while(Result::ok).find(|line| line.starts_with("flags") || line.starts_with("Features"))
}

/// An answer while it is put together.
#[derive(Default)]
struct Seen {
    bytes: Vec<u8>,
    changed: Option<SystemTime>,
    /// The folders that links led to, which may form a loop.
    linked: BTreeSet<PathBuf>,
}

impl Seen {
    fn add(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
        self.bytes.push(0);
    }

    fn add_path(&mut self, path: &Path) {
        self.add(path.as_os_str().as_encoded_bytes());
    }

    fn add_target(&mut self, path: &Path) {
        self.add_path(&path.canonicalize().unwrap_or_default());
    }

    fn note_change(&mut self, time: Option<SystemTime>) {
        self.changed = self.changed.max(time);
    }

    fn add_content(&mut self, path: &Path) {
        let Ok(content) = fs::read(path) else { return };
        self.add(&content);
        // The kernel's files have the date at which they were first opened.
        if !path.starts_with("/proc") {
            self.note_change(stamp(path).map(|(_, changed)| changed));
        }
    }

    fn add_date(&mut self, file: &Metadata) {
        let date = file.modified().ok();
        let age = date.and_then(|date| date.duration_since(SystemTime::UNIX_EPOCH).ok()).unwrap_or_default();
        self.add(&file.len().to_le_bytes());
        self.add(&age.as_nanos().to_le_bytes());
        self.note_change(date);
    }

    fn add_kind(&mut self, path: &Path) {
        let Ok(file) = fs::symlink_metadata(path) else { return };
        self.add(&[file.is_symlink().into(), path.is_dir().into()]);
        #[cfg(unix)]
        self.add(&std::os::unix::fs::MetadataExt::mode(&file).to_le_bytes());
        self.add_target(path);
        self.note_change(file.created().ok());
    }

    /// A folder's entries in the order in which it keeps them. Another order costs only a run of CMake.
    fn open(&mut self, folder: &Path) -> Vec<fs::DirEntry> {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().collect();
        self.note_change(modified(folder));
        entries
    }

    fn add_entries(&mut self, folder: &Path) {
        for entry in self.open(folder) {
            if !entry.file_type().is_ok_and(|ty| ty.is_symlink()) || entry.path().exists() {
                self.add(entry.file_name().as_encoded_bytes());
            }
        }
    }

    fn should_enter(&mut self, entry: &fs::DirEntry) -> bool {
        match entry.file_type() {
            Ok(ty) if ty.is_symlink() => {
                let path = entry.path();
                path.is_dir() && self.linked.insert(path.canonicalize().unwrap_or_default())
            }
            ty => ty.is_ok_and(|ty| ty.is_dir()),
        }
    }

    /// Without a pattern, everything matches.
    fn add_matches(&mut self, folder: &Path, pattern: Option<&glob::Pattern>, is_deep: bool) {
        let mut entries = self.open(folder);
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            if pattern.is_none_or(|pattern| pattern.matches(&entry.file_name().to_string_lossy())) {
                self.add_path(&entry.path());
            }
            if is_deep && self.should_enter(&entry) {
                self.add_matches(&entry.path(), pattern, true);
            }
        }
    }

    fn add_package_files(&mut self, folder: &Path, is_step: &dyn Fn(&str) -> bool, depth: usize) {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let name = entry.file_name().to_string_lossy().to_lowercase();
            if name.ends_with(".cmake") || name.ends_with(".cps") {
                self.add_path(&entry.path());
                self.note_change(entry.metadata().and_then(|file| file.created()).ok());
            } else if depth > 0 && is_step(&name) {
                self.add_package_files(&entry.path(), is_step, depth - 1);
            }
        }
    }

    fn add_contents(&mut self, folder: &Path) {
        for entry in self.open(folder) {
            self.add_path(&entry.path());
            self.add_kind(&entry.path());
            if self.should_enter(&entry) {
                self.add_contents(&entry.path());
            } else {
                self.add_content(&entry.path());
            }
        }
    }

    fn add_dates(&mut self, folder: &Path, is_deep: bool) {
        for entry in self.open(folder) {
            let path = entry.path();
            if is_deep && self.should_enter(&entry) {
                self.add_dates(&path, true);
            } else if let Ok(file) = fs::metadata(&path)
                && file.is_file()
            {
                self.add_path(&path);
                self.add_date(&file);
            }
        }
    }
}
