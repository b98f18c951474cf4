/// Why a load, a launch or a copy failed. `Debug` prints the same text as `Display`.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String, Option<DriverError>)>);

/// The kinds of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// This GPU or driver cannot load what the program holds.
    Load,
    /// The kernel or variable does not exist for this GPU's architecture.
    Unavailable,
    /// No kernel, or more than one, has this name.
    NotFound,
    /// A launch or a copy goes past a limit of the GPU, the kernel or the variable.
    Limit,
    /// The stream belongs to another context.
    WrongContext,
    /// Any other error of the driver.
    Driver,
}

impl Error {
    #[cold]
    fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new((kind, message, None)))
    }

    fn caused_by(mut self, cause: DriverError) -> Self {
        self.0.2 = Some(cause);
        self
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// The driver's own error, where there was one.
    pub fn driver_error(&self) -> Option<DriverError> {
        self.0.2
    }
}

impl From<DriverError> for Error {
    #[cold]
    fn from(cause: DriverError) -> Self {
        Self::new(ErrorKind::Driver, in_words(cause)).caused_by(cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

fn in_words(cause: DriverError) -> String {
    let words = cause.error_string().map(|words| words.to_string_lossy()).unwrap_or_default();
    format!("{} ({:?})", words, cause.0)
}

impl Module {
    /// The GPU in words, and its capability as an architecture list spells it.
    fn gpu(&self) -> (String, i32) {
        let (major, minor) = self.context.compute_capability().unwrap_or_default();
        let name = self.context.name().unwrap_or_default();
        (format!("{} (compute capability {}.{})", name, major, minor), major * 10 + minor)
    }

    fn explain_load(&self, image: usize, cause: DriverError) -> Error {
        let mut number = 0;
        // SAFETY: the pointer is to a live integer.
        let _ = unsafe { sys::cuDriverGetVersion(&mut number) };
        let driver = (number / 1000, number % 1000 / 10);
        let (gpu, arch) = self.gpu();
        let rebuild = format!("rebuild with CUDAGEN_ARCH={}, or add {} to `arch` in Cargo.toml", arch, arch);
        let update = format!("update the driver to one for CUDA {}.{}", TOOLKIT.0, TOOLKIT.1);
        let (what, fix) = if driver.0 < TOOLKIT.0 {
            ("the driver is too old for this program", format!("{}, or rebuild with CUDA {}", update, driver.0))
        } else if cause.0 == sys::CUresult::CUDA_ERROR_NO_BINARY_FOR_GPU {
            ("this program holds no code for this GPU (error 209)", rebuild)
        } else if cause.0 == sys::CUresult::CUDA_ERROR_UNSUPPORTED_PTX_VERSION {
            let what = "this GPU would need the program's PTX, which is newer than the driver (error 222)";
            (what, format!("{}, which gives it machine code; or {}", rebuild, update))
        } else if cause.0 == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY {
            ("the GPU has no memory left", "free some GPU memory".into())
        } else {
            ("the driver refused it", format!("unless an earlier kernel failed, {}; or {}", rebuild, update))
        };
        let message = format!(
            "could not load the kernels of `{}`: {}\n  the program holds: {} (built with CUDA {}.{})\n  the GPU is: {}\n  \
             the driver supports: CUDA {}.{}\n  the driver said: {}\nfix: {}",
            super::images::ALL[image].0,
            what,
            super::ARCHITECTURES.join(", "),
            TOOLKIT.0,
            TOOLKIT.1,
            gpu,
            driver.0,
            driver.1,
            in_words(cause),
            fix
        );
        Error::new(ErrorKind::Load, message).caused_by(cause)
    }

    /// With lazy loading, an image's faults may show only when a symbol is looked up.
    fn explain_lookup(&self, entry: &Entry, cause: DriverError) -> Error {
        if cause.0 != sys::CUresult::CUDA_ERROR_NOT_FOUND {
            return self.explain_load(entry.image, cause);
        }
        let message = format!(
            "`{}` is unavailable on {}: its source defines it for {} only, in a build for {}",
            entry.method,
            self.gpu().0,
            entry.architectures,
            super::ARCHITECTURES.join(", ")
        );
        Error::new(ErrorKind::Unavailable, message).caused_by(cause)
    }
}
