//! Looks at the machine: toolkit, host compiler, driver and GPUs.

mod compatibility;
pub(crate) mod driver;
mod host;
#[cfg(feature = "cli")]
pub(crate) mod releases;
pub(crate) mod search;
mod smi;
mod target;
mod toolkit;
#[cfg(feature = "cli")]
mod trial;
mod version;
pub(crate) mod wheel;

pub use driver::{Driver, Gpu};
pub use host::HostCompiler;
pub(crate) use search::Wanted;
pub(crate) use target::Target;
pub use toolkit::Toolkit;
pub use version::Version;

use crate::arch::{Architectures, Available};
use crate::environment::Environment;
use crate::error::Result;
use crate::report::Report;

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub target: Target,
    pub toolkit: Toolkit,
    pub driver: Option<Driver>,
    /// Empty when cross-compiling, as `driver` is.
    pub gpus: Vec<Gpu>,
}

impl Machine {
    pub fn detect(env: &Environment, wanted: &Wanted, report: &Report) -> Result<Self> {
        let target = Target::detect(env);
        let (driver, gpus) = if target.is_cross() { (None, Vec::new()) } else { driver::detect(env) };
        let supported = driver.as_ref().map(Driver::cuda_version);
        let mut warnings = Vec::new();
        let toolkit = search::Search { env, target: &target, wanted, driver: supported }.run(&mut warnings)?;
        warnings.extend(supported.and_then(|driver| compatibility::of_driver(toolkit.version(), driver)));
        warnings.into_iter().for_each(|warning| report.warn(warning));
        report.watch(toolkit.nvcc());
        report.note(format!("CUDA {} at {} ({})", toolkit.version(), toolkit.root().display(), toolkit.origin()));
        Ok(Self { target, toolkit, driver, gpus })
    }

    pub fn available(&self) -> Available<'_> {
        Available {
            toolkit: format!("CUDA {}", self.toolkit.version()),
            supported: &self.toolkit.supported,
            gpus: self.gpus.iter().map(Gpu::capability).collect(),
        }
    }

    /// One warning for each GPU here that could not run a build for these architectures.
    pub fn unserved_gpus(&self, built: &Architectures) -> Vec<String> {
        let ptx_loads = self.driver.as_ref().is_none_or(|driver| driver.cuda_version() >= self.toolkit.version());
        self.gpus.iter().filter_map(|gpu| compatibility::of_gpu(gpu, built, ptx_loads)).collect()
    }
}

/// What a build would use, readable before compiling. See [`detect`](crate::detect()).
#[derive(Clone, Debug)]
pub struct Cuda {
    pub(crate) machine: Machine,
    pub(crate) host_compiler: HostCompiler,
    pub(crate) architectures: Architectures,
}

impl Cuda {
    /// The toolkit that won.
    pub fn toolkit(&self) -> &Toolkit {
        &self.machine.toolkit
    }

    /// The C++ compiler that nvcc will use.
    pub fn host_compiler(&self) -> &HostCompiler {
        &self.host_compiler
    }

    /// This machine's driver; `None` where there is none, or when cross-compiling.
    pub fn driver(&self) -> Option<&Driver> {
        self.machine.driver.as_ref()
    }

    /// The visible GPUs, in CUDA's order; none when cross-compiling.
    pub fn gpus(&self) -> &[Gpu] {
        &self.machine.gpus
    }

    /// The chosen architectures, before any module's `requires` narrows them.
    pub fn architectures(&self) -> &Architectures {
        &self.architectures
    }
}
