//! The loop of `watch`: wait for an edit, and then reload or restart.

use super::builds::{Builder, Records};
use super::channel::Channel;
use super::edits::{Edited, ImageStore};
use super::executable::{self, Executable};
use super::inputs::{Inputs, Snapshot};
use super::program::Program;
use super::protocol::{self, Plan};
use super::{Arguments, installation, report};
use crate::cli::say;
use crate::script::watched;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, locked};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

/// The events of one save come closer together than this.
const QUIET: Duration = Duration::from_millis(15);
/// How long a file may be empty or missing while it is saved.
const SAVING: Duration = Duration::from_millis(500);
/// A build that writes one of its own inputs anew each time would otherwise never end.
const MOST_ROUNDS_FOR_TOUCHES: usize = 2;
const AGENT_FOLDER: &str = "driver";

struct Session<'a> {
    env: &'a Environment,
    arguments: &'a Arguments,
    folder: &'a Path,
    builder: Builder<'a>,
    inputs: Inputs,
    events: Receiver<()>,
    channel: Channel,
    images: ImageStore,
    program: Arc<Mutex<Option<Program>>>,
    current: Option<Current>,
    /// The files and folders that the last build with Cargo has read.
    built_from: BTreeSet<PathBuf>,
    /// The inputs as they were when they were last dealt with.
    seen: Snapshot,
    /// Whether the last build failed, so that its inputs are not known.
    has_failed: bool,
    /// Whether the program has shown that it cannot take the latest code.
    must_restart: bool,
}

/// The program that was started last.
struct Current {
    executable: Executable,
    /// What it was built from.
    original: Records,
    /// The inputs that only Cargo can deal with, and how they were then.
    other_paths: BTreeSet<PathBuf>,
    other_inputs: Snapshot,
    /// What the build scripts made last, whether or not it could take that.
    latest: Records,
    edited: Vec<Edited>,
    plan: Plan,
}

enum Reload {
    Done,
    /// The sources do not compile.
    Failed,
    Impossible {
        reason: String,
    },
}

fn tell(text: impl std::fmt::Display) {
    say(format_args!("watch: {text}"));
}

pub(in crate::cli) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    if let Some(program) = &arguments.as_runner {
        return executable::act_as_runner(env, program);
    }
    // Whoever can write here decides what the program runs.
    let mut private = tempfile::Builder::new();
    let private = private.prefix("cudagen-watch-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
    let private =
        private.map_err(|error| files::failed("create a folder in TMPDIR, which is", &std::env::temp_dir(), error))?;
    let folder = &env.absolute(private.path());
    let program = Arc::default();
    end_on_signal(folder.clone(), Arc::clone(&program))?;

    let builder = Builder::new(env, arguments, folder)?;
    installation::install(env, builder.graph.target_directory.as_ref(), &folder.join(AGENT_FOLDER))?;
    let (sender, events) = mpsc::channel();
    let wake = move || _ = sender.send(());
    let mut session = Session {
        env,
        arguments,
        folder,
        builder,
        inputs: Inputs::new(wake.clone())?,
        events,
        channel: Channel::open(folder, wake)?,
        images: ImageStore::new(folder.join(watched::IMAGES)),
        program,
        current: None,
        built_from: BTreeSet::new(),
        seen: Snapshot::default(),
        has_failed: true,
        must_restart: false,
    };
    let outcome = session.run();
    session.stop();
    outcome
}

fn end_on_signal(folder: PathBuf, program: Arc<Mutex<Option<Program>>>) -> Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM, SIGHUP])
        .map_err(|error| Error::new(ErrorKind::Io, format!("could not handle signals: {error}")))?;
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        // The lock is kept, so that no other program starts.
        let program = locked(&program);
        program.iter().for_each(Program::stop);
        let _ = files::remove_dir(&folder);
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    });
    Ok(())
}

impl Current {
    fn is_other_input(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.other_paths.contains(above))
    }
}

