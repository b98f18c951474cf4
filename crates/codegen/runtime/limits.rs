/// What the GPU allows a launch.
struct Limits {
    threads: u32,
    block: [u32; 3],
    grid: [u32; 3],
    shared_by_default: u32,
    shared_at_most: u32,
    multiprocessors: u32,
    /// The compute capability as an architecture list spells it: 86 for 8.6.
    capability: i32,
}

impl Limits {
    /// The most blocks in a cluster that every GPU with clusters takes without an opt-in.
    const PORTABLE_CLUSTER: u64 = 8;

    fn of(context: &CudaContext) -> Result<Self, DriverError> {
        use self::sys::CUdevice_attribute as Attribute;
        let get = |attribute| context.attribute(attribute).map(|value| value as u32);
        let shared_by_default = get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        Ok(Self {
            threads: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?,
            block: [
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)?,
            ],
            grid: [
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y)?,
                get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)?,
            ],
            shared_by_default,
            shared_at_most: get(Attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
                .max(shared_by_default),
            multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            capability: context.compute_capability().map(|(major, minor)| major * 10 + minor)?,
        })
    }
}

#[cold]
fn past_limit(entry: &Entry, what: String) -> Error {
    Error::new(ErrorKind::Limit, format!("cannot launch `{}`: {}", entry.method, what))
}

fn volume(size: [u32; 3]) -> u64 {
    (u64::from(size[0]) * u64::from(size[1])).saturating_mul(size[2].into())
}

fn allow_cluster_size(handle: &CudaFunction, cluster: [u32; 3]) -> Result<(), DriverError> {
    if volume(cluster) <= Limits::PORTABLE_CLUSTER {
        return Ok(());
    }
    handle.set_attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1)
}

impl Engine {
    /// Gives the grid as the driver takes it, if the launch is within the limits.
    #[inline]
    fn fitting_grid(&self, function: &Function, grid: [u64; 3], block: [u32; 3]) -> Option<[u32; 3]> {
        let fits = |axis: usize| {
            (1..=self.limits.block[axis]).contains(&block[axis])
                && (1..=u64::from(self.limits.grid[axis])).contains(&grid[axis])
        };
        (fits(0) && fits(1) && fits(2) && volume(block) <= function.max_threads.into()).then(|| grid.map(|n| n as u32))
    }

    #[inline]
    fn check_shape(
        &self,
        entry: &Entry,
        function: &Function,
        grid: [u64; 3],
        block: [u32; 3],
    ) -> Result<[u32; 3], Error> {
        self.fitting_grid(function, grid, block).ok_or_else(|| self.explain_shape(entry, function, grid, block))
    }

    #[cold]
    fn explain_shape(&self, entry: &Entry, function: &Function, grid: [u64; 3], block: [u32; 3]) -> Error {
        let threads = volume(block);
        if threads > function.max_threads.into() {
            return self.too_many_threads(entry, function, threads);
        }
        let faults = ["x", "y", "z"].iter().enumerate().map(|(axis, name)| {
            let (threads, most_threads) = (block[axis], self.limits.block[axis]);
            let (blocks, most_blocks) = (grid[axis], self.limits.grid[axis]);
            if threads == 0 || threads > most_threads {
                Some(format!("the block's {} is {}, and this GPU allows 1 to {} threads", name, threads, most_threads))
            } else if blocks == 0 || blocks > most_blocks.into() {
                Some(format!("the grid's {} is {}, and this GPU allows 1 to {} blocks", name, blocks, most_blocks))
            } else {
                None
            }
        });
        past_limit(entry, faults.flatten().next().unwrap_or_default())
    }

    #[cold]
    fn too_many_threads(&self, entry: &Entry, function: &Function, threads: u64) -> Error {
        let most = function.max_threads;
        let limit = if entry.bounds.contains(&most.into()) {
            format!("the kernel's __launch_bounds__ allow {}", most)
        } else if most >= self.limits.threads {
            format!("this GPU allows {}", most)
        } else {
            format!("its {} registers for each thread allow {}", function.handle.num_regs().unwrap_or_default(), most)
        };
        past_limit(entry, format!("a block has {} threads, and {}", threads, limit))
    }

    #[inline]
    fn allow_shared(&self, entry: &Entry, function: &Function, bytes: u32) -> Result<(), Error> {
        if bytes <= function.allowed_shared.load(Ordering::Acquire) {
            return Ok(());
        }
        let most = self.limits.shared_at_most;
        let own = function.static_shared;
        if bytes > most.saturating_sub(own) {
            let what = format!("{} bytes of dynamic and {} of static shared memory", bytes, own);
            return Err(past_limit(entry, format!("it asks for {}, and this GPU allows a block {}", what, most)));
        }
        // The limit is only ever raised, since another thread's launch or the user's untyped one may rest on it.
        let _setup = self.setup.lock().unwrap_or_else(PoisonError::into_inner);
        if bytes > function.allowed_shared.load(Ordering::Acquire) {
            let attribute = sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            if function.handle.get_attribute(attribute)? < bytes as i32 {
                function.handle.set_attribute(attribute, bytes as i32)?;
            }
            function.allowed_shared.store(bytes, Ordering::Release);
        }
        Ok(())
    }

    fn allow_cluster(
        &self,
        entry: &Entry,
        function: &Function,
        grid: [u32; 3],
        cluster: [u32; 3],
    ) -> Result<(), Error> {
        if self.limits.capability < 90 {
            let gpu = self.gpu().0;
            return Err(past_limit(entry, format!("clusters need compute capability 9.0, and this is {}", gpu)));
        }
        if !is_whole_clusters(grid, cluster) {
            return Err(past_limit(entry, format!("a grid of {:?} is not whole clusters of {:?}", grid, cluster)));
        }
        Ok(allow_cluster_size(&function.handle, cluster)?)
    }

    /// Names the limits that are too costly to check before every launch.
    #[cold]
    fn explain_launch(
        &self,
        entry: &Entry,
        function: &Function,
        config: &Launch,
        grid: [u32; 3],
        block: [u32; 3],
        cause: DriverError,
    ) -> Error {
        let error = if advice(cause).is_some() {
            could_not_launch(entry, cause)
        } else if let Some(conflict) = function.demands.conflict(Some(grid), block, config.cluster) {
            past_limit(entry, conflict)
        } else if code(cause) == codes::COOPERATIVE_LAUNCH_TOO_LARGE {
            let threads = volume(block) as u32;
            let bytes = config.shared_bytes as usize;
            let each = function.handle.occupancy_max_active_blocks_per_multiprocessor(threads, bytes, None);
            let most = each.unwrap_or_default() * self.limits.multiprocessors;
            let blocks = volume(grid);
            let what = format!("a cooperative grid has {} blocks, and this GPU holds {} at once", blocks, most);
            past_limit(entry, what + "\nfix: use `Launch::resident()`, with a kernel that loops over its elements")
        } else if code(cause) == codes::INVALID_CLUSTER_SIZE {
            let rule = "clusters must match the kernel's __cluster_dims__, divide the grid, and fit this GPU";
            let most = Limits::PORTABLE_CLUSTER;
            past_limit(entry, format!("{} ({} blocks always do); the grid is {:?}", rule, most, grid))
        } else {
            could_not_launch(entry, cause)
        };
        error.caused_by(cause)
    }
}
