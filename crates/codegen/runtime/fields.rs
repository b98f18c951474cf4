/// A struct, with the lengths of the buffers that its pointer fields were set from. This is what `*filled` gives.
///
/// Launchers take it in place of the struct, and it dereferences to the struct. The lengths go wherever it is copied.
pub struct WithLengths<T> {
    value: T,
    buffers: Option<Buffers<T>>,
}

/// What is known of a struct's buffers. The two tables have the struct's own layout, with a number in the place of each
/// pointer, so that they need no heap and can be copied.
struct Buffers<T> {
    /// The address that each field got. A field that holds another one has been overwritten since.
    addresses: MaybeUninit<T>,
    lengths: MaybeUninit<T>,
    origin: Origin,
}

/// How the `Filled` that set the fields orders their buffers.
#[derive(Clone, Copy, Debug)]
struct Origin {
    stream: StreamId,
    /// Its number in `LIVING`, if any of the buffers has an event.
    ticket: Option<u64>,
    host_waits: bool,
}

/// A stream's handles as numbers, which may go to other threads. Each context has a default stream of the same handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct StreamId {
    context: usize,
    stream: usize,
}

impl StreamId {
    #[inline]
    fn of(stream: &CudaStream) -> Self {
        Self { context: stream.context().cu_ctx() as usize, stream: stream.cu_stream() as usize }
    }
}

/// The tickets of every `Filled` that still orders its buffers. A copy of the struct can outlive it.
static LIVING: Mutex<BTreeSet<u64>> = Mutex::new(BTreeSet::new());

fn living() -> MutexGuard<'static, BTreeSet<u64>> {
    LIVING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn new_ticket() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let ticket = NEXT.fetch_add(1, Ordering::Relaxed);
    living().insert(ticket);
    ticket
}

impl<T: Copy> Clone for Buffers<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy> Copy for Buffers<T> {}

impl<T: Copy> Clone for WithLengths<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Copy> Copy for WithLengths<T> {}

/// The pointer fields of a plain struct are bare addresses.
impl<T> From<T> for WithLengths<T> {
    #[inline]
    fn from(value: T) -> Self {
        Self { value, buffers: None }
    }
}

impl<T> std::ops::Deref for WithLengths<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> std::ops::DerefMut for WithLengths<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T: fmt::Debug> fmt::Debug for WithLengths<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.value.fmt(f)
    }
}

/// The buffers of one struct among a launch's arguments, without the struct's type.
#[derive(Clone, Copy, Debug)]
pub struct FieldBuffers<'a> {
    argument: usize,
    addresses: *const u8,
    lengths: *const u8,
    origin: &'a Origin,
}

impl<'a> FieldBuffers<'a> {
    #[inline]
    pub fn of<T>(argument: usize, value: &'a WithLengths<T>) -> Option<Self> {
        let Buffers { addresses, lengths, origin } = value.buffers.as_ref()?;
        Some(Self { argument, addresses: addresses.as_ptr().cast(), lengths: lengths.as_ptr().cast(), origin })
    }

    /// The length of the field at `offset`, if its `address` is still that of its buffer.
    ///
    /// # Safety
    /// The struct must have a device address at this offset.
    unsafe fn length(&self, offset: usize, address: u64) -> Option<usize> {
        // SAFETY: both tables are as large as the struct, and start as zeros.
        let entry = |table: *const u8| unsafe { table.add(offset).cast::<u64>().read_unaligned() };
        (address != 0 && entry(self.addresses) == address).then(|| entry(self.lengths) as usize)
    }

    /// Says why a launch on this stream would not be in order with the buffers' other uses, if that is so.
    fn disorder(&self, stream: &CudaStream) -> Option<&'static str> {
        if self.origin.stream != StreamId::of(stream) {
            return Some("was filled for another stream, so its buffers are not ordered on this one");
        }
        let needs_order = self.origin.host_waits || stream.context().is_managing_stream_synchronization();
        let is_gone = needs_order && self.origin.ticket.is_some_and(|ticket| !living().contains(&ticket));
        is_gone.then_some(
            "is a copy from a `Filled` that has been dropped, so its buffers are no longer ordered\n\
             fix: keep the `Filled` until the launcher has returned",
        )
    }
}

/// A struct that is being filled, and the buffers that its fields point to.
#[derive(Debug)]
pub struct Fields<'a, T> {
    pub value: WithLengths<T>,
    pub stream: &'a CudaStream,
    origin: Origin,
    pointers: Vec<Pointer<'a>>,
}

impl<'a, T> Fields<'a, T> {
    pub fn new(stream: &'a CudaStream, value: T) -> Self {
        let origin = Origin { stream: StreamId::of(stream), ticket: None, host_waits: false };
        Self { value: value.into(), stream, origin, pointers: Vec::new() }
    }

    /// # Safety
    /// `T` must have a field of the type `F` at this offset.
    pub unsafe fn write<F>(&mut self, offset: usize, value: F) {
        // SAFETY: the caller vouches for the field.
        unsafe { (&raw mut self.value.value).byte_add(offset).cast::<F>().write_unaligned(value) };
    }

    /// # Safety
    /// `T` must have a device address at this offset.
    pub unsafe fn set(&mut self, offset: usize, pointer: Pointer<'a>) {
        if pointer.guard.has_event() {
            self.origin.ticket.get_or_insert_with(new_ticket);
            self.origin.host_waits |= pointer.guard.host_waits;
        }
        let origin = self.origin;
        let empty = || Buffers { addresses: MaybeUninit::zeroed(), lengths: MaybeUninit::zeroed(), origin };
        let buffers = self.value.buffers.get_or_insert_with(empty);
        buffers.origin = origin;
        // SAFETY: the caller vouches for the field, and both tables are as large as the struct.
        unsafe {
            buffers.addresses.as_mut_ptr().byte_add(offset).cast::<u64>().write_unaligned(pointer.address);
            buffers.lengths.as_mut_ptr().byte_add(offset).cast::<u64>().write_unaligned(pointer.length as u64);
            self.write(offset, pointer.address);
        }
        self.pointers.push(pointer.kept());
    }
}

impl<T> Drop for Fields<'_, T> {
    fn drop(&mut self) {
        if let Some(ticket) = self.origin.ticket {
            living().remove(&ticket);
        }
    }
}
