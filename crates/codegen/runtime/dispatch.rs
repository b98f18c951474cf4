/// `CUlaunchAttribute`, whose Rust spelling differs between cudarc's CUDA versions.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct LaunchAttribute {
    id: u32,
    padding: u32,
    value: [u8; 64],
}

impl LaunchAttribute {
    const COOPERATIVE: u32 = 2;
    const CLUSTER_DIMENSION: u32 = 4;
    const PROGRAMMATIC_STREAM_SERIALIZATION: u32 = 6;
    const PRIORITY: u32 = 8;

    fn new(id: u32, words: &[u32]) -> Self {
        let mut value = [0; 64];
        for (bytes, word) in value.chunks_mut(4).zip(words) {
            bytes.copy_from_slice(&word.to_ne_bytes());
        }
        Self { id, padding: 0, value }
    }
}

/// The attributes must outlive the result.
fn described(grid: [u32; 3], block: [u32; 3], bytes: u32, attributes: &mut [LaunchAttribute]) -> sys::CUlaunchConfig {
    sys::CUlaunchConfig {
        gridDimX: grid[0],
        gridDimY: grid[1],
        gridDimZ: grid[2],
        blockDimX: block[0],
        blockDimY: block[1],
        blockDimZ: block[2],
        sharedMemBytes: bytes,
        hStream: std::ptr::null_mut(),
        attrs: attributes.as_mut_ptr().cast(),
        numAttrs: attributes.len() as u32,
    }
}

