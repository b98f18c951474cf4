/// The length of a pointer that is only an address.
const UNKNOWN_LENGTH: usize = usize::MAX;

#[inline]
pub fn argument<T>(value: &T) -> *mut c_void {
    value as *const T as *mut c_void
}

/// A buffer on its way into a launch. It is ordered on the launch's stream until this is dropped.
#[derive(Debug)]
pub struct Pointer<'a> {
    pub address: u64,
    /// The number of its elements.
    pub length: usize,
    element_size: usize,
    guard: Guard<'a>,
}

impl<'a> Pointer<'a> {
    #[inline]
    pub fn reading<T, P: DevicePtr<T>>(buffer: &'a P, stream: &'a CudaStream) -> Self {
        let waiting = Waiting::new(buffer, stream);
        let length = known_length(buffer);
        let (address, guard) = buffer.device_ptr(stream);
        Self::new::<T>(address, length, waiting.guard(guard))
    }

    #[inline]
    pub fn writing<T, P: DevicePtrMut<T>>(buffer: &'a mut P, stream: &'a CudaStream) -> Self {
        let waiting = Waiting::new(&*buffer, stream);
        let length = known_length(buffer);
        let (address, guard) = buffer.device_ptr_mut(stream);
        Self::new::<T>(address, length, waiting.guard(guard))
    }

    #[inline]
    fn new<T>(address: u64, length: Option<usize>, guard: Guard<'a>) -> Self {
        Self { address, length: length.unwrap_or(UNKNOWN_LENGTH), element_size: size_of::<T>(), guard }
    }

    /// Marks it as one that other launches may read while it is kept.
    fn kept(mut self) -> Self {
        self.guard.is_kept = true;
        self
    }

    /// Counts its length in bytes, as for a `void*`.
    #[inline]
    #[must_use]
    pub fn in_bytes(mut self) -> Self {
        if self.length != UNKNOWN_LENGTH {
            self.length = self.length.saturating_mul(self.element_size);
        }
        self
    }
}
