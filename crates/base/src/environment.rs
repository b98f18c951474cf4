//! The process environment as one injected value that remembers what was read.

use crate::collections::Collect;
use crate::error::{Error, ErrorKind, Result};
use crate::shell::Shell;
use crate::switch;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    current_dir: PathBuf,
    read: Mutex<BTreeSet<String>>,
}

impl Environment {
    pub fn from_process() -> Result<Self> {
        let current_dir = std::env::current_dir().map_err(|error| {
            Error::new(ErrorKind::Io, format!("could not read the current folder: {error}"))
                .fix("change to a folder that exists")
                .caused_by(error)
        })?;
        Ok(Self::new(std::env::vars_os(), current_dir))
    }

    pub fn new<K, V>(variables: impl IntoIterator<Item = (K, V)>, current_dir: PathBuf) -> Self
    where
        K: Into<OsString>,
        V: Into<OsString>,
    {
        let variables = variables.into_iter().map(|(name, value)| (key(&name.into()), value.into())).into_map();
        Self { variables, current_dir, read: Mutex::default() }
    }

    /// A copy with some variables changed. `None` leaves one as it is.
    pub fn with<'a>(&self, changes: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Self {
        let changes = changes.into_iter().filter_map(|(name, value)| Some((name.into(), value?.into())));
        Self::new(self.variables.clone().into_iter().chain(changes), self.current_dir.clone())
    }

    /// A variable that Cargo must watch. An empty one counts as unset.
    pub fn get(&self, name: &str) -> Option<String> {
        crate::locked(&self.read).insert(name.to_owned());
        self.unwatched(name)
    }

    /// A variable that Cargo sets itself, or that editors and job runners change all the time.
    pub fn unwatched(&self, name: &str) -> Option<String> {
        let value = self.raw(name)?.to_string_lossy();
        let is_one_word = name.starts_with("CUDAGEN_") || name.starts_with("CUDA_");
        let value = if cfg!(windows) && is_one_word { as_meant_in_cmd(&value) } else { &value };
        (!value.trim().is_empty()).then(|| value.to_owned())
    }

    /// An unwatched variable exactly as it is, so that an empty one differs from an unset one.
    pub fn raw(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(&key(name.as_ref())).map(OsString::as_os_str)
    }

    /// A watched variable that must be on or off, if it is set.
    pub fn switch(&self, name: &str) -> Result<Option<bool>> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let wrong = || Error::new(ErrorKind::Config, format!("{name} cannot be `{value}`")).fix("use `on` or `off`");
        switch::parse(&value).map(Some).ok_or_else(wrong)
    }

    /// Whether a watched variable is set to anything but a word for "off".
    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !switch::is_off(&value))
    }

    /// Whether a watched variable is set to a word for "off".
    pub fn is_off(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| switch::is_off(&value))
    }

    /// A watched variable, split into arguments as a shell would split it.
    pub fn arguments(&self, name: &str) -> Result<Vec<String>> {
        // `get` watches the variable, but on Windows it drops outer quotes, which matter here.
        let Some(value) = self.get(name).and(self.raw(name)).map(OsStr::to_string_lossy) else { return Ok(Vec::new()) };
        Shell::HOST.split(&value).ok_or_else(|| {
            Error::new(ErrorKind::Config, format!("{name} has an unclosed quote: {value}")).fix("close the quote")
        })
    }

    /// The variables whose names start so, such as those in which Cargo passes on what a dependency said.
    pub fn starting_with(&self, prefix: &str) -> Vec<(String, String)> {
        let names = self.names().filter(|name| name.starts_with(prefix));
        names.filter_map(|name| Some((name.to_owned(), self.unwatched(name)?))).collect()
    }

    /// The name of every variable, also of an empty one.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().filter_map(|name| name.to_str())
    }

    pub fn watched(&self) -> Vec<String> {
        crate::locked(&self.read).iter().cloned().collect()
    }

    pub fn current_dir(&self) -> &Path {
        &self.current_dir
    }

    pub fn absolute(&self, path: impl AsRef<Path>) -> PathBuf {
        crate::files::tidy(&self.current_dir.join(path))
    }

    /// A place where platforms keep things. Tests move all of these below a folder of their own.
    pub fn system_path(&self, path: &str) -> PathBuf {
        (self.unwatched("CUDAGEN_TEST_ROOT").unwrap_or_default() + path).into()
    }

    /// Every match of a program's name on `PATH`, or the program itself where a path is given.
    pub fn which_all(&self, program: impl AsRef<OsStr>) -> Vec<PathBuf> {
        let found = which::which_in_all(program.as_ref(), self.raw("PATH"), &self.current_dir);
        found.map(|paths| paths.map(|path| self.absolute(path)).collect()).unwrap_or_default()
    }

    pub fn which(&self, program: impl AsRef<OsStr>) -> Option<PathBuf> {
        self.which_all(program).into_iter().next()
    }

    /// A command that sees this environment and no other.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.variables).current_dir(&self.current_dir).stdin(Stdio::null());
        command
    }

    /// Where the build cache lives.
    pub fn cache_dir(&self) -> Option<PathBuf> {
        self.user_dir("CUDAGEN_CACHE_DIR", "XDG_CACHE_HOME", ".cache", "cache")
    }

    /// Where installed toolkits live. Unlike the cache, it is not disposable.
    pub fn data_dir(&self) -> Option<PathBuf> {
        self.user_dir("CUDAGEN_HOME", "XDG_DATA_HOME", ".local/share", "data")
    }

    fn user_dir(&self, own: &str, xdg: &str, under_home: &str, on_windows: &str) -> Option<PathBuf> {
        let below = |variable, rest: &str| self.unwatched(variable).map(|base| Path::new(&base).join(rest));
        let chosen = self.get(own).map(PathBuf::from).or_else(|| below(xdg, "cudagen")).or_else(|| {
            if cfg!(windows) {
                below("LOCALAPPDATA", "cudagen").map(|base| base.join(on_windows))
            } else {
                below("HOME", under_home).map(|base| base.join("cudagen"))
            }
        });
        chosen.map(|path| self.absolute(path))
    }
}

/// cmd's `set` keeps the quotes around a value, and the space before `&&`.
fn as_meant_in_cmd(value: &str) -> &str {
    let value = value.trim();
    let inner = value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    inner.filter(|inner| !inner.contains('"')).unwrap_or(value)
}

fn key(name: &OsStr) -> OsString {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_settings_even_when_unset_and_treats_empty_as_unset() {
        let env = Environment::new([("A", " "), ("PATH", "/bin")], "/".into());
        assert_eq!((env.get("A"), env.get("B")), (None, None));
        assert_eq!(env.unwatched("PATH").as_deref(), Some("/bin"));
        assert_eq!(env.watched(), ["A", "B"]);
    }

    #[test]
    fn every_word_for_off_is_off() {
        let with = |value| Environment::new([("A", value)], "/".into());
        for env in ["0", "false", "OFF", " no"].map(with) {
            assert!(env.is_off("A") && !env.is_on("A") && env.switch("A").unwrap() == Some(false));
        }
        for env in ["1", "True", "on", "yes"].map(with) {
            assert!(env.is_on("A") && !env.is_off("A") && env.switch("A").unwrap() == Some(true));
        }
        assert!(with("perhaps").switch("A").is_err() && !with("").is_on("A") && !with("").is_off("A"));
    }
}
