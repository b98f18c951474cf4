//! The one error type: what failed, what was tried, and the fix. No text in it holds a URL's password.

use super::secrets::masked;
use std::collections::BTreeSet;
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build could not go on, and how to fix it.
///
/// `Debug` prints the same text as `Display`, so a build script can return it from `main`. Programs tell failures
/// apart with [`kind`](Self::kind), because the wording of messages may change. Where another error caused this one,
/// such as an [`std::io::Error`], [`source`](std::error::Error::source) returns it.
#[derive(Clone)]
pub struct Error(Box<Report>);

/// The sort of failure that an [`Error`] reports.
///
/// ```no_run
/// # fn main() -> Result<(), cudagen::Error> {
/// match cudagen::Build::new().file("fast.cu").static_lib("ops") {
///     Err(error) if error.kind() == cudagen::ErrorKind::OutOfMemory => {
///         cudagen::Build::new().file("small.cu").static_lib("ops")?;
///     }
///     other => drop(other?),
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A manifest key, a builder call, a variable or a command-line option is wrong.
    Config,
    /// No toolkit was named, and the search found none that suits.
    ToolkitMissing,
    /// The toolkit that was named, or the host compiler, cannot be used.
    Toolchain,
    /// The architectures are misspelled, or the toolkit cannot build them.
    Architecture,
    /// A source, a dependency or another input is missing or cannot be used.
    Input,
    /// A compiler rejected the code.
    Compile,
    /// A compiler was killed even when it ran alone, most likely for lack of memory.
    OutOfMemory,
    /// A library is missing, or two modules cannot be linked into one program.
    Link,
    /// The Rust bindings could not be generated.
    Bindings,
    /// The committed bindings are damaged, or no longer fit the sources.
    StaleBindings,
    /// A kernel uses more registers or spills more than its module allows.
    Budget,
    /// CMake could not configure or build the project.
    Cmake,
    /// Another program is missing or failed.
    Tool,
    /// A file or a stream could not be read or written.
    Io,
    /// A tool behaved in a way that cudagen does not expect, or cudagen has a bug.
    Internal,
    /// A dependency or a pack could not be downloaded, or is not the one that was pinned.
    Download,
    /// Prebuilt packs are required, checked or being made, and are damaged or do not fit.
    Prebuilt,
}

#[derive(Clone)]
struct Report {
    kind: ErrorKind,
    summary: String,
    details: Vec<String>,
    /// The command that failed, as it can be pasted into a shell.
    command: Option<String>,
    fix: Option<String>,
    /// Whether the fix is to run `cargo cudagen`.
    is_fixed_by_command: bool,
    cause: Option<Cause>,
}

/// A shared error, so that [`Error`] can be cloned.
#[derive(Clone)]
struct Cause(Arc<dyn std::error::Error + Send + Sync>);

// A cause is never changed after it is made, and programs rely on `Error` having these traits.
impl UnwindSafe for Cause {}
impl RefUnwindSafe for Cause {}

impl Error {
    /// The sort of failure. Where several steps failed, this is the first one's.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether no toolkit was named and the search found none that suits, so that a crate could do without CUDA.
    ///
    /// Cargo runs the build script again once a variable or `PATH` may lead to one. A toolkit that
    /// was named wrongly is another error.
    ///
    /// ```no_run
    /// # fn main() -> Result<(), cudagen::Error> {
    /// match cudagen::detect() {
    ///     Ok(_) => cudagen::build()?,
    ///     Err(error) if error.is_toolkit_missing() => println!("cargo::warning=building for the CPU only"),
    ///     Err(error) => return Err(error),
    /// }
    /// # Ok(())
    /// # }
    /// ```
    pub fn is_toolkit_missing(&self) -> bool {
        self.kind() == ErrorKind::ToolkitMissing
    }

    #[doc(hidden)]
    pub fn new(kind: ErrorKind, summary: impl Into<String>) -> Self {
        let summary = masked(&summary.into());
        Self(Box::new(Report {
            kind,
            summary,
            details: Vec::new(),
            command: None,
            fix: None,
            is_fixed_by_command: false,
            cause: None,
        }))
    }

    /// Adds a block of text. It is not indented, so that editors still link `file:line`.
    #[doc(hidden)]
    pub fn detail(mut self, text: impl AsRef<str>) -> Self {
        let text = text.as_ref().trim_end();
        if !text.is_empty() {
            self.0.details.push(masked(text));
        }
        self
    }

    #[doc(hidden)]
    pub fn list<T: fmt::Display>(self, title: &str, items: impl IntoIterator<Item = T>) -> Self {
        let mut lines = String::new();
        for item in items {
            lines += &format!("\n  - {item}");
        }
        if lines.is_empty() { self } else { self.detail(format!("{title}:{lines}")) }
    }

    #[doc(hidden)]
    pub fn command(mut self, command_line: impl Into<String>) -> Self {
        self.0.command = Some(masked(&command_line.into()));
        self
    }

    #[doc(hidden)]
    pub fn fix(mut self, fix: impl Into<String>) -> Self {
        self.0.fix = Some(masked(&fix.into()));
        self.0.is_fixed_by_command = false;
        self
    }

    /// Sets a fix that needs `cargo cudagen`, which the reader may not have installed.
    #[doc(hidden)]
    pub fn fix_by_command(self, fix: impl Into<String>) -> Self {
        let mut error = self.fix(fix);
        error.0.is_fixed_by_command = true;
        error
    }

    #[doc(hidden)]
    pub fn is_fixed_by_command(&self) -> bool {
        self.0.is_fixed_by_command
    }

