//! Gets files from the network with the user's own `git` and `curl`, always by a pinned commit or hash.

mod cargo_config;
pub(crate) mod git;
pub(crate) mod http;
mod network;

pub(crate) use network::Network;

use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use std::path::PathBuf;

/// Fails if the user has told builds to stay off the network.
pub(crate) fn check_online(env: &Environment) -> Result<()> {
    Network::read(env)?.check_online()
}

/// The seconds after which a server that sends nothing is given up. The variable and the default are Cargo's.
fn timeout(env: &Environment) -> String {
    env.unwatched("CARGO_HTTP_TIMEOUT").and_then(|text| text.parse::<u32>().ok()).unwrap_or(30).max(1).to_string()
}

/// A folder of the cache. What it holds is named by its hash, and so never changes.
fn cache_folder(env: &Environment, name: &str) -> Result<PathBuf> {
    let cache = env.cache_dir().ok_or_else(|| {
        Error::new(ErrorKind::Config, "there is no home folder, and so no cache").fix("set CUDAGEN_CACHE_DIR")
    })?;
    Ok(cache.join(name))
}

fn program(env: &Environment, name: &str) -> Result<PathBuf> {
    env.which(name).ok_or_else(|| {
        Error::new(ErrorKind::Download, format!("downloading it needs {name}, which is not on PATH"))
            .fix(format!("install {name}"))
    })
}
