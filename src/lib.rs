//! Builds CUDA code from a Cargo build script, and generates typed Rust bindings for it.
//!
//! Name the sources in `Cargo.toml`:
//!
//! ```toml
//! [package.metadata.cudagen.module.kernels]
//! sources = ["kernels/**/*.cu"]
//! ```
//!
//! Build them in `build.rs`, or describe them there with [`Build`]:
//!
//! ```no_run
//! fn main() -> Result<(), cudagen::Error> {
//!     cudagen::build()
//! }
//! ```
//!
//! Each module becomes `$OUT_DIR/cudagen/NAME.rs`, with a method for each kernel:
//!
//! ```text
//! mod kernels { include!(concat!(env!("OUT_DIR"), "/cudagen/kernels.rs")); }
//!
//! let k = kernels::Kernels::load(&ctx)?;
//! unsafe { k.saxpy(&stream, kernels::Launch::for_elements(n), 2.0, &x, &mut y, n) }?;
//! ```
//!
//! The manual is in the repository's `docs` folder.
#![warn(missing_docs)]
#![allow(clippy::needless_doctest_main)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod pipeline;
mod script;

#[cfg(all(feature = "cli", fuzzing))]
#[doc(hidden)]
pub use cli::fuzzing;
pub use cudagen_base::error::{Error, ErrorKind};
pub use cudagen_config::arch::{Arch, Architectures, Capability, Features, Version};
pub use cudagen_config::toolchain::{Cuda, Driver, Gpu, HostCompiler, Toolkit};
pub use cudagen_config::{Cudart, Enums, Instances, Launcher, Load, Split};
pub use script::{Build, Built, Cmake};

/// Stands for the sources of this build of cudagen, so that it never reads a derived value that another one stored.
const FINGERPRINT: &str = env!("CUDAGEN_FINGERPRINT");

/// Builds every module in the package's `[package.metadata.cudagen]`.
pub fn build() -> Result<(), Error> {
    script::build_manifest()
}

/// Finds the toolkit, the driver and the GPUs, and chooses the architectures, without compiling.
///
/// ```no_run
/// # fn main() -> Result<(), cudagen::Error> {
/// let cuda = cudagen::detect()?;
/// let mut build = cudagen::Build::from_manifest("kernels")?;
/// if cuda.architectures().minimum() < cudagen::Capability::new(8, 0) {
///     build.define("NO_BF16", None);
/// }
/// build.fatbin("kernels")?;
/// # Ok(())
/// # }
/// ```
pub fn detect() -> Result<Cuda, Error> {
    script::detect_for_manifest()
}

/// Whether this build only checks or documents the crate, because `CUDAGEN_SKIP` or `DOCS_RS` is set.
///
/// Modules then need no toolkit, but [`detect`] still does, so a script that calls it asks this first.
///
/// ```no_run
/// # fn main() -> Result<(), cudagen::Error> {
/// let mut build = cudagen::Build::from_manifest("kernels")?;
/// if !cudagen::is_skipped() && cudagen::detect()?.toolkit().version() < cudagen::Version::new(12, 8) {
///     build.define("NO_FP4", None);
/// }
/// build.fatbin("kernels")?;
/// # Ok(())
/// # }
/// ```
pub fn is_skipped() -> bool {
    script::is_skipped()
}
