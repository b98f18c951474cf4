//! Results by the hash of what went into them, shared by all of a user's builds.

pub(crate) mod inputs;
pub(crate) mod store;
pub(crate) mod upkeep;
