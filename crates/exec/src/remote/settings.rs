//! The variables that set up a shared cache and an executor. The helper reads those for the network itself.
//!
//! Cargo watches none of them, because they change no result, and because Cargo saves the values that it watches.

use super::protocol::Role;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{secrets, switch};

/// Starts the name of each of these variables.
pub const PREFIX: &str = "CUDAGEN_REMOTE_";
pub const CACHE: &str = "CUDAGEN_REMOTE_CACHE";
pub const EXECUTOR: &str = "CUDAGEN_REMOTE_EXECUTOR";
pub const WRITE: &str = "CUDAGEN_REMOTE_WRITE";
pub const MIN_SECONDS: &str = "CUDAGEN_REMOTE_MIN_SECONDS";
const JOBS: &str = "CUDAGEN_REMOTE_JOBS";
const TOOLS: &str = "CUDAGEN_REMOTE_TOOLS";

const USUAL_JOBS: usize = 100;
/// Each remote job has a thread here, and its source's texts in memory.
const MOST_JOBS: usize = 2000;

pub struct Settings {
    /// The addresses, as messages may show them.
    cache: Option<String>,
    executor: Option<String>,
    writes: bool,
    /// The most actions that the executor has at once.
    pub jobs: usize,
    /// A step that is expected to take fewer milliseconds stays on this machine.
    pub least_milliseconds: u64,
    /// The folder in which the workers have the tools, which are then never uploaded.
    pub tools: Option<String>,
}

impl Settings {
    /// Returns `None` if no address is set, or if the cache is off.
    pub fn read(env: &Environment) -> Result<Option<Self>> {
        let address = |name| env.unwatched(name).filter(|text| !switch::is_off(text)).map(|text| shown(&text));
        let cache = address(CACHE);
        let executor = address(EXECUTOR).filter(|_| !cfg!(windows));
        if cache.is_none() && executor.is_none() || env.is_off("CUDAGEN_CACHE") {
            return Ok(None);
        }
        let jobs = |text: &str| text.parse().ok().filter(|count| (1..=MOST_JOBS).contains(count));
        let milliseconds = |text: &str| Some((text.parse::<f64>().ok().filter(|time| *time >= 0.0)? * 1000.0) as u64);
        let folder = |text: &str| text.starts_with('/').then(|| text.trim_end_matches('/').to_owned());
        Ok(Some(Self {
            cache,
            executor,
            writes: parsed(env, WRITE, switch::parse, "use `on` or `off`")?.unwrap_or(false),
            jobs: parsed(env, JOBS, jobs, &format!("use a number from 1 to {MOST_JOBS}"))?.unwrap_or(USUAL_JOBS),
            least_milliseconds: parsed(env, MIN_SECONDS, milliseconds, "use a number such as 0.5")?.unwrap_or(1000),
            tools: parsed(env, TOOLS, folder, "use the folder's absolute path on the workers")?,
        }))
    }

    /// The address of a role's server, without its password. Returns `None` for a role that is not wanted.
    pub fn address(&self, role: Role) -> Option<&str> {
        match role {
            Role::Read => self.cache.as_deref(),
            Role::Write => self.cache.as_deref().filter(|_| self.writes),
            Role::Execute => self.executor.as_deref(),
        }
    }
}

fn parsed<T>(env: &Environment, name: &str, parse: impl Fn(&str) -> Option<T>, fix: &str) -> Result<Option<T>> {
    let Some(text) = env.unwatched(name) else { return Ok(None) };
    let wrong = || Error::new(ErrorKind::Config, format!("{name} cannot be `{}`", text.escape_debug())).fix(fix);
    parse(text.trim()).map(Some).ok_or_else(wrong)
}

/// An address without its login and its query, either of which may be a secret.
pub fn shown(address: &str) -> String {
    let address = address.trim();
    let address = match (address.split_once("://"), address.rsplit_once('@')) {
        (Some((scheme, _)), Some((_, host))) if scheme != "file" => format!("{scheme}://***@{host}"),
        (None, Some((_, host))) if !std::path::Path::new(address).has_root() => format!("***@{host}"),
        _ => secrets::masked(address),
    };
    let address = address.split_once('?').map_or(address.clone(), |(start, _)| format!("{start}?***"));
    address.replace(char::is_control, " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<Settings>> {
        let env = Environment::new(variables.iter().copied(), "/".into());
        let settings = Settings::read(&env);
        assert!(env.watched().iter().all(|name| !name.starts_with(PREFIX)));
        settings
    }

    #[test]
    fn nothing_is_written_unless_that_is_asked_for() {
        assert!(read(&[(WRITE, "1"), (JOBS, "wrong")]).unwrap().is_none());
        assert!(read(&[(CACHE, "/a"), ("CUDAGEN_CACHE", "off")]).unwrap().is_none());
        let settings = read(&[(CACHE, "/a")]).unwrap().unwrap();
        assert_eq!(Role::ALL.map(|role| settings.address(role)), [Some("/a"), None, None]);
        assert_eq!(read(&[(CACHE, "/a"), (WRITE, "yes\n")]).unwrap().unwrap().address(Role::Write), Some("/a"));
        for wrong in [(WRITE, "perhaps"), (JOBS, "0"), (JOBS, "9999"), (MIN_SECONDS, "-1"), (TOOLS, "tools")] {
            assert!(read(&[(CACHE, "/a"), wrong]).err().unwrap().summary().starts_with(wrong.0));
        }
    }

    #[test]
    fn no_form_of_address_shows_its_secret() {
        for address in ["grpcs://secret@h", "https://me:se/c?ret@h", "me:secret@h:80", "https://h/a?token=secret"] {
            assert!(!shown(address).contains("se") && !shown(address).contains("ret"), "{}", shown(address));
        }
        assert_eq!(shown("/home/me@work/cache\n"), "/home/me@work/cache");
    }
}
