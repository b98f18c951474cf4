//! Reads CMake's trace, which has a line of JSON for each command that ran, with its variables expanded.

use cudagen_base::{json, search};
use std::path::PathBuf;

/// One line of the trace, not parsed yet. A small project's trace has 30,000, of which few matter.
#[derive(Clone, Copy)]
pub(crate) struct Line<'a> {
    pub text: &'a str,
    /// The command's name, in the letter case of the source.
    pub command: &'a str,
    /// The file's path as a string of JSON.
    pub quoted_file: &'a str,
}

/// One command that ran.
pub(crate) struct Call {
    pub command: String,
    pub arguments: Vec<String>,
    pub file: PathBuf,
    pub line: usize,
    /// Whether it ran outside any function, macro or included file.
    pub is_outermost: bool,
}

/// Each line after the one that gives the format's version. A line of an unknown shape is `None`.
pub fn lines(trace: &str) -> impl Iterator<Item = Option<Line<'_>>> {
    let mut start = 0;
    let split = move |end: usize| {
        let text = &trace[start..end];
        start = end + 1;
        text
    };
    search::matches(trace, "\n").map(split).filter(|text| !text.starts_with("{\"version\"")).map(Line::new)
}

/// The text between the first `start` and the next `end`.
fn between<'a>(text: &'a str, start: &str, end: &str) -> Option<&'a str> {
    let rest = &text[search::find(text.as_bytes(), start)? + start.len()..];
    Some(&rest[..search::find(rest.as_bytes(), end)?])
}

impl<'a> Line<'a> {
    /// A quote inside a string is escaped, so an argument cannot look like one of these keys.
    fn new(text: &'a str) -> Option<Self> {
        let command = between(text, ",\"cmd\":\"", "\"")?;
        Some(Self { text, command, quoted_file: between(text, ",\"file\":", ",\"frame\":")? })
    }

    pub fn file(&self) -> Option<PathBuf> {
        Some(jzon::parse(self.quoted_file).ok()?.as_str()?.into())
    }

    /// The variable that a `set` or an `unset` names, or that a `list` or a `string` names after its operation.
    pub fn variable(&self) -> &'a str {
        let names_it_first = self.command.eq_ignore_ascii_case("set") || self.command.eq_ignore_ascii_case("unset");
        between(self.text, if names_it_first { "[\"" } else { "\",\"" }, "\"").unwrap_or_default()
    }

    pub fn has(&self, text: &str) -> bool {
        search::contains(self.text, text)
    }

    pub fn call(&self) -> Option<Call> {
        let value = jzon::parse(self.text).ok()?;
        Some(Call {
            command: self.command.to_lowercase(),
            arguments: json::texts(&value["args"])?,
            file: value["file"].as_str()?.into(),
            // A deferred call has no line.
            line: value["line"].as_usize().unwrap_or_default(),
            is_outermost: value["frame"] == 1,
        })
    }
}

impl Call {
    /// The arguments with their lists taken apart.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.arguments.iter().flat_map(|argument| argument.split(';')).filter(|word| !word.is_empty())
    }

    /// An argument by its position, or an empty text.
    pub fn argument(&self, index: usize) -> &str {
        self.arguments.get(index).map_or("", String::as_str)
    }

    pub fn has(&self, keyword: &str) -> bool {
        self.words().any(|word| word == keyword)
    }

    /// The words that follow one of these keywords.
    pub fn after<'a>(&'a self, keywords: &'a [&str]) -> impl Iterator<Item = &'a str> {
        self.words().zip(self.words().skip(1)).filter(|(word, _)| keywords.contains(word)).map(|(_, next)| next)
    }

    /// The patterns of a `file(GLOB)` or a `file(GLOB_RECURSE)`.
    pub fn glob_patterns(&self) -> Vec<&str> {
        let mut patterns = Vec::new();
        let mut words = self.words().skip(2);
        while let Some(word) = words.next() {
            match word {
                "RELATIVE" | "LIST_DIRECTORIES" => _ = words.next(),
                "CONFIGURE_DEPENDS" | "FOLLOW_SYMLINKS" => {}
                _ => patterns.push(word),
            }
        }
        patterns
    }
}
