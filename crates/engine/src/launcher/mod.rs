//! Stands in for a compiler: takes one command of a build tool, and leaves what the compiler would have left.
//!
//! Whatever is not understood or does not succeed is passed on, which means that the caller runs the command as it is.
//! So every error that a user sees is the compiler's own.

mod compilers;
mod dependencies;
mod invocation;
mod plain;
mod precompiled;
mod preprocessed;
mod refusals;
mod server;
mod sharing;

pub use invocation::Invocation;
pub use server::Server;

use crate::phases;
use crate::phases::job::Request;
use crate::phases::object::{self, Object};
use compilers::{Compiler, KnownCompilers};
use cudagen_base::environment::Environment;
use cudagen_base::error::ErrorKind;
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::{Format, Strategy};
use cudagen_config::toolchain::Toolkit;
use cudagen_exec::{Claim, Executor, Settings, Tool};
use cudagen_nvcc::attempt::{Attempt, Stop, declined};
use cudagen_nvcc::setup::{self, Setup};
use cudagen_nvcc::tools;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

pub struct Launcher<'a> {
    executor: &'a Executor<'a>,
    strategy: Strategy,
    /// The project's folders, which differ between checkouts.
    bases: Vec<PathBuf>,
    naming: Naming,
    compilers: KnownCompilers,
}

/// What tells an object from the others of one program, together with its path as the build tool gave it.
pub enum Naming {
    /// The name and version of the library. CMake puts the target and the source into each object's path.
    InLibrary(String),
    /// The source's path. An unknown build tool may write `kernel.o` in several folders.
    BySource,
}

/// One command, with all that is known about its compiler.
struct Job<'a> {
    executor: &'a Executor<'a>,
    invocation: &'a Invocation,
    compiler: &'a Compiler,
    tool: &'a Tool,
    setup: &'a Setup,
    /// What its history is kept under.
    name: &'a str,
    /// What tells the source from a like one elsewhere. It holds no folder that differs between builds.
    origin: &'a str,
    /// What tells the object from every other of its program.
    object_id: &'a str,
}

/// An object, and what its dependency file is made of.
struct Compiled {
    object: Object,
    /// The files that the assembler read, which no compiler lists.
    assembled: Vec<PathBuf>,
    /// The files that the preprocessor marked as system headers, where that is known.
    system_headers: Option<BTreeSet<PathBuf>>,
}

impl<'a> Launcher<'a> {
    pub fn new(executor: &'a Executor<'a>, strategy: Strategy, bases: Vec<PathBuf>, naming: Naming) -> Self {
        Self { executor, strategy, bases, naming, compilers: KnownCompilers::default() }
    }

    /// Has this toolkit serve the commands that call `nvcc`.
    pub fn know_toolkit(&self, nvcc: &Path, toolkit: &Toolkit) {
        self.compilers.know_toolkit(nvcc, toolkit);
    }

    /// Writes the command's outputs, and returns what it would have printed. `None` passes the command on.
    ///
    /// `env` holds the command's folder and variables. The calling thread must hold a slot.
    pub fn compile(&self, env: &Environment, invocation: &Invocation) -> Option<String> {
        let claim = self.executor.jobs.claim_for_command();
        let outcome = self.try_to_compile(env, invocation, &claim);
        self.executor.journal.finished(&env.absolute(&invocation.source).to_string_lossy());
        self.unless_passed_on(&invocation.source, outcome)
    }

    fn unless_passed_on<T>(&self, subject: &str, attempt: Attempt<T>) -> Option<T> {
        let report = |stop| {
            let reason = reason_to_pass_on(self.executor.messages, subject, stop);
            self.executor.fall_back(subject, format_args!("passed on, because {reason}"));
        };
        attempt.map_err(report).ok()
    }

