//! Lets one piece of work spread over the cores that would otherwise idle.

use super::jobs::{Jobs, Workload};
use cudagen_base::locked;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

/// The time in which a jobserver hands over the tokens that are free.
const MOMENT: Duration = Duration::from_millis(40);

/// The milliseconds that a command is taken to need until more is known.
const USUAL_COMMAND: u64 = 3000;
/// The factor by which a guessed weight may well be wrong.
const MARGIN: f64 = 1.5;

/// Some work's part of the workload, which ends when this is dropped.
pub struct Claim<'a> {
    jobs: &'a Jobs,
    weight: AtomicU64,
    is_command: bool,
}

impl Claim<'_> {
    /// The cores over which this work should spread to end no later than the rest.
    ///
    /// Weights are guesses, and a part too many costs less than one too few, so its share is taken generously.
    pub fn cores(&self) -> usize {
        let Workload { weight, commands, .. } = &self.jobs.workload;
        let limit = self.jobs.width();
        let share = self.weight.load(Relaxed) as f64 * limit as f64 / weight.load(Relaxed).max(1) as f64;
        // A build tool that runs as many commands as it may is likely to have more waiting.
        if commands.load(Relaxed) >= limit || share < MARGIN { 1 } else { limit.min((share * MARGIN).ceil() as usize) }
    }

    /// Whether there is less work than there are cores.
    pub fn has_idle_cores(&self) -> bool {
        self.jobs.workload.claims.load(Relaxed) < self.jobs.width()
    }

    /// Corrects the weight, once more is known about the work.
    pub fn weigh(&self, milliseconds: u64) {
        self.jobs.workload.weight.fetch_add(milliseconds, Relaxed);
        self.jobs.workload.weight.fetch_sub(self.weight.swap(milliseconds, Relaxed), Relaxed);
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.weigh(0);
        self.jobs.workload.claims.fetch_sub(1, Relaxed);
        self.jobs.workload.commands.fetch_sub(usize::from(self.is_command), Relaxed);
    }
}

impl Jobs {
    /// The most actions that run at once, here and on other machines.
    pub fn width(&self) -> usize {
        self.limit() + self.workload.workers.load(Relaxed)
    }

    pub(crate) fn set_workers(&self, count: usize) {
        self.workload.workers.store(count, Relaxed);
    }

    pub fn claim(&self, milliseconds: u64) -> Claim<'_> {
        let claim = Claim { jobs: self, weight: AtomicU64::new(0), is_command: false };
        self.workload.claims.fetch_add(1, Relaxed);
        claim.weigh(milliseconds);
        claim
    }

    /// As [`Self::claim`], for a command of a build tool, which does not say what else it has to run.
    pub fn claim_for_command(&self) -> Claim<'_> {
        self.workload.commands.fetch_add(1, Relaxed);
        let mut claim = self.claim(USUAL_COMMAND);
        claim.is_command = true;
        claim
    }

    /// Runs `first`, and `second` beside it if a slot is free.
    pub fn join<A: Send, B: Send>(
        &self,
        cost: u64,
        first: impl Fn() -> A + Sync,
        second: impl Fn() -> B + Sync,
    ) -> (A, B) {
        let mut results = self.map(
            &[true, false],
            |is_first| cost.saturating_add(u64::from(*is_first)),
            |is_first| {
                if *is_first { (Some(first()), None) } else { (None, Some(second())) }
            },
        );
        match (results.pop(), results.pop()) {
            (Some((_, Some(second))), Some((Some(first), _))) => (first, second),
            _ => unreachable!("`map` gives one result for each item, in order"),
        }
    }

    /// Runs a tool that has threads of its own. It is told how many slots it holds: the caller's, and the idle ones.
    pub fn with_idle_slots<R: Send>(&self, most: usize, work: impl Fn(usize) -> R + Sync) -> R {
        #[derive(PartialEq)]
        enum State {
            Gathering(usize),
            Running,
            Done,
        }
        let state = Mutex::new(State::Gathering(1));
        let changed = Condvar::new();
        let lend = |_: &usize| {
            let mut state = locked(&state);
            if let State::Gathering(count) = &mut *state {
                *count += 1;
                drop(changed.wait_while(state, |state| *state != State::Done).unwrap_or_else(PoisonError::into_inner));
            }
        };
        let run = || {
            std::thread::sleep(MOMENT);
            let gathered = std::mem::replace(&mut *locked(&state), State::Running);
            let count = if let State::Gathering(count) = gathered { count } else { 1 };
            // The lenders must be woken even if the work panics.
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(count)));
            *locked(&state) = State::Done;
            changed.notify_all();
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        self.join(0, run, || self.map(&Vec::from_iter(1..most.max(2)), |_| 0, lend)).0
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_base::environment::Environment;

    fn jobs(limit: usize) -> Jobs {
        Jobs::new(&Environment::new::<&str, &str>([], "/".into()), Some(limit)).unwrap()
    }

    #[test]
    fn work_gets_cores_in_proportion_to_what_is_left() {
        let jobs = jobs(16);
        let large = jobs.claim(300);
        let small = jobs.claim(10);
        assert_eq!(jobs.claim(310).cores(), 12);
        assert_eq!((large.cores(), small.cores()), (16, 1));
        drop(large);
        assert_eq!(small.cores(), 16);
        let commands = Vec::from_iter((0..16).map(|_| jobs.claim_for_command()));
        commands[0].weigh(1_000_000);
        assert_eq!(commands[0].cores(), 1);
    }

    #[test]
    fn a_tool_never_gets_more_slots_than_there_are() {
        assert_eq!(jobs(1).with_idle_slots(8, |count| count), 1);
        assert!((1..=3).contains(&jobs(3).with_idle_slots(8, |count| count)));
        assert_eq!(jobs(1).join(0, || 1, || "two"), (1, "two"));
    }
}
