//! Keeps the results of pure actions, which serve every machine and every version of cudagen.
//!
//! A result lists its files by their digests, and each file is stored once under its own.

use super::store::Store;
use super::{Digest, Key};
use cudagen_base::codec::{Bytes, Codec, codec};
use std::collections::BTreeMap;
use std::sync::Arc;

/// These name the layout of the entries, and change with it.
const RESULTS: &str = "action result 1";
const BLOBS: &str = "blob 1";

/// All that a pure action left.
#[derive(Clone, Debug, PartialEq)]
pub struct ActionResult {
    /// The tool's exit status, which is 0 unless the action keeps its failure.
    pub status: u8,
    pub printed: String,
    pub files: BTreeMap<String, Bytes>,
}
codec! { struct ActionResult { status, printed, files } }

struct Listing {
    status: u8,
    printed: String,
    files: BTreeMap<String, Digest>,
}
codec! { struct Listing { status, printed, files } }

#[derive(Clone)]
pub struct ActionCache {
    store: Arc<Store>,
}

impl ActionResult {
    /// Takes out a declared output. Any other name gives no bytes.
    pub fn take(&mut self, name: &str) -> Vec<u8> {
        self.files.remove(name).unwrap_or_default().0
    }
}

impl ActionCache {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store }
    }

    pub(crate) fn key(action: Digest) -> Key {
        Key::portable(RESULTS, action)
    }

    /// A result of which a file has left the cache is a miss.
    pub fn get(&self, action: Digest) -> Option<ActionResult> {
        let listing = Listing::from_bytes(&self.store.get(Self::key(action))?)?;
        let mut files = BTreeMap::new();
        for (name, digest) in listing.files {
            files.insert(name, Bytes(self.blob(digest)?));
        }
        Some(ActionResult { status: listing.status, printed: listing.printed, files })
    }

    pub fn put(&self, action: Digest, result: &ActionResult) {
        let mut listing = Listing { status: result.status, printed: result.printed.clone(), files: BTreeMap::new() };
        for (name, content) in &result.files {
            listing.files.insert(name.clone(), self.put_blob(&content.0));
        }
        self.store.put(Self::key(action), &listing.to_bytes());
    }

    pub fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        self.store.get(Key::portable(BLOBS, digest))
    }

    pub fn put_blob(&self, content: &[u8]) -> Digest {
        let digest = Digest::of(content);
        if self.blob(digest).is_none() {
            self.store.put(Key::portable(BLOBS, digest), content);
        }
        digest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_result_is_read_back_unless_one_of_its_files_is_gone() {
        let folder = tempfile::tempdir().unwrap();
        let cache = ActionCache::new(Arc::new(Store::new([folder.path().to_owned()], u64::MAX, "")));
        let result =
            ActionResult { status: 0, printed: "said".into(), files: [("o".into(), Bytes(b"code".into()))].into() };
        let action = Digest::of(b"action");
        cache.put(action, &result);
        assert_eq!(cache.get(action), Some(result));

        // Other versions of cudagen read these bytes too.
        let listing = cache.store.get(Key::portable(RESULTS, action)).unwrap();
        assert_eq!(listing, [&b"\0\x04said\x01\x01o"[..], Digest::of(b"code").as_bytes()].concat());

        let blob = Key::portable(BLOBS, Digest::of(b"code")).hex();
        std::fs::remove_file(folder.path().join(&blob[..2]).join(&blob[2..])).unwrap();
        assert_eq!(cache.get(action), None);
    }
}
