//! `cargo cudagen compile-commands`

use super::{cargo, say};
use crate::pipeline::Mode;
use crate::pipeline::database::FILE;
use crate::script::request::Topic;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use serde_json::Value;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// Where to write it [default: compile_commands.json beside Cargo.toml]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    cargo: cargo::Options,
}

fn entries(path: &Path) -> Result<Vec<Value>> {
    serde_json::from_slice(&files::read(path)?).map_err(|error| {
        Error::new(ErrorKind::Config, format!("{} is not a compile database: {error}", path.display()))
            .fix("remove it, or choose another `--output`")
    })
}

pub(super) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let manifest = arguments.cargo.manifest(env)?;
    let output = arguments.output.as_ref().map_or(manifest.with_file_name(FILE), |path| env.absolute(path));
    let mut kept = if output.exists() { entries(&output)? } else { Vec::new() };
    let outcome = arguments.cargo.send(env, &manifest, Mode::Database)?;
    let paths =
        outcome.request.answers(Topic::Database).into_iter().flat_map(|(_, paths)| paths).filter(|path| path.exists());
    let new = Error::gather(paths.map(|path| entries(&path)))?.concat();
    if new.is_empty() {
        return Err(outcome.failure.unwrap_or(
            Error::new(ErrorKind::Config, "every module is left out").fix("turn on their features with `--features`"),
        ));
    }
    // Other tools' entries stay.
    kept.retain(|old| new.iter().all(|entry| entry["file"] != old["file"]));
    say(format_args!("wrote {} (sources: {})", output.display(), new.len()));
    files::write(&output, format!("{:#}\n", Value::from([kept, new].concat())))
}
