//! Drives a CMake project for Cargo. CMake itself says what to build, watch, bind and link.

mod configure;
mod freshness;
mod link;
mod reply;
pub(crate) mod text;
pub(crate) mod toolchain;

use crate::arch::Architectures;
use crate::base::codec::Codec;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::{join, nearest};
use crate::base::{files, process};
use crate::codegen;
use crate::config::{Module, sources};
use crate::exec::child;
use crate::nvcc::Nvcc;
use crate::pipeline::session::Session;
use crate::plan::{Outputs, flags};
pub(crate) use configure::Tool;
use freshness::{State, Work};
use reply::Description;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

struct Project<'a> {
    module: &'a Module,
    architectures: &'a Architectures,
    user_flags: Vec<String>,
    nvcc: Nvcc<'a>,
    tool: Tool,
    source: PathBuf,
    /// Ours alone: the build tree, and what goes with it.
    folder: PathBuf,
}

pub(crate) fn build(
    session: &Session,
    module: &Module,
    architectures: &Architectures,
    outputs: &Outputs,
) -> Result<()> {
    let dir = module
        .dir
        .as_ref()
        .ok_or_else(|| Error::new(ErrorKind::Config, "no CMake project is named").fix("add `dir = \"FOLDER\"`"))?;
    let source = files::tidy(&session.root.join(dir));
    if !source.join("CMakeLists.txt").is_file() {
        return Err(Error::new(ErrorKind::Input, format!("{} has no CMakeLists.txt", source.display()))
            .fix("check `dir`; if the folder is a git submodule, run `git submodule update --init`"));
    }
    let user_flags = flags::user_flags(module)?;
    let mut project = Project {
        nvcc: Nvcc::new(session, module, &user_flags)?,
        tool: Tool::find(session.env, &session.machine.target, module.generator.as_deref())?,
        folder: outputs.folder.clone(),
        module,
        architectures,
        user_flags,
        source,
    };
    session.answer("database", module, &project.build_dir().join(crate::pipeline::database::FILE))?;
    let state = project.update()?;
    let description = &state.description;
    project.warn_of_other_architectures(description);
    project.link(description, &outputs.library)?;

    let linked_device_code = project.folder.join("libdevice-link.a");
    let artifacts =
        description.targets.iter().filter(|target| target.cuda_words.is_some()).flat_map(|target| &target.artifacts);
    for path in artifacts.chain([&linked_device_code]).filter(|path| path.is_file()) {
        session.answer("code", module, path)?;
    }

    let Some(bindings) = &outputs.bindings else { return Ok(()) };
    // After the build, which may have written them.
    let headers = sources::headers(module, &session.root)?;
    session.watch(&headers.folders);
    project
        .nvcc
        .search_path
        .extend(description.options.iter().filter_map(|option| option.strip_prefix("-I")).map(PathBuf::from));
    let library = codegen::Library {
        headers: headers.files,
        options: description.options.clone(),
        implemented_in_c: state.read_by_c.into_iter().collect(),
    };
    files::write(bindings, codegen::of_library(&project.nvcc, module, &library, architectures)?)
}

