//! A file that cudagen writes for CMake to read or to run.

use cudagen_base::error::Result;
use cudagen_base::files;
use std::path::{Path, PathBuf};

#[derive(Hash)]
pub(crate) struct GivenFile {
    path: PathBuf,
    text: String,
    is_executable: bool,
}

impl GivenFile {
    pub fn new(path: PathBuf, text: impl Into<String>) -> Self {
        Self { path, text: text.into(), is_executable: false }
    }

    pub fn script(path: PathBuf, text: String) -> Self {
        Self { path, text, is_executable: true }
    }

    pub fn write(&self) -> Result<()> {
        files::write(&self.path, &self.text)?;
        if self.is_executable { make_executable(&self.path) } else { Ok(()) }
    }
}

#[cfg(unix)]
fn make_executable(path: &Path) -> Result<()> {
    std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
        .map_err(|error| files::failed("set the permissions of", path, error))
}

#[cfg(not(unix))]
fn make_executable(_: &Path) -> Result<()> {
    Ok(())
}
