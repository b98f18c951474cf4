//! Chooses the folders in which a build's results are stored.

use super::store::Store;
use crate::base::environment::Environment;
use crate::base::error::Result;
pub(super) use crate::base::upkeep::sweep;
use crate::base::upkeep::{CacheFolder, limit};
use std::path::PathBuf;

/// The user's cache. Where that is off or cannot be written, results go to `local`, which serves one package.
pub(super) fn open(env: &Environment, local: PathBuf) -> Result<Store> {
    let is_shared = env.switch("CUDAGEN_CACHE")?.unwrap_or(true);
    let shared = CacheFolder::shared(env).filter(|_| is_shared);
    Ok(Store::new(shared.into_iter().chain([CacheFolder::from(local)]), limit(env)?))
}
