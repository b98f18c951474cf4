//! Brings a project's build tree up to date, running no more than the changes call for.

use super::configuration::Configuration;
use super::freshness::{Need, State, Work};
use super::reply::Description;
use super::variables::Variable;
use super::{Project, dependencies, fetching, inputs, progress, variables};
use cudagen_base::codec::Codec;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_base::{files, process};
use cudagen_config::sources;
use cudagen_exec::Key;
use cudagen_link::line::{self, Item};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

impl Project<'_> {
    /// Without the module's `identity`, this stops before anything is compiled.
    pub fn update(&self, identity: Option<&str>) -> Result<State> {
        let _stage = self.nvcc.executor.journal.stage("cmake check", "");
        let path = self.folder.join("state");
        let started = SystemTime::now();
        let configuration = self.configuration(&self.folder);
        // No build tool would replace the objects that another strategy left.
        let key = Key::of(&(&configuration, &self.launching, self.nvcc.executor.fingerprint));
        let old = State::load(&path);
        if let Some(old) = &old {
            self.remove_unfinished_outputs(&old.description)?;
        }
        let tree = self.tree(old.as_ref().map(|old| &old.description))?;
        let Need { work, reason } = match &old {
            None => Work::Everything.because("it was never built"),
            Some(old) => self.need_apart_from_files(old).max(old.need(key, &tree)),
        };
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
                    state.variables = variables::named_in(&state.description.cmake_files, self.nvcc.executor.env);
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

    fn need_apart_from_files(&self, old: &State) -> Need {
        // Offline, no other server could be asked, and a mirror is taken to have had the same files.
        let counts = |variable: &&Variable| !variable.names_server || self.network.offline.is_none();
        let has_changed = |variable: &&Variable| variable.has_changed(self.nvcc.executor.env);
        if self.was_cut_off() {
            Work::Everything.because("its last build was cut off")
        } else if old.has_unknown_headers {
            Work::Everything.because("nothing says which headers it reads")
        } else if let Some(variable) = old.variables.iter().filter(has_changed).find(counts) {
            Work::Configure.because(format!("the variable {} changed", variable.name))
        } else {
            Need::NONE
        }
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
        self.note_what_was_read(state, outcome.is_ok())?;
        state.finished = outcome.is_ok();
        state.ended = Some(SystemTime::now());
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
        let of_targets = description.into_iter().flat_map(|description| &description.folders);
        for missing in of_targets.clone().filter(|folder| !folder.exists() && !folder.starts_with(&self.folder)) {
            executor.messages.await_file(missing.clone());
        }
        let folders: Vec<_> = of_targets.filter(is_users).chain([&self.source]).cloned().collect();
        executor.watch(&folders);
        let mut tree = Error::gather(folders.iter().map(|folder| sources::files_below(folder)))?.concat();

        // The folders of the module's own settings and of variables such as CPATH are not in CMake's description.
        let own =
            Vec::from_iter(self.nvcc.search_path.iter().map(|folder| files::tidy(&self.nvcc.root().join(folder))));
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

    /// Empties the module's folder, but for what a new build cannot replace.
    fn clear_folder(&self) -> Result<()> {
        // By this record, CMake removes a custom command's output among the sources once that command has changed.
        let rules = self.build_dir().join("CMakeFiles/CMakeRuleHashes.txt");
        remove_all_but(&self.folder, &|path| {
            path == rules || self.network.offline.is_some() && fetching::is_download(path)
        })
    }

    fn reconfigure(&self, configuration: &Configuration, work: Work, state: &Path) -> Result<Description> {
        let _stage = self.nvcc.executor.journal.stage("cmake configure", "");
        // The state goes first, so that a tree which is only half removed or half configured is never used.
        let _ = std::fs::remove_file(state);
        if work == Work::Everything {
            self.clear_folder()?;
            return self.configure_from_nothing(configuration);
        }
        self.remove_cache_file();
        configuration.write_files()?;
        self.run_cmake(configuration, self.settings.trace.as_deref())?;
        self.read_description()
    }

    /// Whether the build tool keeps its lists of headers in a form that is read here.
    fn lists_headers(&self) -> bool {
        self.uses_ninja() || self.uses_make()
    }

    /// After a failed build, the sources without a list include those that were not compiled, and the old lists stay.
    fn note_untracked_headers(&self, state: &mut State, has_finished: bool) -> Result<()> {
        if has_finished {
            let sources = state.description.targets.iter_mut().flat_map(|target| &mut target.compiled);
            let mut unlisted = Vec::from_iter(sources.filter(|source| source.read.is_empty()));
            state.has_unknown_headers = !self.ask_for_headers(&mut unlisted)?;
            let read = unlisted.iter().flat_map(|source| &source.read);
            state.untracked = read.filter(|file| !file.starts_with(&self.folder)).cloned().into_set();
        }
        state.read.extend(state.untracked.iter().cloned());
        if state.has_unknown_headers {
            self.nvcc.messages().warn(
                "neither this CMake generator nor the compiler says which headers were read, so the project is built \
                 from nothing every time; set `generator = \"Ninja\"`",
            );
            // Cargo reruns a script that watches a missing file.
            self.nvcc.messages().watch(&self.source.join(".cudagen-untracked-input"));
        }
        Ok(())
    }

    fn note_what_was_read(&self, state: &mut State, has_finished: bool) -> Result<()> {
        let build = self.build_dir();
        let mut from_ninja = String::new();
        if self.uses_ninja() {
            let listed = process::succeed(self.cmake().args(["--", "-t", "deps"]), "Ninja could not list the headers")?;
            from_ninja = listed.stdout;
        }
        let objects = dependencies::objects(&build, &from_ninja);
        // Most headers are read for many objects, so each question below is asked once of each file.
        let included = objects.iter().flat_map(|object| &object.read).into_set();
        let sources = state.description.targets.iter().flat_map(|target| &target.sources);
        state.read =
            sources.chain(included.iter().copied()).filter(|file| !file.starts_with(&self.folder)).cloned().into_set();

        // An object has the file name of its source, with one more extension.
        let mut objects_of = BTreeMap::<_, Vec<_>>::new();
        for object in &objects {
            objects_of.entry(Path::new(&object.name).file_stem()).or_default().push(object);
        }
        let precompiled = Vec::from_iter(objects.iter().filter(|object| object.is_precompiled_header()));
        for target in &mut state.description.targets {
            for source in &mut target.compiled {
                let of_its_name = objects_of.get(&source.path.file_name()).cloned().unwrap_or_default();
                source.note_read(&target.name, &of_its_name);
                source.note_precompiled(&precompiled);
            }
        }
        if !self.lists_headers() || self.nvcc.toolchain.target.is_msvc() || included.is_empty() {
            self.note_untracked_headers(state, has_finished)?;
        }
        let of_system = state.read.iter().filter(|file| self.nvcc.is_system(file)).into_set();
        let sources = state.description.targets.iter_mut().flat_map(|target| &mut target.compiled);
        // The system's C++ headers are many. Its C headers stay, as they may be bound and need C linkage.
        for source in sources.filter(|source| source.language() != sources::Language::C) {
            source.read.retain(|file| !of_system.contains(file));
        }
        state.note(&state.read.clone());
        state.excuse_generated_files();
        state.note_contents();
        Ok(())
    }
}

fn remove_all_but(folder: &Path, is_kept: &dyn Fn(&Path) -> bool) -> Result<()> {
    for path in files::children(folder).iter().filter(|path| !is_kept(path)) {
        if path.is_dir() && !path.is_symlink() {
            remove_all_but(path, is_kept)?;
            // This fails for a folder in which something was kept.
            let _ = std::fs::remove_dir(path);
        } else {
            std::fs::remove_file(path).map_err(|error| files::failed("remove", path, error))?;
        }
    }
    Ok(())
}
