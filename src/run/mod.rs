//! Runs the tools, in parallel, and only for what has changed.

pub(crate) mod combine;
pub(crate) mod compile;
pub(crate) mod depfile;
pub(crate) mod inputs;
pub(crate) mod jobs;
pub(crate) mod nvcc;
pub(crate) mod store;
