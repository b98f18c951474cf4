/// Why a load, a launch or a copy failed. `Debug` prints the same text as `Display`.
#[derive(Clone)]
pub struct Error(Box<(ErrorKind, String, Option<DriverError>)>);

/// The kinds of [`Error`] that a program may want to tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no GPU or no driver, or they cannot load what the program holds.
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
    /// A launch goes against one of the kernel's `@requires` lines.
    Requirement,
}

impl Error {
    #[cold]
    fn new(kind: ErrorKind, message: String) -> Self {
        Self(Box::new((kind, message, None)))
    }

    fn of_obstacle(obstacle: gpus::Obstacle) -> Self {
        Self::new(ErrorKind::Load, obstacle.to_string())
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
        Self::new(ErrorKind::Driver, with_advice(cause)).caused_by(cause)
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

/// These are numbers because cudarc has names only for the errors of the CUDA version that its feature selects.
mod codes {
    pub const OUT_OF_MEMORY: u32 = 2;
    pub const NO_BINARY_FOR_GPU: u32 = 209;
    pub const UNSUPPORTED_PTX_VERSION: u32 = 222;
    pub const NOT_FOUND: u32 = 500;
    pub const COOPERATIVE_LAUNCH_TOO_LARGE: u32 = 720;
    pub const INVALID_CLUSTER_SIZE: u32 = 912;
}

/// The reason and the fix for an error that comes from the state of the context or the stream, whichever call meets it.
fn advice(cause: DriverError) -> Option<&'static str> {
    Some(match code(cause) {
        710 => {
            "an earlier kernel failed an `assert`, and its context can run nothing more\n\
             fix: see the assertion that the kernel printed; CUDA_LAUNCH_BLOCKING=1 makes the launch at fault fail"
        }
        700 | 714..=719 | 721 => {
            "an earlier kernel crashed, and its context can run nothing more\n\
             fix: run `cargo cudagen sanitize`; CUDA_LAUNCH_BLOCKING=1 makes the launch at fault fail"
        }
        702 => {
            "an earlier kernel ran past the GPU's time limit, and its context can run nothing more\n\
             fix: split that kernel's work over several launches"
        }
        214 | 220 | 226 | 911 => {
            "the GPU met a fault, and this context can run nothing more\n\
             fix: start the program again; `nvidia-smi -q` shows the faults of the hardware"
        }
        900 | 906 => {
            "a stream capture cannot hold this call\n\
             fix: capture a stream other than the default one, and synchronise or copy variables only outside the capture"
        }
        901 => {
            "an earlier error has spoilt this stream's capture\n\
             fix: call `end_capture`, mend the first error, and capture again"
        }
        905 | 907 => ADVICE_ON_EVENTS_IN_CAPTURE,
        _ => return None,
    })
}

fn with_advice(cause: DriverError) -> String {
    match advice(cause) {
        Some(advice) => format!("{}: {}", in_words(cause), advice),
        None => in_words(cause),
    }
}

/// An error of the driver that is no fault of the kernel or of its launch configuration.
#[cold]
fn could_not_launch(entry: &Entry, cause: DriverError) -> Error {
    let message = format!("could not launch `{}`: {}", entry.method, with_advice(cause));
    Error::new(ErrorKind::Driver, message).caused_by(cause)
}

impl Engine {
    /// The GPU in words, and its capability as an architecture list spells it.
    fn gpu(&self) -> (String, i32) {
        let name = self.context.name().unwrap_or_default();
        let number = self.limits.capability;
        (format!("{} (compute capability {}.{})", name, number / 10, number % 10), number)
    }

    fn explain_load(&self, image: usize, cause: DriverError) -> Error {
        if advice(cause).is_some() {
            return cause.into();
        }
        let number = gpus::driver_version().unwrap_or_default();
        let driver = (number / 1000, number % 1000 / 10);
        let (gpu, arch) = self.gpu();
        let toolkit = self.tables.toolkit;
        let rebuild = format!("rebuild with CUDAGEN_ARCH={}, or add {} to `arch` in Cargo.toml", arch, arch);
        let update = format!("update the driver to one for CUDA {}.{}", toolkit.0, toolkit.1);
        let (what, fix) = if driver.0 < toolkit.0 {
            ("the driver is too old for this program", format!("{}, or rebuild with CUDA {}", update, driver.0))
        } else if code(cause) == codes::NO_BINARY_FOR_GPU {
            ("this program holds no code for this GPU (error 209)", rebuild)
        } else if code(cause) == codes::UNSUPPORTED_PTX_VERSION {
            let what = "this GPU would need the program's PTX, which is newer than the driver (error 222)";
            (what, format!("{}, which gives it machine code; or {}", rebuild, update))
        } else if code(cause) == codes::OUT_OF_MEMORY {
            ("the GPU has no memory left", "free some GPU memory".into())
        } else {
            ("the driver refused it", format!("{}; or {}", rebuild, update))
        };
        let message = format!(
            "could not load the kernels of `{}`: {}\n  the program holds: {} (built with CUDA {}.{})\n  the GPU is: {}\n  \
             the driver supports: CUDA {}.{}\n  the driver said: {}\nfix: {}",
            self.tables.images[image].0,
            what,
            self.tables.support.architectures.join(", "),
            toolkit.0,
            toolkit.1,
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
        if code(cause) != codes::NOT_FOUND {
            return self.explain_load(entry.image, cause);
        }
        let is_usable = |one: &str| self.usable_architectures().first() == Some(&one);
        if entry.built_for.is_empty() && entry.architectures.split(", ").any(is_usable) {
            let message = format!("`{}` is not in this build; its `instances` may need a feature", entry.method);
            return Error::new(ErrorKind::Unavailable, message).caused_by(cause);
        }
        let message = format!(
            "`{}` is unavailable on {}: its source defines it for {} only, in a build for {}",
            entry.method,
            self.gpu().0,
            entry.architectures,
            self.tables.support.architectures.join(", ")
        );
        Error::new(ErrorKind::Unavailable, message).caused_by(cause)
    }
}
