//! Runs a command on one of a server's workers: makes its action, sends its files, and submits it until it has a result.

use super::operation::{Operations, Outcome};
use super::outputs::{self, Executed};
use super::tree::Tree;
use super::{Connection, api, cas, checked};
use crate::blob::{Blob, Memory};
use crate::fault::{Attempts, Fault, Result, blocking};
use crate::settings::{Property, Service, Settings};
use api::command::EnvironmentVariable;
use cudagen_base::locked;
use cudagen_exec::remote::protocol::{Command, Role};
use futures_util::future::try_join_all;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;
use tokio::sync::{OnceCell, Semaphore};
use tonic::Code;

const MOST_SUBMISSIONS: usize = 3;

pub struct Workers {
    connection: Connection,
    operations: Operations,
    platform: api::Platform,
    jobs: Semaphore,
    memory: Memory,
    tools: Mutex<HashMap<PathBuf, Arc<OnceCell<Blob>>>>,
}

/// An action, with every blob that the server needs for it.
struct Prepared {
    action: api::Digest,
    blobs: Vec<Blob>,
}

impl Workers {
    pub async fn open(settings: &Settings, service: &Service) -> Result<Self> {
        let property = |it: &Property| api::platform::Property { name: it.name.clone(), value: it.value.clone() };
        Ok(Self {
            connection: Connection::open(service, &settings.instance, Role::Execute).await?,
            operations: Operations::default(),
            platform: api::Platform { properties: settings.platform.iter().map(property).collect() },
            jobs: Semaphore::new(settings.of_build.jobs),
            memory: Memory::default(),
            tools: Mutex::default(),
        })
    }

    /// An action's stream is rightly silent for minutes, so each connection that has one is asked for a sign of life.
    pub async fn ping(&self) -> Result<()> {
        let mut channels = self.operations.channels_in_use();
        channels.push(self.connection.for_calls.clone());
        try_join_all(channels.iter().map(|channel| self.connection.capabilities(channel))).await.map(drop)
    }

    /// A worker need have no program at all, so this asks for one that does not exist. Its failure shows that it was tried.
    pub async fn probe(&self) -> Result<()> {
        let program = format!("./cudagen-probe-{}", uuid::Uuid::new_v4());
        let prepared = self.prepare(&Command { arguments: vec![program], ..Command::default() }).await?;
        cas::upload(&self.connection, &prepared.blobs).await?;
        let not_tried = [Code::Unavailable, Code::FailedPrecondition, Code::ResourceExhausted];
        match self.operations.run(&self.connection, &prepared.action, true).await? {
            Outcome::Response(response) => checked(response.status.filter(|it| not_tried.contains(&it.code.into()))),
            Outcome::Unmet(reason) | Outcome::Lost(reason) => Err(Fault::of_server(reason)),
        }
    }

    pub async fn execute(&self, command: &Command) -> Result<Executed> {
        let _job = self.jobs.acquire().await;
        let began = Instant::now();
        let Prepared { action, blobs } = self.prepare(command).await?;
        let mut sent = cas::upload(&self.connection, &blobs).await?;
        let mut attempts = Attempts::default();
        let mut reason = String::new();
        for submission in 0..MOST_SUBMISSIONS {
            let response = match self.operations.run(&self.connection, &action, submission > 0).await? {
                Outcome::Response(response) => response,
                Outcome::Lost(why) => {
                    reason = why;
                    continue;
                }
                Outcome::Unmet(why) => {
                    // Either a blob was evicted, which another action may have sent again by now, or no worker fits.
                    let again = cas::upload(&self.connection, &blobs).await?;
                    if again == 0 && submission > 0 {
                        return Err(Fault::of_server(why));
                    }
                    sent += again;
                    reason = why;
                    continue;
                }
            };
            let code = Code::from(response.status.as_ref().map_or(0, |status| status.code));
            match checked(response.status) {
                Ok(()) => {}
                // Here, these say that the action itself ran out of time or was cancelled.
                Err(fault) if matches!(code, Code::DeadlineExceeded | Code::Cancelled) => {
                    return Err(Fault::of_request(fault.reason));
                }
                Err(fault) => {
                    reason.clone_from(&fault.reason);
                    attempts.pause_after(fault).await?;
                    sent += cas::upload(&self.connection, &blobs).await?;
                    continue;
                }
            }
            let result = response.result.ok_or_else(|| Fault::of_request("a reply has no result"))?;
            // A failure that the server has kept may have been that of one broken worker.
            if response.cached_result && result.exit_code != 0 {
                continue;
            }
            if let Some(mut executed) = outputs::fetch(&self.connection, &self.memory, command, result, began).await? {
                executed.execution.traffic.sent = sent;
                return Ok(executed);
            }
            reason = "it evicted an output before that could be fetched".into();
            sent += cas::upload(&self.connection, &blobs).await?;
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
        let variables = command.variables.clone().into_iter().map(|(name, value)| EnvironmentVariable { name, value });
        let mut message = api::Command {
            arguments: command.arguments.clone(),
            environment_variables: variables.collect(),
            working_directory: command.folder.clone(),
            platform: Some(self.platform.clone()),
            ..Default::default()
        };
        let outputs =
            if self.connection.has_output_paths { &mut message.output_paths } else { &mut message.output_files };
        outputs.clone_from(&command.outputs);
        outputs.sort();
        outputs.dedup();
        message
    }
}
