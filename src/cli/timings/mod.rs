//! `cargo cudagen timings`: reads the journals that builds leave, and never starts a build.

mod estimate;
mod locate;
mod record;
mod report;
mod summary;
mod watch;

pub(super) use locate::{heading_for_compile, journals_of_compile};
pub(super) use locate::{heading_for_exec, heading_for_wrap};

pub(super) use summary::rough_duration;

use crate::cli::page::{self, Template};
use crate::cli::{print_json, print_report, say};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use locate::Search;
use record::Status;
use report::Report;
use serde_json::json;
use std::path::PathBuf;

const PAGE: Template = Template {
    markup: include_str!("../../../templates/report/timings.html"),
    style: include_str!("../../../templates/report/timings.css"),
    script: include_str!("../../../templates/report/timings.js"),
};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Follow the build that is running, or wait for one, and then show its report
    #[arg(long)]
    watch: bool,
    /// List every source, and not just the slowest
    #[arg(long)]
    all: bool,
    /// Also write the report as one web page, with a timeline
    #[arg(long, value_name = "PAGE", num_args = 0..=1, default_missing_value = "cudagen-timings.html")]
    html: Option<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: locate::Filter,
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    if let Some(path) = &arguments.html {
        page::check_path(path, "give the page a name that ends in .html")?;
    }
    let search = Search::new(env, &arguments.filter)?;
    let build = if arguments.watch { watch::follow(env, &search)? } else { search.last_build()? };
    let mut reports = Vec::new();
    for found in &build {
        reports.push(Report::of(&found.read()?, found.profile()));
    }
    if arguments.json {
        print_json(json!({ "packages": reports }))?;
    } else {
        let texts: Vec<_> = reports.iter().map(|report| summary::of(report, arguments.all)).collect();
        print_report(texts.join("\n\n\n"))?;
    }
    if let Some(path) = &arguments.html {
        files::write(&env.absolute(path), PAGE.fill(&json!({ "packages": reports })))?;
        say(format_args!("wrote {}", path.display()));
    }
    match reports.iter().find(|report| matches!(report.status, Status::Failed | Status::Killed)) {
        Some(Report { name, status, .. }) if arguments.watch => {
            let summary = format!("the build of {} {}", name.escape_debug(), status.verb());
            Err(Error::new(ErrorKind::Tool, summary).fix("look at the terminal in which it ran"))
        }
        _ => Ok(()),
    }
}

/// Takes any text through all that is made of a journal.
#[cfg(any(test, fuzzing))]
pub(super) fn parse_everything(text: &str) {
    for running_at in [None, Some(0), Some(u64::MAX)] {
        let Ok(record) = record::Record::parse(text, running_at) else { return };
        let report = Report::of(&record, None);
        assert_eq!(report.stages.iter().map(|stage| stage.milliseconds).sum::<u64>(), report.milliseconds);
        watch::status_line(&record, true);
        summary::of(&report, true);
        PAGE.fill(&json!(report));
    }
}
