//! `cargo cudagen fetch`

use super::{cargo, print, say};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use crate::config::dependency::checkout;
use crate::config::manifest::Manifest;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A git repository [default: those in this package's `dependencies`]
    #[arg(requires = "commit")]
    url: Option<String>,
    /// The whole hash of its commit
    commit: Option<String>,
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let mut wanted = BTreeSet::from_iter(arguments.url.clone().zip(arguments.commit.clone()));
    if wanted.is_empty() {
        let manifest = Manifest::read(&cargo::Options::default().manifest(env)?)?;
        let dependencies =
            manifest.modules.iter().chain([&manifest.shared]).flat_map(|module| module.common.dependencies.values());
        wanted.extend(dependencies.filter_map(|one| one.git.clone().zip(one.rev.clone())));
    }
    if wanted.is_empty() {
        say("this package's manifest has no dependency with `git` and `rev`");
    }
    wanted.iter().try_for_each(|(url, commit)| print(fetch(env, url, commit)?.display()))
}

fn fetch(env: &Environment, url: &str, commit: &str) -> Result<PathBuf> {
    let folder = checkout(env, commit)?;
    if folder.is_dir() {
        return Ok(folder);
    }
    let program =
        env.which("git").ok_or_else(|| Error::new(ErrorKind::Tool, "git was not found").fix("install git"))?;
    let staging = files::temporary_dir(&folder.with_file_name(""))?;
    let (tree, repository) = (staging.path().join("tree"), staging.path().join("repository"));
    files::create_dir(&tree)?;
    let git = |words: &[&str]| {
        let mut command = env.command(&program);
        // Inherited values of these variables, as a git hook has, could lead to the user's own repository.
        command.env("GIT_DIR", &repository).env("GIT_WORK_TREE", &tree).env_remove("GIT_INDEX_FILE");
        process::succeed(
            command.args(["-c", "core.autocrlf=false"]).args(words),
            &format!("git could not get {commit} from {url}"),
        )
        .map_err(|error| error.fix("check the address and the commit, and that git can reach it from here"))
    };
    say(format_args!("fetching {commit} from {url}"));
    git(&["init", "--quiet", if commit.len() == 64 { "--object-format=sha256" } else { "--quiet" }])?;
    // Not every server gives out a single commit.
    git(&["fetch", "--quiet", "--depth=1", "--", url, commit])
        .or_else(|_| git(&["fetch", "--quiet", "--", url, "+refs/*:refs/all/*"]))?;
    git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).map_err(|_| {
        Error::new(ErrorKind::Tool, format!("{url} has no commit {commit}"))
            .fix("check `rev`; `git ls-remote URL` lists those of its branches and tags")
    })?;
    git(&["checkout", "--quiet", "--detach", commit])?;
    place(&tree, &folder).map(|()| folder)
}

/// Moves a checkout into place, so that it appears only once it is whole. Another fetch may have been quicker.
fn place(tree: &Path, folder: &Path) -> Result<()> {
    std::fs::rename(tree, folder)
        .or_else(|error| if folder.is_dir() { Ok(()) } else { Err(files::failed("move", tree, error)) })
}
