//! A shared cache, in the layout that Bazel's servers expect.
//!
//! Each entry is one blob, which is compressed with Zstandard. An `ActionResult` lists one entry or a batch of them as
//! its output files, each under its key. It is the result of a stand-in `Action` that holds nothing but the key.

use crate::blob::{self, Blob, Memory, Share};
use crate::fault::{Fault, Result, blocking};
use crate::grpc::{self, Connection};
use crate::objects::Objects;
use crate::settings::{Settings, Store};
use bazel_remote_apis::build::bazel::remote::execution::v2::{Action, ActionResult, Command, Digest, OutputFile};
use cudagen_base::codec::Bytes;
use cudagen_base::{files, locked};
use cudagen_exec::remote::protocol::{MOST_BYTES, Role, Traffic};
use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;
use tokio::sync::{Semaphore, watch};

/// The stand-in actions' program. The number names the layout.
const PROGRAM: &str = "cudagen-entry-1";
/// The key of an entry that every writer leaves, by which a reader can tell that it has the right address.
const MARKER: &str = "written";
const MOST_BYTES_OF_LISTING: u64 = 4 << 20;
const LOOKUPS_AT_ONCE: usize = 32;
const UPLOADS_AT_ONCE: usize = 4;
const BLOBS_AT_ONCE: usize = 8;
/// By this factor an entry is expected to grow when it is decompressed.
const USUAL_GROWTH: u64 = 10;

pub struct Cache {
    backend: Backend,
    memory: Memory,
    lookups: Semaphore,
    uploads: Semaphore,
    /// The digest of each entry that this process was told to store, once the server has it.
    stored: Mutex<HashMap<String, watch::Receiver<Option<Digest>>>>,
}

enum Backend {
    Objects(Objects),
    Grpc(Box<Connection>),
}

#[derive(Default)]
pub struct Fetched {
    pub entries: BTreeMap<String, Bytes>,
    pub traffic: Traffic,
    pub share: Share,
}

/// An entry's place among the uploads, for which a batch that has it waits.
pub struct Announced {
    key: String,
    digest: watch::Sender<Option<Digest>>,
}

/// The action of a key, with the blobs that a server wants before it takes the action's result.
struct StandIn {
    digest: Digest,
    blobs: Vec<Blob>,
}

impl StandIn {
    fn of(key: &str) -> Self {
        let command = Blob::of_message(&Command { arguments: vec![PROGRAM.into(), key.into()], ..Command::default() });
        let action = Blob::of_message(&Action {
            command_digest: Some(command.digest.clone()),
            input_root_digest: Some(blob::digest_of(&[])),
            ..Action::default()
        });
        Self { digest: action.digest.clone(), blobs: vec![command, action] }
    }
}

impl Cache {
    pub async fn open(settings: &Settings, store: &Store, role: Role) -> Result<Self> {
        let may_write = settings.of_build.address(Role::Write).is_some();
        let backend = match store {
            Store::Folder(path) => Backend::Objects(Objects::folder(path.clone(), may_write).await?),
            Store::Bucket(bucket) => Backend::Objects(Objects::bucket(bucket)?),
            Store::Http(service) => Backend::Objects(Objects::http(service)?),
            Store::Grpc(service) => Backend::Grpc(Connection::open(service, &settings.instance, role).await?.into()),
        };
        let cache = Self {
            backend,
            memory: Memory::default(),
            lookups: Semaphore::new(LOOKUPS_AT_ONCE),
            uploads: Semaphore::new(UPLOADS_AT_ONCE),
            stored: Mutex::default(),
        };
        if role == Role::Write && !cache.listing(MARKER).await.is_ok_and(|files| !files.is_empty()) {
            cache.leave_marker().await?;
        }
        Ok(cache)
    }

    pub async fn ping(&self) -> Result<()> {
        self.listing(MARKER).await.map(drop)
    }

    pub async fn leave_marker(&self) -> Result<()> {
        self.put_entry(MARKER, compressed(PROGRAM.as_bytes())?).await.map(drop)
    }

    pub async fn fetch_marker(&self) -> Result<Fetched> {
        self.fetch(MARKER).await
    }

    /// The files that are listed under a key. There are none if the key is not there.
    async fn listing(&self, key: &str) -> Result<Vec<OutputFile>> {
        let action = StandIn::of(key).digest;
        let result = match &self.backend {
            Backend::Grpc(connection) => connection.action_result(&action).await?,
            Backend::Objects(objects) => {
                let bytes = objects.get(&format!("ac/{}", action.hash), 0, MOST_BYTES_OF_LISTING).await?;
                let decoded = bytes.map(|bytes| ActionResult::decode(&bytes[..])).transpose();
                decoded.map_err(|_| Fault::of_request("its answer is no result of an action"))?
            }
        };
        Ok(result.map(|result| result.output_files).unwrap_or_default())
    }

