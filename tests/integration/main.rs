//! Tests of the whole product, with the real nvcc and bindgen. Run them with `cargo xtask test`.
#![allow(clippy::disallowed_methods)]

mod bindings;
mod budgets;
mod cache;
mod cmake_driven;
mod cmake_foreign;
mod cmake_generated;
mod cmake_module;
mod committed;
mod compile;
mod dependencies;
mod detection;
mod differential;
mod doctor;
mod editors;
mod edits;
mod field_cases;
mod foreign_calls;
mod hidden_inputs;
mod inputs;
mod inspect;
mod instruments;
mod launches;
mod layers;
mod layouts;
mod linking;
mod modules;
mod rebuilds;
mod release;
mod scaffolding;
mod slow;
mod static_libraries;
mod support;
mod targets;
mod toolkits;
mod vouching;
