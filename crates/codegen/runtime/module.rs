/// The methods of committed bindings are written against this type, so each module has its own.
struct Module {
    templates: Templates,
}

/// The kernel templates, each with a method that picks one of its instances. `Kernels` has these methods too.
///
/// They are reached through `Deref`, so that they never hide a method of your own.
pub struct Templates {
    pub(super) engine: runtime::Engine,
}

impl Kernels {
    /// Prepares the kernels for a context.
    pub fn load(context: &Arc<CudaContext>) -> Result<Self, Error> {
        Ok(Self(Module { templates: Templates { engine: runtime::Engine::new(context, tables())? } }))
    }

    /// Loads every image and kernel now, so that no launch waits for that, and a GPU that this build does not serve
    /// shows at start-up.
    pub fn preload(&self) -> Result<(), Error> {
        self.0.preload()
    }

    /// The context that these kernels belong to.
    pub fn context(&self) -> &Arc<CudaContext> {
        self.0.context()
    }

    /// A kernel by its symbol, its method's name or its C++ name, for cudarc's untyped launches.
    pub fn function(&self, symbol: &str) -> Result<CudaFunction, Error> {
        self.0.find(symbol)?.function()
    }

    /// Whether a kernel exists and can run on this GPU. After a crash in the context, the build's architectures decide.
    pub fn has(&self, symbol: &str) -> bool {
        self.0.find(symbol).is_ok_and(|kernel| kernel.can_run())
    }

    /// The block size that gives a kernel its best occupancy on this GPU, or the one that the kernel demands.
    pub fn best_block_size(&self, symbol: &str, shared_bytes: u32) -> Result<u32, Error> {
        self.0.find(symbol)?.best_block_size(shared_bytes)
    }
}

impl std::fmt::Debug for Kernels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kernels").field("device", &self.0.context().ordinal()).finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Templates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Templates").finish_non_exhaustive()
    }
}

impl std::ops::Deref for Module {
    type Target = runtime::Engine;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.templates.engine
    }
}

/// A context for a test.
///
/// # Panics
/// It fails the test on a machine with no driver or no GPU, and on a GPU that this build has no code for. Only with
/// `CUDAGEN_REQUIRE_GPU=0` does it return `None` there.
#[must_use]
#[track_caller]
pub fn test_context() -> Option<Arc<CudaContext>> {
    runtime::test_context(tables())
}
