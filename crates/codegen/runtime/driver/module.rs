impl Kernels {
    /// Opens the driver. Each context gets the kernels when one of its streams first needs them.
    pub fn load() -> Result<Self, Error> {
        Ok(Self(Module { templates: Templates { engine: runtime::Engines::new(tables())? } }))
    }

    /// Loads every image and kernel into a stream's context now, so that no launch waits for that.
    ///
    /// # Safety
    /// `stream` must be null or a stream's handle.
    pub unsafe fn preload(&self, stream: *mut ::core::ffi::c_void) -> Result<(), Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.0.on(stream) }?.preload()
    }

    /// The `CUfunction` in a stream's context of a kernel's symbol, its method's name or its C++ name.
    ///
    /// # Safety
    /// `stream` must be null or a stream's handle.
    pub unsafe fn function(
        &self,
        stream: *mut ::core::ffi::c_void,
        symbol: &str,
    ) -> Result<*mut ::core::ffi::c_void, Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.0.find(symbol)?.function(stream) }
    }

    /// Whether a kernel exists and can run on a stream's GPU.
    ///
    /// # Safety
    /// `stream` must be null or a stream's handle.
    pub unsafe fn has(&self, stream: *mut ::core::ffi::c_void, symbol: &str) -> bool {
        // SAFETY: the caller vouches for the stream.
        self.0.find(symbol).is_ok_and(|kernel| unsafe { kernel.can_run(stream) })
    }

    /// The block size that gives a kernel its best occupancy on a stream's GPU, or the one that the kernel demands.
    ///
    /// # Safety
    /// `stream` must be null or a stream's handle.
    pub unsafe fn best_block_size(
        &self,
        stream: *mut ::core::ffi::c_void,
        symbol: &str,
        shared_bytes: u32,
    ) -> Result<u32, Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.0.find(symbol)?.best_block_size(stream, shared_bytes) }
    }
}

impl std::fmt::Debug for Kernels {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Kernels").finish_non_exhaustive()
    }
}

impl<T> Filled<'_, T> {
    /// Starts from a value that has the other fields.
    pub fn new(value: T) -> Self {
        Self { cudagen_fields: runtime::Fields::new(value) }
    }
}
