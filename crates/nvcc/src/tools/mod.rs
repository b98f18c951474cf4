//! Runs the programs behind nvcc without nvcc, as pure actions.
//!
//! `script` asks nvcc which commands it would run, and a [`Toolset`] makes an action of each. `folders` keeps this
//! machine's paths out of their inputs, and `package` gathers what a worker needs to run them.

pub mod cicc;
mod dry_run;
pub mod folders;
mod identify;
mod package;
pub mod script;
mod syntax;

use super::attempt::{Attempt, Stop, declined};
use super::header_folders::HeaderFolders;
use super::implicit;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::Format;
use cudagen_config::toolchain::asks_for_processor;
use cudagen_exec::{Action, ActionResult, Digest, Executor, Failure, Outcome, PureAction, Step, Tool};
use folders::Folders;
use identify::{Maker, Program};
use script::{Command, Script};
use std::path::{Path, PathBuf};

/// nvcc and the host compiler, as one module or one command has them.
#[derive(Clone, Copy)]
pub struct Compilers<'a> {
    pub executor: &'a Executor<'a>,
    /// Its identity must cover the toolkit, the host compiler and the variables that they read.
    pub nvcc: &'a Tool,
    /// The user's include path, where a new file could hide one that was read.
    pub search_path: &'a [PathBuf],
    pub header_folders: &'a HeaderFolders,
    /// What the host compiler takes this machine's processor for.
    pub processor: &'a str,
}

impl Compilers<'_> {
    /// A command of the host compiler that nvcc has no part in.
    pub fn host_compiler_action<'i>(&self, command: &Command) -> Attempt<PureAction<'i>> {
        self.action(None, command, Maker::HostCompiler)
    }

    /// Whether the host compiler spells a lambda's type with the path of its file.
    pub fn is_clang(&self) -> bool {
        self.processor.contains("#define __clang__ ")
    }

    /// `arguments` may say where the compiler's parts are.
    pub fn digest_of_host_compiler(&self, program: &Path, arguments: Vec<String>) -> Option<Digest> {
        let command = Command { program: program.to_string_lossy().into_owned(), arguments };
        Program::find(self, None, &command, Maker::HostCompiler).ok()?.digest().ok()
    }

    fn action<'i>(&self, script: Option<&Script>, command: &Command, maker: Maker) -> Attempt<PureAction<'i>> {
        let Executor { env, places, .. } = self.executor;
        let mut action = Program::find(self, script, command, maker)?.action()?.args(&command.arguments);
        let given = Flags::nvcc(&command.arguments);
        let hidden = implicit::hidden_arguments(env, [&given, &Flags::default()], &places.root);
        let all = given.with(hidden);
        if let Some(argument) = all.arguments().find(|argument| asks_for_processor(argument)) {
            action = action.staying_here(&format!("`{argument}` means this machine's processor"));
        }
        // A file that only a macro names would be uploaded for nothing.
        let all = Flags::nvcc(all.without(Opt::DefineMacro));
        for (number, name) in implicit::file_names(&all, &places.root).iter().enumerate() {
            let content = files::read(&places.root.join(name))?;
            action = match Path::new(name).is_absolute() {
                // The tool reads an absolute path where it is, and the copy only puts its content into the key.
                true => (action.unlisted_input(&format!("named-{number}"), content))
                    .staying_here("a flag names a file by its absolute path"),
                false => action.unlisted_input(name, content),
            };
        }
        Ok(action)
    }
}

/// The commands that nvcc runs for one set of flags.
pub struct Toolset<'a> {
    pub compilers: Compilers<'a>,
    pub script: Script,
    /// The folders of the headers that come with the toolkit and the host compiler.
    pub system_folders: Folders,
}

impl<'a> Toolset<'a> {
    pub fn new(compilers: Compilers<'a>, flags: &Flags, format: Format) -> Attempt<Self> {
        if !cfg!(any(target_os = "linux", windows)) {
            return Err(declined("the phases are known only for Linux and Windows"));
        }
        let script = dry_run::read(&compilers, flags, format)?;
        let system_folders = Folders::of_system(&script.targets[0].preprocess, compilers.header_folders);
        Ok(Self { compilers, script, system_folders })
    }

    /// A program that stands in front of the real nvcc could treat a source in a way of its own, so it is asked.
    pub fn confirm_for(&self, source: &str, flags: &Flags, format: Format) -> Attempt<()> {
        dry_run::confirm(&self.compilers, &self.script, source, flags, format)
    }

    /// A command's program with its arguments, for a run that reads this machine's files. nvcc's identity covers it.
    pub fn local_tool(&self, command: &Command) -> Tool {
        let mut tool = self.compilers.nvcc.clone();
        tool.identity.add("the program", &files::name(command.program.as_ref()));
        Tool { program: command.program.clone().into(), arguments: command.arguments.clone(), ..tool }
    }

    pub fn local_action<'t>(&self, tool: &'t Tool) -> Action<'t> {
        Action::new(tool).with_implied_variables(self.script.variables.clone())
    }

    /// A command of one of the toolkit's programs, as yet without its input and its outputs.
    pub fn toolkit_action<'i>(&self, command: &Command) -> Attempt<PureAction<'i>> {
        // fatbinary's arguments only quote the other commands.
        if command.program == self.script.bundle.program {
            let program = Program::find(&self.compilers, Some(&self.script), command, Maker::Toolkit)?;
            return Ok(program.action()?.args(&command.arguments));
        }
        self.compilers.action(Some(&self.script), command, Maker::Toolkit)
    }

    pub fn host_compiler_action<'i>(&self, command: &Command) -> Attempt<PureAction<'i>> {
        self.compilers.action(Some(&self.script), command, Maker::HostCompiler)
    }

    pub fn execute(&self, action: &PureAction, step: &Step) -> Attempt<ActionResult> {
        succeeded(self.compilers.executor.execute(action, step), step)
    }
}

/// A tool that fails leaves the source to plain nvcc, which reports the failure in its own words.
pub fn succeeded<T>(outcome: Result<Outcome<T>>, step: &Step) -> Attempt<T> {
    match outcome? {
        Outcome::Succeeded(outputs) => Ok(outputs),
        // Plain nvcc would only be killed in the same way.
        Outcome::Failed(Failure { finished, command_line }) if finished.was_killed() => {
            let summary = format!("{}: nvcc could not {}", step.subject, step.description);
            Err(finished.into_error(&summary, command_line).into())
        }
        Outcome::Failed(Failure { finished, .. }) => {
            let output = finished.output();
            let first = output.lines().find(|line| line.contains("error")).or(output.lines().next());
            let said = first.map_or("", |line| line.split_once("error").map_or(line, |(_, rest)| rest));
            Err(Stop::Rejected(format!(
                "the phases could not {} ({})",
                step.description,
                said.trim_start_matches([' ', ':'])
            )))
        }
    }
}
