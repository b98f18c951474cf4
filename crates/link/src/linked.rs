//! A module that is being linked, and what tells it from every other module of the program.

use super::libraries::Libraries;
use cudagen_base::environment::Environment;
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_config::Module;
use cudagen_config::toolchain::Target;
use std::path::{Path, PathBuf};

pub struct Linked<'a> {
    pub env: &'a Environment,
    pub messages: &'a Messages,
    pub target: &'a Target,
    pub libraries: &'a Libraries,
    pub module: &'a Module,
    /// The name of its library, which only another version of the crate has too.
    pub library: &'a str,
    /// The folder of its own files.
    pub folder: &'a Path,
    pub rust_file: &'a Path,
    /// The [`OFFER`](super::module::OFFER) of each module of the crates that it uses.
    pub used: &'a [PathBuf],
    /// Whether the package may link C++ that cudagen does not build.
    pub has_foreign_code: bool,
}

/// Text that no other module of the program has. A program may hold two versions of one crate.
pub fn identity(env: &Environment, library: &str) -> String {
    format!("{library} {}", env.unwatched("CARGO_PKG_VERSION").unwrap_or_default())
}

impl Linked<'_> {
    /// What ends the module's own symbols. Demanglers and debuggers read this form as that of a function's clone.
    pub fn suffix(&self) -> String {
        format!(".cudagen.{}", self.number())
    }

    /// A number that no other module of the program has.
    pub fn number(&self) -> u64 {
        // Cargo's own hash also tells apart two packages of one name and version, as from a registry and from git.
        let unit = self.env.raw("OUT_DIR").and_then(|out| Path::new(out).parent()).map(files::name).unwrap_or_default();
        let unit = unit.rsplit('-').next().filter(|hash| hash.len() == 16).unwrap_or_default();
        let hash = files::content_hash(format!("{} {unit}", identity(self.env, self.library)).as_bytes());
        u64::from_str_radix(&hash[..10], 16).unwrap_or_default()
    }
}
