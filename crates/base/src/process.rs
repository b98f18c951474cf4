//! Runs a program and captures its output.

use crate::error::{Error, ErrorKind, Result};
use crate::shell::Shell;
use std::process::{Command, ExitStatus};

const KILLED: &str = "it was killed, most likely for lack of memory: free some, or split the source";

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// Everything that the tool printed.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// Whether the tool, or a child that it reports on, got SIGKILL, as when memory runs out. Windows kills nothing, and
    /// lets an allocation fail.
    pub fn was_killed(&self) -> bool {
        #[cfg(unix)]
        if std::os::unix::process::ExitStatusExt::signal(&self.status) == Some(9) {
            return true;
        }
        #[cfg(windows)]
        if !self.status.success() {
            const STATUS_NO_MEMORY: u32 = 0xC000_0017;
            let reported = ["error: out of memory", "ERROR: out of memory", "Memory allocation failure", "error C1060"];
            let says_so = |line: &str| !line.starts_with(' ') && reported.iter().any(|text| line.contains(text));
            return self.status.code() == Some(STATUS_NO_MEMORY as i32) || self.output().lines().any(says_so);
        }
        let reported = ["died due to signal 9", "Killed signal terminated program"];
        self.status.code() == Some(137) || reported.iter().any(|text| self.stderr.contains(text))
    }

    pub fn into_error(self, summary: &str, command_line: String) -> Error {
        let error = Error::new(ErrorKind::Tool, format!("{summary} ({})", self.status))
            .detail(shortened(&self.output()))
            .command(command_line);
        if self.was_killed() {
            return error.fix(KILLED).of_kind(ErrorKind::OutOfMemory);
        }
        error
    }
}

/// Runs to the end. Only a tool that cannot start is an error.
pub fn capture(command: &mut Command) -> Result<Finished> {
    let output = command.output().map_err(|error| not_started(command, error))?;
    let stdout = crate::files::text(output.stdout);
    let stderr = crate::files::text(output.stderr);
    Ok(Finished { status: output.status, stdout, stderr })
}

pub fn not_started(command: &Command, error: std::io::Error) -> Error {
    Error::new(ErrorKind::Tool, format!("could not start {}: {error}", command.get_program().display()))
        .command(display(command))
        .fix("check that the program is installed and executable")
        .caused_by(error)
}

/// Runs to the end; a failure becomes an error that opens with `summary`.
pub fn succeed(command: &mut Command, summary: &str) -> Result<Finished> {
    let finished = capture(command)?;
    if finished.status.success() { Ok(finished) } else { Err(finished.into_error(summary, display(command))) }
}

/// The command as it can be pasted into a shell.
pub fn display(command: &Command) -> String {
    let words = std::iter::once(command.get_program()).chain(command.get_args());
    crate::text::join(words.map(|word| Shell::HOST.quote(&word.to_string_lossy())), " ")
}

/// The command that installs `cargo cudagen` with a feature, from the same place as this copy of cudagen.
pub fn install_command(feature: &str) -> String {
    let own = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    let source = match own.ancestors().nth(2).filter(|_| own.ends_with("crates/base")) {
        Some(checkout) => format!("--path {}", Shell::HOST.quote(&checkout.to_string_lossy())),
        None => format!("cudagen@{}", env!("CARGO_PKG_VERSION")),
    };
    format!("cargo install {source} --features {feature}")
}

/// Keeps both ends of very long output: the first error is at one and the verdict at the other.
fn shortened(output: &str) -> String {
    const KEPT: usize = 300;
    let lines: Vec<_> = output.lines().collect();
    if lines.len() <= 2 * KEPT {
        return output.to_owned();
    }
    let start = lines[..KEPT].join("\n");
    let end = lines[lines.len() - KEPT..].join("\n");
    format!("{start}\n... {} lines left out ...\n{end}", lines.len() - 2 * KEPT)
}
