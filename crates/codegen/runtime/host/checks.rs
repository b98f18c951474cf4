/// Why this machine cannot run the module. `Debug` prints the same text as `Display`.
#[derive(Clone, Copy)]
pub struct LoadError(Cause);

/// Whether all of this module has code for a GPU of this compute capability, its `requires` admits that GPU, and this
/// machine's driver, if it has one, is new enough to load that code.
pub fn runs_on(major: i32, minor: i32) -> bool {
    can_run_on(major, minor)
}

/// Loads the libraries that `load = "lazy"` has put off, or says which is missing or too old. Any thread may call it.
pub fn load_libraries() -> Result<(), LoadError> {
    load().map_err(LoadError)
}

/// Checks that there are the module's libraries, a driver, a GPU of this number, and code for that GPU.
///
/// It returns the `CUcontext` that the CUDA runtime uses there, and does not make it current.
pub fn usable_context(ordinal: usize) -> Result<*mut core::ffi::c_void, LoadError> {
    context(ordinal).map_err(LoadError)
}

impl core::fmt::Display for LoadError {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        core::fmt::Display::fmt(&self.0, f)
    }
}

impl core::fmt::Debug for LoadError {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        core::fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for LoadError {}
