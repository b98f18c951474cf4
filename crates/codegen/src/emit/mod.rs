//! Writes each kind of module's Rust file.

mod clashes;
mod comments;
pub mod constants;
mod fatbin;
mod filled;
mod frame;
mod fronts;
mod gpus;
pub mod host;
pub mod images;
mod launchers;
mod lints;
mod own_enum;
pub mod ptx;
mod runtime;
mod tables;
mod tensor_map;
#[cfg(test)]
mod tests;
mod types;

pub use frame::is_generated;
pub use frame::left_out;
