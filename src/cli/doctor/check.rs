//! The result of one of the doctor's checks. The field names are those of the JSON report.

use cudagen_base::error::Error;
use serde::Serialize;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    Ok,
    Skipped,
    /// Builds work, but something else will not: running the result here, or other kinds of module.
    Warning,
    /// A build would fail.
    Error,
}

#[derive(Serialize)]
pub(super) struct Check {
    pub name: &'static str,
    pub status: Status,
    pub summary: String,
    pub details: Vec<Advice>,
    pub fix: Option<Advice>,
}

/// Prose, a command, or prose that introduces a command. Only the prose may be wrapped, so the command can be pasted.
#[derive(Clone, Serialize)]
#[serde(into = "String")]
pub(super) struct Advice {
    pub prose: Option<String>,
    pub command: Option<String>,
}

impl Advice {
    pub fn command(command: impl Into<String>) -> Self {
        Self { prose: None, command: Some(command.into()) }
    }

    pub fn introduced_by(self, prose: String) -> Self {
        Self { prose: Some(prose), ..self }
    }
}

impl From<String> for Advice {
    fn from(prose: String) -> Self {
        Self { prose: Some(prose), command: None }
    }
}

impl From<&str> for Advice {
    fn from(prose: &str) -> Self {
        prose.to_owned().into()
    }
}

impl From<Advice> for String {
    fn from(advice: Advice) -> Self {
        cudagen_base::text::join(advice.prose.iter().chain(&advice.command), "\n  ")
    }
}

impl Check {
    pub fn new(name: &'static str, status: Status, summary: impl Into<String>) -> Self {
        Self { name, status, summary: summary.into(), details: Vec::new(), fix: None }
    }

    pub fn ok(name: &'static str, summary: impl Into<String>) -> Self {
        Self::new(name, Status::Ok, summary)
    }

    pub fn problem(name: &'static str, status: Status, error: &Error) -> Self {
        let (details, command, fix) = error.parts();
        let lines = details.iter().flat_map(|block| block.lines()).map(Advice::from);
        let details = lines.chain(command.map(|command| Advice::command(format!("command: {command}")))).collect();
        Self { details, fix: fix.map(Advice::from), ..Self::new(name, status, error.summary()) }
    }

    pub fn detail(mut self, detail: impl Into<Advice>) -> Self {
        self.details.push(detail.into());
        self
    }

    pub fn fix(self, fix: impl Into<Advice>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    pub fn fix_by_running(self, command: impl Into<String>) -> Self {
        self.fix(Advice::command(command))
    }
}
