#[derive(Clone, Copy)]
enum Cause {
    Library(&'static [u8]),
    Gpu(Obstacle),
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Library(message) => message.utf8_chunks().try_for_each(|chunk| f.write_str(chunk.valid())),
            Self::Gpu(obstacle) => fmt::Display::fmt(obstacle, f),
        }
    }
}

fn can_run_on(major: i32, minor: i32) -> bool {
    SUPPORT.runs_on(major, minor)
}

fn load() -> Result<(), Cause> {
    // SAFETY: the loader takes no argument, and its message ends in a zero and is never freed.
    unsafe {
        let message = cudagen_load_libraries();
        if message.is_null() { Ok(()) } else { Err(Cause::Library(CStr::from_ptr(message).to_bytes())) }
    }
}

fn context(ordinal: usize) -> Result<*mut c_void, Cause> {
    // A machine without a GPU lacks the libraries too, and installing those would not help it.
    let gpu = SUPPORT.usable_gpu(ordinal).map_err(Cause::Gpu)?;
    load()?;
    gpu.primary_context().map_err(Cause::Gpu)
}
