//! `allow` and `block`: which declarations get a binding.

use cudagen_base::text::nearest;
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default, Hash)]
pub struct Selection {
    pub allow: Vec<String>,
    pub block: Vec<String>,
    /// The globs that all modules share. A module need not have a use for these.
    pub inherited: Vec<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.allow.is_empty() && self.block.is_empty()
    }

    /// `name` is as in C++, with its namespaces.
    pub fn admits(&self, name: &str) -> bool {
        let is_listed = |globs: &[String]| globs.iter().any(|glob| matches(glob, name));
        (self.allow.is_empty() || is_listed(&self.allow)) && !is_listed(&self.block)
    }

    pub fn globs(&self) -> impl Iterator<Item = (&'static str, &String)> {
        self.allow.iter().map(|glob| ("allow", glob)).chain(self.block.iter().map(|glob| ("block", glob)))
    }

    /// A warning for each of the module's own globs that fits none of the `declared` names.
    pub fn unmatched(&self, module: &str, declared: &BTreeSet<String>) -> Vec<String> {
        let is_unmatched =
            |glob: &String| !self.inherited.contains(glob) && !declared.iter().any(|name| matches(glob, name));
        let warning = |(key, glob): (&str, &String)| {
            let guess =
                nearest(glob, declared.iter().map(String::as_str)).map(|name| format!("; did you mean `{name}`?"));
            format!("`{glob}` in `{key}` matches no declaration of module `{module}`{}", guess.unwrap_or_default())
        };
        self.globs().filter(|(_, glob)| is_unmatched(glob)).map(warning).collect()
    }
}

/// A glob may leave out the template arguments of a name, and its namespaces too.
fn matches(glob: &str, name: &str) -> bool {
    let qualified = name.split('<').next().unwrap_or_default();
    let bare = qualified.rsplit("::").next().unwrap_or_default();
    glob::Pattern::new(glob).is_ok_and(|pattern| pattern.matches(qualified) || pattern.matches(bare))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn block_beats_allow_and_namespaces_may_be_left_out() {
        let allow = vec!["ops_*".into(), "sim::*".into(), "stpe".into()];
        let block = vec!["*_internal".into()];
        let selection = Selection { allow, block, inherited: Vec::new() };
        let names = ["ops_add", "a::ops_add<int>", "sim::step", "ops_internal", "step"];
        assert_eq!(names.map(|name| selection.admits(name)), [true, true, true, false, false]);
        assert_eq!(
            selection.unmatched("m", &names.map(str::to_owned).into()),
            ["`stpe` in `allow` matches no declaration of module `m`; did you mean `step`?"]
        );
    }
}
