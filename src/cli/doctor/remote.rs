//! Tries reading, writing and executing at the servers that the variables name.

use super::{Check, Status, trial};
use crate::pipeline::Resolver;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::text::join;
use cudagen_config::{Common, Kind};
use cudagen_exec::remote::protocol::Role;
use cudagen_exec::remote::settings::{CACHE, EXECUTOR, MIN_SECONDS, PREFIX, Settings, WRITE};
use cudagen_exec::remote::{self, Ledger};

const SETTINGS: &str = "remote";
const READING: &str = "shared cache";
const WRITING: &str = "cache writing";
const EXECUTING: &str = "executor";

/// `can_compile` says whether the trial has compiled on this machine.
pub(super) fn run(resolver: &Resolver, deciding: &[&Common], shared: &Common, can_compile: bool) -> Vec<Check> {
    let env = resolver.env;
    let unsupported = env.unwatched(EXECUTOR).filter(|_| cfg!(windows)).map(|_| {
        Check::new(
            EXECUTING,
            Status::Warning,
            format!("{EXECUTOR} has no effect, because only Linux can use an executor"),
        )
    });
    let settings = match Settings::read(env) {
        Ok(Some(settings)) => settings,
        Ok(None) => return Vec::from_iter(unsupported.or_else(|| unused_settings(env))),
        Err(error) => return vec![Check::problem(SETTINGS, Status::Error, &error)],
    };
    let probe = |role| settings.address(role).map(|address| (address, remote::probe(env, address, role)));
    // A writer goes first, so that the reader finds what it leaves.
    let writing = probe(Role::Write);
    let mut checks = Vec::new();
    if let Some((address, read)) = probe(Role::Read) {
        checks.push(match read {
            Ok(true) => Check::ok(READING, format!("{address} can be read")),
            Ok(false) => {
                Check::new(READING, Status::Warning, format!("{address} answers, but nobody has written to it"))
                    .fix(format!("check the address, or set {WRITE}=1 in a build that you trust"))
            }
            Err(error) if error.kind() == ErrorKind::Config => return vec![problem(SETTINGS, address, &error)],
            Err(error) => problem(READING, address, &error),
        });
        checks.push(match writing {
            Some((_, Ok(_))) => Check::ok(WRITING, "an entry was stored"),
            Some((_, Err(error))) => problem(WRITING, address, &error),
            None => Check::new(WRITING, Status::Skipped, format!("builds only read, since {WRITE} is not on")),
        });
    }
    if let Some((address, probed)) = probe(Role::Execute) {
        checks.push(match probed.and_then(|_| can_compile.then(|| execute(resolver, deciding, shared)).transpose()) {
            Ok(Some(count)) => Check::ok(EXECUTING, format!("{address} ran {count} steps of a trial")),
            Ok(None) => Check::ok(EXECUTING, format!("{address} has a worker")),
            Err(error) => problem(EXECUTING, address, &error),
        });
    }
    checks.extend(unsupported);
    checks
}

/// Says why variables that are set have no effect.
fn unused_settings(env: &Environment) -> Option<Check> {
    let names = join(env.starting_with(PREFIX).iter().map(|(name, _)| name), ", ");
    let reason = match env.is_off("CUDAGEN_CACHE") {
        true => "CUDAGEN_CACHE is off".to_owned(),
        false => format!("neither {CACHE} nor {EXECUTOR} has an address"),
    };
    (!names.is_empty())
        .then(|| Check::new(SETTINGS, Status::Warning, format!("builds ignore {names}, because {reason}")))
}

/// A wrong setting fails a build, while a server that fails only slows it.
fn problem(name: &'static str, address: &str, error: &Error) -> Check {
    if error.kind() == ErrorKind::Config {
        return Check::problem(name, Status::Error, error);
    }
    let effect = if name == WRITING { "store nothing at" } else { "go without" };
    Check::new(name, Status::Warning, format!("builds {effect} {address}")).detail(error.summary())
}

/// Compiles an object with every step on a worker, and returns how many steps those were.
fn execute(resolver: &Resolver, deciding: &[&Common], shared: &Common) -> Result<u64> {
    let cache = files::temporary_dir(&std::env::temp_dir())?;
    let folder = cache.path().to_string_lossy().into_owned();
    let changes = [("CUDAGEN_CACHE_DIR", folder), (CACHE, String::new()), (MIN_SECONDS, "0".into())];
    let env = resolver.env.with(changes.map(|(name, value)| (name, Some(value))));
    trial::compile(&Resolver { env: &env, ..resolver.clone() }, deciding, shared, Kind::Static)?;
    let Ledger { counts, last_failure, .. } = Ledger::read(&env);
    match last_failure {
        Some(failure) => Err(Error::new(ErrorKind::Tool, failure.text)),
        None if counts.executed == 0 => Err(Error::new(ErrorKind::Tool, "no step of a trial could go to a worker")),
        None => Ok(counts.executed),
    }
}
