//! Saves a freshly configured build tree in the cache, and restores it where configuring would give the same tree.
//!
//! CMake runs with a trace, from which `reading` gathers a `Question` for everything that it learned of this machine.
//! The tree is saved with the answers, and is restored while each question still has its answer. A command whose
//! outcome cannot be checked is a `Doubt`. Only the compilers that CMake had detected by then are saved.

mod checks;
mod detection;
mod file_commands;
mod folder_use;
mod notes;
mod programs;
mod questions;
mod reading;
mod relocation;
mod searches;
mod snapshot;

use super::Project;
use super::cache_file::{self, CacheFile};
use super::configuration::Configuration;
use super::reply::Description;
use cudagen_base::codec::codec;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::sources;
use cudagen_config::toolchain::Gpu;
use cudagen_exec::Key;
use notes::{Doubt, Notes};
use questions::{Machine, Question};
use relocation::Place;
use snapshot::Snapshot;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::Path;
use std::time::SystemTime;

/// Enough to go back and forth between a few branches.
const RUNS_KEPT: usize = 4;

/// What one run of CMake learned of this machine: a hash of the answer to each question.
type Answers = BTreeMap<Question, String>;

struct Saved {
    snapshot: Snapshot,
    /// Why the snapshot holds only the detected compilers, if it does.
    doubt: Option<String>,
}
codec! { struct Saved { snapshot, doubt } }

enum Restored {
    Tree,
    Compilers { doubt: String },
    Nothing { reason: String },
}

