use core::ffi::{CStr, c_char, c_int, c_void};
use core::fmt;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicI32, Ordering};

/// Which GPUs a build runs on.
#[derive(Clone, Copy, Debug)]
pub struct Support {
    pub architectures: &'static [&'static str],
    /// For a compute capability such as 86, the CUDA version that the driver must support, such as 12080 for 12.8.
    pub oldest_driver: fn(c_int) -> Option<c_int>,
}

/// Why a GPU cannot run a build.
#[derive(Clone, Copy, Debug)]
pub enum Obstacle {
    NoDriver,
    /// The driver's error number.
    NoUsableGpu(c_int),
    NoSuchGpu {
        ordinal: usize,
        count: c_int,
    },
    NoCode {
        gpu: Gpu,
        architectures: &'static [&'static str],
    },
    OldDriver {
        has: c_int,
        needs: c_int,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Gpu {
    device: c_int,
    capability: c_int,
    name: [u8; 64],
}

/// Calls a function of the driver, whose signature in cuda.h the types must spell.
macro_rules! cudagen_call {
    ($name:ident($($argument:expr => $ty:ty),*)) => {{
        let function = driver_function(concat!(stringify!($name), "\0")).ok_or(Obstacle::NoDriver)?;
        // SAFETY: the signature is cuda.h's, and each pointer is to a live value that is large enough.
        match unsafe {
            core::mem::transmute::<NonNull<c_void>, unsafe extern "system" fn($($ty),*) -> c_int>(function)($($argument),*)
        } {
            0 => Ok(()),
            error => Err(Obstacle::NoUsableGpu(error)),
        }
    }};
}

impl Support {
    pub fn runs_on(&self, major: c_int, minor: c_int) -> bool {
        let (1..=99, 0..=9) = (major, minor) else { return false };
        (self.oldest_driver)(major * 10 + minor).is_some_and(|needs| driver_version().is_none_or(|has| has >= needs))
    }

    /// The GPU of this number, if there is a driver, that GPU, and code which the driver can load on it.
    pub fn usable_gpu(&self, ordinal: usize) -> Result<Gpu, Obstacle> {
        let has = driver_version().ok_or(Obstacle::NoDriver)?;
        let gpu = Gpu::numbered(ordinal)?;
        match (self.oldest_driver)(gpu.capability) {
            None => Err(Obstacle::NoCode { gpu, architectures: self.architectures }),
            Some(needs) if has < needs => Err(Obstacle::OldDriver { has, needs }),
            Some(_) => Ok(gpu),
        }
    }
}

impl Gpu {
    fn numbered(ordinal: usize) -> Result<Self, Obstacle> {
        const CAPABILITY_MAJOR: c_int = 75;
        const CAPABILITY_MINOR: c_int = 76;
        let mut gpu = Self { device: 0, capability: 0, name: [0; 64] };
        let mut count = 0;
        cudagen_call!(cuInit(0 => u32))?;
        cudagen_call!(cuDeviceGetCount(&raw mut count => *mut c_int))?;
        if ordinal >= count as usize {
            return Err(Obstacle::NoSuchGpu { ordinal, count });
        }
        cudagen_call!(cuDeviceGet(&raw mut gpu.device => *mut c_int, ordinal as c_int => c_int))?;
        cudagen_call!(cuDeviceGetName(gpu.name.as_mut_ptr() => *mut u8, 63 => c_int, gpu.device => c_int))?;
        for attribute in [CAPABILITY_MAJOR, CAPABILITY_MINOR] {
            let mut digit = 0;
            cudagen_call!(cuDeviceGetAttribute(&raw mut digit => *mut c_int, attribute => c_int, gpu.device => c_int))?;
            gpu.capability = gpu.capability * 10 + digit;
        }
        Ok(gpu)
    }

    /// The context that the CUDA runtime uses too. It is kept until the program ends.
    pub fn primary_context(&self) -> Result<*mut c_void, Obstacle> {
        let mut context = core::ptr::null_mut();
        cudagen_call!(cuDevicePrimaryCtxRetain(&raw mut context => *mut *mut c_void, self.device => c_int))?;
        Ok(context)
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NO_DEVICE: c_int = 100;
        match *self {
            Self::NoDriver => {
                f.write_str("no NVIDIA driver was found\nfix: install one, on a machine with an NVIDIA GPU")
            }
            Self::NoUsableGpu(NO_DEVICE) => {
                f.write_str("no GPU was found\nfix: check `nvidia-smi`, and CUDA_VISIBLE_DEVICES if that is set")
            }
            Self::NoUsableGpu(error) => {
                let words = error_words(error).unwrap_or_default();
                write!(f, "no usable GPU was found: {} (error {})\nfix: see what `nvidia-smi` says", words, error)
            }
            Self::NoSuchGpu { ordinal, count } => {
                write!(f, "no GPU has the number {}\nfix: choose one below {}", ordinal, count)
            }
            Self::NoCode { gpu, architectures } => {
                let name = CStr::from_bytes_until_nul(&gpu.name).ok().and_then(|name| name.to_str().ok());
                f.write_str("this program holds no code for ")?;
                write!(
                    f,
                    "{} (compute capability {}.{})",
                    name.unwrap_or_default(),
                    gpu.capability / 10,
                    gpu.capability % 10
                )?;
                for (index, architecture) in architectures.iter().enumerate() {
                    write!(f, ", {}{}", if index == 0 { "only " } else { "" }, architecture)?;
                }
                write!(f, "\nfix: rebuild with CUDAGEN_ARCH={0}, or add {0} to `arch` in Cargo.toml", gpu.capability)
            }
            Self::OldDriver { has, needs } => {
                let [has, needs] = [has, needs].map(|version| [version / 1000, version % 1000 / 10]);
                write!(f, "the driver is too old for this program: it supports CUDA {}.{}", has[0], has[1])?;
                write!(f, "\nfix: update the driver to one for CUDA {}.{}", needs[0], needs[1])
            }
        }
    }
}

/// What the driver calls one of its errors.
pub fn error_words(error: c_int) -> Option<&'static str> {
    let mut words = core::ptr::null();
    let mut ask = || cudagen_call!(cuGetErrorString(error => c_int, &raw mut words => *mut *const c_char));
    ask().ok()?;
    // SAFETY: the driver's words end in a zero, and it is never unloaded.
    (!words.is_null()).then(|| unsafe { CStr::from_ptr(words) })?.to_str().ok()
}

