//! The first phase: a source's text as the host and each architecture see it.

use super::script::{Command, Target};
use super::{Job, declined};
use crate::base::codec::{Bytes, codec};
use crate::base::error::Result;
use crate::base::{files, search};
use crate::cpp::{canonical, depfile, file_names, own};
use crate::exec::{self, Key, Step, Tracked};
use crate::nvcc::implicit;
use crate::nvcc::stage::Stage;
use std::path::PathBuf;
use std::sync::OnceLock;

/// The macros by which a source can tell whether the host compiler optimises.
const OPTIMISATION_MACROS: &[&str] = &["__OPTIMIZE", "__NO_INLINE__"];

/// A source, preprocessed. Its text is read only by those who find no result under its key.
pub(super) struct Text<'a> {
    job: &'a Job<'a>,
    command: Command,
    /// The architecture, unless this is the host's text.
    target: Option<&'a str>,
    /// Whether the command differs from the host's, so that profiles and checkouts get the same text.
    is_shared: bool,
    pub summary: Summary,
    pub watched: Vec<PathBuf>,
    content: OnceLock<String>,
}

#[derive(Default)]
pub(super) struct Summary {
    /// Says why the phases cannot take this text, if they cannot.
    refusal: Option<String>,
    /// The key of the text. Where the checkout's folders cannot reach the code, it leaves them out.
    pub key: Option<Key>,
    /// The real number of each line, for canonical text. It is empty where the text has its own numbers.
    pub lines: Bytes,
    /// Whether the line markers' paths can reach the code.
    pub shows_paths: bool,
    /// The size of the project's own code, with its macros expanded.
    pub own_bytes: u64,
    /// Says how the source could notice that the two halves were preprocessed differently.
    can_tell: Option<String>,
    pub warnings: String,
    pub read: Vec<PathBuf>,
}
codec! { struct Summary { refusal, key, lines, shows_paths, own_bytes, can_tell, warnings, read } }

impl<'a> Job<'a> {
    pub(super) fn host_text(&'a self, command: &Command) -> Result<Text<'a>> {
        self.text(command.clone(), None, false)
    }

    /// Device code is the same in every profile and checkout, so what only concerns the host is left out.
    pub(super) fn device_text(&'a self, target: &'a Target) -> Result<Text<'a>> {
        let mut exact = target.preprocess.clone();
        exact.arguments.retain(|argument| !argument.starts_with("-g") || argument.starts_with("-gcc"));
        let mut shared = exact.clone();
        // Where one folder lies in another, the compiler takes the last that matches.
        let bases = self.bases.iter().map(|base| base.to_string_lossy()).filter(|base| !base.contains('='));
        shared.arguments.splice(0..0, bases.map(|base| format!("-fmacro-prefix-map={base}/=")));
        if self.follows_profile {
            shared.arguments.retain(|argument| !argument.starts_with("-O"));
            shared.arguments.push("-O3".into());
        }
        if shared != exact {
            let text = self.text(shared, Some(&target.name), true)?;
            let Some(reason) = &text.summary.can_tell else { return Ok(text) };
            self.fall_back(format_args!("other profiles or checkouts do not share its device code, because {reason}"));
        }
        self.text(exact, Some(&target.name), false)
    }

    fn text(&'a self, command: Command, target: Option<&'a str>, is_shared: bool) -> Result<Text<'a>> {
        let mut text = Text {
            job: self,
            command,
            target,
            is_shared,
            summary: Summary::default(),
            watched: Vec::new(),
            content: OnceLock::new(),
        };
        let tool = self.tool(&text.command);
        let variant = target.unwrap_or("the host");
        let tracking = exec::Source { path: self.source, variant, search_path: self.search_path };
        let tracked = self.executor.cache.memoize_tracked(
            &(text.action(&tool), is_shared, self.follows_profile),
            &tracking,
            |reason| {
                self.executor.messages.explain(self.source, format_args!("{reason} (for {variant})"));
                if target == Some(&self.script.targets[0].name) {
                    self.confirm_script()?;
                }
                let (summary, content) = text.preprocess()?;
                if let Some(key) = summary.key.filter(|_| target.is_some()) {
                    self.executor.cache.put(key, &content);
                }
                let _ = text.content.set(content);
                let read = summary.read.clone();
                Ok((summary, read))
            },
        )?;
        crate::nvcc::report_untracked(self.executor, self.source, &tracked);
        Tracked { value: text.summary, watched: text.watched, .. } = tracked;
        match &text.summary.refusal {
            Some(reason) => Err(declined(reason)),
            None => Ok(text),
        }
    }
}

