//! Runs a command as if the shell had started it: it gets the signals, and its status is ours.

use cudagen_base::error::Result;
use cudagen_base::process;
use libc::c_int;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const SIGNALS: [c_int; 4] = [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGHUP];

static CHILD: AtomicI32 = AtomicI32::new(0);

/// A terminal signals the whole group, and so the command too, except that only a session's leader hears of a hangup.
extern "C" fn forward(signal: c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel gives a handler with `SA_SIGINFO` a valid pointer, and these calls are allowed in a handler.
    unsafe {
        let is_for_leader = signal == libc::SIGHUP && libc::getsid(0) == libc::getpid();
        if ((*info).si_code != libc::SI_KERNEL || is_for_leader) && CHILD.load(SeqCst) > 0 {
            libc::kill(CHILD.load(SeqCst), signal);
        }
    }
}

pub(super) fn start(command: &mut Command) -> Result<Child> {
    let child = command.spawn().map_err(|error| process::not_started(command, error))?;
    CHILD.store(child.id() as i32, SeqCst);
    for signal in SIGNALS {
        // SAFETY: all zeros are a valid `sigaction`, and the handler has the form that `SA_SIGINFO` asks for.
        unsafe {
            let mut action = std::mem::zeroed::<libc::sigaction>();
            action.sa_sigaction = forward as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
    Ok(child)
}

pub(super) fn wait(mut child: Child) -> ExitStatus {
    let status = child.wait().unwrap_or(ExitStatus::from_raw(1 << 8));
    CHILD.store(0, SeqCst);
    status
}

/// A shell stops its script only for a command that died of the signal itself.
pub(super) fn exit_as(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal().filter(|signal| SIGNALS.contains(signal) && *signal != libc::SIGQUIT) {
        // SAFETY: these change only how this process ends.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}
