//! The one error type: what failed, what was tried, and the fix.

use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build could not go on, and how to fix it.
///
/// `Debug` prints the same text as `Display`, so a build script can return it from `main`.
#[derive(Clone)]
pub struct Error(Box<Message>);

#[derive(Clone)]
struct Message {
    what: String,
    details: Vec<String>,
    fix: Option<String>,
    is_final: bool,
    lacks_toolkit: bool,
}

impl Error {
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
        self.0.lacks_toolkit
    }

    pub(crate) fn for_lack_of_toolkit(mut self) -> Self {
        self.0.lacks_toolkit = true;
        self
    }

    pub(crate) fn new(what: impl Into<String>) -> Self {
        Self(Box::new(Message {
            what: what.into(),
            details: Vec::new(),
            fix: None,
            is_final: false,
            lacks_toolkit: false,
        }))
    }

    /// Adds a block of text. It is not indented, so that editors still link `file:line`.
    pub(crate) fn detail(mut self, text: impl AsRef<str>) -> Self {
        let text = text.as_ref().trim_end();
        if !text.is_empty() {
            self.0.details.push(text.to_owned());
        }
        self
    }

    pub(crate) fn list<T: fmt::Display>(self, title: &str, items: impl IntoIterator<Item = T>) -> Self {
        let lines: String = items.into_iter().map(|item| format!("\n  - {item}")).collect();
        if lines.is_empty() { self } else { self.detail(format!("{title}:{lines}")) }
    }

    pub(crate) fn fix(mut self, fix: impl Into<String>) -> Self {
        self.0.fix = Some(fix.into());
        self
    }

    /// Says where the failure happened, in front of the first line.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.what = format!("{place}: {}", self.0.what);
        self
    }

    /// Says that trying another way would only take as long to fail alike.
    pub(crate) fn finally(mut self) -> Self {
        self.0.is_final = true;
        self
    }

    pub(crate) fn is_final(&self) -> bool {
        self.0.is_final
    }

    pub(crate) fn summary(&self) -> &str {
        &self.0.what
    }

    /// The details and the fix.
    #[cfg(feature = "cli")]
    pub(crate) fn parts(&self) -> (&[String], Option<&str>) {
        (&self.0.details, self.0.fix.as_deref())
    }

    /// All values, or one error that reports every failure.
    pub(crate) fn gather<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
        let (mut values, mut errors) = (Vec::new(), Vec::<String>::new());
        let mut first = None;
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => {
                    let text = error.to_string();
                    if !errors.contains(&text) {
                        errors.push(text);
                    }
                    first.get_or_insert(error);
                }
            }
        }
        match first {
            None => Ok(values),
            Some(only) if errors.len() == 1 => Err(only),
            Some(_) => Err(Self::new(format!("{} steps failed\n", errors.len())).detail(errors.join("\n\n"))),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.what)?;
        for detail in &self.0.details {
            write!(f, "\n{detail}")?;
        }
        match &self.0.fix {
            Some(fix) => write!(f, "\nfix: {fix}"),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// The candidate that `word` is most likely a misspelling of.
pub(crate) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score >= 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

pub(crate) fn join<T: fmt::Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
