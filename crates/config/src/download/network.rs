//! How to reach the network: as Cargo's own settings say.

use super::cargo_config::{CargoConfig, Setting};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::switch;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

/// The variables that lead git to a repository or a part of one. A git hook has them set to the user's own.
pub(super) const REPOSITORY_VARIABLES: &[&str] = &[
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_ATTR_SOURCE",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_INTERNAL_SUPER_PREFIX",
    "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
    "GIT_REFERENCE_BACKEND",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The settings of Cargo's tables `http` and `net`, with Cargo's defaults.
pub struct Network {
    /// The setting that keeps builds off the network, if one does, as a message names it.
    pub offline: Option<String>,
    /// It may hold a password. An empty one turns off the proxy that `https_proxy` and its kin name.
    pub proxy: Option<String>,
    /// The file of trusted certificates.
    pub certificates: Option<PathBuf>,
    pub(super) proxy_certificates: Option<PathBuf>,
    /// Whether Windows asks if a certificate was revoked.
    pub(super) checks_revocation: bool,
    /// The seconds after which a stalled server is given up.
    pub timeout: u32,
    /// A server that sends fewer bytes in a second counts as stalled.
    pub(super) lowest_speed: u32,
    retries: u32,
}

/// Why one attempt at a download failed.
pub(super) enum Failure {
    /// Another attempt may succeed.
    Transient(Error),
    Permanent(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Permanent(error)
    }
}

impl Network {
    pub fn read(env: &Environment) -> Result<Self> {
        let config = CargoConfig::read(env)?;
        let is_on = |setting: &Setting| !switch::is_off(&setting.text);
        let number = |setting: Option<Setting>, default| setting.map_or(Ok(default), |setting| setting.number());
        let path = |key| config.get(key).map(|setting| setting.path());
        let offline = config.variable("CUDAGEN_OFFLINE").filter(is_on).or_else(|| config.get("net.offline"));
        Ok(Self {
            offline: offline.filter(is_on).map(|setting| setting.origin),
            proxy: config.get("http.proxy").map(|setting| with_scheme(setting.text)),
            certificates: path("http.cainfo"),
            proxy_certificates: path("http.proxy-cainfo").or_else(|| path("http.cainfo")),
            checks_revocation: config.get("http.check-revoke").as_ref().is_none_or(is_on),
            timeout: number(config.get("http.timeout").or_else(|| config.variable("HTTP_TIMEOUT")), 30)?.max(1),
            lowest_speed: number(config.get("http.low-speed-limit"), 10)?,
            retries: number(config.get("net.retry"), 3)?,
        })
    }

    /// The settings for `cargo cudagen fetch`, which is how a user prepares for builds that stay offline.
    pub fn online(env: &Environment) -> Result<Self> {
        Ok(Self { offline: None, ..Self::read(env)? })
    }

    /// Fails if the user has told builds to stay off the network.
    pub fn check_online(&self) -> Result<()> {
        let Some(setting) = &self.offline else { return Ok(()) };
        Err(Error::new(ErrorKind::Download, format!("it has not been downloaded, and {setting} is set"))
            .fix_by_command("run `cargo cudagen fetch` where the network can be reached"))
    }

    /// Gives these settings to git, or to a program that runs git or uses libcurl, and hides the user's repository.
    pub fn configure(&self, command: &mut Command) {
        for name in REPOSITORY_VARIABLES {
            command.env_remove(name);
        }
        if let Some(proxy) = &self.proxy {
            for name in ["http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"] {
                command.env(name, proxy);
            }
        }
        command.envs(self.certificates.iter().map(|path| ("GIT_SSL_CAINFO", path)));
        command.envs(self.proxy_certificates.iter().map(|path| ("GIT_PROXY_SSL_CAINFO", path)));
        command.env("GIT_HTTP_LOW_SPEED_LIMIT", self.lowest_speed.to_string());
        command.env("GIT_HTTP_LOW_SPEED_TIME", self.timeout.to_string());
    }

    /// Repeats an attempt after each transient failure, with growing pauses, as often as `net.retry` allows.
    pub(super) fn with_retries(&self, mut attempt: impl FnMut() -> Result<(), Failure>) -> Result<()> {
        let mut retries_left = self.retries;
        let mut pause = FIRST_PAUSE;
        loop {
            match attempt() {
                Ok(()) => return Ok(()),
                Err(Failure::Transient(_)) if retries_left > 0 => retries_left -= 1,
                Err(Failure::Transient(error) | Failure::Permanent(error)) => return Err(error),
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    pub(super) fn stall_reason(&self) -> String {
        format!("the server stalled for {} s (CARGO_HTTP_TIMEOUT)", self.timeout)
    }
}

/// Cargo takes a proxy without a scheme too, but only the password of a whole URL is masked in messages.
fn with_scheme(proxy: String) -> String {
    if proxy.is_empty() || proxy.contains("://") { proxy } else { format!("http://{proxy}") }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_base::files;

    #[test]
    fn variables_override_nearer_files_which_override_farther_ones() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        for (name, text) in [
            ("home/config.toml", "http = { proxy = 'home:1', timeout = 1 }\nnet.offline = true"),
            ("work/.cargo/config", "include = ['a.toml', { path = 'b.toml' }]\n[http]\ncainfo = 'own.pem'"),
            ("work/.cargo/config.toml", "http.proxy = 'ignored:1'"),
            ("work/.cargo/a.toml", "net.retry = 1\nhttp.cainfo = 'a.pem'"),
            ("work/.cargo/b.toml", "include = ['config']\nnet.retry = 0x10"),
            ("work/member/.cargo/config.toml", "http.timeout = 7"),
        ] {
            files::write(&root.join(name), text).unwrap();
        }
        let home = root.join("home");
        let read = |variables: &[(&str, &str)]| {
            let all = variables.iter().copied().chain([("CARGO_HOME", home.to_str().unwrap())]);
            Network::read(&Environment::new(all, root.join("work/member")))
        };
        let network = read(&[("CUDAGEN_OFFLINE", "no")]).unwrap();
        assert_eq!(network.proxy.as_deref(), Some("http://home:1"));
        assert_eq!(network.certificates, Some(root.join("work/own.pem")));
        assert_eq!([network.timeout, network.retries], [7, 16]);
        assert!(network.offline.unwrap().starts_with("`net.offline` in "));

        let network = read(&[("CARGO_NET_OFFLINE", "false"), ("CARGO_HTTP_CAINFO", "x.pem")]).unwrap();
        assert_eq!(network.offline, None);
        assert_eq!(network.certificates, Some(root.join("work/member/x.pem")));
        assert_eq!(read(&[("CARGO_NET_RETRY", "few")]).err().unwrap().summary(), "CARGO_NET_RETRY cannot be `few`");
    }

    #[test]
    fn every_variable_that_git_calls_local_is_hidden() {
        let listed = cudagen_base::process::succeed(Command::new("git").args(["rev-parse", "--local-env-vars"]), "git");
        let listed = listed.unwrap().stdout;
        // These two carry credentials, and name no repository.
        let kept = ["GIT_CONFIG_PARAMETERS", "GIT_CONFIG_COUNT"];
        assert!(listed.contains("GIT_COMMON_DIR"));
        assert!(listed.lines().all(|name| REPOSITORY_VARIABLES.contains(&name) || kept.contains(&name)), "{listed}");
    }
}
