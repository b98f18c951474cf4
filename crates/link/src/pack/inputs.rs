//! The files that a pack was made from, and whether they are still the same.

use super::bookkeeping::{MANIFEST, ORIGINAL_MANIFEST, is_bookkeeping};
use super::{Anchors, Searches};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::{files, json, search};
use cudagen_config::sources::{self, Language};
use jzon::{JsonValue, object};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// All paths are as [`Anchors`] spells them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inputs {
    /// The files that were read, each with its hash.
    pub files: BTreeMap<String, String>,
    /// The folders in which a new file could hide a header or become a source.
    pub(super) folders: Vec<String>,
    /// The files there that were not read, which a published crate may lack. Those that CMake may have looked at
    /// have a hash, and the others have empty text.
    pub(super) others: BTreeMap<String, String>,
    pub searches: Searches,
}

/// What a build was seen to depend on.
#[derive(Default)]
pub struct Observed {
    /// The files and folders, apart from the system's.
    pub paths: BTreeSet<PathBuf>,
    /// Those of the files that no step is known to have read.
    pub unread: BTreeSet<PathBuf>,
    /// The folders that are searched for headers. They count even if they are missing, or outside the package.
    pub include_path: Vec<PathBuf>,
    pub searches: Searches,
}

fn hash(path: &Path) -> Result<String> {
    Ok(files::content_hash(&files::read(path)?))
}

fn is_generated(spelled: &str) -> bool {
    Path::new(spelled).starts_with("{OUT_DIR}/cudagen")
}

/// Whether a file is Rust or prose. A CMake project may share its folder with those, and they change all the time.
fn is_for_others(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "rs" || ending == "md")
}

/// Whether a file could change a build by being there. `names` are those that the build is known to look for.
fn could_matter(path: &Path, names: &BTreeSet<&str>) -> bool {
    let name = files::name(path);
    path.extension().is_some() && sources::may_be_included(path)
        || Language::of(path).is_some()
        || [".cmake", ".gch", "CMakeLists.txt"].iter().any(|ending| name.ends_with(ending))
        || names.contains(name.as_str()) && !name.ends_with(".rs") && !is_bookkeeping(path)
}

impl Inputs {
    pub fn record(anchors: &Anchors, observed: &Observed) -> Result<Self> {
        let mut inputs = Self { searches: observed.searches.clone(), ..Self::default() };
        let mut folders = observed.include_path.iter().map(|folder| anchors.spell(folder)).into_set();
        for path in &observed.paths {
            let spelled = anchors.spell(path);
            if is_generated(&spelled) {
                continue;
            } else if path.is_file() && !observed.unread.contains(path) {
                inputs.files.insert(spelled, hash(path)?);
                // The manifest's folder is the whole package, and nothing is included from beside a manifest.
                folders.extend((!is_bookkeeping(path)).then(|| anchors.spell(&path.with_file_name(""))));
            } else if path.is_file() && !is_for_others(path) && !is_bookkeeping(path) {
                inputs.others.insert(spelled, hash(path)?);
            } else if path.is_dir() && !Anchors::is_outside(&spelled) {
                folders.insert(spelled);
            }
        }
        inputs.folders = folders.into_iter().filter(|spelled| !is_generated(spelled)).collect();
        // A walk passes over hidden files, so those that could hide one that was read are looked for by name.
        let names = inputs.files.keys().filter_map(|spelled| spelled.rsplit('/').next());
        inputs.searches.headers.extend(names.filter(|name| name.starts_with('.')).map(str::to_owned));
        for path in inputs.places_of_headers(anchors).iter().filter(|path| path.is_file()) {
            inputs.others.remove(&anchors.spell(path));
            inputs.files.insert(anchors.spell(path), hash(path)?);
        }
        for spelled in inputs.unlisted(anchors)? {
            inputs.others.insert(spelled, String::new());
        }
        Ok(inputs)
    }

    /// Everywhere in the folders that the names in [`Searches::headers`] could lead.
    fn places_of_headers(&self, anchors: &Anchors) -> BTreeSet<PathBuf> {
        let mut places = BTreeSet::new();
        for folder in self.folders.iter().map(|spelled| anchors.find(spelled)) {
            places.extend(self.searches.headers.iter().map(|name| files::tidy(&folder.join(name))));
        }
        places
    }

