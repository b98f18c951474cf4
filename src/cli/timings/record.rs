//! Reads a journal, whose format `exec/journal.rs` describes. Any part of one may be missing or damaged.

use cudagen_exec::journal::{MAGIC, VERSION};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{SystemTime, UNIX_EPOCH};

/// Times are held to 49 days, so that no sum of them overflows.
const LONGEST: u64 = u32::MAX as u64;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Header {
    /// The milliseconds since 1970.
    pub started: u64,
    pub jobs: u32,
    pub name: String,
    pub root: String,
    pub driver: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unreadable {
    Damaged,
    OtherVersion(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Running,
    Finished,
    Failed,
    Killed,
}

/// One build script's run, or one `compile`. Times are milliseconds since its start.
pub(super) struct Record {
    pub header: Header,
    pub status: Status,
    pub length: u64,
    pub stages: Vec<Span>,
    pub steps: Vec<Span>,
    pub sources: BTreeMap<String, SourceProgress>,
    /// The subject, phase and architecture of each step that the cache served.
    pub served: BTreeSet<(String, String, Option<String>)>,
    /// Those of them that came from the shared cache.
    pub fetched: BTreeSet<(String, String, Option<String>)>,
    /// Each subject with a reason.
    pub fallbacks: BTreeSet<(String, String)>,
}

/// A stage or a step. One that has not ended lasts to the end of the record.
#[derive(Clone, Serialize)]
pub(super) struct Span {
    pub subject: String,
    /// A step's phase, or a stage's name.
    pub phase: String,
    pub arch: Option<String>,
    pub description: String,
    pub start: u64,
    pub end: u64,
    pub status: Status,
    /// This is `None` unless a worker ran the step.
    pub worker: Option<Worker>,
}

#[derive(Clone, Serialize)]
pub(super) struct Worker {
    /// The tool's own time, without the queue and the transfers.
    pub milliseconds: u64,
    pub sent_bytes: u64,
    pub received_bytes: u64,
}

/// A source that was announced or finished. Several modules may compile the same one.
#[derive(Default)]
pub(super) struct SourceProgress {
    pub expected: u64,
    pub announced_at: u64,
    /// The index of the stage that last announced it.
    pub stage: Option<usize>,
    /// How many of its announcements still lack their `done`.
    pub pending: usize,
}

pub(super) fn unix_milliseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

impl Status {
    pub fn verb(self) -> &'static str {
        match self {
            Self::Running => "is running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Killed => "was killed",
        }
    }

    fn parse(text: &str) -> Self {
        if text == "ok" { Self::Finished } else { Self::Failed }
    }
}

impl Span {
    pub fn length(&self) -> u64 {
        self.end - self.start
    }
}

impl Header {
    pub fn parse(line: &str) -> Result<Self, Unreadable> {
        let fields: Vec<_> = line.trim_end_matches('\n').split('\t').collect();
        let [MAGIC, version, rest @ ..] = &fields[..] else { return Err(Unreadable::Damaged) };
        let version = version.parse().map_err(|_| Unreadable::Damaged)?;
        if version != VERSION {
            return Err(Unreadable::OtherVersion(version));
        }
        let [started, jobs, name, root, driver, ..] = *rest else { return Err(Unreadable::Damaged) };
        let (Ok(started), Ok(jobs)) = (started.parse(), jobs.parse()) else { return Err(Unreadable::Damaged) };
        Ok(Self { started, jobs, name: name.into(), root: root.into(), driver: driver.into() })
    }
}

impl Record {
    /// `running_at` is the present time, in milliseconds since 1970, if the journal's writer is still alive.
    pub fn parse(text: &str, running_at: Option<u64>) -> Result<Self, Unreadable> {
        // The last line may be only partly written.
        let mut lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let mut record = Self {
            header: Header::parse(lines.next().unwrap_or_default())?,
            status: Status::Running,
            length: 0,
            stages: Vec::new(),
            steps: Vec::new(),
            sources: BTreeMap::new(),
            served: BTreeSet::new(),
            fetched: BTreeSet::new(),
            fallbacks: BTreeSet::new(),
        };
        let mut open_stages = HashMap::new();
        let mut open_steps = HashMap::new();
        let mut open_calls = 0usize;
        let mut last_call = Status::Killed;
        for line in lines {
            let fields: Vec<_> = line.split('\t').collect();
            let Ok(time) = fields[0].parse::<u32>().map(u64::from) else { continue };
            let optional = |arch: &str| (!arch.is_empty()).then(|| arch.to_owned());
            let span = |subject: &str, phase: &str, arch, description: &str| Span {
                subject: subject.into(),
                phase: phase.into(),
                arch: optional(arch),
                description: description.into(),
                start: time,
                end: time,
                status: Status::Running,
                worker: None,
            };
            match fields[1..] {
                ["open", ..] => open_calls += 1,
                ["close", how, ..] => (open_calls, last_call) = (open_calls.saturating_sub(1), Status::parse(how)),
                ["stage", id, name, subject, ..] => {
                    open_stages.insert(id, record.stages.len());
                    record.stages.push(span(subject, name, "", name));
                }
                ["step", id, subject, phase, arch, description, ..] => {
                    open_steps.insert(id, record.steps.len());
                    record.steps.push(span(subject, phase, arch, description));
                }
                ["end", id, how, ref on_worker @ ..] => {
                    let span = match (open_steps.remove(id), open_stages.remove(id)) {
                        (Some(index), _) => &mut record.steps[index],
                        (None, Some(index)) => &mut record.stages[index],
                        (None, None) => continue,
                    };
                    (span.end, span.status) = (time.max(span.start), Status::parse(how));
                    let numbers =
                        Vec::from_iter(on_worker.iter().map_while(|text| text.parse::<u32>().ok().map(u64::from)));
                    if let [milliseconds, sent_bytes, received_bytes, ..] = numbers[..] {
                        span.worker = Some(Worker { milliseconds, sent_bytes, received_bytes });
                    }
                }
                ["expect", subject, milliseconds, ..] => {
                    let source = record.sources.entry(subject.into()).or_default();
                    let stage = open_stages.values().max().copied();
                    if source.stage != stage {
                        *source = SourceProgress { announced_at: time, stage, ..SourceProgress::default() };
                    }
                    source.expected += milliseconds.parse().map_or(0, |expected: u64| expected.min(LONGEST));
                    source.pending += 1;
                }
                ["done", subject, ..] => {
                    let source = record.sources.entry(subject.into()).or_default();
                    source.pending = source.pending.saturating_sub(1);
                }
                ["served", subject, phase, arch, ..] => {
                    record.served.insert((subject.into(), phase.into(), optional(arch)));
                }
                ["fetched", subject, phase, arch, ..] => {
                    record.fetched.insert((subject.into(), phase.into(), optional(arch)));
                }
                ["fallback", subject, reason, ..] => {
                    record.fallbacks.insert((subject.into(), reason.into()));
                }
                _ => continue,
            }
            record.length = record.length.max(time);
        }
        match running_at {
            Some(now) => record.length = now.saturating_sub(record.header.started).clamp(record.length, LONGEST),
            None if open_calls > 0 => record.status = Status::Killed,
            None => record.status = last_call,
        }
        for span in record.stages.iter_mut().chain(&mut record.steps).filter(|span| span.status == Status::Running) {
            span.end = record.length;
            span.status = if running_at.is_some() { Status::Running } else { Status::Killed };
        }
        Ok(record)
    }

    /// Whether the stage that announced a source is still running.
    pub fn is_current(&self, source: &SourceProgress) -> bool {
        source.stage.is_some_and(|index| self.stages[index].status == Status::Running)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A record from lines with spaces for tabs and `;` between them. The build has two jobs and starts at time 0.
    pub fn record(lines: &str, running_at: Option<u64>) -> Record {
        let lines: String = lines.split(';').map(|line| line.trim().replace(' ', "\t") + "\n").collect();
        Record::parse(&format!("{MAGIC}\t1\t0\t2\tp\t/p\t\n{lines}"), running_at).unwrap()
    }

    #[test]
    fn the_status_comes_from_the_calls_and_from_whether_the_writer_lives() {
        let status = |lines, running_at| record(lines, running_at).status;
        assert_eq!(status("0 open; 5 close ok", None), Status::Finished);
        assert_eq!(status("0 open; 5 close ok", Some(9)), Status::Running);
        assert_eq!(status("0 open; 5 close ok; 6 open; 7 close failed", None), Status::Failed);
        assert_eq!(status("0 open; 5 close ok; 6 open", None), Status::Killed);
    }

    #[test]
    fn unknown_damaged_and_cut_lines_are_skipped() {
        let text = "cudagen-timings\t1\t0\t2\tp\t/p\t\tnew\n0\topen\n1\tnew\tkind\n\0\0\n\
                    2\tstep\t0\ta.cu\tcompile\t90\tcompile\tnew\n7\tdone\tb.cu\n9\tend\t0\to";
        let record = Record::parse(text, None).unwrap();
        assert_eq!((record.length, record.steps[0].length(), record.steps[0].status), (7, 5, Status::Killed));
        assert_eq!(Record::parse("cudagen-timings\t2\n", None).err(), Some(Unreadable::OtherVersion(2)));
        assert_eq!(Record::parse("", None).err(), Some(Unreadable::Damaged));
    }
}
