//! Reads the line markers of preprocessed text: `# 12 "k.cu" 1 3` from gcc and clang, and `#line 12 "k.cu"` from MSVC.
//!
//! Build scripts are compiled without optimisation and this sees every line of megabytes, hence the plain loops.

/// `Text` is `[u8]` for text that need not be UTF-8.
#[derive(Debug, PartialEq)]
pub struct Marker<'a, Text: ?Sized = str> {
    /// The number of the line that follows.
    pub number: u64,
    /// The text between the quotes, with its escapes. A marker without a file stays in the current one.
    pub file: Option<&'a Text>,
    /// Where `file` starts in the line.
    pub file_start: usize,
    /// Whether an `#include` enters the file here.
    pub is_entry: bool,
    /// Whether the text comes back to the file here, after an `#include`.
    pub is_return: bool,
    /// Whether the compiler treats what follows as a system header.
    pub is_system: bool,
    /// Whether it is spelled `#line`. That form has no flags.
    pub is_line_directive: bool,
}

/// The file that a line names, if it is a marker.
pub fn marked_file(line: &str) -> Option<&str> {
    Marker::parse(line)?.file
}

impl<'a> Marker<'a> {
    /// `line` is one line, with or without its ending. Its `#` must be its first character.
    pub fn parse(line: &'a str) -> Option<Self> {
        let bytes @ [b'#', ..] = line.as_bytes() else { return None };
        let Marker { number, file, file_start, is_entry, is_return, is_system, is_line_directive } =
            Marker::parse_bytes(bytes)?;
        let file = file.map(|file| &line[file_start..file_start + file.len()]);
        Some(Self { number, file, file_start, is_entry, is_return, is_system, is_line_directive })
    }
}

impl<'a> Marker<'a, [u8]> {
    pub fn parse_bytes(line: &'a [u8]) -> Option<Self> {
        let [b'#', rest @ ..] = line else { return None };
        let mut rest = without_blanks(rest);
        let mut is_line_directive = false;
        if let [b'l', b'i', b'n', b'e', b' ' | b'\t', after @ ..] = rest {
            is_line_directive = true;
            rest = without_blanks(after);
        }
        let [b'0'..=b'9', ..] = rest else { return None };
        let mut number = 0u64;
        while let [digit @ b'0'..=b'9', after @ ..] = rest {
            number = number.saturating_mul(10).saturating_add((*digit - b'0') as u64);
            rest = after;
        }
        let ([] | [b' ' | b'\t' | b'\r' | b'\n' | b'"', ..]) = rest else { return None };

        let bare = Self {
            number,
            file: None,
            file_start: 0,
            is_entry: false,
            is_return: false,
            is_system: false,
            is_line_directive,
        };
        let [b'"', quoted @ ..] = without_blanks(rest) else { return Some(bare) };
        // A name may hold escaped quotes, so its end is looked for from behind the flags.
        let mut name = quoted;
        let mut is_system = false;
        while let [before @ .., last] = name {
            name = before;
            if *last == b'"' {
                let is_entry = matches!(&quoted[name.len()..], [b'"', b' ', b'1', ..]);
                return Some(Self {
                    file: Some(name),
                    file_start: line.len() - quoted.len(),
                    is_entry,
                    is_return: matches!(&quoted[name.len()..], [b'"', b' ', b'2', ..]),
                    is_system,
                    ..bare
                });
            }
            is_system |= *last == b'3';
        }
        Some(bare)
    }
}

fn without_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_marker_gives_its_number_its_file_and_its_flags() {
        let entry = Marker::parse("# 1 \"/usr/a\\\"3.h\" 1 3 4\n").unwrap();
        assert_eq!((entry.number, entry.file, entry.file_start), (1, Some("/usr/a\\\"3.h"), 5));
        assert!(entry.is_entry && entry.is_system && !entry.is_line_directive);

        let back = Marker::parse("# 700000031 \"é 1 3.cu\" 2").unwrap();
        assert_eq!((back.number, back.file), (700_000_031, Some("é 1 3.cu")));
        assert!(!back.is_entry && !back.is_system);

        let of_msvc = Marker::parse("#line 9 \"C:\\\\k.cu\"\r").unwrap();
        assert_eq!((of_msvc.number, of_msvc.file, of_msvc.is_line_directive), (9, Some("C:\\\\k.cu"), true));
        assert_eq!(Marker::parse_bytes(b"# 2 \"\xff\"").unwrap().file, Some(&b"\xff"[..]));
    }

    #[test]
    fn the_file_may_be_left_out() {
        for line in ["# 13", "# 13\n", "# \tline\t13 NAME", "# 13 \"open"] {
            assert_eq!(Marker::parse(line).map(|marker| (marker.number, marker.file)), Some((13, None)), "{line}");
        }
    }

    #[test]
    fn other_lines_are_no_markers() {
        for line in ["", "#", "# \"x\"", "#pragma unroll 2", "#line N", "#line1", "# 1x", "a # 1 \"k.cu\""] {
            assert_eq!(Marker::parse(line), None, "{line}");
        }
    }
}
