//! Decides which objects a module shares with earlier modules, and so which suffix each name gets in each object.
//!
//! A shared object is renamed exactly as the earlier module's copy was. Both then offer the same names, so a linker
//! takes only one of them, and the program has the object's state once.

use super::elf::{Elf, Symbol};
use std::collections::{BTreeMap, BTreeSet};

/// The suffix of each name that has one in an object.
pub(super) type Suffixes = BTreeMap<String, String>;

pub(super) struct Sharing<'a> {
    objects: &'a [Elf<'a>],
    /// For each object, the earlier modules' copies that it may still share. It shares the first, if there is one.
    copies: Vec<&'a [&'a Suffixes]>,
    /// The objects that define each name.
    homes: BTreeMap<&'a str, Vec<usize>>,
    stateless: BTreeSet<&'a str>,
    /// The other names that get the module's suffix where an object that is not shared defines them.
    private: &'a BTreeSet<String>,
    suffix: &'a str,
}

impl<'a> Sharing<'a> {
    /// `copies` has, for each object, the suffixes of the earlier objects that hold the same code and data.
    pub fn decide(
        objects: &'a [Elf<'a>],
        copies: &'a [Vec<&'a Suffixes>],
        private: &'a BTreeSet<String>,
        suffix: &'a str,
    ) -> Self {
        let mut homes = BTreeMap::<_, Vec<_>>::new();
        for (index, object) in objects.iter().enumerate() {
            for (symbol, _) in object.definitions() {
                homes.entry(symbol.name).or_default().push(index);
            }
        }
        let (copies, stateless) =
            (copies.iter().map(Vec::as_slice).collect(), objects.iter().flat_map(stateless).collect());
        let mut sharing = Self { objects, copies, homes, stateless, private, suffix };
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
    fn fits(&self, index: usize, copy: &Suffixes) -> bool {
        self.objects[index].globals().all(|symbol| {
            let Some(homes) = self.homes.get(symbol.name) else { return true };
            let agrees = |home: &usize| self.suffix_in(*home, symbol.name) == copy.get(symbol.name).map(String::as_str);
            if self.stateless.contains(symbol.name) { homes.iter().any(agrees) } else { homes.iter().all(agrees) }
        })
    }

    /// The suffix of a name in an object that defines it.
    fn suffix_in(&self, home: usize, name: &str) -> Option<&'a str> {
        match self.copies[home].first() {
            Some(copy) => copy.get(name).map(String::as_str),
            None => (self.stateless.contains(name) || self.private.contains(name)).then_some(self.suffix),
        }
    }

    /// The suffix under which the objects that are not shared reach a name.
    pub fn suffix_of(&self, name: &str) -> Option<&'a str> {
        let homes = self.homes.get(name)?;
        self.suffix_in(*homes.iter().find(|home| self.copies[**home].is_empty()).or(homes.first())?, name)
    }

    pub fn suffixes(&self, index: usize) -> Suffixes {
        if let Some(copy) = self.copies[index].first() {
            return (*copy).clone();
        }
        let entry = |symbol: &Symbol| Some((symbol.name.to_owned(), self.suffix_of(symbol.name)?.to_owned()));
        self.objects[index].globals().filter_map(entry).collect()
    }
}

/// The inline functions, template instances and virtual tables. They hold no state, so a copy does no harm.
///
/// A type's description stays shared, because exceptions and `dynamic_cast` may compare its address.
fn stateless<'a>(object: &Elf<'a>) -> Vec<&'a str> {
    let in_groups = object.definitions().filter(|(_, section)| section.is_in_group());
    let is_table = |name: &str| ["_ZTV", "_ZTT", "_ZTC"].iter().any(|start| name.starts_with(start));
    let chosen = in_groups.filter(|(symbol, section)| section.is_code() || is_table(symbol.name));
    chosen.map(|(symbol, _)| symbol.name).collect()
}
