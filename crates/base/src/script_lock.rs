//! Keeps a build script that outlives Cargo from writing over the next build.
//!
//! Cargo's own lock ends with Cargo, and a script is not told when an editor or `kill` ends Cargo alone. So the script
//! ends itself once nobody reads its output, and the next script waits until all of the old one's work has stopped.
//! On Windows, Cargo's children end with it, and nothing is locked.

use super::error::Result;
use super::{files, locked};
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Mutex, RwLock, Weak};

/// The threads of one script share the lock, so that they can build modules side by side.
static HELD: Mutex<Weak<File>> = Mutex::new(Weak::new());

/// The script does not end itself while a thread reads this.
static BUSY: RwLock<()> = RwLock::new(());

/// The right to write below a script's folder. It lasts until this and every copy of [`held`] is closed.
pub struct ScriptLock {
    _folder: Option<Arc<File>>,
}

impl ScriptLock {
    /// Waits for an earlier script that still writes to `folder`.
    pub fn acquire(folder: &Path) -> Result<Self> {
        files::create_dir(folder)?;
        let mut held = locked(&HELD);
        let file = held.upgrade().or_else(|| lock(folder).map(Arc::new));
        *held = file.as_ref().map(Arc::downgrade).unwrap_or_default();
        Ok(Self { _folder: file })
    }
}

/// Runs `work` to its end even if Cargo goes, because it starts a program that would not end with this process.
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    let _busy = BUSY.read();
    work()
}

/// The locked folder, for a process that has to keep the lock while it cleans up after this one.
#[cfg(unix)]
pub fn held() -> Option<Arc<File>> {
    locked(&HELD).upgrade()
}

/// Returns `None` on a file system that has no locks, where Cargo goes without its own too.
#[cfg(unix)]
fn lock(folder: &Path) -> Option<File> {
    use std::os::fd::AsRawFd;
    static WATCHER: std::sync::Once = std::sync::Once::new();
    WATCHER.call_once(|| drop(std::thread::spawn(exit_with_cargo)));
    let file = File::open(folder).ok()?;
    // SAFETY: the descriptor is open for as long as the call lasts.
    retried(|| unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) }).then_some(file)
}

#[cfg(not(unix))]
fn lock(_: &Path) -> Option<File> {
    None
}

/// Ends this process when the pipe that it prints to loses its reader.
#[cfg(unix)]
fn exit_with_cargo() {
    let mut output = libc::pollfd { fd: libc::STDOUT_FILENO, events: 0, revents: 0 };
    // SAFETY: the pointer is to one live value.
    if retried(|| unsafe { libc::poll(&mut output, 1, -1) }) && output.revents & libc::POLLERR != 0 {
        let _idle = BUSY.write();
        // SAFETY: this ends the process at once. `exit` would run destructors under the other threads.
        unsafe { libc::_exit(1) }
    }
}

/// Whether a system call succeeds. It is made again if a signal interrupts it.
#[cfg(unix)]
fn retried(mut call: impl FnMut() -> libc::c_int) -> bool {
    while call() < 0 {
        if std::io::Error::last_os_error().kind() != std::io::ErrorKind::Interrupted {
            return false;
        }
    }
    true
}
