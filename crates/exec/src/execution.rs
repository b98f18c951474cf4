//! Gets a pure action's result from the nearest place that has it: this machine's cache, the shared one, or a tool.

use super::action_cache::ActionCache;
use super::remote::{Delegated, Entry};
use super::{ActionResult, Digest, Executor, Failure, Key, Outcome, PureAction, Step, scratch, spelling};
use cudagen_base::codec::Bytes;
use cudagen_base::error::Result;
use cudagen_base::process::{self, Finished};

/// A step that takes fewer milliseconds is done before a server would have answered.
const LEAST_FOR_LOOKUP: u64 = 20;

impl Executor<'_> {
    pub fn execute(&self, action: &PureAction, step: &Step) -> Result<Outcome<ActionResult>> {
        let digests = action.digests();
        let turn = self.cache.turn_for(Key::of(&digests.of_any_locale));
        let _turn = cudagen_base::locked(&turn);
        if let Some(result) = self.look_up_any(action, step) {
            return Ok(outcome(result, action));
        }
        let delegated = if self.is_for_worker(step) { self.delegate(action, step)? } else { Delegated::Kept };
        let result = match delegated {
            Delegated::Done(result) => result,
            Delegated::Refused(_) | Delegated::Kept => match self.run_here(action, step)? {
                Outcome::Succeeded(result) => {
                    if let (Delegated::Refused(refusal), 0) = (delegated, result.status) {
                        self.blame_worker(refusal, step);
                    }
                    result
                }
                failed @ Outcome::Failed(_) => return Ok(failed),
            },
        };
        let digest = if result.printed.is_empty() { digests.of_any_locale } else { digests.of_own_locale };
        self.actions.put(digest, &result);
        if let Some(remote) = &self.remote {
            remote.count_miss(ActionCache::key(digest));
        }
        self.share(digest, &result);
        Ok(outcome(result, action))
    }

    /// The result of a pure action that has succeeded before.
    pub fn look_up(&self, action: &PureAction, step: &Step) -> Option<ActionResult> {
        self.look_up_any(action, step).filter(|result| result.status == 0)
    }

    fn look_up_any(&self, action: &PureAction, step: &Step) -> Option<ActionResult> {
        let digests = action.digests();
        let candidates = [digests.of_any_locale, digests.of_own_locale];
        let fits = |digest: Digest, result: &ActionResult| {
            let is_whole = if result.status == 0 { action.has_outputs(&result.files) } else { action.keeps_failure };
            is_whole && (result.printed.is_empty() || digest == digests.of_own_locale)
        };
        let here = |digest| Some((digest, self.actions.get(digest).filter(|result| fits(digest, result))?));
        let shared = |digest| {
            let remote = self.remote.as_ref().filter(|_| step.guess >= LEAST_FOR_LOOKUP)?;
            remote.fetch(self, ActionCache::key(digest), &step.subject).then(|| here(digest))?
        };
        let (digest, result) =
            candidates.into_iter().find_map(here).or_else(|| candidates.into_iter().find_map(shared))?;
        self.served(step);
        if self.remote.as_ref().is_some_and(|remote| remote.has_fetched(ActionCache::key(digest))) {
            self.journal.fetched(step);
            self.messages.explain(&step.subject, format_args!("{}: from the shared cache", step.description));
        }
        self.share(digest, &result);
        Some(result)
    }

    fn share(&self, action: Digest, result: &ActionResult) {
        if let Some(remote) = &self.remote {
            remote.store(self, ActionCache::key(action), &|| Entry::Result { action, result: result.clone() });
        }
    }

    /// A failure that the action keeps counts as its result.
    fn run_here(&self, action: &PureAction, step: &Step) -> Result<Outcome<ActionResult>> {
        let scratch = self.scratch()?;
        let folder = action.lay_out(&scratch.path(""))?;
        let mut command = action.command();
        command.current_dir(spelling::of_path(&folder));
        let is_input = |name: &str| action.input_names().any(|input| input == name);
        let finished = scratch::checked(&folder, &is_input, || self.run_measured(&mut command, step))?;
        let mut result = ActionResult { status: 0, printed: finished.output(), files: Default::default() };
        match finished.status.code() {
            Some(0) => {
                for name in &action.outputs {
                    result.files.insert(name.clone(), Bytes(scratch::read_output(&folder.join(name))?));
                }
            }
            // Other statuses, and errors that have no place in the input, come from the machine.
            Some(status @ (1 | 2)) if action.keeps_failure && result.printed.contains("): error") => {
                result.status = status as u8;
            }
            _ => return Ok(Outcome::Failed(Failure { finished, command_line: process::display(&command) })),
        }
        Ok(Outcome::Succeeded(result))
    }
}

fn outcome(result: ActionResult, action: &PureAction) -> Outcome<ActionResult> {
    if result.status == 0 {
        return Outcome::Succeeded(result);
    }
    #[cfg(unix)]
    let status = std::os::unix::process::ExitStatusExt::from_raw(i32::from(result.status) << 8);
    #[cfg(windows)]
    let status = std::os::windows::process::ExitStatusExt::from_raw(result.status.into());
    let finished = Finished { status, stdout: String::new(), stderr: result.printed };
    Outcome::Failed(Failure { finished, command_line: process::display(&action.command()) })
}
