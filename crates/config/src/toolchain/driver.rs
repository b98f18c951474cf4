//! Asks the driver library for its version and the GPUs. Having neither is normal.

use super::{Version, smi};
use crate::arch::Capability;
use cudagen_base::environment::Environment;
use libloading::Library;
use std::ffi::{CStr, c_char, c_int, c_uint};

/// The installed NVIDIA driver.
#[derive(Clone, Debug)]
pub struct Driver {
    pub(super) cuda_version: Version,
}

impl Driver {
    /// The newest CUDA release that this driver fully supports.
    pub fn cuda_version(&self) -> Version {
        self.cuda_version
    }
}

/// A GPU that CUDA programs started from here would see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gpu {
    pub(super) name: String,
    pub(super) capability: Capability,
}

impl Gpu {
    /// The product's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its compute capability.
    pub fn capability(&self) -> Capability {
        self.capability
    }
}

/// The library first, because it sees exactly what a program will; `nvidia-smi` for what it cannot tell.
pub fn detect(env: &Environment) -> (Option<Driver>, Vec<Gpu>) {
    let library = DriverLibrary::open(env);
    let gpus = library.as_ref().and_then(DriverLibrary::gpus);
    // A toolkit's stub has a version too, but cannot be initialised.
    let version = library.filter(|_| gpus.is_some()).and_then(|library| library.version());
    let driver = version.or_else(|| smi::cuda_version(env)).map(|cuda_version| Driver { cuda_version });
    (driver, gpus.or_else(|| smi::gpus(env)).unwrap_or_default())
}

/// Never unloaded: the driver starts threads that would be left without their code.
pub struct DriverLibrary(pub(super) &'static Library);

pub(super) const NO_DEVICE: c_int = 100;
const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;

/// Calls a driver function and gives its status, or `None` where the library lacks it.
macro_rules! call {
    ($library:expr, $name:literal($($argument:expr => $type:ty),*)) => {
        // SAFETY: each use spells the signature that cuda.h has always given this symbol,
        // and passes pointers to live values of those types.
        unsafe { $library.0.get::<unsafe extern "system" fn($($type),*) -> c_int>($name.as_bytes()).ok().map(|f| f($($argument),*)) }
    };
}
pub(super) use call;

impl DriverLibrary {
    pub fn open(env: &Environment) -> Option<Self> {
        // WSL, NixOS and Jetson keep it where the loader may not look.
        let folders = ["/usr/lib/wsl/lib", "/run/opengl-driver/lib", "/usr/lib/aarch64-linux-gnu/tegra"];
        let name = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
        let mut paths = std::iter::once(name.into()).chain(folders.map(|folder| env.system_path(folder).join(name)));
        // SAFETY: this is the library that every CUDA program loads.
        let library = paths.find_map(|path: std::path::PathBuf| unsafe { Library::new(path) }.ok())?;
        Some(Self(Box::leak(Box::new(library))))
    }

    /// An address within the library.
    pub fn address(&self) -> Option<*const std::ffi::c_void> {
        // SAFETY: the function is not called.
        unsafe { self.0.get::<*const std::ffi::c_void>(b"cuInit") }.ok().map(|symbol| *symbol)
    }

    fn version(&self) -> Option<Version> {
        let mut number = 0;
        succeeded(call!(self, "cuDriverGetVersion"(&mut number => *mut c_int)))?;
        let number = u32::try_from(number).ok().filter(|number| *number > 0)?;
        Some(Version::new(number / 1000, number % 1000 / 10))
    }

    pub(super) fn start_failure(&self) -> Option<c_int> {
        call!(self, "cuInit"(0 => c_uint)).filter(|status| ![0, NO_DEVICE].contains(status))
    }

    pub fn gpus(&self) -> Option<Vec<Gpu>> {
        match call!(self, "cuInit"(0 => c_uint)) {
            Some(NO_DEVICE) => return Some(Vec::new()),
            status => succeeded(status)?,
        }
        let mut count = 0;
        succeeded(call!(self, "cuDeviceGetCount"(&mut count => *mut c_int)))?;
        (0..count).map(|ordinal| self.gpu(ordinal)).collect()
    }

    pub(super) fn device(&self, ordinal: c_int) -> Option<c_int> {
        let mut device = 0;
        succeeded(call!(self, "cuDeviceGet"(&mut device => *mut c_int, ordinal => c_int))).map(|()| device)
    }

    pub fn attribute(&self, ordinal: c_int, which: c_int) -> Option<u32> {
        let mut value = 0;
        let device = self.device(ordinal)?;
        succeeded(call!(self, "cuDeviceGetAttribute"(&mut value => *mut c_int, which => c_int, device => c_int)))?;
        u32::try_from(value).ok()
    }

    fn gpu(&self, ordinal: c_int) -> Option<Gpu> {
        let device = self.device(ordinal)?;
        let capability =
            Capability::new(self.attribute(ordinal, CAPABILITY_MAJOR)?, self.attribute(ordinal, CAPABILITY_MINOR)?);
        let mut name = [0u8; 256];
        call!(self, "cuDeviceGetName"(name.as_mut_ptr().cast() => *mut c_char, 255 => c_int, device => c_int));
        Some(Gpu { name: CStr::from_bytes_until_nul(&name).ok()?.to_string_lossy().into_owned(), capability })
    }
}

fn succeeded(status: Option<c_int>) -> Option<()> {
    (status == Some(0)).then_some(())
}
