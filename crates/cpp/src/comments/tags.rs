//! Recognises `@requires` in the text of comments, and tells the further lines of a condition from prose.

use super::DocLine;
use crate::condition::{self, Expression};
use cudagen_base::search;

pub(super) const REQUIRES: &str = "@requires";
const COMPARISONS: &[&str] = &["<=", ">=", "==", "!=", " < ", " > ", "len("];

/// A Doxygen command that is `@requires`, or nearly so.
struct Mention<'a> {
    start: usize,
    /// Whether it is `@requires` or `\requires`, in letters of any case.
    is_tag: bool,
    rest: &'a str,
}

fn mentions<'a>(text: &'a str, sign: &'a str) -> impl Iterator<Item = Mention<'a>> {
    search::matches(text, sign).filter_map(move |start| {
        let after = text[start + 1..].trim_start_matches(' ');
        // In backquotes, the word is only being talked about.
        if !after.starts_with(['r', 'R']) || text[..start].ends_with('`') {
            return None;
        }
        let (word, rest) = after.split_at(after.find(|c: char| !is_in_word(c)).unwrap_or(after.len()));
        let mistakes = strsim::damerau_levenshtein(&word.to_lowercase(), &REQUIRES[1..]);
        let is_tag = mistakes == 0 && !text[start + 1..].starts_with(' ');
        (mistakes <= 2).then(|| Mention { start, is_tag, rest: rest.trim() })
    })
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The condition, if the text starts with the tag.
pub(super) fn condition_of(text: &str) -> Option<&str> {
    let text = text.trim_start();
    let sign = text.get(..1).filter(|sign| ["@", "\\"].contains(sign))?;
    mentions(text, sign).next().filter(|first| first.start == 0 && first.is_tag).map(|first| first.rest)
}

/// A quick test of a whole file, which may also say yes for one that has no `@requires`.
pub(super) fn may_be_in(text: &str) -> bool {
    ["@", "\\"].iter().any(|sign| mentions(text, sign).next().is_some())
}

/// Whether a line of a comment asks for a check. Libraries that have no kernels use these commands for prose.
pub(super) fn asks_for_check(text: &str, is_among_kernels: bool) -> bool {
    let counts = |mention: Mention| is_among_kernels && mention.is_tag || starts_as_condition(mention.rest);
    mentions(text, "@").any(counts) || is_among_kernels && mentions(text, "\\").any(counts)
}

pub(super) struct CommentLine {
    pub line: DocLine,
    /// Of a plain comment, only the conditions are kept.
    pub is_documentation: bool,
}

/// Joins the lines of each `@requires`, since its first line alone would check too little.
///
/// In doubt a line is joined. If it was prose after all, the condition does not parse, which is an error.
pub(super) fn with_whole_conditions(lines: Vec<CommentLine>) -> Vec<DocLine> {
    let mut joined = Vec::<DocLine>::new();
    // The index of the last `@requires`, until prose follows it.
    let mut open = None::<usize>;
    let mut has_gap = false;
    for CommentLine { line, is_documentation } in lines {
        let text = line.text.trim();
        let goes_on = |index: &usize| match has_gap {
            true => text.starts_with("&&") || text.starts_with("||"),
            false => is_unfinished(&joined[*index].text) || continues_condition(text),
        };
        if let Some(condition) = condition_of(text) {
            open = Some(joined.len());
            has_gap = false;
            joined.push(DocLine { text: format!("{REQUIRES} {condition}").trim_end().to_owned(), ..line });
        } else if let Some(index) = open.filter(|index| !text.is_empty() && goes_on(index)) {
            joined[index].text += &format!(" {text}");
            has_gap = false;
        } else {
            open = open.filter(|_| text.is_empty());
            has_gap = true;
            joined.extend(is_documentation.then_some(line));
        }
    }
    joined
}

fn is_operator(character: char) -> bool {
    "&|=<>+-*/%,!^?".contains(character)
}

fn is_unfinished(text: &str) -> bool {
    text == REQUIRES || text.ends_with(is_operator) || text.matches('(').count() > text.matches(')').count()
}

fn continues_condition(line: &str) -> bool {
    let line = ["and ", "or "].iter().find_map(|word| line.strip_prefix(word)).unwrap_or(line);
    let is_ruler = line.len() > 2 && !line.contains(is_in_word);
    let is_list_item = line.strip_prefix(['-', '*', '+']).and_then(|rest| rest.strip_prefix(' ')).is_some_and(|item| {
        let first = item.split(' ').next().unwrap_or_default();
        (is_capitalised(first) || first.starts_with('`')) && start_of_prose(item).is_some()
    });
    match line {
        _ if is_ruler || is_list_item || line.starts_with(['@', '\\', '#', '`', '~']) => false,
        _ if line.starts_with(is_operator) || starts_as_condition(line) => true,
        // A block comment loses the `*` at the start of a line, also where that was a multiplication.
        _ => {
            let is_sentence = is_capitalised(line) || line.trim_end_matches(')').ends_with(['.', ':']);
            start_of_prose(line).is_none() && !is_sentence && !line.contains(" = ") && !line.contains("://")
        }
    }
}

fn is_capitalised(word: &str) -> bool {
    let mut letters = word.chars();
    letters.next().is_some_and(char::is_uppercase) && letters.next().is_some_and(char::is_lowercase)
}

/// Where two words first follow each other outside parentheses, as they do in no condition.
fn start_of_prose(line: &str) -> Option<usize> {
    let mut depth = 0usize;
    line.char_indices().find_map(|(at, character)| {
        depth = (depth + usize::from(character == '(')).saturating_sub(usize::from(character == ')'));
        let is_between_words = || {
            line[..at].ends_with(|c: char| is_in_word(c) || "`:,".contains(c))
                && line[at + 1..].trim_start().starts_with(|c: char| is_in_word(c) || c == '`')
        };
        (character == ' ' && depth == 0 && is_between_words()).then_some(at)
    })
}

pub(super) fn starts_as_condition(line: &str) -> bool {
    let start = &line[..start_of_prose(line).unwrap_or(line.len())];
    let has_operator = |(_, part): &(String, Expression)| matches!(part, Expression::Binary(..));
    let is_whole = || condition::parse(line).is_ok_and(|parts| parts.len() > 1 || parts.iter().any(has_operator));
    !start.contains('`') && (COMPARISONS.iter().any(|comparison| start.contains(comparison)) || is_whole())
}
