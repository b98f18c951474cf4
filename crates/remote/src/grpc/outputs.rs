//! Fetches what an action printed, and those of its files that were declared.

use super::api::{ActionResult, Digest, ExecutedActionMetadata};
use super::{Connection, cas};
use crate::blob::{self, Memory, Share};
use crate::fault::Result;
use cudagen_base::codec::Bytes;
use cudagen_base::files;
use cudagen_exec::remote::protocol::{Command, Execution, Traffic};
use std::time::Instant;

pub struct Executed {
    pub execution: Execution,
    pub share: Share,
}

/// A server may put what was printed into its reply, or name it as a blob, or both.
fn unless_inlined(inlined: &[u8], digest: Option<Digest>) -> Digest {
    digest.filter(|digest| inlined.is_empty() && digest.size_bytes != 0).unwrap_or_else(|| blob::digest_of(&[]))
}

fn milliseconds(metadata: ExecutedActionMetadata) -> Option<u64> {
    let start = metadata.execution_start_timestamp?;
    let end = metadata.execution_completed_timestamp?;
    let seconds = end.seconds as f64 - start.seconds as f64 + (f64::from(end.nanos) - f64::from(start.nanos)) / 1e9;
    (0.0..1e6).contains(&seconds).then_some((seconds * 1000.0) as u64)
}

/// Returns `None` if any blob has been evicted.
pub(super) async fn fetch(
    connection: &Connection,
    memory: &Memory,
    command: &Command,
    result: ActionResult,
    began: Instant,
) -> Result<Option<Executed>> {
    let ActionResult { exit_code, mut output_files, stdout_raw, stderr_raw, .. } = result;
    output_files.retain(|file| exit_code == 0 && command.outputs.contains(&file.path));
    let mut digests =
        vec![unless_inlined(&stdout_raw, result.stdout_digest), unless_inlined(&stderr_raw, result.stderr_digest)];
    digests.extend(output_files.iter().map(|file| file.digest.clone().unwrap_or_default()));
    let received = blob::total_size(&digests)?;
    let share = memory.take(received).await;
    let contents = cas::download(connection, &digests).await?.into_iter().collect::<Option<Vec<_>>>();
    let Some(mut contents) = contents.map(Vec::into_iter) else { return Ok(None) };
    let mut printed = Vec::new();
    for inlined in [stdout_raw, stderr_raw] {
        printed.extend(inlined);
        printed.extend(contents.next().unwrap_or_default());
    }
    let execution = Execution {
        has_succeeded: exit_code == 0,
        printed: files::text(printed),
        outputs: output_files.into_iter().map(|file| file.path).zip(contents.map(Bytes)).collect(),
        milliseconds: result.execution_metadata.and_then(milliseconds).unwrap_or(began.elapsed().as_millis() as u64),
        traffic: Traffic { sent: 0, received },
    };
    Ok(Some(Executed { execution, share }))
}
