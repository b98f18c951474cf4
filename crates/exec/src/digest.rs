//! Hashes that are the same on every machine and in every version of cudagen.

use cudagen_base::codec::Codec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(blake3::Hash);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes))
    }

    /// Each field counts with its length, so no two lists have the same encoding.
    pub fn of_fields(fields: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for field in fields {
            hasher.update(&(field.len() as u64).to_le_bytes()).update(field);
        }
        Self(hasher.finalize())
    }

    pub(crate) fn of_file(path: &std::path::Path) -> std::io::Result<Self> {
        Ok(Self(blake3::Hasher::new().update_reader(std::fs::File::open(path)?)?.finalize()))
    }

    pub fn as_bytes(&self) -> &[u8; blake3::OUT_LEN] {
        self.0.as_bytes()
    }

    pub fn hex(self) -> String {
        self.0.to_hex().to_string()
    }
}

impl From<blake3::Hash> for Digest {
    fn from(hash: blake3::Hash) -> Self {
        Self(hash)
    }
}

impl Codec for Digest {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.as_bytes());
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        blake3::Hash::from_slice(input.split_off(..blake3::OUT_LEN)?).ok().map(Self)
    }
}
