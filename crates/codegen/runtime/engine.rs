use std::convert::TryFrom;
use std::ffi::c_void;
use std::fmt;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// What a build made of one module.
#[derive(Debug)]
pub struct Tables {
    pub is_built: bool,
    pub support: gpus::Support,
    pub loadable: &'static [Loadable],
    /// The toolkit's major and minor version.
    pub toolkit: (i32, i32),
    pub images: &'static [(&'static str, &'static [u8])],
    pub kernels: &'static [Entry],
    pub variables: &'static [Entry],
    /// The kernels' indices, in the order of their symbols.
    pub by_symbol: &'static [usize],
    /// The C++ name of each kernel whose method has another, by the kernel's index.
    pub names: &'static [(usize, &'static str)],
    /// The requirements of each kernel that has any, by its index, in rising order.
    pub requirements: &'static [(usize, &'static [Requirement])],
}

/// The architectures of a build that some GPUs can load, with the one that the driver prefers first.
#[derive(Debug)]
pub struct Loadable {
    /// Compute capabilities as an architecture list spells them.
    pub gpus: std::ops::RangeInclusive<i32>,
    pub architectures: &'static [&'static str],
}

/// A kernel or a variable, as the build found it.
#[derive(Debug)]
pub struct Entry {
    pub symbol: &'static str,
    pub method: &'static str,
    pub image: usize,
    /// The architectures that define it, among those that the bindings cover.
    pub architectures: &'static str,
    /// The architectures that define it in this build, with spaces between them.
    pub built_for: &'static str,
    /// The thread counts in its `__launch_bounds__`.
    pub bounds: &'static [u64],
    /// Its demands on each architecture where it has any.
    pub demands: &'static [(&'static str, Demands)],
}

/// rustc checks a long table faster if its rows name these than if each borrows an empty array of its own.
impl Entry {
    pub const NO_BOUNDS: &'static [u64] = &[];
    pub const NO_DEMANDS: &'static [(&'static str, Demands)] = &[];
}

/// One module's kernels and variables in one context.
pub struct Engine {
    tables: &'static Tables,
    context: OwnContext,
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
    requirements: &'static [Requirement],
    /// The dynamic shared memory that the driver is known to allow. The user may have raised the real limit further.
    allowed_shared: AtomicU32,
    /// The last answer about occupancy: shared bytes above, block size below.
    best_block: AtomicU64,
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("context", &self.context.cu_ctx()).finish_non_exhaustive()
    }
}

impl Tables {
    fn check_built(&self) -> Result<(), Error> {
        let message = "this program has no kernels, because it was built with CUDAGEN_SKIP or DOCS_RS set";
        if self.is_built { Ok(()) } else { Err(Error::new(ErrorKind::Load, message.into())) }
    }

    fn usable_gpu(&self, ordinal: usize) -> Result<gpus::Gpu, Error> {
        self.check_built()?;
        self.support.usable_gpu(ordinal).map_err(Error::of_obstacle)
    }
}

impl Engine {
    fn with_nothing_loaded(tables: &'static Tables, limits: Limits, context: OwnContext) -> Self {
        Self {
            tables,
            limits,
            context,
            images: tables.images.iter().map(|_| OnceLock::new()).collect(),
            functions: tables.kernels.iter().map(|_| OnceLock::new()).collect(),
            setup: Mutex::new(()),
        }
    }

    pub fn preload(&self) -> Result<(), Error> {
        for image in 0..self.images.len() {
            self.image(image)?;
        }
        // With lazy loading, which is the driver's default, a kernel is loaded only when it is looked up.
        for kernel in 0..self.functions.len() {
            match self.function(kernel) {
                Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn image(&self, index: usize) -> Result<&Arc<CudaModule>, Error> {
        // Two loads of one image would each have their own variables.
        let _setup = self.setup.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(loaded) = self.images[index].get() {
            return Ok(loaded);
        }
        let _entered = Entered::new(&self.context)?;
        let loaded = load_image(&self.context, self.tables.images[index].1);
        let loaded = loaded.map_err(|cause| self.explain_load(index, cause))?;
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
        let entry = &self.tables.kernels[kernel];
        let image = self.image(entry.image)?;
        let _entered = Entered::new(&self.context)?;
        let handle = image.load_function(entry.symbol).map_err(|cause| self.explain_lookup(entry, cause))?;
        let static_shared = handle.shared_size_bytes()? as u32;
        let demands = self.demands(entry, &handle)?;
        if let Some(cluster) = demands.cluster {
            allow_cluster_size(&handle, cluster)?;
        }
        let all = self.tables.requirements;
        let function = Function {
            requirements: all.binary_search_by_key(&kernel, |one| one.0).map_or(&[][..], |index| all[index].1),
            max_threads: handle.max_threads_per_block()? as u32,
            allowed_shared: AtomicU32::new(self.limits.shared_by_default.saturating_sub(static_shared)),
            best_block: AtomicU64::new(0),
            static_shared,
            demands,
            handle,
        };
        Ok(self.functions[kernel].get_or_init(|| function))
    }

    fn can_run(&self, kernel: usize) -> bool {
        match self.function(kernel) {
            Ok(_) => true,
            // A context in which a kernel has failed loads nothing, which says nothing about this kernel.
            Err(error) => error.kind() == ErrorKind::Driver && self.is_built_for_gpu(&self.tables.kernels[kernel]),
        }
    }

    fn best_block_size(&self, kernel: usize, shared_bytes: u32) -> Result<u32, Error> {
        let function = self.function(kernel)?;
        let _entered = Entered::new(&self.context)?;
        self.allow_shared(&self.tables.kernels[kernel], function, shared_bytes)?;
        function.best_block_size(shared_bytes)
    }
}

impl Function {
    fn best_block_size(&self, shared_bytes: u32) -> Result<u32, Error> {
        if let Some(block) = self.demands.block {
            return Ok(volume(block) as u32);
        }
        if let Some(width) = self.requirements.iter().find_map(Requirement::block_width) {
            return Ok(width);
        }
        let known = self.best_block.load(Ordering::Relaxed);
        if known != 0 && known >> 32 == u64::from(shared_bytes) {
            return Ok(known as u32);
        }
        let mut grid = 0;
        let mut block = 0;
        let handle = self.handle.cu_function();
        let bytes = shared_bytes as usize;
        // SAFETY: the handle lives as long as `self`, and both pointers are to live integers.
        unsafe { sys::cuOccupancyMaxPotentialBlockSize(&mut grid, &mut block, handle, None, bytes, 0) }.result()?;
        let block = block.max(1) as u32;
        self.best_block.store((u64::from(shared_bytes) << 32) | u64::from(block), Ordering::Relaxed);
        Ok(block)
    }
}
