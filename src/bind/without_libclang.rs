//! Stands in for `libclang.rs` where the `bindgen` feature is off.

use super::definitions::Request;
use crate::error::{Error, Result};
use std::path::PathBuf;

fn needs_feature() -> Error {
    Error::new("these bindings need bindgen, but cudagen's `bindgen` feature is off")
        .fix("remove `default-features = false` from the cudagen build-dependency")
}

pub(super) fn generate(_: &Request) -> Result<(String, Vec<PathBuf>)> {
    Err(needs_feature())
}

pub(super) fn record_names(_: &str) -> Result<Vec<String>> {
    Err(needs_feature())
}

pub(super) fn merge(_: &[String]) -> Result<String> {
    Err(needs_feature())
}
