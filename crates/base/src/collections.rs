//! Builds B-trees by insertion. The standard `collect` instantiates a whole sort for each type of item.

use std::collections::{BTreeMap, BTreeSet};

pub trait Collect: IntoIterator + Sized {
    fn into_set(self) -> BTreeSet<Self::Item>
    where
        Self::Item: Ord,
    {
        let mut set = BTreeSet::new();
        for item in self {
            set.insert(item);
        }
        set
    }

    /// Of several values for one key, the last stays.
    fn into_map<K: Ord, V>(self) -> BTreeMap<K, V>
    where
        Self: IntoIterator<Item = (K, V)>,
    {
        let mut map = BTreeMap::new();
        for (key, value) in self {
            map.insert(key, value);
        }
        map
    }
}

impl<I: IntoIterator> Collect for I {}
