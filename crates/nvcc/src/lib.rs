//! Runs nvcc, and holds every assumption about its options, its messages and its intermediate files.

pub mod archiver;
pub mod attempt;
pub mod compiled;
pub mod device_link;
pub mod device_symbols;
pub mod diagnostics;
mod fixes;
pub(crate) mod header_folders;
pub mod implicit;
pub mod instances;
pub mod one_call;
pub mod optix;
pub mod plain;
mod preprocessed;
pub mod setup;
pub mod signatures;
pub mod stage;
mod survey;
pub mod tiles;
pub mod tools;
pub mod usage;
pub mod variants;
pub mod without_code;

use cudagen_base::codec::Codec;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_base::process::Finished;
use cudagen_config::Common;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::{Profile, ambient};
use cudagen_config::toolchain::{HostCompiler, Toolchain};
use cudagen_cpp::interface::Types;
use cudagen_exec::{Action, Executor, Failure, Identity, Key, Outcome, Outputs, Step, Tool, Tracked, Untracked};
use header_folders::HeaderFolders;
use setup::{Programs, Setup};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use tools::Compilers;

/// A file that nvcc really wrote, for unit tests. The folder's README says how each was made.
#[cfg(test)]
fn captured(name: &str) -> String {
    files::read_text(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/nvcc").join(name)).unwrap()
}

/// nvcc, set up for one module.
pub struct Nvcc<'a> {
    pub executor: &'a Executor<'a>,
    pub toolchain: &'a Toolchain,
    pub host: HostCompiler,
    pub tool: Tool,
    /// The user's flags for nvcc, from the module and from the environment.
    pub flags: Flags,
    /// The user's flags for the host compiler, from the environment, the module and `-Xcompiler`.
    pub host_flags: Flags,
    /// The user's include path, however it was given.
    pub search_path: Vec<PathBuf>,
    /// The host compiler's flag without which an object could not be linked into the program.
    object_flag: &'static str,
    header_folders: HeaderFolders,
    processor: String,
    circumstances: Identity,
    /// Whether a tool's own variable or an option file asks for debug information.
    hides_debug_flag: bool,
    /// The layouts of `float4`, `__half` and the like, which are measured once for all sources.
    toolkit_types: OnceLock<Result<Types>>,
}

/// Says why a source's result was not cached, if it was not.
pub fn report_untracked<T>(executor: &Executor, source: &str, tracked: &Tracked<T>) {
    match &tracked.untracked {
        None => {}
        Some(Untracked::Clock(why)) => executor.fall_back(source, format_args!("not cached, because {why}")),
        Some(Untracked::File(why)) => {
            executor.messages.warn(format!("{source} is read again in every build, because {why}"));
            // Cargo reruns a script that watches a missing file.
            executor.messages.watch(&executor.places.root.join(".cudagen-untracked-input"));
        }
    }
}

impl<'a> Nvcc<'a> {
    pub fn new(
        executor: &'a Executor<'a>,
        toolchain: &'a Toolchain,
        profile: &Profile,
        common: &Common,
    ) -> Result<Self> {
        let env = executor.env;
        let toolkit = &toolchain.toolkit;
        common.flags.refuse_reserved()?;
        let host = HostCompiler::detect(env, &toolchain.target, toolkit, &common.flags)?;
        executor.messages.watch(host.path());

        let flags = common.flags.with_nvcc_variables(env)?;
        flags.refuse_other_outputs(&executor.places.root)?;
        let host_flags = ambient::accepted(&[&profile.cxx_flags[..], &profile.c_flags].concat(), common)
            .with(&common.host_flags)
            .with(flags.handed_on(Opt::CompilerOptions));
        let programs = Programs { toolkit: Some(toolkit), host: &host, gpus: &toolchain.gpus };
        let Setup {
            identity,
            circumstances,
            processor,
            named_files,
            search_path,
            header_folders,
            hides_debug_flag,
            ..
        } = Setup::new(executor, &programs, [&flags, &host_flags], &Vec::from_iter(common.macro_options()))?;
        executor.watch(&named_files);
        let mut arguments = toolkit.arguments.clone();
        if !host.named_in_flags {
            arguments.extend(["-ccbin".to_owned(), host.path().to_string_lossy().into_owned()]);
        }
        arguments.extend((host.is_set_up && !flags.has(Opt::UseLocalEnv)).then(|| "--use-local-env".to_owned()));
        let program = toolkit.nvcc().to_owned();
        let variables = host.variables.clone();
        let tool = Tool { program, arguments, variables, identity };
        let search_path = [common.include.clone(), search_path].concat();
        Ok(Self {
            executor,
            toolchain,
            host,
            tool,
            flags,
            host_flags,
            search_path,
            object_flag: profile.object_flag(&toolchain.target),
            header_folders,
            processor,
            circumstances,
            hides_debug_flag,
            toolkit_types: OnceLock::new(),
        })
    }

