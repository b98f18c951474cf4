//! The line information in PTX: the `.loc` lines in its code, and the files and function names that they refer to.

use cudagen_base::search;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

const LOC: &str = "\n\t.loc\t";
const LABEL: &str = "$L__info_string";

/// The files and the names of inlined functions, each by its number.
#[derive(Clone, Default)]
pub(super) struct LineTable {
    files: Numbered,
    names: Numbered,
}

#[derive(Clone, Default)]
struct Numbered {
    texts: BTreeMap<u32, String>,
    numbers: HashMap<String, u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Place {
    pub file: u32,
    pub line: u32,
}

impl Numbered {
    fn insert(&mut self, number: u32, text: &str) {
        self.texts.insert(number, text.to_owned());
        self.numbers.insert(text.to_owned(), number);
    }

    /// The number here of what has `number` in another table. It is added if it is new.
    fn adopt(&mut self, number: u32, other: &Self) -> Option<u32> {
        let text = other.texts.get(&number)?;
        if !self.numbers.contains_key(text) {
            self.insert(self.texts.last_key_value().map_or(Some(1), |(last, _)| last.checked_add(1))?, text);
        }
        self.numbers.get(text).copied()
    }
}

impl LineTable {
    /// Takes in the `.file` line or the section that `text` starts with, and returns what follows.
    pub fn read<'t>(&mut self, text: &'t str) -> Option<&'t str> {
        if let Some(rest) = text.strip_prefix(".file") {
            let (line, rest) = rest.split_once('\n').unwrap_or((rest, ""));
            let (number, name) = line.trim().split_once(' ')?;
            self.files.insert(number.parse().ok()?, name);
            return Some(rest);
        }
        let inside = text.strip_prefix(".section")?.trim_start().strip_prefix(".debug_str")?;
        let (inside, rest) = inside.trim_start().strip_prefix('{')?.split_once('}')?;
        for entry in inside.split(LABEL).skip(1) {
            let (number, bytes) = entry.split_once(':')?;
            self.names.insert(number.parse().ok()?, bytes.trim());
        }
        Some(rest)
    }

    /// Each file's number with its path.
    pub fn paths(&self) -> impl Iterator<Item = (u32, &str)> {
        self.files.texts.iter().map(|(number, text)| (*number, text.split('"').nth(1).unwrap_or_default()))
    }

    /// Code of a module that has the table `own`, with the numbers of this table.
    pub fn adopt(&mut self, code: &str, own: &Self) -> Option<String> {
        let Self { files, names } = self;
        let mut place = |place: Place| Some(Place { file: files.adopt(place.file, &own.files)?, ..place });
        rewritten(code, &mut place, &mut |number| names.adopt(number, &own.names))
    }
}

impl fmt::Display for LineTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, name) in &self.files.texts {
            writeln!(f, "\t.file\t{number} {name}")?;
        }
        if !self.names.texts.is_empty() {
            writeln!(f, "\t.section\t.debug_str\n\t{{")?;
            for (number, bytes) in &self.names.texts {
                writeln!(f, "{LABEL}{number}:\n{bytes}")?;
            }
            writeln!(f, "\t}}")?;
        }
        Ok(())
    }
}

/// Code with new numbers in its `.loc` lines. Returns `None` if there is none for some number.
pub(super) fn rewritten(
    code: &str,
    place: &mut dyn FnMut(Place) -> Option<Place>,
    name: &mut dyn FnMut(u32) -> Option<u32>,
) -> Option<String> {
    let mut result = String::with_capacity(code.len());
    let mut copied = 0;
    // Unrolled loops repeat the same few lines thousands of times.
    let mut known = HashMap::<&str, String>::new();
    for start in search::matches(code, LOC).map(|at| at + LOC.len()) {
        let end = start + search::find(&code.as_bytes()[start..], "\n")?;
        let old = &code[start..end];
        result += &code[copied..start];
        copied = end;
        if let Some(new) = known.get(old) {
            result += new;
        } else {
            let new = rewritten_operands(old, place, name)?;
            result += &new;
            known.insert(old, new);
        }
    }
    Some(result + &code[copied..])
}

/// `operands` are as in `2 422 9, function_name $L__info_string1, inlined_at 1 10 73`.
fn rewritten_operands(
    operands: &str,
    place: &mut dyn FnMut(Place) -> Option<Place>,
    name: &mut dyn FnMut(u32) -> Option<u32>,
) -> Option<String> {
    let mut parts = Vec::new();
    for part in operands.split(", ") {
        if let Some(label) = part.strip_prefix("function_name ") {
            parts.push(format!("function_name {LABEL}{}", name(label.strip_prefix(LABEL)?.parse().ok()?)?));
            continue;
        }
        let numbers = part.trim_start_matches("inlined_at ");
        let [file, line, column] = Vec::from_iter(numbers.split(' '))[..] else { return None };
        let Place { file, line } = place(Place { file: file.parse().ok()?, line: line.parse().ok()? })?;
        parts.push(format!("{}{file} {line} {column}", &part[..part.len() - numbers.len()]));
    }
    Some(parts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(mut text: &str) -> LineTable {
        let mut table = LineTable::default();
        while !text.trim().is_empty() {
            text = table.read(text.trim_start()).unwrap();
        }
        table
    }

    #[test]
    fn adopted_code_names_the_same_files_and_functions() {
        let mut first = table(".file\t1 \"/k.cu\"\n.section\t.debug_str\n{\n$L__info_string0:\n.b8 97,0\n}");
        let second =
            table(".file\t1 \"/h.h\"\n.file\t2 \"/k.cu\"\n.section .debug_str {$L__info_string0:\n.b8 98,0\n}");
        let code = "{\n\t.loc\t1 4 2, function_name $L__info_string0, inlined_at 2 9 3\n\tret;\n}";
        let expected = "{\n\t.loc\t2 4 2, function_name $L__info_string1, inlined_at 1 9 3\n\tret;\n}";
        assert_eq!(first.adopt(code, &second).unwrap(), expected);
        let written = table(&first.to_string());
        assert_eq!(Vec::from_iter(written.paths()), [(1, "/k.cu"), (2, "/h.h")]);
        assert_eq!(written.names.texts[&1], ".b8 98,0");
    }
}
