//! Moves blobs to and from a server's content-addressable storage: small ones in batches, and large ones as streams.

use super::{Connection, MOST_BYTES_OF_MESSAGE, api, checked};
use crate::blob::{self, Blob};
use crate::fault::{Fault, PATIENCE, Result, retried, within};
use api::Digest;
use api::content_addressable_storage_client::ContentAddressableStorageClient;
use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use cudagen_base::locked;
use futures_util::FutureExt;
use futures_util::future::{try_join, try_join_all};
use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use tokio::sync::{Notify, Semaphore};
use tonic::Code;

/// What a batch needs for each blob beside its content, and for itself.
const OVERHEAD: u64 = 256;
const DIGESTS_PER_QUESTION: usize = 10_000;
const CHUNK: u64 = 256 << 10;
const TRANSFERS_AT_ONCE: usize = 8;
const QUESTIONS_AT_ONCE: usize = 32;
/// A larger blob is streamed, and so is sent once even if many actions find it missing together.
const LARGEST_IN_UPLOADED_BATCH: u64 = 64 << 10;

pub(super) struct Transfers {
    turns: Semaphore,
    questions: Semaphore,
    /// When each large blob was last sent. Many actions find the same tool missing at once, and only one may send it.
    streamed: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Option<Instant>>>>>,
}

impl Default for Transfers {
    fn default() -> Self {
        Self {
            turns: Semaphore::new(TRANSFERS_AT_ONCE),
            questions: Semaphore::new(QUESTIONS_AT_ONCE),
            streamed: Mutex::default(),
        }
    }
}

struct Wanted {
    /// Its index among all the blobs that are wanted.
    place: usize,
    digest: Digest,
}

struct Found {
    place: usize,
    content: Vec<u8>,
}

impl Wanted {
    fn size(&self) -> u64 {
        self.digest.size_bytes as u64
    }
}

/// Items divided by how they travel.
struct Divided<T> {
    batches: Vec<Vec<T>>,
    large: Vec<T>,
}

/// An item of more than `most` bytes is large, and so is one of more than a quarter of a batch's `limit`.
fn divide<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> u64, most: u64, limit: u64) -> Divided<T> {
    let mut divided = Divided { batches: Vec::new(), large: Vec::new() };
    let mut room = 0;
    for item in items {
        let needed = size(&item) + OVERHEAD;
        if needed > most.min(limit / 4) {
            divided.large.push(item);
            continue;
        }
        match divided.batches.last_mut().filter(|_| needed <= room) {
            Some(batch) => batch.push(item),
            None => {
                room = limit - OVERHEAD;
                divided.batches.push(vec![item]);
            }
        }
        room -= needed;
    }
    divided
}

impl Connection {
    fn resource(&self, kind: &str, digest: &Digest) -> String {
        let separator = if self.instance.is_empty() { "" } else { "/" };
        format!("{}{separator}{kind}/{}/{}", self.instance, digest.hash, digest.size_bytes)
    }
}

/// The hashes of those blobs that the server lacks.
async fn missing(connection: &Connection, digests: &[Digest]) -> Result<HashSet<String>> {
    let _turn = connection.transfers.questions.acquire().await;
    let mut missing = HashSet::new();
    for some in digests.chunks(DIGESTS_PER_QUESTION) {
        let ask = || async {
            let request = connection.request(api::FindMissingBlobsRequest {
                instance_name: connection.instance.clone(),
                blob_digests: some.to_vec(),
                ..Default::default()
            });
            Ok(ContentAddressableStorageClient::new(connection.for_calls.clone()).find_missing_blobs(request).await?)
        };
        missing.extend(retried(0, ask).await?.into_inner().missing_blob_digests.into_iter().map(|digest| digest.hash));
    }
    Ok(missing)
}

