//! Works out what rustc needs on its link line for a module's libraries, and which `pack` can stand in for them.

mod clashes;
pub mod dlls;
pub mod driver_stub;
pub mod entries;
mod isolation;
pub mod lazy;
pub mod libraries;
pub mod line;
pub mod linked;
mod loading;
pub mod module;
mod names;
mod offer;
mod options;
pub mod pack;
mod placement;
mod renaming;
pub mod runtimes;
mod sharing;
mod symbols;
mod wraps;

use std::path::{Path, PathBuf};

/// Whether one of the files of a module's relocatable device code describes its variables, and is no fatbin.
pub fn is_description(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "json")
}

/// Something that rustc must be told. It stays data until the front for build scripts prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Directive {
    /// A `cfg` that exists, and whether it is set.
    Cfg(String, bool),
    LinkSearch(PathBuf),
    /// A library in rustc's `[KIND[:MODIFIERS]=]NAME` form.
    LinkLib(String),
    LinkArg(String),
    /// A key and its value, for the build scripts of the crates that depend on this one.
    Metadata(String, String),
}
