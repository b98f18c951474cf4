//! `cargo cudagen cache`

use super::wrap::counts::Counts;
use super::{print, print_json, say, text, timings};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::upkeep::{self, CacheFolder, Entry};
use cudagen_exec::remote::Ledger;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Show where the cache is and how full it is
    Stats {
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Then count the commands of `wrap` and `exec`, and the remote results, from zero again
        #[arg(long)]
        zero: bool,
    },
    /// Empty the cache. Installed toolkits are not part of it
    Clean {
        /// Also remove fetched dependencies and packs, which an offline build needs
        #[arg(long)]
        downloads: bool,
    },
}

pub(super) fn run(env: &Environment, command: &Command) -> Result<()> {
    let cache = CacheFolder::shared(env).ok_or_else(|| {
        Error::new(ErrorKind::Config, "there is no home folder, and so no cache").fix("set CUDAGEN_CACHE_DIR")
    })?;
    match command {
        Command::Stats { json, zero } => {
            stats(&cache, &Counts::of_cache(env), &Ledger::read(env), upkeep::limit(env)?, *json)?;
            if *zero && !Ledger::read(env).counts.is_empty() {
                Ledger::update(env, &mut Ledger::zero);
            }
            if *zero { Counts::zero(env) } else { Ok(()) }
        }
        Command::Clean { downloads } => clean(env, &cache, *downloads),
    }
}

fn size<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> u64 {
    entries.into_iter().map(|entry| entry.size).sum()
}

fn stats(cache: &CacheFolder, counts: &Counts, ledger: &Ledger, limit: u64, as_json: bool) -> Result<()> {
    let entries = cache.entries();
    let downloaded = size(entries.iter().filter(|entry| entry.is_download()));
    let remote = &ledger.counts;
    let failure = ledger.last_failure.as_ref();
    if as_json {
        return print_json(serde_json::json!({
            "path": cache.results.to_string_lossy(),
            "entries": entries.len(),
            "bytes": size(&entries),
            "downloaded_bytes": downloaded,
            "limit": limit,
            "hits": counts.hits,
            "misses": counts.misses,
            "passed_on": counts.passed_on,
            "reasons": counts.reasons,
            "remote": {
                "hits": remote.hits,
                "misses": remote.misses,
                "stored": remote.stored,
                "executed": remote.executed,
                "failed": remote.failed,
                "sent_bytes": remote.traffic.sent,
                "received_bytes": remote.traffic.received,
                "last_failure": failure.map(|failure| &failure.text),
            },
        }));
    }
    print(format_args!(
        "{}\n{} entries, {} of at most {}; downloads take {} of that",
        cache.results.display(),
        entries.len(),
        text::size(size(&entries)),
        text::size(limit),
        text::size(downloaded)
    ))?;
    print(format_args!("commands of `wrap` and `exec`: {}", counts.summary()))?;
    for (reason, count) in &counts.reasons {
        print(format_args!("  {count} passed on, because {reason}"))?;
    }
    if !remote.is_empty() {
        let [sent, received] = [remote.traffic.sent, remote.traffic.received].map(text::size);
        print(format_args!("remote results: {}; {sent} sent, {received} received", remote.summary()))?;
    }
    if let Some(failure) = failure {
        let age = timings::rough_duration(failure.time.elapsed().unwrap_or_default().as_millis() as u64);
        print(format_args!("  {age} ago, {}", failure.text))?;
    }
    Ok(())
}

fn clean(env: &Environment, cache: &CacheFolder, with_downloads: bool) -> Result<()> {
    let mut removed = Vec::new();
    for entry in cache.entries().into_iter().filter(|entry| with_downloads || !entry.is_download()) {
        if entry.remove()? {
            removed.push(entry);
        }
    }
    cache.remove_leftovers();
    for journal in timings::journals_of_compile(env) {
        let _ = std::fs::remove_file(journal);
    }
    say(format_args!("removed {} entries, {}", removed.len(), text::size(size(&removed))));
    Ok(())
}
