//! Fetches one commit of a git repository into the cache.
//!
//! The user's settings apply only while objects are transferred: there they give credentials and other addresses, and
//! the commit's hash keeps them from changing what arrives. The files are checked out with no settings at all.

use super::network::{Failure, Network};
use super::stall::run_unless_stalled;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process, upkeep};
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

/// These override the user's settings that would run programs, fetch more, or refuse a commit during a transfer.
const TRANSFER_SETTINGS: &[&str] = &[
    "core.hooksPath=/dev/null",
    "core.fsmonitor=",
    "gc.auto=0",
    "maintenance.auto=false",
    "fetch.fsckObjects=false",
    "fetch.recurseSubmodules=no",
    "fetch.writeCommitGraph=false",
    // git reports its progress only while it receives objects that it keeps as a pack.
    "fetch.unpackLimit=1",
    "transfer.unpackLimit=1",
    "transfer.credentialsInUrl=allow",
];

/// What git says when the network or the server failed. Its exit status is the same for a wrong password.
const TRANSIENT: &[&str] = &[
    "returned error: 5",
    "returned error: 429",
    "could not resolve",
    "unable to look up",
    "failed to connect",
    "unable to connect",
    "connection refused",
    "connection reset",
    "timed out",
    "too slow",
    "empty reply",
    "early eof",
    "rpc failed",
    "hung up unexpectedly",
];

const FIX: &str = "check the address and the commit, and that git can reach it from here";

/// The folder of a commit's files, if they have been fetched.
pub fn checkout(env: &Environment, commit: &str) -> Result<Option<PathBuf>> {
    let name = folder_name(commit)?;
    let mut candidates = super::folders(env, upkeep::COMMITS).into_iter().map(|folder| folder.join(&name));
    Ok(candidates.find(|folder| upkeep::hold(&upkeep::receipt(folder)) && folder.is_dir()))
}

pub fn is_in_checkout(env: &Environment, path: &Path) -> bool {
    let is_below = |folder: &PathBuf| {
        let name = path.strip_prefix(folder).ok().and_then(|rest| rest.iter().next());
        name.is_some_and(|name| upkeep::is_commit(&name.to_string_lossy()))
    };
    super::folders(env, upkeep::COMMITS).iter().any(is_below)
}

fn folder_name(commit: &str) -> Result<String> {
    Some(commit.to_ascii_lowercase()).filter(|name| upkeep::is_commit(name)).ok_or_else(|| {
        Error::new(ErrorKind::Config, format!("{commit:?} is not a commit's whole hash, and only that cannot change"))
            .fix("give all 40 digits; `git ls-remote URL TAG` shows those of a tag")
    })
}

/// Fetches a commit that has no [`checkout`] yet, and returns its folder.
pub fn fetch(env: &Environment, network: &Network, url: &str, commit: &str) -> Result<PathBuf> {
    network.check_online()?;
    let name = folder_name(commit)?;
    let program = super::program(env, "git")?;
    let staging = super::staging_folder(env, upkeep::COMMITS)?;
    let fetch = Fetch { env, network, program, staging: staging.path(), url, commit };
    files::create_dir(&fetch.tree())?;

    let format = (commit.len() == 64).then_some("--object-format=sha256");
    fetch.run_isolated(["init", "--quiet", "--template="].into_iter().chain(format))?;
    network.with_retries(|| fetch.transfer())?;
    fetch.run_isolated(["cat-file", "-e", &format!("{commit}^{{commit}}")]).map_err(|_| {
        Error::new(ErrorKind::Download, format!("{url} has no commit {commit}"))
            .fix("check `rev`; `git ls-remote URL` lists those of its branches and tags")
    })?;
    fetch.run_isolated([
        "-c",
        "core.eol=lf",
        "-c",
        "core.longpaths=true",
        "checkout",
        "--quiet",
        "--detach",
        commit,
    ])?;

    let folder = staging.path().with_file_name(name);
    let size = size_of_tree(&fetch.tree());
    place(&fetch.tree(), &folder, size)?;
    super::account(env, &folder, size)?;
    Ok(folder)
}

/// The proxy in the user's git settings, which Cargo uses where it has none of its own.
pub(super) fn configured_proxy(env: &Environment, network: &Network) -> Option<String> {
    let mut command = env.command(env.which("git")?);
    network.configure(&mut command);
    let finished = process::capture(command.args(["config", "--global", "--includes", "http.proxy"])).ok()?;
    finished.status.success().then(|| finished.stdout.trim().to_owned())
}

struct Fetch<'a> {
    env: &'a Environment,
    network: &'a Network,
    program: PathBuf,
    /// The temporary folder of the repository and its files.
    staging: &'a Path,
    url: &'a str,
    commit: &'a str,
}

/// How one run of `git fetch` ended.
enum Transfer {
    Done,
    Stalled,
    Failed(Failure),
}

