/// The methods of committed bindings are written against this type, so each module has its own.
struct Module {
    templates: Templates,
}

/// The kernel templates, each with a method that picks one of its instances. `Kernels` has these methods too.
///
/// They are reached through `Deref`, so that they never hide a method of your own.
pub struct Templates {
    pub(super) engine: runtime::Loaded,
}

impl std::fmt::Debug for Templates {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Templates").finish_non_exhaustive()
    }
}

impl std::ops::Deref for Module {
    type Target = runtime::Loaded;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.templates.engine
    }
}

/// The primary context of the GPU of this number, if there is a driver, that GPU, and code for it in this build.
///
/// Otherwise the error is of the kind `Load`, and says what is missing.
pub fn usable_context(ordinal: usize) -> Result<runtime::Context, Error> {
    runtime::usable_context(tables(), ordinal)
}

/// A context for a test.
///
/// # Panics
/// It fails the test on a machine with no driver or no GPU, and on a GPU that this build has no code for. Only with
/// `CUDAGEN_REQUIRE_GPU=0` does it return `None` there.
#[must_use]
#[track_caller]
pub fn test_context() -> Option<runtime::Context> {
    runtime::test_context(tables())
}
