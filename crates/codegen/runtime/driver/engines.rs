/// One module's kernels and variables, in each context that has used them.
#[derive(Debug)]
pub struct Engines {
    tables: &'static Tables,
    first: OnceLock<Box<Node>>,
}

/// The list only grows, so a launch reads it without a lock.
#[derive(Debug)]
struct Node {
    /// The context's id. Its handle would not do, because that stays the same when a GPU is reset.
    id: u64,
    engine: Engine,
    /// The handles of its streams that have been launched on. The driver's ids for them would be surer, but
    /// asking for one spoils a capture.
    streams: [std::sync::atomic::AtomicUsize; REMEMBERED_STREAMS],
    next: OnceLock<Box<Self>>,
}

/// PyTorch has 32 streams for each priority.
const REMEMBERED_STREAMS: usize = 256;

impl Node {
    #[inline]
    fn place_of(&self, stream: *mut c_void) -> &std::sync::atomic::AtomicUsize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        &self.streams[((stream as u64).wrapping_mul(GOLDEN_RATIO) >> 32) as usize % REMEMBERED_STREAMS]
    }
}

impl Engines {
    pub fn new(tables: &'static Tables) -> Result<Self, Error> {
        tables.check_built()?;
        open_driver()?;
        Ok(Self { tables, first: OnceLock::new() })
    }

    fn of(&self, stream: &CudaStream) -> Result<&Node, Error> {
        // SAFETY: the stream keeps its context, and the pointer is to a live integer.
        let id = ask(0, |id| unsafe { sys::cuCtxGetId(stream.context.cu_ctx(), id) })?;
        let mut place = &self.first;
        loop {
            let node = match place.get() {
                Some(node) => node,
                None => self.add(place, id, stream.context)?,
            };
            if node.id == id {
                return Ok(node);
            }
            place = &node.next;
        }
    }

