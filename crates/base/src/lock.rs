//! Locks a file against other processes until it is closed. The standard library can do this only from Rust 1.89 on.

use std::fs::File;

#[derive(Clone, Copy, PartialEq)]
pub enum Lock {
    Shared,
    Exclusive,
    /// As `Exclusive`, without waiting.
    IfFree,
}

/// Returns false only if another process has the lock. A file system may have no locks at all.
#[cfg(unix)]
pub fn take(file: &File, lock: Lock) -> bool {
    let operation = match lock {
        Lock::Shared => libc::LOCK_SH,
        Lock::Exclusive => libc::LOCK_EX,
        Lock::IfFree => libc::LOCK_EX | libc::LOCK_NB,
    };
    // SAFETY: the descriptor is open.
    let result = unsafe { libc::flock(std::os::fd::AsRawFd::as_raw_fd(file), operation) };
    result == 0 || std::io::Error::last_os_error().kind() != std::io::ErrorKind::WouldBlock
}

/// Returns false only if another process has the lock. A file system may have no locks at all.
#[cfg(windows)]
pub fn take(file: &File, lock: Lock) -> bool {
    use std::os::windows::io::AsRawHandle;
    use windows_sys::Win32::Foundation::ERROR_LOCK_VIOLATION;
    use windows_sys::Win32::Storage::FileSystem::{LOCKFILE_EXCLUSIVE_LOCK, LOCKFILE_FAIL_IMMEDIATELY, LockFileEx};
    let flags = match lock {
        Lock::Shared => 0,
        Lock::Exclusive => LOCKFILE_EXCLUSIVE_LOCK,
        Lock::IfFree => LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY,
    };
    // Nobody else can read what is locked, so the lock is on one byte far behind the file's end.
    let mut place = windows_sys::Win32::System::IO::OVERLAPPED::default();
    place.Anonymous.Anonymous.OffsetHigh = 1 << 30;
    // SAFETY: the handle is open, and the call ends before `place` does.
    let is_taken = unsafe { LockFileEx(file.as_raw_handle(), flags, 0, 1, 0, &raw mut place) } != 0;
    is_taken || std::io::Error::last_os_error().raw_os_error() != Some(ERROR_LOCK_VIOLATION as i32)
}
