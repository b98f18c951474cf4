/// Orders a buffer on a stream as cudarc's own launch does: the stream has waited for the buffer's events, and the
/// buffer's event is recorded when this is dropped.
///
/// cudarc's guard records only while a context has several streams. Its launch records the event of unified memory
/// always, because the host waits for that before it reads.
#[derive(Debug)]
struct Guard<'a> {
    inner: SyncOnDrop<'a>,
    /// Whether the event is needed with a single stream too.
    host_waits: bool,
    /// Whether other launches may use the buffer while this lives.
    is_kept: bool,
}

/// What must be in place while cudarc makes a stream wait for a buffer. The fields are dropped in this order.
struct Waiting {
    host_waits: bool,
    _second_stream: Option<Arc<CudaStream>>,
    _entered: Option<Entered>,
}

/// Whether `P` is one of cudarc's types for device memory, which only other streams wait for.
///
/// cudarc's traits do not tell, and `TypeId` takes no type that borrows. Any other type may wrap unified memory.
#[inline]
fn is_device_memory<T, P>() -> bool {
    #[inline]
    fn is<P, Buffer>() -> bool {
        let name = type_name::<P>();
        name == type_name::<Buffer>()
            || name == type_name::<Nullable<'_, &Buffer>>()
            || name == type_name::<Nullable<'_, &mut Buffer>>()
    }
    is::<P, CudaSlice<T>>() || is::<P, CudaView<'_, T>>() || is::<P, CudaViewMut<'_, T>>()
}

impl Waiting {
    #[inline]
    fn new<T, P: DeviceSlice<T>>(buffer: &P, stream: &CudaStream) -> Self {
        let host_waits = !is_device_memory::<T, P>();
        let is_managed = |stream: &CudaStream| stream.context().is_managing_stream_synchronization();
        if !host_waits && !is_managed(stream) && !is_managed(buffer.stream()) {
            return Self { host_waits, _second_stream: None, _entered: None };
        }
        // A failure to enter shows again in the launch, which reports it.
        let entered = Entered::new(stream.context()).ok();
        // Two `CudaContext`s for one device count their streams apart. A buffer waits only if its own has several, and
        // cudarc's launch if the stream's has.
        let would_not_wait =
            !host_waits && !is_managed(buffer.stream()) && buffer.stream().context() == stream.context();
        let second_stream = if would_not_wait { second_stream_beside(buffer.stream()) } else { None };
        Self { host_waits, _second_stream: second_stream, _entered: entered }
    }

    #[inline]
    fn guard<'a>(&self, inner: SyncOnDrop<'a>) -> Guard<'a> {
        Guard { inner, host_waits: self.host_waits, is_kept: false }
    }
}

#[cold]
fn second_stream_beside(stream: &CudaStream) -> Option<Arc<CudaStream>> {
    let forked = stream.context().is_event_tracking().then(|| stream.fork())?;
    forked.map_err(|cause| stream.context().record_err::<()>(Err(cause))).ok()
}

impl<'a> Guard<'a> {
    /// Whether the buffer has anything to order, in any of the context's modes.
    fn has_event(&self) -> bool {
        !matches!(self.inner, SyncOnDrop::Record(None) | SyncOnDrop::Sync(None))
    }

    /// The stream, if dropping this now would call the driver.
    #[inline]
    fn active_stream(&self) -> Option<&'a CudaStream> {
        match self.inner {
            SyncOnDrop::Record(target) => target
                .map(|(_, stream)| stream)
                .filter(|stream| self.host_waits || stream.context().is_managing_stream_synchronization()),
            SyncOnDrop::Sync(stream) => stream,
        }
    }

    fn finish(&mut self, stream: &CudaStream) {
        let _entered = Entered::new(stream.context());
        let mut inner = std::mem::replace(&mut self.inner, SyncOnDrop::Record(None));
        let SyncOnDrop::Record(target) = &mut inner else { return };
        let Some((event, _)) = target.take() else { return };
        // Unified memory has one event for all its readers, so this record must cover those that came in between.
        if self.is_kept && self.host_waits {
            stream.context().record_err(stream.wait(event));
        }
        stream.context().record_err(event.record(stream));
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(stream) = self.active_stream() {
            self.finish(stream);
        }
    }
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

    /// Marks it as one that other launches may read while it is kept.
    fn kept(mut self) -> Self {
        self.guard.is_kept = true;
        self
    }
}
