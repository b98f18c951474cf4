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
    fn new<T>(address: u64, length: Option<usize>, guard: Guard<'a>) -> Self {
        Self { address, length: length.unwrap_or(UNKNOWN_LENGTH), element_size: size_of::<T>(), guard }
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
