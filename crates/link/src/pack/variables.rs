//! The variables that only some modules depend on, such as those that a CMake project reads.
//!
//! The index has a hash in place of each value, because a value may be a secret.

use super::Anchors;
use cudagen_base::collections::Collect;
use cudagen_base::environment::Environment;
use cudagen_base::{files, json};
use cudagen_config::variables::is_name;
use jzon::JsonValue;
use std::collections::BTreeMap;

/// These say where the compilers are, or how many may run. Neither is a setting of a pack.
#[rustfmt::skip]
const OF_TOOLS: &[&str] = &[
    "PATH", "LD_LIBRARY_PATH", "CC", "CXX", "CUDACXX", "CUDAHOSTCXX", "CUDAARCHS", "CUDA_HOME", "CUDA_PATH",
    "CUDAToolkit_ROOT", "NUM_JOBS", "MAKEFLAGS", "CARGO_MAKEFLAGS",
];
/// How the names start that Cargo gives a value for each build script.
const OF_CARGO: &[&str] = &["CARGO_", "DEP_", "OUT_DIR", "TARGET", "HOST", "PROFILE", "OPT_LEVEL", "DEBUG", "RUSTC"];

/// Each name with the hash of its value, or with empty text if it was not set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variables(BTreeMap<String, String>);

fn hash(env: &Environment, anchors: &Anchors, name: &str) -> String {
    // This has Cargo watch the variable. CMake can tell an empty one from none, so the raw value counts.
    env.get(name);
    let value = env.raw(name).map(|value| anchors.abbreviated(&value.to_string_lossy()));
    value.map(|value| files::content_hash(value.as_bytes())).unwrap_or_default()
}

impl Variables {
    /// These variables, all without a value.
    pub(super) fn unset(names: impl IntoIterator<Item = String>) -> Self {
        let names = names.into_iter().filter(|name| is_name(name) && !OF_TOOLS.contains(&name.as_str()));
        Self(names.map(|name| (name, String::new())).into_map())
    }

    pub fn record(env: &Environment, anchors: &Anchors, names: impl IntoIterator<Item = String>) -> Self {
        let mut variables = Self::unset(names);
        for (name, value) in &mut variables.0 {
            *value = hash(env, anchors, name);
        }
        variables
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Names the first variable that is not as it was.
    pub fn difference(&self, env: &Environment, anchors: &Anchors) -> Option<String> {
        let mut differences = Vec::new();
        for (name, old) in &self.0 {
            match hash(env, anchors, name) {
                new if new == *old => {}
                _ if old.is_empty() => differences.push(format!("{name} is set, and was not for the pack")),
                new if new.is_empty() => differences.push(format!("{name} was set for the pack, and is not now")),
                _ => differences.push(format!("{name} had another value for the pack")),
            }
        }
        differences.into_iter().next()
    }

    /// Only those that Cargo takes from the manifest, which are the same in every build of the package.
    pub fn of_manifest(&self) -> Self {
        let mut own = self.clone();
        own.0.retain(|name, _| name.starts_with("CARGO_PKG_"));
        own
    }

    /// Those that the author had set, and that other people's builds are unlikely to have.
    pub fn special(&self) -> impl Iterator<Item = (&String, &String)> {
        self.0.iter().filter(|(name, value)| !value.is_empty() && !OF_CARGO.iter().any(|start| name.starts_with(start)))
    }

    pub(super) fn to_json(&self) -> JsonValue {
        json::of_table(&self.0)
    }

    pub(super) fn from_json(value: &JsonValue) -> Option<Self> {
        json::table(value).filter(|table| table.keys().all(|name| is_name(name))).map(Self)
    }
}
