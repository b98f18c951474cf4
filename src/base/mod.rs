//! What every other layer needs: errors, files, processes, the environment and messages.

pub(crate) mod codec;
pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod identifier;
pub(crate) mod messages;
pub(crate) mod process;
pub(crate) mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a thread panicked while holding it. No value behind our locks is ever left half-written.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
