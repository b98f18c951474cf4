//! Header-only libraries such as CUTLASS, by path or by git commit.

use crate::download::{Network, git};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::shell::Shell;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dependency {
    pub git: Option<String>,
    pub rev: Option<String>,
    /// Whether a build may fetch the commit by itself.
    pub download: bool,
    pub path: Option<PathBuf>,
    /// The folders of its headers. This defaults to the dependency's `include` folder, or to its root if it has none.
    pub include: Vec<PathBuf>,
}

/// The variable that names a folder to use in place of a dependency.
pub fn variable(name: &str) -> String {
    format!("CUDAGEN_DEP_{}", name.to_uppercase().replace('-', "_"))
}

impl Dependency {
    pub fn of_commit(url: &str, commit: &str, include: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let include = include.into_iter().map(|folder| folder.as_ref().into()).collect();
        Self { git: Some(url.into()), rev: Some(commit.into()), include, ..Self::default() }
    }

    pub fn folders(&self, name: &str, env: &Environment, root: &Path) -> Result<Vec<PathBuf>> {
        if !cudagen_base::identifier::is_identifier(&name.replace('-', "_")) {
            return Err(Error::new(ErrorKind::Config, "this cannot be a dependency's name")
                .fix("use letters, digits, `_` and `-`"));
        }
        let own_copy = format!("set {} to a copy of it", variable(name));
        let (top, fix) = match (env.get(&variable(name)), &self.git, &self.rev, &self.path) {
            (Some(folder), ..) => (folder.into(), format!("correct or unset {}", variable(name))),
            (_, None, None, Some(path)) => {
                (path.clone(), format!("if it is a git submodule, run `git submodule update --init`; or {own_copy}"))
            }
            (_, Some(url), Some(commit), None) => {
                let fix = format!("run `cargo cudagen fetch {} {commit}`, or {own_copy}", Shell::HOST.quote(url));
                let folder = match git::checkout(env, commit)? {
                    Some(folder) => folder,
                    None if self.download => git::fetch(env, &Network::read(env)?, url, commit)
                        .map_err(|error| error.fix_by_command(format!("where the network can be reached, {fix}")))?,
                    None => {
                        return Err(Error::new(ErrorKind::Input, format!("its commit {commit} is not in the cache"))
                            .fix_by_command(fix));
                    }
                };
                (folder, fix)
            }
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
        match folders.iter().find(|folder| files::children(&root.join(folder)).is_empty()) {
            Some(_) if files::children(&root.join(&top)).is_empty() => {
                Err(Error::new(ErrorKind::Input, format!("it is not at {}", top.display())).fix(fix))
            }
            Some(folder) => Err(Error::new(ErrorKind::Input, format!("it has no headers in {}", folder.display()))
                .fix("correct its `include`")),
            None => Ok(folders),
        }
    }
}
