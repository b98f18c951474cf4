//! Has a shared cache hand over all the results for a source's device code in one lookup.
//!
//! Each of those actions is known only from the result before it, so one by one they would wait for the network in turn.

use super::device::Units;
use super::job::Job;
use super::pieces::{Origin, Pieces};
use cudagen_base::locked;
use cudagen_config::plan::Parts;
use cudagen_exec::{ActionResult, Digest, PureAction, Step};
use cudagen_nvcc::attempt::Attempt;
use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub(super) struct Batch {
    /// The actions that the device code has needed so far.
    actions: Mutex<HashSet<Digest>>,
    was_fetched: AtomicBool,
}

impl Batch {
    pub fn add(&self, action: &PureAction) {
        locked(&self.actions).insert(action.digest());
    }

    /// Whether another machine has compiled this very text, which beats patching an earlier build.
    pub fn was_fetched(&self) -> bool {
        self.was_fetched.load(Relaxed)
    }
}

impl Job<'_> {
    /// Gets the result of an action for the device code.
    pub fn execute(&self, action: &PureAction, step: &Step) -> Attempt<ActionResult> {
        self.batch.add(action);
        self.tools.execute(action, step)
    }

    pub fn look_up(&self, action: &PureAction, step: &Step) -> Option<ActionResult> {
        self.batch.add(action);
        self.executor.look_up(action, step)
    }
}

impl Units<'_> {
    /// `parts` is `None` for a source that was compiled whole.
    fn batch_name(&self, parts: Option<Parts>) -> Attempt<Digest> {
        let script = &self.job.tools.script;
        let mut description = format!("{:?} {parts:?} {:?}", self.job.request.format, script.bundle.arguments);
        for assembly in script.targets.iter().flat_map(|target| &target.assemblies) {
            description += &assembly.command.arguments.join(" ");
        }
        for unit in &self.all {
            description += &unit.whole_action()?.digest().hex();
        }
        Ok(Digest::of(description.as_bytes()))
    }

    pub fn fetch_batch(&self) -> Attempt<()> {
        let job = self.job;
        if job.executor.has_shared_cache() {
            let fetch = |parts| Attempt::Ok(job.executor.fetch_batch(self.batch_name(parts)?, job.source()));
            let is_found = job.takes_whole_results() && fetch(None)?
                || job.strategy.parts != Parts::AtMost(1) && fetch(Some(job.strategy.parts))?;
            job.batch.was_fetched.store(is_found, Relaxed);
        }
        Ok(())
    }

    /// Slices that an edit led to are of no use without the build before it.
    pub fn store_batch(&self, of_units: &[Pieces], is_edit: bool) -> Attempt<()> {
        let job = self.job;
        let is_whole = job.takes_whole_results() && of_units.iter().all(|pieces| pieces.origin == Origin::Whole);
        if job.executor.has_shared_cache() && (is_whole || !is_edit) {
            for unit in &self.all {
                job.batch.add(unit.whole_action()?);
            }
            let name = self.batch_name((!is_whole).then_some(job.strategy.parts))?;
            job.executor.store_batch(name, &locked(&job.batch.actions));
        }
        Ok(())
    }
}
