//! A client of Bazel's Remote Execution API, version 2. This file has the connection and the action cache.

pub mod cas;
pub mod execution;
mod operation;
pub mod outputs;
mod tree;

use crate::fault::{Fault, Result, Scope, retried, root_cause};
use crate::settings::Service;
use api::action_cache_client::ActionCacheClient;
use api::capabilities_client::CapabilitiesClient;
use api::digest_function::Value::Sha256;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::{protobuf, rpc};
use cudagen_exec::remote::protocol::Role;
use prost::Message;
use std::time::Duration;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};
use tonic::{Code, Request, Status};

/// gRPC's usual limit for a message, which holds where a server states none.
const USUAL_MESSAGE: u64 = 4 << 20;
/// The most bytes that a server may send in one message.
const MOST_BYTES_OF_MESSAGE: usize = 32 << 20;

pub struct Connection {
    endpoint: Endpoint,
    /// Small calls have a channel of their own, so that they do not queue behind a large upload.
    for_calls: Channel,
    for_blobs: Channel,
    metadata: MetadataMap,
    instance: String,
    /// The most bytes in one request or reply of several blobs.
    batch_limit: u64,
    /// The largest blob that the server takes, if it has a limit.
    blob_limit: Option<u64>,
    /// Servers before version 2.1 know only the older field for a command's outputs.
    has_output_paths: bool,
    transfers: cas::Transfers,
}

impl Connection {
    pub async fn open(Service { url, headers }: &Service, instance: &str, role: Role) -> Result<Self> {
        let unusable = |error: tonic::transport::Error| Fault::of_server(root_cause(&error));
        let mut endpoint = Endpoint::from_shared(url.to_string()).map_err(unusable)?;
        if url.scheme() == "https" {
            endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots()).map_err(unusable)?;
        }
        let tool = api::ToolDetails { tool_name: "cudagen".into(), tool_version: env!("CARGO_PKG_VERSION").into() };
        let about = api::RequestMetadata {
            tool_details: Some(tool),
            tool_invocation_id: uuid::Uuid::new_v4().to_string(),
            ..Default::default()
        };
        let mut metadata = MetadataMap::from_headers(headers.clone());
        let about = MetadataValue::from_bytes(&about.encode_to_vec());
        metadata.insert_bin("build.bazel.remote.execution.v2.requestmetadata-bin", about);
        let connection = Self {
            for_calls: endpoint.connect_lazy(),
            for_blobs: endpoint.connect_lazy(),
            endpoint,
            metadata,
            instance: instance.to_owned(),
            batch_limit: USUAL_MESSAGE,
            blob_limit: None,
            has_output_paths: true,
            transfers: cas::Transfers::default(),
        };
        let capabilities = connection.capabilities(&connection.for_calls).await?;
        connection.adapted_to(capabilities, role)
    }

    fn adapted_to(self, capabilities: api::ServerCapabilities, role: Role) -> Result<Self> {
        let lacking = |what: &str| Err(Fault::of_server(format!("it {what}")));
        let cache = capabilities.cache_capabilities.unwrap_or_default();
        let execution = capabilities.execution_capabilities.unwrap_or_default();
        if capabilities.low_api_version.is_some_and(|version| version.major > 2) {
            return lacking("no longer speaks version 2 of the Remote Execution API");
        }
        if role == Role::Execute && !execution.exec_enabled {
            return lacking("executes nothing, at least for this instance");
        }
        if role == Role::Write && cache.action_cache_update_capabilities.is_some_and(|it| !it.update_enabled) {
            return lacking("takes no results from this client");
        }
        if !cache.digest_functions.is_empty() && !cache.digest_functions.contains(&Sha256.into()) {
            return lacking("does not use SHA-256 for its digests");
        }
        let stated = |limit: i64| u64::try_from(limit).ok().filter(|limit| *limit > 0);
        Ok(Self {
            batch_limit: stated(cache.max_batch_total_size_bytes).map_or(USUAL_MESSAGE, |it| it.min(USUAL_MESSAGE)),
            blob_limit: stated(cache.max_cas_blob_size_bytes),
            has_output_paths: capabilities.high_api_version.is_none_or(|it| (it.major, it.minor) >= (2, 1)),
            ..self
        })
    }

    fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.metadata.clone(), Default::default(), message)
    }

    async fn capabilities(&self, channel: &Channel) -> Result<api::ServerCapabilities> {
        retried(0, || async {
            let request = self.request(api::GetCapabilitiesRequest { instance_name: self.instance.clone() });
            Ok(CapabilitiesClient::new(channel.clone()).get_capabilities(request).await?.into_inner())
        })
        .await
    }

    pub async fn action_result(&self, action: &api::Digest) -> Result<Option<api::ActionResult>> {
        retried(0, || async {
            let request = self.request(api::GetActionResultRequest {
                instance_name: self.instance.clone(),
                action_digest: Some(action.clone()),
                ..Default::default()
            });
            let mut client =
                ActionCacheClient::new(self.for_calls.clone()).max_decoding_message_size(MOST_BYTES_OF_MESSAGE);
            match client.get_action_result(request).await {
                Ok(response) => Ok(Some(response.into_inner())),
                Err(status) if status.code() == Code::NotFound => Ok(None),
                Err(status) => Err(status.into()),
            }
        })
        .await
    }

    pub async fn update_action_result(&self, action: &api::Digest, result: &api::ActionResult) -> Result<()> {
        retried(0, || async {
            let request = self.request(api::UpdateActionResultRequest {
                instance_name: self.instance.clone(),
                action_digest: Some(action.clone()),
                action_result: Some(result.clone()),
                ..Default::default()
            });
            ActionCacheClient::new(self.for_calls.clone()).update_action_result(request).await?;
            Ok(())
        })
        .await
    }
}

