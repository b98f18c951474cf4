//! The whole build, from modules to artifacts. Every front goes through here.
//!
//! A front makes a [`Resolver`], opens a [`Pipeline`] with it, prepares each module, and builds them together.
//! `products.rs` holds what differs between the kinds of module.

pub(crate) mod bindings;
mod budget;
mod build;
pub(crate) mod cargo_folders;
mod compilation;
pub(crate) mod database;
mod device_variables;
pub(crate) mod live;
mod mode;
mod packing;
mod products;
mod relocatable;
mod resolver;
mod serving;

pub(crate) use build::{Artifacts, Pipeline};
pub(crate) use mode::Mode;
pub(crate) use packing::Provenance;
pub(crate) use products::Prepared;
pub(crate) use resolver::{Overrides, Qualified, Resolver};
