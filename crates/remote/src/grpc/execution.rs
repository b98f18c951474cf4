//! Runs a command on one of a server's workers: sends its files, follows its operation, and fetches its outputs.

use super::tree::Tree;
use super::{Connection, LONGEST_MESSAGE, api, cas, checked};
use crate::blob::{self, Blob, Memory, Share};
use crate::fault::{Attempts, Fault, Result, Scope, blocking};
use crate::settings::{Service, Settings};
use api::execution_client::ExecutionClient;
use api::execution_stage::Value as Stage;
use api::{ActionResult, Digest, ExecuteResponse};
use bazel_remote_apis::google::longrunning::{Operation, operation};
use cudagen_base::codec::Bytes;
use cudagen_base::{files, locked};
use cudagen_exec::remote::protocol::{Command, Execution, Role, Traffic};
use futures_util::future::try_join_all;
use prost::Message;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::{OnceCell, Semaphore};
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

/// Servers allow about a hundred streams on one connection, and each action has one open while it runs.
const ACTIONS_PER_CHANNEL: usize = 48;
/// If no action of this process has been running for so long, the queue is taken to have no worker.
const LONGEST_IDLE_QUEUE: Duration = Duration::from_secs(6);
const LONGEST_ACTION: Duration = Duration::from_secs(3600);
/// A stream that ends after so long was cut by a proxy's time limit, and not by a fault.
const LONG_STREAM: Duration = Duration::from_secs(5);
const MOST_SUBMISSIONS: usize = 3;

pub struct Workers {
    connection: Connection,
    platform: api::Platform,
    jobs: Semaphore,
    memory: Memory,
    /// Each channel is shared with the actions that use it, which counts them.
    channels: Mutex<Vec<Arc<Channel>>>,
    tools: Mutex<HashMap<PathBuf, Arc<OnceCell<Blob>>>>,
    activity: Mutex<Activity>,
}

struct Activity {
    running: usize,
    last_change: Instant,
}

/// Counts an action among the running ones until it is dropped.
struct Running<'a>(&'a Mutex<Activity>);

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
        activity.last_change = Instant::now();
    }
}

/// An action, with every blob that the server needs for it.
struct Prepared {
    action: Digest,
    blobs: Vec<Blob>,
}

/// What is known of an action's operation, over the streams that it takes to follow it.
struct Progress<'a> {
    name: String,
    submitted: Instant,
    running: Option<Running<'a>>,
}

/// How the server answered for an action.
enum Answer {
    Response(Box<ExecuteResponse>),
    /// It lacks a blob or has lost the operation, and so the action must be submitted anew.
    Lost(String),
}

impl Workers {
    pub async fn open(settings: &Settings, service: &Service) -> Result<Self> {
        let property =
            |it: &crate::settings::Property| api::platform::Property { name: it.name.clone(), value: it.value.clone() };
        Ok(Self {
            connection: Connection::open(service, &settings.instance, Role::Execute).await?,
            platform: api::Platform { properties: settings.platform.iter().map(property).collect() },
            jobs: Semaphore::new(settings.of_build.jobs),
            memory: Memory::default(),
            channels: Mutex::default(),
            tools: Mutex::default(),
            activity: Mutex::new(Activity { running: 0, last_change: Instant::now() }),
        })
    }

    /// An action's stream is rightly silent for minutes, so each connection that has one is asked for a sign of life.
    pub async fn ping(&self) -> Result<()> {
        let in_use = |channel: &&Arc<Channel>| Arc::strong_count(channel) > 1;
        let mut channels = Vec::from_iter(locked(&self.channels).iter().filter(in_use).map(|it| Channel::clone(it)));
        channels.push(self.connection.for_calls.clone());
        try_join_all(channels.iter().map(|channel| self.connection.capabilities(channel))).await.map(drop)
    }

    /// A worker need have no program at all, so this asks for one that does not exist. Any outcome shows that it was tried.
    pub async fn probe(&self) -> Result<()> {
        let command =
            Command { arguments: vec![format!("./cudagen-probe-{}", uuid::Uuid::new_v4())], ..Command::default() };
        let prepared = self.prepare(&command).await?;
        cas::upload(&self.connection, &prepared.blobs).await?;
        match self.submit(&prepared.action, true).await? {
            Answer::Response(_) => Ok(()),
            Answer::Lost(reason) => Err(Fault::of_server(reason)),
        }
    }

