//! The last phases of device code: from PTX to machine code, and from both to fatbins.

use super::edits::{Lowered, Origin};
use super::front_end::Unit;
use super::script::{Assembly, Part, Target};
use super::{Job, remarks};
use crate::arch::Arch;
use crate::base::codec::{Bytes, codec};
use crate::base::error::{Error, Result};
use crate::config::Split;
use crate::exec::Key;
use crate::nvcc::stage::{Kernels, Stage};
use crate::plan::Format;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

const PTX_FILE: &str = "unit.ptx";
/// Stands for the PTX file in cached warnings, because its real path differs in every run.
const PTX_PLACEHOLDER: &str = "\0";

/// Which piece of each unit goes into an image, and the kernels that the image serves. The first image serves the rest.
pub(super) type Layout = BTreeMap<Vec<usize>, BTreeSet<String>>;

struct Assembled {
    cubin: Bytes,
    warnings: String,
}
codec! { struct Assembled { cubin, warnings } }

/// A source's device code in its final form.
pub(super) struct Bundled {
    /// The fatbins, in the layout's order.
    pub images: Vec<Bytes>,
    /// What ptxas said for each unit.
    pub warnings: Vec<String>,
    /// Whether a warning is missing from those, because it could be about a kernel that a patch has replaced.
    pub has_doubtful_warning: bool,
}

/// One run of ptxas.
struct Task<'a> {
    unit: usize,
    piece: usize,
    assembly: &'a Assembly,
    ptx: Cow<'a, str>,
}

/// A kernel has one image for all architectures, so each combination of pieces that some kernel needs is an image.
pub(super) fn layout(lowered: &[Lowered]) -> Layout {
    let mut layout = Layout::from([(vec![0; lowered.len()], BTreeSet::new())]);
    for symbol in lowered.iter().flat_map(|one| &one.pieces).flat_map(|piece| &piece.kernels) {
        layout.entry(lowered.iter().map(|one| one.home_of(symbol)).collect()).or_default().insert(symbol.clone());
    }
    layout
}

