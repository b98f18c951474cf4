//! The project's own part of preprocessed text. The rest, from the compilers' headers, is too large to read each time.

use super::marker::{Marker, marked_file};
use super::outline;
use super::tokens::{self, Kind, Token};
use cudagen_base::search;
use std::collections::HashMap;
use std::ops::Range;

/// The size of the project's own code.
pub fn size(text: &str, is_system: impl Fn(&str) -> bool) -> u64 {
    runs(text, &is_system).into_iter().filter(|run| !run.is_system).map(|run| run.range.len() as u64).sum()
}

/// A hash of the text without the bodies of the project's functions, as far as no declaration can depend on them.
pub fn outline_hash(text: &str, is_system: impl Fn(&str) -> bool) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    let mut next = 0;
    let tokens = tokens(text, is_system, |_| false, &mut hasher);
    let functions = outline::functions(&tokens);
    for body in functions.iter().filter(|function| !function.evaluated).filter_map(|function| function.body.clone()) {
        feed(&mut hasher, &tokens[next..body.start]);
        next = body.end;
    }
    feed(&mut hasher, &tokens[next..]);
    hasher.finalize().into()
}

/// The tokens of the project's own code, and of the other stretches that are `wanted`. The rest goes into `skipped`.
pub fn tokens<'a>(
    text: &'a str,
    is_system: impl Fn(&str) -> bool,
    wanted: impl Fn(&str) -> bool,
    skipped: &mut blake3::Hasher,
) -> Vec<Token<'a>> {
    let mut all = Vec::new();
    for Run { range, is_system } in runs(text, &is_system) {
        let run = &text[range.clone()];
        if is_system && !wanted(run) {
            skipped.update(run.as_bytes());
        } else {
            all.extend(tokens::split(run).into_iter().map(|token| Token { start: token.start + range.start, ..token }));
        }
    }
    all
}

/// A stretch of the text that comes from the compilers' own headers, or one between two of those.
struct Run {
    range: Range<usize>,
    is_system: bool,
}

fn runs(text: &str, is_system: &dyn Fn(&str) -> bool) -> Vec<Run> {
    let mut runs = Vec::new();
    let mut verdicts = HashMap::new();
    let mut open = Run { range: 0..text.len(), is_system: false };
    for at in std::iter::once(0).chain(search::matches(text, "\n# ").map(|end| end + 1)) {
        if let Some(file) = text[at..].split('\n').next().and_then(marked_file)
            && *verdicts.entry(file).or_insert_with(|| is_system(file)) != open.is_system
        {
            runs.push(Run { range: open.range.start..at, is_system: open.is_system });
            open = Run { range: at..text.len(), is_system: !open.is_system };
        }
    }
    runs.push(open);
    runs
}

/// Hashes tokens, without the line markers among them.
pub(crate) fn feed(hasher: &mut blake3::Hasher, tokens: &[Token]) {
    let mut text = String::new();
    let mut last: Option<&Token> = None;
    for token in tokens {
        if !matches!(token.kind, Kind::Directive) || Marker::parse(token.text).is_none() {
            if !last.is_some_and(|last| last.end() == token.start && may_be_one(last, token)) {
                text.push(' ');
            }
            text.push_str(token.text);
            last = Some(token);
        }
    }
    hasher.update(&text.len().to_le_bytes()).update(text.as_bytes());
}

/// Whether the compiler may read two of our tokens as one of its own where they touch, as in `++` or `L"text"`.
fn may_be_one(first: &Token, second: &Token) -> bool {
    let is_operator = |token: &Token| !matches!(token.text.as_bytes(), b"(" | b")" | b"{" | b"}" | b";" | b",");
    match (first.kind, second.kind) {
        (Kind::Punctuation, Kind::Punctuation) => is_operator(first) && is_operator(second),
        (Kind::Word, Kind::Literal) | (Kind::Literal, Kind::Word) => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn spaces_count_where_they_divide_an_operator() {
        let hash =
            |code: &str| crate::kernels::analyse(&format!("int f() {{ return {code}; }}"), |_| false).declarations;
        for (one, other) in [("i++ + j", "i + ++j"), ("a & &b", "a && b"), ("a - -b", "a-- b"), ("L\"a\"", "L \"a\"")] {
            assert_ne!(hash(one), hash(other));
        }
        assert_eq!(hash("g(a+b,-c)"), hash("g( a + b , - c )"));
    }

    #[test]
    fn the_outline_leaves_out_only_plain_bodies_and_line_numbers() {
        let text = "# 1 \"/usr/s.h\"\nint s = 10;\n# 11 \"k.cu\"\nvoid f(int = 12) { 13; }\nconstexpr int g() { return 14; }\n";
        let hash = |text: &str| super::outline_hash(text, |file| file.starts_with("/usr"));
        assert_eq!(
            ["10", "11", "12", "13", "14"].map(|number| hash(&text.replace(number, "99")) == hash(text)),
            [false, true, false, true, false]
        );
    }
}