impl Project<'_> {
    fn build_dir(&self) -> PathBuf {
        self.folder.join("build")
    }

    /// Brings the build tree up to date, running no more than the changes call for.
    fn update(&self) -> Result<State> {
        let session = self.nvcc.session;
        let (path, started) = (self.folder.join("state"), SystemTime::now());
        let (settings, old) = (self.settings_key().with_all(&self.module.targets).hex(), State::load(&path));
        let tree = self.tree(old.as_ref().map(|old| &old.description))?;
        let (work, why) =
            old.as_ref().map_or((Work::Everything, "it was never built".into()), |old| old.work(&settings, &tree));
        let action = match work {
            Work::Nothing => None,
            Work::Build => Some("built"),
            Work::Configure => Some("configured and built"),
            Work::Everything => Some("built from nothing"),
        };
        action.inspect(|action| self.nvcc.explain(&files::name(&self.source), &format!("{action}, because {why}")));
        let mut state = match old.filter(|_| work != Work::Everything) {
            Some(old) if work == Work::Nothing => old,
            old => {
                let (description, read, read_by_c) =
                    old.map(|old| (old.description, old.read, old.read_by_c)).unwrap_or_default();
                State {
                    settings,
                    finished: false,
                    ended: None,
                    started,
                    description,
                    files: Default::default(),
                    read,
                    read_by_c,
                    contents: Default::default(),
                }
            }
        };
        if work != Work::Nothing {
            let save = |state: &State| files::write(&path, state.to_bytes());
            state.note(tree.iter().chain(&state.read.clone()));
            if work >= Work::Configure {
                state.description = self.reconfigure(work, &path)?;
                state.excuse_touched_files();
                state.note(&self.tree(Some(&state.description))?);
            }
            state.note(
                &state
                    .description
                    .cmake_files
                    .iter()
                    .filter(|file| !file.starts_with(&self.folder))
                    .cloned()
                    .collect::<Vec<_>>(),
            );
            save(&state)?;
            let compiled = self.compile(&state.description);
            self.note_what_was_read(&mut state)?;
            (state.finished, state.ended) = (compiled.is_ok(), Some(SystemTime::now()));
            save(&state)?;
            compiled?;
        }
        session.watch(&state.files.keys().filter(|file| file.exists()).cloned().collect::<Vec<_>>());
        Ok(state)
    }

    /// The files of the project's folder, and of the user's source and include folders outside it. Cargo watches them all.
    fn tree(&self, description: Option<&Description>) -> Result<Vec<PathBuf>> {
        let session = self.nvcc.session;
        let is_users = |folder: &&PathBuf| {
            let is_known = [&self.source, &self.folder].iter().any(|known| folder.starts_with(known));
            folder.is_dir() && !is_known && !codegen::is_system(&self.nvcc, &folder.to_string_lossy())
        };
        let outside = description.into_iter().flat_map(|description| &description.folders).filter(is_users);
        let folders: Vec<_> = outside.chain([&self.source]).cloned().collect();
        session.watch(&folders);
        Ok(Error::gather(folders.iter().map(|folder| sources::files_below(folder)))?.concat())
    }

    fn reconfigure(&self, work: Work, state: &std::path::Path) -> Result<Description> {
        if work == Work::Everything {
            files::remove_dir(&self.folder)?;
        }
        for stale in [state, &self.build_dir().join("CMakeCache.txt")] {
            let _ = std::fs::remove_file(stale);
        }
        self.configure()?;
        let found = files::read_text(&self.build_dir().join("cudagen-found.txt"))?;
        let libraries = found.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, ty, real_name] if ty.ends_with("_LIBRARY") => Some((name, real_name)),
            _ => None,
        });
        let (names, real_names): (Vec<_>, Vec<_>) = libraries.unzip();
        let description = reply::read(&self.source, &self.build_dir(), self.build_type(), &real_names)?;
        let unknown = self.module.targets.iter().find(|name| !names.contains(&name.as_str()));
        let error = match unknown {
            Some(name) => {
                let guess = nearest(name, description.libraries.iter().map(String::as_str));
                Error::new(ErrorKind::Config, format!("the CMake project has no library target `{name}`")).fix(
                    guess.map_or("name one of those, or turn on the option that adds it".into(), |guess| {
                        format!("did you mean `{guess}`?")
                    }),
                )
            }
            None if self.module.targets.is_empty() => {
                Error::new(ErrorKind::Config, "no CMake target is named").fix("list those to link in `targets`")
            }
            None => return Ok(description),
        };
        Err(error.list("its libraries are", &description.libraries))
    }

    fn cmake(&self) -> std::process::Command {
        let mut command = self.nvcc.session.env.command(&self.tool.path);
        command.envs(self.nvcc.host.variables.iter().cloned()).arg("--build").arg(self.build_dir());
        command
    }

    fn compile(&self, description: &Description) -> Result<()> {
        if description.targets.is_empty() {
            return Ok(());
        }
        let session = self.nvcc.session;
        let mut command = self.cmake();
        command
            .args(["--config", self.build_type(), "--target"])
            .args(description.targets.iter().map(|target| &target.name));
        command.env_remove("CMAKE_BUILD_PARALLEL_LEVEL");
        let uses_make = self.build_dir().join("Makefile").exists();
        let _tokens = (!(uses_make && session.jobs.hand_over(&mut command))).then(|| {
            let (count, tokens) = session.jobs.reserve();
            command.env_remove("MAKEFLAGS").args(["--parallel", &count.to_string()]);
            tokens
        });
        match child::run(&mut command)?.0 {
            finished if finished.status.success() => Ok(()),
            failed => {
                Err(failed.into_error(&format!("CMake could not build {}", self.module.targets.join(", ")), &command))
            }
        }
    }

    fn note_what_was_read(&self, state: &mut State) -> Result<()> {
        let build = self.build_dir();
        let pairs = if build.join("build.ninja").exists() {
            freshness::from_ninja(
                &process::succeed(self.cmake().args(["--", "-t", "deps"]), "Ninja could not list the headers")?.stdout,
            )
        } else {
            freshness::from_makefiles(&build)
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

    fn warn_of_other_architectures(&self, description: &Description) {
        let ours = link::images(&self.architectures.gencode());
        let machine_code = |images: &BTreeSet<(String, _)>| {
            images.iter().map(|(form, arch)| (form == "compute", *arch)).collect::<BTreeSet<_>>()
        };
        for target in &description.targets {
            let Some(theirs) = target.cuda_words.as_deref().map(link::images) else { continue };
            if machine_code(&theirs) != machine_code(&ours) {
                let theirs = join(theirs.iter().rev().map(|(form, arch)| format!("{form}_{arch}")), ", ");
                self.nvcc.session.report.warn(format!(
                    "the CMake project chooses its own architectures for `{}` ({}) in place of {}; to share one choice, \
                     have it set CMAKE_CUDA_ARCHITECTURES only where that is not defined",
                    target.name,
                    if theirs.is_empty() { "nvcc's" } else { &theirs },
                    self.architectures
                ));
            }
        }
    }
}
