//! The keys under which entries are stored.

use super::Digest;
use cudagen_base::codec::Codec;
use std::hash::{Hash, Hasher};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(Digest);

impl Key {
    /// Hashes a value through its `Hash` implementation. Deriving that trait keeps a new field from being left out.
    ///
    /// The key also covers the value's type. `Hash` is not stable between versions, so whatever keeps such a key on disk
    /// adds cudagen's fingerprint to it.
    pub fn of<T: Hash + ?Sized>(value: &T) -> Self {
        let mut hasher = Blake3(blake3::Hasher::new());
        (std::any::type_name::<T>(), value).hash(&mut hasher);
        Self(hasher.0.finalize().into())
    }

    /// A key that every version of cudagen makes alike. `shelf` names the kind of entry and its layout.
    pub fn portable(shelf: &str, digest: Digest) -> Self {
        Self(Digest::of_fields(&[shelf.as_bytes(), digest.as_bytes()]))
    }

    pub fn hex(self) -> String {
        self.0.hex()
    }

    /// A checksum of a stored entry that also ties it to this key.
    pub(crate) fn checksum(self, entry: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), entry)
    }
}

struct Blake3(blake3::Hasher);

impl Hasher for Blake3 {
    fn write(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.finalize().as_bytes().first_chunk().map_or(0, |start| u64::from_le_bytes(*start))
    }
}

impl Codec for Key {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Digest::read(input).map(Self)
    }
}

#[cfg(test)]
mod tests {
    use super::Key;

    #[test]
    fn values_that_would_print_alike_have_different_keys() {
        #[derive(Hash)]
        struct Other(&'static str);
        assert_eq!(Key::of(&["ab", "c"]), Key::of(&["ab", "c"]));
        assert_ne!(Key::of(&["ab", "c"]), Key::of(&["a", "bc"]));
        assert_ne!(Key::of(&(vec!["a"], Vec::<&str>::new())), Key::of(&(Vec::<&str>::new(), vec!["a"])));
        assert_ne!(Key::of("a"), Key::of(&Other("a")));
    }
}
