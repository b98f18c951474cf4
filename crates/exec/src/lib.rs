//! Runs tools, in parallel and through the cache. Of CUDA, it knows only how whole outputs end.
//!
//! There are three kinds of result. That of a [`PureAction`] serves any machine. That of an [`Action`], which may read any
//! file, and a value that is derived from results go into the [`Cache`] of this machine and this version of cudagen.
//! What depends on earlier builds is `State`.

mod action;
mod action_cache;
mod cache;
pub mod channel;
pub mod child;
mod digest;
mod execution;
mod executor;
mod identity;
mod inputs;
mod jobs;
pub mod journal;
mod key;
mod lookups;
mod memory;
mod mentions;
mod package;
mod pure;
pub mod remote;
pub mod room;
mod scratch;
pub mod spelling;
mod state;
mod store;
mod survey;
mod truncation;
pub mod upkeep;
mod vacancies;
mod workload;
mod wrapped;
mod wrapper;

pub use action::{Action, Tool};
pub use action_cache::ActionResult;
pub use cache::{Cache, Read, Tracked, TrackedSource, Untracked};
pub use digest::Digest;
pub use executor::{Executor, Failure, Outcome, Places, Step, USUAL_PEAK};
pub use identity::{Identity, Settings};
pub use inputs::{Stamp, is_of_microsoft, stamp};
pub use jobs::inherited_server;
pub use key::Key;
pub use memory::{return_large_buffers, trim_own_heap};
pub use package::Package;
pub use pure::{PureAction, PureTool, WORKING_FOLDER};
pub use scratch::{Outputs, Scratch};
pub use workload::Claim;