impl Session<'_> {
    fn run(&mut self) -> Result<()> {
        self.seen = self.look()?;
        self.rebuild()?;
        while self.events.recv().is_ok() {
            let began = Instant::now();
            let now = self.look_when_saved()?;
            let has_changed = !now.changes_since(&self.seen).is_empty();
            self.seen = now;
            match self.channel.failure() {
                Some(reason) => {
                    self.must_restart = true;
                    self.restart(&reason)?;
                }
                None if has_changed => self.take_edit(began)?,
                None => {}
            }
        }
        Ok(())
    }

    fn look(&mut self) -> Result<Snapshot> {
        let mut paths = BTreeSet::from_iter(self.builder.folders().into_iter().filter(|_| self.has_failed));
        paths.extend(self.built_from.iter().chain(&self.builder.blamed).cloned());
        if let Some(current) = &self.current {
            paths.extend(current.latest.values().flat_map(|record| record.inputs.iter().cloned()));
        }
        self.inputs.look(&paths)
    }

    fn look_when_saved(&mut self) -> Result<Snapshot> {
        let deadline = Instant::now() + SAVING;
        loop {
            while Instant::now() < deadline && self.events.recv_timeout(QUIET).is_ok() {}
            let now = self.look()?;
            let rest = deadline.saturating_duration_since(Instant::now());
            if rest.is_zero() || !now.is_half_saved(&self.seen) || self.events.recv_timeout(rest).is_err() {
                return Ok(now);
            }
        }
    }

    /// Repeats a build until no input has been saved while it ran, since it could otherwise hold a mix of two versions.
    fn until_settled(&mut self, mut build: impl FnMut(&mut Self) -> Result<bool>) -> Result<bool> {
        for round in 0.. {
            let began = SystemTime::now();
            self.has_failed = !build(self)?;
            let now = self.look()?;
            let before = std::mem::replace(&mut self.seen, now);
            if !self.seen.overlaps_build(&before, began, round < MOST_ROUNDS_FOR_TOUCHES) {
                break;
            }
            self.builder.outdate_scripts()?;
            self.seen = self.look_when_saved()?;
        }
        Ok(!self.has_failed)
    }

    fn take_edit(&mut self, began: Instant) -> Result<()> {
        if self.current.is_none() || self.must_restart {
            return self.rebuild();
        }
        match self.reload(began)? {
            Reload::Done => Ok(()),
            Reload::Failed => {
                self.tell_of_failure();
                Ok(())
            }
            Reload::Impossible { reason } => self.restart(&reason),
        }
    }

    /// Names an input that only Cargo can deal with, if one differs from what the program was built from.
    fn other_change(&self) -> Option<Reload> {
        let current = self.current.as_ref()?;
        let now = self.seen.part(|path| current.is_other_input(path));
        let path = now.changes_since(&current.other_inputs).pop_first()?;
        let reason = format!("{} has changed", files::relative(path, self.env.current_dir()).display());
        Some(Reload::Impossible { reason })
    }

    fn reload(&mut self, began: Instant) -> Result<Reload> {
        if let Some(impossible) = self.other_change() {
            return Ok(impossible);
        }
        let has_compiled = self.until_settled(|session| {
            let Some(current) = &mut session.current else { return Ok(false) };
            let has_compiled = session.builder.run_scripts(current.original.values())?;
            if has_compiled {
                current.latest = session.builder.records();
            }
            Ok(has_compiled)
        })?;
        if let Some(impossible) = self.other_change() {
            return Ok(impossible);
        }
        if !has_compiled {
            return Ok(Reload::Failed);
        }
        Ok(match self.hand_over(began) {
            Ok(()) if self.running().is_none() => return self.start().map(|()| Reload::Done),
            Ok(()) => Reload::Done,
            Err(reason) => Reload::Impossible { reason },
        })
    }

    /// Gives the program the latest kernels, or says why it cannot have them.
    fn hand_over(&mut self, began: Instant) -> Result<(), String> {
        let running = self.running();
        let Some(current) = &mut self.current else { return Ok(()) };
        let edited = self.images.compare(&current.original, &current.latest)?;
        let plan = self.images.plan(&edited)?;
        match &running {
            None if current.executable.is_overwritten() => return Err("the program has ended".into()),
            Some(program) if !edited.is_empty() && installation::is_bypassed(program.id()) => {
                return Err("the program has not loaded the driver through LD_LIBRARY_PATH".into());
            }
            None => {}
            Some(_) => self.channel.send(&plan)?,
        }
        self.images.keep_only([&current.original, &current.latest]);
        tell(report::of_reload(&current.edited, &edited, began.elapsed()).unwrap_or("no kernel has changed".into()));
        current.edited = edited;
        current.plan = plan;
        Ok(())
    }

    fn restart(&mut self, reason: &str) -> Result<()> {
        tell(format_args!("restarting, because {reason}"));
        self.rebuild()
    }

    /// Builds with Cargo. The old program runs until there is a new one.
    fn rebuild(&mut self) -> Result<()> {
        let mut built = None;
        let mut is_fresh = true;
        self.date_changes()?;
        self.until_settled(|session| {
            built = session.builder.build()?;
            is_fresh &= built.as_ref().is_some_and(|executable| executable.was_fresh);
            if built.is_none() {
                return Ok(false);
            }
            // The inputs of the new build are the ones that must have stayed the same.
            let latest = session.builder.records();
            session.built_from = latest
                .values()
                .flat_map(|record| &record.inputs)
                .chain(&session.builder.other_inputs)
                .cloned()
                .collect();
            Ok(true)
        })?;
        let Some(executable) = built else {
            self.tell_of_failure();
            return Ok(());
        };
        let original = self.builder.records();
        let has_same_variables =
            self.current.as_ref().is_some_and(|old| old.executable.variables == executable.variables);
        let is_same = is_fresh && has_same_variables && self.running().is_some();
        let mut current = Current {
            executable,
            latest: original.clone(),
            original,
            other_paths: self.builder.other_inputs.clone(),
            other_inputs: Snapshot::default(),
            edited: Vec::new(),
            plan: Plan::default(),
        };
        current.other_inputs = self.seen.part(|path| current.is_other_input(path));
        self.images.keep_only([&current.original, &current.latest]);
        self.current = Some(current);
        self.must_restart = false;
        if is_same {
            tell("the program is the same as before");
            return Ok(());
        }
        self.start()
    }

    /// Cargo would miss a file that has come back with an old date, as from a backup.
    fn date_changes(&mut self) -> Result<()> {
        let Some(current) = &self.current else { return Ok(()) };
        let date = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let now = self.seen.part(|path| current.is_other_input(path));
        for path in now.changes_since(&current.other_inputs) {
            if date(path) <= date(&current.executable.path) {
                let _ = std::fs::File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
            }
        }
        self.seen = self.look()?;
        Ok(())
    }

    fn tell_of_failure(&self) {
        let meanwhile = if self.running().is_some() { "the program keeps running" } else { "waiting for an edit" };
        tell(format_args!("the build failed; {meanwhile}"));
    }

    fn running(&self) -> Option<Program> {
        locked(&self.program).clone().filter(Program::is_running)
    }

    fn stop(&self) {
        locked(&self.program).iter().for_each(Program::stop);
    }

    fn start(&mut self) -> Result<()> {
        self.stop();
        let Some(Current { executable, plan, .. }) = &self.current else { return Ok(()) };
        self.channel.reset(plan);
        let of_cargo = std::env::split_paths(executable.variables.get("LD_LIBRARY_PATH").map_or("", String::as_str));
        let of_cargo = of_cargo.filter(|path| !path.as_os_str().is_empty());
        let loader_path = std::env::join_paths([self.folder.join(AGENT_FOLDER)].into_iter().chain(of_cargo));
        let loader_path = loader_path.map_err(|error| {
            Error::new(ErrorKind::Config, format!("a folder cannot be put into LD_LIBRARY_PATH: {error}"))
                .fix("use a TMPDIR without a colon")
        })?;
        let mut command = self.env.command(&executable.path);
        command.args(&self.arguments.arguments).envs(&executable.variables);
        command.env("LD_LIBRARY_PATH", loader_path).env(protocol::VARIABLE, self.folder);
        tell(format_args!("running {}", files::relative(&executable.path, self.env.current_dir()).display()));
        let on_exit = |status| tell(format_args!("the program has ended with {status}; an edit starts it again"));
        let mut slot = locked(&self.program);
        *slot = Some(Program::start(&mut command, on_exit)?);
        Ok(())
    }
}
