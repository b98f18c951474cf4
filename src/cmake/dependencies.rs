//! Reads which files each object's compiler read, from the records of the build tool.

use crate::base::files;
use crate::cpp::depfile;
use std::path::{Path, PathBuf};

/// The rule that a linker writes. The libraries of link lines are followed elsewhere, and without hashing them.
const LINKERS_RULE: &str = "link.d";

/// Pairs each object with each file that its compiler read, from the output of `ninja -t deps`.
pub(super) fn from_ninja(listing: &str) -> Vec<(String, PathBuf)> {
    let (mut object, mut found) = ("", Vec::new());
    for line in listing.lines() {
        if let Some((name, _)) = line.split_once(": #deps") {
            object = name;
        } else if let Some(path) = line.strip_prefix("    ") {
            found.push((object.to_owned(), path.into()));
        }
    }
    found
}

/// The same pairs from the files below a folder, whichever the build tool is.
///
/// Compilers and custom commands write make rules, for objects, precompiled headers and any other output. CMake before
/// 3.20 writes such rules itself, and FindCUDA keeps a CMake list of quoted paths beside each object.
pub(super) fn from_files(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for path in files::children(folder).into_iter().filter(|path| !path.is_symlink()) {
        let name = files::name(&path);
        if path.is_dir() {
            found.extend(from_files(&path));
        } else if name.contains("_generated_") && name.ends_with(".depend") {
            let list = files::read_text(&path).unwrap_or_default();
            found.extend(list.split('"').skip(1).step_by(2).map(|file| (name.clone(), file.into())));
        } else if name.ends_with(".d") && name != LINKERS_RULE || name == "depend.make" {
            let rules = files::read_text(&path).unwrap_or_default().replace("\\\n", " ");
            for rule in rules.lines().filter(|line| !line.starts_with('#')) {
                let object = rule.split(": ").next().unwrap_or_default().trim();
                found.extend(depfile::parse(rule).into_iter().map(|file| (object.to_owned(), file)));
            }
        }
    }
    found
}
