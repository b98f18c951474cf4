//! Chooses the folders in which a build's results are stored.

use super::store::Store;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
pub(crate) use cudagen_base::upkeep::sweep;
use cudagen_base::upkeep::{CacheFolder, limit};
use std::path::PathBuf;

/// The user's cache. Where that is off or cannot be written, results go to `local`, which serves one package.
pub fn open(env: &Environment, local: PathBuf, fingerprint: &'static str) -> Result<Store> {
    let is_shared = env.switch("CUDAGEN_CACHE")?.unwrap_or(true);
    let shared = CacheFolder::shared(env).filter(|_| is_shared);
    Ok(Store::new(shared.into_iter().chain([CacheFolder::from(local)]), limit(env)?, fingerprint))
}
