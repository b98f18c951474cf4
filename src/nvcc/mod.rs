//! nvcc, set up for one module.

pub(crate) mod compile;
pub(crate) mod device_link;
pub(crate) mod diagnostics;
pub(crate) mod phases;
pub(crate) mod plain;
pub(crate) mod signatures;
pub(crate) mod usage;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::process::Finished;
use crate::base::{files, process};
use crate::config::Module;
use crate::exec::child::{self, Cost};
use crate::exec::inputs::Tracked;
use crate::exec::store::Key;
use crate::pipeline::session::{Session, Wrapper};
use crate::plan::flags::values_of;
use crate::toolchain::{HostCompiler, wheel};
use std::path::{Path, PathBuf};
use std::process::Command;

/// What nvcc and host compilers read from the environment.
const VARIABLES: &[&str] = &[
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SOURCE_DATE_EPOCH",
    "CL",
    "_CL_",
];

/// What a job is taken to need until it has been measured.
const USUAL_PEAK: u64 = 1 << 30;

pub(crate) struct Nvcc<'a> {
    pub session: &'a Session<'a>,
    pub host: HostCompiler,
    /// Covers the tools, the environment and any files that flags name.
    identity: Key,
    /// The user's nvcc flags, with those from the environment.
    pub all_flags: Vec<String>,
    /// The user's include path, however it was given.
    pub search_path: Vec<PathBuf>,
}

/// A folder for one job's files, gone when dropped. nvcc's own names can clash between jobs.
pub(crate) struct Scratch {
    folder: tempfile::TempDir,
    /// The folder as nvcc is told it.
    pub argument: String,
}

impl Scratch {
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn argument(&self, name: &str) -> String {
        format!("{}/{name}", self.argument)
    }
}

impl<'a> Nvcc<'a> {
    pub fn new(session: &'a Session<'a>, module: &Module, user_flags: &[String]) -> Result<Self> {
        let (env, machine) = (session.env, &session.machine);
        let host = HostCompiler::detect(env, &machine.target, &machine.toolkit, user_flags)?;
        session.report.watch(host.path());

        let flags = [&env.words("NVCC_PREPEND_FLAGS")?, user_flags, &env.words("NVCC_APPEND_FLAGS")?].concat();
        let variables = VARIABLES.iter().map(|name| env.get(name).unwrap_or_default());
        let mut identity = Key::new("nvcc").with(machine.toolkit.identity()).with(host.identity()).with_all(variables);
        let named = files_named_in(&[&flags[..], &module.host_flags].concat(), &session.root);
        for path in &named {
            identity = identity.with(files::read(path)?);
            session.report.watch(path);
        }

        let for_host = module.host_flags.iter().chain(&session.profile.cxx_flags).chain(&session.profile.c_flags);
        let in_profile = [env.words("INCLUDES")?, env.words("SYSTEM_INCLUDES")?].concat();
        let in_files = named.iter().filter_map(|path| shlex::split(&files::read_text(path).ok()?)).flatten();
        let words: Vec<_> = flags.iter().chain(for_host).cloned().chain(in_profile).chain(in_files).collect();
        let in_variables =
            ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().filter_map(|name| env.get(name));
        let mut search_path = [module.include.clone(), include_folders(&words)].concat();
        search_path.extend(in_variables.flat_map(|list| std::env::split_paths(&list).collect::<Vec<_>>()));
        Ok(Self { session, host, identity, all_flags: flags, search_path })
    }

    pub fn key(&self, step: &str) -> Key {
        self.identity.with(step)
    }

    pub fn scratch(&self) -> Result<Scratch> {
        let folder = files::temporary_dir(&self.session.scratch)?;
        let argument = files::relative(folder.path(), &self.session.root).to_string_lossy().into_owned();
        Ok(Scratch { folder, argument })
    }

    /// Runs in the project's folder, so that messages and `__FILE__` hold the user's short paths.
    pub fn command(&self, scratch: &Scratch) -> Command {
        self.command_with(self.session.machine.toolkit.nvcc(), scratch)
    }

    /// As [`Self::command`], with all that linking needs even where the toolkit is a bare wheel.
    pub fn link_command(&self, scratch: &Scratch) -> Result<Command> {
        Ok(self.command_with(&wheel::complete_nvcc(&self.session.machine.toolkit, &scratch.path("toolkit"))?, scratch))
    }

    fn command_with(&self, nvcc: &Path, scratch: &Scratch) -> Command {
        let toolkit = &self.session.machine.toolkit;
        let mut command = self.session.env.command(nvcc);
        command.current_dir(&self.session.root).envs(self.host.variables.iter().cloned());
        command.env(if cfg!(windows) { "TEMP" } else { "TMPDIR" }, &scratch.argument);
        command.args(&toolkit.arguments);
        if !self.host.named_in_flags {
            command.arg("-ccbin").arg(self.host.path());
        }
        command
    }