    /// Adds a further step to the fix.
    #[doc(hidden)]
    pub fn also(mut self, step: &str) -> Self {
        let steps = self.0.fix.take().map_or(step.to_owned(), |fix| format!("{fix}; {step}"));
        self.0.fix = Some(masked(&steps));
        self
    }

    /// The summary with its fix, for a warning of one line.
    #[doc(hidden)]
    pub fn in_one_line(&self) -> String {
        let fix = self.0.fix.as_ref().map(|fix| format!(" ({fix})"));
        format!("{}{}", self.0.summary, fix.unwrap_or_default())
    }

    /// Keeps the underlying error for `source()`. The summary must still quote it, as build scripts print only that.
    #[doc(hidden)]
    pub fn caused_by(mut self, cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        self.0.cause = Some(Cause(Arc::new(cause)));
        self
    }

    /// Changes the kind, for a caller that knows what a general failure means.
    #[doc(hidden)]
    pub fn of_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Says where the failure happened, in front of the first line.
    #[doc(hidden)]
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.summary = masked(&format!("{place}: {}", self.0.summary));
        self
    }

    #[doc(hidden)]
    pub fn summary(&self) -> &str {
        &self.0.summary
    }

    /// The details, the failed command and the fix, for a report that lays them out itself.
    #[doc(hidden)]
    pub fn parts(&self) -> (&[String], Option<&str>, Option<&str>) {
        (&self.0.details, self.0.command.as_deref(), self.0.fix.as_deref())
    }

    /// All the values, or one error that reports each distinct failure.
    #[doc(hidden)]
    pub fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        let mut errors = Vec::<Self>::new();
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) if errors.iter().any(|earlier| earlier.repeats(&error)) => {}
                Err(error) => errors.push(error),
            }
        }
        match &errors[..] {
            [] => Ok(values),
            [only] => Err(only.clone()),
            [first, ..] => {
                let mut all = Self::new(first.kind(), format!("{} steps failed\n", errors.len()));
                all.0.is_fixed_by_command = errors.iter().any(Self::is_fixed_by_command);
                Err(all.detail(Self::report_together(&errors)).caused_by(first.clone()))
            }
        }
    }

    /// The errors' texts, in which a compiler's complaint about a header stands once, however many sources include it.
    fn report_together(errors: &[Self]) -> String {
        let mut shown = BTreeSet::new();
        let mut texts = Vec::new();
        for error in errors {
            let mut shortened = error.clone();
            if error.kind() == ErrorKind::Compile {
                let paragraphs = Vec::from_iter(error.0.details.iter().flat_map(|block| block.split("\n\n")));
                let mut new = Vec::from_iter(paragraphs.iter().copied().filter(|text| !shown.contains(text)));
                if new.len() < paragraphs.len() {
                    new.insert(0, "(messages that are shown above are left out)");
                    shortened.0.details = vec![new.join("\n\n")];
                }
                shown.extend(paragraphs);
            }
            texts.push(shortened.to_string());
        }
        texts.join("\n\n")
    }

    fn repeats(&self, other: &Self) -> bool {
        let this = &self.0;
        let other = &other.0;
        (&this.summary, &this.details, &this.command) == (&other.summary, &other.details, &other.command)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Report { summary, details, command, fix, .. } = &*self.0;
        f.write_str(summary)?;
        for block in details {
            write!(f, "\n{block}")?;
        }
        if let Some(command) = command {
            write!(f, "\ncommand: {command}")?;
        }
        if let Some(fix) = fix {
            write!(f, "\nfix: {fix}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.0.cause.as_ref()?.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::error::Error as _;
    use std::io;

    #[test]
    fn the_text_has_its_parts_in_order_and_ends_with_the_fix() {
        let error = Error::new(ErrorKind::Compile, "it failed").fix("mend it").command("cc a.c").list("tried", ["a"]);
        let expected = "k.cu: it failed\ntried:\n  - a\ncommand: cc a.c\nfix: mend it";
        assert_eq!(format!("{:?}", error.within("k.cu")), expected);
    }

    #[test]
    fn the_source_is_the_original_error() {
        let error = crate::files::read("/no/such/file".as_ref()).unwrap_err().clone();
        assert_eq!(error.kind(), ErrorKind::Io);
        assert_eq!(error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::NotFound);
        assert!(Error::new(ErrorKind::Config, "no cause").source().is_none());
    }

    #[test]
    fn gathered_failures_are_told_once_each_and_have_the_first_kind() {
        let first = Error::new(ErrorKind::Budget, "one");
        let second = Error::new(ErrorKind::Link, "two");
        let all = Error::gather([Ok(()), Err(first.clone()), Err(second), Err(first)]).unwrap_err();
        assert_eq!((all.kind(), all.to_string().as_str()), (ErrorKind::Budget, "2 steps failed\n\none\n\ntwo"));
    }

    #[test]
    fn the_need_for_the_command_stays_with_its_fix() {
        let error = Error::new(ErrorKind::Input, "one").fix_by_command("run it").also("or wait").within("k.cu");
        let other = Error::new(ErrorKind::Link, "two");
        assert!(Error::gather::<()>([Err(other), Err(error.clone())]).unwrap_err().is_fixed_by_command());
        assert!(error.is_fixed_by_command() && !error.fix("do without").is_fixed_by_command());
    }

    /// rustdoc's snapshot of the API leaves out the automatic traits, so they are held here.
    const _: fn() = || {
        fn has_released_traits<T: Clone + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
        has_released_traits::<Error>();
    };
}
