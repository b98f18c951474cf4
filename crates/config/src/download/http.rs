//! Downloads a file whose size and hash are known into the cache.

use super::network::{Failure, Network};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process, upkeep};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

// curl's exit codes.
const UNSUPPORTED_PROTOCOL: i32 = 1;
const HTTP_ERROR: i32 = 22;
const TIMED_OUT: i32 = 28;
/// A name was not resolved, or a connection failed or broke off. Cargo tries again after these too.
const TRANSIENT: &[i32] = &[5, 6, 7, 16, 18, TIMED_OUT, 35, 52, 55, 56, 92];

/// curl is told to write the HTTP status after the body, which takes this many bytes.
const STATUS_BYTES: u64 = 3;

const RETRY: &str = "check your network and proxy, and tell the crate's author if it happens again";

/// What a file must be.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pin {
    pub size: u64,
    /// Its BLAKE3 hash, in hexadecimal.
    pub hash: String,
}

impl Pin {
    pub fn of(path: &Path) -> Result<Self> {
        let mut hasher = blake3::Hasher::new();
        let read = File::open(path).and_then(|file| hasher.update_reader(file).map(drop));
        read.map_err(|error| files::failed("read", path, error))?;
        Ok(Self { size: hasher.count(), hash: hasher.finalize().to_string() })
    }

    /// Fails unless the file is the pinned one. `shown` names it in the error.
    pub fn verify(&self, path: &Path, shown: &str) -> Result<()> {
        let size = path.metadata().map_err(|error| files::failed("read", path, error))?.len();
        let pinned = self.size;
        let fault = if size < pinned {
            format!("is cut short: it has {size} of {pinned} bytes")
        } else if size > pinned {
            format!("has more than the {pinned} bytes that are pinned for it")
        } else if Self::of(path)? != *self {
            "does not have the hash that is pinned for it".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::new(ErrorKind::Download, format!("{shown} {fault}")))
    }

    /// The file in the cache, if it has been downloaded and is still whole.
    pub fn cached(&self, env: &Environment) -> Option<PathBuf> {
        let mut candidates = super::folders(env, upkeep::PACKS).into_iter().map(|folder| folder.join(&self.hash));
        candidates.find(|path| upkeep::hold(path) && self.verify(path, "").is_ok())
    }
}

/// Whether a file is the short text that stands for a large one in a checkout that was made without Git LFS.
pub fn is_lfs_pointer(path: &Path) -> bool {
    const START: &[u8] = b"version https://git-lfs.github.com/spec/";
    let mut start = [0; START.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == START
}

/// Returns the file's path in the cache, where it appears only once it is whole and checked.
pub fn fetch(env: &Environment, network: &Network, url: &str, pin: &Pin) -> Result<PathBuf> {
    let staging = super::staging_folder(env, upkeep::PACKS)?;
    let partial = staging.path().join("download");
    network.with_retries(|| transfer(env, network, url, &partial, pin.size))?;
    pin.verify(&partial, url).map_err(|error| error.fix(RETRY))?;
    let path = staging.path().with_file_name(&pin.hash);
    std::fs::rename(&partial, &path).map_err(|error| files::failed("write", &path, error))?;
    upkeep::hold(&path);
    super::account(env, &path, pin.size)?;
    Ok(path)
}

fn curl(env: &Environment, network: &Network) -> Result<Command> {
    let mut command = env.command(super::program(env, "curl")?);
    // Only as the first argument does this keep curl from reading `.curlrc`.
    command.arg("--disable");
    command.args(["--silent", "--show-error", "--fail", "--globoff", "--proto", "=https,http"]);
    // Release pages redirect to their storage. Only HTTPS shows that the new server is the one that was meant.
    command.args(["--location", "--max-redirs", "5", "--proto-redir", "=https"]);
    let timeout = network.timeout.to_string();
    command.args(["--connect-timeout", &timeout, "--speed-time", &timeout]);
    command.args(["--speed-limit", &network.lowest_speed.to_string()]);
    if let Some(path) = &network.certificates {
        command.arg("--cacert").arg(path);
    }
    if let Some(path) = &network.proxy_certificates {
        command.arg("--proxy-cacert").arg(path);
    }
    command.args((!network.checks_revocation).then_some("--ssl-no-revoke"));
    command.args(["--write-out", "%{http_code}", "--config", "-"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// The options that may hold a password, which every user of the machine could read on a command line.
fn private_options(env: &Environment, network: &Network, url: &str) -> String {
    let line = |name: &str, value: &str| {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('\r', r"\r");
        format!("{name} = \"{escaped}\"\n")
    };
    let proxy = network.proxy.clone().or_else(|| super::git::configured_proxy(env, network));
    line("url", url) + &proxy.map(|proxy| line("proxy", &proxy)).unwrap_or_default()
}

/// Stops soon after `size`, so that no server can fill the disk.
fn transfer(env: &Environment, network: &Network, url: &str, path: &Path, size: u64) -> Result<(), Failure> {
    let not_written = |error| files::failed("write", path, error);
    let mut file =
        File::options().read(true).write(true).create(true).truncate(true).open(path).map_err(not_written)?;
    let mut command = curl(env, network)?;
    let mut curl = command.spawn().map_err(|error| process::not_started(&command, error))?;
    if let Some(mut input) = curl.stdin.take() {
        // A curl that has ended already says why below.
        let _ = input.write_all(private_options(env, network, url).as_bytes());
    }
    let most = size + STATUS_BYTES;
    let copied = curl.stdout.take().map_or(Ok(0), |body| io::copy(&mut body.take(most + 1), &mut file));
    if !copied.as_ref().is_ok_and(|count| *count <= most) {
        let _ = curl.kill().and_then(|()| curl.wait());
        return Ok(copied.map(drop).map_err(not_written)?);
    }
    let output = curl.wait_with_output().map_err(|error| process::not_started(&command, error))?;
    let http_status = split_off_status(&mut file).map_err(not_written)?;
    let code = output.status.code().unwrap_or(-1);
    let reason = match code {
        0 => return Ok(()),
        UNSUPPORTED_PROTOCOL => "it redirects to an address that is not HTTPS".to_owned(),
        TIMED_OUT => network.stall_reason(),
        _ => files::text(output.stderr).trim().to_owned(),
    };
    let error = Error::new(ErrorKind::Download, format!("could not download {url}: {reason}")).fix(RETRY);
    let is_server_busy = code == HTTP_ERROR && matches!(http_status, Some(429 | 500..));
    Err(if is_server_busy || TRANSIENT.contains(&code) { Failure::Transient(error) } else { Failure::Permanent(error) })
}

fn split_off_status(file: &mut File) -> io::Result<Option<u16>> {
    let body_length = file.metadata()?.len().saturating_sub(STATUS_BYTES);
    let mut status = Vec::new();
    file.seek(io::SeekFrom::Start(body_length))?;
    file.read_to_end(&mut status)?;
    file.set_len(body_length)?;
    Ok(files::text(status).parse().ok())
}
