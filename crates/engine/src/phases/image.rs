//! The last phases of device code: from PTX to machine code, and from both to fatbins.

use super::front_end::{self, Unit};
use super::job::Job;
use super::overlay::{self, Overlay};
use super::pieces::{Origin, Pieces};
use super::remarks;
use cudagen_base::codec::Bytes;
use cudagen_config::arch::Arch;
use cudagen_config::plan::Format;
use cudagen_config::plan::Parts;
use cudagen_exec::{ActionResult, PureAction, Step};
use cudagen_nvcc::attempt::{self, Attempt};
use cudagen_nvcc::stage::{Kernels, Stage};
use cudagen_nvcc::tools::script::{Assembly, Command, Part};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

const PTX_FILE: &str = "unit.ptx";
const CUBIN_FILE: &str = "unit.cubin";
/// Nothing says how many cores a worker has idle, and further threads gain little.
const THREADS_ON_WORKER: usize = 8;

/// Which piece of each unit goes into an image, and the kernels that the image serves. The first image serves the rest.
pub(super) type Layout = BTreeMap<Vec<usize>, BTreeSet<String>>;

/// A source's device code in its final form.
pub(super) struct Bundled {
    /// The fatbins, in the layout's order, or the one cubin. There are none for PTX.
    pub images: Vec<Bytes>,
    /// The id that the images of a relocatable object have in place of the job's.
    pub module_id: Option<String>,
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

struct Assembled {
    cubin: Vec<u8>,
    warnings: String,
}

/// One of a fatbin's parts, with its content.
struct Member<'a> {
    part: &'a Part,
    content: Cow<'a, [u8]>,
}

/// A kernel has one image for all architectures, so each combination of pieces that some kernel needs is an image.
pub(super) fn layout(of_units: &[Pieces]) -> Layout {
    let mut layout = Layout::from([(vec![0; of_units.len()], BTreeSet::new())]);
    for symbol in of_units.iter().flat_map(|pieces| &pieces.all).flat_map(|piece| &piece.kernels) {
        layout
            .entry(of_units.iter().map(|pieces| pieces.home_of(symbol)).collect())
            .or_default()
            .insert(symbol.clone());
    }
    layout
}

/// `overlays` has an entry for each unit, which is `None` unless it is relocatable and has a patch.
pub(super) fn build(job: &Job, units: &[Unit], of_units: &[Pieces], overlays: &[Option<Overlay>]) -> Attempt<Bundled> {
    let mut tasks = Vec::new();
    for (index, (unit, pieces)) in units.iter().zip(of_units).enumerate() {
        for target in &unit.targets {
            for assembly in &target.assemblies {
                for (number, piece) in pieces.all.iter().enumerate() {
                    let overlay = overlays[index].as_ref().filter(|_| number > 0);
                    let ptx = retargeted(overlay.map_or(&piece.ptx, |one| &one.patch), unit.name(), &target.name);
                    tasks.push(Task { unit: index, piece: number, assembly, ptx });
                }
            }
        }
    }
    // Assembling takes about a quarter of the front end's time.
    let cost = units[0].text.expected_time() / 4;
    let mut assembled =
        attempt::all(job.executor.jobs.map(&tasks, |_| cost, |task| assemble(job, task, &of_units[task.unit])))?;

    let mut warnings = vec![String::new(); units.len()];
    let mut has_doubtful_warning = false;
    for (task, done) in tasks.iter().zip(&assembled) {
        match current_warnings(&done.warnings, &of_units[task.unit], task.piece) {
            Some(said) => warnings[task.unit] += &said.replace(PTX_FILE, &format!("{} (PTX)", job.source())),
            None => has_doubtful_warning = true,
        }
    }
    for (task, done) in tasks.iter().zip(&mut assembled) {
        if task.piece == 0 && overlays[task.unit].is_some() && task.assembly.part.is_some() {
            done.cubin = overlay::without_replaced(job, &done.cubin, &of_units[task.unit].all[1].kernels)?;
        }
    }
    let module_id = job.own_module_id(of_units.iter().flat_map(|pieces| &pieces.all).map(|piece| piece.ptx.as_str()));
    let bundle_of = |chosen: &Vec<usize>| {
        let mut members = Vec::new();
        for (task, done) in tasks.iter().zip(&assembled).filter(|(task, _)| task.piece == chosen[task.unit]) {
            members.extend(task.assembly.part.iter().map(|part| Member { part, content: done.cubin[..].into() }));
        }
        for (index, (unit, pieces)) in units.iter().zip(of_units).enumerate() {
            let ptx = match &overlays[index] {
                _ if job.is_relocatable() && chosen[index] > 0 => overlay::empty_like(&pieces.all[0].ptx),
                Some(overlay) => &overlay.whole,
                None => &pieces.all[chosen[index]].ptx,
            };
            for target in &unit.targets {
                let ptx = || retargeted(ptx, unit.name(), &target.name).into_owned().into_bytes();
                members.extend(target.part.iter().map(|part| Member { part, content: ptx().into() }));
                let lto = &pieces.front_end.lto[..];
                members.extend(target.lto_part.iter().map(|part| Member { part, content: lto.into() }));
            }
        }
        if let Some(id) = &module_id {
            members.iter_mut().for_each(|member| job.rename_module(member.content.to_mut(), id));
        }
        bundle(job, members)
    };
    let choices = match job.is_relocatable() {
        true => Vec::from_iter(
            (0..=usize::from(overlays.iter().any(Option::is_some))).map(|piece| vec![piece; units.len()]),
        ),
        false => Vec::from_iter(layout(of_units).into_keys()),
    };
    let images = match job.request.format {
        Format::Ptx => Vec::new(),
        Format::Cubin => Vec::from_iter(assembled.first().map(|done| Bytes(done.cubin.clone()))),
        Format::Fatbin | Format::Object => attempt::all(job.executor.jobs.map(&choices, |_| cost, bundle_of))?,
    };
    Ok(Bundled { images, module_id, warnings, has_doubtful_warning })
}