    /// A result that depends on a source and on whatever that includes.
    pub fn remember<const N: usize>(
        &self,
        source: &str,
        variant: &str,
        settings: Key,
        make: impl FnOnce() -> Result<([Vec<u8>; N], Vec<PathBuf>)>,
    ) -> Result<Tracked<N>> {
        let Session { store, inputs, root, .. } = self.session;
        // With the source's own hash, other projects' files of the same name stay apart.
        let key = settings.with(inputs.hash_of(source));
        inputs.remember(store, key, &self.search_path, || {
            let place = Key::new("last run").with(root.as_os_str().as_encoded_bytes()).with(source).with(variant);
            let why = match store.get_value::<(Key, Key)>(place) {
                Some((old, last)) if old == settings => inputs.changes(store, last),
                Some(_) => Some("a flag, a variable, the architectures or a compiler changed".into()),
                None => None,
            };
            self.explain(source, &format!("{}{variant}", why.as_deref().unwrap_or("it is not in the cache")));
            store.put_value(place, &(settings, key));
            make()
        })
    }

    /// Says why something is built, for those who ask.
    pub fn explain(&self, source: &str, text: &str) {
        if self.session.explains {
            self.session.report.warn(format!("{source}: {text}"));
        }
    }

    fn cost_key(&self, source: &str, action: &str) -> Key {
        Key::new("cost").with(source).with(action.split(" for ").next().unwrap_or_default())
    }

    /// The milliseconds that compiling a source took last time.
    pub fn remembered_time(&self, source: &str) -> Option<u64> {
        let time =
            |action: &str| Some(self.session.store.get_value::<Cost>(self.cost_key(source, action))?.milliseconds);
        let in_stages =
            time("compile the whole file").map(|front| front + time("assemble the whole file").unwrap_or(0));
        in_stages.or_else(|| time("compile"))
    }

    /// Runs nvcc once there is memory for it, and gives its warnings.
    pub fn step(&self, source: &str, action: &str, command: &mut Command) -> Result<String> {
        let finished = self.attempt(source, action, command)?;
        let words = finished.words();
        if finished.status.success() {
            return Ok(words);
        }
        let killed = finished.was_killed();
        let finished = Finished { stdout: self.for_reader(&words), stderr: String::new(), ..finished };
        let error =
            finished.into_error(&format!("{source}: nvcc could not {action}"), command).of_kind(ErrorKind::Compile);
        Err(if killed {
            error.fix(process::KILLED).of_kind(ErrorKind::OutOfMemory)
        } else {
            self.with_fix(error, &words)
        })
    }

    fn is_verbose(&self) -> bool {
        let for_ptxas = values_of(&self.all_flags, "-Xptxas", "--ptxas-options");
        for_ptxas.iter().flat_map(|words| words.split(' ')).any(|word| ["-v", "--verbose"].contains(&word))
            || self.all_flags.iter().any(|flag| ["-res-usage", "--resource-usage"].contains(&flag.as_str()))
    }

