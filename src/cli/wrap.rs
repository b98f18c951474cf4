//! `wrap`: a compiler launcher for any build system.

use super::say;
use std::ffi::{OsStr, OsString};
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// nvcc, gcc or clang
    compiler: OsString,
    /// The compiler's arguments
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

impl Arguments {
    pub fn run(&self) -> ExitCode {
        run(&self.compiler, &self.arguments)
    }
}

pub(super) fn run(compiler: &OsStr, arguments: &[OsString]) -> ExitCode {
    let outcome = cudagen_base::environment::Environment::from_process().and_then(|env| {
        let messages = cudagen_base::messages::Messages::new(&env);
        let printed = platform::compile(&env, &messages, compiler, arguments);
        for warning in messages.take().warnings {
            say(format_args!("cudagen: {}", warning.text.trim_end()));
        }
        printed
    });
    match outcome {
        Ok(Some(printed)) => {
            let _ = std::io::Write::write_all(&mut std::io::stderr(), printed.as_bytes());
            ExitCode::SUCCESS
        }
        Ok(None) => pass_on(Command::new(compiler).args(arguments)),
        Err(error) => {
            say(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn pass_on(command: &mut Command) -> ExitCode {
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(command);
    #[cfg(not(unix))]
    let error = match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    };
    say(format_args!("error: {}", cudagen_base::process::not_started(command, error)));
    ExitCode::FAILURE
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use super::*;
    use cudagen_base::{environment::Environment, error::Result, messages::Messages};

    pub fn compile(_: &Environment, messages: &Messages, compiler: &OsStr, _: &[OsString]) -> Result<Option<String>> {
        messages.explain(&compiler.to_string_lossy(), "passed on, because `wrap` caches only on Linux");
        Ok(None)
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use super::*;
    use cudagen_base::environment::Environment;
    use cudagen_base::error::Result;
    use cudagen_base::messages::Messages;
    use cudagen_config::Split;
    use cudagen_config::plan::{Parts, Strategy};
    use cudagen_engine::launcher::{self, Launcher, Naming};
    use cudagen_exec::{Executor, Places};

    /// Returns what the compiler would have printed, or `None` if the compiler has to do the work.
    pub fn compile(
        env: &Environment,
        messages: &Messages,
        compiler: &OsStr,
        arguments: &[OsString],
    ) -> Result<Option<String>> {
        let is_off = env.is_off("CUDAGEN_CACHE");
        let Some(invocation) = launcher::understand(env, messages, compiler, arguments) else { return Ok(None) };
        let Some(cache) = env.cache_dir().filter(|_| !is_off) else {
            messages.explain(&compiler.to_string_lossy(), "passed on, because the cache is off, or has no folder");
            return Ok(None);
        };
        let has_jobserver = cudagen_exec::inherited_server().is_some();
        let places = Places {
            root: env.current_dir().to_owned(),
            scratch: cache.join("scratch"),
            work: cache,
            artifacts: None,
            system_headers: Vec::new(),
        };
        // The build system runs its own jobs beside this one, so no core is known to be idle.
        let jobs = (!has_jobserver && env.unwatched("CUDAGEN_JOBS").is_none()).then_some(1);
        let executor = Executor::new(env, messages, places, jobs, crate::FINGERPRINT)?;
        let list = env.get("CUDAGEN_BASE_DIR").unwrap_or_default();
        let bases = std::env::split_paths(&list).filter(|base| !base.as_os_str().is_empty());
        let bases = bases.map(|base| env.absolute(base)).collect();
        Ok(Launcher::new(&executor, strategy(env, has_jobserver)?, bases, Naming::BySource).compile(env, &invocation))
    }

    fn strategy(env: &Environment, has_jobserver: bool) -> Result<Strategy> {
        let incremental = env.switch("CUDAGEN_INCREMENTAL")?.unwrap_or(false);
        let split = Split::from_environment(env)?.unwrap_or(Split::Auto);
        Ok(Strategy { incremental, parts: Parts::new(split, incremental && has_jobserver) })
    }
}
