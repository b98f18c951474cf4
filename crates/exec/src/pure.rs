//! A run of a tool that depends on nothing but what it declares, so that any machine would get the same result.
//!
//! It has the parts of Bazel's `Action` and `Command`: a tool, arguments, an environment, input files and outputs.

use super::scratch::TEMPORARY_FOLDER;
use super::{Digest, Package, spelling};
use cudagen_base::codec::Bytes;
use cudagen_base::error::Result;
use cudagen_base::files;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

/// Changes whenever the same action could come to mean something else.
const ENCODING: &str = "cudagen action 1";

/// What a tool is told that its folder is. gcc, clang and cicc record that in place of the scratch folder's real path.
pub const WORKING_FOLDER: &str = "/proc/self/cwd";

/// A program that is known by its content.
#[derive(Clone)]
pub struct PureTool {
    pub program: PathBuf,
    /// Covers the program, and the files that are a part of it.
    pub digest: Digest,
    /// The variables by which the program finds those files on this machine. They are in no key.
    pub locators: BTreeMap<String, String>,
    /// What a worker needs to run it, or why none can. It is `None` where no worker is wanted.
    pub package: Option<Result<Package, String>>,
}

/// It runs in a folder that holds only its inputs, and gets no variable that it does not list.
#[derive(Clone)]
pub struct PureAction<'a> {
    tool: PureTool,
    arguments: Vec<String>,
    environment: BTreeMap<String, String>,
    /// The variables that change the tool's messages and nothing else.
    locale: BTreeMap<String, String>,
    inputs: Vec<Input<'a>>,
    pub outputs: Vec<String>,
    pub(crate) keeps_failure: bool,
}

#[derive(Clone)]
struct Input<'a> {
    name: String,
    content: Cow<'a, [u8]>,
    digest: Digest,
}

/// A result with no messages serves those who speak another language too.
pub(crate) struct Digests {
    pub of_any_locale: Digest,
    pub of_own_locale: Digest,
}

impl<'a> PureAction<'a> {
    pub fn new(tool: PureTool) -> Self {
        Self {
            tool,
            arguments: Vec::new(),
            environment: BTreeMap::new(),
            locale: BTreeMap::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            keeps_failure: false,
        }
    }

    pub fn arg(mut self, argument: impl Into<String>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item: Into<String>>) -> Self {
        for argument in arguments {
            self.arguments.push(argument.into());
        }
        self
    }

    pub fn variable(mut self, name: &str, value: String) -> Self {
        self.environment.insert(name.to_owned(), value);
        self
    }

    pub fn locale_variable(mut self, name: &str, value: String) -> Self {
        self.locale.insert(name.to_owned(), value);
        self
    }

    /// Keeps the action from the workers, where that needs no explanation.
    pub fn without_package(mut self) -> Self {
        self.tool.package = None;
        self
    }

    /// Keeps the action from the workers. `reason` can follow the word "because".
    pub fn staying_here(mut self, reason: &str) -> Self {
        self.tool.package = self.tool.package.map(|_| Err(reason.to_owned()));
        self
    }

    /// Declares an input, and passes its name.
    pub fn input(self, name: &str, content: impl Into<Cow<'a, [u8]>>) -> Self {
        self.unlisted_input(name, content).arg(name)
    }

    /// Declares an input that another argument or file names. The name is a relative path, which may lead upwards.
    pub fn unlisted_input(mut self, name: &str, content: impl Into<Cow<'a, [u8]>>) -> Self {
        let content = content.into();
        self.inputs.push(Input { name: name.to_owned(), digest: Digest::of(&content), content });
        self
    }

    /// Declares an output, and passes its name after `option`.
    pub fn output(self, option: &str, name: &str) -> Self {
        self.unlisted_output(name).arg(option).arg(name)
    }

    pub fn unlisted_output(mut self, name: &str) -> Self {
        self.outputs.push(name.to_owned());
        self
    }

    /// Has the tool's refusal of its input cached too, for an action that asks a compiler what it accepts.
    pub fn keeping_failure(self) -> Self {
        Self { keeps_failure: true, ..self }
    }

    pub fn digest(&self) -> Digest {
        let mut fields: Vec<&[u8]> = vec![ENCODING.as_bytes(), self.tool.digest.as_bytes()];
        for argument in &self.arguments {
            fields.extend([&b"argument"[..], argument.as_bytes()]);
        }
        for (name, value) in &self.environment {
            fields.extend([&b"variable"[..], name.as_bytes(), value.as_bytes()]);
        }
        for input in &self.inputs {
            fields.extend([&b"input"[..], input.name.as_bytes(), input.digest.as_bytes()]);
        }
        for name in &self.outputs {
            fields.extend([&b"output"[..], name.as_bytes()]);
        }
        Digest::of_fields(&fields)
    }

