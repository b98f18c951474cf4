//! Tests of the whole product, with the real nvcc and bindgen. Run them with `cargo xtask test`.
#![allow(clippy::disallowed_methods)]
// Some helpers serve only the tests for Linux.
#![cfg_attr(windows, allow(dead_code))]

mod bindings;
mod budgets;
mod committed;
mod compile;
mod constants;
mod edits;
mod field_cases;
mod layers;
mod messages;
mod modules;
mod requirements;
mod scaffolding;
mod selection;
mod support;
mod templates;
#[cfg(windows)]
mod windows;
mod workspaces;

// These need Linux's own tools, its stand-in drivers, or a whole C++ library.
#[cfg(unix)]
mod any_build;
#[cfg(unix)]
mod cache;
#[cfg(unix)]
mod cmake_cached;
#[cfg(unix)]
mod cmake_driven;
#[cfg(unix)]
mod cmake_foreign;
#[cfg(unix)]
mod cmake_generated;
#[cfg(unix)]
mod cmake_module;
#[cfg(unix)]
mod cmake_restored;
#[cfg(unix)]
mod crates;
#[cfg(unix)]
mod dependencies;
#[cfg(unix)]
mod detection;
#[cfg(unix)]
mod differential;
#[cfg(unix)]
mod doctor;
#[cfg(unix)]
mod driver_launchers;
#[cfg(unix)]
mod editors;
#[cfg(unix)]
mod foreign_calls;
#[cfg(unix)]
mod hidden_inputs;
#[cfg(unix)]
mod inputs;
#[cfg(unix)]
mod inspect;
#[cfg(unix)]
mod instruments;
#[cfg(unix)]
mod interruptions;
#[cfg(unix)]
mod launch_differential;
#[cfg(unix)]
mod launches;
#[cfg(unix)]
mod layouts;
#[cfg(unix)]
mod linking;
#[cfg(unix)]
mod network;
#[cfg(unix)]
mod objects;
#[cfg(unix)]
mod plain_differential;
#[cfg(unix)]
mod portable_cache;
#[cfg(unix)]
mod prebuilt;
#[cfg(unix)]
mod rebuilds;
#[cfg(unix)]
mod release;
#[cfg(unix)]
mod remote;
#[cfg(unix)]
mod settings;
#[cfg(unix)]
mod shipping;
#[cfg(unix)]
mod slow;
#[cfg(unix)]
mod static_libraries;
#[cfg(unix)]
mod targets;
#[cfg(unix)]
mod timings;
#[cfg(unix)]
mod toolkits;
#[cfg(unix)]
mod vouching;
#[cfg(unix)]
mod watch;
#[cfg(unix)]
mod wrap;
