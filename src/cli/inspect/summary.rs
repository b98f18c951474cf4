//! An inspection as text.

use crate::cli::inspect::baseline::Regression;
use crate::cli::inspect::coverage::{Runs, Verdict};
use crate::cli::inspect::read::Form;
use crate::cli::inspect::{Inspection, Kernel};
use crate::cli::text::{self, Row, percent, size, wrapped};
use cudagen_config::toolchain::{Version, releases};
use std::collections::BTreeMap;

/// About a screenful.
const WORST: usize = 25;

pub(super) fn of(title: &str, inspection: &Inspection, lists_all: bool) -> String {
    let total = size(inspection.images.iter().map(|image| image.bytes).sum());
    let mut parts = vec![
        wrapped(&format!("{total} of device code in {title}"), 0),
        text::table(&["image", "kind", "count", "size", "unpacked"], &images(inspection)),
        text::table(&["GPU", "such as", "runs", "lowest driver"], &gpus(&inspection.gpus)),
    ];
    let kernels =
        &inspection.kernels[..if lists_all { inspection.kernels.len() } else { inspection.kernels.len().min(WORST) }];
    if !kernels.is_empty() {
        let head = ["kernel", "arch", "regs", "shared", "const", "stack", "spills", "occ.", "limit", "block"];
        parts.push(text::table(&head, &kernels.iter().map(kernel).collect::<Vec<_>>()));
        let block = inspection.launch.block.map_or("the best block size, which is the last column".into(), |block| {
            format!("blocks of {block} threads; the last column is the best block size")
        });
        let mut note = format!("Worst first; sizes in bytes. Occupancy is theoretical, for {block}.");
        if kernels.iter().any(|kernel| kernel.occupancy == Some(0.0)) {
            note += " 0% means that such a launch fails: `--block` is past the kernel's `__launch_bounds__` or registers, or `--shared` is too much.";
        }
        if kernels.iter().any(|kernel| kernel.resources.is_none()) {
            note += " PTX has no figures until the driver compiles it.";
        }
        if kernels.len() < inspection.kernels.len() {
            note +=
                &format!(" These are {} of {} rows; `--all` lists the rest.", kernels.len(), inspection.kernels.len());
        }
        parts.push(wrapped(&note, 0));
    }
    parts.join("\n\n")
}

fn images(inspection: &Inspection) -> Vec<Row> {
    let mut totals = BTreeMap::<_, (usize, u64, u64)>::new();
    for image in &inspection.images {
        let total = totals.entry((image.kind, image.target, image.relocatable)).or_default();
        *total = (total.0 + 1, total.1 + image.bytes, total.2 + image.unpacked_bytes);
    }
    let row = |((form, arch, relocatable), (count, bytes, unpacked)): ((Form, _, _), (usize, _, _))| {
        let kind = match form {
            Form::MachineCode if relocatable => "machine code, relocatable",
            Form::MachineCode => "machine code",
            Form::Ptx => "PTX",
            Form::Lto => "input for link-time optimisation",
        };
        Row::plain(vec![form.name(arch), kind.into(), count.to_string(), size(bytes), size(unpacked)])
    };
    totals.into_iter().map(row).collect()
}

/// Neighbours that run nothing share a row.
fn gpus(verdicts: &[Verdict]) -> Vec<Row> {
    let row = |group: &[Verdict]| {
        let first = &group[0];
        let last = &group[group.len() - 1];
        let (capability, products) = match group.len() {
            1 => (first.capability.clone(), first.products.to_owned()),
            _ => (
                format!("{}-{}", first.capability, last.capability),
                format!("{} ... {}", first.products, last.products),
            ),
        };
        let driver = first.lowest_driver_cuda.as_deref().and_then(Version::parse).map(releases::driver_name);
        let colour = match first.runs {
            Runs::MachineCode => text::GREEN,
            Runs::Jit => text::YELLOW,
            Runs::Partly | Runs::No => text::RED,
        };
        let runs = match first.runs {
            Runs::Partly => format!("partly: lacks {} of the fatbins", first.lacking.len()),
            runs => runs.name().into(),
        };
        Row { cells: vec![capability, products, runs, driver.unwrap_or_default()], style: colour }
    };
    verdicts.chunk_by(|a, b| a.runs == Runs::No && b.runs == Runs::No).map(row).collect()
}

fn kernel(kernel: &Kernel) -> Row {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".into());
    let own = kernel.resources.as_ref();
    let mut cells = vec![kernel.name.clone(), kernel.arch.clone()];
    let figures = own.map(|own| {
        [
            Some(own.registers.into()),
            Some(own.shared_bytes),
            Some(own.constant_bytes),
            Some(own.stack_bytes),
            own.spill_bytes,
        ]
    });
    cells.extend(
        (0..5).map(|at| or_dash(figures.map(|all| all[at].map_or("?".into(), |figure: u64| figure.to_string())))),
    );
    cells.push(or_dash(kernel.occupancy.map(percent)));
    cells.push(or_dash(kernel.limited_by.map(|limit| limit.name().replace(" memory", ""))));
    cells.push(or_dash(kernel.best_block_size.map(|block| block.to_string())));
    let spills = own.is_some_and(|own| own.spill_bytes > Some(0));
    Row { cells, style: if spills { text::RED } else { text::PLAIN } }
}

pub(super) fn of_regressions(regressions: &[Regression]) -> String {
    if regressions.is_empty() {
        return "No regression against the baseline.".into();
    }
    let row = |one: &Regression| {
        let kernel =
            one.signature.as_ref().zip(one.arch.as_ref()).map(|(signature, arch)| format!("{signature} on {arch}"));
        let subject =
            kernel.unwrap_or_else(|| format!("GPUs of capability {}", one.capability.as_deref().unwrap_or_default()));
        let [before, after] = [&one.before, &one.after].map(|value| value.to_string().replace('"', ""));
        Row::plain(vec![subject, one.field.into(), before, after])
    };
    text::table(&["regression", "in", "before", "now"], &regressions.iter().map(row).collect::<Vec<_>>())
}