    pub async fn execute(&self, command: &Command) -> Result<(Execution, Share)> {
        let _job = self.jobs.acquire().await;
        let began = Instant::now();
        let Prepared { action, blobs } = self.prepare(command).await?;
        let mut sent = 0;
        let mut reason = String::new();
        for submission in 0..MOST_SUBMISSIONS {
            sent += cas::upload(&self.connection, &blobs).await?;
            let response = match self.submit(&action, submission > 0).await? {
                Answer::Response(response) => response,
                Answer::Lost(why) => {
                    reason = why;
                    continue;
                }
            };
            let lacks_blob = response.status.as_ref().is_some_and(|it| it.code == Code::FailedPrecondition as i32);
            if let Err(fault) = checked(response.status) {
                reason = fault.reason;
                if lacks_blob || matches!(fault.scope, Scope::Attempt(_)) {
                    continue;
                }
                break;
            }
            let result = response.result.ok_or_else(|| Fault::of_request("a reply has no result"))?;
            // A failure that the server has kept may have been that of one broken worker.
            if response.cached_result && result.exit_code != 0 {
                continue;
            }
            if let Some((mut execution, share)) = self.collect(command, result, began).await? {
                execution.traffic.sent = sent;
                return Ok((execution, share));
            }
            reason = "it evicted an output before that could be fetched".into();
        }
        Err(Fault::of_request(reason))
    }

    async fn prepare(&self, command: &Command) -> Result<Prepared> {
        let mut tree = Tree::default();
        tree.folder(&command.folder)?;
        let paths = Vec::from_iter(command.inputs.values().cloned());
        let mut blobs = blocking(|| paths.into_iter().map(Blob::of_file).collect::<Result<Vec<_>>>()).await?;
        for (name, blob) in command.inputs.keys().zip(&blobs) {
            tree.add(name, blob.digest.clone(), false)?;
        }
        for (name, path) in &command.tools {
            let blob = self.tool(path).await?;
            tree.add(name, blob.digest.clone(), true)?;
            blobs.push(blob);
        }
        let root = tree.encode(&mut blobs);
        let message = Blob::of_message(&self.command_message(command));
        let action = Blob::of_message(&api::Action {
            command_digest: Some(message.digest.clone()),
            input_root_digest: Some(root),
            platform: Some(self.platform.clone()),
            ..Default::default()
        });
        let digest = action.digest.clone();
        blobs.extend([message, action]);
        Ok(Prepared { action: digest, blobs })
    }

    /// A tool is hashed once, however many actions need it.
    async fn tool(&self, path: &Path) -> Result<Blob> {
        let cell = locked(&self.tools).entry(path.to_owned()).or_default().clone();
        let path = path.to_owned();
        cell.get_or_try_init(|| blocking(|| Blob::of_file(path))).await.cloned()
    }

    #[allow(deprecated, reason = "older servers read only these fields")]
    fn command_message(&self, command: &Command) -> api::Command {
        let mut outputs = command.outputs.clone();
        outputs.sort();
        outputs.dedup();
        let variable = |(name, value): (&String, &String)| api::command::EnvironmentVariable {
            name: name.clone(),
            value: value.clone(),
        };
        let mut message = api::Command {
            arguments: command.arguments.clone(),
            environment_variables: command.variables.iter().map(variable).collect(),
            working_directory: command.folder.clone(),
            platform: Some(self.platform.clone()),
            ..Default::default()
        };
        *(if self.connection.has_output_paths { &mut message.output_paths } else { &mut message.output_files }) =
            outputs;
        message
    }

    fn channel(&self) -> Arc<Channel> {
        let mut channels = locked(&self.channels);
        channels.iter().find(|channel| Arc::strong_count(channel) <= ACTIONS_PER_CHANNEL).cloned().unwrap_or_else(
            || {
                let channel = Arc::new(self.connection.endpoint.connect_lazy());
                channels.push(channel.clone());
                channel
            },
        )
    }

    /// Follows an operation to its end. Where its stream breaks off, `WaitExecution` takes it up again.
    async fn submit(&self, action: &Digest, skips_cache: bool) -> Result<Answer> {
        let channel = self.channel();
        let mut client = ExecutionClient::new(Channel::clone(&channel)).max_decoding_message_size(LONGEST_MESSAGE);
        let mut progress = Progress { name: String::new(), submitted: Instant::now(), running: None };
        let mut attempts = Attempts::default();
        loop {
            let opened_at = Instant::now();
            let is_resumed = !progress.name.is_empty();
            let name = progress.name.clone();
            let open = async {
                let response = if is_resumed {
                    client.wait_execution(self.connection.request(api::WaitExecutionRequest { name })).await
                } else {
                    let request = api::ExecuteRequest {
                        instance_name: self.connection.instance.clone(),
                        action_digest: Some(action.clone()),
                        skip_cache_lookup: skips_cache,
                        ..Default::default()
                    };
                    client.execute(self.connection.request(request)).await
                };
                response.map(tonic::Response::into_inner)
            };
            let followed = match self.unless_stuck(&progress, open).await? {
                Ok(stream) => self.follow(stream, &mut progress).await?,
                Err(status) => Err(status),
            };
            let status = match followed {
                Ok(response) => return Ok(Answer::Response(response.into())),
                Err(status) => status,
            };
            let is_lost = match status.code() {
                Code::FailedPrecondition => true,
                Code::NotFound | Code::InvalidArgument | Code::Unimplemented => is_resumed,
                _ => false,
            };
            if is_lost {
                return Ok(Answer::Lost(Fault::from(status).reason));
            }
            if opened_at.elapsed() > LONG_STREAM && !progress.name.is_empty() {
                attempts = Attempts::default();
            }
            attempts.pause_after(status.into()).await?;
        }
    }

