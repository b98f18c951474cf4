//! Records what a build does as it happens, for `cargo cudagen timings`. Nothing here can fail a build.
//!
//! A journal is lines of fields with tabs between, and is only ever appended to. Its first line is
//! `cudagen-timings VERSION UNIX_MILLISECONDS JOBS NAME ROOT DRIVER`. Every other line is one of these, after the
//! milliseconds since the start:
//!
//! | Line | Meaning |
//! |---|---|
//! | `open`, `close ok\|failed` | One call into cudagen. A build script may make several. |
//! | `stage ID NAME SUBJECT` | A part of the build begins. |
//! | `step ID SUBJECT PHASE ARCH DESCRIPTION` | A tool starts. |
//! | `end ID ok\|failed` | That stage or step ends. A worker's step adds its milliseconds there, and the bytes sent and received. |
//! | `expect SUBJECT MILLISECONDS`, `done SUBJECT` | A source may be compiled in the current stage, or is ready. |
//! | `served SUBJECT PHASE ARCH` | The cache had a step's result. |
//! | `fetched SUBJECT PHASE ARCH` | It came from the shared cache. |
//! | `fallback SUBJECT REASON` | Something is done in a slower way. |
//!
//! The command and the library may be different versions, so readers skip the lines and trailing fields that they do
//! not know. The version rises only when a field changes its meaning.

use super::Step;
use super::remote::protocol::Traffic;
use cudagen_base::lock::{self, Lock};
use cudagen_base::{files, locked};
use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

pub const MAGIC: &str = "cudagen-timings";
pub const VERSION: u32 = 1;
/// The journal's name in `$OUT_DIR/cudagen`, where no change makes Cargo run the script again.
pub const FILE: &str = ".timings";
/// The stage in which an announced source may be passed over, because the build tool finds it up to date.
pub const CMAKE_BUILD: &str = "cmake build";
/// A description may list thousands of kernels.
const LONGEST_DESCRIPTION: usize = 300;

/// Where a build's journal goes, and whose it is.
pub struct Heading {
    pub path: PathBuf,
    /// The package, or the file that `compile` writes.
    pub name: String,
    /// Is the same in all the journals of one run of Cargo. It is empty where that is not known.
    pub driver: String,
}

/// One call's handle on the journal. The default records nothing.
#[derive(Default)]
pub struct Journal {
    log: Option<Arc<Log>>,
    has_succeeded: AtomicBool,
}

struct Log {
    path: PathBuf,
    /// The project's folder, with a separator at its end.
    root: String,
    began: Instant,
    /// Is `None` after a write has failed, so that no later line is joined to a cut one.
    file: Mutex<Option<File>>,
    next_id: AtomicU32,
    /// The milliseconds that the steps of each subject have taken.
    spent: Mutex<HashMap<String, u64>>,
}

/// A stage or a step, which ends when this value is dropped.
#[must_use]
pub struct Span<'a> {
    journal: &'a Journal,
    id: String,
    /// A step's subject and its start.
    step: Option<(&'a str, Instant)>,
    pub has_failed: bool,
    on_worker: Vec<String>,
}

impl Journal {
    /// Replaces the last build's journal, or goes on with the one that this process has begun already.
    pub fn open(heading: &Heading, root: &Path, jobs: usize, began: Instant) -> Self {
        // The file stays open until the process ends, which is how a reader tells a running build from a killed one.
        static LOGS: Mutex<Vec<Arc<Log>>> = Mutex::new(Vec::new());
        let mut logs = locked(&LOGS);
        let mut log = logs.iter().find(|log| log.path == heading.path).cloned();
        if log.is_none() {
            log = Log::create(heading, root, jobs, began).ok().map(Arc::new);
            logs.extend(log.clone());
        }
        let journal = Self { log, has_succeeded: AtomicBool::new(false) };
        journal.write_at(began, &["open"]);
        journal
    }

    /// Without this call, the build is recorded as failed.
    pub fn succeeded(&self) {
        self.has_succeeded.store(true, Relaxed);
    }

    /// Ends the record, for a process that exits without dropping this.
    pub fn close(&self, has_succeeded: bool) {
        self.write(&["close", if has_succeeded { "ok" } else { "failed" }]);
    }

    /// Begins a part of the build. Where stages overlap, the time counts for the one that began last.
    pub fn stage(&self, name: &str, subject: &str) -> Span<'_> {
        self.stage_since(Instant::now(), name, subject)
    }

    pub fn stage_since(&self, began: Instant, name: &str, subject: &str) -> Span<'_> {
        let id = self.new_id();
        self.write_at(began, &["stage", &id, name, subject]);
        Span { journal: self, id, step: None, has_failed: false, on_worker: Vec::new() }
    }

    pub fn step<'a>(&'a self, step: &'a Step) -> Span<'a> {
        let id = self.new_id();
        let subject = self.short(&step.subject);
        let arch = step.arch.as_deref().unwrap_or("");
        let end = step.description.char_indices().nth(LONGEST_DESCRIPTION).map_or(step.description.len(), |(at, _)| at);
        self.write(&["step", &id, subject, step.phase, arch, &step.description[..end]]);
        Span { journal: self, id, step: Some((subject, Instant::now())), has_failed: false, on_worker: Vec::new() }
    }

    /// Announces a source that the current stage may compile. A path may be absolute, or relative to the project.
    pub fn expect(&self, subject: &str, milliseconds: u64) {
        self.write(&["expect", self.short(subject), &milliseconds.to_string()]);
    }

    /// Says that a source is ready, whether it was compiled or came from the cache.
    pub fn finished(&self, subject: &str) {
        self.write(&["done", self.short(subject)]);
    }

    /// The milliseconds that a subject's steps have taken so far, if it had any.
    pub fn spent_on(&self, subject: &str) -> Option<u64> {
        locked(&self.log.as_ref()?.spent).get(self.short(subject)).copied()
    }

    pub fn served(&self, step: &Step) {
        self.write(&["served", self.short(&step.subject), step.phase, step.arch.as_deref().unwrap_or("")]);
    }

    pub(crate) fn fetched(&self, step: &Step) {
        self.write(&["fetched", self.short(&step.subject), step.phase, step.arch.as_deref().unwrap_or("")]);
    }

    pub(crate) fn fell_back(&self, subject: &str, reason: &str) {
        self.write(&["fallback", self.short(subject), reason]);
    }

    fn short<'a>(&self, subject: &'a str) -> &'a str {
        self.log.as_ref().and_then(|log| subject.strip_prefix(&log.root)).unwrap_or(subject)
    }

    fn new_id(&self) -> String {
        self.log.as_ref().map_or(0, |log| log.next_id.fetch_add(1, Relaxed)).to_string()
    }

    fn write(&self, fields: &[&str]) {
        self.write_at(Instant::now(), fields);
    }

    fn write_at(&self, time: Instant, fields: &[&str]) {
        let Some(log) = &self.log else { return };
        let line = line(&time.saturating_duration_since(log.began).as_millis().to_string(), fields);
        let mut file = locked(&log.file);
        if let Some(open) = &mut *file
            && open.write_all(line.as_bytes()).is_err()
        {
            *file = None;
        }
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.close(self.has_succeeded.load(Relaxed));
    }
}

