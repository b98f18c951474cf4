//! What each compute capability's multiprocessor has. A test holds these against NVIDIA's own headers.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use cudagen_config::arch::Capability;

pub(crate) const WARP: u32 = 32;
pub(crate) const THREADS_PER_BLOCK: u32 = 1024;
pub(super) const REGISTERS_PER_SM: u32 = 65_536;
pub(crate) const REGISTERS_PER_THREAD: u32 = 255;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Hardware {
    pub capability: Capability,
    pub threads_per_sm: u32,
    pub blocks_per_sm: u32,
    pub shared_per_sm: u32,
}

/// Capabilities, then threads, blocks and KiB of shared memory for each multiprocessor.
const TABLE: &[(&[u32], u32, u32, u32)] = &[
    (&[50, 53, 60, 62], 2048, 32, 64),
    (&[52, 61, 70], 2048, 32, 96),
    (&[75], 1024, 16, 64),
    (&[80], 2048, 32, 164),
    (&[86, 88], 1536, 16, 100),
    (&[87], 1536, 16, 164),
    (&[89, 120, 121], 1536, 24, 100),
    (&[90, 100, 103], 2048, 32, 228),
    (&[107], 1024, 16, 228),
    (&[101, 110], 1536, 24, 228),
];

impl Hardware {
    pub fn all() -> Vec<Self> {
        let rows = TABLE.iter().flat_map(|&(numbers, threads_per_sm, blocks_per_sm, shared)| {
            numbers.iter().map(move |number| Self {
                capability: Capability::from_number(*number),
                threads_per_sm,
                blocks_per_sm,
                shared_per_sm: shared * 1024,
            })
        });
        let mut all: Vec<_> = rows.collect();
        all.sort_by_key(|hardware| hardware.capability);
        all
    }

    pub fn of(capability: Capability) -> Result<Self> {
        let all = Self::all();
        all.iter().copied().find(|hardware| hardware.capability == capability).ok_or_else(|| {
            Error::new(
                ErrorKind::Architecture,
                format!("the limits of compute capability {capability} are not known, so neither is its occupancy"),
            )
            .detail(format!("known: {}", join(all.iter().map(|hardware| hardware.capability), ", ")))
            .fix("update cudagen, or ask that GPU's driver with cuOccupancyMaxActiveBlocksPerMultiprocessor")
        })
    }

    /// What the driver takes of the shared memory for each block.
    pub fn reserved_shared(&self) -> u32 {
        if self.capability.major >= 8 { 1024 } else { 0 }
    }

    /// The most shared memory that a block can have, with the opt-in for more than 48 KiB, where there is one.
    pub fn shared_per_block(&self) -> u32 {
        if self.capability.major >= 7 { self.shared_per_sm - self.reserved_shared() } else { 48 * 1024 }
    }

    pub(super) fn shared_granularity(&self) -> u32 {
        if self.capability.major >= 8 { 128 } else { 256 }
    }

    pub(super) fn registers_per_block(&self) -> u32 {
        if matches!(self.capability.number(), 53 | 62) { REGISTERS_PER_SM / 2 } else { REGISTERS_PER_SM }
    }

    /// The register file is split, and a warp lives in one part.
    pub(super) fn partitions(&self) -> u32 {
        if self.capability.number() == 60 { 2 } else { 4 }
    }

    /// This is `None` where barriers never limit the blocks.
    pub(super) fn barriers_per_sm(&self) -> Option<u32> {
        let for_each_block = if matches!(self.capability.number(), 90 | 100) { 2 } else { 1 };
        (self.capability.major >= 9).then_some(self.blocks_per_sm * for_each_block)
    }
}
