//! How the command gets what only a package's build script knows, such as the modules that its code describes.
//!
//! The command runs Cargo with a new folder in `CUDAGEN_ERRAND`, which makes every script that uses
//! cudagen run again. The folder's `errand` file holds a purpose, a list of architectures, and the
//! folders of the packages that are meant.
//! Their scripts add lines of `KIND MODULE PATH…`, with tabs between, to its `answers` file.
//! The two sides may be different versions, so lines are only ever added to.

use crate::base::environment::Environment;
use crate::base::error::Result;
use crate::base::files;
use std::io::Write;
use std::path::{Path, PathBuf};

pub(crate) const VARIABLE: &str = "CUDAGEN_ERRAND";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Whole images, with no edited kernel apart from the rest.
    Inspect,
    Database,
    /// Bindings to commit.
    Bindings,
}

const PURPOSES: &[(&str, Purpose)] =
    &[("inspect", Purpose::Inspect), ("database", Purpose::Database), ("bindings", Purpose::Bindings)];

pub(crate) struct Errand {
    pub purpose: Purpose,
    /// Those that bindings are to cover.
    pub architectures: String,
    folder: PathBuf,
}

impl Errand {
    /// The errand of the package in `root`, if it has one.
    pub fn receive(env: &Environment, root: &Path) -> Option<Self> {
        let folder = PathBuf::from(env.get(VARIABLE)?);
        let text = files::read_text(&folder.join("errand")).ok()?;
        let mut lines = text.lines();
        let (purpose, architectures) = (lines.next()?, lines.next()?.to_owned());
        let (_, purpose) = PURPOSES.iter().find(|(name, _)| *name == purpose)?;
        let is_meant = |line: &str| Path::new(line).canonicalize().ok() == root.canonicalize().ok();
        lines.any(is_meant).then_some(Self { purpose: *purpose, architectures, folder })
    }

    /// Paths that belong together go on one line, since several scripts may write at once.
    pub fn answer(&self, kind: &str, module: &str, paths: &[&Path]) -> Result<()> {
        let file = self.folder.join("answers");
        let line =
            format!("{kind}\t{module}\t{}\n", crate::base::text::join(paths.iter().map(|path| path.display()), "\t"));
        let opened = std::fs::File::options().create(true).append(true).open(&file);
        opened
            .and_then(|mut answers| answers.write_all(line.as_bytes()))
            .map_err(|error| files::failed("write", &file, error))
    }

    #[cfg(feature = "cli")]
    pub fn send(purpose: Purpose, architectures: &str, packages: &[PathBuf], folder: &Path) -> Result<Self> {
        let name = PURPOSES.iter().find(|(_, known)| *known == purpose).map_or("", |(name, _)| name);
        let packages = crate::base::text::join(packages.iter().map(|package| package.display()), "\n");
        files::write(&folder.join("errand"), format!("{name}\n{}\n{packages}", architectures.replace('\n', " ")))?;
        Ok(Self { purpose, architectures: architectures.into(), folder: folder.to_owned() })
    }

    /// Each kind's lines, as modules' names and paths.
    #[cfg(feature = "cli")]
    pub fn answers(&self, kind: &str) -> Vec<(String, Vec<PathBuf>)> {
        let text = files::read_text(&self.folder.join("answers")).unwrap_or_default();
        let lines = text.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix('\t')?.split_once('\t'));
        lines.map(|(module, paths)| (module.to_owned(), paths.split('\t').map(PathBuf::from).collect())).collect()
    }
}
