//! Runs tools, in parallel and through the cache. Nothing here knows how CUDA is compiled.
//!
//! There are three kinds of result. That of a [`PureAction`] serves any machine. That of an [`Action`], which may read any
//! file, and a value that is derived from results go into the [`Cache`] of this machine and this version of cudagen.
//! What depends on earlier builds is `State`.

mod action;
mod action_cache;
mod cache;
pub(crate) mod child;
mod digest;
mod executor;
mod identity;
mod inputs;
mod jobs;
pub(crate) mod journal;
mod key;
mod lookups;
mod memory;
mod mentions;
mod pure;
pub(crate) mod room;
mod scratch;
mod state;
mod store;
mod survey;
mod truncation;
pub(crate) mod upkeep;
mod vacancies;
mod workload;
mod wrapper;

pub(crate) use action::{Action, Tool};
pub(crate) use action_cache::ActionResult;
pub(crate) use cache::{Cache, Read, Source, Tracked, Untracked};
pub(crate) use digest::Digest;
pub(crate) use executor::{Executor, Failure, Outcome, Places, Step};
pub(crate) use identity::{Identity, Settings};
pub(crate) use inputs::{Stamp, stamp};
#[cfg(feature = "cli")]
pub(crate) use jobs::inherited_server;
pub(crate) use key::Key;
pub(crate) use memory::trim_own_heap;
pub(crate) use pure::{PureAction, PureTool, WORKING_FOLDER};
pub(crate) use scratch::Outputs;
pub(crate) use workload::Claim;
