//! Lays reports out for a terminal: 100 columns, and colour only where someone is looking.

use crate::base::environment::Environment;
use std::io::IsTerminal;

pub(super) const WIDTH: usize = 100;

/// ANSI's numbers.
#[derive(Clone, Copy)]
pub(super) enum Colour {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

#[derive(Clone, Copy)]
pub(super) struct Painter(bool);

impl Painter {
    #[cfg(any(test, fuzzing))]
    pub const PLAIN: Self = Self(false);

    pub fn for_output(env: &Environment) -> Self {
        let is_dumb = env.unwatched("TERM").as_deref() == Some("dumb");
        Self(std::io::stdout().is_terminal() && env.unwatched("NO_COLOR").is_none() && !is_dumb)
    }

    pub fn paint(self, colour: Option<Colour>, text: &str) -> String {
        colour.filter(|_| self.0).map_or(text.to_owned(), |colour| format!("\x1b[{}m{text}\x1b[0m", colour as u8))
    }

    /// Numbers go to the right. The widest column gives way where the table is too wide.
    pub fn table(self, head: &[&str], rows: &[(Vec<String>, Option<Colour>)]) -> String {
        let head = (head.iter().map(|cell| cell.to_string()).collect::<Vec<_>>(), Some(Colour::Bold));
        let all = || std::iter::once(&head).chain(rows);
        let mut widths: Vec<_> =
            (0..head.0.len()).map(|at| all().map(|(cells, _)| cells[at].chars().count()).max().unwrap_or(0)).collect();
        while widths.iter().map(|width| width + 2).sum::<usize>() > WIDTH + 2 {
            if let Some(widest) = widths.iter_mut().max() {
                *widest -= 1;
            }
        }
        let is_number =
            |cell: &str| cell.starts_with(|c: char| c.is_ascii_digit() || c == '?' || c == '-') && !cell.contains('(');
        let to_right: Vec<_> =
            (0..widths.len()).map(|at| rows.iter().all(|(cells, _)| is_number(&cells[at]))).collect();
        let line = |(cells, colour): &(Vec<String>, _)| {
            let cells = cells.iter().zip(&widths).zip(&to_right).map(|((cell, &width), to_right)| {
                match shortened(cell, width) {
                    cell if *to_right => format!("{cell:>width$}"),
                    cell => format!("{cell:<width$}"),
                }
            });
            self.paint(*colour, cells.collect::<Vec<_>>().join("  ").trim_end())
        };
        all().map(line).collect::<Vec<_>>().join("\n")
    }
}

/// Both ends tell templates apart. A name from a file must not drive the terminal.
pub(super) fn shortened(text: &str, width: usize) -> String {
    let characters: Vec<_> = text.chars().map(|c| if c.is_control() { '?' } else { c }).collect();
    if characters.len() <= width {
        return characters.iter().collect();
    }
    let end = &characters[characters.len() - width.saturating_sub(1) / 3..];
    characters[..width.saturating_sub(1 + end.len())].iter().chain(&['…']).chain(end).collect()
}

/// Breaks lines between words, so that paths stay whole.
pub(super) fn wrapped(text: &str, indent: usize) -> String {
    let options =
        textwrap::Options::new(WIDTH - indent).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let text = text.replace(|c: char| c.is_control() && c != '\n', "?");
    textwrap::wrap(&text, options).join(&format!("\n{:indent$}", ""))
}

pub(super) fn size(bytes: u64) -> String {
    match bytes {
        0..0x400 => format!("{bytes} B"),
        0x400..0x10_0000 => format!("{:.1} KiB", bytes as f64 / 1024.0),
        0x10_0000..0x4000_0000 => format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20)),
        _ => format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)),
    }
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_and_holds_no_escape_of_a_names_own() {
        let rows = [(vec![format!("\x1b[2J{}end", "é".repeat(300)), "7".into()], Some(Colour::Red))];
        let plain = Painter(false).table(&["name", "count"], &rows);
        assert!(plain.lines().all(|line| line.chars().count() == WIDTH), "{plain}");
        assert!(!plain.contains('\x1b') && plain.ends_with("end      7"));
        assert_eq!(Painter(true).table(&["name", "count"], &rows).matches('\x1b').count(), 4);
    }
}
