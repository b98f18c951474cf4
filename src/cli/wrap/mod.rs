//! `wrap`: a compiler launcher for any build system.

pub(super) mod counts;
pub(super) mod pool;
pub(super) mod serving;

use super::say;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_config::toolchain::stand_in;
use std::ffi::{OsStr, OsString};
use std::process::{Command, ExitCode};

const FINDING_NVCC: &str =
    "add a toolkit's `bin` to PATH, or run the build with `cargo cudagen exec`, which finds a toolkit";
/// Holds the path of the socket at which an `exec` takes commands.
pub(super) const POOL_VARIABLE: &str = "CUDAGEN_POOL";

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
    let attempt = |env: Environment| {
        let compiler = past_links_to_us(&env, compiler)?;
        let messages = Messages::new(&env);
        let printed = compile(&env, &messages, &compiler, arguments);
        report(&messages);
        let Some(printed) = printed? else {
            return Ok(pass_on(Command::new(compiler).args(arguments).env_remove(POOL_VARIABLE)));
        };
        let _ = std::io::Write::write_all(&mut std::io::stderr(), printed.as_bytes());
        Ok(ExitCode::SUCCESS)
    };
    Environment::from_process().and_then(attempt).unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}

pub(super) fn report(messages: &Messages) {
    for warning in messages.take().warnings {
        say(format_args!("cudagen: {}", warning.text.trim_end()));
    }
}

/// Runs the command as a link that is called `nvcc`.
pub(super) fn run_as_nvcc(arguments: &[OsString]) -> ExitCode {
    #[cfg(windows)]
    if let Some([nvcc, own @ ..]) = super::exec::words_of_shim().as_deref() {
        let arguments = &[own, arguments].concat();
        let is_inside = Environment::from_process().is_ok_and(|env| env.unwatched(stand_in::INSIDE).is_some());
        return if is_inside { pass_on(Command::new(nvcc).args(arguments)) } else { run(nvcc, arguments) };
    }
    match Environment::from_process().and_then(|env| next_nvcc(&env)) {
        Ok(nvcc) => run(&nvcc, arguments),
        Err(error) => {
            say(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn past_links_to_us(env: &Environment, compiler: &OsStr) -> Result<OsString> {
    let real = env.which(compiler).and_then(|path| path.canonicalize().ok());
    if real.is_none() && compiler == "nvcc" {
        return Err(Error::new(ErrorKind::ToolkitMissing, "there is no nvcc on PATH").fix(FINDING_NVCC));
    }
    if real.is_some_and(|path| files::program_name(&path) == stand_in::OWN_NAME) {
        next_nvcc(env)
    } else {
        Ok(compiler.to_owned())
    }
}

fn next_nvcc(env: &Environment) -> Result<OsString> {
    let all = env.which_all("nvcc");
    let own = std::env::current_exe().ok();
    let is_real = |path: &&std::path::PathBuf| !stand_in::is_any(path) && path.canonicalize().ok() != own;
    all.iter().find(is_real).map(OsString::from).ok_or_else(|| {
        Error::new(ErrorKind::ToolkitMissing, "this `nvcc` is a link to cudagen, and PATH has no real one")
            .list("passed over", all.iter().map(|path| path.display()))
            .fix(FINDING_NVCC)
    })
}

pub(super) fn pass_on(command: &mut Command) -> ExitCode {
    #[cfg(unix)]
    let error = std::os::unix::process::CommandExt::exec(command);
    #[cfg(windows)]
    let error = match cudagen_exec::child::Confined::spawn(command) {
        Ok((confined, mut child)) => {
            let status = child.wait();
            confined.release();
            std::process::exit(status.ok().and_then(|status| status.code()).unwrap_or(1))
        }
        Err(error) => error,
    };
    say(format_args!("error: {}", cudagen_base::process::not_started(command, error)));
    ExitCode::FAILURE
}

/// Returns what the compiler would have printed, or `None` if the compiler has to do the work.
fn compile(env: &Environment, messages: &Messages, compiler: &OsStr, arguments: &[OsString]) -> Result<Option<String>> {
    use cudagen_engine::launcher::{self, Launcher};
    if let Some(answer) = pool::ask(env, compiler, arguments) {
        return Ok(answer.printed);
    }
    let outcome = match launcher::understand(env, messages, compiler, arguments) {
        Ok(command) => {
            // The build system runs its own jobs beside this one, so without a jobserver no core is known to be idle.
            let has_jobserver = cudagen_exec::inherited_server().is_some();
            let jobs = (!has_jobserver && env.unwatched("CUDAGEN_JOBS").is_none()).then_some(1);
            let heading = super::timings::heading_for_wrap(env, command.output().as_ref());
            let Some(executor) = serving::executor(env, messages, jobs, heading)? else {
                messages.explain(&compiler.to_string_lossy(), "passed on, because the cache is off, or has no folder");
                return Ok(None);
            };
            executor.remote.iter().for_each(cudagen_exec::remote::Remote::serves_one_command);
            let outcome = Launcher::new(&executor).run(env, &serving::policy(env, has_jobserver)?, &command, &|| true);
            executor.journal.succeeded();
            outcome
        }
        Err(passed_on) => Err(passed_on),
    };
    serving::counts_of(&outcome).add_to_cache(env);
    Ok(outcome.ok().map(|done| done.printed))
}