impl Job<'_> {
    pub(super) fn images(&self, units: &[Unit], lowered: &[Lowered]) -> Result<Bundled> {
        let mut tasks = Vec::new();
        for (index, (unit, one)) in units.iter().zip(lowered).enumerate() {
            for target in &unit.targets {
                for assembly in &target.assemblies {
                    let task = |piece| Task { unit: index, piece, assembly, ptx: ptx_for(unit, one, piece, target) };
                    tasks.extend((0..one.pieces.len()).map(task));
                }
            }
        }
        // Assembling takes about a quarter of the front end's time.
        let cost = self.expected_time(&units[0].text) / 4;
        let assembled =
            Error::gather(self.executor.jobs.map(&tasks, |_| cost, |task| self.assemble(task, &lowered[task.unit])))?;

        let mut warnings = vec![String::new(); units.len()];
        let mut has_doubtful_warning = false;
        for (task, done) in tasks.iter().zip(&assembled) {
            let one = &lowered[task.unit];
            let current = match one.fingerprints.as_ref().filter(|_| one.pieces.len() > 1) {
                None => Some(done.warnings.clone()),
                Some(all) => remarks::current(&done.warnings, |symbol| {
                    all.kernels.contains_key(symbol).then(|| one.home_of(symbol) == task.piece)
                }),
            };
            match current {
                Some(said) => warnings[task.unit] += &said.replace(PTX_PLACEHOLDER, &format!("{} (PTX)", self.source)),
                None => has_doubtful_warning = true,
            }
        }
        let bundle = |pieces: &Vec<usize>| {
            let mut parts = Vec::new();
            for (task, done) in tasks.iter().zip(&assembled).filter(|(task, _)| task.piece == pieces[task.unit]) {
                parts.extend(task.assembly.part.iter().map(|part| (part, Cow::from(&done.cubin.0[..]))));
            }
            for ((unit, one), piece) in units.iter().zip(lowered).zip(pieces) {
                let ptx = |target: &&Target| ptx_for(unit, one, *piece, target).into_owned().into_bytes();
                parts
                    .extend(unit.targets.iter().filter_map(|target| Some((target.part.as_ref()?, ptx(target).into()))));
            }
            self.bundle(parts)
        };
        let images = self.executor.jobs.map(&Vec::from_iter(layout(lowered).into_keys()), |_| cost, bundle);
        Ok(Bundled { images: Error::gather(images)?, warnings, has_doubtful_warning })
    }

    fn assemble(&self, task: &Task, lowered: &Lowered) -> Result<Assembled> {
        let tool = self.tool(&task.assembly.command);
        let mut action = self.action(&tool).input(PTX_FILE, task.ptx.as_bytes());
        if task.assembly.part.is_some() {
            action = action.output("-o", "unit.cubin");
        }
        let served = lowered.pieces[task.piece].kernels.iter().map(|symbol| crate::cpp::demangle::unqualified(symbol));
        let names = Vec::from_iter(BTreeSet::from_iter(served));
        let kernels = if task.piece == 0 { Kernels::All } else { Kernels::Only(&names, None) };
        let step = Stage::Assemble(kernels).for_arch(self.source, &task.assembly.name);
        let run = |threads: usize| {
            let action = action.clone().args((threads > 1).then(|| format!("--split-compile={threads}")));
            let outputs = self.run(&action, &step)?;
            let cubin = if task.assembly.part.is_some() { outputs.bytes("unit.cubin")? } else { Vec::new() };
            Ok(Assembled {
                cubin: Bytes(cubin),
                warnings: outputs.printed.replace(&outputs.scratch.argument(PTX_FILE), PTX_PLACEHOLDER),
            })
        };
        // Threads leave the machine code as it is, but ptxas records their number, which a release must not depend on.
        let may_vary = self.strategy.incremental || self.strategy.split == Split::Auto;
        let (alone, threaded) = (Key::of(&action), Key::of(&("threaded", &action)));
        if may_vary && let Some(earlier) = self.executor.cache.get(threaded) {
            return Ok(earlier);
        }
        let is_new = task.piece + 1 == lowered.pieces.len();
        if may_vary
            && is_new
            && let Origin::Slices(parts @ 2..) = lowered.origin
            && self.has_threads(task.assembly)
        {
            let most = parts.max(self.claim.cores());
            return self.memoize(threaded, &step, || self.executor.jobs.with_idle_slots(most, run));
        }
        self.memoize(alone, &step, || run(1))
    }

    /// Whether ptxas can use threads, and the user has not told it how many.
    fn has_threads(&self, assembly: &Assembly) -> bool {
        let tool = self.tool(&super::script::Command { arguments: Vec::new(), ..assembly.command.clone() });
        let action = self.action(&tool).arg("--help");
        let ask = || Ok(self.executor.run_quick(&action, "ptxas gave no help")?.printed.contains("--split-compile"));
        !assembly.command.arguments.iter().any(|argument| argument.contains("split-compile"))
            && self.executor.cache.memoize(&action, ask).unwrap_or(false)
    }

    fn bundle(&self, mut parts: Vec<(&Part, Cow<[u8]>)>) -> Result<Bytes> {
        // An object has nvcc's own order. A module's fatbin lists its architectures from the lowest.
        let arch = |part: &Part| Arch::parse(part.option.split("sm=").nth(1)?.split(',').next()?);
        parts.sort_by_key(|(part, _)| match self.format {
            Format::Object => (None, false, part.position),
            Format::Fatbin | Format::Ptx => (arch(part), part.option.contains("=ptx"), part.position),
        });
        let mut command = self.script.bundle.clone();
        for argument in command.arguments.iter_mut().filter(|argument| argument.starts_with("--ident=")) {
            *argument = format!("--ident={}", self.source);
        }
        let tool = self.tool(&command);
        let mut action = self.action(&tool).in_scratch().arg("--create=image");
        for (part, bytes) in parts {
            let file = format!("part-{}", part.position);
            action = action.unlisted_input(&file, bytes).arg(format!("{}{file}", part.option));
        }
        let step = Stage::Bundle.of(self.source);
        self.memoize(Key::of(&action), &step, || Ok(Bytes(self.run(&action, &step)?.bytes("image")?)))
    }
}

/// A piece's PTX for one of its unit's architectures.
pub(super) fn ptx_for<'a>(unit: &Unit, lowered: &'a Lowered, piece: usize, target: &Target) -> Cow<'a, str> {
    retargeted(&lowered.pieces[piece].ptx, unit.name(), &target.name)
}

pub(super) fn retargeted<'a>(ptx: &'a str, from: &str, to: &str) -> Cow<'a, str> {
    if from == to {
        ptx.into()
    } else {
        ptx.replacen(&format!("\n.target sm_{from}"), &format!("\n.target sm_{to}"), 1).into()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn shared_ptx_differs_only_in_its_target() {
        let ptx = crate::nvcc::captured("unit.ptx");
        let moved = super::retargeted(&ptx, "80", "86");
        let changed: Vec<_> = ptx.lines().zip(moved.lines()).filter(|(old, new)| old != new).collect();
        assert_eq!(changed, [(".target sm_80", ".target sm_86")]);
    }
}
