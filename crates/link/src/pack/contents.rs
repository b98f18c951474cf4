//! What a pack's files are for.

use crate::entries::Entry;
use crate::lazy::LazyLibrary;
use cudagen_base::json;
use jzon::{JsonValue, object};
use std::path::PathBuf;

/// In a pack each path is a bare name. Before it is packed and after it is unpacked, each is a whole path.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    /// The module's Rust, which names its images as lying in the module's folder.
    pub rust: PathBuf,
    /// Every file of the pack, those that the other fields name included.
    pub files: Vec<PathBuf>,
    pub link: Vec<Entry>,
    /// The fatbins from which other crates link its device functions.
    pub relocatable: Vec<PathBuf>,
    /// The files that were compiled, as the index spells paths.
    pub sources: Vec<String>,
}

impl Contents {
    /// The paths that name one of the pack's files.
    pub fn paths_mut(&mut self) -> Vec<&mut PathBuf> {
        let mut all = Vec::from_iter(self.files.iter_mut().chain(&mut self.relocatable).chain([&mut self.rust]));
        for entry in &mut self.link {
            if let Entry::Module { path, .. } | Entry::Archive { path, .. } = entry {
                all.push(path);
            }
        }
        all
    }

    pub fn to_json(&self) -> JsonValue {
        object! {
            rust: self.rust.to_string_lossy().as_ref(),
            files: json::of_paths(&self.files),
            link: JsonValue::Array(self.link.iter().map(entry_to_json).collect()),
            relocatable: json::of_paths(&self.relocatable),
            sources: json::of_texts(&self.sources),
        }
    }

    pub fn from_json(value: &JsonValue) -> Option<Self> {
        Some(Self {
            rust: value["rust"].as_str()?.into(),
            files: json::paths(&value["files"])?,
            link: value["link"].as_array()?.iter().map(entry_from_json).collect::<Option<_>>()?,
            relocatable: json::paths(&value["relocatable"])?,
            sources: json::texts(&value["sources"])?,
        })
    }
}

/// An entry is a pair of its kind and its value.
fn entry_to_json(entry: &Entry) -> JsonValue {
    let (kind, value) = match entry {
        Entry::Module { path, whole } => (if *whole { "whole-module" } else { "module" }, path.to_string_lossy()),
        Entry::Archive { path, whole } => (if *whole { "whole-archive" } else { "archive" }, path.to_string_lossy()),
        Entry::Shared(path) => ("shared", path.to_string_lossy()),
        Entry::Toolkit(name) => ("toolkit", name.into()),
        Entry::Lazy(library) => return jzon::array!["lazy", library.to_json()],
        Entry::Library(name) => ("library", name.into()),
        Entry::Argument(argument) => ("argument", argument.into()),
        Entry::Search(folder) => ("search", folder.to_string_lossy()),
        Entry::RunPath(folder) => ("run-path", folder.to_string_lossy()),
        Entry::GroupStart => ("group-start", "".into()),
        Entry::GroupEnd => ("group-end", "".into()),
        Entry::Runtimes => ("runtimes", "".into()),
    };
    json::of_texts(&[kind.to_owned(), value.into_owned()])
}

fn entry_from_json(pair: &JsonValue) -> Option<Entry> {
    let kind = pair[0].as_str()?;
    if kind == "lazy" {
        return LazyLibrary::from_json(&pair[1]).map(Entry::Lazy);
    }
    let value = pair[1].as_str()?;
    let whole = kind.starts_with("whole-");
    Some(match kind {
        "module" | "whole-module" => Entry::Module { path: value.into(), whole },
        "archive" | "whole-archive" => Entry::Archive { path: value.into(), whole },
        "shared" => Entry::Shared(value.into()),
        "toolkit" => Entry::Toolkit(value.into()),
        "library" => Entry::Library(value.into()),
        "argument" => Entry::Argument(value.into()),
        "search" => Entry::Search(value.into()),
        "run-path" => Entry::RunPath(value.into()),
        "group-start" => Entry::GroupStart,
        "group-end" => Entry::GroupEnd,
        "runtimes" => Entry::Runtimes,
        _ => return None,
    })
}
