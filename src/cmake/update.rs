//! Brings a project's build tree up to date, running no more than the changes call for.

use super::configure::Configuration;
use super::freshness::{State, Work};
use super::reply::{self, Description};
use super::{Project, dependencies, inputs, progress};
use crate::base::codec::Codec;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::nearest;
use crate::base::{files, process};
use crate::config::flags::{Flags, Opt};
use crate::config::sources;
use crate::exec::Key;
use crate::link::line::{self, Item};
use crate::toolchain::Version;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The first release of Ninja that can take tokens from a jobserver.
const NINJA_WITH_JOBSERVER: Version = Version::new(1, 13);

impl Project<'_> {
    /// Without the module's `identity`, this stops before anything is compiled.
    pub(super) fn update(&self, identity: Option<&str>) -> Result<State> {
        let _stage = self.nvcc.executor.journal.stage("cmake check", "");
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
                    self.remove_shared_libraries(&state.description);
                }
                let linked = self.linked_from_outside(&state.description);
                state.inputs = self.inputs_of_rules(&state.description, &linked);
                state.note(linked.iter().chain(&state.inputs.clone()));
                self.compile_and_record(&mut state, &path, identity)?;
                state
            }
        };
        self.nvcc.executor.watch(state.files.keys().filter(|file| file.exists()));
        Ok(state)
    }

    /// The state is saved even if the build fails, so that the next one keeps the objects that were made.
    fn compile_and_record(&self, state: &mut State, path: &Path, identity: Option<&str>) -> Result<()> {
        let cmake_files = state.description.cmake_files.clone();
        state.note(cmake_files.iter().filter(|file| !file.starts_with(&self.folder)));
        files::write(path, state.to_bytes())?;
        let Some(library) = identity else {
            // What they included in an earlier build may have changed.
            for source in state.description.targets.iter_mut().flat_map(|target| &mut target.compiled) {
                source.read.clear();
            }
            return Ok(());
        };
        let outcome =
            progress::recorded(self.nvcc.executor, &state.description, || self.compile(&state.description, library));
        self.note_what_was_read(state)?;
        (state.finished, state.ended) = (outcome.is_ok(), Some(SystemTime::now()));
        files::write(path, state.to_bytes())?;
        outcome
    }

    /// The files of the project's folder, and of the user's source and include folders outside it. Cargo watches them.
    fn tree(&self, description: Option<&Description>) -> Result<Vec<PathBuf>> {
        let executor = self.nvcc.executor;
        let is_users = |folder: &&PathBuf| {
            let is_known = [&self.source, &self.folder].iter().any(|known| folder.starts_with(known));
            folder.is_dir() && !is_known && !self.nvcc.is_system(folder)
        };
        let outside = description.into_iter().flat_map(|description| &description.folders).filter(is_users);
        let folders: Vec<_> = outside.chain([&self.source]).cloned().collect();
        executor.watch(&folders);
        let mut tree = Error::gather(folders.iter().map(|folder| sources::files_below(folder)))?.concat();

        // The module's own include folders reach CMake as plain flags, so its description lacks them.
        let host_flags = Flags::host(&self.common.host_flags);
        let options = [Opt::IncludePath, Opt::SystemInclude, Opt::QuoteInclude];
        let in_flags =
            options.into_iter().flat_map(|option| self.common.flags.values(option).chain(host_flags.values(option)));
        let own = self.common.include.iter().map(PathBuf::as_path).chain(in_flags.map(Path::new));
        let own: Vec<_> = own.map(|folder| files::tidy(&self.nvcc.root().join(folder))).collect();
        for folder in own.iter().filter(is_users) {
            executor.watch([folder]);
            // Such a folder may be the whole package, whose Rust is none of CMake's business.
            tree.extend(sources::files_below(folder)?.into_iter().filter(|path| sources::may_be_included(path)));
        }
        Ok(tree)
    }

    /// The libraries, objects and scripts that the link lines name, and that the project does not make.
    fn linked_from_outside(&self, description: &Description) -> Vec<PathBuf> {
        let lines =
            description.targets.iter().map(|target| &target.link_arguments).chain([&description.link_arguments]);
        let items: Vec<_> =
            lines.flat_map(|arguments| line::resolve(line::parse(arguments, &self.build_dir()))).collect();
        let is_built = |path: &Path| {
            path.starts_with(&self.folder)
                || description.targets.iter().flat_map(|target| &target.artifacts).any(|own| own == path)
        };
        items
            .iter()
            .filter_map(Item::file)
            .filter(|path| !is_built(path) && path.is_file())
            .map(Path::to_owned)
            .collect()
    }

    /// The files that the targets' rules start from, such as a custom command's `DEPENDS`.
    ///
    /// The `linked` files are left out, because a change to one calls only for a new link.
    fn inputs_of_rules(&self, description: &Description, linked: &[PathBuf]) -> BTreeSet<PathBuf> {
        let names: Vec<_> = description.targets.iter().map(|target| target.name.as_str()).collect();
        let mut found = inputs::of_targets(&self.build_dir(), &names, self.build_type());
        found.retain(|file| !file.starts_with(&self.folder) && !linked.contains(file));
        found
    }

    /// Removes the project's shared libraries, so that the build links them again.
    ///
    /// No build tool notices a change to a library from outside that is named with `-l`, or that has an old date.
    fn remove_shared_libraries(&self, description: &Description) {
        let shared = description.targets.iter().filter(|target| target.is_shared).flat_map(|target| &target.artifacts);
        for real in shared.filter_map(|path| path.canonicalize().ok()) {
            let _ = std::fs::remove_file(real);
        }
    }

    fn reconfigure(&self, configuration: &Configuration, work: Work, state: &Path) -> Result<Description> {
        let _stage = self.nvcc.executor.journal.stage("cmake configure", "");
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
        command.args(["--config", self.build_type()]);
        command
    }

    fn compile(&self, description: &Description, library: &str) -> Result<()> {
        if description.targets.is_empty() {
            return Ok(());
        }
        let executor = self.nvcc.executor;
        let mut command = self.cmake();
        command.arg("--target").args(description.targets.iter().map(|target| &target.name));
        command.env_remove("CMAKE_BUILD_PARALLEL_LEVEL");
        let uses_make = self.build_dir().join("Makefile").exists();
        // The tokens are held until the build has ended.
        let (mut reserved, mut _tokens) = (None, Vec::new());
        if let Some(flags) = executor.jobs.flags_for_ninja().filter(|_| self.ninja_takes_tokens()) {
            // Ninja ignores a jobserver once it is given a number of jobs.
            command.env("MAKEFLAGS", flags);
        } else if !(uses_make && executor.jobs.hand_over(&mut command)) {
            let count;
            (count, _tokens) = executor.jobs.reserve();
            reserved = Some(count);
            command.env_remove("MAKEFLAGS").args(["--parallel", &count.to_string()]);
        }
        let finished = self.run_build_tool(&mut command, reserved, library)?;
        if finished.status.success() {
            return Ok(());
        }
        let fix = self.architecture_fix(description, &finished.output()).filter(|_| !finished.was_killed());
        let summary = format!("CMake could not build {}", self.settings.targets.join(", "));
        let error = finished.into_error(&summary, process::display(&command)).of_kind(ErrorKind::Cmake);
        Err(match fix {
            Some(fix) => error.fix(fix),
            None => error,
        })
    }

    fn uses_ninja(&self) -> bool {
        self.build_dir().join("build.ninja").exists()
    }

    fn ninja_takes_tokens(&self) -> bool {
        let version = || Version::parse(&process::capture(self.cmake().args(["--", "--version"])).ok()?.stdout);
        self.uses_ninja() && version().is_some_and(|found| found >= NINJA_WITH_JOBSERVER)
    }

    fn note_what_was_read(&self, state: &mut State) -> Result<()> {
        let build = self.build_dir();
        let mut pairs = if self.uses_ninja() {
            dependencies::from_ninja(
                &process::succeed(self.cmake().args(["--", "-t", "deps"]), "Ninja could not list the headers")?.stdout,
            )
        } else if build.join("Makefile").exists() {
            dependencies::from_makefiles(&build)
        } else {
            self.nvcc.messages().warn(
                "this CMake generator does not say which headers were read, so only those in the project's source and \
                 include folders are watched, and C headers need `extern \"C\"`; `generator = \"Ninja\"` has neither limit",
            );
            Vec::new()
        };
        pairs.extend(dependencies::from_find_cuda(&build));
        let mut read_for = BTreeMap::<_, BTreeSet<_>>::new();
        for (object, file) in &pairs {
            read_for.entry(object.as_str()).or_default().insert(files::tidy(&build.join(file)));
        }
        let sources = state.description.targets.iter().flat_map(|target| &target.sources);
        state.read = read_for
            .values()
            .flatten()
            .chain(sources)
            .filter(|file| !file.starts_with(&self.folder))
            .cloned()
            .collect();
        // An object has the file name of its source, with one more extension.
        let mut objects_of = BTreeMap::<_, Vec<_>>::new();
        for (object, read) in &read_for {
            objects_of.entry(Path::new(object).file_stem()).or_default().push((*object, read));
        }
        for target in &mut state.description.targets {
            for source in &mut target.compiled {
                let objects = objects_of.get(&source.path.file_name()).cloned().unwrap_or_default();
                source.note_read(&target.name, &objects);
                // The system's C++ headers are many. Its C headers stay, as they may be bound and need C linkage.
                if source.language() != sources::Language::C {
                    source.read.retain(|file| !self.nvcc.is_system(file));
                }
            }
        }
        state.note(&state.read.clone());
        state.note_contents();
        Ok(())
    }
}
