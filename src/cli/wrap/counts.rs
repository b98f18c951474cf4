//! Counts what became of the commands of `wrap` and `exec`, for `cache stats`.

use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files::{self, open_locked};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, Seek, Write};
use std::path::PathBuf;

/// A reason may quote a path or a flag, so there is no end to them.
const MOST_REASONS: usize = 40;
const FURTHER_REASONS: &str = "of other reasons";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Counts {
    pub hits: u64,
    pub misses: u64,
    pub passed_on: u64,
    pub saved_milliseconds: u64,
    /// How many commands were passed on for each reason.
    pub reasons: BTreeMap<String, u64>,
}

fn path(env: &Environment) -> Option<PathBuf> {
    env.cache_dir().map(|cache| cache.join("cudagen-counts.json"))
}

impl Counts {
    /// A file that is missing or damaged counts as zeros.
    pub fn of_cache(env: &Environment) -> Self {
        let file = path(env).filter(|path| path.is_file()).and_then(|path| open_locked(&path).ok());
        file.and_then(|file| serde_json::from_reader(io::BufReader::new(file)).ok()).unwrap_or_default()
    }

    pub fn zero(env: &Environment) -> Result<()> {
        let Some(path) = path(env).filter(|path| path.is_file()) else { return Ok(()) };
        open_locked(&path).and_then(|file| file.set_len(0)).map_err(|error| files::failed("write", &path, error))
    }

    pub fn add(&mut self, other: &Self) {
        self.hits = self.hits.saturating_add(other.hits);
        self.misses = self.misses.saturating_add(other.misses);
        self.passed_on = self.passed_on.saturating_add(other.passed_on);
        self.saved_milliseconds = self.saved_milliseconds.saturating_add(other.saved_milliseconds);
        for (reason, count) in &other.reasons {
            let has_room = self.reasons.len() < MOST_REASONS || self.reasons.contains_key(reason);
            let total = self.reasons.entry(if has_room { reason } else { FURTHER_REASONS }.to_owned()).or_default();
            *total = total.saturating_add(*count);
        }
    }

    /// No build fails because it could not be counted.
    pub fn add_to_cache(&self, env: &Environment) {
        let update = |path: PathBuf| -> io::Result<()> {
            std::fs::create_dir_all(path.with_file_name(""))?;
            let mut file = open_locked(&path)?;
            let mut total: Self = serde_json::from_reader(io::BufReader::new(&file)).unwrap_or_default();
            total.add(self);
            let text = serde_json::to_vec(&total)?;
            file.rewind()?;
            file.write_all(&text)?;
            file.set_len(text.len() as u64)
        };
        let _ = path(env).filter(|_| !env.is_off("CUDAGEN_CACHE")).map(update);
    }

    pub fn summary(&self) -> String {
        let Self { hits, misses, passed_on, .. } = self;
        let seconds = self.saved_milliseconds as f64 / 1000.0;
        format!(
            "{hits} served from the cache, {misses} compiled, {passed_on} passed on; {seconds:.1} s of compiling saved"
        )
    }
}
