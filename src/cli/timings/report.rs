//! Where one record's time went. The field names are those of the JSON report.

use super::record::{Record, Span, Status};
use cudagen_exec::journal::CMAKE_BUILD;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Serialize)]
pub(super) struct Report {
    pub name: String,
    pub root: String,
    pub profile: Option<String>,
    pub status: Status,
    /// The milliseconds since 1970.
    pub started: u64,
    pub milliseconds: u64,
    pub jobs: u32,
    /// These add up to `milliseconds`.
    pub stages: Vec<Stage>,
    pub phases: Vec<Total>,
    pub architectures: Vec<Total>,
    pub sources: Vec<SourceTimes>,
    pub longest_chain: Vec<Span>,
    pub served: Vec<Served>,
    /// How many of the served steps came from the shared cache.
    pub fetched: usize,
    pub fallbacks: Vec<Fallback>,
    pub steps: Vec<Step>,
}

#[derive(Serialize)]
pub(super) struct Stage {
    pub name: String,
    pub milliseconds: u64,
    /// The start and end of each stretch of time that counts for it.
    pub intervals: Vec<(u64, u64)>,
}

/// The steps that share a phase, an architecture or a source.
#[derive(Default, Serialize)]
pub(super) struct Total {
    pub name: String,
    pub milliseconds: u64,
    pub steps: usize,
    pub served: usize,
}

#[derive(Serialize)]
pub(super) struct SourceTimes {
    #[serde(flatten)]
    pub total: Total,
    pub outcome: Outcome,
    pub chain_milliseconds: u64,
    pub phases: BTreeMap<String, u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Outcome {
    Compiled,
    PartlyCached,
    Cached,
    /// CMake found it up to date, or compiled it without cudagen.
    LeftToCmake,
    Failed,
    Unfinished,
}

#[derive(Serialize)]
pub(super) struct Served {
    subject: String,
    phase: String,
    arch: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Fallback {
    pub reason: String,
    pub subjects: Vec<String>,
}

#[derive(Serialize)]
pub(super) struct Step {
    #[serde(flatten)]
    pub span: Span,
    /// Steps in one lane never overlap.
    lane: usize,
}

impl Report {
    pub fn of(record: &Record, profile: Option<String>) -> Self {
        let mut by_source = BTreeMap::<&str, Vec<&Span>>::new();
        for step in record.steps.iter().filter(|step| record.sources.contains_key(&step.subject)) {
            by_source.entry(&step.subject).or_default().push(step);
        }
        let chains = by_source.values().map(|steps| longest_chain(steps));
        let mut fallbacks = BTreeMap::<&str, Vec<String>>::new();
        for (subject, reason) in &record.fallbacks {
            fallbacks.entry(reason).or_default().push(subject.clone());
        }
        let mut fallbacks: Vec<_> =
            fallbacks.into_iter().map(|(reason, subjects)| Fallback { reason: reason.into(), subjects }).collect();
        fallbacks.sort_by_key(|fallback| Reverse(fallback.subjects.len()));
        Self {
            name: record.header.name.clone(),
            root: record.header.root.clone(),
            profile,
            status: record.status,
            started: record.header.started,
            milliseconds: record.length,
            jobs: record.header.jobs,
            stages: stages(record),
            phases: totals(record, |_, phase, _| Some(phase)),
            architectures: totals(record, |_, _, arch| arch),
            sources: sources(record, &by_source),
            longest_chain: chains.max_by_key(|chain| length(chain)).into_iter().flatten().cloned().collect(),
            served: Vec::from_iter(record.served.iter().cloned().map(|(subject, phase, arch)| Served {
                subject,
                phase,
                arch,
            })),
            fetched: record.fetched.len(),
            fallbacks,
            steps: in_lanes(&record.steps),
        }
    }

