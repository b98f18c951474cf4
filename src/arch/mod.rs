//! Chooses architectures. Nothing here does I/O.

mod capability;
mod names;
mod request;
mod requirement;
mod select;
#[cfg(test)]
mod tests;

pub use capability::{Arch, Capability, Features};
pub(crate) use request::Dialect;
pub(crate) use request::Request;
pub(crate) use requirement::Requirement;
pub use select::Architectures;
pub(crate) use select::{Available, gencode};
#[cfg(feature = "cli")]
pub(crate) use {names::family, names::toolkit_hint, request::capabilities};
