//! All that one template's generic front is written from.

use crate::contents::Bound;
use crate::families::Family;
use crate::style::Style;
use cudagen_cpp::interface::{Kernel, Types};
use std::collections::BTreeMap;

pub(super) struct Front<'a> {
    pub style: Style,
    /// The name of the Rust module, and of the method.
    pub name: &'a str,
    pub template: &'a str,
    pub family: &'a Family,
    pub first: &'a Bound<'a, Kernel>,
    pub types: &'a Types,
    pub mapped: &'a BTreeMap<String, String>,
    /// The Rust of the module's constants, which may define an enum that no signature has.
    pub constants: &'a str,
    pub is_windows: bool,
}
