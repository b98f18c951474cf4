//! Runs tools, in parallel and through the cache.

pub(crate) mod child;
pub(crate) mod inputs;
pub(crate) mod jobs;
pub(crate) mod memory;
pub(crate) mod store;
pub(crate) mod upkeep;