/// `google.rpc.RetryInfo`
#[derive(Clone, PartialEq, Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    retry_delay: Option<protobuf::Duration>,
}

/// The same statuses are tried again as in Bazel itself.
fn fault(code: Code, message: &str, details: &[protobuf::Any]) -> Fault {
    let asked = details.iter().filter(|detail| detail.type_url.ends_with("google.rpc.RetryInfo"));
    let asked = asked.filter_map(|detail| RetryInfo::decode(&detail.value[..]).ok()?.retry_delay).next();
    let pause = asked.map(|it| Duration::new(it.seconds.clamp(0, 3600) as u64, it.nanos.max(0) as u32));
    let scope = match code {
        Code::Cancelled
        | Code::Unknown
        | Code::DeadlineExceeded
        | Code::Aborted
        | Code::Internal
        | Code::Unavailable
        | Code::ResourceExhausted => Scope::Transient(pause.unwrap_or_default()),
        Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented => Scope::Server,
        _ => Scope::Request,
    };
    let hint = if code == Code::Unauthenticated { "; check CUDAGEN_REMOTE_TOKEN" } else { "" };
    Fault { scope, reason: format!("{code:?}: {message}{hint}") }
}

/// A status within a reply.
fn checked(status: Option<rpc::Status>) -> Result<()> {
    match status.filter(|status| status.code != 0) {
        Some(status) => Err(fault(status.code.into(), &status.message, &status.details)),
        None => Ok(()),
    }
}

impl From<Status> for Fault {
    fn from(status: Status) -> Self {
        let details = rpc::Status::decode(status.details()).unwrap_or_default().details;
        let message = std::error::Error::source(&status).map_or_else(|| status.message().to_owned(), root_cause);
        // A proxy refuses with a page of HTML, which the library takes for a malformed message.
        match message.split_once("while receiving response with status: ") {
            Some((_, said)) if said.starts_with("401") => fault(Code::Unauthenticated, said, &[]),
            Some((_, said)) if said.starts_with("403") => fault(Code::PermissionDenied, said, &[]),
            Some((_, said)) => fault(Code::Unavailable, said, &[]),
            None => fault(status.code(), &message, &details),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_may_ask_for_a_pause_before_the_next_attempt() {
        let info = RetryInfo { retry_delay: Some(protobuf::Duration { seconds: 1, nanos: 5 }) };
        let details = [protobuf::Any {
            type_url: "type.googleapis.com/google.rpc.RetryInfo".into(),
            value: info.encode_to_vec(),
        }];
        let scope = |code| fault(code, "", &details).scope;
        assert_eq!(scope(Code::ResourceExhausted), Scope::Transient(Duration::new(1, 5)));
        assert_eq!([Code::InvalidArgument, Code::Unauthenticated].map(scope), [Scope::Request, Scope::Server]);
    }
}
