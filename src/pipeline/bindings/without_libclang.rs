//! Stands in for `cudagen_libclang` where the `bindgen` feature is off.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_codegen::{Ask, Generated, Request};
use std::path::PathBuf;

fn needs_feature() -> Error {
    Error::new(ErrorKind::Bindings, "these bindings need bindgen, but cudagen's `bindgen` feature is off")
        .fix("remove `default-features = false` from the cudagen build-dependency")
}

pub(crate) fn path() -> Result<PathBuf> {
    Err(needs_feature())
}

pub(crate) fn build_of_bindgen() -> String {
    String::new()
}

pub(crate) fn sample() -> Result<String> {
    Err(needs_feature())
}

pub(crate) fn generate(_: &Request, _: Option<Ask>) -> Result<(Generated, Vec<PathBuf>)> {
    Err(needs_feature())
}

pub(crate) fn merge(_: &[String]) -> Result<String> {
    Err(needs_feature())
}

pub(crate) fn with_enums_as_constants(_: &str) -> Result<String> {
    Err(needs_feature())
}