    /// The inner error is that of the stream, which may be opened again.
    async fn follow<'a>(
        &'a self,
        mut stream: Streaming<Operation>,
        progress: &mut Progress<'a>,
    ) -> Result<std::result::Result<ExecuteResponse, Status>> {
        loop {
            let operation = match self.unless_stuck(progress, stream.message()).await? {
                Ok(Some(operation)) => operation,
                Ok(None) => return Ok(Err(Status::unavailable("its stream ended before the action did"))),
                Err(status) => return Ok(Err(status)),
            };
            progress.name = operation.name;
            let metadata =
                operation.metadata.and_then(|any| api::ExecuteOperationMetadata::decode(&any.value[..]).ok());
            let is_queued = metadata.is_some_and(|it| matches!(it.stage(), Stage::CacheCheck | Stage::Queued));
            progress.running = (!is_queued || operation.done).then(|| Running::new(&self.activity));
            return Ok(Ok(match operation.result.filter(|_| operation.done) {
                None => continue,
                Some(operation::Result::Response(any)) => ExecuteResponse::decode(&any.value[..])
                    .map_err(|_| Fault::of_request("its answer is no result of an action"))?,
                Some(operation::Result::Error(status)) => {
                    ExecuteResponse { status: Some(status), ..Default::default() }
                }
            }));
        }
    }

    /// Waits for news of an operation, unless it is never going to start or to end.
    async fn unless_stuck<T>(&self, progress: &Progress<'_>, news: impl Future<Output = T>) -> Result<T> {
        let mut news = std::pin::pin!(news);
        loop {
            if let Ok(news) = tokio::time::timeout(Duration::from_millis(500), &mut news).await {
                return Ok(news);
            }
            let Activity { running, last_change } = *locked(&self.activity);
            if running == 0 && last_change.max(progress.submitted).elapsed() > LONGEST_IDLE_QUEUE {
                let seconds = LONGEST_IDLE_QUEUE.as_secs();
                let hint = "check that one runs, and that it has the properties in CUDAGEN_REMOTE_PLATFORM";
                return Err(Fault::of_server(format!("no worker took an action within {seconds} s; {hint}")));
            }
            if progress.submitted.elapsed() > LONGEST_ACTION {
                return Err(Fault::of_request("an action did not end within an hour"));
            }
        }
    }

    /// Fetches what the tool printed, and those of its files that were declared. Returns `None` if any has been evicted.
    async fn collect(
        &self,
        command: &Command,
        result: ActionResult,
        began: Instant,
    ) -> Result<Option<(Execution, Share)>> {
        let has_succeeded = result.exit_code == 0;
        let mut files = result.output_files;
        files.retain(|file| has_succeeded && command.outputs.contains(&file.path));
        let streams = [(result.stdout_raw, result.stdout_digest), (result.stderr_raw, result.stderr_digest)];
        let not_inlined = |(raw, digest): &(Vec<u8>, Option<Digest>)| {
            digest.clone().filter(|digest| raw.is_empty() && digest.size_bytes != 0).unwrap_or(blob::digest_of(&[]))
        };
        let of_files = files.iter().map(|file| file.digest.clone().unwrap_or_default());
        let digests = Vec::from_iter(streams.iter().map(not_inlined).chain(of_files));
        let received = blob::total_size(&digests)?;
        let share = self.memory.take(received).await;
        let contents = cas::download(&self.connection, &digests).await?.into_iter().collect::<Option<Vec<_>>>();
        let Some(mut contents) = contents.map(Vec::into_iter) else { return Ok(None) };
        let printed = streams.into_iter().zip(contents.by_ref()).flat_map(|((raw, _), fetched)| [raw, fetched]);
        let printed = files::text(printed.flatten().collect());

        let metadata = result.execution_metadata.unwrap_or_default();
        let times = metadata.execution_start_timestamp.zip(metadata.execution_completed_timestamp);
        let milliseconds = times.and_then(|(start, end)| {
            let seconds = end.seconds.checked_sub(start.seconds)?;
            u32::try_from(
                seconds.checked_mul(1000)?.checked_add((i64::from(end.nanos) - i64::from(start.nanos)) / 1_000_000)?,
            )
            .ok()
        });
        let execution = Execution {
            has_succeeded,
            printed,
            outputs: files.into_iter().map(|file| file.path).zip(contents.map(Bytes)).collect(),
            milliseconds: milliseconds.map_or(began.elapsed().as_millis() as u64, u64::from),
            traffic: Traffic { sent: 0, received },
        };
        Ok(Some((execution, share)))
    }
}