/// Sends the blobs that the server lacks, and returns how many bytes those have.
pub async fn upload(connection: &Connection, blobs: &[Blob]) -> Result<u64> {
    let asked_at = Instant::now();
    // Every server has the empty blob.
    let blobs = Vec::from_iter(blobs.iter().filter(|blob| blob.size() > 0));
    let mut missing = missing(connection, &Vec::from_iter(blobs.iter().map(|blob| blob.digest.clone()))).await?;
    let wanted = Vec::from_iter(blobs.into_iter().filter(|blob| missing.remove(&blob.digest.hash)));
    if let Some(limit) = connection.blob_limit.filter(|limit| wanted.iter().any(|blob| blob.size() > *limit)) {
        return Err(Fault::of_request(format!("it takes no file of more than {limit} bytes")));
    }
    let Divided { batches, large } =
        divide(wanted.into_iter(), |blob| blob.size(), LARGEST_IN_UPLOADED_BATCH, connection.batch_limit);
    let batches = try_join_all(batches.iter().map(|batch| upload_batch(connection, batch)));
    let large = try_join_all(large.iter().map(|blob| upload_once(connection, blob, asked_at)));
    let (of_batches, of_large) = try_join(batches, large).await?;
    Ok(of_batches.into_iter().chain(of_large).sum())
}

async fn upload_batch(connection: &Connection, blobs: &[&Blob]) -> Result<u64> {
    let _turn = connection.transfers.turns.acquire().await;
    let size = blobs.iter().map(|blob| blob.size()).sum();
    retried(size, || async {
        let mut requests = Vec::new();
        for blob in blobs {
            let data = blob.bytes()?.into();
            requests.push(api::batch_update_blobs_request::Request {
                digest: Some(blob.digest.clone()),
                data,
                compressor: 0,
            });
        }
        let instance_name = connection.instance.clone();
        let request =
            connection.request(api::BatchUpdateBlobsRequest { instance_name, requests, ..Default::default() });
        let mut client = ContentAddressableStorageClient::new(connection.for_blobs.clone());
        let responses = client.batch_update_blobs(request).await?.into_inner().responses;
        responses.into_iter().try_for_each(|response| checked(response.status))
    })
    .await?;
    Ok(size)
}

/// Sends a large blob, unless another request has sent it since the server said that it was missing.
async fn upload_once(connection: &Connection, blob: &Blob, asked_at: Instant) -> Result<u64> {
    let entry = locked(&connection.transfers.streamed).entry(blob.digest.hash.clone()).or_default().clone();
    let mut sent_at = entry.lock().await;
    if sent_at.is_some_and(|time| time > asked_at) {
        return Ok(0);
    }
    let _turn = connection.transfers.turns.acquire().await;
    retried(blob.size(), || write_stream(connection, blob)).await?;
    *sent_at = Some(Instant::now());
    Ok(blob.size())
}

async fn write_stream(connection: &Connection, blob: &Blob) -> Result<()> {
    let size = blob.size();
    let mut reader = blob.reader()?;
    let mut name = connection.resource(&format!("uploads/{}/blobs", uuid::Uuid::new_v4()), &blob.digest);
    let progress = Arc::new(Notify::new());
    let of_stream = progress.clone();
    // A file that cannot be read to its end gives a short stream, which the server refuses.
    let requests = (0..size).step_by(CHUNK as usize).map_while(move |offset| {
        let mut data = vec![0; CHUNK.min(size - offset) as usize];
        reader.read_exact(&mut data).ok()?;
        of_stream.notify_one();
        let resource_name = std::mem::take(&mut name);
        Some(WriteRequest { resource_name, write_offset: offset as i64, finish_write: offset + CHUNK >= size, data })
    });
    let request = connection.request(futures_util::stream::iter(requests));
    let mut client = ByteStreamClient::new(connection.for_blobs.clone());
    // The system's buffers take several chunks at once, which then need their time on a slow line.
    let stall = async { while tokio::time::timeout(4 * PATIENCE, progress.notified()).await.is_ok() {} };
    let written = tokio::select! {
        written = client.write(request) => written,
        () = stall => return Err(Fault::of_server("an upload has stalled")),
    };
    match written {
        Ok(response) if response.get_ref().committed_size == size as i64 => Ok(()),
        Ok(_) => Err(Fault::transient("it took only a part of a blob")),
        Err(status) if status.code() == Code::AlreadyExists => Ok(()),
        Err(status) => Err(status.into()),
    }
}

