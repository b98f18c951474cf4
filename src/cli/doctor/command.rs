//! `cargo cudagen doctor`

use crate::base::environment::Environment;
use crate::base::error::{Error, Result};
use crate::base::messages::Messages;
use crate::cli::doctor::{self, Check, Status};
use crate::cli::text::{Colour, Painter, wrapped};
use crate::cli::{ToolkitChoice, print, print_json};
use crate::pipeline::session::Setting;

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
    // A report of its own, since the checks say all that its warnings would.
    let checks = doctor::examine(&Setting {
        env,
        report: &Messages::default(),
        overrides: &overrides,
        root: env.current_dir().to_owned(),
    });
    let failed: Vec<_> = checks.iter().filter(|check| check.status == Status::Error).map(|check| check.name).collect();
    if arguments.json {
        print_json(serde_json::json!({ "can_build": failed.is_empty(), "checks": checks }))?;
    } else {
        print(checks.iter().map(|check| lines(Painter::for_output(env), check)).collect::<Vec<_>>().join("\n"))?;
    }
    if failed.is_empty() { Ok(()) } else { Err(Error::new(format!("a build would fail; see: {}", failed.join(", ")))) }
}

fn lines(painter: Painter, check: &Check) -> String {
    let (word, colour) = match check.status {
        Status::Ok => ("ok", Some(Colour::Green)),
        Status::Skipped => ("skipped", None),
        Status::Warning => ("warning", Some(Colour::Yellow)),
        Status::Error => ("error", Some(Colour::Red)),
    };
    let mut text = format!("{}{:<15}", painter.paint(colour, &format!("{word:<9}")), check.name);
    let fix = check.fix.iter().map(|fix| format!("fix: {fix}"));
    for (index, line) in [check.summary.clone()]
        .iter()
        .chain(&check.details)
        .cloned()
        .chain(fix)
        .collect::<Vec<_>>()
        .join("\n")
        .lines()
        .enumerate()
    {
        // A command stays on one line, so that it can be pasted.
        let command = line.trim_start().trim_start_matches("fix: ");
        let is_command = ["export ", "cargo ", "conda ", "command: "].iter().any(|start| command.starts_with(start));
        let indent = if is_command && INDENT + line.len() > crate::cli::text::WIDTH { 2 } else { INDENT };
        text += &if index == 0 { String::new() } else { format!("\n{:indent$}", "") };
        text += &if is_command { line.to_owned() } else { wrapped(line, INDENT) };
    }
    text
}
