//! What the user wants built, and with what.
//!
//! The manifest, the builders and the command line each fill in [`Settings`], which has a field for every key.
//! [`Settings::to_module`] checks them and keeps those that the kind uses, as the [`Module`] that the build reads.
//! That rests on `arch` and `download`. Above it, `toolchain` looks at the machine and `plan` decides what to compile.

pub mod arch;
pub mod dependency;
mod document;
pub mod download;
pub mod flags;
mod instances;
pub mod keys;
mod kind;
pub mod manifest;
mod module;
pub mod plan;
mod selection;
mod settings;
pub mod sources;
mod split;
pub mod toolchain;
mod value;
pub mod variables;
pub mod workspace;

pub use instances::Instances;
pub use kind::Kind;
pub use module::{
    Bindings, Budgets, CmakeProject, Common, DeviceLinking, HostLibrary, Launchers, Module, Product, SourcePatterns,
};
pub use module::{Cudart, Enums, Launcher, Load};
pub use selection::Selection;
pub use settings::Settings;
pub use split::Split;
