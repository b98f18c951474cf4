/// A pointer argument that is not a cudarc buffer: null, or an address from elsewhere.
///
/// Pass `&raw` for `const T*` and `&mut raw` for `T*`. It orders nothing between streams.
#[derive(Debug)]
pub struct Raw<'a, T> {
    address: u64,
    stream: &'a Arc<CudaStream>,
    element: PhantomData<fn() -> T>,
}

impl<'a, T> Raw<'a, T> {
    /// The null pointer.
    pub fn null(stream: &'a Arc<CudaStream>) -> Self {
        Self::at(stream, 0)
    }

    /// A device address.
    pub fn at(stream: &'a Arc<CudaStream>, address: u64) -> Self {
        Self { address, stream, element: PhantomData }
    }
}

impl<T> Clone for Raw<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Raw<'_, T> {}

/// Empty, so that cudarc's safe copies never touch memory that nobody vouched for.
impl<T> DeviceSlice<T> for Raw<'_, T> {
    fn len(&self) -> usize {
        0
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

impl<T> DevicePtr<T> for Raw<'_, T> {
    fn device_ptr<'a>(&'a self, _: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        (self.address, SyncOnDrop::Record(None))
    }
}

impl<T> DevicePtrMut<T> for Raw<'_, T> {
    fn device_ptr_mut<'a>(&'a mut self, _: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        (self.address, SyncOnDrop::Record(None))
    }
}

/// A buffer's address, ordered on a stream for as long as this lives.
///
/// Use it to pass one buffer as several arguments, or to fill a struct's pointer field.
/// Keep it until the launch has been made.
#[derive(Debug)]
pub struct Held<'a, T> {
    raw: Raw<'a, T>,
    _guard: SyncOnDrop<'a>,
}

impl<'a, T> Held<'a, T> {
    /// For kernels that only read the buffer, even where their parameter is not `const`.
    pub fn reading(stream: &'a Arc<CudaStream>, buffer: &'a impl DevicePtr<T>) -> Self {
        let (address, _guard) = buffer.device_ptr(stream);
        Self { raw: Raw::at(stream, address), _guard }
    }

    /// For kernels that write the buffer.
    pub fn writing(stream: &'a Arc<CudaStream>, buffer: &'a mut impl DevicePtrMut<T>) -> Self {
        let (address, _guard) = buffer.device_ptr_mut(stream);
        Self { raw: Raw::at(stream, address), _guard }
    }

    /// The buffer as a pointer argument, as often as needed.
    pub fn raw(&self) -> Raw<'_, T> {
        self.raw
    }

    /// The buffer's address, for a struct's pointer field.
    pub fn address(&self) -> u64 {
        self.raw.address
    }
}