impl Project<'_> {
    /// Gives the module's folder, which has been cleared, a configured build tree.
    pub(super) fn configure_from_nothing(&self, configuration: &Configuration) -> Result<Description> {
        let has_leftovers = self.build_dir().exists();
        configuration.write_files()?;
        if let Some(reason) = self.reason_to_bypass_cache(has_leftovers)? {
            self.explain(format_args!("CMake configures it, because {reason}"));
            self.run_cmake(configuration, self.settings.trace.as_deref())?;
            return self.read_description();
        }
        let place = Place::new(&self.folder, &self.source);
        let key = self.key_of_saved_trees(&place);
        let restored = match has_leftovers {
            true => Restored::Nothing { reason: "it may have to remove what an earlier build generated".into() },
            false => self.restore(key, &place)?,
        };
        match restored {
            Restored::Tree => self.explain("its configured tree was restored from the cache"),
            Restored::Compilers { doubt } => {
                self.explain(format_args!(
                    "CMake configures it with the compilers that it detected before, because {doubt}"
                ));
                if self.run_cmake(configuration, None).is_err() {
                    // Only a failure that CMake alone has too is the project's.
                    self.explain("CMake failed with those compilers, so it detects them again");
                    self.remove_cache_file();
                    self.run_cmake(configuration, None)?;
                }
            }
            Restored::Nothing { reason } => {
                self.explain(format_args!("CMake configures it, because {reason}"));
                return self.configure_and_save(configuration, key, &place);
            }
        }
        self.read_description()
    }

    fn explain(&self, text: impl Display) {
        self.nvcc.messages().explain(&files::name(&self.source), text);
    }

    fn reason_to_bypass_cache(&self, has_leftovers: bool) -> Result<Option<&'static str>> {
        let generator = self.program.generator.as_deref().unwrap_or_default();
        Ok(if self.settings.trace.is_some() {
            Some("a pack must know what it reads")
        } else if self.settings.is_uncached {
            Some("the module sets `cache = false`")
        } else if self.nvcc.executor.env.switch("CUDAGEN_CACHE")? == Some(false) {
            Some("CUDAGEN_CACHE is off")
        } else if !cfg!(target_os = "linux") || generator != "Unix Makefiles" && !generator.starts_with("Ninja") {
            Some("configured trees are saved only on Linux, for Make and Ninja")
        } else if has_leftovers && self.network.offline.is_some() {
            Some("its folder holds downloads")
        } else {
            None
        })
    }

    fn key_of_saved_trees(&self, place: &Place) -> Key {
        // CMake finds out what `native` means, for the GPUs and through the compilers for the processor.
        let gpus = Vec::from_iter(self.nvcc.toolchain.gpus.iter().map(Gpu::capability));
        Key::of(&(self.configuration(&place.stand_in()), gpus, questions::processor()))
    }

    fn machine(&self) -> Machine<'_> {
        Machine { env: self.nvcc.executor.env, network: &self.network, build: self.build_dir() }
    }

    fn restore(&self, key: Key, place: &Place) -> Result<Restored> {
        let _stage = self.nvcc.executor.journal.stage("cmake restore", "");
        let cache = &self.nvcc.executor.cache;
        let machine = self.machine();
        let mut now = BTreeMap::new();
        let mut first_reason = None;
        let runs: Vec<Answers> = self.nvcc.executor.state.get(key).unwrap_or_default();
        for answers in &runs {
            let changed = answers.iter().find(|&(question, answer)| {
                now.entry(question).or_insert_with(|| machine.answer(question).hash) != answer
            });
            let reason = match changed {
                Some((question, _)) => format!("{question} changed"),
                None => match cache.get::<Saved>(Key::of(&(key, answers))) {
                    None => "its configured tree has left the cache".into(),
                    Some(Saved { snapshot, doubt }) => match snapshot.moved_to(place) {
                        Err(Doubt(reason)) => reason,
                        Ok(snapshot) => {
                            snapshot.write(&self.folder)?;
                            return Ok(doubt.map_or(Restored::Tree, |doubt| Restored::Compilers { doubt }));
                        }
                    },
                },
            };
            first_reason.get_or_insert(reason);
        }
        Ok(Restored::Nothing { reason: first_reason.unwrap_or("no tree with these settings is in the cache".into()) })
    }

    fn configure_and_save(&self, configuration: &Configuration, key: Key, place: &Place) -> Result<Description> {
        let scratch = files::temporary_dir(&self.folder)?;
        let trace = scratch.path().join("trace.json");
        let started = SystemTime::now();
        self.run_cmake(configuration, Some(&trace))?;
        let description = self.read_description()?;

        let _stage = self.nvcc.executor.journal.stage("cmake save", "");
        let cache = files::read_text(&self.build_dir().join(cache_file::NAME))?;
        let run = Run {
            configuration,
            description: &description,
            trace: &files::read_text(&trace)?,
            cache: &CacheFile::parse(&cache),
            started,
        };
        match self.save(&run, key, place) {
            Ok(None) => {}
            Ok(Some(doubt)) => self.explain(format_args!("only its detected compilers are saved, because {doubt}")),
            Err(Doubt(reason)) => self.explain(format_args!("its configured tree is not saved, because {reason}")),
        }
        Ok(description)
    }

    /// Returns the doubt for which only the compilers were saved, if there was one.
    fn save(&self, run: &Run, key: Key, place: &Place) -> Result<Option<String>, Doubt> {
        let mut notes = Notes::new(&self.nvcc, run.configuration, run.cache, place);
        let tree = reading::read(run.trace, &mut notes).and_then(|()| self.whole_tree(run, &mut notes, place));
        let saved = match tree {
            Ok(snapshot) => Saved { snapshot, doubt: None },
            Err(doubt) => match detection::snapshot(&notes, run.trace, run.cache, place) {
                Some(snapshot) => Saved { snapshot, doubt: Some(doubt.0) },
                None => return Err(doubt),
            },
        };
        notes.ask_about_searched_folders();
        notes.ask_about_found_files(run.cache, saved.doubt.is_none());
        let answers = self.steady_answers(notes, run.started)?;

        let executor = &self.nvcc.executor;
        executor.cache.put(Key::of(&(key, &answers)), &saved);
        let mut runs: Vec<Answers> = executor.state.get(key).unwrap_or_default();
        runs.retain(|old| *old != answers);
        runs.insert(0, answers);
        runs.truncate(RUNS_KEPT);
        executor.state.put(key, &runs);
        Ok(saved.doubt)
    }

    /// Also notes what CMake's generator looked at, which no trace shows.
    fn whole_tree(&self, run: &Run, notes: &mut Notes, place: &Place) -> Result<Snapshot, Doubt> {
        let mut artifacts = run.description.targets.iter().flat_map(|target| &target.artifacts);
        if let Some(path) = artifacts.find(|path| !path.starts_with(&self.folder)) {
            return Err(Doubt(format!("it builds {} outside its build tree", path.display())));
        }
        let mut snapshot = Snapshot::of_tree(place)?;
        snapshot.is_tied = notes.folder_use.is_examined;
        for path in &run.description.cmake_files {
            notes.ask_about_code(path);
        }
        notes.ask(Question::Sources(self.source.clone()));
        Ok(snapshot)
    }

    /// The answers that CMake got. They are taken after it has ended, so nothing may have changed since it started.
    fn steady_answers(&self, notes: Notes, started: SystemTime) -> Result<Answers, Doubt> {
        let unsteady = |what: &dyn Display| Doubt(format!("{what} changed while CMake ran"));
        if notes.asks_git {
            let is_edited = |path: &Path| questions::modified(path) > Some(started) && !notes.written.contains(path);
            if let Some(path) =
                sources::files_below(&self.source).unwrap_or_default().iter().find(|path| is_edited(path))
            {
                return Err(unsteady(&path.display()));
            }
        }
        let machine = self.machine();
        let mut answers = Answers::new();
        for question in notes.questions {
            let answer = machine.answer(&question);
            if answer.changed.max(machine.repository_changed(&question)) > Some(started) {
                return Err(unsteady(&question));
            }
            answers.insert(question, answer.hash);
        }
        // Writing one of these again would change nothing while it holds what CMake left there.
        for question in notes.written.into_iter().map(Question::Content) {
            let answer = machine.answer(&question);
            answers.insert(question, answer.hash);
        }
        Ok(answers)
    }
}

/// A run of CMake that succeeded.
struct Run<'a> {
    configuration: &'a Configuration<'a>,
    description: &'a Description,
    trace: &'a str,
    cache: &'a CacheFile<'a>,
    started: SystemTime,
}
