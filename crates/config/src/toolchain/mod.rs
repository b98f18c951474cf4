//! Looks at the machine: toolkit, host compiler, driver and GPUs.

pub mod compatibility;
mod defaults;
pub mod driver;
pub mod fault;
mod host;
pub mod releases;
pub mod search;
mod smi;
pub mod stand_in;
mod target;
mod toolkit;
mod trial;
pub mod wheel;

pub use crate::arch::Version;
pub use defaults::asks_for_processor;
pub use driver::{Driver, Gpu};
pub use host::HostCompiler;
pub use search::Wanted;
pub use target::{HOST_TRIPLE, Target};
pub use toolkit::{NVCC, Toolkit};

use crate::arch::{Architectures, Available};
use crate::flags::{Flags, Opt};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, Result};
use cudagen_base::messages::Messages;

/// The toolkit of a build, with the platform and the hardware that it builds for.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub target: Target,
    pub toolkit: Toolkit,
    pub driver: Option<Driver>,
    /// When cross-compiling there are no GPUs, and no driver.
    pub gpus: Vec<Gpu>,
    /// Why no GPU can be seen, where a driver is installed but does not work.
    driver_fault: Option<fault::Fault>,
}

impl Toolchain {
    pub fn detect(env: &Environment, wanted: &Wanted, messages: &Messages) -> Result<Self> {
        let target = Target::detect(env);
        let (driver, gpus) = if target.is_cross() { (None, Vec::new()) } else { driver::detect(env) };
        let supported = driver.as_ref().map(Driver::cuda_version);
        let mut warnings = Vec::new();
        let toolkit = search::Search { env, target: &target, wanted, driver: supported }.run(&mut warnings);
        if toolkit.as_ref().is_err_and(Error::is_toolkit_missing) && env.raw("OUT_DIR").is_some() {
            watch_for_toolkit(env, messages);
        }
        let toolkit = toolkit?;
        warnings.extend(supported.and_then(|driver| compatibility::of_driver(toolkit.version(), driver)));
        messages.warn_all(warnings);
        messages.watch(toolkit.nvcc());
        messages.note(format!("CUDA {} at {} ({})", toolkit.version(), toolkit.root().display(), toolkit.origin()));
        let driver_fault = if target.is_cross() || !gpus.is_empty() { None } else { fault::find(env) };
        // A stub is normal in a container that only builds, and says nothing about the machine's GPUs.
        let driver_fault = driver_fault.filter(|fault| !fault.is_stub);
        Ok(Self { target, toolkit, driver, gpus, driver_fault })
    }

    pub fn available(&self) -> Available<'_> {
        Available {
            toolkit: format!("CUDA {}", self.toolkit.version()),
            supported: &self.toolkit.supported,
            gpus: self.gpus.iter().map(Gpu::capability).collect(),
            driver_fault: self.driver_fault.as_ref().map(|fault| (fault.why.as_str(), fault.fix)),
        }
    }

    pub fn compression_warning(&self, flags: &Flags) -> Option<String> {
        let mode = flags.value(Opt::CompressMode)?;
        compatibility::of_compression(mode, self.driver.as_ref()?.cuda_version())
    }

    /// One warning for each GPU here that could not run a build for these architectures.
    pub fn unserved_gpus(&self, built: &Architectures) -> Vec<String> {
        let ptx_loads = self.driver.as_ref().is_none_or(|driver| driver.cuda_version() >= self.toolkit.version());
        self.gpus.iter().filter_map(|gpu| compatibility::of_gpu(gpu, built, ptx_loads)).collect()
    }
}

/// A script that goes on without CUDA must run again once there may be a toolkit.
fn watch_for_toolkit(env: &Environment, messages: &Messages) {
    env.get("PATH");
    for path in search::missing_compilers(env) {
        messages.await_file(path);
    }
    let Some(folder) = search::toolkits_dir(env) else { return };
    // Cargo takes a folder that is missing, or newer than the script's start, for a changed one.
    if !folder.exists() && cudagen_base::files::create_dir(&folder).is_ok() {
        let _ = std::fs::File::open(&folder).and_then(|opened| opened.set_modified(std::time::SystemTime::UNIX_EPOCH));
    }
    if folder.is_dir() {
        messages.watch(&folder);
    }
}

/// What a build would use, readable before compiling. `cudagen::detect()` returns it.
#[derive(Clone, Debug)]
pub struct Cuda {
    #[doc(hidden)]
    pub toolchain: Toolchain,
    #[doc(hidden)]
    pub host_compiler: HostCompiler,
    #[doc(hidden)]
    pub architectures: Architectures,
}

impl Cuda {
    /// The toolkit that won.
    pub fn toolkit(&self) -> &Toolkit {
        &self.toolchain.toolkit
    }

    /// The C++ compiler that nvcc will use.
    pub fn host_compiler(&self) -> &HostCompiler {
        &self.host_compiler
    }

    /// This machine's driver; `None` where there is none, or when cross-compiling.
    pub fn driver(&self) -> Option<&Driver> {
        self.toolchain.driver.as_ref()
    }

    /// The visible GPUs, in CUDA's order; none when cross-compiling.
    pub fn gpus(&self) -> &[Gpu] {
        &self.toolchain.gpus
    }

    /// The chosen architectures, before any module's `requires` narrows them.
    pub fn architectures(&self) -> &Architectures {
        &self.architectures
    }
}
