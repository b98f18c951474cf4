//! What a module's objects define, as the modules beside it and the crates that use it must know that.

use super::symbols;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, json};
use cudagen_binary::relocatable::Relocatable;
use jzon::{JsonValue, object};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The suffix of each name that has one.
pub(crate) type Suffixes = BTreeMap<String, String>;

#[derive(Default)]
pub struct Offer {
    pub module: String,
    /// The files that it compiles.
    pub sources: BTreeSet<PathBuf>,
    pub suffixes: Suffixes,
    /// The ordinary functions and variables.
    pub strong: BTreeSet<String>,
    /// What it defines with `__attribute__((weak))`, for others to replace.
    pub overridable: BTreeSet<String>,
    /// The variables that are defined inline or in a template, apart from the standard library's.
    pub variables: BTreeMap<String, Variable>,
}

pub struct Variable {
    size: usize,
    /// A hash of the first value's bytes, which say nothing about where its addresses point.
    value: String,
    /// Whether it is a constant that holds addresses, or gets its value at run time. Its bytes then prove little.
    is_opaque: bool,
}

impl Variable {
    /// Text that differs between two definitions whose size or first value does.
    pub fn key(&self) -> String {
        format!("{}.{}", self.size, self.value)
    }

    /// Whether one source could give it another meaning under other macros, without a change to its bytes.
    pub fn may_differ(&self, name: &str) -> bool {
        self.is_opaque || symbols::demangled(name).contains('<')
    }
}

impl Offer {
    /// The definitions of these objects, before any has a suffix.
    pub fn of(module: &str, sources: &BTreeSet<PathBuf>, objects: &[Relocatable]) -> Self {
        let mut offer = Self { module: module.to_owned(), sources: sources.clone(), ..Self::default() };
        let definitions = Vec::from_iter(objects.iter().flat_map(Relocatable::definitions));
        let guards = definitions.iter().map(|one| one.name).filter(|name| name.starts_with("_ZGV")).into_set();
        for one in &definitions {
            let name = one.name;
            if one.is_strong {
                offer.strong.insert(name.to_owned());
            } else if !one.is_in_group {
                offer.overridable.insert(name.to_owned());
            } else if !one.is_code && symbols::is_variable(name) && !symbols::is_standard_variable(name) {
                let value = files::content_hash(one.value);
                let is_opaque = one.is_opaque || guards.contains(symbols::guard(name).as_str());
                offer.variables.insert(name.to_owned(), Variable { size: one.size, value, is_opaque });
            }
        }
        offer.overridable.retain(|name| !offer.strong.contains(name));
        offer.tie_guarded_variables();
        offer
    }

    /// MSVC's guards do not name their variables. So all of one function get one value, and are shared or kept together.
    fn tie_guarded_variables(&mut self) {
        let mut functions = BTreeMap::<_, Vec<_>>::new();
        for (name, variable) in self.variables.iter_mut().filter(|(name, _)| name.starts_with('?')) {
            if let Some(function) = symbols::enclosing_function(name) {
                functions.entry(function).or_default().push((name, variable));
            }
        }
        for all in functions.into_values().filter(|all| all.iter().any(|(name, _)| symbols::is_guard_of_msvc(name))) {
            let listing = String::from_iter(all.iter().map(|(name, variable)| format!("{name} {}\n", variable.key())));
            for (_, variable) in all {
                (variable.value, variable.is_opaque) = (files::content_hash(listing.as_bytes()), true);
            }
        }
    }

    /// An inline variable is how a header shares state on purpose, so two modules share it unless there is reason to doubt
    /// that. They may give it different first values. Or they may compile the same source, while the variable belongs to a
    /// template or its bytes do not show its value.
    pub fn shares_variable(&self, name: &str, other: &Self) -> bool {
        let (Some(ours), Some(theirs)) = (self.variables.get(name), other.variables.get(name)) else { return false };
        let are_twins = !self.sources.is_disjoint(&other.sources);
        ours.key() == theirs.key() && !(are_twins && (ours.may_differ(name) || theirs.is_opaque))
    }

    /// The crates that read this file may have another version of cudagen, so fields are only ever added to it.
    pub fn write(&self, path: &Path) -> Result<()> {
        let mut variables = JsonValue::new_object();
        for (name, Variable { size, value, is_opaque }) in &self.variables {
            variables[name] = object! { "size": *size, "value": value.as_str(), "is-opaque": *is_opaque };
        }
        let document = object! {
            module: self.module.as_str(),
            sources: json::of_paths(&Vec::from_iter(self.sources.iter().cloned())),
            suffixes: json::of_table(&self.suffixes),
            strong: json::of_texts(&Vec::from_iter(self.strong.iter().cloned())),
            overridable: json::of_texts(&Vec::from_iter(self.overridable.iter().cloned())),
            variables: variables,
        };
        files::write(path, document.dump())
    }

    pub fn read(path: &Path) -> Result<Self> {
        jzon::parse(&files::read_text(path)?).ok().and_then(|document| Self::from_json(&document)).ok_or_else(|| {
            Error::new(ErrorKind::Input, format!("{}, which another crate exports, cannot be read", path.display()))
                .fix("run `cargo clean`")
        })
    }

    fn from_json(document: &JsonValue) -> Option<Self> {
        let mut variables = BTreeMap::new();
        for (name, one) in document["variables"].entries() {
            let is_opaque = one["is-opaque"] == true;
            let variable = Variable { size: one["size"].as_usize()?, value: json::text(&one["value"])?, is_opaque };
            variables.insert(name.to_owned(), variable);
        }
        Some(Self {
            module: json::text(&document["module"])?,
            sources: json::paths(&document["sources"])?.into_iter().into_set(),
            suffixes: json::table(&document["suffixes"])?,
            strong: json::texts(&document["strong"])?.into_iter().into_set(),
            overridable: json::texts(&document["overridable"])?.into_iter().into_set(),
            variables,
        })
    }
}
