use self::driver::{CudaContext, CudaFunction, CudaModule, CudaStream, DriverError, LaunchConfig};
use self::driver::{DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop};
use self::driver::{result, sys};
use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

/// This module's kernels and variables in one context. An image is loaded when first needed.
pub struct Kernels(Module);

/// A kernel or a variable, as the build found it.
struct Entry {
    symbol: &'static str,
    method: &'static str,
    image: usize,
    /// The architectures that define it, among those that the bindings cover.
    architectures: &'static str,
    /// The architectures that define it in this build, with spaces between them.
    built_for: &'static str,
    /// The thread counts in its `__launch_bounds__`.
    bounds: &'static [u64],
    /// Its demands on each architecture where it has any.
    demands: &'static [(&'static str, Demands)],
}

/// rustc checks a long table faster if its rows name these than if each borrows an empty array of its own.
#[allow(dead_code)]
impl Entry {
    const NO_BOUNDS: &'static [u64] = &[];
    const NO_DEMANDS: &'static [(&'static str, Demands)] = &[];
}

struct Module {
    context: Arc<CudaContext>,
    limits: Limits,
    images: Vec<OnceLock<Arc<CudaModule>>>,
    functions: Vec<OnceLock<Function>>,
    /// Held to load an image or to raise a function's limit, never to launch.
    setup: Mutex<()>,
}

struct Function {
    handle: CudaFunction,
    max_threads: u32,
    static_shared: u32,
    demands: Demands,
    /// The dynamic shared memory that the driver is known to allow. The user may have raised the real limit further.
    allowed_shared: AtomicU32,
    /// The last answer about occupancy: shared bytes above, block size below.
    best_block: AtomicU64,
}

impl Kernels {
    /// Prepares the kernels for a context.
    pub fn load(context: &Arc<CudaContext>) -> Result<Self, Error> {
        if !super::AVAILABLE {
            let message = "this program has no kernels, because it was built with CUDAGEN_SKIP or DOCS_RS set";
            return Err(Error::new(ErrorKind::Load, message.into()));
        }
        Ok(Self(Module {
            context: context.clone(),
            limits: Limits::of(context)?,
            images: super::images::ALL.iter().map(|_| OnceLock::new()).collect(),
            functions: KERNELS.iter().map(|_| OnceLock::new()).collect(),
            setup: Mutex::new(()),
        }))
    }

    /// Loads every image and kernel now, so that no launch waits for that, and a GPU that this build does not serve
    /// shows at start-up.
    pub fn preload(&self) -> Result<(), Error> {
        for image in 0..self.0.images.len() {
            self.0.image(image)?;
        }
        // With lazy loading, which is the driver's default, a kernel is loaded only when it is looked up.
        for kernel in 0..KERNELS.len() {
            match self.0.function(kernel) {
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    /// The context that these kernels belong to.
    pub fn context(&self) -> &Arc<CudaContext> {
        &self.0.context
    }

    /// A kernel by its symbol or its method's name, for cudarc's untyped launches.
    pub fn function(&self, symbol: &str) -> Result<CudaFunction, Error> {
        Ok(self.0.function(find(symbol)?)?.handle.clone())
    }

    /// Whether a kernel exists and can run on this GPU.
    pub fn has(&self, symbol: &str) -> bool {
        let Ok(kernel) = find(symbol) else { return false };
        match self.0.function(kernel) {
            Ok(_) => true,
            // A context in which a kernel has failed loads nothing, which says nothing about this kernel.
            Err(error) => error.kind() == ErrorKind::Driver && self.0.is_built_for_gpu(&KERNELS[kernel]),
        }
    }

    /// The block size that gives a kernel its best occupancy on this GPU, or the threads of its `__block_size__`.
    pub fn best_block_size(&self, symbol: &str, shared_bytes: u32) -> Result<u32, Error> {
        let kernel = find(symbol)?;
        let function = self.0.function(kernel)?;
        self.0.context.bind_to_thread()?;
        self.0.allow_shared(&KERNELS[kernel], function, shared_bytes)?;
        function.best_block_size(shared_bytes)
    }
}

impl fmt::Debug for Kernels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernels").field("device", &self.0.context.ordinal()).finish_non_exhaustive()
    }
}

fn find(symbol: &str) -> Result<usize, Error> {
    let from = &BY_SYMBOL[BY_SYMBOL.partition_point(|index| KERNELS[*index].symbol < symbol)..];
    let same: Vec<_> = from.iter().map(|index| &KERNELS[*index]).take_while(|entry| entry.symbol == symbol).collect();
    if same.len() == 1 {
        return Ok(from[0]);
    }
    KERNELS.iter().position(|entry| entry.method == symbol).ok_or_else(|| {
        let methods: Vec<_> = same.iter().map(|entry| entry.method).collect();
        let message = if same.is_empty() {
            format!("this module has no kernel `{}`; `SYMBOLS` lists those it has", symbol)
        } else {
            format!("several sources have a kernel `{}`; ask for one of {}", symbol, methods.join(", "))
        };
        Error::new(ErrorKind::NotFound, message)
    })
}

#[inline]
fn argument<T>(value: &T) -> *mut c_void {
    value as *const T as *mut c_void
}

impl Module {
    fn image(&self, index: usize) -> Result<&Arc<CudaModule>, Error> {
        // Two loads of one image would each have their own variables.
        let _setup = self.setup.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(loaded) = self.images[index].get() {
            return Ok(loaded);
        }
        let bytes = nvrtc::Ptx::from_binary(super::images::ALL[index].1.to_vec());
        let loaded = self.context.load_module(bytes).map_err(|cause| self.explain_load(index, cause))?;
        Ok(self.images[index].get_or_init(|| loaded))
    }

