//! Says at build time what would otherwise fail at the first launch on this machine.

use super::{Gpu, Version};
use crate::arch::{Architectures, Support};

pub fn of_driver(toolkit: Version, driver: Version) -> Option<String> {
    let found = format!("the toolkit is CUDA {toolkit}, but this machine's driver supports CUDA {driver}");
    let fix = format!("update the driver, or build with CUDA {driver} or older");
    if toolkit.major > driver.major {
        Some(format!("{found}: nothing from this build will load here, neither machine code nor PTX; {fix}"))
    } else if toolkit > driver {
        Some(format!("{found}: machine code will load here, but PTX will not (error 222); to use PTX, {fix}"))
    } else {
        None
    }
}

/// The first that reads fatbins which are compressed with Zstandard.
pub const FIRST_WITH_ZSTD: Version = Version::new(12, 4);

pub(crate) fn of_compression(mode: &str, driver: Version) -> Option<String> {
    (driver < FIRST_WITH_ZSTD && ["size", "balance"].contains(&mode)).then(|| {
        format!(
            "`--compress-mode={mode}` needs driver 550 (CUDA {FIRST_WITH_ZSTD}), and this machine's, for CUDA {driver}, \
             will call the image invalid; use `speed`, or update the driver"
        )
    })
}

/// `ptx_loads` is false where the driver is older than the toolkit.
pub(crate) fn of_gpu(gpu: &Gpu, built: &Architectures, ptx_loads: bool) -> Option<String> {
    let capability = gpu.capability();
    let needed = if ptx_loads { Support::Ptx } else { Support::MachineCode };
    (built.support_for(capability) < needed).then(|| {
        format!(
            "this build ({built}) will not run on this machine's {} (compute capability {capability}); \
             to run it here, add {} to the architectures (CUDAGEN_ARCH)",
            gpu.name(),
            capability.number()
        )
    })
}
