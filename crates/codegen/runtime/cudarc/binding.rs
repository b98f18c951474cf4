// What the shared part of the runtime takes from cudarc.

pub use self::driver::{CudaContext, CudaFunction, CudaStream, DevicePtr, DevicePtrMut};
use self::driver::{CudaEvent, CudaModule, CudaSlice, CudaView, CudaViewMut, DeviceSlice, DriverError};
use self::driver::{LaunchConfig, SyncOnDrop, result, sys};
use std::any::type_name;
use std::collections::BTreeSet;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;

/// What `Kernels` holds.
pub type Loaded = Engine;
pub type Context = Arc<CudaContext>;
type OwnContext = ManuallyDrop<Arc<CudaContext>>;
type Stream<'a> = &'a CudaStream;

const ADVICE_ON_EVENTS_IN_CAPTURE: &str = "cudarc orders buffers with events, and an event cannot cross the bounds of a stream capture\n\
     fix: call `disable_event_tracking()` on the context before you allocate the buffers that the graph uses";

fn code(cause: DriverError) -> u32 {
    cause.0 as u32
}

fn in_words(cause: DriverError) -> String {
    let words = cause.error_string().map(|words| words.to_string_lossy()).unwrap_or_default();
    format!("{} ({:?})", words, cause.0)
}

fn load_image(context: &Arc<CudaContext>, bytes: &[u8]) -> Result<Arc<CudaModule>, DriverError> {
    context.load_module(nvrtc::Ptx::from_binary(bytes.to_vec()))
}

fn find_global(
    context: &Arc<CudaContext>,
    image: &Arc<CudaModule>,
    symbol: &str,
) -> Result<std::ops::Range<u64>, DriverError> {
    let stream = context.default_stream();
    let bytes = image.get_global(symbol, &stream)?;
    let (address, _) = bytes.device_ptr(&stream);
    Ok(address..address + bytes.len() as u64)
}

/// cudarc reports here what went wrong while it ordered the buffers.
#[inline]
fn check_ordering(stream: &CudaStream) -> Result<(), DriverError> {
    stream.context().check_err()
}

fn with_stream<T>(stream: Stream<'_>, work: impl FnOnce(&CudaStream) -> Result<T, Error>) -> Result<T, Error> {
    work(stream)
}

fn timing_event(context: &Arc<CudaContext>) -> Result<CudaEvent, DriverError> {
    context.new_event(Some(sys::CUevent_flags::CU_EVENT_DEFAULT))
}

/// The driver is looked for first, because cudarc would panic without one.
pub fn usable_context(tables: &'static Tables, ordinal: usize) -> Result<Context, Error> {
    tables.usable_gpu(ordinal)?;
    CudaContext::new(ordinal)
        .map_err(|cause| Error::of_obstacle(gpus::Obstacle::NoUsableGpu(code(cause) as i32)).caused_by(cause))
}

impl Engine {
    pub fn new(context: &Arc<CudaContext>, tables: &'static Tables) -> Result<Self, Error> {
        tables.check_built()?;
        let limits = Limits::of(context)?;
        Ok(Self::with_nothing_loaded(tables, limits, ManuallyDrop::new(Arc::clone(context))))
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        &self.context
    }

    #[inline]
    pub fn check_stream(&self, stream: &CudaStream) -> Result<(), Error> {
        if stream.context().cu_ctx() == self.context.cu_ctx() {
            return Ok(());
        }
        let message = "the stream belongs to another context than these kernels; call `Kernels::load` for each context";
        Err(Error::new(ErrorKind::WrongContext, message.into()))
    }

    /// # Safety
    /// As for `dispatch`.
    pub unsafe fn launch(
        &self,
        kernel: usize,
        stream: &CudaStream,
        config: &Launch,
        arguments: &mut [*mut c_void],
        lengths: &[usize],
        structs: &[Option<FieldBuffers<'_>>],
    ) -> Result<(), Error> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { self.dispatch(kernel, stream, config, arguments, lengths, structs) }
    }
}

/// cudarc makes the context current when it unloads an image, and when it lets go of the context.
impl Drop for Engine {
    fn drop(&mut self) {
        let _entered = Entered::new(&self.context);
        self.functions.clear();
        self.images.clear();
        // SAFETY: nothing uses the field after this.
        unsafe { ManuallyDrop::drop(&mut self.context) };
    }
}

impl Chosen<'_> {
    pub fn function(&self) -> Result<CudaFunction, Error> {
        Ok(self.engine.function(self.kernel)?.handle.clone())
    }

    pub fn can_run(&self) -> bool {
        self.engine.can_run(self.kernel)
    }

    pub fn best_block_size(&self, shared_bytes: u32) -> Result<u32, Error> {
        self.engine.best_block_size(self.kernel, shared_bytes)
    }
}

impl<'a> Timer<'a> {
    /// A timer that runs the work 3 times to warm up, and then times it 15 times.
    pub fn new(stream: &'a CudaStream) -> Self {
        Self::on(stream)
    }
}

impl From<LaunchConfig> for Launch {
    #[inline]
    fn from(config: LaunchConfig) -> Self {
        Self::new(config.grid_dim, config.block_dim).shared_bytes(config.shared_mem_bytes)
    }
}
