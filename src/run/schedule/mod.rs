//! Decides when each job runs: within Cargo's job tokens, and within the machine's memory.

pub(crate) mod child;
pub(crate) mod jobs;
pub(crate) mod memory;
