/// A `__device__`, `__constant__` or `__managed__` variable. One declared `const` cannot be written.
///
/// A copy is ordered after the stream's earlier work, and is done when the call returns.
pub struct Variable<'a, T, const WRITABLE: bool = true> {
    module: &'a Engine,
    address: u64,
    value: PhantomData<fn() -> T>,
}

impl Engine {
    pub fn variable<T, const WRITABLE: bool>(&self, index: usize) -> Result<Variable<'_, T, WRITABLE>, Error> {
        Ok(Variable { module: self, address: self.address_of(index, size_of::<T>())?, value: PhantomData })
    }
}

impl<T: Copy, const WRITABLE: bool> Variable<'_, T, WRITABLE> {
    /// Its address on the device.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies its value from the device.
    pub fn read(&self, stream: &CudaStream) -> Result<T, Error>
    where
        T: driver::DeviceRepr,
    {
        Ok(self.download::<T>(stream, 1)?[0])
    }

    /// `count` values of `E` must be no larger than the variable.
    fn download<E>(&self, stream: &CudaStream, count: usize) -> Result<Vec<E>, Error> {
        self.module.check_stream(stream)?;
        // SAFETY: the variable holds them, and its type takes any bits.
        unsafe { download(stream, self.address, count) }
    }
}

impl<T: Copy> Variable<'_, T> {
    /// Copies a value to the device.
    pub fn write(&self, stream: &CudaStream, value: &T) -> Result<(), Error> {
        self.upload(stream, std::slice::from_ref(value))
    }

    fn upload<E>(&self, stream: &CudaStream, values: &[E]) -> Result<(), Error> {
        self.module.check_stream(stream)?;
        upload::<T, E>(stream, self.address, values)
    }
}

impl<E: Copy + driver::DeviceRepr, const N: usize, const WRITABLE: bool> Variable<'_, [E; N], WRITABLE> {
    /// Copies the array from the device without putting it on the stack.
    pub fn to_vec(&self, stream: &CudaStream) -> Result<Vec<E>, Error> {
        self.download(stream, N)
    }
}

impl<E: Copy, const N: usize> Variable<'_, [E; N]> {
    /// Copies values to the start of the array.
    pub fn write_slice(&self, stream: &CudaStream, values: &[E]) -> Result<(), Error> {
        self.upload(stream, values)
    }
}

impl<T, const WRITABLE: bool> fmt::Debug for Variable<'_, T, WRITABLE> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Variable").field("address", &self.address).finish_non_exhaustive()
    }
}