impl Span<'_> {
    /// Says that the step has succeeded on a worker, whose tool took this long.
    pub(crate) fn ran_on_worker(&mut self, milliseconds: u64, traffic: Traffic) {
        self.has_failed = false;
        self.on_worker = vec![milliseconds.to_string(), traffic.sent.to_string(), traffic.received.to_string()];
    }
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        let mut fields = vec!["end", &self.id, if self.has_failed { "failed" } else { "ok" }];
        fields.extend(self.on_worker.iter().map(String::as_str));
        self.journal.write(&fields);
        if let (Some(log), Some((subject, began))) = (&self.journal.log, self.step) {
            *locked(&log.spent).entry(subject.to_owned()).or_default() += began.elapsed().as_millis() as u64;
        }
    }
}

impl Log {
    /// The file gets its name only once it has its first line and its lock, so no reader finds it without them.
    fn create(heading: &Heading, root: &Path, jobs: usize, began: Instant) -> std::io::Result<Self> {
        let Heading { path, name, driver } = heading;
        let folder = path.with_file_name("");
        std::fs::create_dir_all(&folder)?;
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        lock::take(file.as_file(), Lock::IfFree);
        let started = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().saturating_sub(began.elapsed());
        let version = VERSION.to_string();
        let started = started.as_millis().to_string();
        let jobs = jobs.to_string();
        file.write_all(line(MAGIC, &[&version, &started, &jobs, name, &root.to_string_lossy(), driver]).as_bytes())?;
        Ok(Self {
            file: Mutex::new(Some(file.persist(path)?)),
            path: path.clone(),
            root: root.join("").to_string_lossy().into_owned(),
            began,
            next_id: AtomicU32::new(0),
            spent: Mutex::default(),
        })
    }
}

/// The fields are only ever shown, so a tab or a line break in one can become a space.
fn line(first: &str, fields: &[&str]) -> String {
    let mut line = first.to_owned();
    for field in fields {
        line.push('\t');
        if field.contains('\t') || field.contains('\n') {
            line.push_str(&field.replace(['\t', '\n'], " "));
        } else {
            line.push_str(field);
        }
    }
    line + "\n"
}

/// Names the process that started this one, past any `sh -c`. Its start time counts, because containers repeat their ids.
pub fn parent_process() -> String {
    #[cfg(unix)]
    let id = Some(std::os::unix::process::parent_id());
    #[cfg(not(unix))]
    let id = None::<u32>;
    id.and_then(process_name).unwrap_or_default()
}

fn process_name(id: u32) -> Option<String> {
    let status = files::read_text(Path::new(&format!("/proc/{id}/stat"))).ok()?;
    let (program, rest) = status.rsplit_once(") ")?;
    let fields = Vec::from_iter(rest.split(' '));
    if program.ends_with("(sh") {
        process_name(fields.get(1)?.parse().ok()?)
    } else {
        Some(format!("{id}@{}", fields.get(19)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(path: PathBuf) -> Journal {
        Journal::open(&Heading { path, name: "p".into(), driver: String::new() }, "/p".as_ref(), 2, Instant::now())
    }

    #[test]
    fn calls_of_one_process_share_a_journal_and_text_never_becomes_a_line() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILE);
        files::write(&path, "the last build's").unwrap();
        let first = open(path.clone());
        let step = Step::new("/p/a\n0\tclose.cu", &(), "é".repeat(999));
        drop(first.step(&step));
        assert!(first.spent_on("a\n0\tclose.cu").is_some());
        first.succeeded();
        drop(first);
        drop(open(path.clone()));
        let text = files::read_text(&path).unwrap();
        let lines: Vec<_> = text.lines().skip(1).map(|line| line.split_once('\t').unwrap().1).collect();
        let step = format!("step\t0\ta 0 close.cu\tother\t\t{}", "é".repeat(LONGEST_DESCRIPTION));
        assert_eq!(lines, ["open", &step, "end\t0\tok", "close\tok", "open", "close\tfailed"]);
    }

    #[test]
    fn a_journal_that_cannot_be_written_records_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let journal = open(file.path().join(FILE));
        let step = Step::new("a.cu", &(), String::new());
        drop(journal.step(&step));
        assert_eq!(journal.spent_on("a.cu"), None);
    }
}
