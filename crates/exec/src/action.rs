//! A run of a tool on this machine, as a value from which both its command and its cache key are made.
//!
//! The tool sees the project and the whole environment, so what it read is known only afterwards.

use super::scratch::{Scratch, TEMPORARY_FOLDER};
use super::{Identity, spelling};
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A program, with what every run of it gets.
#[derive(Clone)]
pub struct Tool {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub variables: Vec<(OsString, OsString)>,
    /// Covers what shapes the tool's output apart from its command: its own files, and the variables that it reads.
    pub identity: Identity,
}

impl Tool {
    /// A program that is one file, and reads no variables.
    pub fn simple(program: impl Into<PathBuf>) -> Self {
        let program = program.into();
        let mut identity = Identity::default();
        identity.add(files::name(&program), &files::tool_stamp(&program));
        Self { identity, program, arguments: Vec::new(), variables: Vec::new() }
    }
}

/// `identity` stands for the program, which may be reached through a link in a temporary folder.
impl Hash for Tool {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let Self { program: _, arguments, variables, identity } = self;
        // Cargo keeps changing `PATH`, and the identity covers the programs that are found there.
        let variables = Vec::from_iter(variables.iter().filter(|(name, _)| !name.eq_ignore_ascii_case("PATH")));
        (arguments, variables, identity).hash(hasher);
    }
}

/// A tool, its arguments and its input files. It runs with a scratch folder of its own, where it leaves its outputs.
#[derive(Clone, Hash)]
pub struct Action<'a> {
    tool: &'a Tool,
    arguments: Vec<Argument>,
    /// The files that are put into the scratch folder first, by name.
    inputs: Vec<(String, Input<'a>)>,
    uses_system_temporary_folder: bool,
    /// The project's folder, where the output records it. Otherwise copies of a project share their results.
    recorded_folder: Option<PathBuf>,
    implied_variables: Implied,
}

/// Variables that follow from the tool's identity, and so are left out of the key.
#[derive(Clone, Default)]
struct Implied(BTreeMap<String, String>);

impl Hash for Implied {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[derive(Clone, Hash)]
enum Argument {
    Text(String),
    ForcedInclude(String),
    /// The path of a file in the scratch folder, between two texts. Only the file's name is the same in every run.
    Scratch {
        prefix: &'static str,
        name: String,
        suffix: &'static str,
    },
}

#[derive(Clone)]
enum Input<'a> {
    Bytes(Cow<'a, [u8]>),
    /// A file that is linked into the scratch folder, with the hash of its content.
    Linked(PathBuf, String),
}

impl Hash for Input<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match self {
            Self::Bytes(bytes) => (0u8, bytes).hash(hasher),
            Self::Linked(_, content) => (1u8, content).hash(hasher),
        }
    }
}

impl<'a> Action<'a> {
    /// An action that runs in the project's folder, so that messages and `__FILE__` hold the user's short paths.
    pub fn new(tool: &'a Tool) -> Self {
        Self {
            tool,
            arguments: Vec::new(),
            inputs: Vec::new(),
            uses_system_temporary_folder: false,
            recorded_folder: None,
            implied_variables: Implied::default(),
        }
    }

