/// A pointer argument that is not a cudarc buffer: null, or an address from elsewhere.
///
/// Pass `&raw` for `const T*` and `&mut raw` for `T*`. It orders nothing between streams.
/// The length of a bare address is unknown, so `@requires` cannot check it.
#[derive(Debug)]
pub struct Raw<'a, T> {
    address: u64,
    length: Option<usize>,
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
        Self { address, length: (address == 0).then_some(0), stream, element: PhantomData }
    }

    /// States the number of elements at the address, which `@requires` then checks.
    ///
    /// # Safety
    /// cudarc's safe copies trust the length too, so that many elements must be there while this is used.
    #[must_use]
    pub unsafe fn with_len(self, length: usize) -> Self {
        Self { length: Some(length), ..self }
    }
}

impl<T> Clone for Raw<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Raw<'_, T> {}

/// A bare address has the length 0, so that cudarc's safe copies never touch memory that nobody vouched for. It does not
/// claim to be empty, which is how a launch tells it from an empty view.
impl<T> DeviceSlice<T> for Raw<'_, T> {
    fn len(&self) -> usize {
        self.length.unwrap_or(0)
    }

    fn is_empty(&self) -> bool {
        self.length == Some(0)
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.stream
    }
}

#[inline]
fn known_length<T>(buffer: &impl DeviceSlice<T>) -> Option<usize> {
    Some(buffer.len()).filter(|length| *length > 0 || buffer.is_empty())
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
/// Use it to pass one buffer as several arguments. Keep it until the launch has been made.
#[derive(Debug)]
pub struct Held<'a, T> {
    raw: Raw<'a, T>,
    _guard: SyncOnDrop<'a>,
}

impl<'a, T> Held<'a, T> {
    /// For kernels that only read the buffer, even where their parameter is not `const`.
    pub fn reading(stream: &'a Arc<CudaStream>, buffer: &'a impl DevicePtr<T>) -> Self {
        let (length, (address, _guard)) = (known_length(buffer), buffer.device_ptr(stream));
        Self { raw: Raw { length, ..Raw::at(stream, address) }, _guard }
    }

    /// For kernels that write the buffer.
    pub fn writing(stream: &'a Arc<CudaStream>, buffer: &'a mut impl DevicePtrMut<T>) -> Self {
        let (length, (address, _guard)) = (known_length(buffer), buffer.device_ptr_mut(stream));
        Self { raw: Raw { length, ..Raw::at(stream, address) }, _guard }
    }

    /// The buffer as a pointer argument with its length, as often as needed.
    pub fn raw(&self) -> Raw<'_, T> {
        self.raw
    }

    /// The buffer's address, for a struct's pointer field.
    pub fn address(&self) -> u64 {
        self.raw.address
    }
}

/// A buffer or the null pointer, as a pointer argument. Null has the length 0.
///
/// Pass `&Nullable::new(&stream, bias.as_ref())` for `const T*`, and `&mut Nullable::new(&stream, out.as_mut())` for `T*`.
#[derive(Debug)]
pub struct Nullable<'a, P> {
    stream: &'a Arc<CudaStream>,
    buffer: Option<P>,
}

impl<'a, P> Nullable<'a, P> {
    /// `buffer` is a reference to any of cudarc's buffers or views.
    pub fn new(stream: &'a Arc<CudaStream>, buffer: Option<P>) -> Self {
        Self { stream, buffer }
    }
}

impl<T, P: std::ops::Deref<Target: DeviceSlice<T>>> DeviceSlice<T> for Nullable<'_, P> {
    fn len(&self) -> usize {
        self.buffer.as_deref().map_or(0, DeviceSlice::len)
    }

    fn is_empty(&self) -> bool {
        self.buffer.as_deref().is_none_or(DeviceSlice::is_empty)
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.buffer.as_deref().map_or(self.stream, DeviceSlice::stream)
    }
}

impl<T, P: std::ops::Deref<Target: DevicePtr<T>>> DevicePtr<T> for Nullable<'_, P> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.buffer.as_deref().map_or((0, SyncOnDrop::Record(None)), |buffer| buffer.device_ptr(stream))
    }
}

impl<T, P: std::ops::DerefMut<Target: DevicePtrMut<T>>> DevicePtrMut<T> for Nullable<'_, P> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.buffer.as_deref_mut().map_or((0, SyncOnDrop::Record(None)), |buffer| buffer.device_ptr_mut(stream))
    }
}
