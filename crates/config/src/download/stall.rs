//! Runs a program that reports its progress, and ends it once it falls silent.

use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::process::{self, Finished};
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

/// Returns `None` if, for as long as `patience`, the program wrote nothing to its standard error and `received` stood still.
pub(super) fn run_unless_stalled(
    command: &mut Command,
    patience: Duration,
    received: impl Fn() -> u64,
) -> Result<Option<Finished>> {
    let mut received_before = received();
    let spawned = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
    let mut child = spawned.map_err(|error| process::not_started(command, error))?;
    let (sender, receiver) = mpsc::channel();
    if let Some(mut pipe) = child.stderr.take() {
        // Nobody waits for this thread, because a child of the program, such as ssh, can keep the pipe open.
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                let _ = sender.send(buffer[..count].to_vec());
            }
        });
    }
    let mut printed = Vec::new();
    loop {
        match receiver.recv_timeout(patience) {
            Ok(bytes) => printed.extend(bytes),
            Err(RecvTimeoutError::Disconnected) => break,
            Err(RecvTimeoutError::Timeout) if matches!(child.try_wait(), Ok(Some(_))) => break,
            Err(RecvTimeoutError::Timeout) if received() != received_before => received_before = received(),
            Err(RecvTimeoutError::Timeout) => {
                let _ = child.kill().and_then(|()| child.wait());
                return Ok(None);
            }
        }
    }
    let status = child.wait().map_err(|error| process::not_started(command, error))?;
    // A progress meter overwrites its line again and again.
    let text = files::text(printed);
    let stderr = cudagen_base::text::join(text.lines().filter_map(|line| line.rsplit('\r').next()), "\n");
    Ok(Some(Finished { status, stdout: String::new(), stderr }))
}
