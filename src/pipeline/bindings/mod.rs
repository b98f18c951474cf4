//! Feeds the code generator: gathers what the compilers found, runs bindgen through the cache, and writes the Rust.

mod binder;
pub(super) mod clang;
mod cmake_units;
pub(crate) mod committed;
mod constants;
mod host;
mod kernels;
mod libclang_search;
mod macros;
mod profile;
mod ptx;
mod reader;
mod requirements;
mod skipped;
mod views;
#[cfg(not(feature = "bindgen"))]
mod without_libclang;

#[cfg(feature = "bindgen")]
use cudagen_libclang as libclang;
#[cfg(not(feature = "bindgen"))]
use without_libclang as libclang;

pub(super) use binder::{Binder, Written};
pub(super) use host::Library;
pub(crate) use skipped::without_building;
pub(super) use views::Unit;
