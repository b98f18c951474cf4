//! A module's `requires`: which architectures its code is written for.

use super::{Arch, Architectures, Features};
use cudagen_base::error::{Error, ErrorKind, Result};
use std::collections::BTreeSet;
use std::fmt;

/// Alternatives separated by `;` or `|`, each made of conditions separated by `,`.
#[derive(Clone, Debug)]
pub struct Requirement {
    text: String,
    alternatives: Vec<Vec<Condition>>,
}

#[derive(Clone, Copy, Debug)]
struct Condition {
    operator: &'static str,
    arch: Arch,
}

impl Requirement {
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let alternatives = lower.split([';', '|']).filter(|part| !part.trim().is_empty());
        let alternatives: Option<Vec<Vec<_>>> =
            alternatives.map(|part| part.split(',').map(Condition::parse).collect()).collect();
        // `90a, 100a` could never be met, and surely means one or the other.
        let one_suffix = |all: &Vec<Condition>| all.iter().filter(|c| c.arch.features != Features::Plain).count() < 2;
        match alternatives {
            Some(alternatives) if !alternatives.is_empty() && alternatives.iter().all(one_suffix) => {
                Ok(Self { text: text.to_owned(), alternatives })
            }
            _ => Err(Error::new(ErrorKind::Architecture, format!("`requires = {text:?}` is not a requirement"))
                .fix("write \">=80\", \">=80, <100\", \"=89\", \"90a\" or \"100f\"; separate alternatives with `;`")),
        }
    }

    /// What a selected architecture is built as, or `None` where it does not qualify.
    pub fn adapt(&self, selected: Arch) -> Option<Arch> {
        let adapt = |all: &Vec<Condition>| all.iter().try_fold(selected, |arch, condition| condition.adapt(arch));
        self.alternatives.iter().find_map(adapt)
    }

    /// The reason why a module is left out of a build for these architectures.
    pub fn unmet_by(&self, selected: &Architectures) -> String {
        format!("none of the selected architectures ({selected}) meets `requires = \"{self}\"`")
    }

    /// For each alternative, the lowest plain architecture that nvcc can build it for.
    pub(super) fn lowest<'a>(&'a self, supported: &'a BTreeSet<Arch>) -> impl Iterator<Item = Arch> + 'a {
        self.alternatives.iter().filter_map(|all| {
            let buildable = |arch: &&Arch| {
                let named = all.iter().any(|condition| condition.arch.capability == arch.capability);
                let adapted = all.iter().try_fold(**arch, |arch, condition| condition.adapt(arch));
                (named || !arch.capability.is_tegra()) && adapted.is_some_and(|arch| supported.contains(&arch))
            };
            supported.iter().filter(|arch| arch.features == Features::Plain).find(buildable).copied()
        })
    }
}

impl Condition {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let operator = [">=", "<=", "==", ">", "<", "=", ""].into_iter().find(|operator| text.starts_with(operator))?;
        let number = text[operator.len()..].trim_start();
        let arch = Arch::parse(number.strip_prefix("sm_").unwrap_or(number))?;
        (arch.features == Features::Plain || matches!(operator, "" | "=" | "==")).then_some(Self { operator, arch })
    }

    fn adapt(self, selected: Arch) -> Option<Arch> {
        let have = selected.capability;
        let want = self.arch.capability;
        let met = match (self.arch.features, self.operator) {
            (Features::Plain, "" | ">=") => have >= want,
            (Features::Plain, ">") => have > want,
            (Features::Plain, "<=") => have <= want,
            (Features::Plain, "<") => have < want,
            (Features::Plain, _) => have == want,
            _ => self.arch.code_runs_on(have),
        };
        met.then_some(Arch { capability: have, features: selected.features.max(self.arch.features) })
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
