//! Splits preprocessed C or C++ into tokens.
//!
//! Build scripts are compiled without optimisation and this sees megabytes, hence the plain loops.

use super::marker::marked_file;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Word,
    Number,
    /// A string or a character.
    Literal,
    Punctuation,
    /// A whole line that starts with `#`: a line marker or a pragma.
    Directive,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    pub fn marked_file(&self) -> Option<&'a str> {
        marked_file(self.text)
    }
}

#[macro_export]
macro_rules! word_byte_pattern {
    () => { b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80.. };
}

pub use word_byte_pattern as word_byte;

pub fn split(text: &str) -> Vec<Token<'_>> {
    let bytes = text.as_bytes();
    let length = text.len();
    let mut tokens = Vec::with_capacity(length / 5);
    let mut at = 0;
    while at < length {
        let start = at;
        at += 1;
        let kind = match bytes[start] {
            b' ' | b'\n' | b'\t' | b'\r' | 0x0b | 0x0c => continue,
            b'#' => {
                at = end_of(text, at, "\n", 0);
                Kind::Directive
            }
            b'/' if at < length && matches!(bytes[at], b'/' | b'*') => {
                at = if bytes[at] == b'/' { end_of(text, at, "\n", 0) } else { end_of(text, at + 1, "*/", 2) };
                continue;
            }
            b'"' | b'\'' => {
                at = end_of_quoted(bytes, start);
                Kind::Literal
            }
            b'0'..=b'9' => {
                while at < length && continues_number(bytes[at - 1], bytes[at]) {
                    at += 1;
                }
                Kind::Number
            }
            b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'$' | 0x80.. => {
                while at < length && matches!(bytes[at], word_byte!()) {
                    at += 1;
                }
                if at < length && bytes[at] == b'"' && matches!(&text[start..at], "R" | "LR" | "uR" | "UR" | "u8R") {
                    let open = end_of(text, at, "(", 0);
                    let close = format!("){}\"", &text[at + 1..open]);
                    at = end_of(text, open, &close, close.len());
                    Kind::Literal
                } else {
                    Kind::Word
                }
            }
            first => {
                let second = if at < length { bytes[at] } else { 0 };
                match (first, second) {
                    (b':', b':') | (b'-', b'>') | (b'<', b'<') | (b'=' | b'!' | b'<' | b'>', b'=') => at += 1,
                    _ => {}
                }
                Kind::Punctuation
            }
        };
        tokens.push(Token { kind, text: &text[start..at], start });
    }
    tokens
}

fn end_of(text: &str, from: usize, closer: &str, taken: usize) -> usize {
    text[from..].find(closer).map_or(text.len(), |offset| from + offset + taken)
}

/// Where the string or the character that starts at `start` ends.
pub fn end_of_quoted(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while at < bytes.len() && bytes[at] != bytes[start] && bytes[at] != b'\n' {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    bytes.len().min(at + 1)
}

fn continues_number(previous: u8, byte: u8) -> bool {
    matches!(byte, word_byte!() | b'.' | b'\'') || matches!((previous, byte), (b'e' | b'E' | b'p' | b'P', b'+' | b'-'))
}

/// The index of the bracket that closes the one at `open`.
pub fn closing(tokens: &[Token], open: usize) -> Option<usize> {
    let mut depth = 0usize;
    let mut at = open;
    while at < tokens.len() {
        if matches!(tokens[at].kind, Kind::Punctuation) {
            match tokens[at].text.as_bytes()[0] {
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' if depth <= 1 => return Some(at),
                b')' | b']' | b'}' => depth -= 1,
                _ => {}
            }
        }
        at += 1;
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn brackets_in_literals_and_comments_are_not_tokens() {
        let text = "# 3 \"a b.cu\" 2\nf(\"}\\\"\", '{', R\"x()\"})x\" /* { */ 1'0e+3f) a::é // }\n\"open";
        let tokens = super::split(text);
        let texts: Vec<_> = tokens[1..].iter().map(|token| token.text).collect();
        assert_eq!(
            texts,
            ["f", "(", "\"}\\\"\"", ",", "'{'", ",", "R\"x()\"})x\"", "1'0e+3f", ")", "a", "::", "é", "\"open"]
        );
        assert_eq!((tokens[0].marked_file(), super::closing(&tokens, 2)), (Some("a b.cu"), Some(9)));
    }
}
