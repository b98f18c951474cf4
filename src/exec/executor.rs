//! Runs actions within the memory that there is, and remembers what each cost.

use super::child::{self, Cost};
use super::inputs::Inputs;
use super::jobs::Jobs;
use super::journal::Journal;
use super::memory::Memory;
use super::scratch::Scratch;
use super::vacancies::Vacancies;
use super::wrapper::Wrapper;
use super::{Action, Cache, Key, Outputs, upkeep};
use crate::base::codec::Codec;
use crate::base::environment::Environment;
use crate::base::error::{Error, Result};
use crate::base::messages::Messages;
use crate::base::process::{self, Finished};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

/// The memory that a step is taken to need until it has been measured.
pub(super) const USUAL_PEAK: u64 = 1 << 30;

/// The folders of one build.
pub(crate) struct Places {
    /// The project's folder, where tools run and the user's relative paths start.
    pub root: PathBuf,
    /// The only folder that the build writes to, apart from the cache and the outputs.
    pub work: PathBuf,
    /// Cargo's folder for finished programs, where `work` does not lie in it.
    pub artifacts: Option<PathBuf>,
    /// The parent of each action's scratch folder.
    pub scratch: PathBuf,
    /// The folders of headers that come with the compilers, beside which nobody adds files.
    pub system_headers: Vec<PathBuf>,
}

pub(crate) struct Executor<'a> {
    pub env: &'a Environment,
    pub messages: &'a Messages,
    pub places: Places,
    pub cache: Cache,
    shared: Arc<Shared>,
}

/// What all the commands of one build have in common, in whichever folder they run.
pub(crate) struct Shared {
    pub jobs: Jobs,
    pub journal: Journal,
    pub(super) memory: Memory,
    pub(super) wrapper: Wrapper,
}

impl std::ops::Deref for Executor<'_> {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

/// Names an action in progress lines and explanations, and in the record of what it cost. No cache key depends on it.
pub(crate) struct Step {
    pub subject: String,
    pub description: String,
    pub(super) phase: &'static str,
    pub(super) arch: Option<String>,
    cost_key: Key,
}

impl Step {
    /// Steps with the same subject and `kind` are expected to cost the same.
    pub fn new(subject: &str, kind: &impl Hash, description: String) -> Self {
        Self {
            subject: subject.to_owned(),
            description,
            phase: "other",
            arch: None,
            cost_key: Key::of(&(subject, kind)),
        }
    }

    /// Names the phase and the architecture under which `timings` adds the step up.
    pub fn in_phase(self, phase: &'static str, arch: Option<String>) -> Self {
        Self { phase, arch, ..self }
    }
}

pub(crate) enum Outcome {
    Succeeded(Outputs),
    Failed(Failure),
}

/// A tool that ran and reported failure.
pub(crate) struct Failure {
    pub finished: Finished,
    pub command_line: String,
}

impl<'a> Executor<'a> {
    /// `jobs` is a limit from the command line, which beats Cargo's.
    pub fn new(env: &'a Environment, messages: &'a Messages, places: Places, jobs: Option<usize>) -> Result<Self> {
        upkeep::sweep(&places.scratch);
        let store = upkeep::open(env, places.work.join(".store"))?;
        let vacancies = Vacancies::new([&places.work].into_iter().chain(&places.artifacts).cloned().collect());
        Ok(Self {
            cache: Cache::new(store, Inputs::new(places.root.clone(), &places.system_headers), vacancies),
            shared: Arc::new(Shared {
                jobs: Jobs::new(env, jobs)?,
                journal: Journal::default(),
                memory: Memory::detect(),
                wrapper: Wrapper::read(env)?,
            }),
            env,
            messages,
            places,
        })
    }

    /// Nothing is recorded until this is called, which must be before [`Self::for_command`] is.
    pub fn record_in(&mut self, journal: Journal) {
        if let Some(shared) = Arc::get_mut(&mut self.shared) {
            shared.journal = journal;
        }
    }

    /// An executor of the same build for one command, which has a folder and variables of its own.
    ///
    /// The new executor looks at every file anew, because a build tool generates headers between its commands.
    pub fn for_command<'b>(&'b self, env: &'b Environment, system_headers: &[PathBuf]) -> Executor<'b> {
        let places = Places {
            root: env.current_dir().to_owned(),
            work: self.places.work.clone(),
            artifacts: self.places.artifacts.clone(),
            scratch: self.places.scratch.clone(),
            system_headers: system_headers.to_vec(),
        };
        let cache = self.cache.in_folder(places.root.clone(), system_headers);
        Executor { env, messages: self.messages, places, cache, shared: self.shared.clone() }
    }

