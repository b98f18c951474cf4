//! The whole build, from modules to artifacts. Every front goes through here.
//!
//! A front makes a [`Resolver`], opens a [`Pipeline`] with it, prepares each module, and builds them together.
//! `products.rs` holds what differs between the kinds of module.

#[cfg(not(packs_only))]
pub(crate) mod bindings;
#[cfg(not(packs_only))]
mod budget;
#[cfg(not(packs_only))]
mod build;
pub(crate) mod cargo_folders;
#[cfg(not(packs_only))]
mod compilation;
#[cfg(not(packs_only))]
pub(crate) mod database;
#[cfg(not(packs_only))]
mod device_variables;
mod mode;
#[cfg(not(packs_only))]
mod packing;
#[cfg(not(packs_only))]
mod products;
mod resolver;

#[cfg(not(packs_only))]
pub(crate) use build::{Artifacts, Pipeline};
pub(crate) use mode::Mode;
#[cfg(not(packs_only))]
pub(crate) use packing::Provenance;
#[cfg(not(packs_only))]
pub(crate) use products::Prepared;
pub(crate) use resolver::{Overrides, Qualified, Resolver};