    /// The milliseconds of all steps together.
    pub fn work(&self) -> u64 {
        self.phases.iter().map(|phase| phase.milliseconds).sum()
    }
}

fn length(steps: &[&Span]) -> u64 {
    steps.iter().map(|step| step.length()).sum()
}

/// Gives each moment to the stage that began last among those that were running, or else to `other`.
fn stages(record: &Record) -> Vec<Stage> {
    let mut edges = vec![(record.length, None)];
    for (index, stage) in record.stages.iter().enumerate().filter(|(_, stage)| stage.length() > 0) {
        edges.extend([(stage.start, Some(index)), (stage.end, Some(index))]);
    }
    edges.sort();
    let mut stages = Vec::<Stage>::new();
    let mut running = BTreeSet::<usize>::new();
    let mut since = 0;
    for (time, index) in edges {
        if time > since {
            let name = running.last().map_or("other", |index| record.stages[*index].phase.as_str());
            match stages.iter_mut().find(|stage| stage.name == name) {
                Some(stage) => {
                    stage.milliseconds += time - since;
                    stage.intervals.push((since, time));
                }
                None => {
                    stages.push(Stage { name: name.into(), milliseconds: time - since, intervals: vec![(since, time)] })
                }
            }
            since = time;
        }
        if let Some(index) = index
            && !running.remove(&index)
        {
            running.insert(index);
        }
    }
    stages.sort_by_key(|stage| stage.name == "other");
    stages
}

/// Adds the steps up, longest first. `group` gets a step's subject, phase and architecture.
fn totals(record: &Record, group: impl for<'a> Fn(&'a str, &'a str, Option<&'a str>) -> Option<&'a str>) -> Vec<Total> {
    let mut totals = BTreeMap::<&str, Total>::new();
    for step in &record.steps {
        if let Some(name) = group(&step.subject, &step.phase, step.arch.as_deref()) {
            let total = totals.entry(name).or_default();
            total.milliseconds += step.length();
            total.steps += 1;
        }
    }
    for name in record.served.iter().filter_map(|(subject, phase, arch)| group(subject, phase, arch.as_deref())) {
        totals.entry(name).or_default().served += 1;
    }
    let mut totals: Vec<_> = totals.into_iter().map(|(name, total)| Total { name: name.into(), ..total }).collect();
    totals.sort_by_key(|total| Reverse(total.milliseconds));
    totals
}

fn sources(record: &Record, by_source: &BTreeMap<&str, Vec<&Span>>) -> Vec<SourceTimes> {
    let all = totals(record, |subject, _, _| Some(subject));
    let mut totals: BTreeMap<_, _> = all.into_iter().map(|total| (total.name.clone(), total)).collect();
    let mut sources = Vec::new();
    for (name, source) in &record.sources {
        let total = totals.remove(name).unwrap_or_else(|| Total { name: name.clone(), ..Total::default() });
        let steps = by_source.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        let stage = source.stage.map(|index| &record.stages[index]);
        let cmake_has_ended = stage.is_some_and(|stage| stage.phase == CMAKE_BUILD && stage.status == Status::Finished);
        let outcome = match (source.pending, total.steps, total.served) {
            (1.., 0, 0) if cmake_has_ended => Outcome::LeftToCmake,
            (1.., ..) if steps.last().is_some_and(|step| step.status == Status::Failed) => Outcome::Failed,
            (1.., ..) if !cmake_has_ended => Outcome::Unfinished,
            (_, 0, _) => Outcome::Cached,
            (_, _, 0) => Outcome::Compiled,
            _ => Outcome::PartlyCached,
        };
        let mut phases = BTreeMap::new();
        for step in steps {
            *phases.entry(step.phase.clone()).or_default() += step.length();
        }
        sources.push(SourceTimes { total, outcome, chain_milliseconds: length(&longest_chain(steps)), phases });
    }
    sources.sort_by_key(|source| Reverse(source.total.milliseconds));
    sources
}

/// The steps that ran one after another and together took the longest.
fn longest_chain<'a>(steps: &[&'a Span]) -> Vec<&'a Span> {
    let mut steps = steps.to_vec();
    steps.sort_by_key(|step| (step.end, step.start));
    let count_before = |index: usize| steps[..index].partition_point(|step| step.end <= steps[index].start);
    // `best[count]` is the length of the longest chain among the first `count` steps.
    let mut best = vec![0];
    for (index, step) in steps.iter().enumerate() {
        best.push(best[index].max(best[count_before(index)] + step.length()));
    }
    let mut chain = Vec::new();
    let mut count = steps.len();
    while count > 0 {
        count -= 1;
        if best[count + 1] > best[count] {
            chain.push(steps[count]);
            count = count_before(count);
        }
    }
    chain.reverse();
    chain
}

