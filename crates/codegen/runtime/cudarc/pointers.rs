/// A pointer argument that is not a cudarc buffer: null, an address from elsewhere, or the buffer of a [`Held`].
///
/// Pass `&raw` for `const T*` and `&mut raw` for `T*`. One that comes from `Held::reading` cannot be written through.
#[derive(Debug)]
pub struct Raw<'a, T, const WRITABLE: bool = true> {
    address: u64,
    length: Option<usize>,
    stream: &'a Arc<CudaStream>,
    /// Whether a `Held` orders the buffer on `stream`.
    is_ordered: bool,
    element: PhantomData<fn() -> T>,
}

impl<'a, T> Raw<'a, T> {
    /// The null pointer.
    pub fn null(stream: &'a Arc<CudaStream>) -> Self {
        // SAFETY: the driver refuses every copy from or to the null pointer.
        unsafe { Self::at(stream, 0) }
    }

    /// A bare device address. It orders nothing between streams, and `@requires` cannot check its length.
    ///
    /// # Safety
    /// The memory must be there for every use of the result, even by cudarc's safe copies: `memcpy_dtoh` reads as many
    /// elements as its destination holds.
    pub unsafe fn at(stream: &'a Arc<CudaStream>, address: u64) -> Self {
        Self { address, length: (address == 0).then_some(0), stream, is_ordered: false, element: PhantomData }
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

impl<'a, T> Raw<'a, T, false> {
    /// Serves a kernel that only reads the buffer, although its parameter is not `const`.
    ///
    /// # Safety
    /// Nothing may write through the result.
    pub unsafe fn cast_mut(self) -> Raw<'a, T> {
        let Self { address, length, stream, is_ordered, element } = self;
        Raw { address, length, stream, is_ordered, element }
    }
}

impl<T, const WRITABLE: bool> Raw<'_, T, WRITABLE> {
    /// A `Held` orders its buffer on its own stream only. Another stream waits for that one, and the host then for it.
    #[inline]
    fn ordered_on<'s>(&self, stream: &'s CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'s>) {
        if !self.is_ordered || **self.stream == *stream {
            return (self.address, SyncOnDrop::Record(None));
        }
        stream.context().record_err(stream.join(self.stream));
        (self.address, SyncOnDrop::sync_stream(stream))
    }
}

impl<T, const WRITABLE: bool> Clone for Raw<'_, T, WRITABLE> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, const WRITABLE: bool> Copy for Raw<'_, T, WRITABLE> {}

/// A bare address has the length 0, so that cudarc's copies never write there. It does not claim to be empty, which is
/// how a launch tells it from an empty view.
impl<T, const WRITABLE: bool> DeviceSlice<T> for Raw<'_, T, WRITABLE> {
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

impl<T, const WRITABLE: bool> DevicePtr<T> for Raw<'_, T, WRITABLE> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.ordered_on(stream)
    }
}

impl<T> DevicePtrMut<T> for Raw<'_, T> {
    fn device_ptr_mut<'a>(&'a mut self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.ordered_on(stream)
    }
}

/// A buffer's address, ordered on a stream for as long as this lives. Use it to pass one buffer as several arguments.
#[derive(Debug)]
pub struct Held<'a, T, const WRITABLE: bool = true> {
    pointer: Pointer<'a>,
    stream: &'a Arc<CudaStream>,
    element: PhantomData<fn() -> T>,
}

impl<'a, T> Held<'a, T, false> {
    /// For kernels that only read the buffer.
    pub fn reading(stream: &'a Arc<CudaStream>, buffer: &'a impl DevicePtr<T>) -> Self {
        Self { pointer: Pointer::reading(buffer, stream).kept(), stream, element: PhantomData }
    }
}

impl<'a, T> Held<'a, T> {
    /// For kernels that write the buffer.
    pub fn writing(stream: &'a Arc<CudaStream>, buffer: &'a mut impl DevicePtrMut<T>) -> Self {
        Self { pointer: Pointer::writing(buffer, stream), stream, element: PhantomData }
    }
}

impl<T, const WRITABLE: bool> Held<'_, T, WRITABLE> {
    /// The buffer as a pointer argument with its length, as often as needed.
    pub fn raw(&self) -> Raw<'_, T, WRITABLE> {
        Raw {
            address: self.pointer.address,
            length: Some(self.pointer.length).filter(|length| *length != UNKNOWN_LENGTH),
            stream: self.stream,
            is_ordered: self.pointer.guard.active_stream().is_some(),
            element: PhantomData,
        }
    }

    /// The buffer's bare address, for a pointer field that `Filled` cannot set. Keep this until the launch has been made.
    pub fn address(&self) -> u64 {
        self.pointer.address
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
