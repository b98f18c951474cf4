//! Reads Cargo's configuration from its variables and files. Cargo passes none of the files' values to a build script.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use toml::de::{DeTable, DeValue};

/// The tables whose values are kept.
const TABLES: &[&str] = &["http", "net"];

pub(super) struct CargoConfig<'a> {
    env: &'a Environment,
    /// The folder in which Cargo was started.
    start: PathBuf,
    /// The files' values, under keys such as `net.retry`.
    in_files: BTreeMap<String, Setting>,
}

#[derive(Clone)]
pub(super) struct Setting {
    pub text: String,
    /// The variable, or the key and its file, as a message names them.
    pub origin: String,
    /// The folder at which a relative path starts.
    base: PathBuf,
}

impl Setting {
    pub fn path(&self) -> PathBuf {
        files::tidy(&self.base.join(&self.text))
    }

    pub fn number(&self) -> Result<u32> {
        self.text.trim().parse().map_err(|_| {
            Error::new(ErrorKind::Config, format!("{} cannot be `{}`", self.origin, self.text))
                .fix("give a whole number")
        })
    }
}

impl<'a> CargoConfig<'a> {
    pub fn read(env: &'a Environment) -> Result<Self> {
        let mut config = Self { env, start: starting_folder(env), in_files: BTreeMap::new() };
        let folders = Vec::from_iter(config.start.ancestors().map(|folder| folder.join(".cargo")).chain(home(env)));
        let mut visited = Vec::new();
        for folder in folders {
            let names = ["config", "config.toml"];
            if let Some(path) = names.iter().map(|name| folder.join(name)).find(|path| path.is_file()) {
                config.add_file(&path, &mut visited)?;
            }
        }
        Ok(config)
    }

    /// Adds the values that no earlier file has set.
    fn add_file(&mut self, path: &Path, visited: &mut Vec<PathBuf>) -> Result<()> {
        let real = path.canonicalize().map_err(|error| files::failed("read", path, error))?;
        if visited.contains(&real) {
            return Ok(());
        }
        visited.push(real);
        let text = files::read_text(path)?;
        // The parser's whole message would quote a line, which may hold a token.
        let document = DeTable::parse(&text).map_err(|error| {
            Error::new(ErrorKind::Config, format!("{} is not valid TOML: {}", path.display(), error.message()))
                .fix("correct it; any command of Cargo's shows the line")
        })?;
        let entry = |name: &str| document.get_ref().get(name).map(|value| value.get_ref());
        let base = path.ancestors().nth(2).unwrap_or(path);
        for table in TABLES {
            for (name, value) in entry(table).and_then(DeValue::as_table).into_iter().flatten() {
                let Some(text) = scalar(value.get_ref()) else { continue };
                let key = format!("{table}.{}", name.get_ref());
                let origin = format!("`{key}` in {}", path.display());
                self.in_files.entry(key).or_insert(Setting { text, origin, base: base.to_owned() });
            }
        }
        // A file overrides those that it includes, and each of these overrides the ones before it.
        for included in entry("include").and_then(DeValue::as_array).into_iter().flat_map(|list| list.iter().rev()) {
            let name = included.get_ref().get("path").unwrap_or(included).get_ref().as_str();
            if let Some(path) = name.map(|name| path.with_file_name("").join(name)).filter(|path| path.is_file()) {
                self.add_file(&path, visited)?;
            }
        }
        Ok(())
    }

    /// The value of a key such as `http.proxy`. Its variable overrides the files.
    pub fn get(&self, key: &str) -> Option<Setting> {
        let variable = format!("CARGO_{}", key.to_uppercase().replace(['.', '-'], "_"));
        self.variable(&variable).or_else(|| self.in_files.get(key).cloned())
    }

    pub fn variable(&self, name: &str) -> Option<Setting> {
        let text = self.env.unwatched(name)?;
        Some(Setting { text, origin: name.to_owned(), base: self.start.clone() })
    }
}

fn scalar(value: &DeValue) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Boolean(is_on) => Some(is_on.to_string()),
        DeValue::Integer(number) => Some(i64::from_str_radix(number.as_str(), number.radix()).ok()?.to_string()),
        _ => None,
    }
}

fn home(env: &Environment) -> Option<PathBuf> {
    let user = || env.unwatched(if cfg!(windows) { "USERPROFILE" } else { "HOME" });
    let named = env.unwatched("CARGO_HOME").map(|folder| env.absolute(folder));
    named.or_else(|| Some(Path::new(&user()?).join(".cargo")))
}

/// The folder in which the user started Cargo or the command.
///
/// A build script runs in its own package's folder, and the configuration files of a dependency must not count.
pub(super) fn starting_folder(env: &Environment) -> PathBuf {
    let is_downloaded_package = home(env).is_some_and(|home| env.current_dir().starts_with(home));
    // The target folder usually lies in the user's workspace.
    let out_dir = env.raw("OUT_DIR").filter(|_| is_downloaded_package).map(PathBuf::from);
    folder_of_parent_cargo(env).or(out_dir).unwrap_or_else(|| env.current_dir().to_owned())
}

#[cfg(target_os = "linux")]
fn folder_of_parent_cargo(env: &Environment) -> Option<PathBuf> {
    let parent = PathBuf::from(format!("/proc/{}", std::os::unix::process::parent_id()));
    let cargo = Path::new(env.raw("CARGO")?).canonicalize().ok()?;
    (parent.join("exe").read_link().ok()? == cargo).then(|| parent.join("cwd").read_link().ok())?
}

#[cfg(not(target_os = "linux"))]
fn folder_of_parent_cargo(_: &Environment) -> Option<PathBuf> {
    None
}
