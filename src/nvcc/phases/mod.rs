//! Compiles CUDA in nvcc's own phases, and caches each phase for each architecture.
//!
//! `script` asks nvcc for its commands, and `preprocess` makes the texts. `device` takes each architecture's text
//! through `front_end`, `edits` and `image`. For an object, `host` compiles the rest, and `embed` joins the halves.
//!
//! Any step may give up with an error. Plain nvcc then does the work, and has the last word on whether the source is wrong.

mod addresses;
mod declarations;
mod device;
mod dry_run;
mod edits;
mod eligibility;
mod embed;
mod fingerprint;
mod folders;
mod front_end;
mod host;
mod image;
mod merge;
pub(super) mod module;
pub(crate) mod object;
mod preprocess;
mod ptx;
mod remarks;
mod script;
mod slice;
mod split;

use super::header_folders::HeaderFolders;
use super::signatures::Intermediates;
use super::stage::{Kernels, Stage};
use super::{Nvcc, implicit};
use crate::base::codec::Codec;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::config::Split;
use crate::config::flags::{Flags, Opt};
use crate::exec::{Action, Claim, Executor, Failure, Key, Outcome, Outputs, Step, Tool};
use crate::interface::Interface;
use crate::plan::{Format, Source, Strategy};
use folders::Folders;
use object::Request;
use preprocess::Text;
use script::{Command, Script, Target};
use std::path::PathBuf;

/// One source on its way through the phases. The fields that a [`Request`] has too mean the same.
struct Job<'a> {
    executor: &'a Executor<'a>,
    nvcc: &'a Tool,
    flags: &'a Flags,
    source: &'a str,
    search_path: &'a [PathBuf],
    header_folders: &'a HeaderFolders,
    name: &'a str,
    bases: &'a [PathBuf],
    strategy: Strategy,
    format: Format,
    script: Script,
    folders: Folders,
    claim: &'a Claim<'a>,
    /// Whether the host's level of optimisation comes from Cargo's profile, which device code does not follow.
    follows_profile: bool,
    /// The C++ that is compiled after the source's own text.
    instances: &'a str,
    /// The source as its module knows it, where its kernels' signatures are wanted.
    described: Option<(&'a Nvcc<'a>, &'a Source)>,
}

/// The error with which a phase leaves a source to plain nvcc.
fn declined(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::Internal, reason)
}

/// Says why plain nvcc compiles a source.
pub(super) fn explain_failure(executor: &Executor, source: &str, error: &Error) {
    executor.fall_back(source, format_args!("plain nvcc compiles it, because {}", error.summary()));
}

/// The parsers in this folder must take any text without a panic.
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub(crate) fn parse_everything(text: &str) {
    let analysis = crate::cpp::kernels::analyse(text, |file| file.starts_with('/'));
    let all = fingerprint::of(text, &analysis);
    drop((
        Script::parse(text, script::SOURCE),
        slice::tagged(text, &analysis.bodies),
        slice::sliced(text, &analysis.bodies, &all, &Default::default()),
    ));
    drop(merge::merge(&[(text, &Default::default()); 2], &all.local_constants));
    drop((addresses::any_escapes(text, &all.local_constants), remarks::current(text, |_| Some(true))));
}

impl<'a> Job<'a> {
    fn new(request: &Request<'a>, format: Format) -> Result<Self> {
        let Request { executor, tool: nvcc, flags, source, search_path, header_folders, name, bases, strategy, claim } =
            *request;
        if !cfg!(target_os = "linux") {
            return Err(declined("the phases are known only for Linux"));
        }
        let all_flags = Flags::nvcc(&nvcc.arguments).with(flags.with_nvcc_variables(executor.env)?.arguments());
        eligibility::check_flags(&all_flags).map_err(declined)?;
        let hidden = implicit::hidden_arguments(executor.env, [&all_flags, &Flags::default()], &executor.places.root);
        if let Some(argument) = hidden.iter().find(|argument| implicit::records_folder(argument)) {
            return Err(declined(format!("a variable or an option file holds `{argument}`")));
        }
        let script = dry_run::read(executor, nvcc, flags, format)?;
        eligibility::check_script(&script).map_err(declined)?;
        let folders = Folders::default();
        let (follows_profile, described) = (false, None);
        let mut job = Self {
            executor,
            nvcc,
            flags,
            source,
            search_path,
            header_folders,
            name,
            bases,
            strategy,
            format,
            script,
            folders,
            claim,
            follows_profile,
            instances: "",
            described,
        };
        if format == Format::Object {
            job.folders =
                Folders::of(source, &job.script.targets[0].preprocess, |folder| job.header_folders.is_system(folder));
        }
        if job.has_line_info() && strategy != Strategy::WHOLE {
            job.fall_back("it is compiled whole, because `-lineinfo` ties each kernel to its lines");
            job.strategy = Strategy::WHOLE;
        }
        if all_flags.has(Opt::Verbose) {
            job.script.remarks = job.script.listing.replace(script::SOURCE, source);
        }
        Ok(job)
    }

