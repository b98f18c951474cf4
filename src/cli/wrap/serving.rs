//! Sets the engine up for the commands of an unknown build system, from their variables.

use super::counts::Counts;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::messages::Messages;
use cudagen_config::Split;
use cudagen_config::plan::{Parts, Strategy};
use cudagen_engine::launcher::{Done, Naming, PassedOn, Policy};
use cudagen_exec::journal::{Heading, Journal};
use cudagen_exec::{Executor, Places};
use std::time::Instant;

/// Returns `None` if the cache is off, or has no folder.
pub fn executor<'a>(
    env: &'a Environment,
    messages: &'a Messages,
    jobs: Option<usize>,
    heading: Option<Heading>,
) -> Result<Option<Executor<'a>>> {
    let Some(cache) = env.cache_dir().filter(|_| !env.is_off("CUDAGEN_CACHE")) else { return Ok(None) };
    let root = env.current_dir();
    let scratch = cache.join("scratch");
    let places = Places { root: root.to_owned(), scratch, work: cache, artifacts: None, system_headers: Vec::new() };
    let mut executor = Executor::new(env, messages, places, jobs, crate::FINGERPRINT)?;
    if let Some(heading) = heading {
        executor.record_in(Journal::open(&heading, root, executor.jobs.limit(), Instant::now()));
    }
    Ok(Some(executor))
}

pub fn policy(env: &Environment, knows_idle_cores: bool) -> Result<Policy> {
    let incremental = env.switch("CUDAGEN_INCREMENTAL")?.unwrap_or(false);
    let split = Split::from_environment(env)?.unwrap_or(Split::Auto);
    let named = cudagen_config::variables::base_dirs(env);
    let out_dir = env.unwatched("OUT_DIR").map(|folder| env.absolute(folder));
    Ok(Policy {
        strategy: Strategy {
            incremental,
            parts: Parts::new(split, incremental && knows_idle_cores),
            is_watched: false,
        },
        bases: named.iter().cloned().chain(out_dir).collect(),
        mapped_bases: named,
        naming: Naming::BySource,
    })
}

pub fn counts_of(outcome: &Result<Done, PassedOn>) -> Counts {
    match outcome {
        Ok(done) => Counts {
            hits: done.is_hit.into(),
            misses: (!done.is_hit).into(),
            saved_milliseconds: done.saved,
            ..Counts::default()
        },
        Err(PassedOn { reason }) => Counts { passed_on: 1, reasons: [(reason.clone(), 1)].into(), ..Counts::default() },
    }
}
