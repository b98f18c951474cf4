//! The one writer through which generated Rust is put together.

use std::fmt::{Display, Write};

#[derive(Default)]
pub(crate) struct RustWriter {
    text: String,
    depth: usize,
}

/// A line break would end the comment, and rustc refuses the characters that change the text's direction.
pub(crate) fn doc_line(text: &str) -> String {
    let is_special = |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let is_plain = text.is_ascii() && !text.bytes().any(|byte| byte.is_ascii_control());
    format!("/// {}", if is_plain { text.to_owned() } else { text.replace(is_special, " ") }).trim_end().to_owned()
}

impl RustWriter {
    /// The text that `write` produces.
    pub fn render(write: impl FnOnce(&mut Self)) -> String {
        let mut writer = Self::default();
        write(&mut writer);
        writer.text
    }

    pub fn line(&mut self, line: impl Display) {
        // Writing to a `String` cannot fail.
        let _ = writeln!(self.text, "{:width$}{line}", "", width = 4 * self.depth);
    }

    pub fn blank(&mut self) {
        self.text.push('\n');
    }

    /// Adds whole lines that are already laid out, such as bindgen's output.
    pub fn verbatim(&mut self, lines: &str) {
        self.text.push_str(lines);
    }

    /// One line of a doc comment, which must be Markdown that runs nothing.
    pub fn doc(&mut self, line: impl Display) {
        self.line(doc_line(&line.to_string()));
    }

    /// Documentation that quotes the user's text. As a string literal, no line break in it can start code.
    pub fn quoted_doc(&mut self, text: &str) {
        self.line(format_args!("#[doc = {text:?}]"));
    }

    /// Indented lines between an opening and a closing line.
    pub fn between(&mut self, open: impl Display, close: &str, body: impl FnOnce(&mut Self)) {
        self.line(open);
        self.depth += 1;
        body(self);
        self.depth -= 1;
        self.line(close);
    }

    /// An item with an indented body in braces.
    pub fn block(&mut self, head: impl Display, body: impl FnOnce(&mut Self)) {
        self.between(format_args!("{head} {{"), "}", body);
    }

    /// A module. Its items are not indented, because most of them are added verbatim.
    pub fn module(&mut self, head: impl Display, items: impl FnOnce(&mut Self)) {
        self.line(format_args!("{head} {{"));
        items(self);
        self.line("}");
    }
}
