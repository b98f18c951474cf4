//! The stores that only get and put whole objects by name: a folder, an HTTP server, or a bucket.

use crate::fault::{Fault, PATIENCE, Result, blocking, retried, root_cause, within};
use crate::settings::{Bucket, Service};
use bytes::Bytes;
use cudagen_base::files;
use futures_util::{FutureExt, Stream, TryFutureExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use reqwest::StatusCode;
use std::io::{self, Read};
use std::path::PathBuf;

pub enum Objects {
    Folder(PathBuf),
    Http { client: reqwest::Client, base: String },
    Bucket { store: Box<dyn ObjectStore>, prefix: String },
}

impl Objects {
    /// A folder that is not there, as on a share that is not mounted, would otherwise only ever miss.
    pub async fn folder(path: PathBuf, may_create: bool) -> Result<Self> {
        blocking(move || {
            let found = if may_create && !path.exists() {
                std::fs::create_dir_all(&path)
            } else {
                std::fs::read_dir(&path).map(drop)
            };
            found.map(|()| Self::Folder(path)).map_err(|error| Fault::of_server(error.to_string()))
        })
        .await
    }

    pub fn http(Service { url, headers }: &Service) -> Result<Self> {
        // A redirect would take the headers, and so their secrets, to another host.
        let builder = reqwest::Client::builder().default_headers(headers.clone());
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        let builder = if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder };
        let client = builder.build().map_err(|error| Fault::of_server(root_cause(&error)))?;
        Ok(Self::Http { client, base: url.as_str().trim_end_matches('/').to_owned() })
    }

    pub fn bucket(Bucket { url, options }: &Bucket) -> Result<Self> {
        let name = url.host_str().unwrap_or_default();
        let retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let failed = |error: object_store::Error| Fault::of_server(error.to_string());
        // The library's own time limit would end a large transfer, and an endpoint has plain HTTP only if the user says so.
        let own = [("timeout", "1h"), ("allow_http", "true")];
        let options = own.into_iter().chain(options.iter().map(|option| (&*option.name, &*option.value)));
        let store: Box<dyn ObjectStore> = if url.scheme() == "s3" {
            let known = options.filter_map(|(key, value)| Some((key.parse().ok()?, value)));
            let builder = known.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
            Box::new(builder.with_bucket_name(name).with_retry(retry).build().map_err(failed)?)
        } else {
            let known = options.filter_map(|(key, value)| Some((key.parse().ok()?, value)));
            let builder = GoogleCloudStorageBuilder::new();
            let builder = known.fold(builder, |builder, (key, value)| builder.with_config(key, value));
            Box::new(builder.with_bucket_name(name).with_retry(retry).build().map_err(failed)?)
        };
        let prefix = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy().into_owned();
        Ok(Self::Bucket { store, prefix })
    }

    /// Returns `None` if there is no such object. `most` is the most bytes that it may have, and `expected` its likely size.
    pub async fn get(&self, name: &str, expected: u64, most: u64) -> Result<Option<Vec<u8>>> {
        retried(expected, || self.get_once(name, most)).await
    }

    async fn get_once(&self, name: &str, most: u64) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                blocking(move || {
                    let mut bytes = Vec::new();
                    match std::fs::File::open(&path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes)) {
                        Ok(_) => Ok(Some(bytes)),
                        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
                        Err(error) => Err(files::failed("read", &path, error).into()),
                    }
                })
                .await
            }
            Self::Http { client, base } => {
                let response = within(PATIENCE, client.get(format!("{base}/{name}")).send().map_err(of_http)).await?;
                match response.status() {
                    StatusCode::OK => collect(response.bytes_stream().map_err(of_http), most).await.map(Some),
                    StatusCode::NOT_FOUND | StatusCode::NO_CONTENT => Ok(None),
                    other => Err(of_status(other)),
                }
            }
            Self::Bucket { store, prefix } => {
                match within(PATIENCE, store.get(&format!("{prefix}/{name}").into()).map(Ok)).await? {
                    Ok(object) => collect(object.into_stream().map_err(of_bucket), most).await.map(Some),
                    Err(error @ object_store::Error::NotFound { .. }) if !lacks_bucket(&error) => Ok(None),
                    Err(error) => Err(of_bucket(error)),
                }
            }
        }
    }

    /// An object that is there already is written again, which mends a damaged one.
    pub async fn put(&self, name: &str, bytes: Bytes) -> Result<()> {
        retried(bytes.len() as u64, || self.put_once(name, bytes.clone())).await
    }

    async fn put_once(&self, name: &str, bytes: Bytes) -> Result<()> {
        match self {
            Self::Folder(folder) => {
                let path = folder.join(name);
                blocking(move || files::write(&path, bytes).map_err(|error| Fault::of_server(error.summary()))).await
            }
            Self::Http { client, base } => {
                let status = client.put(format!("{base}/{name}")).body(bytes).send().await.map_err(of_http)?.status();
                if status.is_success() { Ok(()) } else { Err(of_status(status)) }
            }
            Self::Bucket { store, prefix } => {
                store.put(&format!("{prefix}/{name}").into(), bytes.into()).await.map(drop).map_err(of_bucket)
            }
        }
    }
}

async fn collect(chunks: impl Stream<Item = Result<Bytes>>, most: u64) -> Result<Vec<u8>> {
    let mut chunks = std::pin::pin!(chunks);
    let mut all = Vec::new();
    while let Some(chunk) = within(PATIENCE, chunks.try_next()).await? {
        all.extend_from_slice(&chunk);
        if all.len() as u64 > most {
            return Err(Fault::of_request("a reply is longer than it may be"));
        }
    }
    Ok(all)
}

fn of_http(error: reqwest::Error) -> Fault {
    Fault::transient(root_cause(&error))
}

fn of_status(status: StatusCode) -> Fault {
    let reason = format!("it answered {status}");
    match status.as_u16() {
        507 => Fault::of_server(reason),
        408 | 429 | 500.. => Fault::transient(reason),
        400 | 413 => Fault::of_request(reason),
        401 | 403 => Fault::of_server(reason + "; check CUDAGEN_REMOTE_TOKEN, or the login in the address"),
        _ => Fault::of_server(reason),
    }
}

/// Both clouds answer 404 for a missing bucket too, and only the body tells.
fn lacks_bucket(error: &object_store::Error) -> bool {
    error.to_string().contains("NoSuchBucket")
}

fn of_bucket(error: object_store::Error) -> Fault {
    use object_store::Error::{NotFound, PermissionDenied, Unauthenticated};
    let cause = root_cause(&error);
    let element = |name: &str| Some(cause.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
    let said = element("Code").zip(element("Message")).map(|(code, message)| format!("{code}: {message}"));
    let reason = said.unwrap_or_else(|| cause.clone());
    match error {
        PermissionDenied { .. } | Unauthenticated { .. } | NotFound { .. } => Fault::of_server(reason),
        _ => Fault::transient(reason),
    }
}
