//! Decides which objects a module shares with earlier modules, and so which suffix each name gets in each object.
//!
//! A shared object is renamed exactly as the earlier module's copy was. Both then offer the same names, so a linker
//! takes only one of them, and the program has the object's state once.

use super::offer::Suffixes;
use super::renaming::{Renaming, stateless};
use cudagen_base::collections::Collect;
use cudagen_binary::relocatable::Relocatable;
use std::collections::{BTreeMap, BTreeSet};

pub(crate) struct Sharing<'a> {
    objects: &'a [Relocatable<'a>],
    /// For each object, the earlier modules' copies that it may still share. It shares the first, if there is one.
    copies: Vec<&'a [&'a Renaming]>,
    /// The objects that define each name.
    homes: BTreeMap<&'a str, Vec<usize>>,
    stateless: BTreeSet<&'a str>,
    /// The suffix that each name gets where an object that is not shared defines it.
    chosen: &'a Suffixes,
}

impl<'a> Sharing<'a> {
    /// `copies` has, for each object, the renamings of the earlier objects that hold the same code and data.
    pub fn decide(objects: &'a [Relocatable<'a>], copies: &'a [Vec<&'a Renaming>], chosen: &'a Suffixes) -> Self {
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for (index, object) in objects.iter().enumerate() {
            for symbol in object.definitions() {
                homes.entry(symbol.name).or_default().push(index);
            }
        }
        let copies = copies.iter().map(Vec::as_slice).collect();
        let stateless = objects.iter().flat_map(stateless).into_set();
        let mut sharing = Self { objects, copies, homes, stateless, chosen };
        // An object that gives up a copy changes the names that it defines, so its users may have to follow.
        let mut is_settled = false;
        while !is_settled {
            is_settled = true;
            for index in 0..objects.len() {
                while sharing.copies[index].first().is_some_and(|copy| !sharing.fits(index, copy)) {
                    (sharing.copies[index], is_settled) = (&sharing.copies[index][1..], false);
                }
            }
        }
        sharing
    }

    /// Whether the copy reaches the same definitions as the rest of this module does.
    fn fits(&self, index: usize, copy: &Renaming) -> bool {
        self.objects[index].globals().iter().all(|symbol| {
            let Some(homes) = self.homes.get(symbol.name) else { return true };
            let agrees = |home: &usize| self.suffix_in(*home, symbol.name) == copy.suffixes.get(symbol.name);
            if self.stateless.contains(symbol.name) { homes.iter().any(agrees) } else { homes.iter().all(agrees) }
        })
    }

    /// The suffix of a name in an object that defines it.
    fn suffix_in(&self, home: usize, name: &str) -> Option<&'a String> {
        self.copy(home).map_or(self.chosen, |copy| &copy.suffixes).get(name)
    }

    pub fn defines(&self, name: &str) -> bool {
        self.homes.contains_key(name)
    }

    /// The suffixes under which the objects that are not shared reach the module's names.
    pub fn offered(&self) -> Suffixes {
        let entry = |(name, homes): (&&str, &Vec<usize>)| {
            let home = homes.iter().find(|home| self.copies[**home].is_empty()).or(homes.first())?;
            Some((name.to_string(), self.suffix_in(*home, name)?.clone()))
        };
        self.homes.iter().filter_map(entry).into_map()
    }

    /// The earlier module's copy that an object shares.
    pub fn copy(&self, index: usize) -> Option<&'a Renaming> {
        self.copies[index].first().copied()
    }
}
