//! Finds the journals of a workspace and of `compile`, and decides which of them make up one build.

use super::record::{Header, Record, Unreadable, unix_milliseconds};
use crate::cli::{cargo, say};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, upkeep};
use cudagen_config::manifest;
use cudagen_exec::journal::{self, Heading};
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The most journals of `compile` that are kept.
const MOST_KEPT: usize = 200;
/// A profile's folder may lie as deep as `target/TOOL/TRIPLE/debug`.
const DEEPEST_PROFILE: usize = 3;

#[derive(clap::Args)]
#[command(next_help_heading = "Which build")]
pub(super) struct Filter {
    /// Only this package, which may be a dependency
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,
    /// Only builds in this profile [default: whichever was built last]
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
    /// Only builds in the release profile
    #[arg(short, long, conflicts_with = "profile")]
    release: bool,
    /// The folder that Cargo's `--target-dir` named
    #[arg(long, value_name = "FOLDER")]
    target_dir: Option<PathBuf>,
    /// The package's Cargo.toml
    #[arg(long, value_name = "PATH")]
    manifest_path: Option<PathBuf>,
}

pub(super) struct Search<'a> {
    env: &'a Environment,
    filter: &'a Filter,
    workspace: Option<Workspace>,
}

pub(super) struct Journals {
    /// The oldest comes first.
    pub found: Vec<Found>,
    /// The error for one that cannot be read.
    pub unreadable: Option<Error>,
}

struct Workspace {
    members: Vec<String>,
    lock_file: PathBuf,
    /// Cargo's target folder, and its build folder if that is another.
    folders: Vec<PathBuf>,
}

#[derive(Clone)]
pub(super) struct Found {
    pub path: PathBuf,
    pub header: Header,
    /// When its last line was written, in milliseconds since 1970.
    pub written: u64,
    /// A folder such as `target/debug`, unless `compile` wrote the journal.
    profile_folder: Option<PathBuf>,
}

/// `compile` has no folder of its own that lasts, so its journals are kept beside the cache.
fn folder_of_compile(env: &Environment) -> Option<PathBuf> {
    env.cache_dir().map(|cache| cache.join("timings"))
}

pub(crate) fn journals_of_compile(env: &Environment) -> Vec<PathBuf> {
    let mut paths = folder_of_compile(env).map(|folder| files::children(&folder)).unwrap_or_default();
    // The cache folder may be one of the user's own, so only the names that `heading_for_compile` gives count.
    paths.retain(|path| files::name(path).strip_suffix(".journal").is_some_and(|stem| upkeep::is_hash(stem, 32)));
    paths
}

/// Makes room for the journal of a `compile` that writes `output`. With the cache turned off, it has none.
pub(crate) fn heading_for_compile(env: &Environment, output: &Path) -> Option<Heading> {
    let folder = folder_of_compile(env).filter(|_| !env.is_off("CUDAGEN_CACHE"))?;
    let mut kept = journals_of_compile(env);
    if kept.len() >= MOST_KEPT {
        kept.sort_by_cached_key(|path| path.metadata().and_then(|file| file.modified()).ok());
        for path in &kept[..kept.len() - MOST_KEPT / 2] {
            let _ = std::fs::remove_file(path);
        }
    }
    let file = files::content_hash(env.absolute(output).as_os_str().as_encoded_bytes()) + ".journal";
    Some(Heading { path: folder.join(file), name: output.display().to_string(), driver: String::new() })
}

/// Each `exec` in a folder replaces the last one's journal.
pub(crate) fn heading_for_exec(env: &Environment, command: &[std::ffi::OsString]) -> Option<Heading> {
    let name = cudagen_base::text::join(command.iter().take(2).map(|word| word.display()), " ");
    Some(Heading { name, ..heading_for_compile(env, ".".as_ref())? })
}

/// The commands of one run of a build tool make one build.
pub(crate) fn heading_for_wrap(env: &Environment, output: &Path) -> Option<Heading> {
    Some(Heading { driver: journal::parent_process(), ..heading_for_compile(env, output)? })
}

impl<'a> Search<'a> {
    pub fn new(env: &'a Environment, filter: &'a Filter) -> Result<Self> {
        let named = filter.manifest_path.as_ref().map(|path| env.absolute(path));
        let mut search = Self { env, filter, workspace: None };
        if let Some(manifest) = named.or_else(|| manifest::find(env.current_dir())) {
            match Workspace::read(env, &manifest, filter.target_dir.as_deref()) {
                Ok(workspace) => search.workspace = Some(workspace),
                Err(error) if search.all().found.is_empty() => return Err(error),
                Err(error) => say(format_args!("note: only `compile` is shown, because {}", error.summary())),
            }
        }
        Ok(search)
    }

