//! Gathers the places where a new header would change a result, in the folders that Cargo cannot watch whole.
//!
//! Those are the system's folders, which are large, and any that holds the build, which every build changes.

use super::inputs::Inputs;
use super::inputs::Place;
use cudagen_base::collections::Collect;
use cudagen_base::{files, locked};
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The default value gathers nothing, for a command whose build tool decides when it runs.
#[derive(Default)]
pub struct Vacancies {
    /// The folders that the build writes to.
    build_folders: Vec<PathBuf>,
    /// A build's sources share most of their places, so each is looked at once.
    seen: Mutex<HashSet<OsString>>,
    untaken: Mutex<Vec<PathBuf>>,
}

/// Where one compilation looked for headers, and what it found.
pub struct Search<'a> {
    /// The files that it read.
    pub paths: &'a [&'a str],
    /// The user's include path.
    pub own_folders: &'a [PathBuf],
    /// The folders that the compilers search without being told.
    pub default_folders: &'a [PathBuf],
    pub places: &'a [Place],
}

impl Vacancies {
    pub fn new(build_folders: Vec<PathBuf>) -> Self {
        Self { build_folders, ..Self::default() }
    }

    pub fn note(&self, inputs: &Inputs, search: &Search) {
        if self.build_folders.is_empty() {
            return;
        }
        let whole = |path: &Path| files::tidy(&inputs.root().join(path));
        let is_watched =
            |folder: &PathBuf| folder.is_dir() && !self.build_folders.iter().any(|build| build.starts_with(folder));
        let searched = inputs.searched_folders(search.paths, search.own_folders);
        let (watched, unwatched): (Vec<_>, Vec<_>) = searched.iter().map(|folder| whole(folder)).partition(is_watched);
        let names = if unwatched.is_empty() { BTreeSet::new() } else { included_names(inputs, search) };
        let hiding = unwatched.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
        let asked = search.places.iter().filter(|place| !place.exists).map(|place| PathBuf::from(&place.path));
        let mut seen = locked(&self.seen);
        for path in hiding.chain(asked).filter(|path| seen.insert(path.clone().into())).map(|path| whole(&path)) {
            // Where folders are missing too, the outermost stands for all that could appear in it.
            let missing = path.ancestors().take_while(|part| !part.exists()).last();
            let is_covered = || watched.iter().any(|folder| path.starts_with(folder));
            locked(&self.untaken).extend(missing.filter(|_| !is_covered()).map(Path::to_owned));
        }
    }

    /// The missing paths that were found since the last call.
    pub fn take(&self) -> Vec<PathBuf> {
        std::mem::take(&mut locked(&self.untaken))
    }
}

/// The names in the user's `#include` lines, and those by which the system's headers can be included.
fn included_names(inputs: &Inputs, search: &Search) -> BTreeSet<String> {
    let defaults =
        Vec::from_iter(search.default_folders.iter().map(|folder| format!("{}/", files::tidy(folder).display())));
    let of_system = search.paths.iter().flat_map(|path| defaults.iter().filter_map(|folder| path.strip_prefix(folder)));
    of_system.map(str::to_owned).chain(inputs.includes(search.paths)).into_set()
}
