//! Splits lowered C into its declarations, with a hash of each and the words that it holds.

use super::tag::{TAG_TEXT, Tag};
use cudagen_cpp::tokens::{self, Kind, word_byte};
use std::collections::{BTreeSet, HashMap};

/// The words whose parentheses hold no declarator.
const SPECIFIERS: &[&str] =
    &["__attribute__", "__declspec", "___device__", "__launch_bounds__", "__asm", "__asm__", "__align__", "_Alignas"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Type,
    Function,
    Kernel,
    Variable { is_read_only: bool },
    Shared,
    Unknown,
}

pub(super) struct Declaration<'a> {
    pub head: &'a str,
    pub has_body: bool,
    /// The hash of its text, in which each invented name is replaced by its place in `words`.
    pub hash: blake3::Hash,
    pub size: u64,
    /// The words that it holds, each once.
    pub words: Vec<usize>,
    pub tag: Option<Tag>,
}

#[derive(Default)]
pub(super) struct Word {
    /// Whether the compiler made it up from a line number or a counter, so that an unrelated edit changes it.
    pub is_invented: bool,
    /// The last declaration that held it, counted from 1, and its place among that one's words.
    last_use: (usize, usize),
    pub declarations: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Declarations<'a> {
    pub ids: HashMap<&'a str, usize>,
    pub words: Vec<Word>,
    pub all: Vec<Declaration<'a>>,
}