    /// Another thread may fill the place first, even with another context.
    #[cold]
    fn add<'a>(&self, place: &'a OnceLock<Box<Node>>, id: u64, context: CudaContext) -> Result<&'a Node, Error> {
        let engine = Engine::with_nothing_loaded(self.tables, Limits::of(&context)?, context);
        let streams = std::array::from_fn(|_| 0.into());
        Ok(place.get_or_init(|| Box::new(Node { id, engine, streams, next: OnceLock::new() })))
    }

    /// # Safety
    /// The handle must be null or that of a stream.
    pub unsafe fn on(&self, stream: *mut c_void) -> Result<&Engine, Error> {
        // SAFETY: the caller vouches for the stream.
        Ok(&self.of(&unsafe { CudaStream::resolve(stream) }?)?.engine)
    }

    /// The engine of the current context, if a stream is known to be of that. This takes one call of the driver, not three.
    #[inline]
    fn remembered(&self, stream: *mut c_void) -> Option<&Engine> {
        // SAFETY: null is the current context, and the pointer is to a live integer.
        let id = ask(0, |id| unsafe { sys::cuCtxGetId(std::ptr::null_mut(), id) }).ok()?;
        let mut node = self.first.get()?;
        while node.id != id {
            node = node.next.get()?;
        }
        (is_default(stream) || node.place_of(stream).load(Ordering::Relaxed) == stream as usize).then_some(&node.engine)
    }

    /// # Safety
    /// As for `on` and `Engine::dispatch`.
    pub unsafe fn launch(
        &self,
        kernel: usize,
        stream: *mut c_void,
        config: &Launch,
        arguments: &mut [*mut c_void],
        lengths: &[usize],
        structs: &[Option<FieldBuffers<'_>>],
    ) -> Result<(), Error> {
        // SAFETY: the caller vouches for the stream and the arguments.
        unsafe {
            match self.launch_plainly(kernel, stream, config, arguments, lengths, structs) {
                Some(result) => result,
                None => self.launch_in_any_way(kernel, stream, config, arguments, lengths, structs),
            }
        }
    }

    /// Makes the usual launch: of a loaded kernel, with no attributes, on a stream of the current context.
    /// It returns `None` for any other, and for one that a check refuses.
    ///
    /// # Safety
    /// As for `launch`.
    #[inline]
    unsafe fn launch_plainly(
        &self,
        kernel: usize,
        stream: *mut c_void,
        config: &Launch,
        arguments: &mut [*mut c_void],
        lengths: &[usize],
        structs: &[Option<FieldBuffers<'_>>],
    ) -> Option<Result<(), Error>> {
        let engine = self.remembered(stream)?;
        let function = engine.functions[kernel].get()?;
        let bytes = config.shared_bytes;
        if !config.is_plain() || function.demands.are_any() || bytes > function.allowed_shared.load(Ordering::Acquire) {
            return None;
        }
        let block = config.block.or_else(|| Some([function.best_block_size(bytes).ok()?, 1, 1]))?;
        let blocks = match config.extent {
            Extent::Blocks(grid) => grid.map(u64::from),
            Extent::Threads(threads) => blocks_for(threads, block, [1; 3]),
            Extent::Resident => return None,
        };
        let grid = engine.fitting_grid(function, blocks, block)?;
        let entry = &self.tables.kernels[kernel];
        if !function.requirements.is_empty() {
            let stream = &CudaStream { handle: stream, context: engine.context };
            let call = Call { arguments, lengths, structs, stream, grid, block, shared_bytes: bytes };
            call.check(entry, function.requirements).ok()?;
        }
        let handle = function.handle.cu_function();
        // SAFETY: the caller vouches for the arguments.
        match unsafe { result::launch_kernel(handle, grid.into(), block.into(), bytes, stream, arguments) } {
            Ok(()) => Some(Ok(())),
            // The handle has gone to a new stream of another context, on which the driver refuses this context's kernel.
            // SAFETY: the caller vouches for the stream.
            Err(_) if unsafe { CudaStream::resolve(stream) }.ok()?.context.cu_ctx() != engine.context.cu_ctx() => None,
            Err(cause) => Some(Err(engine.explain_launch(entry, function, config, grid, block, cause))),
        }
    }

    /// # Safety
    /// As for `launch`.
    #[inline(never)]
    unsafe fn launch_in_any_way(
        &self,
        kernel: usize,
        handle: *mut c_void,
        config: &Launch,
        arguments: &mut [*mut c_void],
        lengths: &[usize],
        structs: &[Option<FieldBuffers<'_>>],
    ) -> Result<(), Error> {
        // SAFETY: the caller vouches for the stream and the arguments.
        unsafe {
            let stream = CudaStream::resolve(handle)?;
            let node = self.of(&stream)?;
            for other in std::iter::successors(self.first.get(), |node| node.next.get()) {
                let _ =
                    other.place_of(handle).compare_exchange(handle as usize, 0, Ordering::Relaxed, Ordering::Relaxed);
            }
            node.place_of(handle).store(handle as usize, Ordering::Relaxed);
            node.engine.dispatch(kernel, &stream, config, arguments, lengths, structs)
        }
    }
}

impl Launch {
    /// Every field is named, so that a new one cannot be overlooked.
    #[inline]
    #[allow(clippy::unneeded_field_pattern)]
    fn is_plain(&self) -> bool {
        let Self { cluster, cooperative, programmatic, priority, others, fault, extent: _, block: _, shared_bytes: _ } =
            self;
        cluster.is_none()
            && !cooperative
            && !programmatic
            && priority.is_none()
            && others[0].is_none()
            && fault.is_none()
    }
}

impl Demands {
    #[inline]
    fn are_any(&self) -> bool {
        let Self { block, cluster, needs_clusters, counts_clusters } = *self;
        block.is_some() || cluster.is_some() || needs_clusters || counts_clusters
    }
}