/// The content of each blob, or `None` for one that the server does not have. The digests must be well-formed.
pub async fn download(connection: &Connection, digests: &[Digest]) -> Result<Vec<Option<Vec<u8>>>> {
    let wanted = digests.iter().enumerate().map(|(place, digest)| Wanted { place, digest: digest.clone() });
    let Divided { batches, large } =
        divide(wanted.filter(|it| it.size() > 0), Wanted::size, u64::MAX, connection.batch_limit);
    let batches = try_join_all(batches.iter().map(|batch| download_batch(connection, batch)));
    let large = try_join_all(large.iter().map(|wanted| download_large(connection, wanted)));
    let (of_batches, of_large) = try_join(batches, large).await?;
    let mut all = Vec::from_iter(digests.iter().map(|digest| (digest.size_bytes == 0).then(Vec::new)));
    for Found { place, content } in of_batches.into_iter().flatten().chain(of_large.into_iter().flatten()) {
        all[place] = Some(blob::verified(content, &digests[place])?);
    }
    Ok(all)
}

async fn download_large(connection: &Connection, wanted: &Wanted) -> Result<Option<Found>> {
    let _turn = connection.transfers.turns.acquire().await;
    let content = retried(wanted.size(), || read_stream(connection, &wanted.digest)).await?;
    Ok(content.map(|content| Found { place: wanted.place, content }))
}

async fn download_batch(connection: &Connection, batch: &[Wanted]) -> Result<Vec<Found>> {
    let _turn = connection.transfers.turns.acquire().await;
    let size = batch.iter().map(Wanted::size).sum();
    retried(size, || async {
        let request = connection.request(api::BatchReadBlobsRequest {
            instance_name: connection.instance.clone(),
            digests: batch.iter().map(|wanted| wanted.digest.clone()).collect(),
            ..Default::default()
        });
        let client = ContentAddressableStorageClient::new(connection.for_blobs.clone());
        let responses = client.max_decoding_message_size(MOST_BYTES_OF_MESSAGE).batch_read_blobs(request).await?;
        let mut found = HashMap::new();
        for response in responses.into_inner().responses {
            if response.status.as_ref().is_none_or(|status| status.code != Code::NotFound as i32) {
                checked(response.status)?;
                found.insert(response.digest.unwrap_or_default().hash, response.data);
            }
        }
        let find = |it: &Wanted| Some(Found { place: it.place, content: found.get(&it.digest.hash)?.clone() });
        Ok(batch.iter().filter_map(find).collect())
    })
    .await
}

async fn read_stream(connection: &Connection, digest: &Digest) -> Result<Option<Vec<u8>>> {
    fn found<T>(outcome: std::result::Result<T, tonic::Status>) -> Result<Option<T>> {
        match outcome {
            Err(status) if status.code() == Code::NotFound => Ok(None),
            other => Ok(Some(other?)),
        }
    }
    let request = ReadRequest { resource_name: connection.resource("blobs", digest), ..ReadRequest::default() };
    let mut client =
        ByteStreamClient::new(connection.for_blobs.clone()).max_decoding_message_size(MOST_BYTES_OF_MESSAGE);
    let Some(response) = within(PATIENCE, client.read(connection.request(request)).map(found)).await? else {
        return Ok(None);
    };
    let mut chunks = response.into_inner();
    let mut content = Vec::new();
    // Content that is too long is cut off here, and then does not match its digest.
    while content.len() as i64 <= digest.size_bytes {
        // One message may have megabytes.
        match within(4 * PATIENCE, chunks.message().map(found)).await? {
            Some(Some(chunk)) => content.extend_from_slice(&chunk.data),
            Some(None) => break,
            None => return Ok(None),
        }
    }
    Ok(Some(content))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_batch_is_larger_than_the_servers_limit() {
        let sizes = Vec::from_iter((0..200).map(|number| number * 37 % 3000));
        for limit in [1, 1000, 5000, 20_000] {
            let Divided { batches, large } = divide(sizes.iter().copied(), |size| *size, u64::MAX, limit);
            let size_of = |batch: &Vec<u64>| OVERHEAD + batch.iter().map(|size| size + OVERHEAD).sum::<u64>();
            assert!(batches.iter().all(|batch| size_of(batch) <= limit));
            assert_eq!(batches.iter().map(Vec::len).sum::<usize>() + large.len(), sizes.len());
        }
    }
}
