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
pub use request::Dialect;
pub use request::Request;
pub use requirement::Requirement;
pub use select::Architectures;
pub use select::{Available, gencode};
pub use support::Support;
pub use version::Version;
pub(crate) use version::leading_number;
pub use {names::family, names::toolkit_hint, request::capabilities};
