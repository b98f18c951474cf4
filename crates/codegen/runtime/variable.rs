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
        let entry = &self.tables.variables[index];
        let stream = self.context.default_stream();
        let image = self.image(entry.image)?;
        let _entered = Entered::new(&self.context)?;
        let bytes = image.get_global(entry.symbol, &stream).map_err(|cause| self.explain_lookup(entry, cause))?;
        if bytes.len() != std::mem::size_of::<T>() {
            let sizes = format!("{} bytes on the GPU and {} in Rust", bytes.len(), std::mem::size_of::<T>());
            return Err(Error::new(ErrorKind::Limit, format!("`{}` has {}", entry.method, sizes)));
        }
        let (address, _) = bytes.device_ptr(&stream);
        Ok(Variable { module: self, address, value: PhantomData })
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
        stream.context().check_err()?;
        let _entered = Entered::new(stream.context())?;
        let mut values = Vec::with_capacity(count);
        // SAFETY: the copy fills the first `count` values, and has ended before they are used.
        unsafe {
            result::memcpy_dtoh_async(&mut values.spare_capacity_mut()[..count], self.address, stream.cu_stream())?;
            stream.synchronize()?;
            values.set_len(count);
        }
        Ok(values)
    }
}

impl<T: Copy> Variable<'_, T> {
    /// Copies a value to the device.
    pub fn write(&self, stream: &CudaStream, value: &T) -> Result<(), Error> {
        self.upload(stream, std::slice::from_ref(value))
    }

    fn upload<E>(&self, stream: &CudaStream, values: &[E]) -> Result<(), Error> {
        if std::mem::size_of_val(values) > std::mem::size_of::<T>() {
            let room = std::mem::size_of::<T>() / std::mem::size_of::<E>();
            let message = format!("cannot write {} elements to an array of {}", values.len(), room);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        self.module.check_stream(stream)?;
        stream.context().check_err()?;
        let _entered = Entered::new(stream.context())?;
        // SAFETY: the values fit, and the copy has ended before they are given back.
        unsafe { result::memcpy_htod_async(self.address, values, stream.cu_stream()) }?;
        Ok(stream.synchronize()?)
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
