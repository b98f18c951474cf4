//! Finds where an edit has moved the lines of each file in preprocessed text.

use super::marker::Marker;
use super::tokens;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// The new number of each line that has kept its text, by its old number.
pub type Moves = BTreeMap<u32, u32>;

/// A line that is not blank. The preprocessor may write it in several pieces, and again for each `#include`.
#[derive(PartialEq)]
struct Line<'a> {
    number: u32,
    text: &'a str,
}

/// The moves in each file whose lines are not all the same as before.
pub fn between<'a>(old: &'a str, new: &str) -> Vec<(&'a str, Moves)> {
    let new = lines_by_file(new);
    let mut all = Vec::new();
    for (file, before) in lines_by_file(old) {
        let after = new.get(file).map_or(&[][..], Vec::as_slice);
        if before != after {
            let [before, after] = [&before[..], after].map(joined);
            let mut moves = matched(&before, &after);
            keep_whole_functions(&mut moves, &before, &after);
            all.push((file, moves));
        }
    }
    all
}

fn lines_by_file(text: &str) -> HashMap<&str, Vec<Line<'_>>> {
    let mut files = HashMap::<_, Vec<_>>::new();
    let mut current = files.entry("").or_default();
    let mut number = 1u32;
    for line in text.split('\n') {
        if let Some(marker) = Marker::parse(line) {
            number = marker.number as u32;
            if let Some(file) = marker.file {
                current = files.entry(file).or_default();
            }
            continue;
        }
        let text = line.trim_ascii_end();
        if !text.is_empty() {
            current.push(Line { number, text });
        }
        number = number.wrapping_add(1);
    }
    files
}

/// A whole line, with all its pieces.
struct Joined {
    number: u32,
    text: String,
}

fn joined(pieces: &[Line]) -> Vec<Joined> {
    let mut lines = BTreeMap::<u32, String>::new();
    for Line { number, text } in pieces {
        lines.entry(*number).or_default().extend([text, "\n"]);
    }
    lines.into_iter().map(|(number, text)| Joined { number, text }).collect()
}

/// Pairs the lines that occur once in each version, and then their equal neighbours, as a patience diff does.
///
/// A line that would get one partner from above and another from below gets none.
fn matched(old: &[Joined], new: &[Joined]) -> Moves {
    let in_old = unique_lines(old);
    let in_new = unique_lines(new);
    let anchor = |line: &Joined| in_old.get(&line.text[..]).copied()?.and(in_new.get(&line.text[..]).copied()?);
    let anchors = Vec::from_iter(old.iter().map(anchor));
    let partner = |index: usize, expected: Option<usize>| {
        anchors[index].or(expected.filter(|other| new.get(*other).is_some_and(|line| line.text == old[index].text)))
    };
    let mut from_above = Vec::new();
    let mut expected = Some(0);
    for index in 0..old.len() {
        from_above.push(partner(index, expected));
        expected = from_above[index].map(|other| other + 1);
    }
    let mut moves = Moves::new();
    expected = new.len().checked_sub(1);
    for index in (0..old.len()).rev() {
        let from_below = partner(index, expected);
        expected = from_below.and_then(|other| other.checked_sub(1));
        match (from_above[index], from_below) {
            (Some(one), Some(other)) if one != other => {}
            (Some(other), _) | (None, Some(other)) => _ = moves.insert(old[index].number, new[other].number),
            (None, None) => {}
        }
    }
    moves
}

/// A line of an edited function may have been paired with its copy in another, so a function moves as a whole or not at all.
fn keep_whole_functions(moves: &mut Moves, old: &[Joined], new: &[Joined]) {
    let index_of = |line: &Joined| new.binary_search_by_key(moves.get(&line.number)?, |line| line.number).ok();
    let partners = Vec::from_iter(old.iter().map(index_of));
    for lines in functions(old) {
        if !partners[lines.clone()].windows(2).all(|pair| pair[0].is_some() && pair[0].map(|one| one + 1) == pair[1]) {
            for line in &old[lines] {
                moves.remove(&line.number);
            }
        }
    }
}

/// The lines of each outermost block that has parentheses in its head. Taking a class for a function only costs time.
fn functions(lines: &[Joined]) -> Vec<Range<usize>> {
    let mut found = Vec::new();
    let mut first = None;
    let mut has_parentheses = false;
    let mut depth = 0;
    for (index, line) in lines.iter().enumerate() {
        for token in tokens::split(&line.text) {
            let start = *first.get_or_insert(index);
            match token.text {
                ")" => has_parentheses = true,
                "{" if has_parentheses => depth += 1,
                "}" if depth > 1 => depth -= 1,
                ";" if depth > 0 => {}
                ";" | "{" | "}" => {
                    found.extend((depth > 0).then_some(start..index + 1));
                    (first, has_parentheses, depth) = (None, false, 0);
                }
                _ => {}
            }
        }
    }
    found
}

/// The index of each text, or `None` for one that occurs several times.
fn unique_lines(lines: &[Joined]) -> HashMap<&str, Option<usize>> {
    let mut found = HashMap::new();
    for (index, line) in lines.iter().enumerate() {
        found.entry(&line.text[..]).and_modify(|earlier| *earlier = None).or_insert(Some(index));
    }
    found
}

#[cfg(test)]
mod tests {
    fn moves(old: &str, new: &str) -> Vec<(u32, u32)> {
        let text = |lines: &str| format!("# 1 \"h\"\nsame\n# 1 \"k\"\n{}", lines.replace('|', "\n"));
        let old = text(old);
        let [("k", moves)] = &super::between(&old, &text(new))[..] else { panic!("only `k` has changed") };
        moves.clone().into_iter().collect()
    }

    #[test]
    fn lines_follow_their_functions() {
        assert_eq!(moves("a {|x|}|b {|x|}", "|b {||x|}|a {|x|}"), [(1, 6), (2, 7), (3, 8), (4, 2)]);
        assert_eq!(moves("a {|x|}|b {|x|}", "a {| x|}|b {|x|}"), [(1, 1), (3, 3), (4, 4), (5, 5), (6, 6)]);
    }

    #[test]
    fn a_line_never_moves_into_another_function() {
        let old = "namespace n {|a() {|x;|}|b() {|y;|}|}";
        assert_eq!(
            moves(old, "namespace n {|d() {|x;|z;|}|a() {| x;|}|b() {|y;|}|}"),
            [(1, 1), (5, 9), (6, 10), (7, 11), (8, 12)]
        );
    }

    #[test]
    fn a_line_that_could_be_either_of_two_is_lost() {
        assert_eq!(moves("a {|}|b {|}", "a {|}|new {|}|b {|}"), [(1, 1), (3, 5), (4, 6)]);
    }
}
