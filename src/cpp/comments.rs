//! Finds the doc comments of declarations in the files as the user wrote them.

use super::declarations::{Declaration, Form};
use crate::base::codec::codec;
use crate::base::search;
use std::collections::{BTreeMap, BTreeSet};

const REQUIRES: &str = "@requires";
/// These spellings at least draw the warning.
const MENTIONS: [&str; 3] = ["@require", "@Require", "\\requires"];
const LINE_MARKS: [&str; 2] = ["///", "//!"];
const BLOCK_MARKS: [&str; 2] = ["/**", "/*!"];

/// One line of a doc comment, without the comment's marks.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DocLine {
    pub number: u64,
    pub text: String,
}
codec! { struct DocLine { number, text } }

impl DocLine {
    /// The condition, if this is a `@requires` line.
    pub fn requirement(&self) -> Option<&str> {
        requirement(&self.text)
    }
}

fn requirement(text: &str) -> Option<&str> {
    let rest = text.trim().strip_prefix(REQUIRES)?;
    (!rest.starts_with(|next: char| next.is_alphanumeric() || next == '_')).then(|| rest.trim())
}

/// Gives each declaration its comment, and returns the place of each `@requires` that belongs to no kernel.
pub(crate) fn attach(declarations: &mut [Declaration], read: impl Fn(&str) -> Option<String>) -> Vec<String> {
    let mut by_file = BTreeMap::<String, Vec<&mut Declaration>>::new();
    for declaration in declarations {
        by_file.entry(declaration.file.clone()).or_default().push(declaration);
    }
    let mut strays = Vec::new();
    for (file, mut declarations) in by_file {
        let has_marks = |text: &String| {
            LINE_MARKS.iter().chain(&BLOCK_MARKS).chain(&MENTIONS).any(|mark| search::contains(text, mark))
        };
        let Some(text) = read(&file).filter(has_marks) else { continue };
        let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines());
        let (mut started, mut with_function) = (BTreeSet::new(), BTreeSet::new());
        for declaration in &mut declarations {
            let Some(line) = lines.get((declaration.line as usize).wrapping_sub(1)) else { continue };
            let is_first = started.insert(declaration.line);
            let is_function = matches!(declaration.form, Form::Kernel(_) | Form::Function);
            let is_first_function = is_function && with_function.insert(declaration.line);
            // The comment above a macro's call is for each function that the macro makes.
            let is_from_macro = is_function && !spells_function(line, declaration.split_name().1);
            if is_first || is_first_function || is_from_macro {
                declaration.doc = above(&lines, declaration.line as usize - 1);
            }
            if declaration.doc.is_empty()
                && (is_first || matches!(declaration.form, Form::Field | Form::Enumerator { .. }))
            {
                declaration.doc = behind(&lines, declaration.last_line as usize);
            }
        }
        if MENTIONS.iter().any(|mention| search::contains(&text, mention)) {
            strays.extend(unused_requirements(&lines, &declarations).map(|number| format!("{file}:{number}")));
        }
    }
    strays
}

fn spells_function(line: &str, name: &str) -> bool {
    line.match_indices(name).any(|(at, _)| line[at + name.len()..].trim_start().starts_with('('))
}

fn doc_line(index: usize, text: &str) -> DocLine {
    DocLine { number: index as u64 + 1, text: text.strip_prefix(' ').unwrap_or(text).trim_end().to_owned() }
}

/// What follows a doc comment's mark. A longer row of the same characters is a ruler, and no mark.
fn after_mark<'a>(line: &'a str, marks: [&str; 2]) -> Option<&'a str> {
    marks.iter().find_map(|mark| line.trim_start().strip_prefix(mark)).filter(|rest| !rest.starts_with(['/', '*']))
}

/// The doc comments that end right above the line at `index`, or that start that line. Plain comments may stand between.
fn above(lines: &[&str], mut index: usize) -> Vec<DocLine> {
    let mut reversed = Vec::new();
    if let Some((text, _)) = after_mark(lines[index], BLOCK_MARKS).and_then(|rest| rest.split_once("*/")) {
        reversed.push(doc_line(index, text));
    }
    while let Some(previous) = index.checked_sub(1) {
        let line = lines[previous].trim();
        index = previous;
        if line.starts_with("//") {
            let text = after_mark(line, LINE_MARKS).filter(|rest| !rest.starts_with('<'));
            reversed.extend(text.map(|text| doc_line(previous, text)));
            continue;
        }
        if line.find("*/").is_none_or(|at| at + 2 != line.len()) {
            break;
        }
        let opening = lines[..=previous].iter().rposition(|line| line.contains("/*"));
        let Some(first) = opening.filter(|first| lines[*first].trim_start().starts_with("/*")) else { break };
        if let Some(start) = after_mark(lines[first], BLOCK_MARKS).filter(|rest| !rest.starts_with('<')) {
            for at in (first..=previous).rev() {
                let text = if at == first { start } else { lines[at] }.trim_end();
                let text = text.strip_suffix("*/").map_or(text, |text| text.trim_end_matches('*'));
                reversed.push(doc_line(at, text.trim_start().strip_prefix('*').unwrap_or(text)));
            }
        }
        index = first;
    }
    reversed.reverse();
    with_whole_requirements(reversed)
}

