//! Compiles a source with one call of the compiler, unless the cache has the object.
//!
//! The first key is the command with the files that it read, and costs no process. Where that misses, as in another
//! build folder, the same files may still have given an object elsewhere.

use super::job::{Compiled, Job};
use super::preprocessed::Preprocessed;
use super::sharing::{Found, Sharing};
use super::{on_worker, precompiled};
use crate::phases::host::has_own_definition;
use crate::phases::object::Object;
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::files;
use cudagen_config::plan::Format;
use cudagen_exec::{Action, Key, Outcome, Outputs, Step, Untracked};
use cudagen_nvcc::attempt::{Attempt, declined, unless_declined};
use cudagen_nvcc::implicit;
use cudagen_nvcc::one_call::{self, Driver, Listed, Seeds};
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const OUTPUT: &str = "output.o";

struct Stored {
    bytes: Bytes,
    printed: String,
    read: Vec<PathBuf>,
    /// The files that the assembler read, if it says so.
    assembled: Option<Vec<PathBuf>>,
    system_headers: BTreeSet<PathBuf>,
    only_for: Option<String>,
}
codec! { struct Stored { bytes, printed, read, assembled, system_headers, only_for } }

#[derive(Clone, Copy)]
pub(super) enum Task {
    Preprocess,
    Compile,
}

impl Task {
    fn verb(self) -> &'static str {
        match self {
            Self::Preprocess => "preprocess",
            Self::Compile => "compile",
        }
    }
}

/// What one run of the compiler gave.
struct Run {
    object: Object,
    assembled: Option<Vec<PathBuf>>,
    /// The object's id, where a program could hold it together with a copy, and the two need different internal names.
    only_for: Option<String>,
}

#[derive(Hash)]
struct Command<'a> {
    action: Action<'a>,
    source: &'a str,
    format: Format,
    /// The folder that the object records. gcc prefers the variable `PWD` to its real path.
    folder: Option<[Option<&'a OsStr>; 2]>,
    owner: Option<&'a str>,
}

pub(super) fn compile(job: &Job) -> Attempt<Compiled> {
    let mut stored = through_cache(job, job.invocation.is_cuda.then_some(&job.names.origin))?;
    if stored.only_for.as_ref().is_some_and(|id| *id != job.names.object_id) {
        stored = through_cache(job, Some(&job.names.object_id))?;
    }
    let Stored { bytes, printed, read, assembled, system_headers, only_for: _ } = stored;
    Ok(Compiled {
        object: Object { bytes: bytes.0, printed, read },
        assembled: assembled.unwrap_or_default(),
        system_headers: Some(system_headers),
    })
}

/// Commands share their result only if they have the same `owner`.
fn through_cache(job: &Job, owner: Option<&str>) -> Attempt<Stored> {
    let executor = job.executor;
    let source = job.invocation.source.as_str();
    let folder = job.records_folder().then(|| [Some(executor.places.root.as_os_str()), executor.env.raw("PWD")]);
    let command = Key::of(&Command { action: job.action(), source, format: job.invocation.format, folder, owner });
    let key = Key::of(&(command, implicit::locale(executor.env), executor.upload_epoch()));
    let tracking =
        cudagen_exec::TrackedSource { path: source, variant: &job.names.history, search_path: &job.setup.search_path };
    let mut has_run = false;
    let tracked = executor.cache.memoize_tracked_under(key, &tracking, |reason| -> Attempt<_> {
        let preprocessed = Preprocessed::new(job)?;
        precompiled::refuse(job, &preprocessed.read)?;
        let sharing = Sharing::new(job, &preprocessed, owner);
        let Run { object, assembled, only_for } = match sharing.as_ref().and_then(Sharing::find) {
            Some(Found { object, only_for }) => {
                executor.messages.explain(source, "the cache has an object of the same files");
                Run { object, assembled: Some(Vec::new()), only_for }
            }
            None => {
                executor.messages.explain(source, reason);
                has_run = true;
                let run = match &sharing {
                    Some(sharing) if !job.invocation.is_nvcc => run_anywhere(job, &preprocessed, sharing.key)?,
                    _ => run(job, sharing.as_ref().map_or(command, |sharing| sharing.key))?,
                };
                // The assembler's list may have the source's bare name, and any other file is in no key.
                let is_source = |path: &PathBuf| Path::new(source).ends_with(path);
                if let Some(sharing) =
                    sharing.filter(|_| job.invocation.is_cuda || run.assembled.iter().flatten().all(is_source))
                {
                    sharing.store(&run.object, run.only_for.clone());
                }
                run
            }
        };
        let Object { bytes, printed, read } = object;
        let inputs = Listed { included: read.clone(), assembled: assembled.clone() }
            .for_cache(job.invocation.format == Format::Object);
        let system_headers = preprocessed.outline.system_headers;
        Ok((Stored { bytes: Bytes(bytes), printed, read, assembled, system_headers, only_for }, inputs))
    })?;
    if !has_run {
        // One may have appeared since the object was stored.
        precompiled::refuse(job, &tracked.value.read)?;
        executor.served(&job.step(Task::Compile));
    }
    if let Some(Untracked::Clock(why) | Untracked::File(why)) = &tracked.untracked {
        executor.fall_back(source, format_args!("it is read again in every build, because {why}"));
    }
    Ok(tracked.value)
}

