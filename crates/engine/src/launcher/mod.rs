//! Stands in for a compiler: takes one command of a build tool, and leaves what the compiler would have left.
//!
//! Whatever is not understood or does not succeed is passed on, which means that the caller runs the command as it is.
//! So every error that a user sees is the compiler's own.

mod compilers;
mod dependencies;
mod invocation;
mod job;
mod native;
mod on_worker;
mod option_files;
mod plain;
mod policy;
mod precompiled;
mod preprocessed;
mod refusals;
#[cfg(any(target_os = "linux", windows))]
#[cfg_attr(windows, path = "pipe_server.rs")]
mod server;
mod sharing;

pub use invocation::CommandLine;
pub use policy::{Naming, Policy};
#[cfg(any(target_os = "linux", windows))]
pub use server::Server;

use compilers::KnownCompilers;
use cudagen_base::environment::Environment;
use cudagen_base::error::ErrorKind;
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_config::toolchain::Toolkit;
use cudagen_exec::{Executor, USUAL_PEAK, child};
use cudagen_nvcc::attempt::{self, Attempt, Stop, declined};
use invocation::{Invocation, LinkWord};
use job::Product;
use std::ffi::{OsStr, OsString};
use std::path::Path;

pub struct Launcher<'a> {
    executor: &'a Executor<'a>,
    compilers: KnownCompilers,
}

/// A command whose outputs have been written.
pub struct Done {
    /// What the compiler would have printed.
    pub printed: String,
    /// Whether no tool but the preprocessor had to run on its sources.
    pub is_hit: bool,
    /// The milliseconds by which its tools were quicker than when they last had most to do.
    pub saved: u64,
}

/// A command that the caller must run as it is.
pub struct PassedOn {
    /// A clause that can follow "because".
    pub reason: String,
}

impl<'a> Launcher<'a> {
    pub fn new(executor: &'a Executor<'a>) -> Self {
        Self { executor, compilers: KnownCompilers::default() }
    }

    /// Has this toolkit serve the commands that call `nvcc`.
    pub fn know_toolkit(&self, nvcc: &Path, toolkit: &Toolkit) {
        self.compilers.know_toolkit(nvcc, toolkit);
    }

    /// `env` holds the command's folder and variables. The calling thread must hold a slot.
    ///
    /// No tool starts and nothing is written unless `is_awaited` holds, because a later command may have written the same files by then.
    pub fn run(
        &self,
        env: &Environment,
        policy: &Policy,
        command: &CommandLine,
        is_awaited: &(dyn Fn() -> bool + Sync),
    ) -> Result<Done, PassedOn> {
        let subject = &command.invocations[0].source;
        self.try_to_run(env, policy, command, is_awaited).map_err(|stop| self.pass_on(subject, stop))
    }

