//! Runs a compiler or a build tool so that it cannot outlive the build, and measures what it cost.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod platform;

use cudagen_base::codec::codec;
use cudagen_base::error::Result;
use cudagen_base::process::Finished;
use std::process::Command;
use std::time::Instant;

#[cfg(windows)]
pub use platform::Confined;
pub use platform::{run_build_tool, wait_for_end};

#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub milliseconds: u64,
    /// The memory of the largest process, or 0 where the platform does not say.
    pub peak_bytes: u64,
}
codec! { struct Cost { milliseconds, peak_bytes } }

/// Runs a tool that writes only to its scratch folder, so that it can be killed without warning.
pub fn run(command: &mut Command) -> Result<(Finished, Cost)> {
    let start = Instant::now();
    let (finished, peak_bytes) = platform::run(command)?;
    Ok((finished, Cost { milliseconds: start.elapsed().as_millis() as u64, peak_bytes }))
}
