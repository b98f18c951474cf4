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
}

/// A struct that is being filled, and the buffers that its fields point to.
#[derive(Debug)]
pub struct Fields<'a, T> {
    pub value: WithLengths<T>,
    /// Committed bindings name this field.
    pub stream: StreamOfFields<'a>,
    holder: Holder<'a>,
}

impl<'a, T> Fields<'a, T> {
    /// # Safety
    /// `T` must have a field of the type `F` at this offset.
    pub unsafe fn write<F>(&mut self, offset: usize, value: F) {
        // SAFETY: the caller vouches for the field.
        unsafe { (&raw mut self.value.value).byte_add(offset).cast::<F>().write_unaligned(value) };
    }

    /// # Safety
    /// `T` must have a device address at this offset.
    pub unsafe fn set(&mut self, offset: usize, pointer: Pointer<'a>) {
        let Pointer { address, length, .. } = pointer;
        let origin = self.holder.keep(pointer);
        let empty = || Buffers { addresses: MaybeUninit::zeroed(), lengths: MaybeUninit::zeroed(), origin };
        let buffers = self.value.buffers.get_or_insert_with(empty);
        buffers.origin = origin;
        // SAFETY: the caller vouches for the field, and both tables are as large as the struct.
        unsafe {
            buffers.addresses.as_mut_ptr().byte_add(offset).cast::<u64>().write_unaligned(address);
            buffers.lengths.as_mut_ptr().byte_add(offset).cast::<u64>().write_unaligned(length as u64);
            self.write(offset, address);
        }
    }
}
