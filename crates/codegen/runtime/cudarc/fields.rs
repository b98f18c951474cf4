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

impl Origin {
    /// Says why a launch on this stream would not be in order with the buffers' other uses, if that is so.
    fn disorder(&self, stream: &CudaStream) -> Option<&'static str> {
        if self.stream != StreamId::of(stream) {
            return Some("was filled for another stream, so its buffers are not ordered on this one");
        }
        let needs_order = self.host_waits || stream.context().is_managing_stream_synchronization();
        let is_gone = needs_order && self.ticket.is_some_and(|ticket| !living().contains(&ticket));
        is_gone.then_some(
            "is a copy from a `Filled` that has been dropped, so its buffers are no longer ordered\n\
             fix: keep the `Filled` until the launcher has returned",
        )
    }
}

type StreamOfFields<'a> = &'a CudaStream;

/// Keeps the buffers of a struct's fields ordered.
#[derive(Debug)]
struct Holder<'a> {
    origin: Origin,
    pointers: Vec<Pointer<'a>>,
}

impl<'a, T> Fields<'a, T> {
    pub fn new(stream: &'a CudaStream, value: T) -> Self {
        let origin = Origin { stream: StreamId::of(stream), ticket: None, host_waits: false };
        Self { value: value.into(), stream, holder: Holder { origin, pointers: Vec::new() } }
    }
}

impl<'a> Holder<'a> {
    fn keep(&mut self, pointer: Pointer<'a>) -> Origin {
        if pointer.guard.has_event() {
            self.origin.ticket.get_or_insert_with(new_ticket);
            self.origin.host_waits |= pointer.guard.host_waits;
        }
        self.pointers.push(pointer.kept());
        self.origin
    }
}

impl Drop for Holder<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.origin.ticket {
            living().remove(&ticket);
        }
    }
}
