//! Runs actions within the memory that there is, and remembers what each cost.

use super::action_cache::ActionCache;
use super::child::{self, Cost};
use super::inputs::Inputs;
use super::jobs::Jobs;
use super::journal::Journal;
use super::memory::Memory;
use super::remote::protocol::Role;
use super::remote::{self, Remote};
use super::scratch::{self, Scratch};
use super::state::State;
use super::store::Store;
use super::vacancies::Vacancies;
use super::wrapper::Wrapper;
use super::{Action, Cache, Digest, Key, Outputs, Settings, stamp, upkeep};
use cudagen_base::codec::Codec;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_base::process::{self, Finished};
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

/// The memory that a step is taken to need until it has been measured.
pub const USUAL_PEAK: u64 = 1 << 30;

/// The milliseconds that a step is taken to need where nothing is known of it.
const USUAL_STEP: u64 = 500;

/// The folders of one build.
pub struct Places {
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

pub struct Executor<'a> {
    pub env: &'a Environment,
    pub messages: &'a Messages,
    pub places: Places,
    pub cache: Cache,
    shared: Arc<Shared>,
    spent: Mutex<Spent>,
    /// Whether anybody still waits for the results.
    is_awaited: &'a (dyn Fn() -> bool + Sync),
}

/// What the tools of one executor have taken.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    pub milliseconds: u64,
    /// Whether any step was more than preprocessing.
    pub has_compiled: bool,
}

/// What all the commands of one build have in common, in whichever folder they run.
pub struct Shared {
    pub jobs: Jobs,
    pub journal: Journal,
    pub actions: ActionCache,
    pub state: State,
    /// Stands for the sources of cudagen itself.
    pub fingerprint: &'static str,
    pub memory: Memory,
    pub(crate) wrapper: Wrapper,
    /// This is `None` unless the user has named a shared cache or an executor.
    pub remote: Option<Remote>,
    pub(crate) store: Arc<Store>,
}

impl std::ops::Deref for Executor<'_> {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

/// Names an action in progress lines and explanations, and in the record of what it cost. No cache key depends on it.
pub struct Step {
    pub subject: String,
    pub description: String,
    pub phase: &'static str,
    pub arch: Option<String>,
    /// The milliseconds that it is taken to need until it has been measured.
    pub guess: u64,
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
            guess: USUAL_STEP,
            cost_key: Key::of(&(subject, kind)),
        }
    }

    /// Names the phase and the architecture under which `timings` adds the step up.
    pub fn in_phase(self, phase: &'static str, arch: Option<String>) -> Self {
        Self { phase, arch, ..self }
    }

    pub fn guessed_at(self, milliseconds: u64) -> Self {
        Self { guess: milliseconds, ..self }
    }
}

pub enum Outcome<T = Outputs> {
    Succeeded(T),
    Failed(Failure),
}

/// A tool that ran and reported failure.
pub struct Failure {
    pub finished: Finished,
    pub command_line: String,
}

impl Drop for Executor<'_> {
    fn drop(&mut self) {
        if Arc::strong_count(&self.shared) == 1 {
            self.finish_remote_work();
        }
    }
}

