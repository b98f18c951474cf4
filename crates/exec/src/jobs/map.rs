//! Runs work in parallel, costliest first.

use super::Jobs;
use cudagen_base::locked;
use std::sync::{Mutex, PoisonError};
use std::thread::Scope;

/// One call of `map`: the items that are left, cheapest first, and how many are being worked on.
struct Batch {
    left: Vec<(u64, usize)>,
    busy: usize,
    threads: usize,
}

impl Jobs {
    /// Applies `work` to every item, and gives the results in the items' order. Calls may nest.
    ///
    /// The caller works too and keeps its slot, so that a source's next stage never queues behind other sources.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        cost: impl Fn(&T) -> u64,
        work: impl Fn(&T) -> R + Sync,
    ) -> Vec<R> {
        let mut costs = Vec::new();
        let mut answers = Vec::new();
        for item in items {
            costs.push(cost(item));
            answers.push(Mutex::new(None));
        }
        self.run_all(&costs, &|index| {
            let result = work(&items[index]);
            *locked(&answers[index]) = Some(result);
        });
        let mut results = Vec::new();
        for answer in &answers {
            if let Some(result) = locked(answer).take() {
                results.push(result);
            }
        }
        results
    }

    /// Calls `work` with each index of `costs`. It is not generic, so that rustc compiles it once and not for each caller.
    fn run_all(&self, costs: &[u64], work: &(dyn Fn(usize) + Sync)) {
        let mut left: Vec<_> = costs.iter().copied().zip(0..costs.len()).rev().collect();
        left.sort_by_key(|(cost, _)| *cost);
        let first = left.pop();
        let threads = (self.limit + self.most_away.min(1)).min(costs.len());
        let batch = Mutex::new(Batch { left, busy: 1, threads });

        // Whoever finishes the last item keeps its slot, which is then the caller's again.
        let run = |index: usize, is_caller: bool| {
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| work(index)));
            let mut state = locked(&batch);
            let next = if is_caller { state.left.pop() } else { None };
            state.busy -= usize::from(next.is_none());
            let is_last = state.busy == 0 && state.left.is_empty();
            drop(state);
            self.leave(next.is_none() && !is_last);
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            next
        };
        let help_with = |index| _ = run(index, false);
        std::thread::scope(|scope| {
            for _ in 1..threads {
                scope.spawn(|| self.help(scope, &batch, &help_with));
            }
            let mut next = first;
            while let Some((_, index)) = next {
                next = run(index, true);
            }
        });
    }

    /// Works on a batch beside its caller. Where threads can be away, one more is kept ready for the slot that they free.
    fn help<'s>(&'s self, scope: &'s Scope<'s, '_>, batch: &'s Mutex<Batch>, work: &'s (dyn Fn(usize) + Sync)) {
        while let Some(index) = self.enter(batch) {
            let mut state = locked(batch);
            if state.busy == state.threads && state.threads < self.limit + self.most_away && !state.left.is_empty() {
                state.threads += 1;
                scope.spawn(move || self.help(scope, batch, work));
            }
            drop(state);
            work(index);
        }
    }

    /// Waits until the batch's next item is the costliest that waits and a slot is free, and takes both.
    fn enter(&self, batch: &Mutex<Batch>) -> Option<usize> {
        let (lock, changed) = &*self.slots;
        let mut slots = locked(lock);
        slots.tickets += 1;
        let mut place = (0, slots.tickets);
        let taken = loop {
            let mut state = locked(batch);
            let Some(&(cost, index)) = state.left.last() else { break None };
            if !slots.waiting.contains(&(cost, place.1)) {
                slots.waiting.remove(&place);
                place.0 = cost;
                slots.waiting.insert(place);
                changed.notify_all();
            }
            if self.has_room(&slots) && slots.waiting.last() == Some(&place) {
                state.left.pop();
                state.busy += 1;
                slots.taken += 1;
                break Some(index);
            }
            drop(state);
            self.request_token(&mut slots);
            slots = changed.wait(slots).unwrap_or_else(PoisonError::into_inner);
        };
        slots.waiting.remove(&place);
        slots.give_back_spare_tokens();
        changed.notify_all();
        taken
    }

    fn leave(&self, frees_slot: bool) {
        let mut slots = locked(&self.slots.0);
        slots.taken -= usize::from(frees_slot);
        slots.give_back_spare_tokens();
        self.slots.1.notify_all();
    }
}
