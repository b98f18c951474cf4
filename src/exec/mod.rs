//! Runs tools, in parallel and through the cache. Nothing here knows how CUDA is compiled.
//!
//! An [`Action`] describes one run of a tool. The [`Executor`] builds the command from that value, and the
//! [`Cache`] builds the [`Key`] from the same value, so nothing can reach the tool without also being in the key.

mod action;
mod cache;
pub(crate) mod child;
mod executor;
mod inputs;
mod jobs;
pub(crate) mod journal;
mod key;
mod lookups;
mod memory;
mod mentions;
pub(crate) mod room;
mod scratch;
mod store;
mod survey;
mod truncation;
pub(crate) mod upkeep;
mod vacancies;
mod workload;
mod wrapper;

pub(crate) use action::{Action, Tool};
pub(crate) use cache::{Cache, Read, Source, Tracked, Untracked};
pub(crate) use executor::{Executor, Failure, Outcome, Places, Step};
pub(crate) use inputs::{Stamp, stamp};
#[cfg(feature = "cli")]
pub(crate) use jobs::inherited_server;
pub(crate) use key::Key;
pub(crate) use memory::trim_own_heap;
pub(crate) use scratch::Outputs;
pub(crate) use workload::Claim;
