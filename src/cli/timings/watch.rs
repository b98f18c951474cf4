//! Follows a running build, and shows its progress on standard error.

use super::estimate::{self, Progress};
use super::locate::{Found, Journals, Search, same_build};
use super::record::{Record, Status, unix_milliseconds};
use super::summary::rough_duration;
use crate::cli::say;
use crate::cli::text::{WIDTH, percent, shortened};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use indicatif::{ProgressBar, ProgressStyle};
use std::io::IsTerminal;
use std::time::{Duration, Instant, SystemTime};

const PAUSE: Duration = Duration::from_millis(400);
/// How often a log gets the lines of a build that is still running.
const LOG_EVERY: Duration = Duration::from_secs(10);
const BAR_WIDTH: usize = 20;
/// A terminal cannot go back to the lines that have scrolled out of it.
const MOST_LINES: usize = 12;

/// Waits for a build, follows it to its end, and returns its journals.
pub(super) fn follow(env: &Environment, search: &Search) -> Result<Vec<Found>> {
    let is_terminal = std::io::stderr().is_terminal() && env.unwatched("TERM").as_deref() != Some("dumb");
    let mut screen =
        if is_terminal { Screen::terminal() } else { Screen::Log { last_written: None, statuses: Vec::new() } };
    let mut build = wait_for_start(search, &mut screen)?;
    loop {
        // Cargo is asked for first, so that no script can begin unseen between the two questions.
        let cargo_runs = build.iter().any(Found::is_cargo_running);
        let all = search.all().found;
        // A later build that replaces one of the journals is followed in its place.
        build.extend(Vec::from_iter(all.iter().filter(|new| replaces_any(new, &build)).cloned()));
        build = same_build(&build, &all);
        let records: Vec<_> = build.iter().filter_map(|found| found.read().ok()).collect();
        if records.is_empty() {
            return Err(Error::new(ErrorKind::Input, "the build's record was removed while it was being followed")
                .fix("start the build again, and then this command"));
        }
        let is_any_running = records.iter().any(|record| record.status == Status::Running);
        if !is_any_running && !cargo_runs {
            return Ok(build);
        }
        let mut lines = Vec::new();
        let mut statuses = Vec::new();
        for record in &records {
            lines.push(status_line(record, is_terminal));
            lines.extend(running_steps(record).filter(|_| is_terminal));
            statuses.push(record.status);
        }
        if !is_any_running {
            lines.push("Cargo is still building".into());
        }
        screen.show(&lines, statuses);
        std::thread::sleep(PAUSE);
    }
}

fn replaces_any(new: &Found, build: &[Found]) -> bool {
    build.iter().any(|old| old.path == new.path && !old.is(new))
}

/// Returns the journals that are being written, or that have appeared since the call began.
fn wait_for_start(search: &Search, screen: &mut Screen) -> Result<Vec<Found>> {
    let Journals { found: earlier, unreadable: earlier_error } = search.all();
    // An old journal comes into scope when Cargo adds its package to the lock file. Files' dates may be coarse.
    let recently = unix_milliseconds(SystemTime::now()).saturating_sub(2000);
    let is_new = |found: &Found| found.written >= recently && !earlier.iter().any(|old| old.is(found));
    let mut has_said = false;
    loop {
        let Journals { found: mut all, unreadable: error } = search.all();
        all.retain(|found| found.is_running() || is_new(found));
        match error {
            _ if !all.is_empty() => return Ok(all),
            Some(error) if earlier_error.is_none() => return Err(error),
            _ if has_said => {}
            _ => screen.show(&["waiting for a build that runs cudagen; Ctrl-C stops".into()], Vec::new()),
        }
        has_said = true;
        std::thread::sleep(PAUSE);
    }
}

pub(super) fn status_line(record: &Record, has_bar: bool) -> String {
    let name = shortened(&record.header.name, 24);
    let elapsed = rough_duration(record.length);
    if record.status != Status::Running {
        return format!("{name}: {} after {elapsed}", record.status.verb());
    }
    let Some(progress @ Progress { milliseconds_left: Some(left), .. }) = estimate::of(record) else {
        let stage = record.stages.iter().rfind(|stage| stage.status == Status::Running);
        let stage = stage.map_or("the rest of the build script", |stage| &stage.phase);
        return format!("{name}: {}, {elapsed} so far", shortened(stage, 40));
    };
    let filled = ((progress.share * BAR_WIDTH as f64) as usize).min(BAR_WIDTH);
    let bar = if has_bar { format!("[{:-<BAR_WIDTH$}] ", "#".repeat(filled)) } else { String::new() };
    format!(
        "{name}: {bar}{}, {}/{} sources, about {} left, {elapsed} so far",
        percent(progress.share),
        progress.done,
        progress.total,
        rough_duration(left.max(1000)),
    )
}

/// A line for each of the steps that have been running the longest.
fn running_steps(record: &Record) -> impl Iterator<Item = String> {
    let running = record.steps.iter().filter(|step| step.status == Status::Running).take(3);
    running.map(|step| {
        let line = format!("  {:>10}  {}: {}", rough_duration(step.length()), step.subject, step.description);
        shortened(&line, WIDTH)
    })
}

enum Screen {
    /// It has its lines drawn anew, and loses them when this is dropped.
    Terminal(ProgressBar),
    /// Any other output gets the lines now and then, and whenever a package begins or ends.
    Log { last_written: Option<Instant>, statuses: Vec<Status> },
}

impl Screen {
    fn terminal() -> Self {
        let only_lines = ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
        Self::Terminal(ProgressBar::no_length().with_style(only_lines))
    }

    fn show(&mut self, lines: &[String], new_statuses: Vec<Status>) {
        match self {
            Self::Terminal(area) => area.set_message(lines[lines.len().saturating_sub(MOST_LINES)..].join("\n")),
            Self::Log { last_written, statuses } => {
                if last_written.is_none_or(|at| at.elapsed() >= LOG_EVERY) || *statuses != new_statuses {
                    say(lines.join("\n"));
                    *last_written = Some(Instant::now());
                    *statuses = new_statuses;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::record::tests::record;
    use super::*;

    #[test]
    fn a_line_has_a_bar_while_sources_compile_and_else_names_the_stage() {
        let lines = "0 open; 0 stage 9 compile m; 0 expect a 400000; 0 step 0 a compile 90 x";
        let line = |lines: &str| status_line(&record(lines, Some(100_000)), true);
        assert_eq!(line(lines), "p: [#####---------------] 25%, 0/1 sources, about 5 min 0 s left, 1 min 40 s so far");
        assert_eq!(line(&format!("{lines}; 9 end 9 ok; 9 stage 8 bindings m")), "p: bindings, 1 min 40 s so far");
    }
}
