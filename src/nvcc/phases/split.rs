//! Decides into how many parts a source's kernels are divided, and which go together.

use super::fingerprint::Fingerprints;
use super::front_end::{Checked, Unit};
use crate::config::Split;
use std::collections::BTreeSet;

/// The fewest milliseconds of work for which a part of its own pays.
const LEAST_WORK: u64 = 1500;
/// The bytes of lowered C that the optimiser gets through in a millisecond, roughly.
const BYTES_PER_MILLISECOND: u64 = 50;

impl Unit<'_> {
    /// Whether it is worth lowering the text to see how it could be split.
    pub fn might_split(&self) -> bool {
        match self.job.strategy.split {
            Split::Into(count) => count > 1,
            Split::Auto => {
                // The size of a text says little about the work for the instances that were added to it.
                (self.cores() > 1 || self.job.claim.has_idle_cores())
                    && (self.job.expected_time(&self.text) >= 2 * LEAST_WORK || !self.job.instances.is_empty())
            }
            Split::Off => false,
        }
    }

    /// The number of parts for these kernels.
    pub fn parts_for(&self, checked: &Checked, kernels: &BTreeSet<String>) -> usize {
        let most = match self.job.strategy.split {
            Split::Into(count) => count as usize,
            Split::Auto => {
                let work = work(&checked.fingerprints, kernels);
                self.job.claim.weigh(work * self.job.script.targets.len() as u64);
                // Each part runs the front end again, which must stay the smaller share of its time.
                let worthwhile = work / checked.front_end.milliseconds.max(LEAST_WORK);
                self.cores().min(worthwhile as usize)
            }
            Split::Off => 1,
        };
        most.min(kernels.len()).max(1)
    }

    /// Whether these are a minority of the kernels that would not be split, whatever the front end's time.
    pub fn is_one_small_part(&self, all: &Fingerprints, kernels: &BTreeSet<String>) -> bool {
        let is_split = matches!(self.job.strategy.split, Split::Into(2..)) && kernels.len() > 1;
        !is_split && kernels.len() * 2 <= all.kernels.len() && work(all, kernels) < 2 * LEAST_WORK
    }

    /// The architectures of a source share its cores.
    pub fn cores(&self) -> usize {
        self.job.claim.cores() / self.job.script.targets.len()
    }
}

/// The milliseconds that these kernels are expected to take.
fn work(all: &Fingerprints, kernels: &BTreeSet<String>) -> u64 {
    kernels.iter().map(|symbol| all.kernels[symbol].weight).sum::<u64>() / BYTES_PER_MILLISECOND
}

/// Deals the kernels out, heaviest first, each to the part that has the least. The result depends on nothing else.
pub(super) fn divide(all: &Fingerprints, kernels: &BTreeSet<String>, parts: usize) -> Vec<BTreeSet<String>> {
    let mut waiting: Vec<_> = kernels.iter().map(|symbol| (all.kernels[symbol].weight, symbol)).collect();
    waiting.sort();
    let mut sets = vec![(0, BTreeSet::new()); parts.max(1)];
    while let (Some((weight, symbol)), Some((load, set))) =
        (waiting.pop(), sets.iter_mut().min_by_key(|(load, _)| *load))
    {
        *load += weight.max(1);
        set.insert(symbol.clone());
    }
    sets.into_iter().map(|(_, set)| set).collect()
}

#[cfg(test)]
mod tests {
    use super::super::fingerprint::Kernel;
    use super::*;

    #[test]
    fn parts_weigh_about_the_same() {
        let kernel =
            |(name, weight): (&str, u64)| (name.to_owned(), Kernel { hash: blake3::hash(b""), weight, tag: None });
        let all = Fingerprints {
            kernels: [("a", 9), ("b", 4), ("c", 3), ("d", 2)].map(kernel).into(),
            ..Fingerprints::default()
        };
        let parts = divide(&all, &all.kernels.keys().cloned().collect(), 2);
        assert_eq!(Vec::from_iter(parts.iter().map(|set| crate::base::text::join(set, ""))), ["a", "bcd"]);
    }
}