    /// One of nvcc's tools. nvcc's identity covers it.
    fn tool(&self, command: &Command) -> Tool {
        let identity = Key::of(&(self.nvcc.identity, files::name(command.program.as_ref())));
        let (program, arguments) = (command.program.clone().into(), command.arguments.clone());
        Tool { program, arguments, variables: self.nvcc.variables.clone(), identity }
    }

    fn action<'t>(&self, tool: &'t Tool) -> Action<'t> {
        Action::new(tool).with_implied_variables(self.script.variables.clone())
    }

    /// Plain nvcc will report a failure in its own words, unless it would only be killed in the same way.
    fn run(&self, action: &Action, step: &Step) -> Result<Outputs> {
        match self.executor.run(action, step)? {
            Outcome::Succeeded(outputs) => Ok(outputs),
            Outcome::Failed(Failure { finished, command_line }) if finished.was_killed() => {
                Err(finished
                    .into_error(&format!("{}: nvcc could not {}", step.subject, step.description), command_line))
            }
            Outcome::Failed(Failure { finished, .. }) => {
                let output = finished.output();
                let first = output.lines().find(|line| line.contains("error")).or(output.lines().next());
                let said = first.map_or("", |line| line.split_once("error").map_or(line, |(_, rest)| rest));
                let said = said.trim_start_matches([' ', ':']);
                Err(Error::new(ErrorKind::Compile, format!("the phases could not {} ({said})", step.description)))
            }
        }
    }

    /// A step's result from the cache, or else the one that `make` gives.
    fn memoize<T: Codec>(&self, key: Key, step: &Step, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let mut has_run = false;
        let value = self.executor.cache.memoize_under(key, || {
            has_run = true;
            make()
        })?;
        if !has_run {
            self.executor.served(step);
        }
        Ok(value)
    }

    fn fall_back(&self, reason: impl std::fmt::Display) {
        self.executor.fall_back(self.source, reason);
    }

    fn has_line_info(&self) -> bool {
        self.script.targets[0].compile.has(eligibility::LINE_INFO)
    }

    /// Preprocessed text without the project's folders, unless those can reach the code.
    fn portable(&self, text: String, shows_paths: bool) -> String {
        if shows_paths { text } else { self.folders.hidden_in_markers(text) }
    }

    /// A release that is split must not depend on whether the cache happens to hold the whole source.
    fn takes_whole_results(&self) -> bool {
        self.strategy.incremental || !matches!(self.strategy.split, Split::Into(2..))
    }

    /// The name of a function that goes in front of the device's text, after which nvcc names internal symbols.
    fn anchor(&self) -> String {
        format!("cudagen_{}", &blake3::hash(self.folders.hidden(self.source).as_bytes()).to_hex()[..8])
    }

    /// All that an architecture's PTX depends on apart from the text.
    fn front_end_inputs(&self, target: &Target) -> Key {
        let folder = self.has_line_info().then_some(&self.executor.places.root);
        Key::of(&(self.tool(&target.compile), self.anchor(), folder))
    }

    /// All that the kernels' signatures depend on apart from the device half, if they are wanted.
    fn signatures_key(&self) -> Option<Key> {
        self.described
            .map(|(nvcc, source)| Key::of(&(&nvcc.tool, &source.path, Vec::from_iter(source.flags.arguments()))))
    }

    /// Each view is an architecture's name, its text and what the front end made of that.
    fn describe_kernels(&self, views: &[(&str, &str, Intermediates)]) -> Result<Interface> {
        self.described.map_or(Ok(Interface::default()), |(nvcc, source)| module::describe_kernels(nvcc, source, views))
    }

    /// The milliseconds that the whole source took the last time, or else a guess from the size of its own code.
    fn expected_time(&self, text: &Text) -> u64 {
        last_time(self.executor, self.source).unwrap_or(1000 + text.summary.own_bytes / 8)
    }
}

/// The milliseconds that compiling a whole source took the last time.
pub(super) fn last_time(executor: &Executor, source: &str) -> Option<u64> {
    let time = |stage: Stage| Some(executor.last_cost(&stage.of(source))?.milliseconds);
    match time(Stage::FrontEnd(Kernels::All)) {
        Some(front_end) => Some(front_end + time(Stage::Assemble(Kernels::All)).unwrap_or(0)),
        None => time(Stage::Compile),
    }
}
