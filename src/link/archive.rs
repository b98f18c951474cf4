//! Makes static libraries, and reads which symbols they define.

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::exec::{Action, Executor, Tool};
use crate::toolchain::Target;
use std::io::Read;
use std::path::Path;

/// Makes the archive anew each time, so that a removed source leaves nothing behind in it.
pub(crate) fn create(executor: &Executor, target: &Target, objects: &[&Path], output: &Path) -> Result<()> {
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
    files::write(output, executor.run_quick(&action, "could not make the static library")?.bytes("archive")?)
}

/// The symbols that an archive defines, from its index: a count, that many offsets, then the names.
pub(crate) fn symbols(archive: &Path) -> Vec<String> {
    let read = || {
        let (mut file, mut header) = (std::fs::File::open(archive).ok()?, [0; 68]);
        file.read_exact(&mut header).ok()?;
        if !header[8..].starts_with(b"/ ") {
            return None;
        }
        let mut index = Vec::new();
        file.take(std::str::from_utf8(&header[56..66]).ok()?.trim().parse().ok()?).read_to_end(&mut index).ok()?;
        let count = u32::from_be_bytes(*index.first_chunk()?) as usize;
        Some(String::from_utf8_lossy(index.get(4 + 4 * count..)?).split_terminator('\0').map(str::to_owned).collect())
    };
    read().unwrap_or_default()
}
