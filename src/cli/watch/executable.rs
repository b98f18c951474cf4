//! Has `cargo run` build the program, and say how it would run it.

use crate::cli::{cargo, print};
use crate::script::request;
use cargo_metadata::{Artifact, Message};
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::toolchain::HOST_TRIPLE;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

/// A program that Cargo has built.
pub(super) struct Executable {
    pub path: PathBuf,
    /// The whole environment that Cargo gives it.
    pub variables: BTreeMap<String, String>,
    /// Whether Cargo found it up to date.
    pub was_fresh: bool,
    stamp: String,
}

/// The line that the runner adds to Cargo's own.
#[derive(Serialize, Deserialize)]
struct Invocation {
    program: PathBuf,
    variables: BTreeMap<String, String>,
}

fn variable_of_runner(triple: &str) -> String {
    format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace(['-', '.'], "_"))
}

/// Makes this command the runner of a `cargo run`, so that the program is not started.
pub(super) fn set_runner(cargo_run: &mut Command, target: Option<&str>) {
    // Cargo splits a runner at spaces, which this path to our own program never has.
    let runner = format!("/proc/{}/exe watch --as-runner", std::process::id());
    cargo_run.env(variable_of_runner(target.unwrap_or(HOST_TRIPLE)), &runner);
    // Cargo's own settings may name another target.
    cargo_run.arg(format!("--config=target.'cfg(all())'.runner='{runner}'"));
}

pub(super) fn act_as_runner(env: &Environment, program: &Path) -> Result<()> {
    let is_ours =
        |name: &str| name == request::VARIABLE || name.starts_with("CARGO_TARGET_") && name.ends_with("_RUNNER");
    let variables = env.names().filter(|name| !is_ours(name));
    let variables = variables.filter_map(|name| Some((name.to_owned(), env.raw(name)?.to_str()?.to_owned()))).collect();
    print(serde_json::to_string(&Invocation { program: env.absolute(program), variables }).unwrap_or_default())
}

pub(super) fn artifacts(printed: &str) -> impl Iterator<Item = Artifact> {
    cargo::messages(printed).filter_map(|message| match message {
        Message::CompilerArtifact(artifact) => Some(artifact),
        _ => None,
    })
}

impl Executable {
    /// Reads what that `cargo run` has printed.
    pub fn read(printed: &str) -> Option<Self> {
        let Invocation { program, variables } = serde_json::from_str(printed.lines().last()?).ok()?;
        let was_fresh = artifacts(printed).all(|artifact| artifact.executable.is_none() || artifact.fresh);
        Some(Self { stamp: files::tool_stamp(&program), path: program, variables, was_fresh })
    }

    /// Whether a later build has replaced its file, which may be one in another terminal.
    pub fn is_overwritten(&self) -> bool {
        files::tool_stamp(&self.path) != self.stamp
    }
}
