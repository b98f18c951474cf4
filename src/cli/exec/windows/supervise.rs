//! Runs a command as if the console had started it: it decides what Ctrl-C does, and its status is ours.

use cudagen_base::error::Result;
use cudagen_base::process;
use cudagen_exec::child::Confined;
use std::os::windows::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;

/// The console tells the command too, and this process ends when that does.
extern "system" fn leave_to_command(_event: u32) -> i32 {
    1
}

/// If this process is killed, the command ends with it.
pub(super) fn start(command: &mut Command) -> Result<(Confined, Child)> {
    // SAFETY: the handler has the form that Windows asks for.
    unsafe { SetConsoleCtrlHandler(Some(leave_to_command), 1) };
    Confined::spawn(command).map_err(|error| process::not_started(command, error))
}

pub(super) fn wait((confined, mut child): (Confined, Child)) -> ExitStatus {
    let status = child.wait().unwrap_or(ExitStatus::from_raw(1));
    confined.release();
    status
}

pub(super) fn exit_as(status: ExitStatus) -> ! {
    std::process::exit(status.code().unwrap_or(1))
}
