//! Makes a static library with the target's archiver.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_config::toolchain::Target;
use cudagen_exec::{Action, Executor, Tool};
use std::io;
use std::path::Path;

/// Makes the archive anew each time, so that a removed source leaves nothing behind in it.
pub fn create(executor: &Executor, target: &Target, objects: &[&Path], output: &Path) -> Result<()> {
    // The `cc` crate reads these itself. Reading them here has Cargo watch them.
    target.variable(executor.env, "AR");
    let archiver = target.cc().try_get_archiver().map_err(|error| {
        Error::new(ErrorKind::Tool, format!("found no archiver for {}: {error}", target.triple))
            .fix("install binutils, or name one in AR")
            .caused_by(error)
    })?;
    let tool = Tool::simple(archiver.get_program());
    let action = Action::new(&tool).args(archiver.get_args().map(|argument| argument.to_string_lossy()));
    let action = if target.is_msvc() {
        action.arg("-nologo").scratch_arg("-out:", "archive")
    } else {
        action.output("crsD", "archive")
    };
    let action = action.args(objects.iter().map(|path| path.to_string_lossy()));
    let made = executor.run_quick(&action, "could not make the static library")?;
    files::write_with(output, |file| io::copy(&mut std::fs::File::open(made.scratch.path("archive"))?, file).map(drop))
}
