//! What this machine remembers of its earlier builds: their costs, their settings, and what edits are compared with.
//!
//! Unlike a result, an entry here may be replaced by another under the same key, so it is never shared.

use super::store::Store;
use super::{Digest, Key};
use crate::base::codec::Codec;
use std::sync::Arc;

const CHOICES: &str = "choice 1";

#[derive(Clone)]
pub(crate) struct State {
    store: Arc<Store>,
}

fn slot<T>(key: Key) -> Key {
    Key::of(&("state", std::any::type_name::<T>(), key))
}

impl State {
    pub(super) fn new(store: Arc<Store>) -> Self {
        Self { store }
    }

    /// Values of different types never replace each other.
    pub fn get<T: Codec>(&self, key: Key) -> Option<T> {
        T::from_bytes(&self.store.get(slot::<T>(key))?)
    }

    pub fn put<T: Codec>(&self, key: Key, value: &T) {
        self.store.put(slot::<T>(key), &value.to_bytes());
    }

    /// Among how many jobs or threads an action's work was last divided, which the free cores decided.
    ///
    /// Every version of cudagen reads this, since only the same division leads to the same actions.
    pub fn division(&self, action: Digest) -> Option<usize> {
        usize::from_bytes(&self.store.get(Key::portable(CHOICES, action))?)
    }

    pub fn put_division(&self, action: Digest, parts: usize) {
        self.store.put(Key::portable(CHOICES, action), &parts.to_bytes());
    }
}
