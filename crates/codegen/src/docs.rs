//! Turns the user's doc comments into rustdoc in which nothing is run, linked or read as HTML.

use super::unify::Unified;
use cudagen_base::identifier::identifier;
use cudagen_cpp::comments::DocLine;
use cudagen_cpp::declarations::{Declaration, Form};
use cudagen_cpp::demangle;
use std::collections::BTreeMap;

const FENCE: &str = "```";

/// A comment's lines as Markdown, without its `@requires`. Its code blocks become plain text.
pub(crate) fn markdown(doc: &[DocLine]) -> Vec<String> {
    let mut lines = Vec::<String>::new();
    let mut in_code = false;
    for DocLine { text, .. } in doc.iter().filter(|line| line.requirement().is_none()) {
        let start = text.trim_start();
        if [FENCE, "~~~", "@code", "@endcode", "\\code", "\\endcode"].iter().any(|mark| start.starts_with(mark)) {
            in_code = !in_code;
            lines.push(if in_code { format!("{FENCE}text") } else { FENCE.to_owned() });
        } else if in_code {
            lines.push(text.replace(FENCE, "'''"));
        } else if !start.is_empty() || lines.last().is_some_and(|last| !last.is_empty()) {
            lines.push(escaped(&without_command(start)));
        }
    }
    lines.extend(in_code.then(|| FENCE.to_owned()));
    lines.pop_if(|last| last.is_empty());
    lines
}

/// Spells Doxygen's most common commands as Markdown. Runs of spaces go too, because four would start a doctest.
fn without_command(line: &str) -> String {
    let words = Vec::from_iter(line.split_whitespace());
    match (words.first().and_then(|first| first.strip_prefix(['@', '\\'])?.split('[').next()), &words[..]) {
        (Some("brief"), [_, rest @ ..]) => rest.join(" "),
        (Some("param" | "tparam"), [_, name, rest @ ..]) => format!("- `{name}`: {}", rest.join(" ")),
        _ => words.join(" "),
    }
}

/// Leaves code between single backquotes as it is.
fn escaped(line: &str) -> String {
    let has_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let mut result = String::new();
    let mut in_span = false;
    for character in line.chars() {
        if character == '`' && has_spans {
            in_span = !in_span;
        } else if !in_span && "\\`~<>[]".contains(character) {
            result.push('\\');
        }
        result.push(character);
    }
    result
}

/// The comments of types, members and functions, by their Rust names, as in `Type::`, `Type::member` and `::function`.
#[derive(Default)]
pub struct ItemDocs(BTreeMap<String, Vec<String>>);

impl ItemDocs {
    /// `sources` has the declarations of each source that `unified` was made of.
    pub fn new<'a>(sources: impl Iterator<Item = &'a [Declaration]>, unified: &Unified) -> Self {
        let mut docs = BTreeMap::new();
        for (declarations, rust_names) in sources.zip(&unified.rust_names) {
            let mut types = BTreeMap::<String, Vec<String>>::new();
            for (cpp, rust) in rust_names {
                types.entry(demangle::without_arguments(cpp)).or_default().push(rust.clone());
            }
            for declaration in declarations.iter().filter(|declaration| !declaration.doc.is_empty()) {
                let (scope, own) = declaration.split_name();
                let (ty, item) = match &declaration.form {
                    Form::Type => (declaration.name.as_str(), String::new()),
                    Form::Field => (scope, identifier(own)),
                    Form::Enumerator { of } => (of.as_str(), identifier(own)),
                    Form::Function => {
                        docs.entry(format!("::{}", identifier(own))).or_insert_with(|| markdown(&declaration.doc));
                        continue;
                    }
                    Form::Kernel(_) | Form::Instance { .. } | Form::Variable { .. } | Form::Macro => continue,
                };
                for rust in types.get(ty).into_iter().flatten() {
                    docs.entry(format!("{rust}::{item}")).or_insert_with(|| markdown(&declaration.doc));
                }
            }
        }
        Self(docs)
    }

    /// Puts the comments into bindgen's output, so that an edit to one does not run bindgen again.
    pub fn add_to(&self, code: &str) -> String {
        fn name(rest: &str) -> String {
            rest.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default().to_owned()
        }
        let mut result = String::with_capacity(code.len());
        let mut ty = String::new();
        for line in code.split_inclusive('\n') {
            let after = |starts: &[&str]| starts.iter().find_map(|start| line.strip_prefix(start)).map(name);
            let item = if let Some(defined) = after(&["pub struct ", "pub union "]) {
                ty = defined;
                Some(String::new())
            } else if line.starts_with(['i', 'u']) {
                ty = after(&["impl "]).unwrap_or_default();
                None
            } else {
                after(&["    pub const ", "    pub fn ", "    pub "])
            };
            let indent = &line[..line.len() - line.trim_start().len()];
            for text in item.and_then(|item| self.0.get(&format!("{ty}::{item}"))).into_iter().flatten() {
                result += &format!("{indent}{}\n", super::writer::doc_line(text));
            }
            result += line;
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_in_a_comment_becomes_a_doctest_a_link_or_html() {
        let comment = "\n@brief Sums `a[i] < b`, x[0] & <b>.\n@requires n > 0\n\n\n    panic!();\n-     a ``` b\n\
                       @param[in] n the count\n```rust\n  f(\"```\");\n";
        let doc = Vec::from_iter(comment.lines().map(|text| DocLine { text: text.into(), ..DocLine::default() }));
        assert_eq!(
            markdown(&doc).join("\n"),
            "Sums `a[i] < b`, x\\[0\\] & \\<b\\>.\n\npanic!();\n- a \\`\\`\\` b\n- `n`: the count\n```text\n  f(\"'''\");\n```"
        );
    }
}
