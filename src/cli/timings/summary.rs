//! A report as text for a terminal.

use super::record::{Status, Worker, unix_milliseconds};
use super::report::{Outcome, Report, SourceTimes, Total};
use crate::cli::text::{self, Row, percent, wrapped};
use cudagen_base::text::join;
use std::collections::BTreeMap;
use std::time::SystemTime;

/// The most sources, steps or names in one list, unless all are asked for.
const MOST: usize = 10;

pub(super) fn of(report: &Report, lists_all: bool) -> String {
    let most = if lists_all { usize::MAX } else { MOST };
    let stages = report.stages.iter().map(|stage| {
        Row::plain(vec![
            stage.name.clone(),
            seconds(stage.milliseconds),
            share(stage.milliseconds, report.milliseconds),
        ])
    });
    let parts = [
        heading(report),
        text::table(&["stage", "time", "share"], &Vec::from_iter(stages)),
        totals("phase", &report.phases, report.work()),
        totals("architecture", &report.architectures, report.work()),
        sources(&report.sources, most),
        chain(report, most),
        fallbacks(report, most),
    ];
    join(parts.iter().filter(|part| !part.is_empty()), "\n\n")
}

fn heading(report: &Report) -> String {
    let profile = report.profile.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
    let age = rough_duration(unix_milliseconds(SystemTime::now()).saturating_sub(report.started));
    let length = if report.milliseconds < 60_000 { seconds } else { rough_duration }(report.milliseconds);
    let (how, colour) = match report.status {
        Status::Running => ("has been running for", text::YELLOW),
        Status::Finished => ("took", text::BOLD),
        Status::Failed => ("failed after", text::RED),
        Status::Killed => ("was killed after at least", text::RED),
    };
    let title = format!(
        "{}{profile} {how} {length}. It began {age} ago, with {}.",
        report.name,
        count(report.jobs as usize, "job")
    );
    let mut outcomes = BTreeMap::<_, usize>::new();
    for source in &report.sources {
        *outcomes.entry(source.outcome).or_default() += 1;
    }
    let outcomes = join(outcomes.iter().map(|(outcome, count)| format!("{count} {}", words(*outcome))), ", ");
    let sources = if outcomes.is_empty() { String::new() } else { format!("Sources: {outcomes}. ") };
    let work = seconds(report.work());
    let steps = format!(
        "{} ran for {work} in all, and the cache served {}.",
        count(report.steps.len(), "step"),
        report.served.len()
    );
    format!("{}\n{}", text::paint(colour, &wrapped(&title, 0)), wrapped(&(sources + &steps + &remote(report)), 0))
}

fn remote(report: &Report) -> String {
    let on_workers = Vec::from_iter(report.steps.iter().filter_map(|step| step.span.worker.as_ref()));
    let mut text = String::new();
    if report.fetched > 0 {
        text += &format!(" {} of those came from the shared cache.", report.fetched);
    }
    if !on_workers.is_empty() {
        let sum = |field: fn(&Worker) -> u64| on_workers.iter().map(|worker| field(worker)).sum::<u64>();
        text += &format!(
            " Workers ran {} in {}, for which {} were sent and {} received.",
            count(on_workers.len(), "step"),
            seconds(sum(|worker| worker.milliseconds)),
            text::size(sum(|worker| worker.sent_bytes)),
            text::size(sum(|worker| worker.received_bytes))
        );
    }
    text
}

fn totals(title: &str, totals: &[Total], whole: u64) -> String {
    let row = |Total { name, milliseconds, steps, served }: &Total| {
        let share = share(*milliseconds, whole);
        Row::plain(vec![name.clone(), seconds(*milliseconds), share, steps.to_string(), served.to_string()])
    };
    let rows: Vec<_> = totals.iter().map(row).collect();
    if rows.is_empty() { String::new() } else { text::table(&[title, "time", "share", "ran", "served"], &rows) }
}

fn sources(sources: &[SourceTimes], most: usize) -> String {
    let row = |SourceTimes { total, outcome, chain_milliseconds, phases }: &SourceTimes| {
        let slowest = phases.iter().max_by_key(|(_, milliseconds)| **milliseconds);
        let slowest = slowest.map(|(name, time)| format!("{name} {}", share(*time, total.milliseconds)));
        let time = seconds(total.milliseconds);
        let chain = seconds(*chain_milliseconds);
        let cells = vec![total.name.clone(), time, chain, slowest.unwrap_or_default(), words(*outcome).into()];
        Row { cells, style: if *outcome == Outcome::Failed { text::RED } else { text::PLAIN } }
    };
    let rows: Vec<_> = sources.iter().take(most).map(row).collect();
    if rows.is_empty() {
        return String::new();
    }
    text::table(&["source", "time", "chain", "slowest phase", "outcome"], &rows) + &rest(sources.len(), most, "\n")
}

fn chain(report: &Report, most: usize) -> String {
    let steps = &report.longest_chain;
    let Some(first) = steps.first() else { return String::new() };
    let length = steps.iter().map(|step| step.length()).sum();
    let title = format!(
        "The longest chain is that of {}: {}, or {} of the build.",
        first.subject,
        seconds(length),
        share(length, report.milliseconds)
    );
    let rows = steps
        .iter()
        .map(|step| Row::plain(vec![step.description.clone(), seconds(step.start), seconds(step.length())]));
    let table = text::table(&["step", "start", "time"], &Vec::from_iter(rows.take(most)));
    format!("{}\n{table}{}", wrapped(&title, 0), rest(steps.len(), most, "\n"))
}

fn fallbacks(report: &Report, most: usize) -> String {
    if report.fallbacks.is_empty() {
        return "Nothing fell back to a slower way.".into();
    }
    let mut text = text::paint(text::YELLOW, "These fell back to a slower way:");
    for fallback in &report.fallbacks {
        let subjects = join(fallback.subjects.iter().take(most), ", ") + &rest(fallback.subjects.len(), most, " ");
        text += &format!("\n  {}\n    {}", wrapped(&fallback.reason, 2), wrapped(&subjects, 4));
    }
    text
}

/// Tells of the items that a list of at most `most` leaves out.
fn rest(count: usize, most: usize, separator: &str) -> String {
    if count > most { format!("{separator}and {} more, which `--all` lists", count - most) } else { String::new() }
}

fn words(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Compiled => "compiled",
        Outcome::PartlyCached => "partly cached",
        Outcome::Cached => "cached",
        Outcome::LeftToCmake => "left to CMake",
        Outcome::Failed => "failed",
        Outcome::Unfinished => "unfinished",
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn share(part: u64, whole: u64) -> String {
    percent(part as f64 / whole.max(1) as f64)
}

fn seconds(milliseconds: u64) -> String {
    format!("{:.1} s", milliseconds as f64 / 1000.0)
}

pub fn rough_duration(milliseconds: u64) -> String {
    match milliseconds / 1000 {
        seconds @ 0..60 => format!("{seconds} s"),
        seconds @ 60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ 3600..172_800 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}