/// The newest CUDA version that the driver supports. A machine with no driver has none.
pub fn driver_version() -> Option<c_int> {
    const NOT_ASKED: c_int = -1;
    static VERSION: AtomicI32 = AtomicI32::new(NOT_ASKED);
    if VERSION.load(Ordering::Relaxed) == NOT_ASKED {
        let mut version = 0;
        let mut ask = || cudagen_call!(cuDriverGetVersion(&raw mut version => *mut c_int));
        let _: Result<(), Obstacle> = ask();
        VERSION.store(version, Ordering::Relaxed);
    }
    Some(VERSION.load(Ordering::Relaxed)).filter(|version| *version > 0)
}

/// The driver is opened by name, because a program that was linked to it could not start without it.
///
/// `name` must end in a zero. A crate of the 2018 edition has no literals for C strings.
pub fn driver_function(name: &str) -> Option<NonNull<c_void>> {
    // With these names for the link, rustc does not compare the signatures with the user's own declarations.
    #[cfg(not(windows))]
    unsafe extern "C" {
        #[cfg_attr(target_os = "linux", link_name = "\u{1}dlopen")]
        fn dlopen(name: *const c_char, flags: c_int) -> *mut c_void;
        #[cfg_attr(target_os = "linux", link_name = "\u{1}dlsym")]
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    #[cfg(windows)]
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn LoadLibraryA(name: *const c_char) -> *mut c_void;
        fn GetProcAddress(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    let c_string = |name: &str| name.as_ptr().cast::<c_char>();
    // SAFETY: the names end in a zero, and the library is the one that every CUDA program loads.
    NonNull::new(unsafe {
        #[cfg(windows)]
        let function = GetProcAddress(NonNull::new(LoadLibraryA(c_string("nvcuda.dll\0")))?.as_ptr(), c_string(name));
        #[cfg(not(windows))]
        let function = {
            const RTLD_LAZY: c_int = 1;
            let open = |name: &str| NonNull::new(dlopen(c_string(name), RTLD_LAZY));
            dlsym(open("libcuda.so.1\0").or_else(|| open("libcuda.so\0"))?.as_ptr(), c_string(name))
        };
        function
    })
}
