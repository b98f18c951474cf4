//! Brings a project's build tree up to date, running no more than the changes call for.

use super::configure::Configuration;
use super::freshness::{State, Work};
use super::reply::{self, Description};
use super::{Project, dependencies};
use crate::base::codec::Codec;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::nearest;
use crate::base::{files, process};
use crate::config::sources;
use crate::exec::{Key, child};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

impl Project<'_> {
    pub(super) fn update(&self) -> Result<State> {
        let (path, started, configuration) = (self.folder.join("state"), SystemTime::now(), self.configuration());
        let (key, old) = (Key::of(&configuration), State::load(&path));
        let tree = self.tree(old.as_ref().map(|old| &old.description))?;
        let (work, reason) =
            old.as_ref().map_or((Work::Everything, "it was never built".into()), |old| old.work(key, &tree));
        let state = match (work, old) {
            (Work::Nothing, Some(old)) => old,
            (_, old) => {
                let action = match work {
                    Work::Nothing | Work::Build => "built",
                    Work::Configure => "configured and built",
                    Work::Everything => "built from nothing",
                };
                self.nvcc.messages().explain(&files::name(&self.source), format_args!("{action}, because {reason}"));
                let mut state = State::starting(key, started, old.filter(|_| work != Work::Everything));
                state.note(tree.iter().chain(&state.read.clone()));
                if work >= Work::Configure {
                    state.description = self.reconfigure(&configuration, work, &path)?;
                    state.excuse_touched_files();
                    state.note(&self.tree(Some(&state.description))?);
                }
                self.compile_and_record(&mut state, &path)?;
                state
            }
        };
        self.nvcc.executor.watch(state.files.keys().filter(|file| file.exists()));
        Ok(state)
    }

    /// The state is saved even if the build fails, so that the next one keeps the objects that were made.
    fn compile_and_record(&self, state: &mut State, path: &Path) -> Result<()> {
        let cmake_files = state.description.cmake_files.clone();
        state.note(cmake_files.iter().filter(|file| !file.starts_with(&self.folder)));
        files::write(path, state.to_bytes())?;
        let outcome = self.compile(&state.description);
        self.note_what_was_read(state)?;
        (state.finished, state.ended) = (outcome.is_ok(), Some(SystemTime::now()));
        files::write(path, state.to_bytes())?;
        outcome
    }

    /// The files of the project's folder, and of the user's source and include folders outside it. Cargo watches them all.
    fn tree(&self, description: Option<&Description>) -> Result<Vec<PathBuf>> {
        let executor = self.nvcc.executor;
        let is_users = |folder: &&PathBuf| {
            let is_known = [&self.source, &self.folder].iter().any(|known| folder.starts_with(known));
            folder.is_dir() && !is_known && !self.nvcc.is_system(folder)
        };
        let outside = description.into_iter().flat_map(|description| &description.folders).filter(is_users);
        let folders: Vec<_> = outside.chain([&self.source]).cloned().collect();
        executor.watch(&folders);
        Ok(Error::gather(folders.iter().map(|folder| sources::files_below(folder)))?.concat())
    }

    fn reconfigure(&self, configuration: &Configuration, work: Work, state: &Path) -> Result<Description> {
        if work == Work::Everything {
            files::remove_dir(&self.folder)?;
        }
        for stale in [state, &self.build_dir().join("CMakeCache.txt")] {
            let _ = std::fs::remove_file(stale);
        }
        configuration.run()?;
        let found = files::read_text(&self.build_dir().join("cudagen-found.txt"))?;
        let libraries = found.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, ty, real_name] if ty.ends_with("_LIBRARY") => Some((name, real_name)),
            _ => None,
        });
        let (names, real_names): (Vec<_>, Vec<_>) = libraries.unzip();
        let description = reply::read(&self.source, &self.build_dir(), self.build_type(), &real_names)?;
        let unknown = self.settings.targets.iter().find(|name| !names.contains(&name.as_str()));
        let error = match unknown {
            Some(name) => {
                let guess = nearest(name, description.libraries.iter().map(String::as_str));
                Error::new(ErrorKind::Config, format!("the CMake project has no library target `{name}`")).fix(
                    guess.map_or("name one of those, or turn on the option that adds it".into(), |guess| {
                        format!("did you mean `{guess}`?")
                    }),
                )
            }
            None if self.settings.targets.is_empty() => {
                Error::new(ErrorKind::Config, "no CMake target is named").fix("list those to link in `targets`")
            }
            None => return Ok(description),
        };
        Err(error.list("its libraries are", &description.libraries))
    }

    fn cmake(&self) -> std::process::Command {
        let mut command = self.nvcc.executor.env.command(&self.program.path);
        command.envs(self.nvcc.host.variables.iter().cloned()).arg("--build").arg(self.build_dir());
        command
    }

    fn compile(&self, description: &Description) -> Result<()> {
        if description.targets.is_empty() {
            return Ok(());
        }
        let executor = self.nvcc.executor;
        let mut command = self.cmake();
        command
            .args(["--config", self.build_type(), "--target"])
            .args(description.targets.iter().map(|target| &target.name));
        command.env_remove("CMAKE_BUILD_PARALLEL_LEVEL");
        let uses_make = self.build_dir().join("Makefile").exists();
        // The tokens are held until the build has ended.
        let mut _tokens = Vec::new();
        if !(uses_make && executor.jobs.hand_over(&mut command)) {
            let count;
            (count, _tokens) = executor.jobs.reserve();
            command.env_remove("MAKEFLAGS").args(["--parallel", &count.to_string()]);
        }
        match child::run(&mut command)?.0 {
            finished if finished.status.success() => Ok(()),
            failed => Err(failed
                .into_error(
                    &format!("CMake could not build {}", self.settings.targets.join(", ")),
                    process::display(&command),
                )
                .of_kind(ErrorKind::Cmake)),
        }
    }

    fn note_what_was_read(&self, state: &mut State) -> Result<()> {
        let build = self.build_dir();
        let pairs = if build.join("build.ninja").exists() {
            dependencies::from_ninja(
                &process::succeed(self.cmake().args(["--", "-t", "deps"]), "Ninja could not list the headers")?.stdout,
            )
        } else {
            dependencies::from_makefiles(&build)
        };
        let by_c: BTreeSet<_> =
            pairs.iter().filter(|(object, _)| object.contains(".c.o")).map(|(_, file)| file).collect();
        let sources = state.description.targets.iter().flat_map(|target| &target.sources);
        let outside = |files: BTreeSet<&PathBuf>| -> BTreeSet<_> {
            files
                .into_iter()
                .map(|file| files::tidy(&build.join(file)))
                .filter(|file| !file.starts_with(&self.folder))
                .collect()
        };
        state.read = outside(pairs.iter().map(|(_, file)| file).chain(sources).collect());
        state.read_by_c = outside(by_c);
        state.note(&state.read.clone());
        state.note_contents();
        Ok(())
    }
}
