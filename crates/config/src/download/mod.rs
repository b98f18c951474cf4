//! Gets files from the network with the user's own `git` and `curl`, always by a pinned commit or hash.

mod cargo_config;
pub mod git;
pub mod http;
mod mirror;
mod network;
mod stall;

pub use mirror::Mirror;
pub use network::Network;

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::upkeep::{self, CacheFolder};
use std::path::{Path, PathBuf};

/// The folders that may hold one kind of download: the cache's, and the package's own for when that cannot be written.
fn folders(env: &Environment, kind: &str) -> Vec<PathBuf> {
    let own = env.raw("OUT_DIR").map(|out_dir| env.absolute(out_dir).join("cudagen-downloads"));
    env.cache_dir().into_iter().chain(own).map(|root| root.join(kind)).collect()
}

/// A temporary folder in the first of the [`folders`] that can be written.
fn staging_folder(env: &Environment, kind: &str) -> Result<tempfile::TempDir> {
    let mut failure = Error::new(ErrorKind::Config, "there is no home folder, and so no cache");
    for folder in folders(env, kind) {
        upkeep::sweep(&folder);
        match files::temporary_dir(&folder) {
            Ok(staging) => return Ok(staging),
            Err(error) => failure = error,
        }
    }
    Err(failure.fix("set CUDAGEN_CACHE_DIR to a folder that can be written"))
}

/// Counts a new download towards the cache's size limit, if it lies in the cache.
fn account(env: &Environment, path: &Path, size: u64) -> Result<()> {
    let is_in_cache = env.cache_dir().is_some_and(|root| path.ancestors().nth(2) == Some(&root));
    if let Some(cache) = CacheFolder::shared(env).filter(|_| is_in_cache) {
        cache.account(size, upkeep::limit(env)?);
    }
    Ok(())
}

fn program(env: &Environment, name: &str) -> Result<PathBuf> {
    env.which(name).ok_or_else(|| {
        Error::new(ErrorKind::Download, format!("downloading it needs {name}, which is not on PATH"))
            .fix(format!("install {name}"))
    })
}
