//! Gathers the [`Mentions`] of all the files that a compiler read, and searches each file as seldom as it can.

use super::inputs::{Inputs, searchable_text};
use super::mentions::{Mentions, OPERATORS};
use super::{Cache, Key};
use cudagen_base::{files, locked};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Mutex;

type Askers = BTreeSet<String>;

/// A file's path, and the hash of its content.
type Version = (String, String);

/// What each file mentions, for each set of askers. A build's sources share most of their headers.
#[derive(Default)]
pub struct Survey(Mutex<HashMap<Askers, HashMap<Version, Mentions>>>);

impl Survey {
    /// The cache keeps the answers for the system's and the user's headers apart, so an edit searches only its group.
    pub fn of(&self, cache: &Cache, inputs: &Inputs, paths: &[&str], source: &str) -> Mentions {
        let (system, own): (Vec<&str>, Vec<&str>) = paths.iter().partition(|path| inputs.is_system(Path::new(path)));
        let (edited, headers): (Vec<&str>, Vec<&str>) = own.iter().partition(|path| **path == source);
        let groups = [system, headers, edited].map(|group| {
            let hashes: String = group.iter().map(|path| inputs.hash_of(path) + "\n").collect();
            (Key::of(&(group.join("\0"), hashes)), group)
        });
        let mut askers = Askers::from(OPERATORS.map(String::from));
        loop {
            let mut all = Mentions::default();
            for (contents, group) in groups.iter().filter(|(_, group)| !group.is_empty()) {
                let key = Key::of(&(contents, &askers));
                all.merge(match cache.get(key) {
                    Some(known) => known,
                    None => self.search(cache, key, inputs, group, &askers),
                });
            }
            // A wrapper that one file defines may be used in any other.
            if all.wrappers.is_subset(&askers) {
                return all;
            }
            askers.extend(all.wrappers);
        }
    }

    /// Searches a group of files, and stores the answer under `key` unless a file has changed since it was hashed.
    fn search(&self, cache: &Cache, key: Key, inputs: &Inputs, group: &[&str], askers: &Askers) -> Mentions {
        let mut searched = locked(&self.0);
        let searched = searched.entry(askers.clone()).or_default();
        let mut all = Mentions::default();
        let mut is_unchanged = true;
        for path in group {
            let version = (path.to_string(), inputs.hash_of(path));
            if let Some(known) = searched.get(&version) {
                all.merge(known.clone());
                continue;
            }
            let bytes = std::fs::read(inputs.root().join(path)).unwrap_or_default();
            let is_as_hashed = files::content_hash(&bytes) == version.1;
            let mut mentions = Mentions::default();
            mentions.scan(path, &searchable_text(bytes), askers);
            if is_as_hashed {
                searched.insert(version, mentions.clone());
            }
            is_unchanged &= is_as_hashed;
            all.merge(mentions);
        }
        if is_unchanged {
            cache.put(key, &all);
        }
        all
    }
}
