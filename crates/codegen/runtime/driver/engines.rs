/// One module's kernels and variables, in each context that has used them.
#[derive(Debug)]
pub struct Engines {
    tables: &'static Tables,
    first: OnceLock<Box<Link>>,
}

/// The list only grows, so a launch reads it without a lock.
#[derive(Debug)]
struct Link {
    /// The context's id. Its handle would not do, because that stays the same when a GPU is reset.
    id: u64,
    engine: Engine,
    /// The ids of streams that were launched on while this context was current, each at its remainder.
    streams: [AtomicU64; REMEMBERED_STREAMS],
    next: OnceLock<Box<Self>>,
}

/// PyTorch has 32 streams for each priority.
const REMEMBERED_STREAMS: usize = 128;

impl Link {
    #[inline]
    fn place_of(&self, stream_id: u64) -> &AtomicU64 {
        &self.streams[stream_id as usize % REMEMBERED_STREAMS]
    }
}

/// No two streams of a process ever have the same id, while they may have the same handle.
///
/// # Safety
/// The handle must be that of a stream.
#[inline]
unsafe fn id_of_stream(stream: *mut c_void) -> Option<u64> {
    // SAFETY: the caller vouches for the stream, and the pointer is to a live integer.
    ask(0, |id| unsafe { sys::cuStreamGetId(stream, id) }).ok()
}

impl Engines {
    pub fn new(tables: &'static Tables) -> Result<Self, Error> {
        tables.check_built()?;
        open_driver()?;
        Ok(Self { tables, first: OnceLock::new() })
    }

    fn of(&self, stream: &CudaStream) -> Result<&Link, Error> {
        // SAFETY: the stream keeps its context, and the pointer is to a live integer.
        let id = ask(0, |id| unsafe { sys::cuCtxGetId(stream.context.cu_ctx(), id) })?;
        let mut place = &self.first;
        loop {
            let link = match place.get() {
                Some(link) => link,
                None => self.add(place, id, stream.context)?,
            };
            if link.id == id {
                return Ok(link);
            }
            place = &link.next;
        }
    }

    /// Another thread may fill the place first, even with another context.
    #[cold]
    fn add<'a>(&self, place: &'a OnceLock<Box<Link>>, id: u64, context: CudaContext) -> Result<&'a Link, Error> {
        let engine = Engine::with_nothing_loaded(self.tables, Limits::of(&context)?, context);
        let streams = std::array::from_fn(|_| AtomicU64::new(u64::MAX));
        Ok(place.get_or_init(|| Box::new(Link { id, engine, streams, next: OnceLock::new() })))
    }

    /// # Safety
    /// The handle must be null or that of a stream.
    pub unsafe fn on(&self, stream: *mut c_void) -> Result<&Engine, Error> {
        // SAFETY: the caller vouches for the stream.
        Ok(&self.of(&unsafe { CudaStream::resolve(stream) }?)?.engine)
    }

    /// Finds the engine of a stream that has been launched on with one call of the driver, where `on` takes two.
    ///
    /// # Safety
    /// As for `on`.
    #[inline]
    unsafe fn remembered(&self, stream: *mut c_void) -> Option<&Engine> {
        let is_default = is_default(stream);
        // SAFETY: the caller vouches for the stream, null is the current context, and the pointer is to a live integer.
        let id = unsafe {
            if is_default { ask(0, |id| sys::cuCtxGetId(std::ptr::null_mut(), id)).ok() } else { id_of_stream(stream) }
        }?;
        let mut link = self.first.get()?;
        while id != if is_default { link.id } else { link.place_of(id).load(Ordering::Relaxed) } {
            link = link.next.get()?;
        }
        Some(&link.engine)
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

    /// Makes the usual launch: of a loaded kernel, with no attributes, on a stream whose context is likely to be current.
    /// It returns `None` for any other, and for one that a check refuses.
    ///
    /// Each call of the driver costs a hundredth of a launch, so this does not ask which context is current.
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
        // SAFETY: the caller vouches for the stream.
        let engine = unsafe { self.remembered(stream) }?;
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
            // Some drivers refuse a kernel of a context that is not current.
            Err(_) if !engine.context.is_current() => None,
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
            let link = self.of(&stream)?;
            if config.is_plain() && !is_default(handle) && stream.context.is_current() {
                id_of_stream(handle).inspect(|id| link.place_of(*id).store(*id, Ordering::Relaxed));
            }
            link.engine.dispatch(kernel, &stream, config, arguments, lengths, structs)
        }
    }
}

impl Launch {
    #[inline]
    fn is_plain(&self) -> bool {
        let has_attribute = self.cluster.is_some() || self.priority.is_some() || self.others[0].is_some();
        !(has_attribute || self.cooperative || self.programmatic || self.fault.is_some())
    }
}

impl Demands {
    #[inline]
    fn are_any(&self) -> bool {
        self.block.is_some() || self.cluster.is_some() || self.needs_clusters
    }
}