/// What ptxas said of the kernels that a piece still serves. Returns `None` where that cannot be told from the rest.
fn current_warnings(said: &str, pieces: &Pieces, piece: usize) -> Option<String> {
    let Some(known) = pieces.fingerprints.as_ref().filter(|_| pieces.all.len() > 1) else {
        return Some(said.to_owned());
    };
    remarks::current(said, |symbol| match symbol.contains(overlay::REPLACED) {
        true => Some(false),
        false => known.kernels.contains_key(symbol).then(|| pieces.home_of(symbol) == piece),
    })
}

fn assemble(job: &Job, task: &Task, pieces: &Pieces) -> Attempt<Assembled> {
    let mut action = job.tools.toolkit_action(&task.assembly.command)?.input(PTX_FILE, task.ptx.as_bytes());
    if task.assembly.part.is_some() {
        action = action.output("-o", CUBIN_FILE);
    }
    let names = front_end::short_names(pieces.all[task.piece].kernels.iter());
    let kernels = if task.piece == 0 { Kernels::All } else { Kernels::Only(&names, None) };
    let stage = Stage::Assemble(kernels);
    let step = stage.for_arch(job.source(), &task.assembly.name).guessed_at(stage.guess(&action));
    let most_threads = match pieces.origin {
        Origin::Slices(parts @ 2..) if task.piece + 1 == pieces.all.len() => parts.max(job.request.claim.cores()),
        // An edit that has all kernels assembled again leaves the other cores with nothing to do.
        Origin::Slices(_) if task.piece == 0 => job.request.claim.cores(),
        Origin::Slices(_) | Origin::Whole => 1,
    };
    // Threads leave the machine code as it is, but ptxas records their number, which a release must not depend on.
    let mut result = if job.strategy.incremental || job.strategy.parts == Parts::Auto {
        with_idle_cores(job, &action, &step, task.assembly, most_threads)?
    } else {
        job.execute(&action, &step)?
    };
    Ok(Assembled { cubin: result.take(CUBIN_FILE), warnings: result.printed })
}

/// Runs ptxas with up to `most` threads, unless the cache has its result for any number of them.
fn with_idle_cores(
    job: &Job,
    action: &PureAction,
    step: &Step,
    assembly: &Assembly,
    most: usize,
) -> Attempt<ActionResult> {
    let executor = job.executor;
    let threaded = |threads: usize| action.clone().args((threads > 1).then(|| format!("--split-compile={threads}")));
    job.batch.add(action);
    let mut earlier = executor.state.division(action.digest()).into_iter().chain((most > 1).then_some(1));
    if let Some(result) = earlier.find_map(|threads| job.look_up(&threaded(threads), step)) {
        return Ok(result);
    }
    if most == 1 || !has_threads(job, assembly) {
        return job.execute(action, step);
    }
    let run = |threads| {
        executor.state.put_division(action.digest(), threads);
        job.execute(&threaded(threads), step)
    };
    if executor.is_for_worker(step) && executor.workers() > 0 {
        run(most.min(THREADS_ON_WORKER))
    } else {
        executor.jobs.with_idle_slots(most.min(executor.jobs.limit()), run)
    }
}

/// Whether ptxas can use threads, and the user has not told it how many.
fn has_threads(job: &Job, assembly: &Assembly) -> bool {
    let tool = job.tools.local_tool(&Command { arguments: Vec::new(), ..assembly.command.clone() });
    let action = job.tools.local_action(&tool).arg("--help");
    let ask = || Ok(job.executor.run_quick(&action, "ptxas gave no help")?.printed.contains("--split-compile"));
    !assembly.command.arguments.iter().any(|argument| argument.contains("split-compile"))
        && job.executor.cache.memoize(&action, ask).unwrap_or(false)
}

fn bundle(job: &Job, mut members: Vec<Member>) -> Attempt<Bytes> {
    // A module's fatbin lists its architectures from the lowest.
    let arch = |part: &Part| Arch::parse(part.option.split("sm=").nth(1)?.split(',').next()?);
    let is_in_order_of_nvcc = job.request.format == Format::Object || job.request.module.is_none();
    members.sort_by_key(|Member { part, .. }| match is_in_order_of_nvcc {
        true => (None, false, part.position),
        false => (arch(part), part.option.contains("=ptx"), part.position),
    });
    let mut command = job.tools.script.bundle.clone();
    for argument in command.arguments.iter_mut().filter(|argument| argument.starts_with("--ident=")) {
        *argument = format!("--ident={}", job.source());
    }
    let mut action = job.tools.toolkit_action(&command)?.unlisted_output("image").arg("--create=image");
    for Member { part, content } in members {
        let file = format!("part-{}", part.position);
        action = action.unlisted_input(&file, content).arg(format!("{}{file}", part.option));
    }
    let step = Stage::Bundle.of(job.source()).guessed_at(Stage::Bundle.guess(&action));
    Ok(Bytes(job.execute(&action, &step)?.take("image")))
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
        let ptx = crate::captured("unit.ptx");
        let moved = super::retargeted(&ptx, "80", "86");
        let changed: Vec<_> = ptx.lines().zip(moved.lines()).filter(|(old, new)| old != new).collect();
        assert_eq!(changed, [(".target sm_80", ".target sm_86")]);
    }
}
