//! Chooses architectures. Nothing here does I/O.

mod capability;
mod names;
mod request;
mod requirement;
mod select;
mod support;
#[cfg(test)]
mod tests;
mod version;

pub use capability::{Arch, Capability, Features};
pub(crate) use request::Dialect;
pub(crate) use request::Request;
pub(crate) use requirement::Requirement;
pub use select::Architectures;
pub(crate) use select::{Available, gencode};
pub(crate) use support::Support;
pub use version::Version;
pub(crate) use version::leading_number;
#[cfg(feature = "cli")]
pub(crate) use {names::family, names::toolkit_hint, request::capabilities};
