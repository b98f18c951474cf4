//! Macros as values, and what the text of a file says about them.

use cudagen_base::collections::Collect;
use cudagen_base::files;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// Each macro's name, with what follows the name in its `#define`. `None` stands for an `#undef`.
pub(super) type Macros = BTreeMap<String, Option<String>>;

/// The `#define` and `#undef` lines that set these macros.
pub(super) fn directives(macros: &Macros) -> String {
    let line = |(name, rest): (&String, &Option<String>)| match rest {
        Some(rest) => format!("#undef {name}\n#define {name}{rest}\n"),
        None => format!("#undef {name}\n"),
    };
    macros.iter().map(line).collect()
}

/// Keeps the macros that `is_wanted` picks, and those that their definitions use.
pub(super) fn keep_with_uses(macros: &mut Macros, is_wanted: impl Fn(&String) -> bool) {
    let mut kept = BTreeSet::new();
    let mut waiting = Vec::from_iter(macros.keys().filter(|name| is_wanted(name)).cloned());
    while let Some(name) = waiting.pop() {
        if let Some(rest) = macros.get(&name).filter(|_| kept.insert(name.clone())) {
            waiting.extend(words(rest.as_deref().unwrap_or_default()).map(str::to_owned));
        }
    }
    macros.retain(|name, _| kept.contains(name));
}

/// Whether a macro is a switch by which a header tells the library's own sources from its users, as CMake's
/// `name_EXPORTS` and the `NAME_IMPLEMENTATION` of a single-header library are.
pub(super) fn marks_the_inside(name: &str, rest: Option<&str>) -> bool {
    const MARKS: &[&str] = &["BUILD", "BUILDING", "COMPILATION", "EXPORTS", "IMPL", "IMPLEMENTATION", "INSIDE"];
    let first = name.split('_').next();
    let last = name.rsplit('_').next();
    let has_mark = first == Some("BUILDING") || last.is_some_and(|last| MARKS.contains(&last));
    has_mark && rest.is_some_and(|rest| ["", "1"].contains(&rest.trim()))
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
}

/// Every identifier in these files. A word in a comment can only cause a needless check.
pub(super) fn words_of(paths: &[PathBuf]) -> BTreeSet<String> {
    let texts: Vec<_> = paths.iter().filter_map(|path| files::read_text(path).ok()).collect();
    let distinct: BTreeSet<_> = texts.iter().flat_map(|text| words(text)).into_set();
    distinct.into_iter().map(str::to_owned).into_set()
}

/// The name and the rest of a `#define` or an `#undef` line.
pub(super) fn macro_line(line: &str) -> Option<(&str, Option<&str>)> {
    let directive = line.trim_start().strip_prefix('#')?.trim_start();
    let (rest, is_definition) = directive
        .strip_prefix("define")
        .map(|rest| (rest, true))
        .or(directive.strip_prefix("undef").map(|rest| (rest, false)))?;
    let rest = rest.trim_start();
    let (name, value) = rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
    Some((name, is_definition.then_some(value.trim_end())))
}

pub(super) fn names_set_in(path: &Path) -> Vec<String> {
    files::read_text(path).unwrap_or_default().lines().filter_map(macro_line).map(|(name, _)| name.to_owned()).collect()
}

/// The macros that a file defines, in any branch, as something that starts like a number.
pub(super) fn numbers_defined_in(path: &Path) -> Vec<String> {
    let starts_like_number = |rest: &str| {
        rest.starts_with([' ', '\t'])
            && rest.trim_start_matches([' ', '\t', '(', '-', '~']).starts_with(|c: char| c.is_ascii_digit())
    };
    let text = files::read_text(path).unwrap_or_default();
    let numbers = text.lines().filter_map(macro_line).filter(|(_, rest)| rest.is_some_and(starts_like_number));
    numbers.map(|(name, _)| name.to_owned()).collect()
}