fn is_invented(word: &[u8]) -> bool {
    matches!(word, [b'_', b'_', b'A'..=b'Z', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
        || word.starts_with(b"__cuda_local_var_")
}

impl<'a> Declarations<'a> {
    pub fn read(lowered: &'a str) -> Self {
        let mut found = Self::default();
        let mut at = 0;
        let mut packing = "";
        while at < lowered.len() {
            at = found.scan(lowered, at, &mut packing);
        }
        found
    }

    /// Reads the declaration that starts at `start`, and returns where it ends.
    ///
    /// Build scripts are compiled without optimisation and this sees megabytes, hence the plain loop.
    fn scan(&mut self, text: &'a str, start: usize, packing: &mut &'a str) -> usize {
        let bytes = text.as_bytes();
        let length = text.len();
        let number = self.all.len() + 1;
        let mut normal = Vec::<u8>::new();
        let mut words = Vec::new();
        let mut tag = None;
        let mut at = start;
        let mut depth = 0usize;
        let mut head_end = None;
        let mut is_function = false;
        let mut in_asm = false;
        while at < length {
            let from = at;
            let byte = bytes[at];
            at += 1;
            match byte {
                b' ' | b'\n' | b'\t' | b'\r' => {}
                b'#' => {
                    at = text[from..].find('\n').map_or(length, |end| from + end);
                    match &text[from..at] {
                        line if line.starts_with("#pragma pack") => *packing = line,
                        line if line.starts_with("#pragma") => normal.extend_from_slice(line.as_bytes()),
                        _ => {}
                    }
                }
                b'"' | b'\'' => {
                    at = tokens::end_of_quoted(bytes, from);
                    normal.extend_from_slice(&bytes[from..at]);
                    // Inline PTX names functions and variables in its strings.
                    let named = text[from..at].split(|c: char| !c.is_alphanumeric() && c != '_').filter(|_| in_asm);
                    for word in named.filter(|word| !word.is_empty()) {
                        self.note(word, number, &mut words);
                    }
                }
                word_byte!() => {
                    while at < length && matches!(bytes[at], word_byte!()) {
                        at += 1;
                    }
                    let word = &text[from..at];
                    if at - from == 5 && word == "__asm" {
                        if let Some((found, rest)) = text[at..]
                            .strip_prefix(" volatile(\"")
                            .and_then(|rest| Tag::parse(rest.strip_prefix(TAG_TEXT)?))
                        {
                            (tag, at) = (Some(found), length - rest.len());
                            continue;
                        }
                        in_asm = true;
                    }
                    match if byte.is_ascii_digit() { None } else { self.note(word, number, &mut words) } {
                        Some(place) => normal.extend_from_slice(format!("@{place}").as_bytes()),
                        None => normal.extend_from_slice(word.as_bytes()),
                    }
                    normal.push(b' ');
                }
                b'=' if depth == 0 && head_end.is_none() => head_end = Some(from),
                b'{' | b'(' | b'[' => {
                    if byte == b'{' && depth == 0 && head_end.is_none() {
                        let is_type = ["struct ", "union ", "enum ", "typedef "]
                            .iter()
                            .any(|word| normal.starts_with(word.as_bytes()));
                        is_function = !is_type;
                        // A typedef's name follows the braces.
                        head_end = (!normal.starts_with(b"typedef ")).then_some(from);
                        if is_type {
                            normal.extend_from_slice(packing.as_bytes());
                        }
                    }
                    depth += 1;
                    normal.push(byte);
                }
                b'}' | b')' | b']' => {
                    depth = depth.saturating_sub(1);
                    normal.push(byte);
                    if depth == 0 && is_function {
                        break;
                    }
                }
                b';' if depth == 0 => break,
                _ => {
                    in_asm &= byte != b';';
                    normal.push(byte);
                }
            }
        }
        let head = &text[start..head_end.unwrap_or(at)];
        let has_body = head_end.is_some();
        self.all.push(Declaration {
            head,
            has_body,
            hash: blake3::hash(&normal),
            size: normal.len() as u64,
            words,
            tag,
        });
        at
    }

    /// Adds a word to those of a declaration. Returns its place among them if it is invented.
    fn note(&mut self, text: &'a str, declaration: usize, words: &mut Vec<usize>) -> Option<usize> {
        let id = *self.ids.entry(text).or_insert(self.words.len());
        if id == self.words.len() {
            self.words.push(Word { is_invented: is_invented(text.as_bytes()), ..Word::default() });
        }
        let word = &mut self.words[id];
        if word.last_use.0 != declaration {
            word.last_use = (declaration, words.len());
            words.push(id);
        }
        word.is_invented.then_some(word.last_use.1)
    }
}

/// What a declaration declares, from the text before its body or its value.
pub(super) fn classify<'a>(head: &'a str, empty_types: &BTreeSet<&str>) -> (Sort, &'a str) {
    let all = tokens::split(head);
    let mut kept = Vec::new();
    let mut at = 0;
    while let Some(token) = all.get(at) {
        let group = if SPECIFIERS.contains(&token.text) { Some(at + 1) } else { (token.text == "{").then_some(at) };
        match group {
            Some(open) => at = tokens::closing(&all, open).unwrap_or(all.len()),
            None if token.kind != Kind::Directive && token.text != ";" => kept.push(*token),
            None => {}
        }
        at += 1;
    }
    let text = |index: usize| kept.get(index).map_or("", |token| token.text);
    if matches!(text(0), "struct" | "union" | "enum") && kept.len() == 2 {
        return (Sort::Type, text(1));
    }
    let is_name = |index: &usize| {
        kept[*index].kind == Kind::Word
            && matches!(text(index + 1), "" | "[" | ")" | "(")
            && !matches!((text(index + 1), text(index + 2)), ("(", "*" | "("))
    };
    let Some(name) = (0..kept.len()).find(is_name) else { return (Sort::Unknown, "") };
    let has = |word: &str| kept[..name].iter().any(|token| token.text == word);
    let sort = if has("typedef") {
        Sort::Type
    } else if text(name + 1) == "(" {
        if has("__global__") { Sort::Kernel } else { Sort::Function }
    } else if has("__shared__") {
        Sort::Shared
    } else {
        // A class may have `mutable` members, which lowering does not show; one without members has none.
        let pointer = kept[..name].iter().rposition(|token| token.text == "*");
        let is_class =
            |index: usize| matches!(text(index), "struct" | "union") && !empty_types.contains(text(index + 1));
        let qualifiers = pointer.map_or(0, |star| star + 1)..name;
        let is_const = qualifiers.clone().any(|index| text(index) == "const") && !has("volatile");
        Sort::Variable { is_read_only: is_const && !qualifiers.into_iter().any(is_class) }
    };
    (sort, text(name))
}
