//! The folder in which one action gets its inputs and leaves its outputs.

use super::{room, spelling, truncation};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::process::Finished;
use std::path::{Path, PathBuf};

/// The variables that say where a tool is to put its temporary files.
pub(crate) const TEMPORARY_FOLDER: &[&str] = if cfg!(windows) { &["TEMP", "TMP"] } else { &["TMPDIR"] };

/// Each action has its own, because the names that a tool chooses could clash. It is removed when dropped.
pub struct Scratch {
    folder: tempfile::TempDir,
    root: PathBuf,
}

impl Scratch {
    /// `root` is the project's folder, where tools run.
    pub fn new(parent: &Path, root: &Path) -> Result<Self> {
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
        format!("{}/{name}", spelling::of_path(&files::relative(self.folder.path(), &self.root)).display())
    }

    /// Whether a file that a tool has named is one of this folder's.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(self.argument("")) || cfg!(windows) && files::lies_in(&files::tidy(path), self.folder.path())
    }
}

/// Has `run` run a tool that writes to `folder`. It is an error if the tool may have left any file incomplete.
pub fn checked(
    folder: &Path,
    is_input: &dyn Fn(&str) -> bool,
    run: impl FnOnce() -> Result<Finished>,
) -> Result<Finished> {
    let finished = room::watch(&[folder], run)?;
    if !finished.status.success() {
        return Ok(finished);
    }
    let mut longest = 0;
    for path in files::children(folder).iter().filter(|path| !is_input(&files::name(path))) {
        let Some(file) = path.metadata().ok().filter(|found| found.is_file()) else { continue };
        if !truncation::is_whole(path).map_err(|error| files::failed("read", path, error))? {
            return Err(incomplete(path));
        }
        longest = longest.max(file.len());
    }
    room::check_growth(folder, longest)?;
    Ok(finished)
}

/// Reads an output that cannot rightly be empty.
pub(crate) fn read_output(path: &Path) -> Result<Vec<u8>> {
    Some(files::read(path)?).filter(|bytes| !bytes.is_empty()).ok_or_else(|| incomplete(path))
}

fn incomplete(path: &Path) -> Error {
    Error::new(ErrorKind::Io, format!("a compiler reported success, but left {} incomplete", path.display()))
        .fix("check that the disk is not full, and build again")
}

/// What a successful action printed, and the files that it left.
pub struct Outputs {
    pub printed: String,
    pub scratch: Scratch,
}

impl Outputs {
    /// An output that cannot rightly be empty.
    pub fn bytes(&self, name: &str) -> Result<Vec<u8>> {
        read_output(&self.scratch.path(name))
    }

    pub fn text(&self, name: &str) -> Result<String> {
        files::read_text(&self.scratch.path(name))
    }
}
