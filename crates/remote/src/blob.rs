//! Content that is known by its SHA-256 digest, and the memory that the helper may hold it in.

use crate::fault::{Fault, Result};
use bazel_remote_apis::build::bazel::remote::execution::v2::Digest;
use bytes::Bytes;
use cudagen_base::files;
use cudagen_base::upkeep::is_hash;
use cudagen_exec::remote::protocol::MOST_BYTES;
use ring::digest::{Context, SHA256};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The kibibytes of content that all requests hold together. A single request may take more.
const MEMORY: u32 = 96 << 10;

#[derive(Clone)]
pub struct Blob {
    pub digest: Digest,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Bytes(Bytes),
    /// A file is read only while it is sent.
    File(PathBuf),
}

fn digest(hash: ring::digest::Digest, size: u64) -> Digest {
    Digest { hash: hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect(), size_bytes: size as i64 }
}

pub fn digest_of(bytes: &[u8]) -> Digest {
    digest(ring::digest::digest(&SHA256, bytes), bytes.len() as u64)
}

impl Blob {
    pub fn of(bytes: impl Into<Bytes>) -> Self {
        let bytes = bytes.into();
        Self { digest: digest_of(&bytes), content: Content::Bytes(bytes) }
    }

    pub fn of_message(message: &impl prost::Message) -> Self {
        Self::of(message.encode_to_vec())
    }

    pub fn of_file(path: PathBuf) -> Result<Self> {
        let hash = || -> io::Result<Digest> {
            let mut file = std::fs::File::open(&path)?;
            let mut context = Context::new(&SHA256);
            let mut buffer = vec![0; 1 << 16];
            let mut size = 0;
            while let count @ 1.. = file.read(&mut buffer)? {
                context.update(&buffer[..count]);
                size += count as u64;
            }
            Ok(digest(context.finish(), size))
        };
        let digest = hash().map_err(|error| files::failed("read", &path, error))?;
        Ok(Self { digest, content: Content::File(path) })
    }

    pub fn size(&self) -> u64 {
        self.digest.size_bytes as u64
    }

    pub fn reader(&self) -> Result<Box<dyn Read + Send>> {
        Ok(match &self.content {
            Content::Bytes(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Content::File(path) => {
                Box::new(std::fs::File::open(path).map_err(|error| files::failed("read", path, error))?)
            }
        })
    }

    pub fn bytes(&self) -> Result<Bytes> {
        Ok(match &self.content {
            Content::Bytes(bytes) => bytes.clone(),
            Content::File(path) => files::read(path)?.into(),
        })
    }
}

pub fn too_large() -> Fault {
    Fault::of_request(format!("a reply has more than {} MiB", MOST_BYTES >> 20))
}

/// The size of the blobs that a reply names. A hash becomes part of a path, so it must be no more than a hash.
pub fn total_size(digests: &[Digest]) -> Result<u64> {
    if digests.iter().any(|digest| !is_hash(&digest.hash, 64) || digest.size_bytes < 0) {
        return Err(Fault::of_request("a reply has a malformed digest"));
    }
    let total = digests.iter().fold(0u64, |total, digest| total.saturating_add(digest.size_bytes as u64));
    if total > MOST_BYTES { Err(too_large()) } else { Ok(total) }
}

pub fn verified(bytes: Vec<u8>, expected: &Digest) -> Result<Vec<u8>> {
    if digest_of(&bytes) == *expected { Ok(bytes) } else { Err(Fault::of_request("a blob does not match its digest")) }
}

#[derive(Clone)]
pub struct Memory(Arc<Semaphore>);

/// A request's part of the memory, which it keeps until its reply is written.
pub type Share = Option<OwnedSemaphorePermit>;

impl Default for Memory {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MEMORY as usize)))
    }
}

impl Memory {
    pub async fn take(&self, bytes: u64) -> Share {
        self.0.clone().acquire_many_owned(bytes.div_ceil(1024).min(MEMORY.into()) as u32).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_digest_from_a_server_is_checked_before_it_is_used() {
        let right = digest_of(b"abc");
        assert!(
            right.hash.starts_with("ba7816bf8f01cfea") && total_size(&[right.clone(), right.clone()]).unwrap() == 6
        );
        assert!(verified(b"abc".into(), &right).is_ok() && verified(b"abd".into(), &right).is_err());
        for wrong in [
            Digest { hash: format!("../{}", &right.hash[3..]), size_bytes: 3 },
            Digest { size_bytes: -1, ..right.clone() },
            Digest { size_bytes: i64::MAX, ..right.clone() },
        ] {
            assert!(total_size(&[wrong.clone(), wrong]).is_err());
        }
    }
}
