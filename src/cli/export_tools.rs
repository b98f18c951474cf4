//! `cargo cudagen export-tools`: copies the compilers into the folders in which workers are to have them.

use super::{ToolkitChoice, print};
use crate::pipeline::{Pipeline, Resolver};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_config::Common;
use cudagen_exec::Package;
use cudagen_nvcc::attempt::Stop;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// The folder that gets a subfolder for each tool. On the workers, it is what CUDAGEN_REMOTE_TOOLS names
    folder: PathBuf,
    #[command(flatten)]
    toolkit: ToolkitChoice,
}

pub(super) fn run(env: &Environment, messages: &Messages, arguments: &Arguments) -> Result<()> {
    let work = files::temporary_dir(&std::env::temp_dir())?;
    let resolver = Resolver::new(env, messages, arguments.toolkit.overrides(None, "")?);
    let common = Common::default();
    let pipeline = Pipeline::open(&resolver, &[&common], work.path())?;
    let packages = pipeline.nvcc(&common)?.packages().map_err(|stop| match stop {
        Stop::Failed(error) => error,
        Stop::Declined(reason) | Stop::Rejected(reason) => {
            Error::new(ErrorKind::Toolchain, format!("no worker can run these compilers, because {reason}"))
        }
    })?;
    for package in packages {
        match package {
            Ok(package) => print(export(&package, &env.absolute(&arguments.folder))?.display())?,
            Err(reason) => messages.warn(format!("a compiler is left out, because {reason}")),
        }
    }
    Ok(())
}

/// A folder's name stands for its content, so it gets that name only once it is whole.
fn export(package: &Package, parent: &Path) -> Result<PathBuf> {
    let folder = parent.join(&package.name);
    if !folder.exists() {
        let temporary = files::temporary_dir(parent)?;
        let draft = temporary.path().join("tool");
        for (name, original) in &package.files {
            let path = draft.join(name);
            files::create_dir(&path.with_file_name(""))?;
            std::fs::copy(original, &path).map_err(|error| files::failed("write", &path, error))?;
        }
        std::fs::rename(&draft, &folder).map_err(|error| files::failed("write", &folder, error))?;
    }
    Ok(folder)
}
