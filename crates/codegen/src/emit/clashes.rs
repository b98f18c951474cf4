//! The one rule for clashing names: the user's name stays, and the generated one gets `_` behind it.

use crate::api::Api;
use crate::names;
use std::collections::BTreeSet;

/// The user's names in one scope of a module's Rust.
#[derive(Default)]
pub(super) struct UsersNames<'a>(BTreeSet<&'a str>);

impl<'a> UsersNames<'a> {
    /// The types, functions, variables, constants and generic fronts of the module itself.
    pub fn of_items(api: &'a Api) -> Self {
        let mut all = names::declared_in(&api.types);
        all.extend(names::declared_in(&api.constants));
        all.extend(fronts(api));
        Self(all)
    }

    /// The methods that can be called on `Kernels`.
    pub fn of_methods(api: &'a Api) -> Self {
        let mut all = fronts(api);
        for member in api.kernels.iter().chain(&api.variables) {
            all.insert(&member.method);
        }
        Self(all)
    }

    pub fn contains(&self, name: &str) -> bool {
        self.0.contains(name)
    }

    /// How a `use` brings a generated item into this scope.
    pub fn export(&self, usual: &str) -> String {
        if self.contains(usual) { format!("{usual} as {}", self.free(usual)) } else { usual.to_owned() }
    }

    /// The name that a generated item gets in this scope.
    pub fn free(&self, usual: &str) -> String {
        let mut name = usual.to_owned();
        while self.contains(&name) {
            name.push('_');
        }
        name
    }
}

fn fronts(api: &Api) -> BTreeSet<&str> {
    let mut all = BTreeSet::new();
    for line in api.fronts.lines() {
        all.extend(line.trim().strip_prefix("pub mod ").and_then(|rest| rest.strip_suffix(" {")));
    }
    all
}
