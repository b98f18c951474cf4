//! `cargo cudagen sanitize` and `profile`: `cargo run` or `cargo test` under one of NVIDIA's tools.

use super::{ToolkitChoice, cargo};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::process;
use cudagen_config::toolchain::Target;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{ExitCode, Stdio};

#[derive(clap::Args)]
pub(super) struct Sanitize {
    /// What to look for
    #[arg(long, default_value = "memcheck", value_parser = ["memcheck", "racecheck", "initcheck", "synccheck"])]
    tool: String,
    #[command(flatten)]
    run: Run,
}

#[derive(clap::Args)]
pub(super) struct Profile {
    /// Which of Nsight Compute's sets of measurements to take, such as `full`
    #[arg(long, value_name = "NAME")]
    set: Option<String>,
    /// Only the kernels whose name matches this regular expression
    #[arg(short, long, value_name = "REGEX")]
    kernel: Option<String>,
    /// Write a report for Nsight Compute's window in place of text
    #[arg(short, long, value_name = "FILE")]
    output: Option<String>,
    #[command(flatten)]
    run: Run,
}

#[derive(clap::Args)]
struct Run {
    /// One more argument for the tool itself
    #[arg(long, value_name = "ARGUMENT", allow_hyphen_values = true)]
    with: Vec<String>,
    /// Run this finished program, with no Cargo
    #[arg(long, value_name = "PATH", conflicts_with_all = ["bin", "example", "test", "Options"])]
    program: Option<PathBuf>,
    #[command(flatten)]
    toolkit: ToolkitChoice,
    #[command(flatten)]
    cargo: cargo::Options,
    /// The binary to run
    #[arg(long, value_name = "NAME")]
    bin: Option<String>,
    /// The example to run
    #[arg(long, value_name = "NAME")]
    example: Option<String>,
    /// Run the tests, or only the test target of this name
    #[arg(long, value_name = "NAME", num_args = 0..=1, conflicts_with_all = ["bin", "example"])]
    test: Option<Option<String>>,
    /// The program's own arguments
    #[arg(last = true, value_name = "ARGUMENTS", help_heading = None)]
    arguments: Vec<OsString>,
}

pub(super) fn sanitize(env: &Environment, arguments: &Sanitize) -> Result<ExitCode> {
    // Otherwise a program that has errors still ends with its own status.
    let mut words = Vec::from(["--tool", &arguments.tool, "--error-exitcode", "1"].map(str::to_owned));
    // Some of a package's test programs may never use the GPU.
    words.extend(arguments.run.test.is_some().then(|| "--require-cuda-init=no".to_owned()));
    arguments.run.under(env, "compute-sanitizer", "cuda-sanitizer-api", words)
}

pub(super) fn profile(env: &Environment, Profile { set, kernel, output, run }: &Profile) -> Result<ExitCode> {
    let mut words = Vec::from_iter(set.iter().map(|name| format!("--set={name}")));
    words.extend(kernel.iter().map(|pattern| format!("--kernel-name=regex:{pattern}")));
    words.extend(output.iter().flat_map(|file| [format!("--export={file}"), "--import-source=yes".into()]));
    run.under(env, "ncu", "nsight-compute", words)
}

impl Run {
    fn under(&self, env: &Environment, tool: &str, package: &str, mut words: Vec<String>) -> Result<ExitCode> {
        let path = self.toolkit.program(env, tool)?.ok_or_else(|| {
            Error::new(ErrorKind::Tool, format!("{tool} is neither in a toolkit nor on PATH"))
                .fix(format!("install it with NVIDIA's installer, or with `conda install -c conda-forge {package}`"))
        })?;
        words.extend_from_slice(&self.with);
        let mut command = match &self.program {
            Some(program) => {
                let mut command = env.command(path);
                command.args(words).arg(env.absolute(program));
                command
            }
            None => {
                let mut command = self.cargo.command(
                    env,
                    if self.test.is_some() { "test" } else { "run" },
                    &self.cargo.manifest(env)?,
                )?;
                if let Some(name) = &self.test {
                    command.arg(name.as_ref().map_or("--tests".into(), |name| format!("--test={name}")));
                }
                let triple = self.cargo.target.clone().unwrap_or_else(|| Target::detect(env).triple);
                let runner = toml_edit::Array::from_iter(std::iter::once(path.display().to_string()).chain(words));
                command.arg(format!("--config=target.{}.runner={runner}", toml_edit::Key::new(triple)));
                command.args(self.bin.iter().map(|name| format!("--bin={name}")));
                command.args(self.example.iter().map(|name| format!("--example={name}")));
                command.env("CUDAGEN_DEBUG", env.unwatched("CUDAGEN_DEBUG").unwrap_or_else(|| "lineinfo".into()));
                command.envs(self.toolkit.toolkit.iter().map(|path| {
                    ("CUDAGEN_TOOLKIT", Some(env.absolute(path)).filter(|path| path.exists()).unwrap_or(path.clone()))
                }));
                command.arg("--");
                command
            }
        };
        let status = command.args(&self.arguments).stdin(Stdio::inherit()).status();
        let code = status.map_err(|error| process::not_started(&command, error))?.code();
        Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }
}