    /// An entry that the server has evicted is left out.
    pub async fn fetch(&self, key: &str) -> Result<Fetched> {
        let turn = self.lookups.acquire().await;
        let files = self.listing(key).await?;
        drop(turn);
        let digests = Vec::from_iter(files.iter().map(|file| file.digest.clone().unwrap_or_default()));
        let size = blob::total_size(&digests)?;
        let share = self.memory.take(size * USUAL_GROWTH).await;
        let blobs = match &self.backend {
            Backend::Grpc(connection) => grpc::cas::download(connection, &digests).await?,
            Backend::Objects(objects) => {
                let get = |digest: Digest| async move {
                    let _turn = self.lookups.acquire().await;
                    let size = digest.size_bytes as u64;
                    let bytes = objects.get(&format!("cas/{}", digest.hash), size, size).await?;
                    bytes.map(|bytes| blob::verified(bytes, &digest)).transpose()
                };
                stream::iter(digests).map(get).buffered(BLOBS_AT_ONCE).try_collect().await?
            }
        };
        let entries = blocking(move || decompressed(files, blobs)).await?;
        Ok(Fetched { entries, traffic: Traffic { sent: 0, received: size }, share })
    }

    /// This is called in the order of the requests, which their work does not keep.
    pub fn announce(&self, key: &str) -> Announced {
        let (sender, receiver) = watch::channel(None);
        locked(&self.stored).insert(key.to_owned(), receiver);
        Announced { key: key.to_owned(), digest: sender }
    }

    pub async fn store(&self, announced: Announced, path: PathBuf) -> Result<Traffic> {
        let _turn = self.uploads.acquire().await;
        let read = move || {
            let file = std::fs::File::open(&path).map_err(|error| files::failed("read", &path, error))?;
            let blob = compressed(file);
            let _ = std::fs::remove_file(path);
            blob
        };
        let blob = blocking(read).await?;
        let digest = blob.digest.clone();
        let traffic = self.put_entry(&announced.key, blob).await?;
        announced.digest.send_replace(Some(digest));
        Ok(traffic)
    }

    async fn put_entry(&self, key: &str, blob: Blob) -> Result<Traffic> {
        let file = OutputFile { path: key.to_owned(), digest: Some(blob.digest.clone()), ..OutputFile::default() };
        self.put_listing(key, vec![file], Some(blob)).await
    }

    /// A batch that lacked a member could take the place of a whole one, so none is written then.
    pub async fn link(&self, key: &str, members: Vec<String>) -> Result<Traffic> {
        let mut files = Vec::new();
        for member in members {
            let Some(mut upload) = locked(&self.stored).get(&member).cloned() else { return Ok(Traffic::default()) };
            let Ok(digest) = upload.wait_for(Option::is_some).await else { return Ok(Traffic::default()) };
            files.push(OutputFile { path: member, digest: digest.clone(), ..OutputFile::default() });
        }
        let _turn = self.uploads.acquire().await;
        self.put_listing(key, files, None).await
    }

    /// The blob goes first, so that no listing names one which was never there.
    async fn put_listing(&self, key: &str, files: Vec<OutputFile>, blob: Option<Blob>) -> Result<Traffic> {
        let result = ActionResult { output_files: files, ..ActionResult::default() };
        let StandIn { digest, mut blobs } = StandIn::of(key);
        let sent = match &self.backend {
            Backend::Grpc(connection) => {
                blobs.extend(blob);
                let sent = grpc::cas::upload(connection, &blobs).await?;
                connection.update_action_result(&digest, &result).await?;
                sent
            }
            Backend::Objects(objects) => {
                if let Some(blob) = &blob {
                    objects.put(&format!("cas/{}", blob.digest.hash), blob.bytes()?).await?;
                }
                objects.put(&format!("ac/{}", digest.hash), result.encode_to_vec().into()).await?;
                blob.map_or(0, |blob| blob.size())
            }
        };
        Ok(Traffic { sent, received: 0 })
    }
}

fn compressed(content: impl Read) -> Result<Blob> {
    let bytes = zstd::encode_all(content, zstd::DEFAULT_COMPRESSION_LEVEL);
    Ok(Blob::of(bytes.map_err(|error| Fault::of_request(format!("an entry could not be compressed: {error}")))?))
}

fn decompressed(files: Vec<OutputFile>, blobs: Vec<Option<Vec<u8>>>) -> Result<BTreeMap<String, Bytes>> {
    let mut entries = BTreeMap::new();
    let mut room = MOST_BYTES;
    for (file, blob) in files.into_iter().zip(blobs) {
        let Some(blob) = blob else { continue };
        let mut entry = Vec::new();
        let read = zstd::Decoder::new(&blob[..]).and_then(|decoder| decoder.take(room + 1).read_to_end(&mut entry));
        let size = read.map_err(|_| Fault::of_request("an entry is not compressed as cudagen's are"))?;
        room = room.checked_sub(size as u64).ok_or_else(blob::too_large)?;
        entries.insert(file.path, Bytes(entry));
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// If this fails, other versions of cudagen share no entries with this one any more.
    #[test]
    fn the_place_of_a_key_stays_the_same() {
        assert_eq!(&StandIn::of("key").digest.hash[..16], "0bb9b7ad6e255683");
    }

    #[test]
    fn an_entry_that_grows_past_the_limit_is_refused() {
        let blob = compressed(std::io::repeat(0).take(1 << 20)).unwrap().bytes().unwrap();
        let entry = |copies: usize| decompressed(vec![OutputFile::default()], vec![Some(blob.repeat(copies))]);
        assert_eq!(entry(2).unwrap()[""].0.len(), 2 << 20);
        assert!(entry(513).unwrap_err().reason.contains("512 MiB"));
    }
}
