//! The file of committed bindings: how it is written, read and checked.

use super::differences::{self, Build, Differences};
use super::facts::Facts;
use super::second_format;
use crate::api::{Api, Member};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_cpp::interface::NotBound;
use jzon::JsonValue;

const HEAD: &str = "// Written by `cargo cudagen bindings`, for cudagen to read. Do not edit or include it.\n";
/// The mark in front of each line of data, which is a JSON list of strings.
const DATA: &str = "//@ ";
/// The parts of the Rust, each of which follows a line of data with its name.
const SECTIONS: [&str; 5] = ["types", "methods", "fronts", "constants", "summary"];
/// The most changes that an error lists.
const LISTED: usize = 10;
/// The fix for every problem with a committed file.
pub const REWRITE: &str =
    "run `cargo cudagen bindings` with the options that this package uses for it, and commit the result";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Format {
    Second = 2,
    /// It has its facts as records, and tells the functions that can throw from the others.
    #[default]
    Current = 3,
}

#[derive(Default)]
pub struct Committed {
    pub architectures: Vec<String>,
    pub facts: Facts,
    pub api: Api,
    pub format: Format,
}

/// What a committed file holds.
pub enum Stored {
    Usable(Box<Committed>),
    /// Format 1 was written without asking the compiler about constants and calls, so it can be silently wrong.
    Obsolete,
}

impl Stored {
    pub fn parse(text: &str) -> Result<Self> {
        let (head, rest) = text.find(DATA).and_then(|at| text[at..].split_once('\n')).ok_or_else(damaged)?;
        let head = fields(head).ok_or_else(damaged)?;
        let (format, sum) = match Vec::from_iter(head.iter().map(String::as_str))[..] {
            ["format", "1", ..] => return Ok(Self::Obsolete),
            ["format", "2", sum] => (Format::Second, sum),
            ["format", "3", sum] => (Format::Current, sum),
            ["format", "2" | "3", ..] => return Err(damaged()),
            ["format", number, ..] => {
                let summary = format!("it has format {number:?}, which this cudagen does not know");
                return Err(Error::new(ErrorKind::StaleBindings, summary).fix("update cudagen"));
            }
            _ => return Err(damaged()),
        };
        if sum != checksum(rest) {
            return Err(damaged());
        }
        Ok(Self::Usable(Box::new(Committed::read(rest, format).ok_or_else(damaged)?)))
    }
}

fn damaged() -> Error {
    let summary = "it is not as `cargo cudagen bindings` wrote it; was it edited or merged?";
    Error::new(ErrorKind::StaleBindings, summary).fix(REWRITE)
}

/// The text as it is compared, since Git and editors may change line ends and indentation.
fn without_spacing(text: &str) -> String {
    text.trim_start_matches('\u{feff}').split_ascii_whitespace().collect()
}

fn checksum(text: &str) -> String {
    blake3::hash(without_spacing(text).as_bytes()).to_hex()[..16].to_owned()
}

fn data(fields: &[&str]) -> String {
    format!("{DATA}{}\n", JsonValue::from(fields).dump())
}

/// The opposite of [`data`]. Returns `None` for a line of Rust.
fn fields(line: &str) -> Option<Vec<String>> {
    let list = jzon::parse(line.trim_start().strip_prefix(DATA)?).ok()?;
    list.members().map(|word| word.as_str().map(str::to_owned)).collect()
}

impl Committed {
    pub fn text(&self) -> String {
        let mut rest = data(&["architectures", &self.architectures.join(" ")]);
        for mut row in self.facts.rows() {
            row.insert(0, "fact");
            rest += &data(&row);
        }
        for name in &self.api.images {
            rest += &data(&["image", name]);
        }
        for (kind, members) in [("kernel", &self.api.kernels), ("variable", &self.api.variables)] {
            for Member { symbol, method, source, architectures } in members {
                rest += &data(&[kind, symbol, method, source, architectures]);
            }
        }
        for NotBound { name, reason } in &self.api.not_bound {
            rest += &data(&["not bound", name, reason]);
        }
        let Api { types, methods, fronts, constants, summary, .. } = &self.api;
        for (name, code) in SECTIONS.iter().zip([types, methods, fronts, constants, summary]) {
            rest += &data(&[name]);
            rest += code;
        }
        format!("{HEAD}{}{rest}", data(&["format", &(Format::Current as u8).to_string(), &checksum(&rest)]))
    }

