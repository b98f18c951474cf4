//! Reads the make rules that compilers write to list what they included.

use super::marker::{Marker, marked_file};
use cudagen_base::collections::Collect;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The same list from preprocessed text, because nvcc writes no rule with `-E`. `None` if a name cannot be read back.
pub fn from_line_markers(text: &str, root: &Path) -> Option<Vec<PathBuf>> {
    if text.trim_start_matches('\u{feff}').trim_ascii_start().starts_with("#line") {
        return from_markers_of_msvc(text, root);
    }
    let starts = std::iter::once(0).chain(cudagen_base::search::matches(text, "\n# 1 ").map(|end| end + 1));
    let markers = starts.filter_map(|at| Marker::parse(text[at..].split('\n').next()?));
    // No `#line` of a source can make a marker say that a file is entered.
    let entered = markers.filter(|marker| marker.number == 1 && marker.is_entry).filter_map(|marker| marker.file);
    let files: BTreeSet<_> = entered.filter(|file| !file.starts_with('<')).into_set();
    let paths = files.into_iter().map(unescaped);
    paths.map(|path| root.join(&path).is_file().then_some(path)).collect()
}

/// MSVC's markers have no flags, so a source's own `#line` is told apart only by naming no file.
fn from_markers_of_msvc(text: &str, root: &Path) -> Option<Vec<PathBuf>> {
    let mut seen = BTreeSet::new();
    let mut paths = Vec::new();
    for file in text.lines().filter_map(|line| marked_file(line.trim_start_matches(['\u{feff}', ' ', '\t']))) {
        // The first marker names the source itself.
        if seen.insert(windows_spelling(file)) && seen.len() > 1 {
            paths.push(on_this_system(unescaped(file)));
        }
    }
    // These stand for a character that the code page lacks, and no file on Windows has them in its name.
    if seen.iter().any(|name| name.trim_start_matches("//?/").contains(['?', '\u{fffd}'])) {
        return None;
    }
    paths.retain(|path| root.join(path).is_file());
    paths.sort();
    Some(paths)
}

/// On Windows, a tool may have been given a file by its 8.3 name.
fn on_this_system(path: PathBuf) -> PathBuf {
    if cfg!(windows) { cudagen_base::files::tidy(&path) } else { path }
}

fn unescaped(file: &str) -> PathBuf {
    file.replace(r"\\", "\\").replace("\\\"", "\"").into()
}

/// One spelling for the several that MSVC's markers use for a file, which differ in letter case and in separators.
pub fn windows_spelling(file: &str) -> String {
    file.replace(r"\\", "/").replace('\\', "/").to_lowercase()
}

/// The prerequisites of every rule.
pub fn parse(text: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for rule in text.replace("\\\r\n", " ").replace("\\\n", " ").lines() {
        // A drive letter's colon is never followed by a space.
        let Some((_, list)) = rule.split_once(": ") else { continue };
        let mut word = String::new();
        let mut characters = list.chars().chain([' ']).peekable();
        while let Some(character) = characters.next() {
            match (character, characters.peek()) {
                ('\\', Some(' ' | '#' | ':')) | ('$', Some('$')) => word.extend(characters.next()),
                (' ' | '\t', _) if word.is_empty() => {}
                (' ' | '\t', _) => paths.push(on_this_system(std::mem::take(&mut word).into())),
                _ => word.push(character),
            }
        }
    }
    paths
}

/// A file's name as Make reads it.
pub fn quoted(name: &str) -> String {
    name.replace(' ', r"\ ").replace('#', r"\#").replace('$', "$$")
}

pub fn rule<'a>(target: &Path, read: impl Iterator<Item = &'a PathBuf>) -> String {
    let escaped = |path: &Path| quoted(&cudagen_base::files::with_slashes(path));
    read.fold(escaped(target) + ":", |rule, path| format!("{rule} \\\n  {}", escaped(path))) + "\n"
}

#[cfg(test)]
mod tests {
    #[test]
    fn markers_of_msvc_name_each_header_once_and_not_the_source() {
        let text = "#line 1 \"build.rs\"\r\n#line 1 \"src/lib.rs\"\r\n  #line 1 \"Cargo.toml\"\r\n\
                    #line 9 \"SRC\\\\lib.rs\"\r\n#line 1 \"grammar.y\"\r\n#line 2 \"build.rs\"\r\n";
        let read = super::from_line_markers(text, env!("CARGO_MANIFEST_DIR").as_ref()).unwrap();
        assert_eq!(read, ["Cargo.toml", "src/lib.rs"].map(std::path::PathBuf::from));
    }

    #[test]
    fn escapes_continuations_and_windows_paths() {
        let text = "C:/o\\ ut/a.o : a\\ b/k.cu \\\n    C:\\inc\\h.h \\\r\n a$$b/\\#.h a#b/中.h\n\nh.h:\n";
        assert_eq!(
            super::parse(text),
            ["a b/k.cu", "C:\\inc\\h.h", "a$b/#.h", "a#b/中.h"].map(std::path::PathBuf::from)
        );
    }
}
