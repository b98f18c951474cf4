//! Reads which files each object's compiler read, from the records of the build tool.

use crate::base::files;
use crate::cpp::depfile;
use std::path::{Path, PathBuf};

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

/// The same pairs for the objects of FindCUDA, which keeps a CMake list of quoted paths beside each.
pub(super) fn from_find_cuda(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for path in files::children(folder).into_iter().filter(|path| !path.is_symlink()) {
        let name = files::name(&path);
        if path.is_dir() {
            found.extend(from_find_cuda(&path));
        } else if name.contains("_generated_") && name.ends_with(".depend") {
            let list = files::read_text(&path).unwrap_or_default();
            found.extend(list.split('"').skip(1).step_by(2).map(|file| (name.clone(), file.into())));
        }
    }
    found
}

/// The same pairs from a Makefile tree, which has the compilers' rules, or before CMake 3.20, CMake's own.
pub(super) fn from_makefiles(folder: &Path) -> Vec<(String, PathBuf)> {
    let mut found = Vec::new();
    for path in files::children(folder).into_iter().filter(|path| !path.is_symlink()) {
        let name = files::name(&path);
        if path.is_dir() {
            found.extend(from_makefiles(&path));
        } else if name.ends_with(".o.d") || name.ends_with(".obj.d") || name == "depend.make" {
            let rules = files::read_text(&path).unwrap_or_default().replace("\\\n", " ");
            for rule in rules.lines().filter(|line| !line.starts_with('#')) {
                let object = rule.split(": ").next().unwrap_or_default().trim();
                found.extend(depfile::parse(rule).into_iter().map(|file| (object.to_owned(), file)));
            }
        }
    }
    found
}
