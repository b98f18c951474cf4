//! Bindings that a package keeps in its repository: its Rust API, and the facts which that API rests on.
//!
//! A build that has them needs no bindgen, and gives the same API for any architectures. Users keep
//! these files, so every later version must read formats 1 to 3. Their Rust stands inside that of `emit/images.rs`, so
//! its imports, `Kernels.0`, `Templates`, `Filled`, and whatever is public in `templates/runtime` must stay. A new method
//! of `Kernels` could clash with a committed kernel's.

mod branches;
pub(crate) mod facts;

use super::api::{Api, Member};
use super::names;
use crate::base::error::{Error, ErrorKind, Result};
use crate::config::Instances;
use crate::interface::NotBound;
use facts::{Differences, Facts, Scope};
use jzon::JsonValue;
use std::collections::BTreeSet;

const HEAD: &str = "// Written by `cargo cudagen bindings`, for cudagen to read. Do not edit or include it.\n";
/// The mark in front of each line of data, which is a JSON list of strings.
const DATA: &str = "//@ ";
/// The parts of the Rust, each of which follows a line of data with its name.
const SECTIONS: [&str; 5] = ["types", "methods", "fronts", "constants", "summary"];
/// The fix for every problem with a committed file.
pub(crate) const REWRITE: &str =
    "run `cargo cudagen bindings` with the options that this package uses for it, and commit the result";

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(crate) enum Format {
    /// It was written without asking the compiler about constants and calls.
    First = 1,
    /// It adds the `not bound` lines, the sources' macros, initial values, facts that hold with a type, doc comments,
    /// and the sections after `methods`.
    Second = 2,
    /// It tells the functions that can throw from the others.
    #[default]
    Current = 3,
}

#[derive(Default)]
pub(crate) struct Committed {
    pub architectures: Vec<String>,
    pub facts: Facts,
    pub api: Api,
    pub format: Format,
}

/// What committed bindings are checked with, apart from the facts.
pub(crate) struct Build<'a> {
    pub architectures: &'a [String],
    /// The names that the first release would have got wrong in these declarations.
    pub corrected: &'a [String],
    /// The tables of `instances` whose feature is off, or whose `requires` no architecture meets.
    pub left_out: &'a [&'a Instances],
    /// Asks the compiler for the [`facts::member_subject`]s that another architecture has.
    pub subjects_on: &'a dyn Fn(&str) -> Result<BTreeSet<String>>,
}

/// Declares every function as one that may throw, for a file that does not say which can.
fn with_unwinding(types: &str) -> String {
    types.replace("unsafe extern \"C\" {", "unsafe extern \"C-unwind\" {")
}

/// The text as it is compared, since Git and editors may change line ends and indentation.
fn without_spacing(text: &str) -> String {
    text.trim_start_matches('\u{feff}').split_ascii_whitespace().collect()
}

/// The architectures that a file covers.
#[cfg(feature = "cli")]
pub(crate) fn coverage(text: &str) -> Option<String> {
    Some(Committed::parse(text).ok()?.architectures.join(";"))
}

#[cfg(feature = "cli")]
pub(crate) fn is_committed_file(text: &str) -> bool {
    text.contains(HEAD.trim_end())
}

#[cfg(feature = "cli")]
pub(crate) fn has_older_format(text: &str) -> bool {
    Committed::parse(text).is_ok_and(|committed| committed.format < Format::Current)
}

fn checksum(text: &str) -> String {
    blake3::hash(without_spacing(text).as_bytes()).to_hex()[..16].to_owned()
}

fn data(fields: &[&str]) -> String {
    format!("{DATA}{}\n", JsonValue::from(fields).dump())
}

/// Whether a file is as good as a new draft. One of an older format is, if it lacks only what later ones have added.
#[cfg(feature = "cli")]
pub(crate) fn is_current(file: &str, draft: &str) -> bool {
    let comparable = |text: &str, format: Format| {
        let mut committed = Committed::parse(text).ok()?;
        if format < Format::Current {
            committed.facts.keep_second_format();
            committed.api.types = with_unwinding(&committed.api.types);
        }
        if format == Format::First {
            committed.facts.keep_first_format();
            committed.facts.widen_scopes();
            // The methods follow from the facts, and the kernels stood in the order of their symbols.
            let Api { images, mut kernels, variables, types, .. } = std::mem::take(&mut committed.api);
            kernels.sort_by(|a, b| (&a.symbol, &a.source).cmp(&(&b.symbol, &b.source)));
            let types = types.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("///")).collect();
            committed.api = Api { images, kernels, variables, types, ..Api::default() };
        }
        Some(without_spacing(&committed.text()))
    };
    Committed::parse(file).is_ok_and(|old| comparable(file, old.format) == comparable(draft, old.format))
}

