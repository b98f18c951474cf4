//! The library that a watched program loads in the driver's place. It leads each launch of an edited kernel to its new code.
//!
//! This folder is a crate of its own, with no dependency. The command carries its text, and has rustc compile it.
//! The loader looks in the real driver for every function that `hooks` does not define.

mod code;
mod connection;
mod driver;
mod hooks;
#[allow(dead_code, clippy::duplicate_mod)]
mod protocol;
mod state;
