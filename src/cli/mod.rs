//! The `cargo cudagen` command. Results go to standard output, and all else to standard error.

mod arch;
mod cache;
mod cmake;
mod compile;
mod init;
mod new;
mod source;
mod toolkit;

use crate::arch::{Dialect, Request};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::report::Report;
use crate::session::Overrides;
use clap::{Parser, Subcommand};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// Raised only when a field of a report changes its meaning; fields may be added at any time.
const JSON_VERSION: u32 = 1;

/// Builds CUDA code for Rust, with typed bindings
#[derive(Parser)]
#[command(name = "cargo-cudagen", bin_name = "cargo cudagen", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Create a project that builds and runs as written
    New(new::Arguments),
    /// Add CUDA to the package in this folder
    Init(init::Arguments),
    /// Print the architectures that a build would choose
    Arch(arch::Arguments),
    /// Compile sources, and optionally write their bindings, with no Cargo project
    Compile(compile::Arguments),
    /// Write a CMake project, or the module for existing ones
    #[command(subcommand)]
    Cmake(cmake::Command),
    /// Install, list or remove CUDA toolkits, without root
    #[command(subcommand)]
    Toolkit(toolkit::Command),
    /// Look at or empty the build cache
    #[command(subcommand)]
    Cache(cache::Command),
}

#[derive(clap::Args)]
struct ToolkitChoice {
    /// The toolkit's folder or its nvcc, or the version of one that `toolkit install` placed
    #[arg(long, value_name = "PATH")]
    toolkit: Option<PathBuf>,
}

impl ToolkitChoice {
    fn overrides(&self, arch: Option<&str>, origin: &str) -> Result<Overrides> {
        let arch = arch.map(|text| Request::parse(text, Dialect::Cudagen, origin)).transpose()?;
        Ok(Overrides { toolkit: self.toolkit.clone(), arch, jobs: None })
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args_os().collect();
    // Cargo passes the subcommand's own name first.
    if words.get(1).is_some_and(|word| word == "cudagen") {
        words.remove(1);
    }
    let (command, report) =
        (Arguments::parse_from(words).command, Report::showing_progress(io::stderr().is_terminal()));
    let result = Environment::from_process().and_then(|env| match command {
        Command::New(arguments) => new::run(&env, &arguments),
        Command::Init(arguments) => init::run(&env, &arguments),
        Command::Arch(arguments) => arch::run(&env, &report, &arguments),
        Command::Compile(arguments) => compile::run(&env, &report, &arguments),
        Command::Cmake(command) => cmake::run(&env, &report, &command),
        Command::Cache(command) => cache::run(&env, &command),
        Command::Toolkit(command) => toolkit::run(&env, &command),
    });
    for warning in report.into_findings().warnings {
        // A compiler's own words already say what they are, and where.
        let label = if warning.contains("warning") { "" } else { "warning: " };
        say(format_args!("{label}{}", warning.trim_end()));
    }
    result.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}

fn say(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

/// A reader that has seen enough and closed the pipe is no failure.
fn print(text: impl Display) -> Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("could not print the result: {error}")))
        }
        _ => Ok(()),
    }
}

fn print_json(mut report: serde_json::Value) -> Result<()> {
    report["version"] = JSON_VERSION.into();
    print(format_args!("{report:#}"))
}
