//! Writes each kind of module's Rust file.

mod clashes;
mod comments;
pub(crate) mod constants;
mod fatbin;
mod filled;
mod frame;
mod fronts;
mod gpus;
pub(crate) mod host;
pub(crate) mod images;
mod launchers;
mod own_enum;
pub(crate) mod ptx;
mod tables;
mod tensor_map;
#[cfg(test)]
mod tests;
mod types;

#[cfg(feature = "cli")]
pub(crate) use frame::is_generated;
pub(crate) use frame::left_out;
