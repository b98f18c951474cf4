//! Sets a build's variables, and serves its commands for as long as it runs.

use super::shim::Shim;
use super::{Arguments, Settings, supervise};
use crate::cli::wrap::pool::{self, Pool};
use crate::cli::wrap::{self, serving};
use crate::cli::{print, say, timings};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::locked;
use cudagen_base::messages::Messages;
use cudagen_base::shell::Shell;
use cudagen_config::toolchain::search::Search;
use cudagen_config::toolchain::{Driver, Target, Wanted, driver};
use cudagen_engine::launcher::Launcher;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

impl Settings {
    fn variables(&self, env: &Environment, messages: &Messages) -> Result<Vec<(&'static str, OsString)>> {
        let wanted = Wanted { flag: self.toolkit.toolkit.clone(), ..Wanted::default() };
        let driver = driver::detect(env).0.as_ref().map(Driver::cuda_version);
        let target = Target::detect(env);
        let mut warnings = Vec::new();
        let toolkit = Search { env, target: &target, wanted: &wanted, driver }.run(&mut warnings)?;
        messages.warn_all(warnings);
        let mut variables = Shim::create(env, &target, &toolkit)?.variables(env)?;
        variables.extend(self.incremental.then(|| ("CUDAGEN_INCREMENTAL", "1".into())));
        Ok(variables)
    }
}

pub fn print_variables(env: &Environment, messages: &Messages, settings: &Settings) -> Result<ExitCode> {
    for (name, value) in settings.variables(env, messages)? {
        let text = value.to_str().ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("the value of {name} is not UTF-8")).fix("use `cargo cudagen exec`")
        })?;
        print(format_args!("{}", Shell::HOST.assignment(name, text)))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn run(env: &Environment, messages: &Messages, arguments: &Arguments) -> Result<ExitCode> {
    // On Windows, a program is not sought under the endings of scripts, as in `npm.cmd`.
    let program = env.which(&arguments.command[0]).filter(|_| cfg!(windows));
    let program = program.filter(|path| path.extension().is_some_and(|ending| !ending.eq_ignore_ascii_case("exe")));
    let mut command = Command::new(program.map_or(arguments.command[0].clone(), Into::into));
    command.args(&arguments.command[1..]).envs(arguments.settings.variables(env, messages)?);
    // A wrong variable is reported once here, and not by each of the build's commands.
    serving::policy(env, true)?;
    let messages = &Messages::new(env);
    let heading = timings::heading_for_exec(env, &arguments.command);
    let last_record =
        heading.as_ref().and_then(|heading| Some((heading.path.clone(), std::fs::read(&heading.path).ok()?)));
    // An `exec` inside another leaves the pool to that one.
    let executor = match pool::connect(env) {
        Some(_) => None,
        None => serving::executor(env, messages, None, heading)?,
    };
    let Some(executor) = executor else { return Ok(wrap::pass_on(&mut command)) };
    let launcher = Launcher::new(&executor);
    let pool = Pool::open()?;
    let child = supervise::start(command.env(wrap::POOL_VARIABLE, pool.listener.address()))?;
    let end = || {
        let status = supervise::wait(child);
        pool.listener.close();
        let counts = locked(&pool.counts);
        counts.add_to_cache(env);
        let of_remote = executor.finish_remote_work();
        wrap::report(messages);
        executor.journal.close(status.success());
        // A command that compiles nothing, such as the program itself, leaves `timings` to the last build.
        if let Some((path, record)) = last_record.filter(|_| counts.hits + counts.misses + counts.passed_on == 0) {
            let _ = cudagen_base::files::write(&path, record);
        }
        executor.trim_cache();
        say(format_args!("cudagen: {}", counts.summary()));
        if !of_remote.is_empty() {
            say(format_args!("cudagen: remote results: {}", of_remote.summary()));
        }
        // Commands that nobody waits for any more end with this process, and so do their compilers.
        supervise::exit_as(status)
    };
    executor.jobs.lend(Some(executor.jobs.limit()), || {
        std::thread::scope(|scope| {
            scope.spawn(|| pool.serve(&executor, &launcher));
            end()
        })
    })
}
