//! What this machine remembers of its earlier builds: their costs, their settings, and what edits are compared with.
//!
//! Unlike a result, an entry here may be replaced by another under the same key, so it stays on this machine.
//! Only divisions travel, with the results that they lead to.

use super::store::Store;
use super::{Digest, Key};
use cudagen_base::codec::Codec;
use std::sync::Arc;

const CHOICES: &str = "choice 1";

#[derive(Clone)]
pub struct State {
    store: Arc<Store>,
}

impl State {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store }
    }

    /// Values of different types never replace each other.
    pub fn get<T: Codec>(&self, key: Key) -> Option<T> {
        T::from_bytes(&self.store.get(self.store.slot::<T>("state", key))?)
    }

    pub fn put<T: Codec>(&self, key: Key, value: &T) {
        self.store.put(self.store.slot::<T>("state", key), &value.to_bytes());
    }

    /// Among how many jobs or threads an action's work was last divided, which the free cores decided.
    ///
    /// Every version of cudagen reads this, since only the same division leads to the same actions.
    pub fn division(&self, action: Digest) -> Option<usize> {
        usize::from_bytes(&self.store.get(Self::division_key(action))?)
    }

    pub(crate) fn division_key(action: Digest) -> Key {
        Key::portable(CHOICES, action)
    }

    pub fn put_division(&self, action: Digest, parts: usize) {
        self.store.put(Self::division_key(action), &parts.to_bytes());
    }
}
