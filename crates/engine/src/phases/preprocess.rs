//! The first phase: a source's text as the host and each architecture see it.

use super::job::{self, Job};
use super::msvc;
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::{files, search};
use cudagen_cpp::marker::Marker;
use cudagen_cpp::{canonical, depfile, file_names, own};
use cudagen_exec::{Action, Key, Tool};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::stage::Stage;
use cudagen_nvcc::tools::script::{Command, Target};
use cudagen_nvcc::{diagnostics, implicit, tools};
use std::path::PathBuf;
use std::sync::OnceLock;

/// The macros by which a source can tell whether the host compiler optimises.
const OPTIMISATION_MACROS: &[&str] = &["__OPTIMIZE", "__NO_INLINE__"];

const TEXT: &str = "text.ii";

/// A source, preprocessed. Its text is read only by those who find no result under its key.
pub(super) struct Text<'a> {
    preprocessor: Preprocessor<'a>,
    /// The key of the text. Where the checkout's folders cannot reach the code, it leaves them out.
    pub key: Key,
    pub summary: Summary,
    pub watched: Vec<PathBuf>,
    content: OnceLock<String>,
}

#[derive(Default)]
pub(super) struct Summary {
    /// The real number of each line, for canonical text. It is empty where the text has its own numbers.
    pub lines: Bytes,
    /// Whether the line markers' paths can reach the code.
    pub shows_paths: bool,
    /// Whether they reach only its debug information, and that is not compressed.
    pub is_only_for_debugger: bool,
    /// Whether the unnamed namespace's name can reach the object in a form that cannot be replaced there.
    pub fixes_names: bool,
    /// The size of the project's own code, with its macros expanded.
    own_bytes: u64,
    /// Says how the source could notice that the two halves were preprocessed differently.
    can_tell: Option<String>,
    pub warnings: String,
    pub read: Vec<PathBuf>,
}
codec! { struct Summary { lines, shows_paths, is_only_for_debugger, fixes_names, own_bytes, can_tell, warnings, read } }

/// What the cache keeps of one run.
enum Verdict {
    Usable { key: Key, summary: Summary },
    Unusable { reason: String },
}
codec! { enum Verdict { Usable { key, summary }, Unusable { reason } } }

struct Run {
    verdict: Verdict,
    read: Vec<PathBuf>,
    content: String,
}

/// One way to preprocess a job's source.
struct Preprocessor<'a> {
    job: &'a Job<'a>,
    command: Command,
    half: Half<'a>,
}

#[derive(Clone, Copy, Hash)]
pub(super) enum Half<'a> {
    Host,
    Device {
        arch: &'a str,
        /// Whether the command differs from the host's, so that profiles and checkouts get the same text.
        is_shared: bool,
    },
}

impl<'a> Text<'a> {
    pub fn for_host(job: &'a Job<'a>, command: &Command) -> Attempt<Self> {
        let command = if job.is_for_msvc() { msvc::to_file(command.clone()) } else { command.clone() };
        Preprocessor { job, command, half: Half::Host }.text()
    }

    /// Device code is the same in every profile and checkout, so what only concerns the host is left out.
    pub fn for_device(job: &'a Job<'a>, target: &'a Target) -> Attempt<Self> {
        let text_of = |command, is_shared| {
            Preprocessor { job, command, half: Half::Device { arch: &target.name, is_shared } }.text()
        };
        let mut exact = target.preprocess.clone();
        // MSVC defines no macro for optimisation, and maps no paths.
        if job.is_for_msvc() {
            return text_of(msvc::to_file(exact), false);
        }
        exact.arguments.retain(|argument| !argument.starts_with("-g") || argument.starts_with("-gcc"));
        let mut shared = exact.clone();
        // Where one folder lies in another, the compiler takes the last that matches.
        let bases = job.request.bases.iter().map(|base| base.to_string_lossy()).filter(|base| !base.contains('='));
        shared.arguments.splice(0..0, bases.map(|base| format!("-fmacro-prefix-map={base}/=")));
        if job.follows_profile() {
            shared.arguments.retain(|argument| !argument.starts_with("-O"));
            shared.arguments.push("-O3".into());
        }
        if shared != exact {
            let text = text_of(shared, true)?;
            let Some(reason) = &text.summary.can_tell else { return Ok(text) };
            job.fall_back(format_args!("other profiles or checkouts do not share its device code, because {reason}"));
        }
        text_of(exact, false)
    }