    fn try_to_compile(&self, env: &Environment, invocation: &Invocation, claim: &Claim) -> Attempt<String> {
        let (flags, host_flags) = match invocation.is_nvcc {
            true => {
                let flags = invocation.flags.with_nvcc_variables(env)?;
                let handed_on = Flags::host(flags.handed_on(Opt::CompilerOptions));
                (flags, handed_on)
            }
            false => (Flags::default(), invocation.flags.clone()),
        };
        let compiler = self.compilers.find(env, invocation, &flags)?;
        let toolkit = compiler.toolkit.as_deref();
        let host = &*compiler.host;
        let executor = self.executor.for_command(env, toolkit.map_or(&[], Toolkit::include_dirs));
        let setup = Setup::new(&executor, &setup::Programs { toolkit, host, gpus: &[] }, [&flags, &host_flags], &[])?;
        refusals::check(&executor, invocation, &flags, &setup)?;
        let program = toolkit.map_or(host.path(), Toolkit::nvcc).to_owned();
        let tool = Tool { program, arguments: Vec::new(), variables: Vec::new(), identity: setup.identity.clone() };
        let origin = match &self.naming {
            Naming::InLibrary(library) => library.clone(),
            Naming::BySource => self.in_any_checkout(&env.absolute(&invocation.source)),
        };
        let name = format!("{origin} {}", invocation.output);
        let output = self.in_any_checkout(&env.absolute(&invocation.output));
        let is_in_library = matches!(self.naming, Naming::InLibrary(_));
        let job = Job {
            executor: &executor,
            invocation,
            compiler: &compiler,
            tool: &tool,
            setup: &setup,
            name: &name,
            origin: if is_in_library { &name } else { &origin },
            object_id: if is_in_library { &name } else { &output },
        };

        let settings = Settings { identity: setup.identity.clone(), flags: invocation.flags.spelled() };
        executor.explain_changes(&invocation.source, &name, &settings);

        let mut compiled = match invocation.is_cuda {
            true => {
                let whole = |object| Compiled { object, assembled: Vec::new(), system_headers: None };
                let in_phases = self.in_phases(&job, claim).map(whole);
                phases::or_plain(&executor, &invocation.source, in_phases, || plain::compile(&job))?
            }
            false => plain::compile(&job)?,
        };
        if is_in_library {
            // A driven project is watched by its dependency files. `wrap` lists only what the compiler would.
            compiled.object.read.append(&mut compiled.assembled);
        }
        if let Some(wanted) = &invocation.dependencies {
            replace(&env.current_dir().join(&wanted.path), wanted.rules(&job, &compiled)?.as_bytes())?;
        }
        replace(&env.current_dir().join(&invocation.output), &compiled.object.bytes)?;
        Ok(compiled.object.printed)
    }

    fn in_phases(&self, job: &Job, claim: &Claim) -> Attempt<Object> {
        let Job { executor, invocation, setup, .. } = job;
        object::compile(Request {
            compilers: tools::Compilers {
                executor,
                nvcc: job.tool,
                search_path: &setup.search_path,
                header_folders: &setup.header_folders,
                processor: &setup.processor,
            },
            flags: &invocation.flags,
            source: &invocation.source,
            format: Format::Object,
            name: job.name,
            object_id: job.object_id,
            bases: &self.bases,
            strategy: self.strategy,
            claim,
            module: None,
        })
    }

    /// A path with a number in place of the project's folder that holds it.
    fn in_any_checkout(&self, path: &Path) -> String {
        let in_base = self.bases.iter().enumerate().find_map(|(index, base)| {
            path.strip_prefix(base).ok().map(|rest| Path::new(&index.to_string()).join(rest))
        });
        in_base.as_deref().unwrap_or(path).display().to_string()
    }
}

/// The command, unless it is one that only the compiler can serve.
pub fn understand(
    env: &Environment,
    messages: &Messages,
    program: &OsStr,
    arguments: &[OsString],
) -> Option<Invocation> {
    let subject = program.to_string_lossy();
    let report = |stop| {
        messages.explain(&subject, format_args!("passed on, because {}", reason_to_pass_on(messages, &subject, stop)));
    };
    Invocation::parse(env, program, arguments).map_err(report).ok()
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