impl<'a> Executor<'a> {
    /// `jobs` is a limit from the command line, which beats Cargo's.
    pub fn new(
        env: &'a Environment,
        messages: &'a Messages,
        mut places: Places,
        jobs: Option<usize>,
        fingerprint: &'static str,
    ) -> Result<Self> {
        // Windows starts no program in a folder with a long path, and that of a build's own folder may be one.
        if let Some(temporary) = env.raw("TEMP").filter(|_| cfg!(windows)) {
            places.scratch = env.absolute(temporary).join("cudagen");
        }
        upkeep::sweep(&places.scratch);
        let settings = remote::settings::Settings::read(env)?;
        let store = Arc::new(upkeep::open(env, places.work.join(".store"), fingerprint)?);
        let state = State::new(store.clone());
        let mut jobs = Jobs::new(env, jobs)?;
        if let Some(settings) = &settings {
            jobs.allow_away(settings.address(Role::Execute).map(|_| settings.jobs));
        }
        let remote = settings.map(|settings| Remote::open(env, settings, &state)).transpose()?;
        let vacancies = Vacancies::new([&places.work].into_iter().chain(&places.artifacts).cloned().collect());
        let executor = Self {
            cache: Cache::new(store.clone(), Inputs::new(places.root.clone(), &places.system_headers), vacancies),
            shared: Arc::new(Shared {
                jobs,
                journal: Journal::default(),
                actions: ActionCache::new(store.clone()),
                state,
                remote,
                store,
                fingerprint,
                memory: Memory::detect(),
                wrapper: Wrapper::read(env)?,
            }),
            env,
            messages,
            places,
            spent: Mutex::default(),
            is_awaited: &|| true,
        };
        executor.workers();
        Ok(executor)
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
    pub fn for_command<'b>(
        &'b self,
        env: &'b Environment,
        system_headers: &[PathBuf],
        is_awaited: &'b (dyn Fn() -> bool + Sync),
    ) -> Executor<'b> {
        let places = Places {
            root: env.current_dir().to_owned(),
            work: self.places.work.clone(),
            artifacts: self.places.artifacts.clone(),
            scratch: self.places.scratch.clone(),
            system_headers: system_headers.to_vec(),
        };
        let cache = self.cache.in_folder(places.root.clone(), system_headers);
        Executor {
            env,
            messages: self.messages,
            places,
            cache,
            shared: self.shared.clone(),
            spent: Mutex::default(),
            is_awaited,
        }
    }

    /// Keeps the cache within its limit now, and not only when the build ends.
    pub fn trim_cache(&self) {
        self.store.account();
    }

    pub fn spent(&self) -> Spent {
        *cudagen_base::locked(&self.spent)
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

    /// The digest of a tool's file, which is read again only when the file has changed.
    pub fn digest_of(&self, path: &Path) -> Result<Digest> {
        let read = || Digest::of_file(path).map_err(|error| files::failed("read", path, error));
        self.cache.memoize(&(path.canonicalize().ok(), stamp(path)), read)
    }

    /// Says how a source's settings differ from those of its last build. `owner` tells apart the builds of one source.
    pub fn explain_changes(&self, source: &str, owner: &str, settings: &Settings) {
        let key = Key::of(&(&self.places.root, source, owner));
        let earlier = self.state.get::<Settings>(key);
        if earlier.as_ref() != Some(settings) {
            self.state.put(key, settings);
            if let Some(earlier) = earlier {
                self.messages.explain(source, settings.changes_since(&earlier));
            }
        }
    }

    /// Records that the cache had a step's result. [`Self::cached`] does this itself.
    pub fn served(&self, step: &Step) {
        self.journal.served(step);
    }

    /// Runs an action without the cache, once there is memory for it.
    ///
    /// A tool that reports failure is no error, but one that cannot start or whose files may be incomplete is.
    pub fn run(&self, action: &Action, step: &Step) -> Result<Outcome> {
        self.run_with(action, &mut |command| self.run_measured(command, step))
    }

    fn run_with(&self, action: &Action, run: &mut dyn FnMut(&mut Command) -> Result<Finished>) -> Result<Outcome> {
        let scratch = self.scratch()?;
        let mut command = action.prepare(self.env, &scratch, &[])?;
        let finished = scratch::checked(&scratch.path(""), &|name| action.has_input(name), || run(&mut command))?;
        Ok(if finished.status.success() {
            Outcome::Succeeded(Outputs { printed: finished.output(), scratch })
        } else {
            Outcome::Failed(Failure { finished, command_line: process::display(&command) })
        })
    }

    /// As [`Self::run`], for an action that is too quick to be worth scheduling or reporting.
    pub fn run_unreported(&self, action: &Action) -> Result<Outcome> {
        self.run_with(action, &mut process::capture)
    }

    /// As [`Self::run_unreported`], where a failure is an error too. That opens with `summary`.
    pub fn run_quick(&self, action: &Action, summary: &str) -> Result<Outputs> {
        match self.run_unreported(action)? {
            Outcome::Succeeded(outputs) => Ok(outputs),
            Outcome::Failed(Failure { finished, command_line }) => Err(finished.into_error(summary, command_line)),
        }
    }

    pub(crate) fn run_measured(&self, command: &mut Command, step: &Step) -> Result<Finished> {
        let mut run_with = |bytes| {
            self.jobs.with_core(|| {
                let _share = self.memory.take(bytes);
                self.announce(step)?;
                let mut span = self.journal.step(step);
                let result = child::run(command);
                span.has_failed = !result.as_ref().is_ok_and(|(finished, _)| finished.status.success());
                result
            })
        };
        let peak = self.last_cost(step).map(|cost| cost.peak_bytes).filter(|bytes| *bytes > 0);
        let (mut finished, mut cost) = run_with(peak.unwrap_or(USUAL_PEAK))?;
        if finished.was_killed() {
            self.messages.warn(format!(
                "{}: the compiler was killed, most likely for lack of memory, \
                 so it is run again with no other job beside it",
                step.subject
            ));
            (finished, cost) = run_with(u64::MAX)?;
        }
        self.account(step, cost, finished.status.success().then(|| format!("{} MiB", cost.peak_bytes >> 20)));
        Ok(finished)
    }

    /// Shows that a step starts. It fails if nobody waits for the step any more.
    pub(crate) fn announce(&self, Step { subject, description, .. }: &Step) -> Result<()> {
        if !(self.is_awaited)() {
            return Err(Error::new(ErrorKind::Tool, format!("{subject}: its command was interrupted")));
        }
        self.messages.progress(&format!("{subject}: {description}"));
        Ok(())
    }

    /// Notes what a step cost. `remark` ends its explanation, and is `None` if the step failed.
    pub(crate) fn account(&self, step: &Step, cost: Cost, remark: Option<String>) {
        let mut spent = cudagen_base::locked(&self.spent);
        spent.milliseconds += cost.milliseconds;
        spent.has_compiled |= step.phase != "preprocess";
        drop(spent);
        if let Some(remark) = remark {
            self.state.put(step.cost_key, &cost);
            let seconds = cost.milliseconds as f64 / 1000.0;
            self.messages.explain(&step.subject, format_args!("{}: {seconds:.1} s, {remark}", step.description));
        }
    }

    /// Says why something is done in a slower way than it could be.
    pub fn fall_back(&self, subject: &str, reason: impl std::fmt::Display) {
        self.journal.fell_back(subject, &reason.to_string());
        self.messages.explain(subject, reason);
    }

    /// What a step of this kind cost when it last ran.
    pub fn last_cost(&self, step: &Step) -> Option<Cost> {
        self.state.get(step.cost_key)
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
