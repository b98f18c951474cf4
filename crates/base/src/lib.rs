//! What every other layer needs: errors, files, processes, the environment and messages.

pub mod codec;
pub mod collections;
pub mod environment;
pub mod error;
pub mod files;
pub mod identifier;
pub mod json;
pub mod lock;
pub mod messages;
pub mod process;
pub mod script_lock;
pub mod search;
pub mod secrets;
pub mod shell;
pub mod switch;
pub mod text;
pub mod upkeep;
#[cfg(windows)]
pub mod windows;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a thread panicked while holding it. No value behind our locks is ever left half-written.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first of each group of equal items, in their order.
pub fn distinct<T: Clone + Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = std::collections::BTreeSet::new();
    let mut kept = Vec::new();
    for item in items {
        if seen.insert(item.clone()) {
            kept.push(item);
        }
    }
    kept
}