    pub fn scratch(&self) -> Result<Scratch> {
        Scratch::new(&self.places.scratch, &self.places.root)
    }

    /// An action's result, from the cache if it is there. The key is the hash of the action.
    ///
    /// `read` is a plain function and no closure, so the result cannot depend on anything that the key leaves out.
    pub fn cached<T: Codec>(
        &self,
        action: &Action,
        step: &Step,
        read: fn(&Outputs) -> Result<T>,
        describe_failure: impl FnOnce(Failure) -> Error,
    ) -> Result<T> {
        let mut has_run = false;
        let value = self.cache.memoize(action, || {
            has_run = true;
            match self.run(action, step)? {
                Outcome::Succeeded(outputs) => read(&outputs),
                Outcome::Failed(failure) => Err(describe_failure(failure)),
            }
        })?;
        if !has_run {
            self.served(step);
        }
        Ok(value)
    }

    /// Records that the cache had a step's result. [`Self::cached`] does this itself.
    pub fn served(&self, step: &Step) {
        self.journal.served(step);
    }

    /// Runs an action without the cache, once there is memory for it.
    ///
    /// A tool that reports failure is no error, but one that cannot start or whose files may be incomplete is.
    pub fn run(&self, action: &Action, step: &Step) -> Result<Outcome> {
        let scratch = self.scratch()?;
        let mut command = action.prepare(self.env, &scratch, &[])?;
        let finished = scratch.checked(action, || self.run_measured(&mut command, step))?;
        Ok(if finished.status.success() {
            Outcome::Succeeded(Outputs { printed: finished.output(), scratch })
        } else {
            Outcome::Failed(Failure { finished, command_line: process::display(&command) })
        })
    }

    /// Runs an action that is too quick to be worth scheduling or reporting. Its error opens with `summary`.
    pub fn run_quick(&self, action: &Action, summary: &str) -> Result<Outputs> {
        let scratch = self.scratch()?;
        let mut command = action.prepare(self.env, &scratch, &[])?;
        let finished = scratch.checked(action, || process::succeed(&mut command, summary))?;
        Ok(Outputs { printed: finished.output(), scratch })
    }

    pub(super) fn run_measured(&self, command: &mut Command, step: &Step) -> Result<Finished> {
        let Step { subject, description, cost_key, .. } = step;
        let mut run_with = |bytes| {
            let _share = self.memory.take(bytes);
            self.messages.progress(&format!("{subject}: {description}"));
            let mut span = self.journal.step(step);
            let result = child::run(command);
            span.has_failed = !result.as_ref().is_ok_and(|(finished, _)| finished.status.success());
            result
        };
        let (mut finished, mut cost) = run_with(self.last_cost(step).map_or(USUAL_PEAK, |cost| cost.peak_bytes))?;
        if finished.was_killed() {
            self.messages.warn(format!(
                "{subject}: the compiler was killed, most likely for lack of memory, \
                 so it is run again with no other job beside it"
            ));
            (finished, cost) = run_with(u64::MAX)?;
        }
        if finished.status.success() {
            self.cache.put(*cost_key, &cost);
            let (seconds, mebibytes) = (cost.milliseconds as f64 / 1000.0, cost.peak_bytes >> 20);
            self.messages.explain(subject, format_args!("{description}: {seconds:.1} s, {mebibytes} MiB"));
        }
        Ok(finished)
    }

    /// Says why something is done in a slower way than it could be.
    pub fn fall_back(&self, subject: &str, reason: impl std::fmt::Display) {
        self.journal.fell_back(subject, &reason.to_string());
        self.messages.explain(subject, reason);
    }

    /// What a step of this kind cost when it last ran.
    pub fn last_cost(&self, step: &Step) -> Option<Cost> {
        self.cache.get(step.cost_key)
    }

    /// Whether a folder holds the build's own files. Cargo would find such a folder changed after every build.
    pub fn holds_build(&self, folder: &Path) -> bool {
        self.places.work.starts_with(folder)
            || self.places.artifacts.as_ref().is_some_and(|path| path.starts_with(folder))
    }

    /// Has Cargo watch these inputs, except for the folders that hold the build itself.
    ///
    /// In those folders and in the system's, it awaits the headers that would change the results so far.
    pub fn watch(&self, paths: impl IntoIterator<Item: AsRef<Path>>) {
        for path in paths {
            if !self.holds_build(path.as_ref()) {
                self.messages.watch(path.as_ref());
            }
        }
        for path in self.cache.vacancies.take() {
            self.messages.await_file(path);
        }
    }
}
