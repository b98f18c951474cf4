//! Preprocessed text without line numbers, so that moving code up or down changes nothing.
//!
//! The compilers are given this text, so their output cannot depend on what was taken out.

use super::marker::Marker;
use cudagen_base::search;
use std::ops::Range;
use std::path::Path;

/// Lines are numbered from here for the compilers, which makes the numbers easy to find in messages.
const FIRST_LINE: usize = 700_000_000;
/// These builtins put a line number into the code after preprocessing.
const POSITION_BUILTINS: &[&str] = &["LINE", "COLUMN", "source_location"];
/// These put the path from the last line marker there.
const PATH_BUILTINS: &[&str] = &["FILE", "source_location"];

pub struct Canonical {
    /// The text, with no blank lines, and with a line marker only where the file changes.
    pub text: String,
    /// The real number of each of its lines, as four bytes.
    pub lines: Vec<u8>,
}

/// The file that a line comes from.
#[derive(Clone, Copy, Default, PartialEq)]
struct Origin<'a> {
    file: &'a str,
    is_system: bool,
}

/// The canonical form of preprocessed text. Returns `None` if lines matter to the text's meaning.
pub fn of(preprocessed: &str) -> Option<Canonical> {
    if asks_for_its_line(preprocessed) || !raw_strings_over_lines(preprocessed).is_empty() {
        return None;
    }
    let mut canonical = Canonical { text: String::with_capacity(preprocessed.len()), lines: Vec::new() };
    let mut number = 0u32;
    let mut origin = Origin::default();
    let mut written = origin;
    for line in preprocessed.split('\n') {
        match line.as_bytes() {
            [b'#', b' ', ..] => {
                let marker = Marker::parse(line)?;
                number = marker.number.try_into().ok()?;
                origin = Origin { file: marker.file?, is_system: marker.is_system };
                // The first marker tells the compiler which file is the source.
                if canonical.text.is_empty() {
                    written = origin;
                    canonical.push(&format!("# 1 \"{}\"", origin.file), number.max(1));
                }
                continue;
            }
            [] => {}
            [.., b' '] if line.trim_ascii().is_empty() => {}
            _ => {
                if origin != written {
                    written = origin;
                    let flags = if origin.is_system { " 3" } else { "" };
                    canonical.push(&format!("# 1 \"{}\"{flags}", origin.file), number);
                }
                canonical.push(line, number);
            }
        }
        number = number.wrapping_add(1);
    }
    Some(canonical)
}

/// Whether the paths in a text's line markers can reach its code.
pub fn asks_for_its_file(preprocessed: &str) -> bool {
    calls_a_builtin(preprocessed, PATH_BUILTINS)
}

/// Whether the numbers of a text's lines can reach its code.
pub fn asks_for_its_line(preprocessed: &str) -> bool {
    calls_a_builtin(preprocessed, POSITION_BUILTINS)
}

/// Whether code may work with the spelling of a function's name, and so of a type's, other than to print it in an `assert`.
pub fn spells_names(preprocessed: &str) -> bool {
    let is_outside_assert = |at: usize| {
        let line_start = preprocessed[..at].rfind('\n').map_or(0, |end| end + 1);
        // gcc breaks the line wherever the text of a system header's macro resumes.
        let statement = preprocessed[..at].rfind([';', '{']).unwrap_or(0).min(line_start);
        !search::contains(&preprocessed[statement..at], "assert_fail")
    };
    search::matches(preprocessed, "__PRETTY_FUNCTION__").any(is_outside_assert)
        || calls_a_builtin(preprocessed, &["FUNCTION", "source_location"])
}

fn calls_a_builtin(text: &str, names: &[&str]) -> bool {
    names.iter().any(|name| search::contains(text, &format!("__builtin_{name}")))
}

/// The text with the paths in its line markers made relative, where they lie below `base`.
pub fn with_relative_markers(text: &str, base: &Path) -> String {
    let folder = format!("{}/", base.display());
    let mut result = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        match Marker::parse(line) {
            Some(Marker { file: Some(file), file_start, is_line_directive: false, .. })
                if file.starts_with(&folder) =>
            {
                result.push_str(&line[..file_start]);
                result.push_str(&line[file_start + folder.len()..]);
            }
            _ => result.push_str(line),
        }
    }
    result
}

impl Canonical {
    fn push(&mut self, line: &str, number: u32) {
        self.text.push_str(line);
        self.text.push('\n');
        self.lines.extend_from_slice(&number.to_le_bytes());
    }
}

/// The raw strings that go on past the line on which they start.
pub(crate) fn raw_strings_over_lines(text: &str) -> Vec<Range<usize>> {
    let string_at = |at: usize| {
        let line = text[at + 2..].split('\n').next().unwrap_or_default();
        let (delimiter, _) = line.split_once('(')?;
        let close = format!("){delimiter}\"");
        if delimiter.len() > 16 || delimiter.contains([' ', ')']) || line.contains(&close) {
            return None;
        }
        Some(at..search::find(&text.as_bytes()[at..], &close).map_or(text.len(), |end| at + end + close.len()))
    };
    search::matches(text, "R\"").filter_map(string_at).collect()
}

/// Canonical text as the compilers get it, each line numbered by its place in it.
pub fn numbered(text: &str) -> String {
    let mut result = String::with_capacity(text.len() + text.len() / 8);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        match line.as_bytes() {
            [b'#', b' ', b'1', b' ', ..] => result.push_str(&format!("# {}{}", FIRST_LINE + index + 1, &line[3..])),
            _ => result.push_str(line),
        }
    }
    result
}

/// The user's own number for a line of numbered text.
pub fn real_line(number: u64, lines: &[u8]) -> Option<u64> {
    let index = usize::try_from(number).ok()?.checked_sub(FIRST_LINE)?;
    Some(u32::from_le_bytes(*lines.as_chunks().0.get(index)?).into())
}

/// A compiler's message about numbered text, with the user's own line numbers.
pub fn with_real_lines(message: &str, lines: &[u8]) -> String {
    let real = |word: &str| {
        let digits = word.trim_end_matches(|c: char| !c.is_ascii_digit());
        Some(format!("{}{}", real_line(digits.parse().ok()?, lines)?, &word[digits.len()..]))
    };
    message
        .split_inclusive(|c: char| !c.is_ascii_digit())
        .map(|word| real(word).unwrap_or_else(|| word.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moved_lines_give_the_same_text_and_their_own_numbers() {
        let before = of("# 1 \"a.cu\"\n# 1 \"s.h\" 1 3 4\nint s;\n# 2 \"a.cu\" 2\nint a;\nint b;\n").unwrap();
        let after =
            of("# 1 \"a.cu\"\n# 1 \"s.h\" 1 3 4\nint s;\n# 2 \"a.cu\" 2\n\n  \nint a;\n# 40 \"a.cu\"\nint b;\n")
                .unwrap();
        assert_eq!(before.text, after.text);
        assert_eq!(
            numbered(&after.text),
            "# 700000001 \"a.cu\"\n# 700000002 \"s.h\" 3\nint s;\n# 700000004 \"a.cu\"\nint a;\nint b;\n"
        );
        assert_eq!(with_real_lines("a.cu(700000005): #177, line 700000004", &after.lines), "a.cu(40): #177, line 4");
    }

    #[test]
    fn text_whose_lines_matter_is_left_alone() {
        assert!(of("auto s = R\"(a\n\nb)\";\n").is_none() && of("int f(int n = __builtin_LINE());\n").is_none());
        assert!(of("f(\"ERROR\", R\"x(a)x\");\n").is_some());
    }
}
