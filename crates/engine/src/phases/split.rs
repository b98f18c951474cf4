//! Decides into how many parts a source's kernels are divided, and which go together.

use super::fingerprint::Fingerprints;
use super::front_end::Unit;
use super::job;
use cudagen_config::plan::Parts;
use cudagen_exec::Step;
use cudagen_nvcc::attempt::Attempt;
use cudagen_nvcc::stage::Stage;
use std::collections::BTreeSet;

/// The fewest milliseconds of work for which a part of its own pays.
const LEAST_WORK: u64 = 1500;
/// The milliseconds of parsing from which a second pass costs more than a patch can save.
const SLOW_PARSING: u64 = 8000;
/// The bytes of lowered C that the optimiser gets through in a millisecond, roughly.
const BYTES_PER_MILLISECOND: u64 = 50;

/// Whether it is worth lowering the text to see how it could be split.
pub(super) fn is_worth_a_look(unit: &Unit) -> Attempt<bool> {
    let job = unit.job;
    Ok(match job.strategy.parts {
        Parts::AtMost(count) => count > 1,
        Parts::Auto => {
            let has_cores = cores(unit) > 1 || job.request.claim.has_idle_cores();
            // The size of a text says little about the work for the instances that were added to it.
            let has_work = unit.text.expected_time() >= 2 * LEAST_WORK || !job.instances().is_empty();
            has_cores && has_work || earlier_parts(unit)?.is_some()
        }
    })
}

/// Whether reading the source takes so long, beside compiling all its kernels, that it should not be read twice.
pub(super) fn is_mostly_parsing(unit: &Unit) -> bool {
    let job = unit.job;
    let cost = |step: Step| job.executor.last_cost(&step).map(|cost| cost.milliseconds);
    // cudafe++ has the same parser as the device's front end.
    let parsing = cost(unit.step(Stage::Check)).or_else(|| cost(Stage::Translate.of(job.source()))).unwrap_or(0);
    parsing >= SLOW_PARSING && job::last_time(job.executor, job.source()).is_some_and(|all| 2 * all < 3 * parsing)
}

/// The number of parts in which the cache may hold this very text, if cudagen is free to choose the same.
pub(super) fn earlier_parts(unit: &Unit) -> Attempt<Option<usize>> {
    Ok(match unit.job.strategy.parts {
        Parts::Auto => unit.job.executor.state.division(unit.whole_action()?.digest()),
        Parts::AtMost(_) => None,
    })
}

/// The number of parts for these kernels.
pub(super) fn parts_for(unit: &Unit, all: &Fingerprints, kernels: &BTreeSet<String>) -> usize {
    let job = unit.job;
    let most = match job.strategy.parts {
        Parts::AtMost(count) => count as usize,
        Parts::Auto => {
            let work = work(all, kernels);
            job.request.claim.weigh(work * job.tools.script.targets.len() as u64);
            // Each part runs the front end again, which must stay the smaller share of its time.
            let front_end = job.executor.last_cost(&unit.step(Stage::Check)).unwrap_or_default().milliseconds;
            cores(unit).min((work / front_end.max(LEAST_WORK)) as usize)
        }
    };
    most.min(kernels.len()).max(1)
}

/// Whether there are any of these kernels, and they would not be split, whatever the front end's time.
pub(super) fn is_one_small_part(unit: &Unit, all: &Fingerprints, kernels: &BTreeSet<String>) -> bool {
    let is_split = matches!(unit.job.strategy.parts, Parts::AtMost(2..)) && kernels.len() > 1;
    !is_split && !kernels.is_empty() && work(all, kernels) < 2 * LEAST_WORK
}

/// The architectures of a source share its cores.
pub(super) fn cores(unit: &Unit) -> usize {
    unit.job.request.claim.cores() / unit.job.tools.script.targets.len()
}

/// The milliseconds that these kernels are expected to take.
fn work(all: &Fingerprints, kernels: &BTreeSet<String>) -> u64 {
    all.weight_of(kernels) / BYTES_PER_MILLISECOND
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
        assert_eq!(Vec::from_iter(parts.iter().map(|set| cudagen_base::text::join(set, ""))), ["a", "bcd"]);
    }
}
