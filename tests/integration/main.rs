//! Tests of the whole product, with the real nvcc and bindgen. Run them with `cargo xtask test`.
#![allow(clippy::disallowed_methods)]

mod bindings;
mod cache;
mod cmake_driven;
mod cmake_generated;
mod cmake_module;
mod compile;
mod detection;
mod differential;
mod edits;
mod launches;
mod modules;
mod rebuilds;
mod scaffolding;
mod slow;
mod static_libraries;
mod support;
mod toolkits;
