//! Stands in for `libclang` where the `bindgen` feature is off.

use super::Request;
use crate::base::error::{Error, ErrorKind, Result};
use std::path::PathBuf;

fn needs_feature() -> Error {
    Error::new(ErrorKind::Bindings, "these bindings need bindgen, but cudagen's `bindgen` feature is off")
        .fix("remove `default-features = false` from the cudagen build-dependency")
}

pub(crate) fn generate(_: &Request) -> Result<(String, Vec<PathBuf>)> {
    Err(needs_feature())
}

/// Has no values: without bindgen, parsing always fails.
pub(crate) enum Output {}

impl Output {
    pub fn parse(_: &str) -> Result<Self> {
        Err(needs_feature())
    }

    pub fn merge(_: Vec<Self>) -> Result<Self> {
        Err(needs_feature())
    }

    pub fn text(&self) -> String {
        match *self {}
    }

    pub fn type_names(&self) -> Vec<String> {
        match *self {}
    }

    pub fn mentions(&mut self, _: &str) -> bool {
        match *self {}
    }

    pub fn structs_by_value(&self) -> Vec<(String, String)> {
        match *self {}
    }

    pub fn is_not_plain(&self, _: &str) -> bool {
        match *self {}
    }

    pub fn remove_function(&mut self, _: &str) {
        match *self {}
    }
}