impl Engine {
    /// `lengths` has one number for each pointer among the arguments, and `structs` an entry for each struct with pointers.
    ///
    /// # Safety
    /// `arguments` must point to one value of the right type for each of the kernel's parameters.
    #[inline]
    unsafe fn dispatch(
        &self,
        kernel: usize,
        stream: &CudaStream,
        config: &Launch,
        arguments: &mut [*mut c_void],
        lengths: &[usize],
        structs: &[Option<FieldBuffers<'_>>],
    ) -> Result<(), Error> {
        let entry = &self.tables.kernels[kernel];
        check_ordering(stream).map_err(|cause| could_not_launch(entry, cause))?;
        let _entered = Entered::new(&self.context).map_err(|cause| could_not_launch(entry, cause))?;
        let function = self.function(kernel)?;
        if let Some(fault) = config.fault {
            return Err(past_limit(entry, fault.into()));
        }
        let demands = &function.demands;
        let bytes = config.shared_bytes;
        self.allow_shared(entry, function, bytes)?;
        let block = match config.block.or(demands.block) {
            Some(block) => block,
            None => [function.best_block_size(bytes)?, 1, 1],
        };
        let Some(grid) = self.grid(entry, function, config, block)? else { return Ok(()) };
        if !function.requirements.is_empty() {
            let grid = demands.in_blocks(grid);
            let block = demands.block.filter(|_| block == [1; 3]).unwrap_or(block);
            Call { arguments, lengths, structs, stream, grid, block, shared_bytes: bytes }
                .check(entry, function.requirements)?;
        }

        let handle = function.handle.cu_function();
        let stream = stream.cu_stream();
        // A grid that counts clusters has their size from the kernel, and need not be a multiple of it.
        let cluster = config.cluster.filter(|given| !demands.counts_clusters || demands.cluster != Some(*given));
        let is_programmatic = config.programmatic && self.limits.capability >= 90;
        let launched = if cluster.is_some()
            || is_programmatic
            || config.priority.is_some()
            || config.others[0].is_some()
        {
            if let Some(cluster) = cluster {
                self.allow_cluster(entry, function, grid, cluster)?;
            }
            let own = [
                cluster.map(|size| LaunchAttribute::new(LaunchAttribute::CLUSTER_DIMENSION, &size)),
                config.cooperative.then(|| LaunchAttribute::new(LaunchAttribute::COOPERATIVE, &[1])),
                is_programmatic.then(|| LaunchAttribute::new(LaunchAttribute::PROGRAMMATIC_STREAM_SERIALIZATION, &[1])),
                config.priority.map(|level| LaunchAttribute::new(LaunchAttribute::PRIORITY, &[level as u32])),
            ];
            let others = config.others.iter().flatten().map(|&(id, value)| LaunchAttribute { id, padding: 0, value });
            let mut attributes: Vec<_> = own.iter().flatten().copied().chain(others).collect();
            let description = sys::CUlaunchConfig { hStream: stream, ..described(grid, block, bytes, &mut attributes) };
            // SAFETY: the caller vouches for the arguments, and the attributes outlive the call.
            unsafe { sys::cuLaunchKernelEx(&description, handle, arguments.as_mut_ptr(), std::ptr::null_mut()) }
                .result()
        } else if config.cooperative {
            // SAFETY: the caller vouches for the arguments.
            unsafe { result::launch_cooperative_kernel(handle, grid.into(), block.into(), bytes, stream, arguments) }
        } else {
            // SAFETY: the caller vouches for the arguments.
            unsafe { result::launch_kernel(handle, grid.into(), block.into(), bytes, stream, arguments) }
        };
        launched.map_err(|cause| self.explain_launch(entry, function, config, grid, block, cause))
    }

    /// The grid as the driver takes it. Returns `None` where there is nothing to launch.
    #[inline]
    fn grid(
        &self,
        entry: &Entry,
        function: &Function,
        config: &Launch,
        block: [u32; 3],
    ) -> Result<Option<[u32; 3]>, Error> {
        let demands = &function.demands;
        let threads = match config.extent {
            Extent::Blocks(grid) => return self.check_shape(entry, function, grid.map(u64::from), block).map(Some),
            Extent::Threads(threads) if threads.contains(&0) => return Ok(None),
            Extent::Threads(threads) => Some(threads),
            Extent::Resident => None,
        };
        if let Some(conflict) = demands.conflict(None, block, config.cluster) {
            return Err(past_limit(entry, conflict));
        }
        let cluster = config.cluster.or(demands.cluster);
        let blocks = match threads {
            Some(threads) => blocks_for(threads, block, cluster.unwrap_or([1; 3])),
            None => self.resident_blocks(entry, function, block, config.shared_bytes, cluster)?,
        };
        Ok(Some(demands.in_grid_units(self.check_shape(entry, function, blocks, block)?)))
    }

    fn resident_blocks(
        &self,
        entry: &Entry,
        function: &Function,
        block: [u32; 3],
        bytes: u32,
        cluster: Option<[u32; 3]>,
    ) -> Result<[u64; 3], Error> {
        self.check_shape(entry, function, [1; 3], block)?;
        let block = function.demands.block.unwrap_or(block);
        let (count, [x, y, z]) = match cluster {
            None => {
                let handle = &function.handle;
                let threads = volume(block) as u32;
                let each = handle.occupancy_max_active_blocks_per_multiprocessor(threads, bytes as usize, None)?;
                (each * self.limits.multiprocessors, [1; 3])
            }
            Some(cluster) => {
                self.allow_cluster(entry, function, cluster, cluster)?;
                let mut attributes = [LaunchAttribute::new(LaunchAttribute::CLUSTER_DIMENSION, &cluster)];
                let description = described(cluster, block, bytes, &mut attributes);
                let mut count = 0;
                // SAFETY: the handle lives as long as `function`, and the pointers are to live values.
                unsafe { sys::cuOccupancyMaxActiveClusters(&mut count, function.handle.cu_function(), &description) }
                    .result()?;
                (count as u32, cluster)
            }
        };
        if count == 0 {
            return Err(past_limit(
                entry,
                format!("this GPU has no room for blocks of {:?} in clusters of {:?}", block, [x, y, z]),
            ));
        }
        Ok([u64::from(count) * u64::from(x), y.into(), z.into()])
    }
}