impl Text<'_> {
    pub fn key(&self) -> Option<Key> {
        self.summary.key
    }

    /// The host's text as the preprocessor wrote it, or an architecture's as its key was made of it.
    pub fn content(&self) -> Result<&str> {
        if let Some(content) = self.content.get() {
            return Ok(content);
        }
        let stored = self.key().filter(|_| self.target.is_some()).and_then(|key| self.job.executor.cache.get(key));
        let content = match stored {
            Some(content) => content,
            None => match self.preprocess()? {
                (summary, content) if summary.key == self.key() => content,
                _ => return Err(declined("its text changed during the build")),
            },
        };
        Ok(self.content.get_or_init(|| content))
    }

    /// A message about this text, with the user's own line numbers and folders.
    pub fn for_user(&self, message: &str) -> String {
        self.job.folders.shown(&canonical::with_real_lines(message, &self.summary.lines.0))
    }

    /// As [`Self::for_user`], for code whose line markers point into this text.
    pub fn markers_for_user(&self, code: &str) -> String {
        let lines = code.split_inclusive('\n');
        lines.map(|line| if line.starts_with("# ") { self.for_user(line) } else { line.to_owned() }).collect()
    }

    fn action<'t>(&self, tool: &'t exec::Tool) -> exec::Action<'t>
    where
        Self: 't,
    {
        let records_folder = self.command.arguments.iter().any(|argument| implicit::records_folder(argument));
        let action = match self.job.instances {
            "" => self.job.action(tool).arg(self.job.source),
            text => self.job.action(tool).args(["-include", self.job.source]).input("instances.cu", text.as_bytes()),
        };
        (action.output("-o", "text")).recording_folder(records_folder.then_some(&self.job.executor.places.root))
    }

    fn step(&self) -> Step {
        match self.target {
            Some(name) => Stage::Preprocess.for_arch(self.job.source, name),
            None => Stage::PreprocessHost.of(self.job.source),
        }
    }

    fn preprocess(&self) -> Result<(Summary, String)> {
        let (job, tool) = (self.job, self.job.tool(&self.command));
        let outputs = job.run(&self.action(&tool), &self.step())?;
        let mut summary = Summary { read: vec![job.source.into()], ..Summary::default() };
        let refused = |summary, reason: &str| Ok((Summary { refusal: Some(reason.into()), ..summary }, String::new()));
        let bytes = outputs.bytes("text")?;
        let Some(read) = depfile::from_line_markers(&String::from_utf8_lossy(&bytes), &job.executor.places.root) else {
            return Err(declined("the name of one of its headers cannot be read back"));
        };
        summary.read.extend(read);
        let Ok(mut text) = String::from_utf8(bytes) else { return refused(summary, "its text is not UTF-8") };
        if !job.instances.is_empty() {
            text = search::replace(&text, &outputs.scratch.argument(""), "");
        }
        if search::contains(&text, "#pragma GCC pch_preprocess") {
            return refused(summary, "it has a precompiled header");
        }
        summary.warnings = outputs.printed;

        if self.target.is_none() {
            if job.executor.cache.has_assembler_input(&summary.read, job.source) {
                return refused(summary, "it has the assembler read a file");
            }
            let is_special =
                |argument: &String| implicit::records_folder(argument) || argument.starts_with("-fsanitize");
            summary.shows_paths = self.command.arguments.iter().any(is_special) || canonical::asks_for_its_file(&text);
            summary.key = Some(Key::of(&job.portable(text.clone(), summary.shows_paths)));
            return Ok((summary, text));
        }
        summary.can_tell = self.is_shared.then(|| self.can_tell(&text, &summary.read)).flatten();
        let text = match canonical::of(&text).filter(|_| !job.has_line_info()) {
            Some(canonical) => {
                summary.lines = Bytes(canonical.lines);
                canonical.text
            }
            None => {
                summary.shows_paths = job.has_line_info() || canonical::asks_for_its_file(&text);
                text
            }
        };
        let text = match summary.shows_paths && self.is_shared && !job.has_line_info() {
            true => job.bases.iter().rev().fold(text, |text, base| canonical::with_relative_markers(&text, base)),
            false => job.portable(text, summary.shows_paths),
        };
        summary.own_bytes = own::size(&text, |file| job.header_folders.is_system(file));
        summary.key = Some(Key::of(&text));
        Ok((summary, text))
    }

    /// Both halves must instantiate the same kernels and lay out the same types.
    fn can_tell(&self, text: &str, read: &[PathBuf]) -> Option<String> {
        let (job, root) = (self.job, &self.job.executor.places.root);
        let own = read.iter().filter(|path| !job.header_folders.is_system(path));
        let mut contents =
            own.clone().filter(|_| job.follows_profile).filter_map(|path| files::read_text(&root.join(path)).ok());
        if contents.any(|text| OPTIMISATION_MACROS.iter().any(|name| search::contains(&text, name))) {
            return Some("it asks whether it is optimised".into());
        }
        let shortened = own.filter(|path| job.bases.iter().any(|base| path.starts_with(base)));
        let names = Vec::from_iter(shortened.map(|path| files::name(path)));
        let is_evaluated =
            !names.is_empty() && file_names::may_be_evaluated(text, &names, |file| job.header_folders.is_system(file));
        is_evaluated.then(|| "a constant could depend on `__FILE__`".into())
    }
}
