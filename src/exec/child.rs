//! Runs a compiler so that it cannot outlive the build, and measures what it cost.

use crate::base::codec::codec;
use crate::base::error::Result;
use crate::base::process::{self, Finished};
use std::process::Command;
use std::time::Instant;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub milliseconds: u64,
    /// The memory of the largest process, or 0 where the platform does not say.
    pub peak_bytes: u64,
}
codec! { struct Cost { milliseconds, peak_bytes } }

pub(crate) fn run(command: &mut Command) -> Result<(Finished, Cost)> {
    let start = Instant::now();
    let (finished, peak_bytes) = platform::run(command)?;
    Ok((finished, Cost { milliseconds: start.elapsed().as_millis() as u64, peak_bytes }))
}

#[cfg(not(unix))]
mod platform {
    use super::*;

    pub fn run(command: &mut Command) -> Result<(Finished, u64)> {
        Ok((process::capture(command)?, 0))
    }
}

#[cfg(unix)]
mod platform {
    use super::*;
    use std::io::Read;
    use std::os::unix::process::{CommandExt, ExitStatusExt};
    use std::process::{Child, ExitStatus, Stdio};
    use std::sync::OnceLock;

    /// A process group whose leader kills it when this process ends, however that happens, because
    /// its input then closes. Killing only nvcc would leave nvcc's own children running.
    fn group() -> Option<i32> {
        static LEADER: OnceLock<Option<Child>> = OnceLock::new();
        let start = || {
            let mut leader = Command::new("/bin/sh");
            leader.args(["-c", "read line; kill -9 0"]).process_group(0).current_dir("/");
            leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok()
        };
        LEADER.get_or_init(start).as_ref().and_then(|leader| leader.id().try_into().ok())
    }

    pub fn run(command: &mut Command) -> Result<(Finished, u64)> {
        if let Some(group) = group() {
            command.process_group(group);
        }
        let spawned = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned.map_err(|error| process::not_started(command, error))?;
        let (output, errors) = (child.stdout.take(), child.stderr.take());
        let (stdout, stderr) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| read_all(output));
            let stderr = read_all(errors);
            (reader.join().unwrap_or_default(), stderr)
        });
        // SAFETY: all zeros are a valid `rusage`.
        let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        // SAFETY: both pointers are to live values, and nothing else waits for this child.
        while unsafe { libc::wait4(child.id() as libc::pid_t, &mut status, 0, &mut usage) } < 0 {
            let error = std::io::Error::last_os_error();
            if error.kind() != std::io::ErrorKind::Interrupted {
                return Err(process::not_started(command, error));
            }
        }
        Ok((Finished { status: ExitStatus::from_raw(status), stdout, stderr }, usage.ru_maxrss as u64 * 1024))
    }

    fn read_all(pipe: Option<impl Read>) -> String {
        let mut bytes = Vec::new();
        if let Some(mut pipe) = pipe {
            let _ = pipe.read_to_end(&mut bytes);
        }
        crate::base::files::text(bytes)
    }
}
