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

/// How a kernel is launched. Methods take this, or cudarc's `LaunchConfig`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Launch {
    extent: Extent,
    /// `None` is the kernel's `__block_size__`, or else the size with the best occupancy.
    block: Option<[u32; 3]>,
    shared_bytes: u32,
    cluster: Option<[u32; 3]>,
    cooperative: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Extent {
    Blocks([u32; 3]),
    Threads([u64; 3]),
}

impl Launch {
    fn with(extent: Extent, block: Option<[u32; 3]>) -> Self {
        Self { extent, block, shared_bytes: 0, cluster: None, cooperative: false }
    }

    /// A grid of blocks, as in `<<<grid, block>>>`.
    pub fn new(grid: impl Into<Dim>, block: impl Into<Dim>) -> Self {
        Self::with(Extent::Blocks(grid.into().0), Some(block.into().0))
    }

    /// At least `n` threads, in blocks of the kernel's `__block_size__` or else of the size with the best occupancy.
    /// Here and in the other `for_` functions, the grid is rounded up to whole clusters, and no elements means no launch.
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

    /// Dynamic shared memory for each block. The opt-in for more than 48 KiB is made for you.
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
}

/// The blocks that hold these threads, in whole clusters. With 64 bits, too large a grid is reported and not cut short.
#[inline]
fn blocks_for(threads: [u64; 3], block: [u32; 3], cluster: [u32; 3]) -> [u64; 3] {
    [0, 1, 2].map(|axis| {
        let cluster = u64::from(cluster[axis].max(1));
        threads[axis].div_ceil(block[axis].max(1).into()).div_ceil(cluster).saturating_mul(cluster)
    })
}

impl From<LaunchConfig> for Launch {
    #[inline]
    fn from(config: LaunchConfig) -> Self {
        Self::new(config.grid_dim, config.block_dim).shared_bytes(config.shared_mem_bytes)
    }
}

/// `CUlaunchAttribute`, whose Rust spelling differs between cudarc's CUDA versions.
#[repr(C, align(8))]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

impl LaunchAttribute {
    const COOPERATIVE: u32 = 2;
    const CLUSTER_DIMENSION: u32 = 4;

    fn new(id: u32, words: &[u32]) -> Self {
        let mut value = [0; 16];
        value[..words.len()].copy_from_slice(words);
        Self { id, padding: 0, value }
    }
}

impl Module {
    /// `arguments` must point to one value of the right type for each of the kernel's parameters.
    unsafe fn launch(
        &self,
        kernel: usize,
        stream: &CudaStream,
        config: &Launch,
        arguments: &mut [*mut c_void],
    ) -> Result<(), Error> {
        let (entry, function) = (&KERNELS[kernel], self.function(kernel)?);
        // cudarc reports here what went wrong while it ordered the buffers.
        self.context.bind_to_thread().map_err(|cause| could_not_launch(entry, cause))?;
        self.allow_shared(entry, function, config.shared_bytes)?;
        let demands = &function.demands;
        let block = match config.block.or(demands.block) {
            Some(block) => block,
            None => [function.best_block_size(config.shared_bytes)?, 1, 1],
        };
        let grid = match config.extent {
            Extent::Blocks(grid) => self.check_shape(entry, function, grid.map(u64::from), block)?,
            Extent::Threads(threads) if threads.contains(&0) => return Ok(()),
            Extent::Threads(threads) => {
                if let Some(conflict) = demands.conflict(None, block, config.cluster) {
                    return Err(past_limit(entry, conflict));
                }
                let blocks = blocks_for(threads, block, config.cluster.or(demands.cluster).unwrap_or([1; 3]));
                demands.in_grid_units(self.check_shape(entry, function, blocks, block)?)
            }
        };

        let (handle, stream, bytes) = (function.handle.cu_function(), stream.cu_stream(), config.shared_bytes);
        let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
        // A grid that counts clusters has their size from the kernel, and need not be a multiple of it.
        let cluster = config.cluster.filter(|given| !demands.counts_clusters || demands.cluster != Some(*given));
        let launched = if let Some(cluster) = cluster {
            self.allow_cluster(entry, function, grid, cluster)?;
            let mut attributes = [
                LaunchAttribute::new(LaunchAttribute::CLUSTER_DIMENSION, &cluster),
                LaunchAttribute::new(LaunchAttribute::COOPERATIVE, &[1]),
            ];
            let description = sys::CUlaunchConfig {
                gridDimX: gx,
                gridDimY: gy,
                gridDimZ: gz,
                blockDimX: bx,
                blockDimY: by,
                blockDimZ: bz,
                sharedMemBytes: bytes,
                hStream: stream,
                attrs: attributes.as_mut_ptr().cast(),
                numAttrs: 1 + u32::from(config.cooperative),
            };
            unsafe { sys::cuLaunchKernelEx(&description, handle, arguments.as_mut_ptr(), std::ptr::null_mut()) }
                .result()
        } else if config.cooperative {
            unsafe { result::launch_cooperative_kernel(handle, (gx, gy, gz), (bx, by, bz), bytes, stream, arguments) }
        } else {
            unsafe { result::launch_kernel(handle, (gx, gy, gz), (bx, by, bz), bytes, stream, arguments) }
        };
        launched.map_err(|cause| self.explain_launch(entry, function, config, grid, block, cause))
    }
}
