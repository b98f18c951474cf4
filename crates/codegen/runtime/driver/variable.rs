/// A `__device__`, `__constant__` or `__managed__` variable. One declared `const` cannot be written.
///
/// Each context has its own, and a method reaches that of its stream. A copy is ordered after the stream's earlier work, and
/// is done when the call returns.
pub struct Variable<'a, T, const WRITABLE: bool = true> {
    module: &'a Engines,
    index: usize,
    value: PhantomData<fn() -> T>,
}

impl Engines {
    #[allow(clippy::unnecessary_wraps)]
    pub fn variable<T, const WRITABLE: bool>(&self, index: usize) -> Result<Variable<'_, T, WRITABLE>, Error> {
        Ok(Variable { module: self, index, value: PhantomData })
    }
}

impl<T: Copy, const WRITABLE: bool> Variable<'_, T, WRITABLE> {
    /// Its address on the device.
    ///
    /// # Safety
    /// `stream` must be null or a stream's handle.
    pub unsafe fn address(&self, stream: *mut c_void) -> Result<u64, Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { self.module.on(stream) }?.address_of(self.index, size_of::<T>())
    }

    /// Copies its value from the device.
    ///
    /// # Safety
    /// As for `address`, and the variable's bytes must be valid for its Rust type.
    pub unsafe fn read(&self, stream: *mut c_void) -> Result<T, Error> {
        // SAFETY: the caller vouches for both.
        Ok(unsafe { download::<T>(&CudaStream::resolve(stream)?, self.address(stream)?, 1) }?[0])
    }
}

impl<T: Copy> Variable<'_, T> {
    /// Copies a value to the device.
    ///
    /// # Safety
    /// As for `address`.
    pub unsafe fn write(&self, stream: *mut c_void, value: &T) -> Result<(), Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { upload::<T, T>(&CudaStream::resolve(stream)?, self.address(stream)?, std::slice::from_ref(value)) }
    }
}

impl<E: Copy, const N: usize, const WRITABLE: bool> Variable<'_, [E; N], WRITABLE> {
    /// Copies the array from the device without putting it on the stack.
    ///
    /// # Safety
    /// As for `read`.
    pub unsafe fn to_vec(&self, stream: *mut c_void) -> Result<Vec<E>, Error> {
        // SAFETY: the caller vouches for the stream and the bytes.
        unsafe { download(&CudaStream::resolve(stream)?, self.address(stream)?, N) }
    }
}

impl<E: Copy, const N: usize> Variable<'_, [E; N]> {
    /// Copies values to the start of the array.
    ///
    /// # Safety
    /// As for `address`.
    pub unsafe fn write_slice(&self, stream: *mut c_void, values: &[E]) -> Result<(), Error> {
        // SAFETY: the caller vouches for the stream.
        unsafe { upload::<[E; N], E>(&CudaStream::resolve(stream)?, self.address(stream)?, values) }
    }
}

impl<T, const WRITABLE: bool> fmt::Debug for Variable<'_, T, WRITABLE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable")
            .field("name", &self.module.tables.variables[self.index].method)
            .finish_non_exhaustive()
    }
}
