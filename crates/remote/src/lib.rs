//! The helper that talks to shared caches and executors for a build. It is never part of a build script.
//!
//! `serve` answers the build's requests. A shared `cache` has Bazel's layout in any store: in `objects`, or behind
//! `grpc`, which also has the client for execution.

mod blob;
mod cache;
mod fault;
mod grpc;
mod objects;
mod serve;
mod settings;

use cudagen_base::environment::Environment;
use cudagen_exec::remote::protocol::{GREETING, Role};
use settings::Settings;
use std::io::{self, Write};

/// Acts as the helper for the role of this name. With any other name, it only checks the settings.
pub fn run(env: &Environment, role: &str) -> io::Result<()> {
    let mut output = io::stdout();
    output.write_all(GREETING.as_bytes())?;
    output.flush()?;
    let settings = Settings::read(env);
    match (Role::ALL.into_iter().find(|known| known.name() == role), settings) {
        (Some(role), settings) => serve::run(role, settings),
        (None, Ok(_)) => Ok(()),
        (None, Err(error)) => {
            let (_, _, fix) = error.parts();
            writeln!(output, "{}\n{}", error.summary(), fix.unwrap_or_default())
        }
    }
}
