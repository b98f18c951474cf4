//! The `cargo cudagen` command. Results go to standard output, and all else to standard error.

mod arch;
mod bindings;
mod cache;
mod cargo;
mod cmake;
mod compile;
mod database;
mod devices;
mod doctor;
mod exec;
mod export_tools;
mod fetch;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod inherit;
mod init;
mod inspect;
mod instrument;
mod new;
mod occupancy;
mod page;
mod prebuild;
mod source;
mod text;
mod timings;
mod toolkit;
mod watch;
mod wrap;

use crate::pipeline::Overrides;
use clap::{CommandFactory, Parser, Subcommand};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::messages::{Messages, Warning};
use cudagen_config::arch::{Dialect, Request};
use cudagen_config::toolchain::search::Search;
use cudagen_config::toolchain::{Target, Wanted};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

/// The version of the JSON reports. It is raised only when a field of a report changes its meaning; fields may be added at any time.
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
    /// Check all that a build and a launch need, and say how to fix what is wrong
    Doctor(doctor::command::Arguments),
    /// Show each GPU's properties
    Devices {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the architectures that a build would choose
    Arch(arch::Arguments),
    /// Compile sources, and optionally write their bindings, with no Cargo project
    Compile(compile::Arguments),
    /// Show what a package or a binary holds, which GPUs run it, and what its kernels use
    Inspect(inspect::command::Arguments),
    /// Work out how many blocks of a kernel fit on a multiprocessor, with no GPU
    Occupancy(occupancy::command::Arguments),
    /// Show where the last build's time went, or follow a build that is running
    Timings(timings::Arguments),
    /// Run the program, and give it each edited kernel while it runs
    Watch(watch::Arguments),
    /// Build with line information, and run under compute-sanitizer
    Sanitize(instrument::Sanitize),
    /// Build with line information, and run under Nsight Compute
    Profile(instrument::Profile),
    /// Write bindings to commit, for builds without libclang and docs without CUDA
    Bindings(bindings::Arguments),
    /// Write prebuilt packs, so that the users of a crate compile no CUDA
    Prebuild(prebuild::Arguments),
    /// Copy the workspace's settings into the packages that inherit them, so that those can be published
    Inherit(inherit::Arguments),
    /// Get the git dependencies and the packs of the whole dependency graph into the cache
    Fetch(fetch::Arguments),
    /// Write compile_commands.json, for clangd
    CompileCommands(database::Arguments),
    /// Write a CMake project, or the module for existing ones
    #[command(subcommand)]
    Cmake(cmake::Command),
    /// Run any build, unchanged, so that every nvcc that it starts goes through the cache
    Exec(exec::Arguments),
    /// Print the variables that do the same for a whole shell:
    #[cfg_attr(unix, doc = r#"eval "$(cargo cudagen env)""#)]
    #[cfg_attr(windows, doc = "cargo cudagen env | iex")]
    Env(exec::Settings),
    /// Run one compiler command through the cache, as a launcher for any build system
    Wrap(wrap::Arguments),
    /// Copy the compilers into a folder, for remote workers that are to have them installed
    ExportTools(export_tools::Arguments),
    /// Install, list or remove CUDA toolkits, without root
    #[command(subcommand)]
    Toolkit(toolkit::Command),
    /// Look at or empty the build cache
    #[command(subcommand)]
    Cache(cache::Command),
    /// Print the script that completes `cargo-cudagen` in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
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

    /// One of NVIDIA's programs: the chosen toolkit's own, else that on PATH, else any other toolkit's.
    fn program(&self, env: &Environment, name: &str) -> Result<Option<PathBuf>> {
        let wanted = Wanted { flag: self.toolkit.clone(), ..Wanted::default() };
        let search = Search { env, target: &Target::detect(env), wanted: &wanted, driver: None };
        let chosen = match search.run(&mut Vec::new()) {
            Err(error) if self.toolkit.is_some() => return Err(error),
            found => found.ok(),
        };
        let elsewhere = || search.survey().into_iter().find_map(|candidate| candidate.toolkit.ok()?.tool(name));
        Ok(chosen.and_then(|toolkit| toolkit.tool(name)).or_else(|| env.which(name)).or_else(elsewhere))
    }
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    if let Some((program, rest)) = arguments.split_first()
        && cudagen_base::files::program_name(program.as_ref()) == "nvcc"
    {
        return wrap::run_as_nvcc(rest);
    }
    // Cargo passes the subcommand's own name first.
    if arguments.get(1).is_some_and(|first| first == "cudagen") {
        arguments.remove(1);
    }
    // A compiler's arguments may look like ours, so clap sees none of them.
    if let [_, first, compiler, rest @ ..] = &arguments[..]
        && first == "wrap"
        && !compiler.as_encoded_bytes().starts_with(b"-")
    {
        return wrap::run(compiler, rest);
    }
    #[cfg(feature = "remote")]
    if let [_, first, role] = &arguments[..]
        && first == cudagen_exec::remote::protocol::SUBCOMMAND
    {
        let ran =
            Environment::from_process().is_ok_and(|env| cudagen_remote::run(&env, &role.to_string_lossy()).is_ok());
        return if ran { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    }
    let command = Arguments::parse_from(arguments).command;
    let result = Environment::from_process().and_then(|env| {
        let messages = Messages::new(&env).showing_progress(io::stderr().is_terminal());
        let result = run(&env, &messages, command);
        for Warning { text, is_diagnostic } in messages.take().warnings {
            say(format_args!("{}{}", if is_diagnostic { "" } else { "warning: " }, text.trim_end()));
        }
        result
    });
    result.unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}

fn run(env: &Environment, messages: &Messages, command: Command) -> Result<ExitCode> {
    match command {
        Command::Sanitize(arguments) => return instrument::sanitize(env, &arguments),
        Command::Profile(arguments) => return instrument::profile(env, &arguments),
        Command::Wrap(arguments) => return Ok(arguments.run()),
        Command::Exec(arguments) => return exec::run(env, messages, &arguments),
        Command::Env(settings) => return exec::print_variables(env, messages, &settings),
        Command::New(arguments) => new::run(env, &arguments),
        Command::Init(arguments) => init::run(env, &arguments),
        Command::Doctor(arguments) => doctor::command::run(env, &arguments),
        Command::Devices { json } => devices::run(env, json),
        Command::Arch(arguments) => arch::run(env, messages, &arguments),
        Command::Compile(arguments) => compile::run(env, messages, &arguments),
        Command::Inspect(arguments) => inspect::command::run(env, &arguments),
        Command::Occupancy(arguments) => occupancy::command::run(env, &arguments),
        Command::Timings(arguments) => timings::run(env, &arguments),
        Command::Watch(arguments) => watch::run(env, &arguments),
        Command::Bindings(arguments) => bindings::run(env, &arguments),
        Command::Prebuild(arguments) => prebuild::run(env, &arguments),
        Command::Inherit(arguments) => inherit::run(env, &arguments),
        Command::Fetch(arguments) => fetch::run(env, &arguments),
        Command::CompileCommands(arguments) => database::run(env, &arguments),
        Command::Cmake(command) => cmake::run(env, messages, &command),
        Command::ExportTools(arguments) => export_tools::run(env, messages, &arguments),
        Command::Cache(command) => cache::run(env, &command),
        Command::Toolkit(command) => toolkit::run(env, &command),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "cargo-cudagen", &mut script);
            // For bash, clap spells a program's hyphen in two ways, and then completes nothing after a subcommand.
            print(cudagen_base::files::text(script).replace("cargo__subcmd__cudagen", "cargo__cudagen"))
        }
    }
    .map(|()| ExitCode::SUCCESS)
}

/// A line is written in one piece, so that no output of a running program lands inside it.
fn say(text: impl Display) {
    let _ = io::stderr().write_all(format!("{text}\n").as_bytes());
}

fn print(text: impl Display) -> Result<()> {
    print_to(&mut io::stdout(), &text)
}

/// Prints text with colours, which only a terminal gets.
fn print_report(text: impl Display) -> Result<()> {
    print_to(&mut anstream::stdout(), &text)
}

/// A reader that has seen enough and closed the pipe is no failure.
fn print_to(output: &mut dyn Write, text: &dyn Display) -> Result<()> {
    match writeln!(output, "{text}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorKind::Io, format!("could not print the result: {error}")))
        }
        _ => Ok(()),
    }
}

fn print_json(mut report: serde_json::Value) -> Result<()> {
    report["version"] = JSON_VERSION.into();
    print(format_args!("{report:#}"))
}
