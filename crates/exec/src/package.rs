//! The files with which a tool runs on a machine that has only glibc.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// A folder with the program and `env` in `bin`, its libraries in `lib`, and its other parts in `libexec`.
#[derive(Clone)]
pub struct Package {
    /// The folder's name where it is installed, which holds a digest of all its files.
    pub name: String,
    pub program: String,
    /// The file on this machine for each path in the folder.
    pub files: BTreeMap<String, PathBuf>,
    /// The option by which the program is told where `libexec` is.
    pub option: Option<&'static str>,
    /// The variable that does the same.
    pub variable: Option<&'static str>,
}
