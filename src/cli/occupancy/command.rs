//! `cargo cudagen occupancy`

use crate::cli::occupancy::hardware::{Hardware, REGISTERS_PER_THREAD, THREADS_PER_BLOCK, WARP};
use crate::cli::occupancy::{Demand, Resource};
use crate::cli::text::{self, Row, percent, wrapped};
use crate::cli::{devices, print_json, print_report};
use clap::value_parser;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A compute capability or a product, such as 86, 8.6 or rtx4090
    #[arg(long, visible_alias = "gpu", value_name = "GPU", default_value = "native")]
    arch: String,
    /// Registers for each thread
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(0..=i64::from(REGISTERS_PER_THREAD)))]
    registers: u32,
    /// Threads in a block [default: the best number]
    #[arg(long, value_name = "THREADS", value_parser = block_size())]
    block: Option<u32>,
    /// Shared memory for each block, static and dynamic together
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    shared: u64,
    /// Barriers that a block uses; `__syncthreads()` is one
    #[arg(long, value_name = "COUNT", default_value_t = 1, value_parser = value_parser!(u32).range(0..=16))]
    barriers: u32,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn block_size() -> clap::builder::RangedI64ValueParser<u32> {
    value_parser!(u32).range(1..=i64::from(THREADS_PER_BLOCK))
}

pub(crate) fn run(env: &Environment, arguments: &Arguments) -> Result<()> {
    let Arguments { registers, shared, barriers, .. } = *arguments;
    let hardware = Hardware::of(devices::capability(env, &arguments.arch, "--arch")?)?;
    let demand = Demand { registers, shared_bytes: shared, barriers, min_threads: 1, max_threads: THREADS_PER_BLOCK };
    let best = demand.best(&hardware);
    let found = demand.at(&hardware, arguments.block.unwrap_or(best.block));
    let most_warps = hardware.threads_per_sm / WARP;
    if arguments.json {
        let mut report = serde_json::json!(found);
        report["capability"] = hardware.capability.to_string().into();
        report["max_warps_per_sm"] = most_warps.into();
        report["best_block_size"] = (best.blocks_per_sm > 0).then_some(best.block).into();
        return print_json(report);
    }

    let capability = hardware.capability;
    let limit = found.limited_by.name();
    let mut lines = vec![match found.blocks_per_sm {
        0 => format!(
            "A block of {} threads cannot be launched on capability {capability}, for lack of {limit}.",
            found.block
        ),
        blocks => format!(
            "{} occupancy on capability {capability}, limited by {limit}: each SM holds {blocks} blocks of {} threads, or {} of its {most_warps} warps.",
            percent(found.occupancy),
            found.block,
            found.warps_per_sm
        ),
    }];
    let fits_more = |demand: Demand| demand.at(&hardware, found.block).blocks_per_sm > found.blocks_per_sm;
    lines.extend(match found.limited_by {
        Resource::Registers => (1..registers)
            .rfind(|&registers| fits_more(Demand { registers, ..demand }))
            .map(|registers| format!("With {registers} registers, more blocks fit.")),
        Resource::SharedMemory => (0..shared.min(u64::from(hardware.shared_per_sm)).div_ceil(128))
            .map(|steps| steps * 128)
            .rfind(|&shared_bytes| fits_more(Demand { shared_bytes, ..demand }))
            .map(|bytes| format!("With {bytes} bytes of shared memory, more blocks fit.")),
        _ => None,
    });
    lines.extend(
        (best.occupancy > found.occupancy)
            .then(|| format!("Blocks of {} threads reach {}.", best.block, percent(best.occupancy))),
    );
    let row = |(resource, blocks): (&Resource, &u32)| Row {
        cells: vec![resource.name().to_owned(), blocks.to_string()],
        style: if *resource == found.limited_by { text::YELLOW } else { text::PLAIN },
    };
    let table = text::table(&["resource", "blocks it allows"], &found.limits.iter().map(row).collect::<Vec<_>>());
    print_report(format_args!("{}\n\n{table}", wrapped(&lines.join("\n"), 0)))
}