    /// The host's text as the preprocessor wrote it, or an architecture's as its key was made of it.
    pub fn content(&self) -> Attempt<&str> {
        if let Some(content) = self.content.get() {
            return Ok(content);
        }
        let stored = match self.preprocessor.half {
            Half::Host => None,
            Half::Device { .. } => self.preprocessor.job.executor.cache.get(self.key),
        };
        let content = match stored {
            Some(content) => content,
            None => match self.preprocessor.run()? {
                Run { verdict: Verdict::Usable { key, .. }, content, .. } if key == self.key => content,
                _ => return Err(declined("its text changed during the build")),
            },
        };
        Ok(self.content.get_or_init(|| content))
    }

    /// A message about this text, with the user's own line numbers and folders.
    pub fn for_user(&self, message: &str) -> String {
        self.preprocessor.job.folders.shown(&canonical::with_real_lines(message, &self.summary.lines.0))
    }

    /// As [`Self::for_user`], for code whose line markers point into this text.
    pub fn markers_for_user(&self, code: &str) -> String {
        let lines = code.split_inclusive('\n');
        lines.map(|line| if Marker::parse(line).is_some() { self.for_user(line) } else { line.to_owned() }).collect()
    }

    /// The milliseconds that the whole source took the last time, or else a guess from the size of its own code.
    pub fn expected_time(&self) -> u64 {
        let job = self.preprocessor.job;
        job::last_time(job.executor, job.source()).unwrap_or(1000 + self.own_work())
    }

    /// A guess at the milliseconds that the project's own code takes, beside those for reading the headers.
    pub fn own_work(&self) -> u64 {
        self.summary.own_bytes / 8
    }
}

