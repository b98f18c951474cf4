//! Groups a list's items by name. One map type serves every list, because rustc compiles a B-tree anew for each type.

use std::collections::BTreeMap;

/// The indices of the items that have each key, in the order in which they were added.
#[derive(Default)]
pub(crate) struct Groups(BTreeMap<String, Vec<usize>>);

impl Groups {
    pub fn add(&mut self, key: &str, index: usize) {
        self.0.entry(key.to_owned()).or_default().push(index);
    }

    pub fn get(&self, key: &str) -> &[usize] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }

    /// Each key with its indices, in the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&String, &Vec<usize>)> {
        self.0.iter()
    }
}