/// A step stays in the lane of its source's last step where it can, so that a source reads from left to right.
fn in_lanes(steps: &[Span]) -> Vec<Step> {
    let mut sorted: Vec<_> = steps.iter().collect();
    sorted.sort_by_key(|step| step.start);
    let mut lanes = Vec::<&Span>::new();
    let mut placed = Vec::new();
    for step in sorted {
        let free = (0..lanes.len()).filter(|lane| lanes[*lane].end <= step.start);
        let lane = free.min_by_key(|lane| lanes[*lane].subject != step.subject).unwrap_or(lanes.len());
        match lanes.get_mut(lane) {
            Some(last) => *last = step,
            None => lanes.push(step),
        }
        placed.push(Step { span: step.clone(), lane });
    }
    placed
}

#[cfg(test)]
mod tests {
    use super::super::record::tests::record;
    use super::*;

    #[test]
    fn the_chain_takes_the_longer_of_two_halves_that_ran_side_by_side() {
        let lines = "0 open; 0 stage 9 compile m; 0 expect a 1; 0 expect b 1; 0 step 0 a preprocess 90 x; 10 end 0 ok;
                     10 step 1 a translate  x; 10 step 2 a compile 90 x; 60 end 2 ok; 60 step 3 a assemble 90 x;
                     80 end 1 ok; 90 end 3 ok; 90 step 4 a bundle  x; 95 end 4 ok; 95 done a;
                     0 step 5 b compile 80 x; 94 end 5 ok; 94 done b; 95 end 9 ok; 99 close ok";
        let report = Report::of(&record(lines, None), None);
        let chain: Vec<_> = report.longest_chain.iter().map(|step| step.phase.as_str()).collect();
        assert_eq!(chain, ["preprocess", "compile", "assemble", "bundle"]);
        assert_eq!((report.sources[0].total.milliseconds, report.sources[0].chain_milliseconds), (165, 95));
        let by_arch: Vec<_> = report.architectures.iter().map(|arch| (arch.name.as_str(), arch.milliseconds)).collect();
        assert_eq!(by_arch, [("80", 94), ("90", 90)]);
        assert_eq!(report.steps.iter().map(|step| step.lane).max(), Some(2));
    }

    #[test]
    fn stages_that_nest_or_overlap_add_up_to_the_whole() {
        let lines = "0 open; 5 stage 0 link m; 10 stage 1 bindings m; 20 stage 2 archive n; 30 end 1 ok; 40 end 2 ok;
                     50 end 0 ok; 60 close ok";
        let stages = Report::of(&record(lines, None), None).stages;
        let times: Vec<_> = stages.iter().map(|stage| (stage.name.as_str(), stage.milliseconds)).collect();
        assert_eq!(times, [("link", 15), ("bindings", 10), ("archive", 20), ("other", 15)]);
    }

    #[test]
    fn each_source_says_what_became_of_it() {
        let lines = "0 open; 0 stage 9 compile m; 0 expect a 1; 0 expect b 1; 0 expect c 1; 0 expect d 1; 1 done a;
                     1 served b compile 90; 1 step 0 b assemble 90 x; 1 end 0 ok; 1 done b;
                     1 step 1 c compile 90 x; 1 end 1 failed";
        let outcomes = Report::of(&record(lines, None), None).sources.into_iter().map(|source| source.outcome);
        let expected = [Outcome::Cached, Outcome::PartlyCached, Outcome::Failed, Outcome::Unfinished];
        assert_eq!(Vec::from_iter(outcomes), expected);
    }
}
