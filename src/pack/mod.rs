//! Prebuilt packs: a module's finished files, which a build takes in place of compiling.
//!
//! The `index` lists each pack with the `settings` and the `inputs` that it was made from, and with what it `needs`.
//! `choice` holds those against this build, and `container` reads the pack itself. Users store both formats, so a
//! change to either needs a new [`FORMAT`], beside which the earlier ones are still read.

mod anchors;
mod choice;
pub(crate) mod container;
mod contents;
mod index;
mod inputs;
pub(crate) mod needs;
pub(crate) mod settings;
mod store;

pub(crate) use anchors::Anchors;
pub(crate) use choice::{Choice, Fit, Machine, Wish};
pub(crate) use contents::Contents;
pub(crate) use index::{Index, Pack};
pub(crate) use inputs::Inputs;
pub(crate) use store::Store;

use crate::base::error::{Error, ErrorKind};

/// The version of the index and of the packs.
pub(crate) const FORMAT: u32 = 1;

pub(crate) fn failure(summary: impl Into<String>) -> Error {
    Error::new(ErrorKind::Prebuilt, summary)
}

fn newer_format(found: impl std::fmt::Display) -> Error {
    failure(format!("it has format {found}, and this cudagen reads format {FORMAT}")).fix("run `cargo update cudagen`")
}

/// Whether a name stays inside the folder that it is joined to, on every platform.
fn is_file_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "_-+.".contains(character);
    (1..=250).contains(&name.len()) && !name.starts_with('.') && name.chars().all(is_allowed)
}
