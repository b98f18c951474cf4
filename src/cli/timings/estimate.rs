//! How far a running build has come with its sources, and how long the rest will take.

use super::record::Record;
use std::collections::{BTreeSet, HashMap};

/// The build is taken to have used all its jobs for this long, until its own pace outweighs that.
const ASSUMED_MILLISECONDS: f64 = 1000.0;

#[derive(Debug)]
pub(super) struct Progress {
    pub done: usize,
    pub total: usize,
    /// The part of the work that is done, from 0 to 1.
    pub share: f64,
    /// Is `None` until a source has begun, which none does where CMake compiles without cudagen.
    pub milliseconds_left: Option<u64>,
}

/// A source's expected milliseconds, and those that its steps have taken since it was announced.
struct Work {
    expected: f64,
    spent: f64,
    /// The time since its first step began.
    elapsed: f64,
    is_done: bool,
    was_served: bool,
}

/// Returns `None` unless a stage that compiles sources is running.
pub(super) fn of(record: &Record) -> Option<Progress> {
    let current = || record.sources.iter().filter(|(_, source)| record.is_current(source));
    let elapsed = (record.length - current().map(|(_, source)| source.announced_at).min()?) as f64;
    let served: BTreeSet<_> = record.served.iter().map(|(subject, ..)| subject).collect();
    let mut all = HashMap::new();
    for (name, source) in current() {
        let expected = source.expected.max(1) as f64;
        let is_done = source.pending == 0;
        all.insert(name, Work { expected, spent: 0.0, elapsed: 0.0, is_done, was_served: served.contains(name) });
    }
    for step in &record.steps {
        if let Some(work) = all.get_mut(&step.subject)
            && step.start >= record.sources[&step.subject].announced_at
        {
            work.spent += step.length() as f64;
            work.elapsed = work.elapsed.max((record.length - step.start) as f64);
        }
    }
    let all: Vec<_> = all.into_values().collect();

    // A source that is being compiled goes at the pace of the others that were compiled, and the cache's share says
    // nothing about it. One that has not begun may yet come from the cache.
    let is_overdue = |work: &Work| work.spent > work.expected;
    let compiled_pace = pace(&all, |work| is_overdue(work) || work.is_done && work.spent > 0.0 && !work.was_served);
    let overall_pace = pace(&all, |work| is_overdue(work) || work.is_done);
    let mut work_left = 0.0;
    let mut longest_left = 0.0f64;
    for work in all.iter().filter(|work| !work.is_done) {
        if work.spent > 0.0 {
            let left = (work.expected * compiled_pace - work.spent).max(work.spent / 10.0);
            work_left += left;
            longest_left = longest_left.max(left / (work.spent / work.elapsed).max(1.0));
        } else {
            work_left += work.expected * overall_pace;
        }
    }
    let spent: f64 = all.iter().map(|work| work.spent).sum();
    let done = all.iter().filter(|work| work.is_done).count();
    let assumed = ASSUMED_MILLISECONDS * f64::from(record.header.jobs.max(1));
    let at_once = (spent + assumed) / (elapsed + ASSUMED_MILLISECONDS);
    Some(Progress {
        done,
        total: all.len(),
        share: if done == all.len() { 1.0 } else { spent / (spent + work_left) },
        milliseconds_left: (spent > 0.0 || done > 0).then(|| (work_left / at_once).max(longest_left) as u64),
    })
}

/// How many times longer than expected the chosen sources took. One source of average size is added that took just
/// as long as expected, so that the first small one does not decide alone.
fn pace(all: &[Work], is_chosen: impl Fn(&Work) -> bool) -> f64 {
    let average = all.iter().map(|work| work.expected).sum::<f64>() / all.len() as f64;
    let chosen = || all.iter().filter(|work| is_chosen(work));
    (average + chosen().map(|work| work.spent).sum::<f64>())
        / (average + chosen().map(|work| work.expected).sum::<f64>())
}

#[cfg(test)]
mod tests {
    use super::super::record::tests::record;
    use super::*;

    /// The seconds left at `now`, in a build with two jobs of 40 sources that each take 10 s.
    fn seconds_left(expected: u64, now: u64) -> u64 {
        let mut lines = "0 open; 0 stage 99 compile m".to_owned();
        for source in 0..40 {
            lines += &format!("; 0 expect {source} {expected}");
        }
        for (source, start) in (0..40).map(|source| (source, source / 2 * 10_000)).filter(|(_, start)| *start <= now) {
            lines += &format!("; {start} step {source} {source} compile 90 x");
            if start + 10_000 <= now {
                lines += &format!("; {end} end {source} ok; {end} done {source}", end = start + 10_000);
            }
        }
        of(&record(&lines, Some(now))).unwrap().milliseconds_left.unwrap() / 1000
    }

    #[test]
    fn remembered_costs_are_right_at_once_and_wrong_guesses_are_corrected_by_the_pace() {
        assert_eq!(seconds_left(10_000, 1000), 199);
        for guess in [1000, 30_000] {
            let left = seconds_left(guess, 95_000);
            assert!((95..=120).contains(&left), "{left} s are left of 105, with a guess of {guess}");
        }
    }

    #[test]
    fn sources_from_the_cache_do_not_shorten_the_one_that_is_compiled() {
        let lines = "0 open; 0 stage 9 compile m; 0 expect a 60000; 0 expect b 60000; 0 expect c 60000;
                     0 done a; 0 done b; 0 step 0 c compile 90 x";
        let progress = of(&record(lines, Some(15_000))).unwrap();
        assert_eq!((progress.done, progress.share, progress.milliseconds_left), (2, 0.25, Some(45_000)));
    }

    #[test]
    fn nothing_is_promised_before_a_source_begins_or_after_the_stage() {
        let lines = "0 open; 0 stage 0 compile m; 0 expect a 500";
        assert_eq!(of(&record(lines, Some(9000))).unwrap().milliseconds_left, None);
        assert!(of(&record(&format!("{lines}; 1 end 0 ok"), Some(9000))).is_none());
    }
}