    /// The flag that has each kernel's registers and spills reported, unless the user's own flags do.
    pub fn usage_flag(&self, of_ptxas_alone: bool) -> Option<&'static str> {
        (!self.is_verbose()).then_some(if of_ptxas_alone { "-Xptxas=-v" } else { "--resource-usage" })
    }

    /// A compiler's words as the user is shown them.
    pub fn for_reader(&self, words: &str) -> String {
        // Cargo shows a build script's words in whichever folder it was started.
        let base = if self.session.env.raw("OUT_DIR").is_some() { &self.session.root } else { Path::new("") };
        let is_verbose = self.is_verbose();
        let lines = words.lines().filter(|line| is_verbose || !usage::is_report(line));
        lines.map(|line| diagnostics::for_editors(line, base) + "\n").collect()
    }

    /// As [`Self::step`], for one whose failure the caller wants to read.
    pub fn attempt(&self, source: &str, action: &str, command: &mut Command) -> Result<Finished> {
        let Session { store, memory, report, .. } = self.session;
        let key = self.cost_key(source, action);
        let mut run = |bytes| {
            let _share = memory.take(bytes);
            report.progress(&format!("{source}: {action}"));
            child::run(command)
        };
        let (mut finished, mut cost) = run(store.get_value(key).map_or(USUAL_PEAK, |cost: Cost| cost.peak_bytes))?;
        if finished.was_killed() {
            report.warn(format!("{source}: nvcc was killed, most likely for lack of memory, so it is run again with no other job beside it"));
            (finished, cost) = run(u64::MAX)?;
        }
        if finished.status.success() {
            store.put_value(key, &cost);
            self.explain(
                source,
                &format!("{action}: {:.1} s, {} MiB", cost.milliseconds as f64 / 1000.0, cost.peak_bytes >> 20),
            );
        }
        Ok(finished)
    }

    /// Compiles through `CUDAGEN_WRAPPER`. `None` where there is none, or it failed or wrote no `needed`.
    pub fn wrapped_step(&self, source: &str, plain: &Command, needed: &Path) -> Result<Option<String>> {
        let Some(Wrapper { words, failures }) = &self.session.wrapper else { return Ok(None) };
        let mut command = self.session.env.command(&words[0]);
        command.args(&words[1..]).arg(plain.get_program()).args(plain.get_args()).current_dir(&self.session.root);
        command.envs(self.host.variables.iter().cloned());
        // sccache starts a server that is meant to outlive the build, and so must stay out of our process group.
        let has_server = words[0].contains("sccache");
        let share = has_server.then(|| self.session.memory.take(USUAL_PEAK));
        let finished =
            if has_server { process::capture(&mut command) } else { self.attempt(source, "compile", &mut command) };
        drop(share);
        let why = match finished {
            Ok(finished) if finished.status.success() && needed.is_file() => {
                self.explain(source, &format!("compiled through {}", words[0]));
                return Ok(Some(finished.words()));
            }
            Ok(finished) => {
                finished.words().lines().next_back().map_or_else(|| finished.status.to_string(), str::to_owned)
            }
            Err(error) => error.summary().to_owned(),
        };
        crate::base::locked(failures)
            .push(format!("{source}: CUDAGEN_WRAPPER={} failed ({why}), so nvcc ran without it", words[0]));
        Ok(None)
    }

    /// Adds the fix for failures whose cause lies outside the line that nvcc points at.
    fn with_fix(&self, error: Error, words: &str) -> Error {
        let version = self.session.machine.toolkit.version();
        let says = |texts: &[&str]| texts.iter().any(|text| words.contains(text));
        if says(&["exception specification is incompatible"]) && says(&["mathcalls.h"]) {
            error.fix(format!(
                "the maths headers of CUDA {version} clash with this machine's glibc; glibc 2.41 needs CUDA 13.0 and \
                 glibc 2.42 needs CUDA 13.2 (`cargo cudagen toolkit install 13.2`)"
            ))
        } else if says(&["Unknown option"]) && says(&["compress-mode"]) {
            error.fix(format!(
                "`--compress-mode` needs CUDA 12.8, and this is {version}; `-Xfatbin=-compress-all` works with any"
            ))
        } else if says(&["Unknown option"]) {
            error.fix("`flags` go to nvcc; put the host compiler's in `host-flags`, and the linker's in build.rs")
        } else if says(&["Unresolved extern function"]) {
            error.fix("to call a __device__ function in another file, set `rdc = true`")
        } else if says(&["requires separate compilation mode"]) {
            error.fix("to launch a kernel from a kernel, set `rdc = true`")
        } else if says(&["not supported on .target", "requires .target"]) {
            error.fix("say which architectures this code needs, as in `requires = \">=80\"` or `requires = \"90a\"`")
        } else if says(&["No such file or directory\n"]) && says(&["#include"]) {
            let header =
                words.split_once(": No such file or directory").and_then(|(before, _)| before.rsplit(' ').next());
            let libraries = ["cublas", "curand", "cufft", "cusparse", "cusolver", "npp", "nvrtc", "nvtx"];
            error.fix(match libraries.iter().find(|name| header.is_some_and(|header| header.starts_with(**name))) {
                Some(name) => {
                    format!("install the library, as with `cargo cudagen toolkit install {version} --with {name}`")
                }
                None => "add the header's folder to `include`, or its library to `dependencies`".into(),
            })
        } else {
            error
        }
    }
}

/// The folders that these words put on the include path, for nvcc or for the host compiler behind it.
fn include_folders(words: &[String]) -> Vec<PathBuf> {
    let handed_on = values_of(words, "-Xcompiler", "--compiler-options");
    let words: Vec<_> =
        words.iter().cloned().chain(handed_on.iter().filter_map(|text| shlex::split(text)).flatten()).collect();
    let options = [
        ("-I", "--include-path"),
        ("-isystem", "--system-include"),
        ("-iquote", "-iquote"),
        ("-idirafter", "-idirafter"),
    ];
    let joined = words
        .iter()
        .filter_map(|word| options[1..].iter().find_map(|(option, _)| word.strip_prefix(option)))
        .map(str::to_owned);
    options
        .iter()
        .flat_map(|(short, long)| values_of(&words, short, long))
        .chain(joined)
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
        .collect()
}

/// Option files, device libraries and the like, which no dependency file lists.
fn files_named_in(flags: &[String], root: &Path) -> Vec<PathBuf> {
    let compilers = values_of(flags, "-ccbin", "--compiler-bindir");
    let words = flags.iter().flat_map(|flag| flag.split(['=', ',', '@']));
    let words = words.filter(|word| !compilers.iter().any(|compiler| compiler == word));
    let (folders, libraries) = (values_of(flags, "-L", "--library-path"), values_of(flags, "-l", "--library"));
    let archives = folders
        .iter()
        .flat_map(|folder| libraries.iter().map(move |name| root.join(folder).join(format!("lib{name}.a"))));
    words.map(|word| root.join(word)).chain(archives).filter(|path| path.is_file()).collect()
}
