//! `cargo cudagen doctor`

use crate::cli::doctor::{self, Check, Status};
use crate::cli::text::{self, WIDTH, wrapped};
use crate::cli::{ToolkitChoice, print_json, print_report};
use crate::pipeline::Resolver;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::messages::Messages;

const INDENT: usize = 24;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The architectures to try [default: what a build here would use]
    #[arg(long, value_name = "SPEC")]
    arch: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    toolkit: ToolkitChoice,
}

pub(crate) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let overrides = arguments.toolkit.overrides(arguments.arch.as_deref(), "--arch")?;
    // These messages are dropped, since the checks say all that the warnings would.
    let checks = doctor::examine(Resolver::new(env, &Messages::default(), overrides));
    let failed: Vec<_> = checks.iter().filter(|check| check.status == Status::Error).map(|check| check.name).collect();
    if arguments.json {
        print_json(serde_json::json!({ "can_build": failed.is_empty(), "checks": checks }))?;
    } else {
        print_report(checks.iter().map(lines).collect::<Vec<_>>().join("\n"))?;
    }
    if failed.is_empty() {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::Toolchain, format!("a build would fail; see: {}", failed.join(", "))))
    }
}

fn lines(check: &Check) -> String {
    let (word, colour) = match check.status {
        Status::Ok => ("ok", text::GREEN),
        Status::Skipped => ("skipped", text::PLAIN),
        Status::Warning => ("warning", text::YELLOW),
        Status::Error => ("error", text::RED),
    };
    let mut text = format!("{}{:<15}", text::paint(colour, &format!("{word:<9}")), check.name);
    text += &wrapped(&check.summary, INDENT);
    for (label, advice) in
        check.details.iter().map(|detail| ("", detail)).chain(check.fix.iter().map(|fix| ("fix: ", fix)))
    {
        for line in advice.prose.iter().flat_map(|prose| prose.lines()) {
            text += &format!("\n{:INDENT$}{}", "", wrapped(&format!("{label}{line}"), INDENT));
        }
        if let Some(command) = &advice.command {
            let line = format!("{}{command}", if advice.prose.is_some() { "  " } else { label });
            let indent = if INDENT + line.len() > WIDTH { 2 } else { INDENT };
            text += &format!("\n{:indent$}{line}", "");
        }
    }
    text
}
