//! Finds the macros whose `@requires` can be given to each kernel that they make.
//!
//! The compiler says only in which line a kernel came about. So a macro counts only if each of its uses starts a line.

use super::lines::{self, Line};

fn words(code: &str) -> impl Iterator<Item = &str> {
    code.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// The name that a line of code starts with.
pub(super) fn called_in(line: &Line) -> &str {
    words(&line.code).next().unwrap_or_default()
}

/// The head of a `#define`.
pub(super) struct Definition<'a> {
    pub name: &'a str,
    parameters: &'a str,
}

impl<'a> Definition<'a> {
    pub fn of(line: &'a Line) -> Option<Self> {
        let rest = line.directive()?.strip_prefix("define")?.trim_start();
        let name = words(rest).next()?;
        let parameters = match rest[name.len()..].strip_prefix('(') {
            Some(list) => list.split_once(')')?.0,
            None => "",
        };
        Some(Self { name, parameters })
    }

    /// Whether a condition names a parameter, which means something else in each use.
    pub fn has_parameter_in(&self, condition: &str) -> bool {
        words(self.parameters).any(|parameter| !parameter.is_empty() && words(condition).any(|word| word == parameter))
    }
}

/// Whether these files define the macro once, and use it only at the start of a line and outside other macros.
pub(super) fn is_used_plainly(name: &str, texts: impl Iterator<Item = String>) -> bool {
    let mut definitions = 0;
    for text in texts.filter(|text| text.contains(name)) {
        let mut is_continued = false;
        for line in lines::split(&text) {
            let is_definition = !is_continued && Definition::of(&line).is_some_and(|one| one.name == name);
            let only_asks = line.directive().is_some_and(|text| text.starts_with("undef") || text.starts_with("if"));
            let is_plain = is_definition || only_asks || !is_continued && called_in(&line) == name;
            if words(&line.code).filter(|word| *word == name).count() > usize::from(is_plain) {
                return false;
            }
            definitions += usize::from(is_definition);
            is_continued = line.code.ends_with('\\');
        }
    }
    definitions == 1
}
