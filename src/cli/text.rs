//! Lays reports out in 100 columns. They always hold their colours, which `print_report` removes where nobody is looking.

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, Table, presets};

pub(super) const WIDTH: usize = 100;
/// The space between two columns.
const GAP: u16 = 2;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const RED: Style = AnsiColor::Red.on_default();
pub(super) const GREEN: Style = AnsiColor::Green.on_default();
pub(super) const YELLOW: Style = AnsiColor::Yellow.on_default();

pub(super) struct Row {
    pub cells: Vec<String>,
    pub style: Style,
}

impl Row {
    pub fn plain(cells: Vec<String>) -> Self {
        Self { cells, style: PLAIN }
    }
}

pub(super) fn paint(style: Style, text: &str) -> String {
    format!("{style}{text}{style:#}")
}

/// Each row takes one line, and numbers go to the right.
pub(super) fn table(head: &[&str], rows: &[Row]) -> String {
    let head = Row { cells: head.iter().map(|cell| cell.to_string()).collect(), style: BOLD };
    let all = Vec::from_iter(std::iter::once(&head).chain(rows));
    let widths = fitting_widths(&all);
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    for row in &all {
        table.add_row(row.cells.iter().zip(&widths).map(|(cell, width)| shortened(cell, *width)));
    }
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((0, GAP));
        if rows.iter().all(|row| is_number(&row.cells[index])) {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Vec::from_iter(table.lines().zip(all).map(|(line, row)| paint(row.style, line.trim_end()))).join("\n")
}

/// The widest column gives way where the table is too wide.
fn fitting_widths(rows: &[&Row]) -> Vec<usize> {
    let longest = |column: usize| rows.iter().map(|row| row.cells[column].chars().count()).max().unwrap_or(0);
    let mut widths = Vec::from_iter((0..rows[0].cells.len()).map(longest));
    let gaps = usize::from(GAP) * widths.len().saturating_sub(1);
    while widths.iter().sum::<usize>() + gaps > WIDTH
        && let Some(widest) = widths.iter_mut().max()
    {
        *widest -= 1;
    }
    widths
}

fn is_number(cell: &str) -> bool {
    cell.starts_with(|c: char| c.is_ascii_digit() || c == '?' || c == '-') && !cell.contains('(')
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
    use anstream::adapter::strip_str;

    #[test]
    fn a_table_fits_and_holds_no_escape_of_a_names_own() {
        let rows = [Row { cells: vec![format!("\x1b[2J{}end", "é".repeat(300)), "7".into()], style: RED }];
        let coloured = table(&["name", "count"], &rows);
        let plain = strip_str(&coloured).to_string();
        assert!(plain.lines().all(|line| line.chars().count() == WIDTH), "{plain}");
        assert!(plain.contains("?[2J") && plain.ends_with("end      7"));
        assert_eq!(coloured.matches('\x1b').count(), 4);
    }

    #[test]
    fn words_go_to_the_left_and_numbers_to_the_right() {
        let rows = [["a", "1.5 s", "yes"], ["longer", "-", ""]].map(|cells| Row::plain(cells.map(String::from).into()));
        let plain = strip_str(&table(&["name", "time", "ok"], &rows)).to_string();
        assert_eq!(plain, "name     time  ok\na       1.5 s  yes\nlonger      -");
    }
}
