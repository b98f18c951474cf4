//! Writes down which GPUs a build runs on, so that generated code needs no rules of its own.

use crate::writer::RustWriter;
use cudagen_config::arch::{Arch, Architectures, Capability, Requirement, Support, Version};
use std::ops::RangeInclusive;

const DRIVER_VERSION: &str = include_str!("../../runtime/driver_version.rs");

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

/// The function that tells whether a module with host code runs on a GPU, under this name.
pub(super) fn write_runs_on(
    out: &mut RustWriter,
    name: &str,
    built_for: Option<&Architectures>,
    requires: Option<&Requirement>,
) {
    let is_admitted = |gpu| requires.is_none_or(|wanted| wanted.adapt(Arch::plain(gpu)).is_some());
    let ranges = ranges(|gpu| oldest_driver(built_for.filter(|_| is_admitted(gpu))?, gpu));
    out.line("#[doc(inline)]");
    out.line(format_args!("pub use self::cudagen_gpus::{name};"));
    // In a module of its own, no constant of the user's can be taken for a parameter.
    out.module("mod cudagen_gpus", |out| {
        out.doc(
            "Whether all of this module has code for a GPU of this compute capability, its `requires` admits that GPU,",
        );
        out.doc("and this machine's driver, if it has one, is new enough to load that code.");
        if ranges.is_empty() {
            return out.line(format_args!("pub const fn {name}(_major: i32, _minor: i32) -> bool {{ false }}"));
        }
        out.block(format_args!("pub fn {name}(major: i32, minor: i32) -> bool"), |out| {
            out.line("let (1..=99, 0..=9) = (major, minor) else { return false };");
            out.between("let oldest_driver = match major * 10 + minor {", "};", |out| {
                for Range { numbers, answer } in &ranges {
                    out.line(format_args!("{numbers:?} => {},", answer.major * 1000 + answer.minor * 10));
                }
                out.line("_ => return false,");
            });
            out.line("driver_version().is_none_or(|version| version >= oldest_driver)");
        });
        out.blank();
        out.verbatim(DRIVER_VERSION);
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
