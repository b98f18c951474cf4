// Launches on the program's own streams, in whichever contexts those are.

/// What `Kernels` holds.
pub type Loaded = Engines;
/// A `CUcontext`.
pub type Context = *mut c_void;
type OwnContext = CudaContext;
type Stream<'a> = (*mut c_void, PhantomData<&'a ()>);

const ADVICE_ON_EVENTS_IN_CAPTURE: &str = "an event cannot cross the bounds of a stream capture\n\
     fix: have the captured stream wait only for events that were recorded in the same capture";

fn code(cause: DriverError) -> u32 {
    cause.0
}

fn in_words(cause: DriverError) -> String {
    format!("{} (error {})", gpus::error_words(cause.0 as i32).unwrap_or_default(), cause.0)
}

/// Bare addresses are ordered by the program.
#[inline]
#[allow(clippy::unnecessary_wraps)]
fn check_ordering(_stream: &CudaStream) -> Result<(), DriverError> {
    Ok(())
}

fn open_driver() -> Result<(), Error> {
    const OLDEST: i32 = 12_000;
    let has = gpus::driver_version().ok_or_else(|| Error::of_obstacle(gpus::Obstacle::NoDriver))?;
    if !sys::open() {
        return Err(Error::of_obstacle(gpus::Obstacle::OldDriver { has, needs: OLDEST }));
    }
    // SAFETY: this may be called at any time.
    let opened = unsafe { sys::cuInit(0) }.result();
    opened.map_err(|cause| Error::of_obstacle(gpus::Obstacle::NoUsableGpu(cause.0 as i32)).caused_by(cause))
}

pub fn usable_context(tables: &'static Tables, ordinal: usize) -> Result<Context, Error> {
    let gpu = tables.usable_gpu(ordinal)?;
    open_driver()?;
    gpu.primary_context().map_err(Error::of_obstacle)
}

impl CudaStream {
    /// # Safety
    /// The handle must be null or that of a stream.
    #[inline]
    unsafe fn resolve(handle: *mut c_void) -> Result<Self, Error> {
        // SAFETY: the caller vouches for the stream.
        let context = ask(std::ptr::null_mut(), |context| unsafe { sys::cuStreamGetCtx(handle, context) });
        let context = context.or_else(|cause| context_by_default(handle, cause))?;
        Ok(Self { handle, context: CudaContext(Shared(context)) })
    }
}

/// Null, `CU_STREAM_LEGACY` and `CU_STREAM_PER_THREAD` stand for a stream of the current context.
#[inline]
fn is_default(stream: *mut c_void) -> bool {
    stream as usize <= 2
}

/// On a thread with no context, a default stream is that of the first GPU, as it is for the CUDA runtime.
///
/// PyTorch relies on that, and makes no context current on a thread that uses only this GPU.
#[cold]
fn context_by_default(stream: *mut c_void, cause: DriverError) -> Result<sys::CUcontext, DriverError> {
    const INVALID_CONTEXT: u32 = 201;
    static IS_HELD: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    if cause.0 != INVALID_CONTEXT || !is_default(stream) {
        return Err(cause);
    }
    // SAFETY: the pointers are to live values, and the first reference to the context is never given back.
    unsafe {
        let device = ask(0, |device| sys::cuDeviceGet(device, 0))?;
        let context = ask(std::ptr::null_mut(), |context| sys::cuDevicePrimaryCtxRetain(context, device))?;
        if IS_HELD.swap(true, Ordering::AcqRel) {
            sys::cuDevicePrimaryCtxRelease_v2(device).result()?;
        }
        Ok(context)
    }
}

fn with_stream<T>(stream: Stream<'_>, work: impl FnOnce(&CudaStream) -> Result<T, Error>) -> Result<T, Error> {
    open_driver()?;
    // SAFETY: whoever made the timer has vouched for the stream.
    work(&unsafe { CudaStream::resolve(stream.0) }?)
}

impl Timer<'_> {
    /// A timer that runs the work 3 times to warm up, and then times it 15 times.
    ///
    /// # Safety
    /// The stream must be there while the timer is used.
    pub unsafe fn new(stream: *mut c_void) -> Self {
        Self::on((stream, PhantomData))
    }
}

impl Chosen<'_> {
    /// # Safety
    /// As for `Engines::on`.
    pub unsafe fn function(&self, stream: *mut c_void) -> Result<*mut c_void, Error> {
        // SAFETY: the caller vouches for the stream.
        Ok(unsafe { self.engine.on(stream) }?.function(self.kernel)?.handle.cu_function())
    }

    /// # Safety
    /// As for `Engines::on`.
    pub unsafe fn can_run(&self, stream: *mut c_void) -> bool {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.engine.on(stream) }.is_ok_and(|engine| engine.can_run(self.kernel))
    }

    /// # Safety
    /// As for `Engines::on`.
    pub unsafe fn best_block_size(&self, stream: *mut c_void, shared_bytes: u32) -> Result<u32, Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.engine.on(stream) }?.best_block_size(self.kernel, shared_bytes)
    }
}
