//! Works out what rustc needs on its link line for a module's libraries.

pub(crate) mod archive;
pub(crate) mod elf;
pub(crate) mod entries;
mod isolation;
pub(crate) mod libraries;
pub(crate) mod line;
pub(crate) mod module;
mod names;
#[cfg(not(packs_only))]
pub(crate) mod relocatable;
pub(crate) mod runtimes;
mod sharing;

use std::path::PathBuf;

/// Something that rustc must be told. It stays data until the front for build scripts prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    /// A `cfg` that exists, and whether it is set.
    Cfg(String, bool),
    LinkSearch(PathBuf),
    /// A library in rustc's `[KIND[:MODIFIERS]=]NAME` form.
    LinkLib(String),
    LinkArg(String),
    /// A key and its value, for the build scripts of the crates that depend on this one.
    Metadata(String, String),
}
