//! What a pack asks of a build, beyond its settings and its files. Format 1 recorded none of this.

use super::Variables;
use cudagen_base::json;
use cudagen_base::text::join;
use cudagen_config::arch::Arch;
use cudagen_config::toolchain::Version;
use jzon::{JsonValue, object};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Debug, Default)]
pub struct Conditions {
    pub variables: Variables,
    /// The architectures that its code runs on, but for which the sources have other code.
    pub other_code_for: BTreeSet<Arch>,
    /// For each shared library, the symbols that it needs and that no symbol version vouches for.
    pub symbols: BTreeMap<String, String>,
    /// The oldest driver that can unpack its images, where they are compressed in a newer way.
    pub driver: Option<Version>,
    /// Why nobody can tell whether a build on another machine would give the same program, as a clause.
    pub doubt: Option<String>,
}

impl Conditions {
    pub(super) fn to_json(&self) -> JsonValue {
        object! {
            "variables": self.variables.to_json(),
            "other-code-for": join(&self.other_code_for, " "),
            "symbols": json::of_table(&self.symbols),
            "driver": self.driver.map(|version| version.to_string()),
            "doubt": self.doubt.clone(),
        }
    }

    pub(super) fn from_json(value: &JsonValue) -> Option<Self> {
        let other_code_for = value["other-code-for"].as_str()?.split_whitespace().map(Arch::parse);
        Some(Self {
            variables: Variables::from_json(&value["variables"])?,
            other_code_for: other_code_for.collect::<Option<_>>()?,
            symbols: json::table(&value["symbols"])?,
            driver: match value["driver"].as_str() {
                Some(text) => Some(Version::parse(text)?),
                None => None,
            },
            doubt: json::text(&value["doubt"]),
        })
    }
}
