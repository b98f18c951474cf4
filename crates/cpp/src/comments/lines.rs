//! Parts each line of a file, as the user wrote it, into its code and its comments.

use crate::tokens::{end_of_quoted, word_byte};
use std::ops::Range;

#[derive(Default)]
pub(super) struct Line {
    /// What stands outside comments, without the spaces around it.
    pub code: String,
    pub comments: Vec<Piece>,
}

/// The part of a comment that lies in one line.
pub(super) struct Piece {
    /// The text, without the comment's marks.
    pub text: String,
    pub style: Style,
    /// Whether code stands in front of the comment, in the line where that starts.
    pub follows_code: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Style {
    Plain,
    /// `///`, `//!`, `/**` or `/*!`.
    Doc,
    /// One of those with `<` behind it, which documents what it follows.
    Trailing,
}

impl Line {
    /// What follows the `#`, if this is a directive.
    pub fn directive(&self) -> Option<&str> {
        self.code.strip_prefix('#').map(str::trim_start)
    }
}

pub(super) fn split(text: &str) -> Vec<Line> {
    let text = text.trim_start_matches('\u{feff}');
    let mut lines = Vec::from_iter(text.split('\n').map(|_| Line::default()));
    let mut index = 0;
    let mut copied = 0;
    for comment in comments(text).into_iter().chain(std::iter::once(text.len()..text.len())) {
        for (offset, code) in text[copied..comment.start].split('\n').enumerate() {
            index += usize::from(offset > 0);
            lines[index].code = format!("{} {code}", lines[index].code).trim().to_owned();
        }
        copied = comment.end;
        let follows_code = !lines[index].code.is_empty();
        let Some((style, body)) = without_marks(&text[comment]) else { continue };
        for (offset, piece) in body.split('\n').enumerate() {
            index += usize::from(offset > 0);
            let undecorated = piece.trim_start().strip_prefix('*').filter(|_| offset > 0).unwrap_or(piece);
            let text = undecorated.strip_prefix(' ').unwrap_or(undecorated).trim_end().to_owned();
            lines[index].comments.push(Piece { text, style, follows_code });
        }
    }
    lines
}

fn without_marks(comment: &str) -> Option<(Style, &str)> {
    let (mark, body) = match comment.strip_prefix("/*") {
        Some(rest) => ('*', rest.strip_suffix("*/").unwrap_or(rest).trim_end_matches('*')),
        None => ('/', comment.strip_prefix("//")?),
    };
    // A longer row of the same characters is a ruler.
    Some(match body.strip_prefix([mark, '!']).filter(|rest| !rest.starts_with(['/', '*'])) {
        Some(rest) => rest.strip_prefix('<').map_or((Style::Doc, rest), |rest| (Style::Trailing, rest)),
        None => (Style::Plain, body.trim_start_matches(mark)),
    })
}

/// Where the comments are. Build scripts are compiled without optimisation, hence the plain loop.
fn comments(text: &str) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let past = |from: usize, end: &str| text[from..].find(end).map_or(text.len(), |found| from + found + end.len());
    let mut found = Vec::new();
    let mut at = 0;
    while at < bytes.len() {
        let start = at;
        at += 1;
        match bytes[start..] {
            [b'/', b'*', ..] => {
                at = past(start + 2, "*/");
                found.push(start..at);
            }
            [b'/', b'/', ..] => {
                let mut ends = text[start..].match_indices('\n').map(|(end, _)| start + end);
                at = ends.find(|end| !text[..*end].trim_end_matches('\r').ends_with('\\')).unwrap_or(text.len());
                found.push(start..at);
            }
            [b'"' | b'\'', ..] => at = end_of_quoted(bytes, start),
            [first @ word_byte!(), ..] => {
                let is_number = first.is_ascii_digit();
                while at < bytes.len() && (matches!(bytes[at], word_byte!()) || is_number && bytes[at] == b'\'') {
                    at += 1;
                }
                if matches!(&bytes[start..at], b"R" | b"LR" | b"uR" | b"UR" | b"u8R")
                    && let Some((delimiter, _)) = text[at..].strip_prefix('"').and_then(|rest| rest.split_once('('))
                {
                    at = past(at, &format!("){delimiter}\""));
                }
            }
            _ => {}
        }
    }
    found
}
