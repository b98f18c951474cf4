//! The comments of one file, and which of its `@requires` a kernel has taken.

use super::DocLine;
use super::lines::{self, Line, Style};
use super::macros::{self, Definition};
use super::tags::{self, CommentLine};
use crate::declarations::{Declaration, Form};
use crate::marker::Marker;
use cudagen_base::search;
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// Lines are counted from 0 here.
pub(super) struct File {
    /// Its path, as users are shown it.
    name: String,
    lines: Vec<Line>,
    pub renumberings: Vec<Renumbering>,
    has_kernels: bool,
    /// The lines at which the compiler saw a declaration start.
    declared: BTreeSet<usize>,
    /// The comments whose `@requires` a kernel has taken.
    used: BTreeSet<Place>,
}

/// A `#line` directive.
pub(super) struct Renumbering {
    /// The line after the directive.
    pub start: usize,
    /// The number that the compiler gives that line, unless a macro stands for it.
    pub number: Option<u64>,
    /// The file that this directive or an earlier one names.
    pub file: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    line: usize,
    piece: usize,
}

/// A `@requires` that no kernel has taken.
pub struct Unused {
    /// The file and the line.
    pub place: String,
    pub is_in_macro: bool,
    /// Whether `#line` may have hidden its kernel.
    pub is_renumbered: bool,
}

/// Whether a declaration is the first that starts in its line, and the first function that does.
#[derive(Clone, Copy)]
pub(super) struct Rank {
    pub is_first: bool,
    pub is_first_function: bool,
}

/// Whether a directive is `#line`, or a line marker, which the preprocessor takes for one. A source, unlike preprocessed
/// text, may have a macro in the number's place.
fn renumbers(after_hash: &str) -> bool {
    let directive = after_hash.trim_start_matches([' ', '\t']);
    directive.strip_prefix("line").is_some_and(|rest| rest.starts_with([' ', '\t']))
        || directive.starts_with(|first: char| first.is_ascii_digit())
}

/// Whether a file matters even if no declaration claims to be in it.
pub(super) fn has_tag_or_renumbering(text: &str) -> bool {
    tags::may_be_in(text) || search::matches(text, "#").any(|at| renumbers(&text[at + 1..]))
}

impl File {
    pub fn new(name: String, text: &str) -> Self {
        let lines = lines::split(text);
        let mut renumberings = Vec::<Renumbering>::new();
        for (index, line) in lines.iter().enumerate().filter(|(_, line)| line.directive().is_some_and(renumbers)) {
            let marker = Marker::parse(&line.code);
            let named = marker.as_ref().and_then(|marker| marker.file).map(|file| file.replace(r"\\", "\\"));
            let file = named.or_else(|| renumberings.last()?.file.clone());
            let number = marker.map(|marker| marker.number);
            renumberings.push(Renumbering { start: index + 1, number, file });
        }
        let has_kernels = search::contains(text, "__global__");
        Self { name, lines, renumberings, has_kernels, declared: BTreeSet::new(), used: BTreeSet::new() }
    }

    /// Whether a declaration starts in the first of these lines, and they spell its name.
    pub fn declares(&self, lines: RangeInclusive<usize>, name: &str) -> bool {
        let spells = |line: &Line| line.code.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
        self.lines.get(lines).is_some_and(|lines| lines.iter().any(spells) && !lines[0].code.is_empty())
    }

    /// The comment of the declaration in these lines.
    pub fn take_comment(
        &mut self,
        lines: RangeInclusive<usize>,
        declaration: &Declaration,
        rank: Rank,
    ) -> Vec<DocLine> {
        let Some(first) = self.lines.get(*lines.start()) else { return Vec::new() };
        // The comment above a macro's call is for each function that the macro makes.
        let is_from_macro = declaration.is_function() && !spells_function(&first.code, declaration.split_name().1);
        let is_member = matches!(declaration.form, Form::Field | Form::Enumerator { .. });
        let mut places = Vec::new();
        if rank.is_first || rank.is_first_function || is_from_macro {
            places = self.above(*lines.start());
        }
        let mut doc = self.read(&places);
        if doc.is_empty() && (rank.is_first || is_member) {
            places = self.behind(*lines.end());
            doc = self.read(&places);
        }
        self.declared.insert(*lines.start());
        if declaration.signature().is_some() {
            self.has_kernels = true;
            self.mark_used(places);
        }
        doc
    }