impl Committed {
    pub fn text(&self) -> String {
        let mut rest = data(&["architectures", &self.architectures.join(" ")]);
        rest.extend(self.facts.0.iter().map(|((key, value), scope)| data(&["fact", key, value, &scope.text()])));
        rest.extend(self.api.images.iter().map(|name| data(&["image", name])));
        for (kind, members) in [("kernel", &self.api.kernels), ("variable", &self.api.variables)] {
            let line = |one: &Member| data(&[kind, &one.symbol, &one.method, &one.source, &one.architectures]);
            rest.extend(members.iter().map(line));
        }
        rest.extend(self.api.not_bound.iter().map(|one| data(&["not bound", &one.name, &one.reason])));
        let Api { types, methods, fronts, constants, summary, .. } = &self.api;
        for (name, code) in SECTIONS.iter().zip([types, methods, fronts, constants, summary]) {
            rest.extend([&data(&[name]), code].map(String::as_str));
        }
        format!("{HEAD}{}{rest}", data(&["format", &(Format::Current as u8).to_string(), &checksum(&rest)]))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let damaged = || {
            Error::new(
                ErrorKind::StaleBindings,
                "it is not as `cargo cudagen bindings` wrote it; was it edited or merged?",
            )
            .fix(REWRITE)
        };
        let fields = |line: &str| {
            let list = jzon::parse(line.trim_start().strip_prefix(DATA)?).ok()?;
            list.members().map(|word| word.as_str().map(str::to_owned)).collect::<Option<Vec<_>>>()
        };
        let (head, rest) = text.find(DATA).and_then(|at| text[at..].split_once('\n')).ok_or_else(damaged)?;
        let head = fields(head).ok_or_else(damaged)?;
        let [name, number, sum @ ..] = &head[..] else { return Err(damaged()) };
        let known = [Format::First, Format::Second, Format::Current];
        let format = match known.into_iter().find(|format| (*format as u8).to_string() == *number) {
            None if name == "format" => {
                let summary = format!("it has format {number:?}, which this cudagen does not know");
                return Err(Error::new(ErrorKind::StaleBindings, summary).fix("update cudagen"));
            }
            Some(format) if sum == [checksum(rest)] => format,
            _ => return Err(damaged()),
        };
        let mut found = Self { format, ..Self::default() };
        let mut section = 0;
        found.api.passes_no_lengths = format == Format::First;
        for line in rest.lines() {
            let Some(fields) = fields(line) else {
                let Api { types, methods, fronts, constants, summary, .. } = &mut found.api;
                *[types, methods, fronts, constants, summary][section] += &format!("{line}\n");
                continue;
            };
            match fields.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["architectures", list] => found.architectures = list.split_whitespace().map(str::to_owned).collect(),
                ["fact", key, value, scope] => found.facts.add(key.into(), value.into(), Scope::parse(scope)),
                ["image", name] => found.api.images.push(name.into()),
                [kind @ ("kernel" | "variable"), symbol, method, source, architectures] => {
                    let [symbol, method, source, architectures] =
                        [symbol, method, source, architectures].map(str::to_owned);
                    let members = if kind == "kernel" { &mut found.api.kernels } else { &mut found.api.variables };
                    members.push(Member { symbol, method, source, architectures });
                }
                ["not bound", name, reason] => found.api.not_bound.push(NotBound::new(name, reason)),
                [name] => section = SECTIONS.iter().position(|known| *known == name).ok_or_else(damaged)?,
                _ => return Err(damaged()),
            }
        }
        if format < Format::Current {
            found.api.types = with_unwinding(&found.api.types);
        }
        Ok(found)
    }

    /// The API, if it still fits what a build found.
    pub fn checked(mut self, mut now: Facts, build: &Build, warnings: &mut Vec<String>) -> Result<Api> {
        let Build { architectures: built, corrected, .. } = *build;
        self.facts.excuse_instances(build.left_out, &now, &facts::stand_ins(built, &self.architectures));
        if self.format == Format::First {
            now.keep_first_format();
        }
        let Differences { mut stale, new_elsewhere, gone_elsewhere } =
            self.facts.against(&self.architectures, &now, built);
        stale.extend(
            corrected
                .iter()
                .filter(|name| names::declared_in(&self.api.types).contains(name.as_str()))
                .map(|name| format!("`{name}` turned out not to be as the compiler has it")),
        );
        // An `#if` may leave a kernel out for an architecture that is not covered, and then a covered one still has it.
        for (arch, subjects) in gone_elsewhere {
            let present = (build.subjects_on)(&arch)?;
            let gone = subjects.iter().filter(|subject| !present.contains(*subject));
            stale.extend(gone.map(|subject| format!("{} is gone", facts::shown(subject))));
        }
        if !stale.is_empty() {
            let more = (stale.len() > 10).then(|| format!("and {} more", stale.len() - 10));
            return Err(Error::new(ErrorKind::StaleBindings, "its committed bindings are stale")
                .list("since they were written", stale.into_iter().take(10).chain(more))
                .fix(REWRITE));
        }
        if let Some(first) = new_elsewhere.first() {
            warnings.push(format!(
                "{first} is not bound; the committed bindings are stale, or differ because they do not cover {0}: \
                 run `cargo cudagen bindings --arch \"all;{0}\"`",
                built.join(";")
            ));
        }
        Ok(self.api)
    }
}