    /// Serves a driven project's command. Returns what the compiler would have printed, or `None` to pass it on.
    #[cfg(any(target_os = "linux", windows))]
    fn serve(&self, env: &Environment, policy: &Policy, words: &[OsString]) -> Option<String> {
        let attempt = || {
            let (program, arguments) = words.split_first()?;
            let subject = words.last()?.to_string_lossy();
            let command = CommandLine::parse(env, program, arguments).map_err(|stop| self.pass_on(&subject, stop));
            Some(self.run(env, policy, &command.ok()?, &|| true).ok()?.printed)
        };
        // A client that got no answer would wait for ever.
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(attempt)).unwrap_or_else(|_| {
            self.executor.messages.warn("a source is compiled without the cache, because cudagen panicked");
            None
        })
    }

    fn pass_on(&self, subject: &str, stop: Stop) -> PassedOn {
        let reason = reason_to_pass_on(self.executor.messages, subject, stop);
        self.executor.fall_back(subject, format_args!("passed on, because {reason}"));
        PassedOn { reason }
    }

    fn try_to_run(
        &self,
        env: &Environment,
        policy: &Policy,
        command: &CommandLine,
        is_awaited: &(dyn Fn() -> bool + Sync),
    ) -> Attempt<Done> {
        let compile = |invocation: &Invocation| {
            let product = job::compile(self.executor, &self.compilers, env, policy, invocation.clone(), is_awaited);
            if product.is_ok() || matches!(policy.naming, Naming::InLibrary(_)) {
                self.executor.journal.finished(&env.absolute(&invocation.source).to_string_lossy());
            }
            product
        };
        let products = self.executor.jobs.map(&command.invocations, |_| 0, compile);
        let check = || if is_awaited() { Ok(()) } else { Err(declined("it was interrupted")) };
        check()?;
        let products = attempt::all(products)?;
        let mut done = Done {
            printed: products.iter().map(|product| product.printed.as_str()).collect(),
            is_hit: products.iter().all(|product| product.is_hit),
            saved: products.iter().map(|product| product.saved).sum(),
        };
        if let Some(link) = &command.link {
            let scratch = self.executor.scratch()?;
            let linked = scratch.path(&files::name(link.output.as_ref()));
            done.printed += &self.link(env, command, &link.words, &products, &linked)?;
            check()?;
            let output = env.current_dir().join(&link.output);
            replace(&output, &files::read(&linked)?)?;
            let permit = linked.metadata().and_then(|made| std::fs::set_permissions(&output, made.permissions()));
            permit.map_err(|error| files::failed("write", &output, error))?;
            return Ok(done);
        }
        for (invocation, product) in command.invocations.iter().zip(&products) {
            if let Some(wanted) = &invocation.dependencies {
                replace(&env.current_dir().join(&wanted.path), product.rules.as_bytes())?;
            }
            replace(&env.current_dir().join(&invocation.output), &product.bytes)?;
        }
        Ok(done)
    }

    /// Has nvcc link the objects in place of their sources, and returns what it printed.
    fn link(
        &self,
        env: &Environment,
        line: &CommandLine,
        words: &[LinkWord],
        products: &[Product],
        output: &Path,
    ) -> Attempt<String> {
        let mut command = env.command(&line.invocations[0].program);
        for word in words {
            match word {
                LinkWord::Text(text) => command.arg(text),
                LinkWord::Object(index) => {
                    // An archive keeps the name, and people unpack several into one folder.
                    let bytes = &products[*index].bytes;
                    let path = output.with_file_name(format!("{}-{index}.o", &files::content_hash(bytes)[..16]));
                    files::write(&path, bytes)?;
                    command.arg(path)
                }
            };
        }
        let _share = self.executor.memory.take(USUAL_PEAK);
        let (finished, _) = child::run(command.arg("-o").arg(output))?;
        if finished.status.success() { Ok(finished.output()) } else { Err(declined("its link fails")) }
    }
}

/// The command, unless it is one that only the compiler can serve.
pub fn understand(
    env: &Environment,
    messages: &Messages,
    program: &OsStr,
    arguments: &[OsString],
) -> Result<CommandLine, PassedOn> {
    CommandLine::parse(env, program, arguments).map_err(|stop| {
        let subject = program.to_string_lossy();
        let reason = reason_to_pass_on(messages, &subject, stop);
        messages.explain(&subject, format_args!("passed on, because {reason}"));
        PassedOn { reason }
    })
}

/// A wrong command gets its error from the compiler. A fault of cudagen's own would go unseen, so it draws a warning.
fn reason_to_pass_on(messages: &Messages, subject: &str, stop: Stop) -> String {
    match stop {
        Stop::Declined(reason) | Stop::Rejected(reason) => reason,
        Stop::Failed(error) => {
            use ErrorKind::{Architecture, Compile, Config, Input, Toolchain, ToolkitMissing};
            if ![Architecture, Compile, Config, Input, Toolchain, ToolkitMissing].contains(&error.kind()) {
                messages.warn(format!("{subject} is compiled without the cache: {error}"));
            }
            format!("of this: {}", error.summary())
        }
    }
}

/// Writes an output with a new date even if its content is the same, because build tools go by dates.
fn replace(path: &Path, content: &[u8]) -> Attempt<()> {
    if !path.parent().is_some_and(Path::is_dir) {
        return Err(declined("the folder of an output does not exist"));
    }
    let _ = std::fs::remove_file(path);
    Ok(files::write(path, content)?)
}
