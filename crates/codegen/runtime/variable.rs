impl Engine {
    /// The address of a variable whose Rust type has `size` bytes.
    fn address_of(&self, index: usize, size: usize) -> Result<u64, Error> {
        let entry = &self.tables.variables[index];
        let image = self.image(entry.image)?;
        let _entered = Entered::new(&self.context)?;
        let bytes =
            find_global(&self.context, image, entry.symbol).map_err(|cause| self.explain_lookup(entry, cause))?;
        let on_gpu = bytes.end - bytes.start;
        if on_gpu != size as u64 {
            let message = format!("`{}` has {} bytes on the GPU and {} in Rust", entry.method, on_gpu, size);
            return Err(Error::new(ErrorKind::Limit, message));
        }
        Ok(bytes.start)
    }
}

/// # Safety
/// `count` values of `E` must be at the address.
unsafe fn download<E>(stream: &CudaStream, address: u64, count: usize) -> Result<Vec<E>, Error> {
    check_ordering(stream)?;
    let _entered = Entered::new(stream.context())?;
    let mut values = Vec::with_capacity(count);
    // SAFETY: the copy fills the first `count` values, and has ended before they are used.
    unsafe {
        result::memcpy_dtoh_async(&mut values.spare_capacity_mut()[..count], address, stream.cu_stream())?;
        stream.synchronize()?;
        values.set_len(count);
    }
    Ok(values)
}

/// Copies values to the start of the variable of type `T` at this address.
fn upload<T, E>(stream: &CudaStream, address: u64, values: &[E]) -> Result<(), Error> {
    if size_of_val(values) > size_of::<T>() {
        let message =
            format!("cannot write {} elements to an array of {}", values.len(), size_of::<T>() / size_of::<E>());
        return Err(Error::new(ErrorKind::Limit, message));
    }
    check_ordering(stream)?;
    let _entered = Entered::new(stream.context())?;
    // SAFETY: the values fit, and the copy has ended before they are given back.
    unsafe { result::memcpy_htod_async(address, values, stream.cu_stream()) }?;
    Ok(stream.synchronize()?)
}