impl Fetch<'_> {
    fn tree(&self) -> PathBuf {
        self.staging.join("tree")
    }

    fn summary(&self) -> String {
        format!("git could not get {} from {}", self.commit, self.url)
    }

    fn use_own_repository(&self, command: &mut Command) {
        command.env("GIT_DIR", self.staging.join("repository")).env("GIT_WORK_TREE", self.tree());
    }

    /// Runs git with none of the user's or the system's settings.
    fn run_isolated<'w>(&self, words: impl IntoIterator<Item = &'w str>) -> Result<()> {
        let mut command = self.env.command(&self.program);
        for name in self.env.names().filter(|name| name.starts_with("GIT_")) {
            command.env_remove(name);
        }
        command.env("HOME", self.staging).env("XDG_CONFIG_HOME", self.staging);
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_ATTR_NOSYSTEM", "1");
        self.use_own_repository(&mut command);
        let finished = process::succeed(command.args(words), &self.summary());
        finished.map(drop).map_err(|error| error.of_kind(ErrorKind::Download))
    }

    fn transfer(&self) -> Result<(), Failure> {
        let outcome = match self.run_fetch(&["--depth=1", "--", self.url, self.commit])? {
            // Not every server gives out a single commit.
            Transfer::Failed(_) => self.run_fetch(&["--", self.url, "+refs/*:refs/all/*"])?,
            outcome => outcome,
        };
        match outcome {
            Transfer::Done => Ok(()),
            Transfer::Failed(failure) => Err(failure),
            Transfer::Stalled => {
                // The git that was killed leaves its lock, which would stop the next attempt.
                let _ = std::fs::remove_file(self.staging.join("repository/shallow.lock"));
                let summary = format!("{}: {}", self.summary(), self.network.stall_reason());
                Err(Failure::Transient(Error::new(ErrorKind::Download, summary).fix(FIX)))
            }
        }
    }

    fn run_fetch(&self, words: &[&str]) -> Result<Transfer> {
        let mut command = self.env.command(&self.program);
        self.network.configure(&mut command);
        self.use_own_repository(&mut command);
        self.override_proxy(&mut command);
        command.env("LC_ALL", "C").args(TRANSFER_SETTINGS.iter().flat_map(|setting| ["-c", setting]));
        command.args(["fetch", "--progress", "--no-tags"]).args(words);
        // Cargo hides a build script's output, so nobody would see that git waits for a password.
        command.envs(self.env.raw("OUT_DIR").map(|_| ("GIT_TERMINAL_PROMPT", "0")));

        // git is silent while someone types a password. Its own protocol never asks for one.
        let may_prompt = std::io::stderr().is_terminal() && !self.url.starts_with("git://");
        let patience = if may_prompt { Duration::MAX } else { Duration::from_secs(self.network.timeout.into()) };
        // A server that only hands out files makes git report no progress.
        let received = || size_of_tree(&self.staging.join("repository/objects"));
        let Some(finished) = run_unless_stalled(&mut command, patience, received)? else {
            return Ok(Transfer::Stalled);
        };
        if finished.status.success() {
            return Ok(Transfer::Done);
        }
        let printed = finished.stderr.to_lowercase();
        let shown = process::display(Command::new("git").arg("fetch").args(words));
        let error = finished.into_error(&self.summary(), shown);
        let error = error.of_kind(ErrorKind::Download).fix(FIX);
        let is_transient = TRANSIENT.iter().any(|text| printed.contains(text));
        Ok(Transfer::Failed(if is_transient { Failure::Transient(error) } else { Failure::Permanent(error) }))
    }

    /// Puts Cargo's proxy before git's own `http.proxy`. A `-c` would show its password to the machine's other users.
    fn override_proxy(&self, command: &mut Command) {
        let Some(proxy) = &self.network.proxy else { return };
        let count = self.env.unwatched("GIT_CONFIG_COUNT").and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
        command.env(format!("GIT_CONFIG_KEY_{count}"), "http.proxy").env(format!("GIT_CONFIG_VALUE_{count}"), proxy);
        command.env("GIT_CONFIG_COUNT", count.saturating_add(1).to_string());
    }
}

fn size_of_tree(path: &Path) -> u64 {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => files::children(path).iter().map(|child| size_of_tree(child)).sum(),
        found => found.map_or(0, |file| file.len()),
    }
}

/// Moves a checkout into place, so that it appears only once it is whole. Another fetch may have been quicker.
fn place(tree: &Path, folder: &Path, size: u64) -> Result<()> {
    let receipt = upkeep::receipt(folder);
    if folder.join(".git").exists() {
        return Err(Error::new(ErrorKind::Download, format!("the repository {} is in the way", folder.display()))
            .fix("move it, or set CUDAGEN_CACHE_DIR to another folder"));
    }
    // The releases that wrote no receipts let the user's git settings change the files.
    if !receipt.exists() {
        upkeep::discard(folder)?;
    }
    files::write(&receipt, size.to_string())?;
    upkeep::hold(&receipt);
    std::fs::rename(tree, folder)
        .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(files::failed("move", tree, error)) })
}
