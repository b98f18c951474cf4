//! Header-only libraries such as CUTLASS, by path or by git commit. A build never fetches one.

use super::Common;
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::process::shell_word;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default)]
pub(crate) struct Dependency {
    pub git: Option<String>,
    pub rev: Option<String>,
    pub path: Option<PathBuf>,
    /// The folders of its headers. This defaults to the dependency's `include` folder, or to its root if it has none.
    pub include: Vec<PathBuf>,
}

/// Where a commit's files are once they have been fetched. Being named by their hash, they never change.
pub(crate) fn checkout(env: &Environment, commit: &str) -> Result<PathBuf> {
    if ![40, 64].contains(&commit.len()) || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(Error::new(
            ErrorKind::Config,
            format!("{commit:?} is not a commit's whole hash, and only that cannot change"),
        )
        .fix("give all 40 digits; `git ls-remote URL TAG` shows those of a tag"));
    }
    let cache = env.cache_dir().ok_or_else(|| {
        Error::new(ErrorKind::Config, "there is no home folder, and so no cache").fix("set CUDAGEN_CACHE_DIR")
    })?;
    Ok(cache.join("git").join(commit.to_ascii_lowercase()))
}

/// The variable that names a folder to use in place of a dependency.
fn variable(name: &str) -> String {
    format!("CUDAGEN_DEP_{}", name.to_uppercase().replace('-', "_"))
}

impl Dependency {
    fn folders(&self, name: &str, env: &Environment, root: &Path) -> Result<Vec<PathBuf>> {
        if !crate::base::identifier::is_identifier(&name.replace('-', "_")) {
            return Err(Error::new(ErrorKind::Config, "this cannot be a dependency's name")
                .fix("use letters, digits, `_` and `-`"));
        }
        let own_copy = format!("set {} to a copy of it", variable(name));
        let (top, fix) = match (env.get(&variable(name)), &self.git, &self.rev, &self.path) {
            (Some(folder), ..) => (folder.into(), format!("correct or unset {}", variable(name))),
            (_, None, None, Some(path)) => {
                (path.clone(), format!("if it is a git submodule, run `git submodule update --init`; or {own_copy}"))
            }
            (_, Some(url), Some(commit), None) => (
                checkout(env, commit)?,
                format!("run `cargo cudagen fetch {} {commit}`, or {own_copy}", shell_word(url)),
            ),
            _ => {
                return Err(Error::new(ErrorKind::Config, "it does not say where it is")
                    .fix("give it either `path`, or both `git` and `rev`"));
            }
        };
        let usual = if root.join(&top).join("include").is_dir() { top.join("include") } else { top.clone() };
        let folders = if self.include.is_empty() {
            vec![usual]
        } else {
            self.include.iter().map(|below| top.join(below)).collect()
        };
        match folders.iter().find(|folder| crate::base::files::children(&root.join(folder)).is_empty()) {
            Some(_) if crate::base::files::children(&root.join(&top)).is_empty() => {
                Err(Error::new(ErrorKind::Input, format!("it is not at {}", top.display())).fix(fix))
            }
            Some(folder) => Err(Error::new(ErrorKind::Input, format!("it has no headers in {}", folder.display()))
                .fix("correct its `include`")),
            None => Ok(folders),
        }
    }
}

impl Common {
    /// Finds the dependencies, and adds their folders to `include`.
    pub fn include_dependencies(&mut self, env: &Environment, root: &Path) -> Result<()> {
        for (name, dependency) in &self.dependencies {
            let folders = dependency.folders(name, env, root);
            self.include.extend(folders.map_err(|error| error.within(format_args!("dependency `{name}`")))?);
        }
        Ok(())
    }
}