impl<'a> Preprocessor<'a> {
    fn text(self) -> Attempt<Text<'a>> {
        let job = self.job;
        let variant = match self.half {
            Half::Host => "the host",
            Half::Device { arch, .. } => arch,
        };
        let tool = job.tools.local_tool(&self.command);
        // The preprocessor hears nothing of line information, which decides whether a device text keeps its lines.
        let keeps_lines = matches!(self.half, Half::Device { .. }) && job.debug_info.records_places();
        // Nor does cl.exe's hear of debug information, which decides whether the host's text keeps its folders.
        let host = job.tools.script.host.as_ref().filter(|_| job.is_for_msvc() && matches!(self.half, Half::Host));
        let for_code = host.map(|host| host.compile.arguments.iter().any(|it| implicit::records_folder(it)));
        let key =
            Key::of(&(self.action(&tool), self.half, keeps_lines, job.follows_profile(), job.request.format, for_code));
        let tracking =
            cudagen_exec::TrackedSource { path: job.source(), variant, search_path: job.request.compilers.search_path };
        let fresh = OnceLock::new();
        let tracked = job.executor.cache.memoize_tracked_under(key, &tracking, |reason| -> Attempt<_> {
            job.executor.messages.explain(job.source(), format_args!("{reason} (for {variant})"));
            if variant == job.tools.script.targets[0].name {
                job.tools.confirm_for(job.source(), job.request.flags, job.request.format)?;
            }
            let Run { verdict, read, content } = self.run()?;
            if let (Verdict::Usable { key, .. }, Half::Device { .. }) = (&verdict, self.half) {
                job.executor.cache.put(*key, &content);
            }
            fresh.get_or_init(|| content);
            Ok((verdict, read))
        })?;
        cudagen_nvcc::report_untracked(job.executor, job.source(), &tracked);
        match tracked.value {
            Verdict::Usable { key, summary } => {
                Ok(Text { preprocessor: self, key, summary, watched: tracked.watched, content: fresh })
            }
            Verdict::Unusable { reason } => Err(declined(reason)),
        }
    }

    fn action<'t>(&self, tool: &'t Tool) -> Action<'t>
    where
        'a: 't,
    {
        let job = self.job;
        let action = job.tools.local_action(tool);
        let action = match job.instances() {
            "" => action.arg(job.source()),
            text => (action.arg(if job.is_for_msvc() { "-FI" } else { "-include" }))
                .forced_include(job.source())
                .input("instances.cu", text.as_bytes()),
        };
        if job.is_for_msvc() {
            return action.scratch_arg("-Fi", TEXT);
        }
        let records_folder = self.command.arguments.iter().any(|argument| implicit::records_folder(argument));
        action.output("-o", TEXT).recording_folder(records_folder.then_some(job.root()))
    }

    fn run(&self) -> Attempt<Run> {
        let job = self.job;
        let tool = job.tools.local_tool(&self.command);
        let step = match self.half {
            Half::Host => Stage::PreprocessHost.of(job.source()),
            Half::Device { arch, .. } => Stage::Preprocess.for_arch(job.source(), arch),
        };
        let outputs = tools::succeeded(job.executor.run(&self.action(&tool), &step), &step)?;
        let bytes = outputs.bytes(TEXT)?;
        let mut included = depfile::from_line_markers(&String::from_utf8_lossy(&bytes), job.root())
            .ok_or_else(|| declined("the name of one of its headers cannot be read back"))?;
        included.retain(|path| !outputs.scratch.holds(path));
        let read = [vec![job.source().into()], included].concat();
        let unusable = |read, reason: &str| {
            Ok(Run { verdict: Verdict::Unusable { reason: reason.into() }, read, content: String::new() })
        };
        let Ok(mut text) = String::from_utf8(bytes) else { return unusable(read, "its text is not UTF-8") };
        let mut warnings = outputs.printed;
        if job.is_for_msvc() {
            text = msvc::normalised(job, &text, &outputs.scratch, self.half);
            warnings = diagnostics::without_echoes(&warnings);
        } else if !job.instances().is_empty() {
            text = search::replace(&text, &outputs.scratch.argument(""), "");
        }
        if search::contains(&text, "#pragma GCC pch_preprocess") {
            return unusable(read, "it has a precompiled header");
        }
        let summary = Summary { warnings, read: read.clone(), ..Summary::default() };
        match self.half {
            Half::Host if job.executor.cache.has_assembler_input(&read, job.source()) => {
                unusable(read, "it has the assembler read a file")
            }
            Half::Host => Ok(self.for_host(text, summary)),
            Half::Device { is_shared, .. } => Ok(self.for_device(text, summary, is_shared)),
        }
    }

    fn for_host(&self, text: String, mut summary: Summary) -> Run {
        let is_special = |argument: &String| implicit::records_folder(argument) || argument.starts_with("-fsanitize");
        let compile = self.job.tools.script.host.iter().filter(|_| self.job.is_for_msvc()).map(|host| &host.compile);
        let arguments = compile.chain([&self.command]).flat_map(|command| &command.arguments);
        let special = Vec::from_iter(arguments.filter(|argument| is_special(argument)));
        let spells_names = canonical::spells_names(&text);
        let has_paths_in_code =
            canonical::asks_for_its_file(&text) || spells_names && self.job.request.compilers.is_clang();
        let is_compression = |argument: &String| argument.starts_with("-gz") || argument.contains("compress-debug");
        let compresses = self.command.arguments.iter().any(is_compression);
        summary.shows_paths = !special.is_empty() || has_paths_in_code;
        summary.is_only_for_debugger =
            !special.is_empty() && special.iter().all(|it| it.starts_with("-g")) && !has_paths_in_code && !compresses;
        // MSVC names a string, or a long symbol, after its hash.
        summary.fixes_names = compresses || spells_names || self.job.is_for_msvc();
        let key = Key::of(&self.job.portable(text.clone(), summary.shows_paths));
        Run { read: summary.read.clone(), verdict: Verdict::Usable { key, summary }, content: text }
    }

    fn for_device(&self, text: String, mut summary: Summary, is_shared: bool) -> Run {
        let job = self.job;
        let records_places = job.debug_info.records_places();
        summary.can_tell = is_shared.then(|| self.can_tell(&text, &summary.read)).flatten();
        summary.shows_paths = records_places || canonical::asks_for_its_file(&text);
        let text = match (!records_places).then(|| canonical::of(&text)).flatten() {
            Some(canonical) => {
                summary.lines = Bytes(canonical.lines);
                canonical.text
            }
            None => text,
        };
        let text = if summary.shows_paths && is_shared && !records_places {
            job.request.bases.iter().rev().fold(text, |text, base| canonical::with_relative_markers(&text, base))
        } else {
            job.portable(text, summary.shows_paths)
        };
        summary.own_bytes = own::size(&text, |file| job.is_system(file));
        Run { read: summary.read.clone(), verdict: Verdict::Usable { key: Key::of(&text), summary }, content: text }
    }

    /// Both halves must instantiate the same kernels and lay out the same types.
    fn can_tell(&self, text: &str, read: &[PathBuf]) -> Option<String> {
        let job = self.job;
        let own = read.iter().filter(|path| !job.is_system(path));
        let asks_for_optimisation = |path: &PathBuf| {
            let text = files::read_text(&job.root().join(path)).unwrap_or_default();
            OPTIMISATION_MACROS.iter().any(|name| search::contains(&text, name))
        };
        if job.follows_profile() && own.clone().any(asks_for_optimisation) {
            return Some("it asks whether it is optimised".into());
        }
        let shortened = own.filter(|path| job.request.bases.iter().any(|base| path.starts_with(base)));
        let names = Vec::from_iter(shortened.map(|path| files::name(path)));
        let is_evaluated = !names.is_empty() && file_names::may_be_evaluated(text, &names, |file| job.is_system(file));
        is_evaluated.then(|| "a constant could depend on `__FILE__`".into())
    }
}
