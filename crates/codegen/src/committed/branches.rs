//! Which branches of a header's `#if`s were taken. One text may declare other things for another toolkit or platform.

use cudagen_cpp::depfile::windows_spelling;
use cudagen_cpp::marker::Marker;
use std::collections::{BTreeMap, BTreeSet};

/// Headers spell these for each compiler, and they change no declaration.
const DECORATIONS: &[&str] =
    &["__attribute", "__declspec", "__pragma", "_Pragma", "extern", "inline", "restrict", "__cdecl"];

/// The numbers of each file's lines that left something in preprocessed text, which must have kept its `#define`s.
pub(super) fn surviving_lines(preprocessed: &str) -> BTreeMap<&str, BTreeSet<usize>> {
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    let mut file = "";
    let mut number = 0;
    let mut first_spellings = BTreeMap::new();
    for line in preprocessed.lines().map(|line| line.trim_start_matches(['\u{feff}', ' ', '\t'])) {
        if let Some(marker) = Marker::parse(line) {
            file = match marker.file {
                Some(name) if marker.is_line_directive => first_spellings.entry(windows_spelling(name)).or_insert(name),
                name => name.unwrap_or(file),
            };
            number = marker.number as usize;
            continue;
        }
        let counts = match line.trim().strip_prefix('#') {
            Some(directive) => {
                let has_value = directive.starts_with("define") && directive.split_whitespace().count() > 2;
                has_value && !DECORATIONS.iter().any(|word| directive.contains(word))
            }
            None => !line.trim().is_empty(),
        };
        if counts {
            all.entry(file).or_default().insert(number);
        }
        number += 1;
    }
    all
}

/// The stretches between a file's conditional directives that hold any of these lines, by number.
pub(super) fn taken(text: &str, surviving: &BTreeSet<usize>) -> BTreeSet<usize> {
    let mut stretch = 0;
    let mut taken = BTreeSet::new();
    for (index, line) in text.lines().enumerate() {
        let directive = line.trim_start().strip_prefix('#').unwrap_or_default().trim_start();
        stretch += usize::from(["if", "el", "endif"].iter().any(|start| directive.starts_with(start)));
        taken.extend(surviving.contains(&(index + 1)).then_some(stretch));
    }
    taken
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn msvc_and_gcc_agree_on_the_lines_that_survive() {
        let of_gcc = "# 1 \"C:/h.h\" 1\nint a;\n# 7 \"C:/h.h\"\nint b;\n# 20 \"C:/h.h\"\n#define N 1\n";
        let of_msvc =
            "#line 1 \"C:/h.h\"\r\nint a;\r\n  #line 7 \"c:\\\\H.h\"\r\nint b;\r\n#line 20\r\n#define N 1\r\n";
        assert_eq!(surviving_lines(of_gcc), [("C:/h.h", [1, 7, 20].into())].into());
        assert_eq!(surviving_lines(of_msvc), surviving_lines(of_gcc));
    }
}
