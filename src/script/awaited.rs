//! Has Cargo run the script again when a file appears in a folder that cannot be watched whole.
//!
//! Cargo takes a missing path for a changed one, but it passes over a dangling link in a watched folder. So each
//! awaited file gets a link. Once the file exists, Cargo sees the link, whose date is later than the script's start.

use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

/// Returns the folder for Cargo to watch, if there is anything to wait for.
pub(super) fn link(env: &Environment, out_dir: &Path, awaited: &BTreeSet<PathBuf>) -> Result<Option<PathBuf>> {
    // Each call of a script into cudagen has its own folder.
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    // Bazel and Nix run build scripts too. They watch nothing, and refuse outputs with dangling links.
    let is_run_by_cargo = env.raw("CARGO_MAKEFLAGS").is_some();
    if awaited.is_empty() || !is_run_by_cargo || !cfg!(unix) {
        return Ok(None);
    }
    let folder = env.absolute(out_dir).join(format!("cudagen/.awaited-{}", CALLS.fetch_add(1, Ordering::Relaxed)));
    files::remove_dir(&folder)?;
    files::create_dir(&folder)?;
    for (index, path) in awaited.iter().enumerate() {
        files::link(path, &folder.join(index.to_string()))?;
    }
    // With its real date, the folder itself would count as changed.
    let backdated = std::fs::File::open(&folder).and_then(|file| file.set_modified(SystemTime::UNIX_EPOCH));
    backdated.map_err(|error| files::failed("set the date of", &folder, error))?;
    Ok(Some(folder))
}
