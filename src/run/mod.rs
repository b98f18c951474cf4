//! Runs the tools, in parallel, and only for what has changed.

pub(crate) mod cache;
pub(crate) mod combine;
pub(crate) mod compile;
pub(crate) mod depfile;
pub(crate) mod nvcc;
mod plain;
pub(crate) mod schedule;
mod staged;
pub(crate) mod usage;
