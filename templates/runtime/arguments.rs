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
    _guard: SyncOnDrop<'a>,
}

impl<'a> Pointer<'a> {
    #[inline]
    pub fn reading<T, P: DevicePtr<T>>(buffer: &'a P, stream: &'a CudaStream) -> Self {
        Self::new::<T>(known_length(buffer), buffer.device_ptr(stream))
    }

    #[inline]
    pub fn writing<T, P: DevicePtrMut<T>>(buffer: &'a mut P, stream: &'a CudaStream) -> Self {
        Self::new::<T>(known_length(buffer), buffer.device_ptr_mut(stream))
    }

    #[inline]
    fn new<T>(length: Option<usize>, (address, _guard): (u64, SyncOnDrop<'a>)) -> Self {
        Self { address, length: length.unwrap_or(UNKNOWN_LENGTH), element_size: size_of::<T>(), _guard }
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

/// A buffer in a struct that is being filled.
#[derive(Clone, Copy)]
struct Field {
    /// Tells the struct from all others of its thread.
    owner: u64,
    offset: usize,
    address: u64,
    length: usize,
    stream: sys::CUstream,
}

std::thread_local! {
    /// A launch gets only a copy of a filled struct, and looks up its buffers here. The struct that was read last comes last.
    static FIELDS: RefCell<Vec<Field>> = const { RefCell::new(Vec::new()) };
    static OWNERS: Cell<u64> = const { Cell::new(0) };
}

fn field_at(offset: usize, address: u64) -> Option<Field> {
    let last = |all: &[Field]| all.iter().rfind(|field| (field.offset, field.address) == (offset, address)).copied();
    FIELDS.try_with(|all| last(&all.borrow())).ok().flatten().filter(|_| address != 0)
}

/// A struct, and the buffers that its fields point to.
#[derive(Debug)]
pub struct Fields<'a, T> {
    pub value: T,
    pub stream: &'a CudaStream,
    owner: u64,
    pointers: Vec<Pointer<'a>>,
    /// Its buffers are known only to the thread that filled it.
    stays_on_thread: PhantomData<*const ()>,
}

impl<'a, T> Fields<'a, T> {
    pub fn new(stream: &'a CudaStream, value: T) -> Self {
        let owner = OWNERS.with(|count| count.replace(count.get() + 1));
        Self { value, stream, owner, pointers: Vec::new(), stays_on_thread: PhantomData }
    }

    /// # Safety
    /// `T` must have a field of the type `F` at this offset.
    pub unsafe fn write<F>(&mut self, offset: usize, value: F) {
        unsafe { (&raw mut self.value).byte_add(offset).cast::<F>().write_unaligned(value) };
    }

    /// # Safety
    /// `T` must have a device address at this offset.
    pub unsafe fn set(&mut self, offset: usize, pointer: Pointer<'a>) {
        let Pointer { address, length, .. } = pointer;
        unsafe { self.write(offset, address) };
        let field = Field { owner: self.owner, offset, address, length, stream: self.stream.cu_stream() };
        let _ = FIELDS.try_with(|all| all.borrow_mut().push(field));
        self.pointers.push(pointer);
    }

    /// The value is about to be copied, so its buffers now count before others that start at the same addresses.
    pub fn read(&self) -> &T {
        let _ = FIELDS.try_with(|all| all.borrow_mut().sort_by_key(|field| field.owner == self.owner));
        &self.value
    }
}

impl<T> Drop for Fields<'_, T> {
    fn drop(&mut self) {
        let _ = FIELDS.try_with(|all| all.borrow_mut().retain(|field| field.owner != self.owner));
    }
}
