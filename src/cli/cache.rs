//! `cargo cudagen cache`

use super::{print, print_json, say, text, timings};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::exec::upkeep;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show where the cache is and how full it is
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Empty the cache. Installed toolkits are not part of it
    Clean,
}

pub(super) fn run(env: &Environment, command: &Command) -> Result<()> {
    let folder = upkeep::shared_folder(env).ok_or_else(|| {
        Error::new(ErrorKind::Config, "there is no home folder, and so no cache").fix("set CUDAGEN_CACHE_DIR")
    })?;
    let entries = upkeep::entries(&folder);
    let (count, bytes, limit) =
        (entries.len(), entries.iter().map(|(_, size, _)| size).sum::<u64>(), upkeep::limit(env)?);
    match command {
        Command::Stats { json: true } => print_json(
            serde_json::json!({ "path": folder.to_string_lossy(), "entries": count, "bytes": bytes, "limit": limit }),
        ),
        Command::Stats { json: false } => print(format_args!(
            "{}\n{count} entries, {} of at most {}",
            folder.display(),
            text::size(bytes),
            text::size(limit)
        )),
        Command::Clean => {
            // Only our own files are removed, because CUDAGEN_CACHE_DIR may hold other things.
            files::remove_dir(&folder)?;
            for journal in timings::journals_of_compile(env) {
                let _ = std::fs::remove_file(journal);
            }
            say(format_args!("removed {count} entries, {}", text::size(bytes)));
            Ok(())
        }
    }
}
