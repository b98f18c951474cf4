//! `exec` and `env`: have every nvcc of an unchanged build go through `wrap`.

#[cfg(any(target_os = "linux", windows))]
mod running;
#[cfg(any(target_os = "linux", windows))]
#[cfg_attr(windows, path = "windows/shim.rs")]
#[cfg_attr(not(windows), path = "linux/shim.rs")]
mod shim;
#[cfg(any(target_os = "linux", windows))]
#[cfg_attr(windows, path = "windows/supervise.rs")]
#[cfg_attr(not(windows), path = "linux/supervise.rs")]
mod supervise;

use super::ToolkitChoice;
use std::ffi::OsString;

#[cfg(any(target_os = "linux", windows))]
pub(super) use running::{print_variables, run};
#[cfg(windows)]
pub(super) use shim::words as words_of_shim;
#[cfg(not(any(target_os = "linux", windows)))]
pub(super) use {unsupported as print_variables, unsupported as run};

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    settings: Settings,
    /// The build's command, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

#[derive(clap::Args)]
pub(super) struct Settings {
    /// After an edit, compile only the kernels that it changes
    #[arg(long)]
    incremental: bool,
    #[command(flatten)]
    toolkit: ToolkitChoice,
}

#[cfg(not(any(target_os = "linux", windows)))]
pub(super) fn unsupported<T>(
    _: &cudagen_base::environment::Environment,
    _: &cudagen_base::messages::Messages,
    _: &T,
) -> cudagen_base::error::Result<std::process::ExitCode> {
    use cudagen_base::error::{Error, ErrorKind};
    Err(Error::new(ErrorKind::Config, "`exec` and `env` work only on Linux and Windows").fix("run the build as it is"))
}
