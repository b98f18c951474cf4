//! Compares the facts of committed bindings with those of a build.

use super::facts::{Extent, Fact, Facts, Subject, Topic};
use cudagen_base::error::Result;
use cudagen_config::Instances;
use cudagen_cpp::demangle;
use std::fmt;

/// What committed bindings are checked with, apart from the facts.
pub struct Build<'a> {
    pub architectures: &'a [String],
    /// The tables of `instances` whose feature is off, or whose `requires` no architecture meets.
    pub left_out: &'a [&'a Instances],
    /// Asks the compiler for the kernels and variables that another architecture has.
    pub members_on: &'a dyn Fn(&str) -> Result<Vec<Subject>>,
}

/// How a build differs from committed facts.
#[derive(Default)]
pub(super) struct Differences {
    pub stale: Vec<Change>,
    /// Kernels and variables that are new, but only on architectures that the facts do not cover.
    pub new_elsewhere: Vec<Subject>,
}

pub(super) enum Change {
    New(Subject),
    Gone(Subject),
    Altered { subject: Subject, old: String, new: String },
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::New(subject) => write!(f, "{subject} is new"),
            Self::Gone(subject) => write!(f, "{subject} is gone"),
            Self::Altered { subject, old, new } => match subject.topic {
                Topic::File => write!(f, "{subject} has changed"),
                Topic::Branches => write!(f, "{subject} takes other branches of its `#if`s"),
                _ => write!(f, "{subject} was {old}, and is {new}"),
            },
        }
    }
}

/// `covered` are the architectures for which the `committed` facts were found.
pub(super) fn between(mut committed: Facts, covered: &[String], now: &Facts, build: &Build) -> Result<Differences> {
    let stand_ins = stand_ins(build.architectures, covered);
    for table in build.left_out {
        excuse_instances(&mut committed, now, &table.template, build.left_out, &stand_ins);
    }
    let mut found = Differences::default();
    for (fact, extent) in &now.all {
        if committed.all.contains_key(fact) {
            continue;
        }
        let subject = fact.subject.clone();
        match (committed.values(&subject).first(), extent) {
            (Some(old), _) => {
                found.stale.push(Change::Altered { subject, old: (*old).to_owned(), new: fact.value.clone() })
            }
            (None, _) if may_lack(&committed, &subject, extent) => {}
            (None, Extent::On(list)) if !list.iter().any(|arch| covered.contains(arch)) => {
                found.new_elsewhere.push(subject)
            }
            (None, _) => found.stale.push(Change::New(subject)),
        }
    }

    // An `#if` may leave a kernel out for an architecture that is not covered, and then its stand-in still has it.
    let mut members_of_stand_ins = vec![None; stand_ins.len()];
    for (fact, extent) in &committed.all {
        let subject = &fact.subject;
        if now.all.contains_key(fact) || may_lack(now, subject, extent) || is_altered(subject, &committed, now) {
            continue;
        }
        if let Extent::On(list) = extent
            && !holds_on_any(extent, build.architectures)
        {
            let Some(index) = stand_ins.iter().position(|arch| list.contains(arch)) else { continue };
            let members = match &mut members_of_stand_ins[index] {
                Some(members) => members,
                unknown => unknown.insert((build.members_on)(&stand_ins[index])?),
            };
            if members.contains(subject) {
                continue;
            }
        }
        found.stale.push(Change::Gone(subject.clone()));
    }
    Ok(found)
}

/// Whether one side may lack a fact that the other has with this extent.
fn may_lack(side: &Facts, subject: &Subject, extent: &Extent) -> bool {
    match extent {
        Extent::WherePresent => !side.has(subject),
        Extent::WithType(name) => !side.has(&Subject::new(Topic::Type, name)),
        Extent::Always | Extent::On(_) => false,
    }
}

fn is_altered(subject: &Subject, committed: &Facts, now: &Facts) -> bool {
    let old = committed.values(subject);
    now.values(subject).iter().any(|value| !old.contains(value))
}

fn holds_on_any(extent: &Extent, built: &[String]) -> bool {
    // What `90` has, `90a` has too.
    let is_built = |arch: &String| built.iter().any(|now| now == arch || now.trim_end_matches(['a', 'f']) == arch);
    matches!(extent, Extent::On(list) if list.iter().any(is_built))
}

/// Lets as many instances of a template be missing from `now` as its tables that this build leaves out ask for.
fn excuse_instances(committed: &mut Facts, now: &Facts, template: &str, left_out: &[&Instances], built: &[String]) {
    let mut switched_off = 0;
    for table in left_out.iter().filter(|table| table.template == template) {
        switched_off += table.parameters.iter().map(|(_, arguments)| arguments.len()).product::<usize>();
    }
    let mut missing = Vec::new();
    for (fact, extent) in &mut committed.all {
        if !now.all.contains_key(fact) && is_instance(fact, template) {
            missing.push(extent);
        }
    }
    if missing.iter().filter(|extent| holds_on_any(extent, built)).count() <= switched_off {
        for extent in missing {
            *extent = Extent::WherePresent;
        }
    }
}

fn is_instance(fact: &Fact, template: &str) -> bool {
    let Subject { topic: Topic::Kernel, name: symbol, .. } = &fact.subject else { return false };
    let name = demangle::without_arguments(&demangle::name(symbol));
    // A symbol that differs between builds stands here as a Rust name.
    name == template
        || name.ends_with(&format!("::{template}"))
        || name == *symbol && symbol.contains(&format!("{}_", template.replace("::", "_")))
}

/// For each architecture that is built, itself if it is covered, or else the highest covered one that is not newer,
/// or else the lowest.
fn stand_ins(built: &[String], covered: &[String]) -> Vec<String> {
    let number = |name: &str| name.trim_end_matches(['a', 'f']).parse::<u32>().ok();
    let plain = || covered.iter().filter(|name| !name.ends_with(['a', 'f']));
    let nearest = |arch: &String| {
        let below = plain().filter(|name| number(name) <= number(arch)).max_by_key(|name| number(name));
        let lowest = || plain().min_by_key(|name| number(name)).or(covered.first());
        covered.iter().find(|name| *name == arch).or(below).or_else(lowest).cloned()
    };
    built.iter().filter_map(nearest).collect()
}
