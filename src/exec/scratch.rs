//! The folder in which one action gets its inputs and leaves its outputs.

use crate::base::error::Result;
use crate::base::files;
use std::path::{Path, PathBuf};

/// Each action has its own, because the names that a tool chooses could clash. It is removed when dropped.
pub(crate) struct Scratch {
    folder: tempfile::TempDir,
    root: PathBuf,
}

impl Scratch {
    /// `root` is the project's folder, where tools run.
    pub(super) fn new(parent: &Path, root: &Path) -> Result<Self> {
        Ok(Self { folder: files::temporary_dir(parent)?, root: root.to_owned() })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A file's path as a tool is told it.
    pub fn argument(&self, name: &str) -> String {
        format!("{}/{name}", files::relative(self.folder.path(), &self.root).display())
    }
}

/// What a successful action printed, and the files that it left.
pub(crate) struct Outputs {
    pub printed: String,
    pub scratch: Scratch,
}

impl Outputs {
    pub fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        files::read(&self.scratch.path(name))
    }

    pub fn text(&self, name: &str) -> Result<String> {
        self.bytes(name).map(files::text)
    }
}
