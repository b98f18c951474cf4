/// Keeps a context current on this thread, and gives the caller's own back when it is dropped.
///
/// Leaving it current would move a host such as PyTorch to another device.
#[derive(Debug)]
#[must_use]
struct Entered {
    /// What was current before, if that was not this context. It is null on a thread that had none.
    previous: Option<sys::CUcontext>,
}

impl Entered {
    #[inline]
    fn new(context: &CudaContext) -> Result<Self, DriverError> {
        let current = result::ctx::get_current()?.unwrap_or(std::ptr::null_mut());
        if current == context.cu_ctx() {
            return Ok(Self { previous: None });
        }
        // SAFETY: the handle is valid while `context` lives.
        unsafe { result::ctx::set_current(context.cu_ctx()) }?;
        Ok(Self { previous: Some(current) })
    }
}

impl Drop for Entered {
    #[inline]
    fn drop(&mut self) {
        if let Some(previous) = self.previous {
            // SAFETY: this was the thread's context a moment ago.
            let _ = unsafe { result::ctx::set_current(previous) };
        }
    }
}
