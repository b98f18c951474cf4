//! Writes down which GPUs a build runs on, so that generated code needs no rules of its own.

use crate::writer::RustWriter;
use cudagen_config::arch::{Arch, Architectures, Capability, Requirement, Support, Version};
use std::ops::RangeInclusive;

/// What generated code asks the driver about a GPU.
pub(super) const QUESTIONS: &str = include_str!("../../runtime/gpus.rs");

/// Neighbouring compute capabilities that get the same answer, as in `80..=89`.
struct Range<T> {
    numbers: RangeInclusive<u32>,
    answer: T,
}

/// Asks about every capability, since a program may meet GPUs that do not exist yet.
fn ranges<T: PartialEq>(answer_for: impl Fn(Capability) -> Option<T>) -> Vec<Range<T>> {
    let mut all = Vec::<Range<T>>::new();
    for number in 10..=999 {
        let Some(answer) = answer_for(Capability::from_number(number)) else { continue };
        match all.last_mut() {
            Some(last) if last.numbers.end() + 1 == number && last.answer == answer => {
                last.numbers = *last.numbers.start()..=number;
            }
            _ => all.push(Range { numbers: number..=number, answer }),
        }
    }
    all
}

/// The runtime's table of the architectures that each GPU can load.
pub(super) fn write_loadable(out: &mut RustWriter, built_for: Option<&Architectures>) {
    let loadable = |gpu| Some(built_for?.loadable_on(gpu)).filter(|list| !list.is_empty());
    out.between("static LOADABLE: &[Loadable] = &[", "];", |out| {
        for Range { numbers, answer } in ranges(loadable) {
            let names = Vec::from_iter(answer.iter().map(Arch::to_string));
            out.line(format_args!("Loadable {{ gpus: {numbers:?}, architectures: &{names:?} }},"));
        }
    });
}

/// The value `SUPPORT`, in a child of the module that has the constant `architectures`.
pub(super) fn write_support(
    out: &mut RustWriter,
    architectures: &str,
    built_for: Option<&Architectures>,
    requires: Option<&Requirement>,
) {
    let is_admitted = |gpu| requires.is_none_or(|wanted| wanted.adapt(Arch::plain(gpu)).is_some());
    let ranges = ranges(|gpu| oldest_driver(built_for.filter(|_| is_admitted(gpu))?, gpu));
    out.line(format_args!(
        "const SUPPORT: Support = Support {{ architectures: super::{architectures}, oldest_driver }};"
    ));
    out.line("#[allow(clippy::match_single_binding)]");
    out.block("fn oldest_driver(capability: i32) -> Option<i32>", |out| {
        out.block("match capability", |out| {
            for Range { numbers, answer } in &ranges {
                out.line(format_args!("{numbers:?} => Some({}),", answer.major * 1000 + answer.minor * 10));
            }
            out.line("_ => None,");
        });
    });
}

/// The CUDA version that a driver must support to load a build's code on a GPU, if the GPU can run it at all.
fn oldest_driver(built_for: &Architectures, gpu: Capability) -> Option<Version> {
    let toolkit = built_for.toolkit().unwrap_or(Version::new(0, 0));
    match built_for.support_for(gpu) {
        Support::None => None,
        Support::Ptx => Some(toolkit),
        Support::MachineCode => Some(Version::new(toolkit.major, 0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tegra_runs_a_desktop_gpus_machine_code_only_from_the_toolkit_that_unified_them() {
        let arms = |toolkit: Version| {
            let built = Architectures::from_image_names("sm_80", "a test").unwrap().built_with(toolkit);
            Vec::from_iter(ranges(|gpu| oldest_driver(&built, gpu)).into_iter().map(|range| range.numbers))
        };
        assert!(!arms(Version::new(13, 0)).iter().any(|numbers| numbers.contains(&87)));
        assert_eq!(arms(Version::new(13, 2)), [80..=89]);
    }
}
