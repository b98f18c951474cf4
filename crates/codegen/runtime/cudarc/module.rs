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

impl<'a, T> Filled<'a, T> {
    /// Starts from a value that has the other fields.
    pub fn new(stream: &'a CudaStream, value: T) -> Self {
        Self { cudagen_fields: runtime::Fields::new(stream, value) }
    }
}
