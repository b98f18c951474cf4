//! Bindings that a package keeps in its repository: its Rust API, and the facts which that API rests on.
//!
//! A build that has them needs no bindgen, and gives the same API for any architectures. Users keep
//! these files, so every later version must read format 1. Its `methods` stand inside
//! `templates/runtime`, whose imports, `Kernels.0`, `argument`, and `Module` with `check_stream`, `launch`
//! and `variable` must therefore stay. A new method of `Kernels` could clash with a committed kernel's.

mod branches;
pub(crate) mod facts;

use super::api::{Api, Member};
use crate::base::error::{Error, ErrorKind, Result};
use facts::{Differences, Facts, Scope};
use jzon::JsonValue;

const HEAD: &str = "// Written by `cargo cudagen bindings`, for cudagen to read. Do not edit or include it.\n";
const FORMAT: &str = "1";
/// The mark in front of each line of data, which is a JSON list of strings.
const DATA: &str = "//@ ";
/// The fix for every problem with a committed file.
pub(crate) const REWRITE: &str =
    "run `cargo cudagen bindings` with the options that this package uses for it, and commit the result";

#[derive(Default)]
pub(crate) struct Committed {
    pub architectures: Vec<String>,
    pub facts: Facts,
    pub api: Api,
}

/// The text as it is compared, since Git and editors may change line ends and indentation.
pub(crate) fn without_spacing(text: &str) -> String {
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

fn checksum(text: &str) -> String {
    blake3::hash(without_spacing(text).as_bytes()).to_hex()[..16].to_owned()
}

fn data(fields: &[&str]) -> String {
    format!("{DATA}{}\n", JsonValue::from(fields).dump())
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
        rest +=
            &[&data(&["types"]), &self.api.types, &data(&["methods"]), &self.api.methods].map(String::as_str).concat();
        format!("{HEAD}{}{rest}", data(&["format", FORMAT, &checksum(&rest)]))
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
        match &fields(head).ok_or_else(damaged)?[..] {
            [name, format, ..] if name == "format" && format != FORMAT => {
                return Err(Error::new(
                    ErrorKind::StaleBindings,
                    format!("it has format {format:?}, which this cudagen does not know"),
                )
                .fix("update cudagen"));
            }
            [_, _, sum] if *sum == checksum(rest) => {}
            _ => return Err(damaged()),
        }
        let (mut found, mut in_methods) = (Self::default(), false);
        for line in rest.lines() {
            let Some(fields) = fields(line) else {
                *(if in_methods { &mut found.api.methods } else { &mut found.api.types }) += &format!("{line}\n");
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
                ["types"] => in_methods = false,
                ["methods"] => in_methods = true,
                _ => return Err(damaged()),
            }
        }
        Ok(found)
    }

    /// The API, if it still fits what a build for these architectures found.
    pub fn checked(self, now: &Facts, built: &[String], warnings: &mut Vec<String>) -> Result<Api> {
        let Differences { stale, new_elsewhere, gone_elsewhere } = self.facts.against(&self.architectures, now, built);
        if !stale.is_empty() {
            let more = (stale.len() > 10).then(|| format!("and {} more", stale.len() - 10));
            return Err(Error::new(ErrorKind::StaleBindings, "its committed bindings are stale")
                .list("since they were written", stale.into_iter().take(10).chain(more))
                .fix(REWRITE));
        }
        for (subjects, what) in [(new_elsewhere, "is not bound"), (gone_elsewhere, "is bound, but not in this build")] {
            if let Some(first) = subjects.first() {
                warnings.push(format!(
                    "{first} {what}; the committed bindings are stale, or differ because they do not cover {0}: \
                     run `cargo cudagen bindings --arch \"all;{0}\"`",
                    built.join(";")
                ));
            }
        }
        Ok(self.api)
    }
}
