//! Turns what the sources offer into Rust text. Everything here takes plain values, and runs no tool.

mod api;
pub mod committed;
pub mod contents;
mod declared;
pub mod definitions;
pub mod docs;
pub mod emit;
mod families;
mod groups;
mod header;
mod host_side;
mod methods;
pub mod names;
mod passing;
mod request;
mod requirements;
mod rust_type;
mod slots;
mod style;
pub mod unify;
mod writer;

pub use api::Api;
pub use declared::check_prototypes;
pub use header::Side;
pub use host_side::Reliance;
pub use request::{Ask, BoundFiles, Diagnostics, Generated, Remarks, Request};
