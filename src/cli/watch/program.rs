//! Starts and stops the processes of `watch`, none of which may outlive it.

use cudagen_base::error::Result;
use cudagen_base::{files, locked, process};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// How long a program may take to end by itself.
const GRACE: Duration = Duration::from_secs(3);

/// Has a process end with the thread that starts it, which must therefore be the main one.
pub(super) fn ending_with_parent(command: &mut Command) -> &mut Command {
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
        let child = ending_with_parent(command)
            .stdin(Stdio::inherit())
            .spawn()
            .map_err(|error| process::not_started(command, error))?;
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

    /// Ends what it has started too, which may hold ports and GPU memory. A process group would cost it the terminal.
    pub fn stop(&self) {
        let Process { id, state, has_ended } = &*self.0;
        let mut state = locked(state);
        let started = if *state == State::Running { descendants(*id) } else { Vec::new() };
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if *state != State::Ended {
                *state = State::Stopping;
                // SAFETY: this only sends a signal.
                unsafe { libc::kill(*id as i32, signal) };
                let waited = has_ended.wait_timeout_while(state, GRACE, |state| *state != State::Ended);
                state = waited.unwrap_or_else(PoisonError::into_inner).0;
            }
        }
        for id in started {
            // SAFETY: this only sends a signal.
            unsafe { libc::kill(id as i32, libc::SIGTERM) };
        }
    }
}

fn descendants(id: u32) -> Vec<u32> {
    let threads = files::children(format!("/proc/{id}/task").as_ref());
    let listed = String::from_iter(threads.iter().filter_map(|thread| files::read_text(&thread.join("children")).ok()));
    let children = listed.split_whitespace().filter_map(|id| id.parse().ok());
    children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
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