    pub(crate) fn digests(&self) -> Digests {
        let of_any_locale = self.digest();
        let mut fields: Vec<&[u8]> = vec![of_any_locale.as_bytes()];
        for (name, value) in &self.locale {
            fields.extend([name.as_bytes(), value.as_bytes()]);
        }
        let of_own_locale = if self.locale.is_empty() { of_any_locale } else { Digest::of_fields(&fields) };
        Digests { of_any_locale, of_own_locale }
    }

    pub fn tool(&self) -> &PureTool {
        &self.tool
    }

    pub fn arguments(&self) -> &[String] {
        &self.arguments
    }

    /// The variables that it gets on any machine.
    pub(crate) fn variables(&self) -> BTreeMap<String, String> {
        let mut all = self.environment.clone();
        all.extend(self.locale.clone());
        all.insert("PWD".into(), WORKING_FOLDER.into());
        for name in TEMPORARY_FOLDER {
            all.insert(name.to_string(), ".".into());
        }
        all
    }

    pub(crate) fn input_names(&self) -> impl Iterator<Item = &str> {
        self.inputs.iter().map(|input| input.name.as_str())
    }

    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.content.len() as u64).sum()
    }

    /// Whether these are its outputs, and no others.
    pub(crate) fn has_outputs(&self, files: &BTreeMap<String, Bytes>) -> bool {
        files.len() == self.outputs.len() && self.outputs.iter().all(|name| files.contains_key(name))
    }

    /// How many folders must lie above the one that the tool runs in.
    pub(crate) fn depth(&self) -> usize {
        let steps_up = |name: &str| Path::new(name).components().filter(|part| *part == Component::ParentDir).count();
        self.input_names().map(steps_up).max().unwrap_or(0)
    }

    /// Writes the inputs below `scratch`, and returns the folder that the tool is to run in.
    pub(crate) fn lay_out(&self, scratch: &Path) -> Result<PathBuf> {
        let folder = scratch.join("in/".repeat(self.depth()));
        files::create_dir(&folder)?;
        for input in &self.inputs {
            files::write(&folder.join(&input.name), &input.content)?;
        }
        Ok(folder)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(spelling::of_path(&self.tool.program));
        command.args(&self.arguments).stdin(Stdio::null());
        command.env_clear().envs(&self.tool.locators).envs(self.variables());
        command
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tool(program: &str, content: &str) -> PureTool {
        let locators = [("PATH".to_owned(), program.to_owned())].into();
        PureTool { program: program.into(), digest: Digest::of(content.as_bytes()), locators, package: None }
    }

    fn action(tool: PureTool) -> PureAction<'static> {
        PureAction::new(tool).arg("-c").input("a.c", &b"int a;"[..]).output("-o", "a.o")
    }

    #[test]
    fn all_that_is_declared_is_in_the_digest_and_the_tools_place_is_not() {
        let usual = || action(tool("/bin/cc", "one"));
        let variants = [
            usual(),
            usual().arg("-O2"),
            usual().variable("A", "1".into()),
            usual().unlisted_input("a.h", &b""[..]),
            usual().unlisted_input("a.h", &b"int b;"[..]),
            usual().unlisted_output("a.d"),
            action(tool("/bin/cc", "two")),
        ];
        let digests: std::collections::HashSet<_> = variants.iter().map(PureAction::digest).collect();
        assert_eq!(digests.len(), variants.len());
        assert_eq!(usual().digest(), action(tool("/opt/cc", "one")).digest());
    }

    /// If this fails, other versions of cudagen share no results with this one any more.
    #[test]
    fn the_encoding_stays_the_same() {
        assert_eq!(&action(tool("cc", "one")).digest().hex()[..16], "eff544dfdb5dfe1f");
    }

    #[test]
    fn an_input_above_the_working_folder_stays_in_the_scratch_folder() {
        let scratch = tempfile::tempdir().unwrap();
        let folder =
            action(tool("cc", "")).unlisted_input("a/../../../b.h", &b"b"[..]).lay_out(scratch.path()).unwrap();
        assert!(folder.join("../../b.h").canonicalize().unwrap().starts_with(scratch.path().canonicalize().unwrap()));
    }
}
