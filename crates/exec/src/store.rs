//! Keeps bytes on disk under their keys.
//!
//! A store that is missing, read-only, full or damaged costs time and nothing else, so nothing
//! here returns an error.

use super::Key;
use cudagen_base::files;
use cudagen_base::upkeep::CacheFolder;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

pub struct Store {
    /// Each folder, with the number of bytes that this build added to it. An entry goes to the first that takes it.
    folders: Vec<(CacheFolder, AtomicU64)>,
    limit: u64,
    fingerprint: &'static str,
}

impl Drop for Store {
    fn drop(&mut self) {
        self.account();
    }
}

fn path(folder: &CacheFolder, key: Key) -> PathBuf {
    let hex = key.hex();
    folder.results.join(&hex[..2]).join(&hex[2..])
}

impl Store {
    pub fn new(folders: impl IntoIterator<Item: Into<CacheFolder>>, limit: u64, fingerprint: &'static str) -> Self {
        let folders = folders.into_iter().map(|folder| (folder.into(), AtomicU64::new(0))).collect();
        Self { folders, limit, fingerprint }
    }

    /// Counts what was added since the last call, and removes old entries if that is too much.
    pub fn account(&self) {
        for (folder, added) in &self.folders {
            let added = added.swap(0, Ordering::Relaxed);
            if added > 0 {
                folder.account(added, self.limit);
            }
        }
    }

    /// Where only this version of cudagen keeps the value of type `T` that belongs to `key`.
    pub fn slot<T>(&self, shelf: &str, key: Key) -> Key {
        self.slot_for_type(shelf, std::any::type_name::<T>(), key)
    }

    fn slot_for_type(&self, shelf: &str, type_name: &str, key: Key) -> Key {
        Key::of(&(self.fingerprint, shelf, type_name, key))
    }

    /// Looks in the last folder first, because a later folder holds only what the earlier ones refused.
    pub fn get(&self, key: Key) -> Option<Vec<u8>> {
        self.folders.iter().rev().find_map(|(folder, _)| read(&path(folder, key), key))
    }

    pub fn put(&self, key: Key, content: &[u8]) {
        let entry = [content, key.checksum(content).as_bytes()].concat();
        for (index, (folder, added)) in self.folders.iter().enumerate() {
            if files::write(&path(folder, key), &entry).is_ok() {
                added.fetch_add(entry.len() as u64, Ordering::Relaxed);
                for (later, _) in &self.folders[index + 1..] {
                    let _ = std::fs::remove_file(path(later, key));
                }
                return;
            }
        }
    }
}

/// An entry is its content, then a checksum of the key and the content.
fn read(path: &Path, key: Key) -> Option<Vec<u8>> {
    let mut entry = std::fs::read(path).ok()?;
    // An entry's date is that of its last use, by which the oldest entries are removed.
    let _ = std::fs::File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
    let checksum = entry.split_off(entry.len().checked_sub(blake3::OUT_LEN)?);
    (key.checksum(&entry) == checksum[..]).then_some(entry)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_of_cudagen_keep_their_values_apart() {
        let slot = |fingerprint| Store::new([PathBuf::new()], 0, fingerprint).slot::<u8>("shelf", Key::of("key"));
        assert_eq!(slot("one"), slot("one"));
        assert_ne!(slot("one"), slot("two"));
    }

    #[test]
    fn a_damaged_or_misplaced_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let cache = || CacheFolder::from(folder.path().to_owned());
        let store = Store::new([cache()], u64::MAX, "");
        let [key, other] = ["a", "b"].map(Key::of);
        store.put(key, b"one");
        assert_eq!(store.get(key), Some(b"one".to_vec()));

        let entry = std::fs::read(path(&cache(), key)).unwrap();
        files::write(&path(&cache(), other), &entry).unwrap();
        assert_eq!(store.get(other), None);
        for index in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[index] ^= 1;
            for damaged in [&flipped[..], &entry[..index]] {
                std::fs::write(path(&cache(), key), damaged).unwrap();
                assert_eq!(store.get(key), None);
            }
        }
    }
}
