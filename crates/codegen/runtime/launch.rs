/// A size in up to three dimensions: `n`, `(x, y)` or `(x, y, z)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dim([u32; 3]);

impl From<u32> for Dim {
    fn from(x: u32) -> Self {
        Self([x, 1, 1])
    }
}

impl From<(u32, u32)> for Dim {
    fn from((x, y): (u32, u32)) -> Self {
        Self([x, y, 1])
    }
}

impl From<(u32, u32, u32)> for Dim {
    fn from((x, y, z): (u32, u32, u32)) -> Self {
        Self([x, y, z])
    }
}

/// How a kernel is launched. Launchers for cudarc also take its `LaunchConfig`.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use]
pub struct Launch {
    extent: Extent,
    /// `None` is the size that the kernel demands, or else the size with the best occupancy.
    block: Option<[u32; 3]>,
    shared_bytes: u32,
    cluster: Option<[u32; 3]>,
    cooperative: bool,
    programmatic: bool,
    priority: Option<i32>,
    others: [Option<(u32, [u8; 64])>; Self::MOST_OTHERS],
    /// Says what was wrong with a call of `attribute`, which the launch then reports.
    fault: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extent {
    Blocks([u32; 3]),
    Threads([u64; 3]),
    Resident,
}

impl Launch {
    const MOST_OTHERS: usize = 4;

    #[inline]
    fn with(extent: Extent, block: Option<[u32; 3]>) -> Self {
        Self {
            extent,
            block,
            shared_bytes: 0,
            cluster: None,
            cooperative: false,
            programmatic: false,
            priority: None,
            others: [None; Self::MOST_OTHERS],
            fault: None,
        }
    }

    /// A grid of blocks, as in `<<<grid, block>>>`. For a kernel whose `__block_size__` has a size of clusters too,
    /// CUDA counts the grid in clusters.
    pub fn new(grid: impl Into<Dim>, block: impl Into<Dim>) -> Self {
        Self::with(Extent::Blocks(grid.into().0), Some(block.into().0))
    }

    /// At least `n` threads, in blocks of the size that the kernel demands or else of the size with the best occupancy.
    /// Here and in the other `for_` functions, the grid is rounded up to whole clusters, and no elements means no launch.
    /// A block that differs from the kernel's `__block_size__` is an error, unless it has one thread.
    pub fn for_elements(n: usize) -> Self {
        Self::with(Extent::Threads([n as u64, 1, 1]), None)
    }

    /// At least `n` threads, in blocks of `block`.
    pub fn for_1d(n: usize, block: u32) -> Self {
        Self::for_3d((n, 1, 1), (block, 1, 1))
    }

    /// At least one thread for each element of a `(width, height)` area.
    pub fn for_2d(size: (usize, usize), block: (u32, u32)) -> Self {
        Self::for_3d((size.0, size.1, 1), (block.0, block.1, 1))
    }

    /// At least one thread for each element of a `(width, height, depth)` volume.
    pub fn for_3d(size: (usize, usize, usize), block: (u32, u32, u32)) -> Self {
        Self::with(Extent::Threads([size.0 as u64, size.1 as u64, size.2 as u64]), Some(Dim::from(block).0))
    }

    /// As many blocks along x as the GPU holds at once, of the size that `for_elements` would take.
    ///
    /// This is the largest grid that can be cooperative. The kernel must loop over its elements.
    pub fn resident() -> Self {
        Self::with(Extent::Resident, None)
    }

    /// Sets the size of a block, which `resident` and `for_elements` otherwise choose.
    pub fn block(self, threads: impl Into<Dim>) -> Self {
        Self { block: Some(threads.into().0), ..self }
    }

    /// Dynamic shared memory for each block. The opt-in for more than 48 KiB is made for you, and never lowers
    /// a limit that you have raised.
    pub fn shared_bytes(self, bytes: u32) -> Self {
        Self { shared_bytes: bytes, ..self }
    }

    /// Groups the blocks into clusters (compute capability 9.0 and later).
    /// A kernel whose attributes give the size of its clusters does not need this.
    pub fn cluster(self, blocks: impl Into<Dim>) -> Self {
        Self { cluster: Some(blocks.into().0), ..self }
    }

    /// Makes all blocks resident at once, so that the kernel may synchronise the whole grid.
    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }

    /// Lets the kernel start before the stream's previous one has ended (programmatic dependent launch).
    ///
    /// The kernel must call `cudaGridDependencySynchronize()` before it touches that one's results. Below compute
    /// capability 9.0, the launch is an ordinary one. An event between the two kernels undoes the overlap, so turn off
    /// cudarc's event tracking.
    pub fn programmatic(self) -> Self {
        Self { programmatic: true, ..self }
    }

    /// Sets the kernel's priority in place of the stream's. A lower number is a higher priority.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority: Some(priority), ..self }
    }

    /// Adds any other attribute: its `CUlaunchAttributeID` as a number, and the bytes of its `CUlaunchAttributeValue`.
    ///
    /// A launch takes four of these, of up to 64 bytes each.
    pub fn attribute(mut self, id: u32, value: &[u8]) -> Self {
        let mut bytes = [0; 64];
        let slot = self.others.iter_mut().find(|slot| slot.is_none_or(|(other, _)| other == id));
        match (slot, bytes.get_mut(..value.len())) {
            (Some(slot), Some(start)) => {
                start.copy_from_slice(value);
                *slot = Some((id, bytes));
            }
            (None, _) => self.fault = Some("`Launch::attribute` takes at most four attributes"),
            (_, None) => self.fault = Some("the value of a launch attribute has at most 64 bytes"),
        }
        self
    }
}

impl fmt::Debug for Launch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let others: Vec<_> = self.others.iter().flatten().map(|other| other.0).collect();
        f.debug_struct("Launch")
            .field("extent", &self.extent)
            .field("block", &self.block)
            .field("shared_bytes", &self.shared_bytes)
            .field("cluster", &self.cluster)
            .field("cooperative", &self.cooperative)
            .field("programmatic", &self.programmatic)
            .field("priority", &self.priority)
            .field("others", &others)
            .finish()
    }
}

/// The blocks that hold these threads, in whole clusters. With 64 bits, too large a grid is reported and not cut short.
#[inline]
fn blocks_for(threads: [u64; 3], block: [u32; 3], cluster: [u32; 3]) -> [u64; 3] {
    [0, 1, 2].map(|axis| {
        let cluster = u64::from(cluster[axis].max(1));
        threads[axis].div_ceil(block[axis].max(1).into()).div_ceil(cluster).saturating_mul(cluster)
    })
}
