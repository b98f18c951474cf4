//! Prebuilt packs: a module's finished files, which a build takes in place of compiling.
//!
//! The `index` lists each pack with the `settings` and the `inputs` that it was made from, with what it `needs`, and
//! with its other `conditions`. `choice` holds those against this build, and `container` reads the pack itself. Users
//! store both the index and the packs, so a change to either needs a new format, and the earlier ones are still read.

mod anchors;
mod bookkeeping;
mod choice;
mod conditions;
pub(crate) mod container;
mod contents;
pub(crate) mod coverage;
mod first_format;
pub(crate) mod index;
pub(crate) mod inputs;
pub(crate) mod needs;
pub(crate) mod searches;
pub(crate) mod settings;
mod store;
mod variables;

pub(crate) use anchors::Anchors;
pub(crate) use bookkeeping::MANIFEST;
pub(crate) use choice::{Choice, Fit, Machine, Partner, Wish};
pub(crate) use conditions::Conditions;
pub(crate) use contents::Contents;
pub(crate) use index::{Index, Pack};
pub(crate) use inputs::Inputs;
pub(crate) use searches::Searches;
pub(crate) use store::Store;
pub(crate) use variables::Variables;

use crate::base::error::{Error, ErrorKind};

pub(crate) fn failure(summary: impl Into<String>) -> Error {
    Error::new(ErrorKind::Prebuilt, summary)
}

fn newer_format(found: u32, known: u32) -> Error {
    failure(format!("it has format {found}, and this cudagen reads up to format {known}"))
        .fix("run `cargo update cudagen`")
}

/// Whether a name stays inside the folder that it is joined to, on every platform.
fn is_file_name(name: &str) -> bool {
    let is_allowed = |character: char| character.is_alphanumeric() || "_-+.".contains(character);
    (1..=250).contains(&name.len()) && !name.starts_with('.') && name.chars().all(is_allowed)
}
