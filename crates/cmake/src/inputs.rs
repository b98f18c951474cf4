//! Reads which files the build rules of some targets start from.
//!
//! CMake's File API leaves out the `DEPENDS` of custom commands, so only the generated rules have them.

use cudagen_base::collections::Collect;
use cudagen_base::files;
use cudagen_cpp::depfile;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The files that `targets` need and that no rule makes. Generators other than Ninja and Make give none.
pub(crate) fn of_targets(build: &Path, targets: &[&str], build_type: &str) -> BTreeSet<PathBuf> {
    let found = if build.join("build.ninja").exists() {
        from_ninja(build, targets, build_type)
    } else {
        let MakeRules { mut needed, made } = make_rules(build, targets);
        needed.retain(|path| !made.contains(path));
        needed
    };
    found.iter().map(|path| files::tidy(&build.join(path))).filter(|path| path.is_file()).into_set()
}

/// The files that the rules of `targets` make, if the generator is Make.
pub(crate) fn made_by_make(build: &Path, targets: &[&str]) -> Vec<PathBuf> {
    make_rules(build, targets).made.iter().map(|path| build.join(path)).collect()
}

/// The files are read here because only Ninja 1.11 and later have `-t inputs`.
fn from_ninja(build: &Path, targets: &[&str], build_type: &str) -> Vec<PathBuf> {
    let mut needs = BTreeMap::new();
    for name in ["build.ninja", "CMakeFiles/common.ninja", &format!("CMakeFiles/impl-{build_type}.ninja")] {
        let text = files::read_text(&build.join(name)).unwrap_or_default();
        for Edge { outputs, inputs } in text.lines().filter_map(ninja_edge).filter(|edge| !edge.inputs.is_empty()) {
            needs.extend(outputs.into_iter().map(|output| (output, inputs.clone())));
        }
    }
    let mut pending: Vec<_> =
        targets.iter().flat_map(|name| [name.to_string(), format!("{name}:{build_type}")]).collect();
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    while let Some(name) = pending.pop() {
        if seen.insert(name.clone()) {
            match needs.get(&name) {
                Some(inputs) => pending.extend_from_slice(inputs),
                None => found.push(name.into()),
            }
        }
    }
    found
}

/// A line of the form `build OUTPUTS: RULE INPUTS`.
struct Edge {
    outputs: Vec<String>,
    inputs: Vec<String>,
}

fn ninja_edge(line: &str) -> Option<Edge> {
    let mut characters = line.strip_prefix("build ")?.chars();
    let mut words = vec![String::new()];
    let mut outputs = None;
    while let Some(character) = characters.next() {
        match character {
            '$' => words.last_mut()?.push(characters.next()?),
            ':' if outputs.is_none() => outputs = Some(std::mem::replace(&mut words, vec![String::new()])),
            ' ' | '|' => words.push(String::new()),
            _ => words.last_mut()?.push(character),
        }
    }
    let filled = |words: Vec<String>| words.into_iter().filter(|word| !word.is_empty());
    Some(Edge { outputs: filled(outputs?).collect(), inputs: filled(words).skip(1).collect() })
}

#[derive(Default)]
struct MakeRules {
    needed: Vec<PathBuf>,
    made: BTreeSet<PathBuf>,
}

fn make_rules(build: &Path, targets: &[&str]) -> MakeRules {
    let folders = files::read_text(&build.join("CMakeFiles/TargetDirectories.txt")).unwrap_or_default();
    let is_wanted = |folder: &&Path| targets.iter().any(|name| folder.ends_with(format!("{name}.dir")));
    let mut rules = MakeRules::default();
    for folder in folders.lines().map(Path::new).filter(is_wanted) {
        let text = files::read_text(&folder.join("build.make")).unwrap_or_default().replace("$(EQUALS)", "=");
        for rule in text.lines().filter(|line| !line.starts_with(['#', '\t'])) {
            let Some(output) = rule.split_once(": ").map(|(output, _)| output).or(rule.strip_suffix(':')) else {
                continue;
            };
            rules.made.extend(depfile::parse(&format!("rule: {output}")));
            rules.needed.extend(depfile::parse(rule));
        }
    }
    rules
}
