//! Asks nvcc for its [`Script`].

use super::script::{self, Script};
use super::{Job, declined};
use crate::base::error::Result;
use crate::config::flags::{Flags, Opt};
use crate::exec::{Action, Executor, Tool};
use crate::plan::Format;
use std::path::Path;

fn list_steps(executor: &Executor, action: Action, source: &str) -> Result<String> {
    let listed = executor.run_quick(&action.arg(source), "nvcc did not list its steps");
    listed.map(|outputs| outputs.printed).map_err(|error| declined(error.summary()))
}

fn dry_run<'a>(nvcc: &'a Tool, flags: &Flags, format: Format) -> Action<'a> {
    // The phases have threads of their own, and print the script themselves.
    let kept = flags.iter().filter(|flag| !matches!(flag.option, Opt::Threads | Opt::Jobserver | Opt::Verbose));
    Action::new(nvcc)
        .args(kept.flat_map(|flag| &flag.arguments))
        .arg(if format == Format::Object { "-c" } else { "-fatbin" })
        .args(["--dryrun", "--keep", "--keep-dir", script::FOLDER, "-o", script::OUTPUT])
}

/// The script for any source with these flags.
pub(super) fn read(executor: &Executor, nvcc: &Tool, flags: &Flags, format: Format) -> Result<Script> {
    let action = dry_run(nvcc, flags, format);
    // The script repeats nvcc's own path and these variables.
    let ambient = ["PATH", "LD_LIBRARY_PATH"].map(|name| executor.env.raw(name));
    let script: Result<Script, String> = executor.cache.memoize(&(&action, &nvcc.program, ambient), || {
        Ok(Script::parse(&list_steps(executor, action.clone(), script::SOURCE)?, script::SOURCE))
    })?;
    let script = script.map_err(declined)?;
    if script.host.is_some() != (format == Format::Object) {
        return Err(declined("nvcc's steps are not the usual ones"));
    }
    Ok(script)
}

impl Job<'_> {
    /// A program that stands in front of the real nvcc could treat this source in a way of its own, so it is asked.
    pub(super) fn confirm_script(&self) -> Result<()> {
        let real =
            self.script.variables.get("_HERE_").and_then(|folder| Path::new(folder).join("nvcc").canonicalize().ok());
        if real.is_some() && real == self.nvcc.program.canonicalize().ok() {
            return Ok(());
        }
        let listed = list_steps(self.executor, dry_run(self.nvcc, self.flags, self.format), self.source)?;
        let own = Script::parse(&listed, self.source).map_err(declined)?;
        match (&own.targets, &own.host) == (&self.script.targets, &self.script.host) {
            true => Ok(()),
            false => Err(declined("the program in front of nvcc gives it other commands than it gives other sources")),
        }
    }
}
