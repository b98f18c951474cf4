//! What a build looked for, whether or not it was there. No compiler or build tool lists that among its inputs.

use super::Anchors;
use super::bookkeeping::is_bookkeeping;
use cudagen_base::collections::Collect;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::{files, json};
use cudagen_config::flags::Flags;
use cudagen_config::sources;
use cudagen_config::toolchain::{HostCompiler, Target, Toolkit};
use glob::Pattern;
use jzon::{JsonValue, object};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// All paths are as [`Anchors`] spells them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Searches {
    /// The names under which a file would be taken for a header, whatever their ending.
    pub headers: BTreeSet<String>,
    /// The names that `__has_include` asks for, each with whether the compilers' own folders had it.
    pub installed: BTreeMap<String, bool>,
    /// The paths that CMake tested, each with whether it existed.
    pub tested: BTreeMap<String, bool>,
    /// CMake's globs, each with its matches.
    pub globs: BTreeMap<String, Vec<String>>,
    /// The folder of a CMake project whose own programs or `find_` commands may look at any file in it.
    pub whole_folder: Option<String>,
}

/// The folders in which a build on this machine would find headers without being told.
pub fn default_folders(env: &Environment, target: &Target, toolkit: &Toolkit, flags: &Flags) -> Result<Vec<PathBuf>> {
    let of_host = HostCompiler::detect(env, target, toolkit, flags)?.defaults_with(env, &[])?.header_folders;
    Ok([toolkit.include_dirs(), &of_host].concat())
}

pub fn is_installed(name: &str, default_folders: &[PathBuf]) -> bool {
    default_folders.iter().any(|folder| folder.join(name).is_file())
}

/// The part of a glob in front of its first wildcard.
fn fixed_part(pattern: &str) -> &Path {
    let is_fixed = |part: &&Path| !part.to_string_lossy().contains(['*', '?', '[']);
    Path::new(pattern).ancestors().find(is_fixed).unwrap_or(Path::new(""))
}

/// The paths that a glob matches now.
pub fn matches(anchors: &Anchors, pattern: &str) -> Vec<String> {
    let fixed = fixed_part(pattern);
    let folder = anchors.find(&fixed.to_string_lossy());
    let rest = Path::new(pattern).strip_prefix(fixed).unwrap_or(Path::new("")).to_string_lossy();
    let found = if rest.is_empty() {
        Vec::from_iter(folder.exists().then_some(folder))
    } else if rest.contains("**") {
        // Unlike the `glob` crate, this stays out of build folders.
        let below = sources::files_below(&folder).unwrap_or_default().into_iter();
        let rest = Pattern::new(&rest).unwrap_or_default();
        below.filter(|path| rest.matches_path(&files::relative(path, &folder))).collect()
    } else {
        let whole = format!("{}/{rest}", Pattern::escape(&folder.to_string_lossy()));
        glob::glob(&whole).into_iter().flatten().flatten().collect()
    };
    let is_kept = |path: &&PathBuf| !is_bookkeeping(path) && !files::name(path).starts_with('.');
    found.iter().filter(is_kept).map(|path| anchors.spell(path)).collect()
}

fn change(spelled: &str, was_there: bool) -> String {
    format!("{spelled} is {}", if was_there { "missing" } else { "new" })
}

impl Searches {
    /// Names the first of CMake's searches that ends otherwise now, among those whose path is `wanted`.
    pub(super) fn difference(&self, anchors: &Anchors, wanted: &dyn Fn(&str) -> bool) -> Option<String> {
        let mut tested = self.tested.iter().filter(|(spelled, _)| wanted(spelled));
        if let Some((spelled, existed)) = tested.find(|(spelled, old)| anchors.find(spelled).exists() != **old) {
            return Some(change(spelled, *existed));
        }
        self.globs.iter().filter(|(pattern, _)| wanted(pattern)).find_map(|(pattern, old)| {
            let old = old.iter().cloned().into_set();
            let new = matches(anchors, pattern).into_set();
            old.symmetric_difference(&new).next().map(|spelled| change(spelled, old.contains(spelled)))
        })
    }

    /// Names the first header that this machine has installed and the author's had not, or the reverse.
    pub(super) fn difference_in_headers(&self, default_folders: &[PathBuf]) -> Option<String> {
        let (name, was_there) =
            self.installed.iter().find(|(name, old)| is_installed(name, default_folders) != **old)?;
        Some(match was_there {
            true => format!("`__has_include` found {name} for the pack, and would not here"),
            false => format!("`__has_include` would find {name} here, and did not for the pack"),
        })
    }

    /// The paths that CMake found.
    pub fn found(&self) -> impl Iterator<Item = &String> {
        let tested = self.tested.iter().filter(|(_, existed)| **existed).map(|(spelled, _)| spelled);
        tested.chain(self.globs.values().flatten())
    }

    /// The paths that CMake tested, and the folders that it listed.
    pub(super) fn places(&self) -> impl Iterator<Item = String> {
        let listed = self.globs.keys().map(|pattern| fixed_part(pattern).to_string_lossy().into_owned());
        self.tested.keys().cloned().chain(listed)
    }

    pub(super) fn to_json(&self) -> JsonValue {
        let mut globs = JsonValue::new_object();
        for (pattern, matches) in &self.globs {
            globs[pattern] = json::of_texts(matches);
        }
        object! {
            "headers": json::of_texts(&Vec::from_iter(self.headers.iter().cloned())),
            "installed": self.installed.clone(),
            "tested": self.tested.clone(),
            "globs": globs,
            "whole-folder": self.whole_folder.clone(),
        }
    }

    pub(super) fn from_json(value: &JsonValue) -> Option<Self> {
        let answers = |table: &JsonValue| -> Option<BTreeMap<String, bool>> {
            table.as_object()?.iter().map(|(name, answer)| Some((name.to_owned(), answer.as_bool()?))).collect()
        };
        let globs = value["globs"].as_object()?.iter();
        Some(Self {
            headers: json::texts(&value["headers"])?.into_iter().into_set(),
            installed: answers(&value["installed"])?,
            tested: answers(&value["tested"])?,
            globs: globs
                .map(|(pattern, found)| Some((pattern.to_owned(), json::texts(found)?)))
                .collect::<Option<_>>()?,
            whole_folder: json::text(&value["whole-folder"]),
        })
    }
}
