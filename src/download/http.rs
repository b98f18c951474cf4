//! Downloads a file whose size and hash are known into the cache.

use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::{files, process};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::Stdio;

// curl's exit codes.
const UNSUPPORTED_PROTOCOL: i32 = 1;
const TIMED_OUT: i32 = 28;

const RETRY: &str = "check your network and proxy, and tell the crate's author if it happens again";

/// What a file must be.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Pin {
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
        let (size, pinned) = (path.metadata().map_err(|error| files::failed("read", path, error))?.len(), self.size);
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
        self.place(env).ok().filter(|path| self.verify(path, "").is_ok())
    }

    fn place(&self, env: &Environment) -> Result<PathBuf> {
        Ok(super::cache_folder(env, "packs")?.join(&self.hash))
    }
}

/// Returns the file's path in the cache, where it appears only once it is whole and checked.
pub(crate) fn fetch(env: &Environment, url: &str, pin: &Pin) -> Result<PathBuf> {
    let path = pin.place(env)?;
    let staging = files::temporary_dir(&path.with_file_name(""))?;
    let partial = staging.path().join("download");
    transfer(env, url, &partial, pin.size)?;
    pin.verify(&partial, url).map_err(|error| error.fix(RETRY))?;
    std::fs::rename(&partial, &path).map_err(|error| files::failed("write", &path, error))?;
    Ok(path)
}

/// Stops one byte after `size`, so that no server can fill the disk.
fn transfer(env: &Environment, url: &str, path: &Path, size: u64) -> Result<()> {
    let (mut command, timeout) = (env.command(super::program(env, "curl")?), super::timeout(env));
    command.args(["--silent", "--show-error", "--fail", "--globoff", "--proto", "=https,http"]);
    // Release pages redirect to their storage. Only HTTPS shows that the new server is the one that was meant.
    command.args(["--location", "--max-redirs", "5", "--proto-redir", "=https"]);
    command.args(["--connect-timeout", &timeout, "--speed-limit", "1000", "--speed-time", &timeout, "--url", url]);
    let mut file = File::create(path).map_err(|error| files::failed("write", path, error))?;
    let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut curl = spawned.map_err(|error| process::not_started(&command, error))?;
    let copied = curl.stdout.take().map_or(Ok(0), |body| io::copy(&mut body.take(size + 1), &mut file));
    if !copied.as_ref().is_ok_and(|count| *count <= size) {
        let _ = (curl.kill(), curl.wait());
        return copied.map(drop).map_err(|error| files::failed("write", path, error));
    }
    let output = curl.wait_with_output().map_err(|error| process::not_started(&command, error))?;
    let reason = match output.status.code() {
        Some(0) => return Ok(()),
        Some(UNSUPPORTED_PROTOCOL) => "it redirects to an address that is not HTTPS".to_owned(),
        Some(TIMED_OUT) => format!("the server stalled for {timeout} s (CARGO_HTTP_TIMEOUT)"),
        _ => files::text(output.stderr).trim().to_owned(),
    };
    Err(Error::new(ErrorKind::Download, format!("could not download {url}: {reason}")).fix(RETRY))
}