    /// Every journal that passes the filter.
    pub fn all(&self) -> Journals {
        let Filter { package, profile, release, target_dir, manifest_path } = self.filter;
        let profile = profile.as_deref().or(release.then_some("release"));
        let mut paths = Vec::new();
        for folder in self.workspace.iter().flat_map(|workspace| &workspace.folders) {
            for folder in profile_folders(folder, DEEPEST_PROFILE) {
                if profile.is_none_or(|name| folder.ends_with(folder_of_profile(name))) {
                    paths.extend(journals_in(&folder).into_iter().map(|path| (path, Some(folder.clone()))));
                }
            }
        }
        if package.is_none() && profile.is_none() && target_dir.is_none() && manifest_path.is_none() {
            paths.extend(journals_of_compile(self.env).into_iter().map(|path| (path, None)));
        }

        // Several workspaces may share a target folder.
        let packages = self.workspace.as_ref().map(Workspace::packages).unwrap_or_default();
        let is_meant = |Found { header, profile_folder, .. }: &Found| match profile_folder {
            Some(_) => packages.contains(&header.name) && package.as_ref().is_none_or(|name| *name == header.name),
            None => Path::new(&header.root).starts_with(self.env.current_dir()),
        };
        let mut all = Vec::new();
        let mut unreadable = None;
        for (path, profile_folder) in paths {
            let is_cargos = profile_folder.is_some();
            match Found::at(path, profile_folder) {
                Ok(found) if is_meant(&found) => all.push(found),
                Err(error) if is_cargos => unreadable = Some(error),
                _ => {}
            }
        }
        all.sort_by_key(|found| found.header.started);
        Journals { found: all, unreadable }
    }

    pub fn last_build(&self) -> Result<Vec<Found>> {
        let Journals { found: all, unreadable } = self.all();
        match (all.last(), unreadable) {
            (Some(last), unreadable) => {
                if let Some(error) = unreadable {
                    say(format_args!("note: {}", error.summary()));
                }
                Ok(same_build(std::slice::from_ref(last), &all))
            }
            (None, Some(error)) => Err(error),
            (None, None) => Err(self.nothing_found()),
        }
    }

    fn nothing_found(&self) -> Error {
        let Some(workspace) = &self.workspace else {
            let summary = format!("no build is on record in {}", self.env.current_dir().display());
            return Error::new(ErrorKind::Input, summary).fix(
                "run this in a package that Cargo has built, or where `compile`, `exec` or `wrap` ran with the cache on",
            );
        };
        let package = self.filter.package.as_ref().map(|name| format!(" of `{name}`")).unwrap_or_default();
        let profile = self.filter.profile.as_deref().or(self.filter.release.then_some("release"));
        let profile = profile.map(|name| format!(" in the profile `{name}`")).unwrap_or_default();
        Error::new(ErrorKind::Input, format!("no build{package}{profile} is on record"))
            .list("looked in", workspace.folders.iter().map(|folder| folder.display()))
            .fix("run `cargo build` first; if Cargo was given `--target-dir`, give the same here")
    }
}

impl Workspace {
    fn read(env: &Environment, manifest: &Path, target_dir: Option<&Path>) -> Result<Self> {
        let changed = env.with([("CARGO_TARGET_DIR", target_dir.map(|path| path.to_string_lossy().into_owned()))]);
        let metadata = cargo::metadata(&changed, manifest)?;
        let folders = std::iter::once(metadata.target_directory).chain(metadata.build_directory);
        let mut folders = Vec::from_iter(folders.map(PathBuf::from));
        folders.dedup();
        Ok(Self {
            members: metadata.packages.into_iter().map(|package| package.name.into_inner()).collect(),
            lock_file: metadata.workspace_root.join("Cargo.lock").into(),
            folders,
        })
    }

    /// The members and all their dependencies. Asking Cargo for those could start downloads and write the lock file.
    fn packages(&self) -> Vec<String> {
        let text = files::read_text(&self.lock_file).unwrap_or_default();
        let locked = text.lines().filter_map(|line| line.strip_prefix("name = \"")?.strip_suffix('"'));
        locked.map(str::to_owned).chain(self.members.clone()).collect()
    }
}

fn folder_of_profile(name: &str) -> &str {
    match name {
        "dev" | "test" => "debug",
        "bench" => "release",
        other => other,
    }
}

fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file())).map(|entry| entry.path())
}

fn profile_folders(folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for child in subfolders(folder) {
        if child.join("build").is_dir() {
            found.push(child);
        } else if depth > 1 {
            found.extend(profile_folders(&child, depth - 1));
        }
    }
    found
}

/// `OUT_DIR` is `build/NAME-HASH/out`, or `build/NAME/HASH/out` in Cargo's newer layout.
fn journals_in(profile_folder: &Path) -> Vec<PathBuf> {
    let units = subfolders(&profile_folder.join("build")).flat_map(|unit| subfolders(&unit).chain([unit]));
    units.map(|unit| unit.join("out/cudagen").join(journal::FILE)).filter(|path| path.is_file()).collect()
}

