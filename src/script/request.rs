//! How the command learns what only a package's build script knows, such as the modules that its code describes.
//!
//! The command runs Cargo with a new folder in `CUDAGEN_ERRAND`, which makes every script that uses cudagen run again.
//! The folder's `errand` file holds a mode, a list of architectures, and the folders of the packages that are meant.
//! Their scripts add lines of `TOPIC MODULE PATH…`, with tabs between, to its `answers` file.
//! The two sides may be different versions of cudagen, so these names stay, and lines are only ever added to.

use crate::pipeline::Mode;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::text::join;
use std::io::Write;
use std::path::{Path, PathBuf};

pub(crate) const VARIABLE: &str = "CUDAGEN_ERRAND";
const REQUEST_FILE: &str = "errand";
const ANSWERS_FILE: &str = "answers";

pub(crate) struct BuildRequest {
    pub mode: Mode,
    pub folder: PathBuf,
}

/// What a line of the answers is about.
#[derive(Clone, Copy)]
pub(crate) enum Topic {
    /// A script began to build modules. The path is its `OUT_DIR`.
    Started,
    Finished,
    /// A module's compile database.
    Database,
    /// A file that holds device code.
    Code,
    /// New committed bindings, the package's folder, and where the manifest wants them, which may be empty.
    Draft,
    /// A module that should have packs. This has the package's folder, the `prebuilt` and `prebuilt-url`, if any, the
    /// target and the features.
    Prebuilt,
    /// The description of a new pack, and the package's folder.
    Pack,
    /// A pack that no longer fits. In place of paths, this has the package's folder, the pack's name and the reason.
    Stale,
    /// The files that a failure names, under `watch`. A script that fails cannot say what else it has read.
    Blamed,
}

impl Topic {
    fn name(self) -> &'static str {
        match self {
            Self::Started => "started",
            Self::Finished => "finished",
            Self::Database => "database",
            Self::Code => "code",
            Self::Draft => "draft",
            Self::Prebuilt => "prebuilt",
            Self::Pack => "pack",
            Self::Stale => "stale",
            Self::Blamed => "blamed",
        }
    }
}

impl BuildRequest {
    /// The request for the package in `root`, if there is one.
    pub fn receive(env: &Environment, root: &Path) -> Option<Self> {
        let folder = PathBuf::from(env.get(VARIABLE)?);
        let text = files::read_text(&folder.join(REQUEST_FILE)).ok()?;
        let mut lines = text.lines();
        let mode = match (lines.next()?, lines.next()?) {
            ("inspect", _) => Mode::Inspect,
            ("database", _) => Mode::Database,
            ("bindings", architectures) => Mode::Bindings { architectures: architectures.to_owned() },
            ("prebuild", _) => Mode::Prebuild,
            ("check-packs", _) => Mode::CheckPacks,
            ("watch", _) => Mode::Watch,
            ("reload", _) => Mode::Reload,
            _ => return None,
        };
        let is_meant = |line: &str| Path::new(line).canonicalize().ok() == root.canonicalize().ok();
        lines.any(is_meant).then_some(Self { mode, folder })
    }

    /// Paths that belong together go on one line, since several scripts may write at once.
    pub fn answer(&self, topic: Topic, module: &str, paths: &[&Path]) -> Result<()> {
        let file = self.folder.join(ANSWERS_FILE);
        let line = format!("{}\t{module}\t{}\n", topic.name(), join(paths.iter().map(|path| path.display()), "\t"));
        let opened = std::fs::File::options().create(true).append(true).open(&file);
        opened
            .and_then(|mut answers| answers.write_all(line.as_bytes()))
            .map_err(|error| files::failed("write", &file, error))
    }

    #[cfg(feature = "cli")]
    pub fn send(mode: Mode, packages: &[PathBuf], folder: &Path) -> Result<Self> {
        let (name, architectures) = match &mode {
            Mode::Build => ("build", String::new()),
            Mode::Inspect => ("inspect", String::new()),
            Mode::Database => ("database", String::new()),
            Mode::Prebuild => ("prebuild", String::new()),
            Mode::CheckPacks => ("check-packs", String::new()),
            Mode::Watch => ("watch", String::new()),
            Mode::Reload => ("reload", String::new()),
            Mode::Bindings { architectures } => ("bindings", architectures.replace('\n', " ")),
        };
        let packages = join(packages.iter().map(|package| package.display()), "\n");
        files::write(&folder.join(REQUEST_FILE), format!("{name}\n{architectures}\n{packages}"))?;
        files::write(&folder.join(ANSWERS_FILE), "")?;
        Ok(Self { mode, folder: folder.to_owned() })
    }

    /// The answers on one topic, each as a module's name and its paths.
    #[cfg(feature = "cli")]
    pub fn answers(&self, topic: Topic) -> Vec<(String, Vec<PathBuf>)> {
        let text = files::read_text(&self.folder.join(ANSWERS_FILE)).unwrap_or_default();
        let lines =
            text.lines().filter_map(|line| line.strip_prefix(topic.name())?.strip_prefix('\t')?.split_once('\t'));
        lines.map(|(module, paths)| (module.to_owned(), paths.split('\t').map(PathBuf::from).collect())).collect()
    }
}
