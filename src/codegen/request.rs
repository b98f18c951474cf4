//! One run of bindgen, as a value.

use super::names;
use crate::config::Bindings;
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, Hash)]
pub(crate) struct Request {
    pub header: String,
    /// Whether the header includes nothing, so that its text alone decides the result.
    pub self_contained: bool,
    pub clang_arguments: Vec<String>,
    /// Patterns for the files whose declarations are wanted.
    pub files: Vec<String>,
    /// The folders that some of `files` stand for.
    pub folders: Vec<PathBuf>,
    /// The functions that are wanted, where no whole files are.
    pub functions: Vec<String>,
    /// The user's own Rust types, by the name that bindgen would have used.
    pub mapped: BTreeMap<String, String>,
}

impl Request {
    /// `language` is clang's name for it.
    pub fn new(header: String, language: &str, target: &str, bindings: &Bindings) -> Self {
        let clang_arguments =
            ["-x", language, "-w", "-ferror-limit=20", &format!("--target={target}")].map(str::to_owned).into();
        Self { header, clang_arguments, mapped: names::mapped_types(bindings), ..Self::default() }
    }
}

/// libclang's diagnostics for a header that it refused. This is the source of the error that bindgen's failure gives.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Diagnostics(pub String);
