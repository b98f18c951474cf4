//! Keeps results under the hash of everything that went into them.
//!
//! A store that is missing, read-only, full or damaged costs time and nothing else, so nothing
//! here returns an error.

use crate::files;
use std::path::PathBuf;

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

pub(crate) struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    fn path(&self, key: Key) -> PathBuf {
        self.folder.join(key.hex())
    }

    /// An entry is a checksum over the key and the rest, then each part behind its length.
    pub fn get<const N: usize>(&self, key: Key) -> Option<[Vec<u8>; N]> {
        let entry = std::fs::read(self.path(key)).ok()?;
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
        let _ = files::write(&self.path(key), entry);
    }

    pub fn remove(&self, key: Key) {
        let _ = std::fs::remove_file(self.path(key));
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
        let (store, key, other) = (Store::new(folder.path().into()), Key::new("a"), Key::new("b"));
        store.put(key, &["one", ""]);
        assert_eq!(store.get(key), Some([b"one".to_vec(), Vec::new()]));

        let entry = std::fs::read(store.path(key)).unwrap();
        files::write(&store.path(other), &entry).unwrap();
        assert_eq!(store.get::<2>(other), None);
        for index in 0..entry.len() {
            let mut flipped = entry.clone();
            flipped[index] ^= 1;
            for damaged in [&flipped[..], &entry[..index]] {
                std::fs::write(store.path(key), damaged).unwrap();
                assert_eq!(store.get::<2>(key), None);
            }
        }
    }
}
