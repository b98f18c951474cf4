//! What the user wants built.
//!
//! The manifest, the builders and the command line each fill in [`Settings`], which has a field for every key.
//! [`Settings::to_module`] checks them and keeps those that the kind uses, as the [`Module`] that the build reads.

pub(crate) mod dependency;
mod document;
pub(crate) mod flags;
mod instances;
pub(crate) mod keys;
mod kind;
pub(crate) mod manifest;
mod module;
mod selection;
mod settings;
pub(crate) mod sources;
mod split;
mod value;
pub(crate) mod variables;
pub(crate) mod workspace;

pub use instances::Instances;
pub(crate) use kind::Kind;
pub(crate) use module::{
    Bindings, Budgets, CmakeProject, Common, DeviceLinking, HostLibrary, Launchers, Module, Product, SourcePatterns,
};
pub use module::{Cudart, Enums, Launcher};
pub(crate) use selection::Selection;
pub(crate) use settings::Settings;
pub use split::Split;
