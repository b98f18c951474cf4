//! Compiles a source with one call of the compiler, unless the cache has the object.
//!
//! The first key is the command with the files that it read, and costs no process. Where that misses, as in another
//! build folder, the same files may still have given an object elsewhere.

use super::preprocessed::Preprocessed;
use super::sharing::Sharing;
use super::{Compiled, Job, precompiled};
use crate::attempt::{Attempt, declined};
use crate::implicit;
use crate::one_call::{self, Driver, Listed};
use crate::phases::object::Object;
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::files;
use cudagen_config::variables::OF_LOCALE;
use cudagen_exec::{Action, Key, Outcome, Outputs, Step, Untracked};
use std::collections::BTreeSet;
use std::path::PathBuf;

const OUTPUT: &str = "output.o";

struct Stored {
    bytes: Bytes,
    printed: String,
    read: Vec<PathBuf>,
    /// The files that the assembler read, if it says so.
    assembled: Option<Vec<PathBuf>>,
    system_headers: BTreeSet<PathBuf>,
}
codec! { struct Stored { bytes, printed, read, assembled, system_headers } }

/// What one run of the compiler gave.
struct Run {
    object: Object,
    assembled: Option<Vec<PathBuf>>,
}

pub(super) fn compile(job: &Job) -> Attempt<Compiled> {
    let executor = job.executor;
    let source = job.invocation.source.as_str();
    // gcc prefers this variable to the real path of its folder.
    let folder = job.records_folder().then(|| (&executor.places.root, executor.env.raw("PWD")));
    let command = Key::of(&(job.action(), source, folder, job.invocation.is_cuda.then_some(job.name)));
    let tracking = cudagen_exec::TrackedSource { path: source, variant: job.name, search_path: &job.setup.search_path };
    let mut has_run = false;
    let tracked =
        executor.cache.memoize_tracked_under(Key::of(&(command, job.locale())), &tracking, |reason| -> Attempt<_> {
            let preprocessed = Preprocessed::new(job)?;
            precompiled::refuse(job, &preprocessed.read)?;
            let sharing = Sharing::new(job, &preprocessed);
            let Run { object, assembled } = match sharing.as_ref().and_then(Sharing::find) {
                Some(object) => {
                    executor.messages.explain(source, "the cache has an object of the same files");
                    Run { object, assembled: Some(Vec::new()) }
                }
                None => {
                    executor.messages.explain(source, reason);
                    has_run = true;
                    let run = run(job, sharing.as_ref().map_or(command, |sharing| sharing.key))?;
                    if let Some(sharing) = sharing {
                        sharing.store(&run.object);
                    }
                    run
                }
            };
            let Object { bytes, printed, read } = object;
            let inputs = Listed { included: read.clone(), assembled: assembled.clone() }.for_cache(true);
            let system_headers = preprocessed.outline.system_headers;
            Ok((Stored { bytes: Bytes(bytes), printed, read, assembled, system_headers }, inputs))
        })?;
    let Stored { bytes, printed, read, assembled, system_headers } = tracked.value;
    if !has_run {
        // One may have appeared since the object was stored.
        precompiled::refuse(job, &read)?;
        executor.served(&job.step("compile"));
    }
    if let Some(Untracked::Clock(why) | Untracked::File(why)) = &tracked.untracked {
        executor.fall_back(source, format_args!("it is read again in every build, because {why}"));
    }
    Ok(Compiled {
        object: Object { bytes: bytes.0, printed, read },
        assembled: assembled.unwrap_or_default(),
        system_headers: Some(system_headers),
    })
}

impl Job<'_> {
    /// The compiler with the user's flags.
    pub(super) fn action(&self) -> Action<'_> {
        Action::new(self.tool).args(self.invocation.flags.arguments())
    }

    pub(super) fn records_folder(&self) -> bool {
        self.setup.all_arguments.iter().any(|argument| implicit::records_folder(argument))
    }

    pub(super) fn locale(&self) -> Key {
        Key::of(&Vec::from_iter(OF_LOCALE.iter().map(|name| self.executor.env.raw(name))))
    }

    fn step(&self, description: &str) -> Step {
        let phase = match (description, self.invocation.is_cuda) {
            ("preprocess", _) => "preprocess",
            (_, true) => "plain nvcc",
            (_, false) => "compile C and C++",
        };
        Step::new(&self.invocation.source, &description, description.to_owned()).in_phase(phase, None)
    }

    pub(super) fn run(&self, action: Action, description: &str) -> Attempt<Outputs> {
        let source = &self.invocation.source;
        match self.executor.run(&action.arg(source), &self.step(description))? {
            Outcome::Succeeded(outputs) => Ok(outputs),
            Outcome::Failed(failure) => {
                let summary = format!("the compiler could not {description} it ({})", failure.finished.status);
                Err(declined(summary))
            }
        }
    }
}

/// `seed` must differ between objects.
fn run(job: &Job, seed: Key) -> Attempt<Run> {
    let mut action = one_call::listing_includes(job.action().arg("-c")).output("-o", OUTPUT);
    if job.compiler.host.is_gcc() {
        let driver = if job.invocation.is_nvcc { Driver::Nvcc } else { Driver::HostCompiler };
        action = one_call::listing_assembler_inputs(action, driver);
    }
    if let Some(toolkit) = job.compiler.toolkit.as_ref().filter(|_| job.invocation.is_cuda) {
        let arguments = job.setup.all_arguments.iter().map(String::as_str);
        action = one_call::reproducible(action, &seed.hex(), toolkit.version(), arguments);
    }
    let outputs = job.run(action, "compile")?;
    let mut left = files::children(&outputs.scratch.path("")).into_iter().map(|path| files::name(&path));
    if let Some(name) = left.find(|name| !job.invocation.is_cuda && name != OUTPUT && name.starts_with("output.")) {
        return Err(declined(format!("the compiler also writes a file like {name}")));
    }
    let Listed { included, assembled } = Listed::read(&outputs)?;
    Ok(Run { object: Object { bytes: outputs.bytes(OUTPUT)?, read: included, printed: outputs.printed }, assembled })
}