    /// Reads what follows the line with the format.
    fn read(text: &str, format: Format) -> Option<Self> {
        let mut found = Self { format, ..Self::default() };
        let mut section = 0;
        for line in text.lines() {
            let Some(fields) = fields(line) else {
                let Api { types, methods, fronts, constants, summary, .. } = &mut found.api;
                *[types, methods, fronts, constants, summary][section] += &format!("{line}\n");
                continue;
            };
            match Vec::from_iter(fields.iter().map(String::as_str))[..] {
                ["architectures", list] => found.architectures = list.split_whitespace().map(str::to_owned).collect(),
                ["fact", ref row @ ..] => match format {
                    Format::Second => second_format::add_fact(&mut found.facts, row)?,
                    Format::Current => found.facts.add_row(row)?,
                },
                ["image", name] => found.api.images.push(name.into()),
                [kind @ ("kernel" | "variable"), symbol, method, source, architectures] => {
                    let members = if kind == "kernel" { &mut found.api.kernels } else { &mut found.api.variables };
                    members.push(Member {
                        symbol: symbol.into(),
                        method: method.into(),
                        source: source.into(),
                        architectures: architectures.into(),
                    });
                }
                ["not bound", name, reason] => found.api.not_bound.push(NotBound::new(name, reason)),
                [name] => section = SECTIONS.iter().position(|known| *known == name)?,
                _ => return None,
            }
        }
        if format == Format::Second {
            second_format::upgrade(&mut found.api);
        }
        Some(found)
    }

    /// The API, if it still fits what a build found.
    pub fn checked(mut self, now: &Facts, build: &Build, warnings: &mut Vec<String>) -> Result<Api> {
        if self.format == Format::Second {
            second_format::rename_constants(&mut self.facts, now);
        }
        let Differences { stale, new_elsewhere } = differences::between(self.facts, &self.architectures, now, build)?;
        if !stale.is_empty() {
            let mut listed = Vec::from_iter(stale.iter().take(LISTED).map(ToString::to_string));
            if stale.len() > LISTED {
                listed.push(format!("and {} more", stale.len() - LISTED));
            }
            return Err(Error::new(ErrorKind::StaleBindings, "its committed bindings are stale")
                .list("since they were written", listed)
                .fix(REWRITE));
        }
        if let Some(first) = new_elsewhere.first() {
            warnings.push(format!(
                "{first} is not bound; the committed bindings are stale, or differ because they do not cover {0}: \
                 run `cargo cudagen bindings --arch \"all;{0}\"`",
                build.architectures.join(";")
            ));
        }
        Ok(self.api)
    }
}

impl Committed {
    /// Whether a file starts as those do that the command writes, so that it may be overwritten.
    pub fn is_ours(text: &str) -> bool {
        text.contains(HEAD.trim_end())
    }

    /// Whether this is as good as a new draft. Format 2 is, if it lacks only what the later one has added.
    pub fn matches(&self, mut draft: Self) -> bool {
        if self.format == Format::Second {
            draft.facts.all.retain(|fact, _| fact.subject.topic != super::facts::Topic::Unwinding);
            draft.api.types = second_format::with_unwinding(&draft.api.types);
        }
        // Plain comments are ours, and the first line of data holds a checksum that covers them.
        let comparable = |committed: &Self| {
            let text = committed.text();
            let lines = text.lines().skip(2).filter(|line| !line.trim_start().starts_with("// "));
            without_spacing(&String::from_iter(lines))
        };
        comparable(self) == comparable(&draft)
    }
}
