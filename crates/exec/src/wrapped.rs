//! Runs actions through `CUDAGEN_WRAPPER`, a launcher such as sccache, and carries on without it where it fails.

use super::executor::USUAL_PEAK;
use super::{Action, Executor, Outputs, Step, scratch};
use cudagen_base::error::Result;
use cudagen_base::{locked, process};

impl Executor<'_> {
    pub fn has_wrapper(&self) -> bool {
        !self.wrapper.command.is_empty()
    }

    /// The wrapper's command for a build tool to call. Returns `None` if there is none, or it is not installed.
    pub fn wrapper_for_build_tool(&self) -> Option<Vec<String>> {
        let (name, arguments) = self.wrapper.command.split_first()?;
        let Some(program) = self.env.which(name) else {
            self.messages.warn(format!("CUDAGEN_WRAPPER={name} was not found, so the compilers run without it"));
            return None;
        };
        Some([&[program.to_string_lossy().into_owned()], arguments].concat())
    }

    /// Starts sccache's server, which is meant to outlive the build, before a process of our group can do so.
    pub fn start_wrapper(&self) {
        if let Some((name, arguments)) = self.wrapper.command.split_first().filter(|(name, _)| name.contains("sccache"))
        {
            // This fails where the server runs already.
            let _ = process::capture(self.env.command(name).args(arguments).arg("--start-server"));
        }
    }

    /// Runs an action through `CUDAGEN_WRAPPER`. Returns `None` if there is none, or it failed or left out `needed`.
    pub fn run_wrapped(&self, action: &Action, step: &Step, needed: &str) -> Result<Option<Outputs>> {
        let Some(name) = self.wrapper.command.first() else { return Ok(None) };
        let scratch = self.scratch()?;
        let mut command = action.prepare(self.env, &scratch, &self.wrapper.command)?;
        let finished = scratch::checked(&scratch.path(""), &|name| action.has_input(name), || {
            if !name.contains("sccache") {
                return self.run_measured(&mut command, step);
            }
            // sccache starts a server that is meant to outlive the build, and so must stay out of our process group.
            let _share = self.memory.take(USUAL_PEAK);
            let mut span = self.journal.step(step);
            let result = process::capture(&mut command);
            span.has_failed = !result.as_ref().is_ok_and(|finished| finished.status.success());
            result
        });
        let reason = match finished {
            Ok(finished) if finished.status.success() && scratch.path(needed).is_file() => {
                self.messages.explain(&step.subject, format_args!("compiled through {name}"));
                return Ok(Some(Outputs { printed: finished.output(), scratch }));
            }
            Ok(finished) => {
                finished.output().lines().next_back().map_or_else(|| finished.status.to_string(), str::to_owned)
            }
            Err(error) => error.summary().to_owned(),
        };
        let failure =
            format!("{}: CUDAGEN_WRAPPER={name} failed ({reason}), so the compiler ran without it", step.subject);
        locked(&self.wrapper.failures).push(failure);
        Ok(None)
    }

    /// Call this only once the sources have compiled. Until then, the wrapper's failures may be the sources' fault.
    pub fn warn_of_wrapper_failures(&self) {
        self.messages.warn_all(std::mem::take(&mut *locked(&self.wrapper.failures)));
    }
}
