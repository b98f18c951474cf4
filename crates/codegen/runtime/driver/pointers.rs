/// A pointer argument: a device address, and the number of elements there if you state it.
pub struct Raw<T> {
    address: u64,
    length: Option<usize>,
    element: PhantomData<fn() -> T>,
}

impl<T> Raw<T> {
    /// The null pointer, which has the length 0.
    #[must_use]
    pub const fn null() -> Self {
        Self::at(0)
    }

    /// A bare device address, whose length `@requires` cannot check.
    #[must_use]
    pub const fn at(address: u64) -> Self {
        Self { address, length: if address == 0 { Some(0) } else { None }, element: PhantomData }
    }

    /// States the number of elements at the address, which `@requires` then checks. At null, there are none.
    #[must_use]
    pub const fn with_len(self, length: usize) -> Self {
        Self { length: Some(if self.address == 0 { 0 } else { length }), ..self }
    }
}

impl<T> Clone for Raw<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Raw<T> {}

impl<T> fmt::Debug for Raw<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Raw").field("address", &self.address).field("length", &self.length).finish()
    }
}

/// The program orders its own memory, so nothing needs to be held.
type Guard<'a> = PhantomData<&'a ()>;
type StreamOfFields<'a> = PhantomData<&'a ()>;

impl Pointer<'_> {
    #[inline]
    pub fn of<T>(raw: Raw<T>) -> Self {
        Self::new::<T>(raw.address, raw.length, PhantomData)
    }
}

#[derive(Clone, Copy, Debug)]
struct Origin;

impl Origin {
    fn disorder(&self, _stream: &CudaStream) -> Option<&'static str> {
        None
    }
}

#[derive(Debug)]
struct Holder<'a>(Guard<'a>);

impl<'a> Holder<'a> {
    fn keep(&self, _pointer: Pointer<'a>) -> Origin {
        Origin
    }
}

impl<T> Fields<'_, T> {
    pub fn new(value: T) -> Self {
        Self { value: value.into(), stream: PhantomData, holder: Holder(PhantomData) }
    }
}
