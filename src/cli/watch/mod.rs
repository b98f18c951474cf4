//! `cargo cudagen watch`: runs a program, and gives it each edited kernel without a restart.
//!
//! After an edit to the `inputs`, `builds` runs the build scripts without Cargo. `edits` compares what they made with what
//! the `program` was built from, down to its `machine_code`. The `channel` then hands the new code to the `agent`.

use super::cargo;
use std::ffi::OsString;

#[cfg(all(test, target_os = "linux"))]
mod agent;
#[cfg(target_os = "linux")]
mod builds;
#[cfg(target_os = "linux")]
mod cargo_inputs;
#[cfg(target_os = "linux")]
mod channel;
#[cfg(target_os = "linux")]
mod edits;
#[cfg(target_os = "linux")]
mod executable;
#[cfg(target_os = "linux")]
mod inputs;
#[cfg(target_os = "linux")]
mod installation;
#[cfg(target_os = "linux")]
mod machine_code;
#[cfg(target_os = "linux")]
mod program;
#[cfg(target_os = "linux")]
#[allow(dead_code)]
#[path = "agent/protocol.rs"]
mod protocol;
#[cfg(target_os = "linux")]
mod report;
#[cfg(target_os = "linux")]
mod sections;
#[cfg(target_os = "linux")]
mod session;

#[cfg(target_os = "linux")]
pub(super) use session::run;

#[derive(clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    cargo: cargo::Options,
    /// The binary to run
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// The example to run
    #[arg(long, value_name = "NAME", conflicts_with = "bin")]
    example: Option<String>,
    /// Cargo's profile
    #[arg(long, value_name = "NAME", conflicts_with = "release")]
    profile: Option<String>,
    #[arg(long, hide = true)]
    as_runner: Option<std::path::PathBuf>,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGUMENTS", help_heading = None)]
    arguments: Vec<OsString>,
}

#[cfg(not(target_os = "linux"))]
pub(super) fn run(_: &cudagen_base::environment::Environment, _: &Arguments) -> cudagen_base::error::Result<()> {
    use cudagen_base::error::{Error, ErrorKind};
    Err(Error::new(ErrorKind::Config, "`watch` works only on Linux").fix("use `cargo run`"))
}
