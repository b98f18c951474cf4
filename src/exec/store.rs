//! Keeps results under the hash of everything that went into them.
//!
//! A store that is missing, read-only, full or damaged costs time and nothing else, so nothing
//! here returns an error.

use super::upkeep;
use crate::base::codec::Codec;
use crate::base::files;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

/// A hash that is built up from labelled parts. It always includes this build of cudagen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key(blake3::Hash);

impl Key {
    pub fn new(purpose: &str) -> Self {
        Self(blake3::hash(env!("CUDAGEN_FINGERPRINT").as_bytes())).with(purpose)
    }

    pub fn with(self, part: impl AsRef<[u8]>) -> Self {
        Self(blake3::keyed_hash(self.0.as_bytes(), part.as_ref()))
    }

    pub fn with_all<T: AsRef<[u8]>>(self, parts: impl IntoIterator<Item = T>) -> Self {
        parts.into_iter().fold(self.with("["), Self::with).with("]")
    }

    pub fn hex(self) -> String {
        self.0.to_hex().to_string()
    }
}

impl Codec for Key {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.0.as_bytes());
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        blake3::Hash::from_slice(input.split_off(..blake3::OUT_LEN)?).ok().map(Self)
    }
}

pub(crate) struct Store {
    /// Each with the bytes that were added to it. An entry goes to the first that takes it.
    folders: Vec<(PathBuf, AtomicU64)>,
    limit: u64,
}

impl Drop for Store {
    fn drop(&mut self) {
        for (folder, added) in
            self.folders.iter_mut().map(|(folder, added)| (folder, *added.get_mut())).filter(|(_, added)| *added > 0)
        {
            upkeep::account(folder, added, self.limit);
        }
    }
}

fn path(folder: &Path, key: Key) -> PathBuf {
    let hex = key.hex();
    folder.join(&hex[..2]).join(&hex[2..])
}

impl Store {
    pub fn new(folders: Vec<PathBuf>, limit: u64) -> Self {
        Self { folders: folders.into_iter().map(|folder| (folder, AtomicU64::new(0))).collect(), limit }
    }

    /// From the back, because a later folder holds only what the earlier ones refused.
    pub fn get<const N: usize>(&self, key: Key) -> Option<[Vec<u8>; N]> {
        self.folders.iter().rev().find_map(|(folder, _)| Self::read(&path(folder, key), key))
    }

    pub fn get_value<T: Codec>(&self, key: Key) -> Option<T> {
        self.get(key).and_then(|[bytes]| T::from_bytes(&bytes))
    }

    pub fn put_value(&self, key: Key, value: &impl Codec) {
        self.put(key, &[value.to_bytes()]);
    }

    /// An entry is a checksum over the key and the rest, then each part behind its length.
    fn read<const N: usize>(path: &Path, key: Key) -> Option<[Vec<u8>; N]> {
        let entry = std::fs::read(path).ok()?;
        // The date is the last use, by which the oldest entries are removed.
        let _ = std::fs::File::options().write(true).open(path).and_then(|file| file.set_modified(SystemTime::now()));
        let (checksum, mut rest) = entry.split_first_chunk::<32>()?;
        if key.with(rest).0 != *checksum {
            return None;
        }
        let mut parts = Vec::new();
        while let Some((length, after)) = rest.split_first_chunk() {
            let (part, after) = after.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)?;
            parts.push(part.to_vec());
            rest = after;
        }
        parts.try_into().ok()
    }

    pub fn put(&self, key: Key, parts: &[impl AsRef<[u8]>]) {
        let mut entry = vec![0; 32];
        for part in parts {
            entry.extend_from_slice(&(part.as_ref().len() as u64).to_le_bytes());
            entry.extend_from_slice(part.as_ref());
        }
        let checksum = key.with(&entry[32..]);
        entry[..32].copy_from_slice(checksum.0.as_bytes());
        let Some(index) = self.folders.iter().position(|(folder, _)| files::write(&path(folder, key), &entry).is_ok())
        else {
            return;
        };
        self.folders[index].1.fetch_add(entry.len() as u64, Ordering::Relaxed);
        self.folders[index + 1..].iter().for_each(|(folder, _)| drop(std::fs::remove_file(path(folder, key))));
    }

    /// The stored result for `key`, or else the one that `make` gives, which is then stored.
    pub fn remember<const N: usize, E>(
        &self,
        key: Key,
        make: impl FnOnce() -> Result<[Vec<u8>; N], E>,
    ) -> Result<[Vec<u8>; N], E> {
        match self.get(key) {
            Some(parts) => Ok(parts),
            None => make().inspect(|parts| self.put(key, parts)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_or_misplaced_entry_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let (store, key, other) = (Store::new(vec![folder.path().into()], u64::MAX), Key::new("a"), Key::new("b"));
        store.put(key, &["one", ""]);
        assert_eq!(store.get(key), Some([b"one".to_vec(), Vec::new()]));

        let entry = std::fs::read(path(folder.path(), key)).unwrap();
        files::write(&path(folder.path(), other), &entry).unwrap();
        assert_eq!(store.get::<2>(other), None);
        for index in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[index] ^= 1;
            for damaged in [&flipped[..], &entry[..index]] {
                std::fs::write(path(folder.path(), key), damaged).unwrap();
                assert_eq!(store.get::<2>(key), None);
            }
        }
    }
}
