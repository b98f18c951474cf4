//! Asks nvcc for its [`Script`].

use super::Compilers;
use super::script::{self, Script};
use crate::attempt::{Attempt, declined};
use cudagen_base::shell::Shell;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::Format;
use cudagen_config::toolchain::NVCC;
use cudagen_exec::{Action, Key, Outcome, Tool};
use std::path::Path;

fn list_steps(compilers: &Compilers, action: Action, source: &str) -> Attempt<Script> {
    match compilers.executor.run_unreported(&action.arg(source))? {
        Outcome::Succeeded(listed) => Script::parse(&listed.printed, source, Shell::HOST).map_err(declined),
        // Plain nvcc will say what is wrong with the flags.
        Outcome::Failed(_) => Err(declined("nvcc did not list its steps")),
    }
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
pub(super) fn read(compilers: &Compilers, flags: &Flags, format: Format) -> Attempt<Script> {
    let Compilers { executor, nvcc, .. } = compilers;
    let action = dry_run(nvcc, flags, format);
    // The script repeats nvcc's own path and these variables.
    let ambient = ["PATH", "LD_LIBRARY_PATH"].map(|name| executor.env.raw(name));
    let key = Key::of(&(&action, &nvcc.program, ambient));
    let script = executor.cache.memoize_under(key, || list_steps(compilers, action.clone(), script::SOURCE))?;
    if script.host.is_some() != (format == Format::Object) || script.targets.is_empty() {
        return Err(declined("nvcc's steps are not the usual ones"));
    }
    if !script.release().starts_with("12.") && !script.release().starts_with("13.") {
        return Err(declined("the phases are known only for CUDA 12 and 13"));
    }
    Ok(script)
}

/// Checks that one source gets the commands of `script`, unless the compiler is the real nvcc.
pub(super) fn confirm(
    compilers: &Compilers,
    script: &Script,
    source: &str,
    flags: &Flags,
    format: Format,
) -> Attempt<()> {
    let real = script.variables.get("_HERE_").and_then(|folder| Path::new(folder).join(NVCC).canonicalize().ok());
    if real.is_some() && real == compilers.nvcc.program.canonicalize().ok() {
        return Ok(());
    }
    let own = list_steps(compilers, dry_run(compilers.nvcc, flags, format), source)?;
    if own.targets != script.targets || own.host != script.host {
        return Err(declined("the program in front of nvcc gives it other commands than it gives other sources"));
    }
    Ok(())
}
