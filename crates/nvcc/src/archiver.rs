//! Makes a static library with the target's archiver.

use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::shell::Shell;
use cudagen_base::text::join;
use cudagen_config::toolchain::Target;
use cudagen_exec::{Action, Executor, Tool, spelling};
use std::io;
use std::path::Path;

const ARCHIVE: &str = "archive.a";

/// Makes the archive anew each time, so that a removed source leaves nothing behind in it.
pub fn create(executor: &Executor, target: &Target, objects: &[&Path], output: &Path) -> Result<()> {
    let archiver = target.archiver(executor.env)?;
    let variables = archiver.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
    let tool = Tool { variables, ..Tool::simple(archiver.get_program()) };
    let action = Action::new(&tool).args(archiver.get_args().map(|argument| argument.to_string_lossy()));
    let action = if target.is_msvc() {
        let action = action.arg("-nologo").scratch_arg("-out:", ARCHIVE);
        action.unlisted_input("objects.txt", response_file(objects)).scratch_arg("@", "objects.txt")
    } else {
        action.output("crsD", ARCHIVE).args(objects.iter().map(|path| path.to_string_lossy()))
    };
    let made = executor.run_quick(&action, "could not make the static library")?;
    files::write_with(output, |file| io::copy(&mut std::fs::File::open(made.scratch.path(ARCHIVE))?, file).map(drop))
}

/// A command line on Windows holds only some hundred paths. Microsoft's tools read UTF-16 whatever the code page is.
fn response_file(objects: &[&Path]) -> Vec<u8> {
    let lines = objects.iter().map(|path| Shell::Windows.quote(&spelling::of_path(path).to_string_lossy()));
    format!("\u{feff}{}", join(lines, "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}
