//! Runs a project's build tool, and remembers a run that may have left half-written files behind.

use super::reply::Description;
use super::{Project, inputs};
use cudagen_base::error::{ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::process::{self, Finished};
use cudagen_config::toolchain::Version;
use cudagen_exec::room;
use std::path::{Path, PathBuf};

/// The first release of Ninja that can take tokens from a jobserver.
const NINJA_WITH_JOBSERVER: Version = Version::new(1, 13);

impl Project<'_> {
    /// `cmake --build`, to which the targets are still to be added.
    pub fn cmake(&self) -> std::process::Command {
        let mut command = self.nvcc.executor.env.command(&self.program.path);
        command.envs(self.nvcc.host.variables.iter().cloned()).arg("--build").arg(self.build_dir());
        command.args(["--config", self.build_type()]);
        command
    }

    pub fn compile(&self, description: &Description, library: &str) -> Result<()> {
        if description.targets.is_empty() {
            return Ok(());
        }
        let executor = self.nvcc.executor;
        let mut command = self.cmake();
        command.arg("--target").args(description.targets.iter().map(|target| &target.name));
        command.env_remove("CMAKE_BUILD_PARALLEL_LEVEL");
        self.apply_network_settings(&mut command);
        // The tokens are held until the build has ended.
        let mut _tokens = Vec::new();
        let mut reserved = None;
        // A tool that took a token for each command could keep no more workers busy than this machine has cores.
        let may_take_tokens = executor.workers() == 0;
        if let Some(flags) = executor.jobs.flags_for_ninja().filter(|_| may_take_tokens && self.ninja_takes_tokens()) {
            // Ninja ignores a jobserver once it is given a number of jobs.
            command.env("MAKEFLAGS", flags);
        } else if !(may_take_tokens && self.uses_make() && executor.jobs.hand_over(&mut command)) {
            let count;
            (count, _tokens) = executor.jobs.reserve();
            reserved = Some(count);
            command.env_remove("MAKEFLAGS").args(["--parallel", &count.to_string()]);
        }
        let mark = self.running_mark();
        files::write(&mark, "")?;
        let mut finished = self.with_room(|| self.run_build_tool(&mut command, reserved, library))?;
        if self.ended_in_order(&finished) {
            std::fs::remove_file(&mark).map_err(|error| files::failed("remove", &mark, error))?;
        }
        if finished.status.success() {
            return Ok(());
        }
        let fix = self.architecture_fix(description, &finished.output()).filter(|_| !finished.was_killed());
        finished.stdout = without_progress(&finished.stdout);
        let summary = format!("CMake could not build {}", self.settings.targets.join(", "));
        let mut error = finished.into_error(&summary, process::display(&command)).of_kind(ErrorKind::Cmake);
        // An external project is a target that has no artifact.
        if description.targets.iter().any(|target| target.artifacts.is_empty()) {
            error = self.with_offline_advice(error);
        }
        Err(match fix {
            Some(fix) => error.fix(fix),
            None => error,
        })
    }

    pub(crate) fn uses_ninja(&self) -> bool {
        self.build_dir().join("build.ninja").exists()
    }

    fn ninja_takes_tokens(&self) -> bool {
        let version = || Version::parse(&process::capture(self.cmake().args(["--", "--version"])).ok()?.stdout);
        self.uses_ninja() && version().is_some_and(|found| found >= NINJA_WITH_JOBSERVER)
    }

    pub(crate) fn uses_make(&self) -> bool {
        // NMake's file has the same name, and neither its records nor its flags are Make's.
        self.build_dir().join("Makefile").exists() && !self.nvcc.toolchain.target.is_msvc()
    }

    /// Whether the last run of the build tool was cut off. No tool can then tell a half-written file from a whole one.
    pub(crate) fn was_cut_off(&self) -> bool {
        self.running_mark().exists()
    }

    /// Removes what a run that was cut off wrote outside the build tree. Make would take such a file for whole.
    pub(crate) fn remove_unfinished_outputs(&self, description: &Description) -> Result<()> {
        let date = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let Some(started) = date(&self.running_mark()) else { return Ok(()) };
        let names = Vec::from_iter(description.targets.iter().map(|target| target.name.as_str()));
        for output in inputs::made_by_make(&self.build_dir(), &names) {
            if output.is_file() && date(&output).is_some_and(|written| written >= started) {
                std::fs::remove_file(&output).map_err(|error| files::failed("remove", &output, error))?;
            }
        }
        Ok(())
    }

    /// Runs CMake, and fails if a disk that its tools write to filled up. nvcc would leave half a file and succeed.
    pub(crate) fn with_room<T>(&self, run: impl FnOnce() -> Result<T>) -> Result<T> {
        let temporary = self.nvcc.executor.env.unwatched(if cfg!(windows) { "TEMP" } else { "TMPDIR" });
        let temporary = temporary.unwrap_or_else(|| "/tmp".into());
        room::watch(&[&self.folder, temporary.as_ref()], run)
    }

    /// A file that is there from the build tool's start until it has ended in good order.
    fn running_mark(&self) -> PathBuf {
        self.folder.join("running")
    }

    /// Whether the build tool saw each of its commands end, and so removed or noted the outputs of those that failed.
    ///
    /// `cmake --build` hides the signal that killed its tool, and so does Make for the copies of itself that it starts.
    fn ended_in_order(&self, finished: &Finished) -> bool {
        if finished.status.success() {
            true
        } else if self.uses_ninja() {
            finished.output().lines().any(|line| line.starts_with("ninja: build stopped: subcommand failed"))
        } else if self.uses_make() {
            reports_only_exit_codes(&finished.stderr)
        } else {
            finished.status.code().is_some()
        }
    }
}

/// In any language, Make ends a failed recipe's line with the exit code, or else with the name of the signal.
fn reports_only_exit_codes(errors: &str) -> bool {
    let mut failures = errors.lines().filter(|line| line.contains(": *** [")).peekable();
    failures.peek().is_some() && failures.all(|line| line.trim_end().ends_with(|last: char| last.is_ascii_digit()))
}

/// Leaves out the lines that would bury a compiler's error, such as `[ 12%] Building…` and `[3/40] Linking…`.
fn without_progress(output: &str) -> String {
    let is_count =
        |text: &str| text.contains(['%', '/']) && text.chars().all(|c| c.is_ascii_digit() || " %/".contains(c));
    let is_progress = |line: &str| {
        line.strip_prefix('[').and_then(|rest| rest.split_once(']')).is_some_and(|(count, _)| is_count(count))
            || ["Scanning dependencies of", "Consolidate compiler generated"]
                .iter()
                .any(|start| line.starts_with(start))
    };
    output.split_inclusive('\n').filter(|line| !is_progress(line)).collect()
}
