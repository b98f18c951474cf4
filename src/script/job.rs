//! A module on its way through a script, and where its files and its answers go.

use super::Script;
use super::request::Topic;
use super::uses::Used;
use cudagen_base::error::{Error, Result};
use cudagen_config::Module;
use cudagen_config::arch::Architectures;
use cudagen_config::plan::Destination;
use cudagen_link::entries::Entries;
use cudagen_link::libraries::Libraries;
use std::path::{Path, PathBuf};

pub(super) struct Job {
    /// It has the settings of the crates that it uses, too.
    pub module: Module,
    pub used: Vec<Used>,
    pub state: State,
}

pub(super) enum State {
    /// It is still to be compiled. The error says why it took none of its packs, if it has any.
    Open(Option<Error>),
    LeftOut {
        reason: String,
    },
    /// Its Rust has been written, and no code is wanted.
    Skipped,
    Made(Box<Made>),
}

/// What the rest of the script needs of a module whose files are in place.
pub(super) struct Made {
    pub architectures: Architectures,
    pub libraries: Libraries,
    pub entries: Entries,
    /// The `-I` and `-D` options that a CMake project gives its users.
    pub options: Vec<String>,
    /// The fatbins from which other crates link its device functions.
    pub relocatable: Vec<PathBuf>,
    /// A hash of what those were compiled from.
    pub device_code: String,
}

impl Script<'_> {
    pub(super) fn destination(&self, module: &Module, folder: &Path) -> Destination {
        // With the package's name, the library shadows neither a system library nor another crate's module.
        let package = self.resolver.env.unwatched("CARGO_PKG_NAME").unwrap_or_default();
        // An editor's `cargo check` runs the script between those of `watch`, and must not undo their work.
        let ending = if self.resolver.mode.is_watched() { ".watched" } else { "" };
        Destination {
            folder: folder.join(format!("{}{ending}", module.name)),
            file: None,
            bindings: Some(rust_file(folder, module)),
            library: format!("{package}_{}_cudagen", module.name),
            is_linked_by_rustc: true,
        }
    }

    pub(super) fn answer(&self, topic: Topic, module: &str, paths: &[&Path]) -> Result<()> {
        match &self.request {
            Some(request) => request.answer(topic, module, paths),
            None => Ok(()),
        }
    }
}

pub(super) fn rust_file(folder: &Path, module: &Module) -> PathBuf {
    folder.join(format!("{}.rs", module.name))
}