    /// The files in the folders that could matter, and that are not known.
    fn unlisted(&self, anchors: &Anchors) -> Result<Vec<String>> {
        let names = self.files.keys().filter_map(|spelled| spelled.rsplit('/').next());
        let names = names.chain(self.searches.headers.iter().map(String::as_str)).into_set();
        let whole_folder = self.searches.whole_folder.as_ref().map(|spelled| anchors.find(spelled));
        let matters = |path: &PathBuf| {
            let is_in_whole = whole_folder.as_ref().is_some_and(|folder| path.starts_with(folder));
            could_matter(path, &names) || is_in_whole && !is_for_others(path) && !is_bookkeeping(path)
        };
        let folders = self.folders.iter().map(|folder| anchors.find(folder)).into_set();
        let is_walked_anyway = |folder: &Path| {
            let mut visible = folder.ancestors().take_while(|part| !files::name(part).starts_with('.'));
            visible.any(|part| part.parent().is_some_and(|above| folders.contains(above)))
        };
        let mut found = Vec::from_iter(self.places_of_headers(anchors).into_iter().filter(|path| path.is_file()));
        for folder in folders.iter().filter(|folder| !is_walked_anyway(folder)) {
            found.extend(sources::files_below(folder)?.into_iter().filter(matters));
        }
        let is_known = |spelled: &String| {
            is_generated(spelled) || self.files.contains_key(spelled) || self.others.contains_key(spelled)
        };
        Ok(found.iter().map(|path| anchors.spell(path)).filter(|spelled| !is_known(spelled)).collect())
    }

    /// Whether the build read the manifest, and this is a published crate, whose manifest is not the author's text.
    pub(super) fn has_rewritten_manifest(&self, anchors: &Anchors) -> bool {
        self.files.contains_key(MANIFEST) && anchors.find(ORIGINAL_MANIFEST).is_file()
    }

    /// Names the first file that is not as it was.
    pub fn difference(&self, anchors: &Anchors) -> Option<String> {
        for (is_needed, table) in [(true, &self.files), (false, &self.others)] {
            for (spelled, old) in table.iter().filter(|(_, old)| !old.is_empty()) {
                let is_rewritten = spelled == MANIFEST && self.has_rewritten_manifest(anchors);
                let path = anchors.find(if is_rewritten { ORIGINAL_MANIFEST } else { spelled });
                match path.is_file().then(|| hash(&path)) {
                    Some(Ok(new)) if new != *old => return Some(format!("{spelled} has changed")),
                    Some(Err(error)) => return Some(error.summary().to_owned()),
                    None if is_needed => return Some(format!("{spelled} is missing")),
                    _ => {}
                }
            }
        }
        let new = match self.unlisted(anchors) {
            Ok(new) => new.first().map(|spelled| format!("{spelled} is new")),
            Err(error) => Some(error.summary().to_owned()),
        };
        new.or_else(|| self.searches.difference(anchors, &|spelled| !Anchors::is_outside(spelled)))
    }

    /// Whether a file that was read has this text in it.
    pub fn mention(&self, anchors: &Anchors, text: &str) -> bool {
        let contents = self.files.keys().filter_map(|spelled| files::read(&anchors.find(spelled)).ok());
        contents.into_iter().any(|bytes| search::find(&bytes, text).is_some())
    }

    /// Only the files of the package itself, which are the same under any features and for any target.
    pub fn in_package(&self) -> Self {
        let mut own = self.clone();
        own.files.retain(|spelled, _| !spelled.starts_with('{'));
        own.others.retain(|spelled, _| !spelled.starts_with('{'));
        own.folders.retain(|spelled| !spelled.starts_with('{'));
        own.searches.tested.retain(|spelled, _| !spelled.starts_with('{'));
        own.searches.globs.retain(|spelled, _| !spelled.starts_with('{'));
        own
    }

    /// The files and folders whose change, or whose appearing, could change [`Self::difference`].
    pub fn paths(&self, anchors: &Anchors) -> BTreeSet<PathBuf> {
        let hashed = self.files.iter().chain(&self.others).filter(|(_, hash)| !hash.is_empty());
        let known = hashed.map(|(spelled, _)| spelled).chain(&self.folders);
        let mut paths = known.map(|spelled| anchors.find(spelled)).into_set();
        // A folder of the machine that CMake found may be far too large to watch.
        let searched =
            self.searches.places().filter(|spelled| !Anchors::is_outside(spelled) || !anchors.find(spelled).is_dir());
        paths.extend(searched.map(|spelled| anchors.find(&spelled)).chain(self.places_of_headers(anchors)));
        paths
    }

    pub(super) fn to_json(&self) -> JsonValue {
        object! {
            files: json::of_table(&self.files),
            folders: json::of_texts(&self.folders),
            others: json::of_table(&self.others),
            searches: self.searches.to_json(),
        }
    }

    pub(super) fn from_json(value: &JsonValue) -> Option<Self> {
        let searches = &value["searches"];
        Some(Self {
            files: json::table(&value["files"])?,
            folders: json::texts(&value["folders"])?,
            others: json::table(&value["others"])?,
            searches: if searches.is_null() { Searches::default() } else { Searches::from_json(searches)? },
        })
    }
}
