//! The files that a pack was made from, and whether they are still the same.

use super::Anchors;
use crate::base::error::Result;
use crate::base::{files, json};
use crate::config::sources::{self, Language};
use jzon::{JsonValue, object};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// All paths are as [`Anchors`] spells them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Inputs {
    /// The files that were read, each with its hash.
    pub files: BTreeMap<String, String>,
    /// The folders in which a new file could hide a header or become a source.
    folders: Vec<String>,
    /// The files there that were not read, which a published crate may lack. Those that CMake may have looked at
    /// have a hash, and the others have empty text.
    others: BTreeMap<String, String>,
}

fn hash(path: &Path) -> Result<String> {
    Ok(blake3::hash(&files::read(path)?).to_hex()[..32].to_owned())
}

/// Whether Cargo or cudagen writes this file, or rewrites it for a published crate.
fn is_managed(spelled: &str) -> bool {
    let name = spelled.rsplit('/').next().unwrap_or_default();
    spelled.starts_with("{OUT_DIR}/cudagen/")
        || spelled == "{OUT_DIR}/cudagen"
        || name.starts_with("Cargo.")
        || name == super::index::FILE
        || name.ends_with(".pack")
}

/// Whether a file could change a build by being there. `names` are those of the files that were read.
fn could_matter(path: &Path, names: &BTreeSet<&str>) -> bool {
    let name = files::name(path);
    path.extension().is_some() && sources::may_be_included(path)
        || Language::of(path).is_some()
        || name.ends_with(".cmake")
        || name == "CMakeLists.txt"
        || names.contains(name.as_str()) && !name.ends_with(".rs")
}

impl Inputs {
    /// `paths` are the files and folders that a build depends on, and `unread` are those files that it can do without.
    pub fn record(anchors: &Anchors, paths: &BTreeSet<PathBuf>, unread: &BTreeSet<PathBuf>) -> Result<Self> {
        let (mut inputs, mut folders) = (Self::default(), BTreeSet::new());
        for path in paths {
            let spelled = anchors.spell(path);
            if is_managed(&spelled) {
                continue;
            } else if path.is_file() && !unread.contains(path) {
                inputs.files.insert(spelled, hash(path)?);
                folders.insert(files::tidy(&path.with_file_name("")));
            } else if path.is_file() && !spelled.ends_with(".rs") && !spelled.ends_with(".md") {
                inputs.others.insert(spelled, hash(path)?);
            } else if path.is_dir() && !Anchors::is_outside(&spelled) {
                folders.insert(path.clone());
            }
        }
        inputs.folders = folders.iter().map(|folder| anchors.spell(folder)).collect();
        for spelled in inputs.unlisted(anchors)? {
            inputs.others.insert(spelled, String::new());
        }
        Ok(inputs)
    }

    /// The files in the folders that could matter, and that are not known.
    fn unlisted(&self, anchors: &Anchors) -> Result<Vec<String>> {
        let names = self.files.keys().filter_map(|spelled| spelled.rsplit('/').next()).collect();
        let mut found = Vec::new();
        let folders = BTreeSet::from_iter(self.folders.iter().map(|folder| anchors.find(folder)));
        for folder in folders.iter().filter(|folder| !folder.ancestors().skip(1).any(|above| folders.contains(above))) {
            for path in sources::files_below(folder)?.iter().filter(|path| could_matter(path, &names)) {
                let spelled = anchors.spell(path);
                if !is_managed(&spelled) && !self.files.contains_key(&spelled) && !self.others.contains_key(&spelled) {
                    found.push(spelled);
                }
            }
        }
        Ok(found)
    }

    /// Names the first file that is not as it was.
    pub fn difference(&self, anchors: &Anchors) -> Option<String> {
        for (is_needed, table) in [(true, &self.files), (false, &self.others)] {
            for (spelled, old) in table.iter().filter(|(_, old)| !old.is_empty()) {
                let path = anchors.find(spelled);
                match path.is_file().then(|| hash(&path)) {
                    Some(Ok(new)) if new != *old => return Some(format!("{spelled} has changed")),
                    Some(Err(error)) => return Some(error.summary().to_owned()),
                    None if is_needed => return Some(format!("{spelled} is missing")),
                    _ => {}
                }
            }
        }
        match self.unlisted(anchors) {
            Ok(new) => new.first().map(|spelled| format!("{spelled} is new")),
            Err(error) => Some(error.summary().to_owned()),
        }
    }

    /// Only the files of the package itself, which are the same under any features and for any target.
    pub fn in_package(&self) -> Self {
        let mut own = self.clone();
        own.files.retain(|spelled, _| !spelled.starts_with('{'));
        own.others.retain(|spelled, _| !spelled.starts_with('{'));
        own.folders.retain(|spelled| !spelled.starts_with('{'));
        own
    }

    /// The files and folders whose change could change [`Self::difference`].
    pub fn paths(&self, anchors: &Anchors) -> Vec<PathBuf> {
        let hashed = self.files.iter().chain(&self.others).filter(|(_, hash)| !hash.is_empty());
        hashed.map(|(spelled, _)| spelled).chain(&self.folders).map(|spelled| anchors.find(spelled)).collect()
    }

    pub(super) fn to_json(&self) -> JsonValue {
        object! {
            files: json::of_table(&self.files),
            folders: json::of_texts(&self.folders),
            others: json::of_table(&self.others),
        }
    }

    pub(super) fn from_json(value: &JsonValue) -> Option<Self> {
        let (files, others) = (json::table(&value["files"])?, json::table(&value["others"])?);
        Some(Self { files, folders: json::texts(&value["folders"])?, others })
    }
}
