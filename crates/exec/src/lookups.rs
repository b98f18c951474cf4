//! Turns the names that sources ask for into the places where such a file would be found.

use super::inputs::{Inputs, Place};
use super::mentions::Lookup;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// `paths` are the files that were read, `search` is the user's include path, and `system` is the compilers' own.
pub fn places(
    inputs: &Inputs,
    lookups: &[Lookup],
    paths: &[&str],
    search: &[PathBuf],
    system: &[PathBuf],
) -> Vec<Place> {
    let root = inputs.root();
    let mut found = BTreeMap::<PathBuf, (bool, bool)>::new();
    for Lookup { name, from, is_embedded } in lookups {
        let is_own = !inputs.is_system(Path::new(from));
        // A condition in a macro is evaluated beside whichever file uses the macro.
        let near = if is_own { Vec::from_iter(inputs.searched_folders(paths, search)) } else { search.to_vec() };
        // Cargo would watch all of `/usr` for a name that climbs out of a system folder.
        let awaits_system = is_own && !name.contains("..");
        let folders = near.iter().map(|folder| (folder.as_path(), is_own));
        let folders = folders.chain(system.iter().map(|folder| (folder.as_path(), awaits_system)));
        let is_found = search.iter().chain(system).any(|folder| root.join(folder).join(name).is_file());
        for (folder, awaits) in folders.chain(Path::new(from).parent().map(|folder| (folder, false))) {
            let (embedded, awaited) = found.entry(folder.join(name)).or_default();
            *embedded |= is_embedded;
            *awaited |= awaits && !is_found && root.join(folder).is_dir();
        }
    }
    // A new file in one system folder hides its namesake in a later one.
    for name in inputs.system_includes(paths) {
        for folder in system {
            found.entry(folder.join(&name)).or_default();
        }
    }
    let place = |(path, (is_embedded, is_awaited)): (PathBuf, (bool, bool))| {
        let exists = root.join(&path).is_file();
        let path = path.to_string_lossy().into_owned();
        Place { content: (exists && is_embedded).then(|| inputs.hash_of(&path)), path, exists, is_awaited }
    };
    found.into_iter().map(place).collect()
}