    pub fn arg(self, argument: impl Into<String>) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|argument| Argument::Text(argument.into())));
        self
    }

    /// Passes the path of a file in the scratch folder, joined to `prefix`. An empty name passes the folder itself.
    pub fn scratch_arg(self, prefix: &'static str, name: &str) -> Self {
        self.scratch_arg_between(prefix, name, "")
    }

    /// As [`Self::scratch_arg`], for a path that has to stand between quotes.
    pub fn scratch_arg_between(mut self, prefix: &'static str, name: &str, suffix: &'static str) -> Self {
        self.arguments.push(Argument::Scratch { prefix, name: name.to_owned(), suffix });
        self
    }

    /// Passes an option, then the path of the file that the tool is to write.
    pub fn output(self, option: &str, name: &str) -> Self {
        self.arg(option).scratch_arg("", name)
    }

    /// Passes the path of a project's file that a compiler is to read first. MSVC seeks that only beside the source.
    pub fn forced_include(mut self, path: &str) -> Self {
        self.arguments.push(Argument::ForcedInclude(path.to_owned()));
        self
    }

    /// Puts a file with this content into the scratch folder, and passes its path.
    pub fn input(self, name: &str, content: impl Into<Cow<'a, [u8]>>) -> Self {
        self.unlisted_input(name, content).scratch_arg("", name)
    }

    /// Puts a file into the scratch folder, for another argument to name.
    pub fn unlisted_input(mut self, name: &str, content: impl Into<Cow<'a, [u8]>>) -> Self {
        self.inputs.push((name.to_owned(), Input::Bytes(content.into())));
        self
    }

    /// As [`Self::input`], for an existing file that may be too large to copy.
    pub fn linked_input(mut self, name: &str, path: &Path) -> Result<Self> {
        let content = files::content_hash(&files::read(path)?);
        self.inputs.push((name.to_owned(), Input::Linked(path.to_owned(), content)));
        Ok(self.scratch_arg("", name))
    }

    /// Leaves the tool's temporary files in the system's folder for them, whose path is short.
    pub fn with_system_temporary_folder(self, on: bool) -> Self {
        Self { uses_system_temporary_folder: on, ..self }
    }

    /// Sets the variables that a compiler's driver would set for this tool. They hold `PATH`, which Cargo keeps changing.
    pub fn with_implied_variables(self, variables: BTreeMap<String, String>) -> Self {
        Self { implied_variables: Implied(variables), ..self }
    }

    /// Says that the output holds the path of the project's folder, as debug information does.
    pub fn recording_folder(self, root: Option<&Path>) -> Self {
        Self { recorded_folder: root.map(Path::to_owned), ..self }
    }

    pub(crate) fn has_input(&self, name: &str) -> bool {
        self.inputs.iter().any(|(own, _)| own == name)
    }

    /// Writes the inputs into `scratch`, and makes the command. A `launcher` such as sccache goes in front of the tool.
    pub fn prepare(&self, env: &Environment, scratch: &Scratch, launcher: &[String]) -> Result<Command> {
        for (name, input) in &self.inputs {
            match input {
                Input::Bytes(bytes) => files::write(&scratch.path(name), bytes)?,
                Input::Linked(path, _) => files::link(path, &scratch.path(name))?,
            }
        }
        let root = scratch.root();
        let program = spelling::of_path(&self.tool.program);
        let mut command = match launcher {
            [] => env.command(program),
            [first, arguments @ ..] => {
                let mut command = env.command(first);
                command.args(arguments).arg(program);
                command
            }
        };
        command.current_dir(spelling::of_path(root));
        command.envs(self.tool.variables.iter().cloned()).envs(&self.implied_variables.0);
        // A launcher may start a server that outlives the scratch folder.
        if launcher.is_empty() && !self.uses_system_temporary_folder {
            for name in TEMPORARY_FOLDER {
                command.env(name, scratch.argument("").trim_end_matches('/'));
            }
        }
        for argument in &self.tool.arguments {
            command.arg(&*spelling::of_argument(argument, root)?);
        }
        for argument in &self.arguments {
            match argument {
                Argument::Text(text) => command.arg(&*spelling::of_argument(text, root)?),
                Argument::ForcedInclude(path) if cfg!(windows) => command.arg(spelling::of_path(&root.join(path))),
                Argument::ForcedInclude(path) => command.arg(path),
                Argument::Scratch { prefix, name, suffix } => {
                    command.arg(format!("{prefix}{}{suffix}", scratch.argument(name).trim_end_matches('/')))
                }
            };
        }
        Ok(command)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Key;

    #[test]
    fn every_part_of_the_command_is_part_of_the_key() {
        let tool = Tool::simple("cc");
        let other_tools = [
            Tool { identity: Identity::default(), ..tool.clone() },
            Tool { arguments: vec!["-m32".into()], ..tool.clone() },
            Tool { variables: vec![("A".into(), "1".into())], ..tool.clone() },
        ];
        let action = |tool| Action::new(tool).arg("-c").input("a.c", &b"int a;"[..]).output("-o", "a.o");
        let mut variants = vec![
            action(&tool),
            action(&tool).arg("-O2"),
            action(&tool).unlisted_input("a.h", &b""[..]),
            action(&tool).recording_folder(Some("/project".as_ref())),
            Action::new(&tool).arg("-c").input("a.c", &b"int b;"[..]).output("-o", "a.o"),
        ];
        variants.extend(other_tools.iter().map(action));
        let keys: std::collections::HashSet<_> = variants.iter().map(Key::of).collect();
        assert_eq!(keys.len(), variants.len());
        assert!(keys.contains(&Key::of(&action(&tool))));
    }
}