impl Job<'_> {
    /// The compiler with the user's flags.
    pub(super) fn action(&self) -> Action<'_> {
        Action::new(self.tool).args(self.invocation.flags.arguments())
    }

    pub(super) fn records_folder(&self) -> bool {
        self.setup.all_arguments.iter().any(|argument| implicit::records_folder(argument))
    }

    pub(super) fn step(&self, task: Task) -> Step {
        let phase = match task {
            Task::Preprocess => "preprocess",
            Task::Compile if self.invocation.is_cuda => "plain nvcc",
            Task::Compile => "compile C and C++",
        };
        Step::new(&self.invocation.source, &task.verb(), task.verb().to_owned()).in_phase(phase, None)
    }

    pub(super) fn run(&self, action: Action, task: Task) -> Attempt<Outputs> {
        let source = &self.invocation.source;
        match self.executor.run(&action.arg(source), &self.step(task))? {
            Outcome::Succeeded(outputs) => Ok(outputs),
            Outcome::Failed(failure) => {
                let summary = format!("the compiler could not {} it ({})", task.verb(), failure.finished.status);
                Err(declined(summary))
            }
        }
    }
}

/// As [`run`], for a C or C++ source whose object depends on no folder.
fn run_anywhere(job: &Job, preprocessed: &Preprocessed, key: Key) -> Attempt<Run> {
    let explain = |reason| {
        job.executor
            .fall_back(&job.invocation.source, format_args!("it is compiled on this machine, because {reason}"));
    };
    let refusal = match unless_declined(on_worker::compile(job, preprocessed), explain)? {
        Some(on_worker::Outcome::Compiled(object)) => {
            return Ok(Run { object, assembled: Some(Vec::new()), only_for: None });
        }
        Some(on_worker::Outcome::Kept(refusal)) => refusal,
        None => None,
    };
    let run = run(job, key)?;
    if let Some(refusal) = refusal {
        job.executor.blame_worker(refusal, &job.step(Task::Compile));
    }
    Ok(run)
}

/// `key` stands for the source and its flags.
fn run(job: &Job, key: Key) -> Attempt<Run> {
    let format = job.invocation.format;
    let mut action = one_call::listing_includes(job.action().arg(format.option())).output("-o", OUTPUT);
    if job.compiler.host.is_gcc() && format == Format::Object {
        let driver = if job.invocation.is_nvcc { Driver::Nvcc } else { Driver::HostCompiler };
        action = one_call::listing_assembler_inputs(action, driver);
    }
    if let Some(toolkit) = job.compiler.toolkit.as_ref().filter(|_| job.invocation.is_cuda) {
        let arguments = job.setup.all_arguments.iter().map(String::as_str);
        let seeds = Seeds { of_source: &key.hex(), of_object: &Key::of(&(key, &job.names.object_id)).hex() };
        action = one_call::reproducible(action, seeds, toolkit.version(), arguments);
    }
    let outputs = job.run(action, Task::Compile)?;
    let mut left = files::children(&outputs.scratch.path("")).into_iter().map(|path| files::name(&path));
    if let Some(name) = left.find(|name| !job.invocation.is_cuda && name != OUTPUT && name.starts_with("output.")) {
        return Err(declined(format!("the compiler also writes a file like {name}")));
    }
    let Listed { included, assembled } = Listed::read(&outputs)?;
    let bytes = outputs.bytes(OUTPUT)?;
    let only_for = (job.invocation.is_cuda && format == Format::Object && !has_own_definition(&bytes))
        .then(|| job.names.object_id.clone());
    Ok(Run { object: Object { bytes, read: included, printed: outputs.printed }, assembled, only_for })
}
