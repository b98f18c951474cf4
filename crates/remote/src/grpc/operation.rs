//! Submits an action, and follows its operation to the end. Where a stream breaks off, `WaitExecution` takes it up again.

use super::{Connection, MOST_BYTES_OF_MESSAGE, api};
use crate::fault::{Attempts, Fault, Result};
use api::execution_client::ExecutionClient;
use api::execution_stage::Value as Stage;
use api::{ExecuteOperationMetadata, ExecuteRequest, ExecuteResponse, WaitExecutionRequest};
use bazel_remote_apis::google::longrunning::{Operation, operation};
use cudagen_base::locked;
use prost::Message;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

/// Servers allow about a hundred streams on one connection, and each action has one open while it runs.
const ACTIONS_PER_CHANNEL: usize = 48;
/// If no action of this process has been running for so long, the queue is taken to have no worker for it.
const LONGEST_IDLE_QUEUE: Duration = Duration::from_secs(6);
const LONGEST_ACTION: Duration = Duration::from_secs(3600);
/// A stream that ends after so long was cut by a proxy's time limit, and not by a fault.
const LONG_STREAM: Duration = Duration::from_millis(900);

/// The operations that this process follows.
#[derive(Default)]
pub(super) struct Operations {
    /// Each channel is shared with the operations that use it, which counts them.
    channels: Mutex<Vec<Arc<Channel>>>,
    activity: Mutex<Activity>,
}

#[derive(Default)]
struct Activity {
    running: usize,
    last_end: Option<Instant>,
}

pub(super) enum Outcome {
    Response(Box<ExecuteResponse>),
    /// The server lacks a blob or a worker.
    Unmet(String),
    /// The server has forgotten the operation.
    Lost(String),
}

/// Counts an action among the running ones until it is dropped.
struct Running<'a>(&'a Mutex<Activity>);

/// What is known of one operation, over the streams that it takes to follow it.
struct Followed<'a> {
    /// This is empty until the server has answered.
    name: String,
    submitted: Instant,
    running: Option<Running<'a>>,
}

/// Why a stream gave no response.
enum Interruption {
    /// It may be opened again.
    Broken(Status),
    Fatal(Fault),
}

impl<'a> Running<'a> {
    fn new(activity: &'a Mutex<Activity>) -> Self {
        locked(activity).running += 1;
        Self(activity)
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        let mut activity = locked(self.0);
        activity.running -= 1;
        activity.last_end = Some(Instant::now());
    }
}

impl Operations {
    pub fn channels_in_use(&self) -> Vec<Channel> {
        locked(&self.channels).iter().filter(|it| Arc::strong_count(it) > 1).map(|it| Channel::clone(it)).collect()
    }

    fn channel(&self, connection: &Connection) -> Arc<Channel> {
        let mut channels = locked(&self.channels);
        let free = channels.iter().position(|channel| Arc::strong_count(channel) <= ACTIONS_PER_CHANNEL);
        let place = free.unwrap_or_else(|| {
            channels.push(Arc::new(connection.endpoint.connect_lazy()));
            channels.len() - 1
        });
        channels[place].clone()
    }

    pub async fn run(&self, connection: &Connection, action: &api::Digest, skips_cache: bool) -> Result<Outcome> {
        let channel = self.channel(connection);
        let client = ExecutionClient::new(Channel::clone(&channel));
        let mut client = client.max_decoding_message_size(MOST_BYTES_OF_MESSAGE);
        let mut followed = Followed { name: String::new(), submitted: Instant::now(), running: None };
        let mut attempts = Attempts::default();
        loop {
            let opened_at = Instant::now();
            let name = followed.name.clone();
            let is_resumed = !name.is_empty();
            let open = async {
                if is_resumed {
                    return client.wait_execution(connection.request(WaitExecutionRequest { name })).await;
                }
                let request = ExecuteRequest {
                    instance_name: connection.instance.clone(),
                    action_digest: Some(action.clone()),
                    skip_cache_lookup: skips_cache,
                    ..Default::default()
                };
                client.execute(connection.request(request)).await
            };
            let ended = match self.unless_stuck(&followed, open).await {
                Ok(stream) => self.follow(stream.into_inner(), &mut followed).await,
                Err(interruption) => Err(interruption),
            };
            let status = match ended {
                Ok(response) => return Ok(Outcome::of(response)),
                Err(Interruption::Fatal(fault)) => return Err(fault),
                Err(Interruption::Broken(status)) => status,
            };
            match status.code() {
                Code::FailedPrecondition => return Ok(Outcome::Unmet(Fault::from(status).reason)),
                Code::NotFound | Code::InvalidArgument | Code::Unimplemented if is_resumed => {
                    return Ok(Outcome::Lost(Fault::from(status).reason));
                }
                _ if opened_at.elapsed() > LONG_STREAM && !followed.name.is_empty() => attempts = Attempts::default(),
                _ => {}
            }
            attempts.pause_after(status.into()).await?;
        }
    }

    async fn follow<'a>(
        &'a self,
        mut stream: Streaming<Operation>,
        followed: &mut Followed<'a>,
    ) -> std::result::Result<ExecuteResponse, Interruption> {
        while let Some(operation) = self.unless_stuck(followed, stream.message()).await? {
            followed.name = operation.name;
            let metadata = operation.metadata.and_then(|any| ExecuteOperationMetadata::decode(&any.value[..]).ok());
            let is_queued = metadata.is_some_and(|it| matches!(it.stage(), Stage::CacheCheck | Stage::Queued));
            followed.running = (!is_queued || operation.done).then(|| Running::new(&self.activity));
            match operation.result.filter(|_| operation.done) {
                None => {}
                Some(operation::Result::Error(status)) => {
                    return Ok(ExecuteResponse { status: Some(status), ..Default::default() });
                }
                Some(operation::Result::Response(any)) => {
                    let malformed = |_| Interruption::Fatal(Fault::of_request("its answer is no result of an action"));
                    return ExecuteResponse::decode(&any.value[..]).map_err(malformed);
                }
            }
        }
        Err(Interruption::Broken(Status::unavailable("its stream ended before the action did")))
    }

    /// Waits for news of an operation, unless it is never going to start or to end.
    async fn unless_stuck<T>(
        &self,
        followed: &Followed<'_>,
        news: impl Future<Output = std::result::Result<T, Status>>,
    ) -> std::result::Result<T, Interruption> {
        let mut news = std::pin::pin!(news);
        loop {
            if let Ok(news) = tokio::time::timeout(Duration::from_millis(500), &mut news).await {
                return news.map_err(Interruption::Broken);
            }
            let Activity { running, last_end } = *locked(&self.activity);
            let idle_since = last_end.map_or(followed.submitted, |end| end.max(followed.submitted));
            if running == 0 && idle_since.elapsed() > LONGEST_IDLE_QUEUE {
                let seconds = LONGEST_IDLE_QUEUE.as_secs();
                let hint = "check that one is free, and that it has the properties in CUDAGEN_REMOTE_PLATFORM";
                let reason = format!("no worker took an action within {seconds} s; {hint}");
                return Err(Interruption::Fatal(Fault::of_server(reason)));
            }
            if followed.submitted.elapsed() > LONGEST_ACTION {
                return Err(Interruption::Fatal(Fault::of_request("an action did not end within an hour")));
            }
        }
    }
}

impl Outcome {
    fn of(response: ExecuteResponse) -> Self {
        match response.status.as_ref().filter(|status| status.code == Code::FailedPrecondition as i32) {
            Some(status) => Self::Unmet(status.message.clone()),
            None => Self::Response(response.into()),
        }
    }
}