/// Joins the lines of a `@requires` that a formatter has wrapped, since its first line alone would check too little.
fn with_whole_requirements(lines: Vec<DocLine>) -> Vec<DocLine> {
    let is_operator = |character: char| "&|=<>+-*/%,".contains(character);
    let mut joined = Vec::<DocLine>::new();
    for line in lines {
        let rest = line.text.trim();
        let is_open = |text: &str| {
            text.is_empty() || text.ends_with(is_operator) || text.matches('(').count() > text.matches(')').count()
        };
        // Two words in a row make it an item of a list, and no part of a condition.
        let is_word = |character: char| character.is_alphanumeric();
        let is_prose =
            rest.match_indices(' ').any(|(at, _)| rest[..at].ends_with(is_word) && rest[at + 1..].starts_with(is_word));
        let goes_on = rest.starts_with(is_operator) && !is_prose || rest.starts_with("!=");
        match joined.last_mut() {
            Some(last)
                if !rest.is_empty()
                    && requirement(rest).is_none()
                    && last.requirement().is_some_and(|text| goes_on || is_open(text)) =>
            {
                last.text = format!("{} {rest}", last.text);
            }
            _ => joined.push(line),
        }
    }
    joined
}

/// The comment that Doxygen's `///<` puts behind a member, on the line with this number and on those that continue it.
fn behind(lines: &[&str], number: usize) -> Vec<DocLine> {
    let text = |line: &str| {
        let (code, rest) = ["///<", "//!<", "/**<", "/*!<"].iter().find_map(|mark| line.split_once(mark))?;
        Some((code.trim().is_empty(), rest.split("*/").next()?.to_owned()))
    };
    let following = lines.iter().enumerate().skip(number.wrapping_sub(1));
    let own = following.map_while(|(index, line)| {
        text(line).filter(|(is_alone, _)| *is_alone || index + 1 == number).map(|(_, text)| doc_line(index, &text))
    });
    own.collect()
}

/// The numbers of the lines with a `@requires` that no kernel has taken, unless `#if` may have left out its kernel.
fn unused_requirements(lines: &[&str], declarations: &[&mut Declaration]) -> impl Iterator<Item = u64> {
    let kernels = declarations.iter().filter(|declaration| declaration.signature().is_some());
    let used = BTreeSet::from_iter(
        kernels.flat_map(|kernel| &kernel.doc).filter(|line| line.requirement().is_some()).map(|line| line.number),
    );
    let is_comment = |line: &str| line.trim_start().starts_with(['/', '*']);
    let (mut depth, mut unused) = (0usize, Vec::new());
    for (index, line) in lines.iter().enumerate() {
        let directive = line.trim_start().strip_prefix('#').map_or("", str::trim_start);
        depth = (depth + usize::from(directive.starts_with("if")))
            .saturating_sub(usize::from(directive.starts_with("endif")));
        let number = index as u64 + 1;
        // In backquotes, the word is only being talked about.
        let is_mentioned =
            MENTIONS.iter().any(|mention| line.split_once(mention).is_some_and(|(before, _)| !before.ends_with('`')));
        if !is_mentioned || used.contains(&number) {
            continue;
        }
        let is_code = |line: &&str| !line.trim().is_empty() && !is_comment(line) && !line.trim_start().starts_with('#');
        let code = number + 1 + lines[index + 1..].iter().position(is_code).unwrap_or(0) as u64;
        let is_compiled = declarations.iter().any(|one| (one.line..=one.last_line).contains(&code));
        if depth == 0 || is_compiled || line.trim_end().ends_with('\\') {
            unused.push(number);
        }
    }
    unused.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each documented declaration with its comment, and the stray requirements. The tokeniser skips comments.
    fn read(source: &str) -> (String, Vec<String>) {
        let text = format!("# 1 \"k.cu\"\n{}", source.replace("KERNEL", "__attribute__((global)) void"));
        let mut all = crate::cpp::declarations::read(&text, &|_| false, true);
        let strays = attach(&mut all, |_| Some(source.to_owned()));
        let doc = |one: &Declaration| crate::base::text::join(one.doc.iter().map(|line| &line.text), "|");
        let documented = all.iter().filter(|one| !one.doc.is_empty()).map(|one| format!("{}: {}", one.name, doc(one)));
        (crate::base::text::join(documented, "; "), strays)
    }

    #[test]
    fn a_comment_belongs_to_the_declaration_right_below_it() {
        let source = "/** A licence. */\n\nKERNEL a();\n//////\n/// One.\n// plain\n///  Two.\nKERNEL b(); KERNEL c();\n\
                      /**\n * Block.\n */\nstruct S { int w;\n int x; ///< Behind\n ///< and on.\n /*! Y. */ int y; /* no */\n int z; };";
        assert_eq!(read(source).0, "b: One.| Two.; S: |Block.|; S::x: Behind|and on.; S::y: Y.");
    }

    #[test]
    fn a_requirement_that_no_kernel_takes_is_reported() {
        let source = "/// @requires a\nKERNEL a();\n/// @requires b\n\nKERNEL b();\n// @requires c\nKERNEL c();\n\
                      #if 0\n/// @requires d\nleft_out;\n#endif\n";
        assert_eq!(read(&source.replace("left_out;", "f();")).1, ["k.cu:3", "k.cu:6"]);
        let guarded =
            "#ifndef H\n/// Scales. @requires a\nKERNEL a();\n/// @requires b\ntemplate <> KERNEL b<int>() {}\n#endif";
        assert_eq!(read(guarded).1, ["k.cu:2", "k.cu:4"]);
    }

    #[test]
    fn a_wrapped_requirement_stays_whole() {
        let source =
            "/// @requires len(y) >= rows\n///   * cols &&\n/// n > 0\n/// - In prose.\nKERNEL a(); KERNEL b ();";
        assert_eq!(read(source).0, "a: @requires len(y) >= rows * cols && n > 0|- In prose.");
    }
}
