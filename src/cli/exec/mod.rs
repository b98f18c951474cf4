//! `exec` and `env`: have every nvcc of an unchanged build go through `wrap`.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod shim;
#[cfg(target_os = "linux")]
mod supervise;

use super::ToolkitChoice;
use std::ffi::OsString;

#[cfg(target_os = "linux")]
pub(super) use linux::{print_variables, run};
#[cfg(not(target_os = "linux"))]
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

#[cfg(not(target_os = "linux"))]
pub(super) fn unsupported<T>(
    _: &cudagen_base::environment::Environment,
    _: &cudagen_base::messages::Messages,
    _: &T,
) -> cudagen_base::error::Result<std::process::ExitCode> {
    use cudagen_base::error::{Error, ErrorKind};
    Err(Error::new(ErrorKind::Config, "`exec` and `env` work only on Linux").fix("run the build as it is"))
}