    pub fn messages(&self) -> &'a Messages {
        self.executor.messages
    }

    /// The project's folder.
    pub fn root(&self) -> &'a Path {
        &self.executor.places.root
    }

    /// Whether a file comes with the toolkit or with the host compiler. Beside headers, that may be a tool or a library.
    pub fn is_system(&self, file: impl AsRef<Path>) -> bool {
        let path = files::tidy(file.as_ref());
        let toolkit = self.toolchain.toolkit.root();
        self.header_folders.is_system(&path)
            || files::lies_in(&path, toolkit) && !files::lies_in(self.root(), toolkit)
            || self.host.is_header_of_msvc(&path)
    }

    /// Whether a path is a tool, a library or a header that is installed on this machine, and no part of a project.
    pub fn is_installed(&self, path: &Path) -> bool {
        let places = ["/usr/bin", "/usr/lib64", "/usr/share", "/lib", "/lib64", "/bin"];
        [self.host.path(), self.toolchain.toolkit.nvcc()].contains(&path)
            || files::name(path).starts_with("libclang")
            || path.to_string_lossy().contains("/lib/clang/")
            || places.iter().any(|place| path.starts_with(place))
            || self.header_folders.is_installed(path)
    }

    pub fn compilers(&self) -> Compilers<'_> {
        let Self { executor, tool, search_path, header_folders, processor, .. } = self;
        Compilers { executor, nvcc: tool, search_path, header_folders, processor }
    }

    /// As its tool's identity, for results of the host compiler, and without any path or date. MSVC's parts are not known.
    fn portable_identity(&self) -> Option<Key> {
        if self.host.is_msvc() {
            return None;
        }
        let host = self
            .compilers()
            .digest_of_host_compiler(self.host.path(), self.host_flags.arguments().map(str::to_owned).collect())?;
        let toolkit = &self.toolchain.toolkit;
        Some(Key::of(&(host, &self.circumstances, toolkit.version().to_string(), &toolkit.arguments)))
    }

    fn action(&self) -> Action<'_> {
        Action::new(&self.tool)
    }

    /// Runs nvcc without the cache.
    fn run(&self, action: &Action, step: &Step) -> Result<Outputs> {
        match self.executor.run(action, step)? {
            Outcome::Succeeded(outputs) => Ok(outputs),
            Outcome::Failed(failure) => Err(self.describe_failure(failure, step)),
        }
    }

    /// Runs nvcc unless the cache has the result of the same action.
    fn cached<T: Codec>(&self, action: &Action, step: &Step, read: fn(&Outputs) -> Result<T>) -> Result<T> {
        self.executor.cached(action, step, read, |failure| self.describe_failure(failure, step))
    }

    fn describe_failure(&self, Failure { finished, command_line }: Failure, step: &Step) -> Error {
        let summary = format!("{}: nvcc could not {}", step.subject, step.description);
        if finished.was_killed() {
            return finished.into_error(&summary, command_line);
        }
        let output = finished.output();
        let rewritten = Finished { stdout: self.for_reader(&output), stderr: String::new(), ..finished };
        let error = rewritten.into_error(&summary, command_line).of_kind(ErrorKind::Compile);
        fixes::add(error, &output, self.toolchain.toolkit.version())
    }

    /// Whether the user's own flags have each kernel's registers and spills reported.
    fn reports_usage(&self) -> bool {
        let is_verbose = |argument: &String| ["-v", "--verbose"].contains(&argument.as_str());
        self.flags.has(Opt::ResourceUsage) || self.flags.handed_on(Opt::PtxasOptions).iter().any(is_verbose)
    }

    /// The flag that has registers and spills reported, unless the user's own flags do that already.
    pub fn usage_flag(&self, of_ptxas_alone: bool) -> Option<&'static str> {
        (!self.reports_usage()).then_some(if of_ptxas_alone { "-Xptxas=-v" } else { "--resource-usage" })
    }

    /// A compiler's output as the user is shown it.
    pub fn for_reader(&self, output: &str) -> String {
        // Cargo shows a build script's output in whichever folder Cargo was started, so paths must be absolute.
        let base = if self.executor.env.raw("OUT_DIR").is_some() { self.root() } else { Path::new("") };
        let keeps_usage = self.reports_usage();
        let is_echo = |line: &str| self.host.is_msvc() && diagnostics::is_echo(line);
        let lines = output.lines().filter(|line| (keeps_usage || !usage::is_report(line)) && !is_echo(line));
        lines.map(|line| diagnostics::for_editors(line, base) + "\n").collect()
    }
}
