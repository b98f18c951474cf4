//! How many blocks of a kernel fit on one multiprocessor, and what stops more from fitting.

pub(super) mod command;
pub(crate) mod hardware;

use hardware::{Hardware, REGISTERS_PER_SM, REGISTERS_PER_THREAD, THREADS_PER_BLOCK, WARP};
use serde::Serialize;
use std::collections::BTreeMap;

/// A warp gets its registers in steps of this many.
const REGISTER_STEP: u32 = 256;

/// What a kernel needs, whatever its block size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Demand {
    pub registers: u32,
    /// Static and dynamic together.
    pub shared_bytes: u64,
    pub barriers: u32,
    /// The block sizes with which it can be launched.
    pub min_threads: u32,
    pub max_threads: u32,
}

/// The resources that limit occupancy, in the order in which they are blamed, where several allow equally many blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Resource {
    Warps,
    Registers,
    SharedMemory,
    Blocks,
    Barriers,
}

impl Resource {
    pub fn name(self) -> &'static str {
        match self {
            Self::Warps => "warps",
            Self::Registers => "registers",
            Self::SharedMemory => "shared memory",
            Self::Blocks => "blocks",
            Self::Barriers => "barriers",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Occupancy {
    pub block: u32,
    pub blocks_per_sm: u32,
    pub warps_per_sm: u32,
    pub occupancy: f64,
    pub limited_by: Resource,
    /// The blocks that each resource alone would allow.
    pub limits: BTreeMap<Resource, u32>,
}

impl Demand {
    pub fn at(&self, hardware: &Hardware, block: u32) -> Occupancy {
        let warps = block.max(1).div_ceil(WARP);
        let most_warps = hardware.threads_per_sm / WARP;
        let is_allowed = (self.min_threads..=self.max_threads.min(THREADS_PER_BLOCK)).contains(&block.max(1));
        let limits = [
            (Resource::Warps, Some(if is_allowed { most_warps / warps } else { 0 })),
            (Resource::Registers, self.by_registers(hardware, warps)),
            (Resource::SharedMemory, self.by_shared_memory(hardware)),
            (Resource::Blocks, Some(hardware.blocks_per_sm)),
            (Resource::Barriers, hardware.barriers_per_sm().and_then(|all| all.checked_div(self.barriers))),
        ];
        let limits: BTreeMap<_, _> = limits.into_iter().filter_map(|(name, blocks)| Some((name, blocks?))).collect();
        let tightest = limits.iter().map(|(name, blocks)| (*blocks, *name)).min();
        let (blocks_per_sm, limited_by) = tightest.unwrap_or((0, Resource::Warps));
        let warps_per_sm = blocks_per_sm * warps;
        let occupancy = f64::from(warps_per_sm) / f64::from(most_warps);
        Occupancy { block, blocks_per_sm, warps_per_sm, occupancy, limited_by, limits }
    }

    /// At every whole number of warps that the kernel allows.
    pub fn curve(&self, hardware: &Hardware) -> impl Iterator<Item = Occupancy> {
        let most = self.max_threads.clamp(1, THREADS_PER_BLOCK);
        (self.min_threads.clamp(1, most).div_ceil(WARP)..=most.div_ceil(WARP))
            .map(move |warps| self.at(hardware, most.min(warps * WARP)))
    }

    /// The largest block among those that keep the most threads resident, as the driver chooses.
    pub fn best(&self, hardware: &Hardware) -> Occupancy {
        let best = self.curve(hardware).max_by_key(|found| found.blocks_per_sm * found.block);
        best.unwrap_or_else(|| self.at(hardware, WARP))
    }

    fn by_registers(&self, hardware: &Hardware, warps: u32) -> Option<u32> {
        if self.registers > REGISTERS_PER_THREAD || warps > THREADS_PER_BLOCK / WARP {
            return Some(0);
        }
        let per_warp = (self.registers * WARP).next_multiple_of(REGISTER_STEP);
        // Registers are counted as if there were four parts even on 6.0, which refuses what the rest of its family would.
        if per_warp * warps.next_multiple_of(4) > hardware.registers_per_block() {
            return Some(0);
        }
        let parts = hardware.partitions();
        Some((REGISTERS_PER_SM / parts).checked_div(per_warp)? * parts / warps)
    }

    fn by_shared_memory(&self, hardware: &Hardware) -> Option<u32> {
        match u32::try_from(self.shared_bytes).ok().filter(|bytes| *bytes <= hardware.shared_per_block()) {
            Some(bytes) => hardware
                .shared_per_sm
                .checked_div((bytes + hardware.reserved_shared()).next_multiple_of(hardware.shared_granularity())),
            None => Some(0),
        }
    }
}

#[cfg(test)]
#[allow(clippy::disallowed_methods)]
mod tests {
    use super::*;
    use std::process::Command;

    /// Both the limits and the arithmetic are NVIDIA's: its `arch_traits.h` feeds its `cuda_occupancy.h`.
    #[test]
    fn agrees_with_nvidias_headers_on_every_capability() {
        let headers = std::env::var("NEWEST_HEADERS").expect("NEWEST_HEADERS is not set; run `cargo xtask test`");
        let folder = tempfile::tempdir().unwrap();
        let cuda = crate::script::detect_for_manifest().unwrap();
        let own = cuda.toolkit().include_dirs().iter().find(|folder| folder.join("cuda_occupancy.h").exists()).unwrap();
        for (include, is_newest) in [(headers.as_ref(), true), (own.as_path(), false)] {
            let oracle = folder.path().join("oracle");
            let mut compile = Command::new("g++");
            compile.args(["-std=c++17", "-w", "-include"]).arg(include.join("cuda_occupancy.h"));
            compile.args([format!("-I{headers}/cccl"), format!("-I{headers}")]);
            compile.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/occupancy.cpp")).arg("-o").arg(&oracle);
            cudagen_base::process::succeed(&mut compile, "g++ failed").unwrap();
            // 10.1 is the old number of 11.0.
            for hardware in Hardware::all().iter().filter(|hardware| hardware.capability.number() != 101) {
                let number = hardware.capability.number();
                if !is_newest
                    && !cuda.toolkit().supported.contains(&cudagen_config::arch::Arch::plain(hardware.capability))
                {
                    continue;
                }
                let lines = cudagen_base::process::succeed(Command::new(&oracle).arg(number.to_string()), "it failed")
                    .unwrap()
                    .stdout;
                assert!(lines.lines().count() > 10_000);
                for line in lines.lines() {
                    let numbers: Vec<u32> = line.split(' ').map(|word| word.parse().unwrap()).collect();
                    let [registers, shared, barriers, block, blocks, factors, best] = numbers[..] else {
                        panic!("{line}")
                    };
                    // Older headers lack or misjudge some limits on barriers.
                    if !is_newest && barriers > 1 {
                        continue;
                    }
                    let demand =
                        Demand { registers, shared_bytes: shared.into(), barriers, min_threads: 1, max_threads: 1024 };
                    let ours = demand.at(hardware, block);
                    assert_eq!(ours.blocks_per_sm, blocks, "{number}: {line}");
                    assert!(factors & 1 << ours.limited_by as u32 != 0, "{number}: {line}: {ours:?}");
                    assert!(best == 0 || demand.best(hardware).block == best, "{number}: {line}");
                }
            }
        }
    }
}
