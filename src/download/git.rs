//! Fetches one commit of a git repository into the cache.

use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use std::path::{Path, PathBuf};

/// Where a commit's files are once they have been fetched.
pub(crate) fn checkout(env: &Environment, commit: &str) -> Result<PathBuf> {
    if ![40, 64].contains(&commit.len()) || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Error::new(
            ErrorKind::Config,
            format!("{commit:?} is not a commit's whole hash, and only that cannot change"),
        )
        .fix("give all 40 digits; `git ls-remote URL TAG` shows those of a tag"));
    }
    Ok(super::cache_folder(env, "git")?.join(commit.to_ascii_lowercase()))
}

/// Returns the commit's [`checkout`].
pub(crate) fn fetch(env: &Environment, url: &str, commit: &str) -> Result<PathBuf> {
    let folder = checkout(env, commit)?;
    if folder.is_dir() {
        return Ok(folder);
    }
    let (program, staging) = (super::program(env, "git")?, files::temporary_dir(&folder.with_file_name(""))?);
    let (tree, repository) = (staging.path().join("tree"), staging.path().join("repository"));
    files::create_dir(&tree)?;
    let stall = format!("http.lowSpeedTime={}", super::timeout(env));
    let git = |words: &[&str]| {
        let mut command = env.command(&program);
        // Inherited values of these variables, as a git hook has, could lead to the user's own repository.
        command.env("GIT_DIR", &repository).env("GIT_WORK_TREE", &tree).env_remove("GIT_INDEX_FILE");
        // Cargo hides a build script's output, so nobody would see that git waits for a password.
        command.envs(env.raw("OUT_DIR").map(|_| ("GIT_TERMINAL_PROMPT", "0")));
        command.args(["-c", "core.autocrlf=false", "-c", "http.lowSpeedLimit=1", "-c", &stall]).args(words);
        process::succeed(&mut command, &format!("git could not get {commit} from {url}")).map_err(|error| {
            error
                .of_kind(ErrorKind::Download)
                .fix("check the address and the commit, and that git can reach it from here")
        })
    };
    git(&["init", "--quiet", if commit.len() == 64 { "--object-format=sha256" } else { "--quiet" }])?;
    // Not every server gives out a single commit.
    git(&["fetch", "--quiet", "--depth=1", "--", url, commit])
        .or_else(|_| git(&["fetch", "--quiet", "--", url, "+refs/*:refs/all/*"]))?;
    git(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).map_err(|_| {
        Error::new(ErrorKind::Download, format!("{url} has no commit {commit}"))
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