/// Those of `all` that belong to the same run of Cargo as one of `known`. Where that cannot be told, journals belong
/// together if they were written at the same time.
pub(super) fn same_build(known: &[Found], all: &[Found]) -> Vec<Found> {
    let belong_together = |a: &Found, b: &Found| {
        let overlap = a.header.started <= b.written && b.header.started <= a.written;
        a.is(b) || a.header.driver == b.header.driver && (!a.header.driver.is_empty() || overlap)
    };
    let mut members = known.to_vec();
    let mut next = 0;
    while let Some(member) = members.get(next).cloned() {
        for found in all.iter().filter(|found| belong_together(&member, found)) {
            if !members.iter().any(|known| known.is(found)) {
                members.push(found.clone());
            }
        }
        next += 1;
    }
    all.iter().filter(|found| members.iter().any(|member| member.is(found))).cloned().collect()
}

impl Found {
    fn at(path: PathBuf, profile_folder: Option<PathBuf>) -> Result<Self> {
        let read = || -> std::io::Result<_> {
            let file = File::open(&path)?;
            let mut line = Vec::new();
            BufReader::new(&file).take(1 << 16).read_until(b'\n', &mut line)?;
            Ok((files::text(line), unix_milliseconds(file.metadata()?.modified()?)))
        };
        let (line, written) = read().map_err(|error| files::failed("read", &path, error))?;
        let header = Header::parse(&line).map_err(|why| unreadable(&path, why))?;
        Ok(Self { path, header, written, profile_folder })
    }

    /// The next build puts its journal at the same path.
    pub fn is(&self, other: &Self) -> bool {
        self.path == other.path && self.header.started == other.header.started
    }

    pub fn profile(&self) -> Option<String> {
        self.profile_folder.as_deref().map(files::name).map(|name| if name == "debug" { "dev".into() } else { name })
    }

    pub fn read(&self) -> Result<Record> {
        // The writer is asked for first, so that one that ends in between is not taken for killed.
        let running_at = self.is_running().then(|| unix_milliseconds(SystemTime::now()));
        Record::parse(&files::read_text(&self.path)?, running_at).map_err(|why| unreadable(&self.path, why))
    }

    pub fn is_running(&self) -> bool {
        is_held(&self.path)
    }

    /// Whether Cargo is still building in this journal's folder, and so may yet run another package's script.
    pub fn is_cargo_running(&self) -> bool {
        // On Windows, the question itself could keep Cargo from opening its lock.
        let Some(folder) = self.profile_folder.as_ref().filter(|_| cfg!(unix)) else { return false };
        [".cargo-lock", ".cargo-build-lock"].iter().any(|name| is_held(&folder.join(name)))
    }
}

fn unreadable(path: &Path, why: Unreadable) -> Error {
    let (problem, fix) = match why {
        Unreadable::Damaged => ("is damaged".into(), "build the package again, after `cargo clean -p NAME`"),
        Unreadable::OtherVersion(version) => (
            format!("has format {version}, and this command reads format {}", journal::VERSION),
            "install the version of cargo-cudagen that the package builds with",
        ),
    };
    Error::new(ErrorKind::Input, format!("the record {} {problem}", path.display())).fix(fix)
}

/// Whether a living process has locked this file.
#[cfg(unix)]
fn is_held(path: &Path) -> bool {
    let Ok(file) = File::open(path) else { return false };
    // SAFETY: the descriptor is open. Closing it gives the lock back.
    let result = unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(&file), libc::LOCK_SH | libc::LOCK_NB) };
    result != 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}

/// Whether a living process has this file open for writing.
#[cfg(windows)]
fn is_held(path: &Path) -> bool {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ_AND_DELETE: u32 = 1 | 4;
    const SHARING_VIOLATION: i32 = 32;
    let opened = File::options().read(true).share_mode(SHARE_READ_AND_DELETE).open(path);
    opened.is_err_and(|error| error.raw_os_error() == Some(SHARING_VIOLATION))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_is_one_run_of_cargo_or_else_what_ran_at_the_same_time() {
        let found = |(name, driver, started, written): (&str, &str, u64, u64)| Found {
            path: name.into(),
            header: Header { started, jobs: 1, name: name.into(), root: String::new(), driver: driver.into() },
            written,
            profile_folder: None,
        };
        let of_cargo = [("a", "7", 0, 5), ("b", "8", 3, 30), ("c", "7", 20, 25)];
        let of_compile = [("d", "", 1, 2), ("e", "", 10, 15), ("f", "", 14, 22), ("g", "", 21, 23)];
        let all: Vec<_> = of_cargo.into_iter().chain(of_compile).map(found).collect();
        let with =
            |at: usize| String::from_iter(same_build(&all[at..=at], &all).into_iter().map(|one| one.header.name));
        assert_eq!((with(2), with(6)), ("ac".into(), "efg".into()));
    }
}
