//! Starts and stops the processes of `watch`, none of which may outlive it.

use cudagen_base::error::Result;
use cudagen_base::{locked, process};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// How long a program may take to end by itself.
const GRACE: Duration = Duration::from_secs(3);

/// Has a process end with the thread that starts it, which must therefore be the main one.
pub(super) fn tied(command: &mut Command) -> &mut Command {
    // SAFETY: the call is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM);
            Ok(())
        })
    }
}

/// The user's program. It has the terminal, as under `cargo run`.
#[derive(Clone)]
pub(super) struct Program(Arc<Process>);

struct Process {
    id: u32,
    state: Mutex<State>,
    has_ended: Condvar,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    Stopping,
    Ended,
}

impl Program {
    /// `on_exit` is called if it ends by itself.
    pub fn start(command: &mut Command, on_exit: impl FnOnce(ExitStatus) + Send + 'static) -> Result<Self> {
        let child =
            tied(command).stdin(Stdio::inherit()).spawn().map_err(|error| process::not_started(command, error))?;
        let process =
            Arc::new(Process { id: child.id(), state: Mutex::new(State::Running), has_ended: Condvar::new() });
        let program = Self(process.clone());
        std::thread::spawn(move || process.wait_for(child).map(on_exit));
        Ok(program)
    }

    pub fn id(&self) -> u32 {
        self.0.id
    }

    pub fn is_running(&self) -> bool {
        *locked(&self.0.state) == State::Running
    }

    pub fn stop(&self) {
        let Process { id, state, has_ended } = &*self.0;
        let mut state = locked(state);
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if *state != State::Ended {
                *state = State::Stopping;
                // SAFETY: this only sends a signal.
                unsafe { libc::kill(*id as i32, signal) };
                let waited = has_ended.wait_timeout_while(state, GRACE, |state| *state != State::Ended);
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
            }
        }
    }
}

impl Process {
    /// Returns `None` if it was stopped.
    fn wait_for(&self, mut child: Child) -> Option<ExitStatus> {
        let status = child.wait().ok();
        let before = std::mem::replace(&mut *locked(&self.state), State::Ended);
        self.has_ended.notify_all();
        status.filter(|_| before == State::Running)
    }
}
