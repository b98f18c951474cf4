//! What every other layer needs: errors, files, processes, the environment and messages.

pub(crate) mod codec;
pub(crate) mod environment;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod identifier;
pub(crate) mod json;
pub(crate) mod messages;
pub(crate) mod process;
pub(crate) mod script_lock;
pub(crate) mod search;
pub(crate) mod secrets;
pub(crate) mod switch;
pub(crate) mod text;
pub(crate) mod upkeep;

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex even if a thread panicked while holding it. No value behind our locks is ever left half-written.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The first of each group of equal items, in their order.
pub(crate) fn distinct<T: Clone + Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let (mut seen, mut kept) = (std::collections::BTreeSet::new(), Vec::new());
    for item in items {
        if seen.insert(item.clone()) {
            kept.push(item);
        }
    }
    kept
}
