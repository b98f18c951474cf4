//! Turns what the sources offer into Rust text. Everything here takes plain values, and runs no tool but bindgen.

mod api;
pub(crate) mod committed;
pub(crate) mod contents;
mod declared;
pub(crate) mod definitions;
pub(crate) mod docs;
pub(crate) mod emit;
mod families;
mod groups;
mod header;
#[cfg_attr(not(feature = "bindgen"), path = "without_libclang.rs")]
pub(crate) mod libclang;
mod methods;
pub(crate) mod names;
mod passing;
mod request;
mod requirements;
mod rust_type;
mod slots;
pub(crate) mod unify;
mod writer;

pub(crate) use api::Api;
pub(crate) use declared::check_prototypes;
pub(crate) use header::Side;
pub(crate) use request::{BoundFiles, Generated, Remarks, Request};