    /// The macros that have a `@requires` above their definition which means the same in each use, by their lines.
    pub fn macros_with_conditions(&self) -> Vec<(&str, usize)> {
        let mut found = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            let Some(definition) = Definition::of(line) else { continue };
            let doc = self.read(&self.above(index));
            let conditions = Vec::from_iter(doc.iter().filter_map(DocLine::requirement));
            if !conditions.is_empty() && !conditions.iter().any(|condition| definition.has_parameter_in(condition)) {
                found.push((definition.name, index));
            }
        }
        found
    }

    /// The name that a line starts with, which may be a macro's.
    pub fn called_in(&self, line: usize) -> &str {
        self.lines.get(line).map_or("", macros::called_in)
    }

    /// The comment above a macro's definition, for a kernel that the macro has made.
    pub fn take_comment_of_macro(&mut self, line: usize) -> Vec<DocLine> {
        let places = self.above(line);
        let doc = self.read(&places);
        self.mark_used(places);
        doc
    }

    fn mark_used(&mut self, mut places: Vec<Place>) {
        places.retain(|place| tags::condition_of(&self.lines[place.line].comments[place.piece].text).is_some());
        self.used.extend(places);
    }

    fn places(&self, line: usize) -> impl DoubleEndedIterator<Item = (Place, &lines::Piece)> {
        self.lines[line].comments.iter().enumerate().map(move |(piece, found)| (Place { line, piece }, found))
    }

    /// The comments that start this line, and those that end right above it.
    fn above(&self, line: usize) -> Vec<Place> {
        let is_comment = |index: &usize| self.lines[*index].code.is_empty() && !self.lines[*index].comments.is_empty();
        let own = self.places(line).rev().filter(|(_, piece)| !piece.follows_code);
        let upwards = own.chain((0..line).rev().take_while(is_comment).flat_map(|index| self.places(index).rev()));
        let leading = upwards.take_while(|(_, piece)| !piece.follows_code && piece.style != Style::Trailing);
        let mut places = Vec::from_iter(leading.map(|(place, _)| place));
        places.reverse();
        places
    }

    /// The comment that Doxygen's `///<` puts behind a declaration that ends in this line, and those that continue it.
    fn behind(&self, line: usize) -> Vec<Place> {
        let trailing = |index: usize| self.places(index).filter(|(_, piece)| piece.style == Style::Trailing);
        let is_own =
            |index: &usize| (*index == line || self.lines[*index].code.is_empty()) && trailing(*index).next().is_some();
        (line..self.lines.len()).take_while(is_own).flat_map(trailing).map(|(place, _)| place).collect()
    }

    fn read(&self, places: &[Place]) -> Vec<DocLine> {
        let line = |place: &Place| {
            let piece = &self.lines[place.line].comments[place.piece];
            let line = DocLine { file: self.name.clone(), number: place.line as u64 + 1, text: piece.text.clone() };
            CommentLine { line, is_documentation: piece.style != Style::Plain }
        };
        tags::with_whole_conditions(places.iter().map(line).collect())
    }

    pub fn unused(&self, has_untraced_kernel: bool) -> Vec<Unused> {
        let all = (0..self.lines.len()).flat_map(|line| self.places(line));
        let unused = all
            .filter(|(place, piece)| !self.used.contains(place) && tags::asks_for_check(&piece.text, self.has_kernels));
        let left_out = self.lines_left_out();
        let is_renumbered = has_untraced_kernel && !self.renumberings.is_empty();
        let describe = |(Place { line, .. }, _): (Place, _)| {
            let next = self.lines[line..].iter().find(|line| !line.code.is_empty());
            let is_in_macro = self.lines[line].code.ends_with('\\')
                || next.and_then(Line::directive).is_some_and(|directive| directive.starts_with("define"));
            let may_be_kernel =
                next.is_some_and(|next| next.directive().is_none() && !next.code.contains("__device__"));
            // A kernel that could not be traced through `#line` would make its branch look left out.
            let is_excused = left_out[line] && may_be_kernel && !is_in_macro && !is_renumbered;
            (!is_excused).then(|| Unused { place: format!("{}:{}", self.name, line + 1), is_in_macro, is_renumbered })
        };
        unused.filter_map(describe).collect()
    }

    /// For each line, whether it lies in a branch of an `#if` in which the compiler saw no declaration.
    fn lines_left_out(&self) -> Vec<bool> {
        let mut left_out = vec![false; self.lines.len()];
        let mut open = Vec::new();
        for (index, line) in self.lines.iter().enumerate() {
            let directive = line.directive().unwrap_or_default();
            if (directive.starts_with("el") || directive.starts_with("endif"))
                && let Some(start) = open.pop()
                && self.declared.range(start..index).next().is_none()
                && !self.is_include_guard(start)
            {
                left_out[start..index].fill(true);
            }
            if directive.starts_with("if") || directive.starts_with("el") {
                open.push(index);
            }
        }
        left_out
    }

    fn is_include_guard(&self, line: usize) -> bool {
        let mut code = self.lines.iter().enumerate().filter(|(_, line)| !line.code.is_empty());
        let mut name_after = |word: &str| {
            let (index, line) = code.next()?;
            Some((index, line.directive()?.strip_prefix(word)?.split_whitespace().next()?))
        };
        let Some((index, tested)) = name_after("ifndef") else { return false };
        index == line && name_after("define").is_some_and(|(_, defined)| defined == tested)
    }
}

fn spells_function(line: &str, name: &str) -> bool {
    line.match_indices(name).any(|(at, _)| line[at + name.len()..].trim_start().starts_with('('))
}