    #[inline]
    fn function(&self, kernel: usize) -> Result<&Function, Error> {
        match self.functions[kernel].get() {
            Some(function) => Ok(function),
            None => self.load_function(kernel),
        }
    }

    #[cold]
    fn load_function(&self, kernel: usize) -> Result<&Function, Error> {
        let entry = &KERNELS[kernel];
        let image = self.image(entry.image)?;
        self.context.bind_to_thread()?;
        let handle = image.load_function(entry.symbol).map_err(|cause| self.explain_lookup(entry, cause))?;
        let static_shared = handle.shared_size_bytes()? as u32;
        let demands = self.demands(entry, &handle)?;
        if let Some(cluster) = demands.cluster {
            allow_cluster_size(&handle, cluster)?;
        }
        let function = Function {
            max_threads: handle.max_threads_per_block()? as u32,
            allowed_shared: AtomicU32::new(self.limits.shared_by_default.saturating_sub(static_shared)),
            best_block: AtomicU64::new(0),
            static_shared,
            demands,
            handle,
        };
        Ok(self.functions[kernel].get_or_init(|| function))
    }

    #[inline]
    fn check_stream(&self, stream: &CudaStream) -> Result<(), Error> {
        if stream.context().cu_ctx() == self.context.cu_ctx() {
            return Ok(());
        }
        let message = "the stream belongs to another context than these kernels; call `Kernels::load` for each context";
        Err(Error::new(ErrorKind::WrongContext, message.into()))
    }
}

impl Function {
    fn best_block_size(&self, shared_bytes: u32) -> Result<u32, Error> {
        if let Some(block) = self.demands.block {
            return Ok(volume(block) as u32);
        }
        let known = self.best_block.load(Ordering::Relaxed);
        if known != 0 && known >> 32 == u64::from(shared_bytes) {
            return Ok(known as u32);
        }
        let (mut grid, mut block) = (0, 0);
        let (handle, bytes) = (self.handle.cu_function(), shared_bytes as usize);
        // SAFETY: the handle lives as long as `self`, and both pointers are to live integers.
        unsafe { sys::cuOccupancyMaxPotentialBlockSize(&mut grid, &mut block, handle, None, bytes, 0) }.result()?;
        let block = block.max(1) as u32;
        self.best_block.store((u64::from(shared_bytes) << 32) | u64::from(block), Ordering::Relaxed);
        Ok(block)
    }
}
