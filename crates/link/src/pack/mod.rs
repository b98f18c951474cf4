//! Prebuilt packs: a module's finished files, which a build takes in place of compiling.
//!
//! The `index` lists each pack with the `settings` and the `inputs` that it was made from, with what it `needs`, and
//! with its other `conditions`. `choice` holds those against this build, and `container` reads the pack itself. Users
//! store both the index and the packs, so a change to either needs a new format, and the earlier ones are still read.

mod anchors;
mod bookkeeping;
mod choice;
mod conditions;
pub mod container;
mod contents;
pub mod coverage;
mod first_format;
pub mod index;
pub mod inputs;
pub mod needs;
pub mod searches;
pub mod settings;
mod store;
mod variables;

pub use anchors::Anchors;
pub use bookkeeping::MANIFEST;
pub use choice::{Choice, Fit, Machine, Partner, Wish};
pub use conditions::Conditions;
pub use contents::Contents;
pub use index::{Index, Pack};
pub use inputs::Inputs;
pub(crate) use searches::Searches;
pub use store::Store;
pub use variables::Variables;

use cudagen_base::error::{Error, ErrorKind};

pub fn failure(summary: impl Into<String>) -> Error {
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
