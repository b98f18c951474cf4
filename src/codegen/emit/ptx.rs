//! The Rust file of a `ptx` module: one constant for each source.

use super::{constant_name, path_from};
use crate::arch::Architectures;
use crate::codegen::Api;
use std::path::Path;

pub(crate) struct Source<'a> {
    pub name: &'a str,
    pub path: &'a str,
    /// The PTX file, unless the module is only checked or documented.
    pub ptx: Option<&'a Path>,
}

/// `rust_file` is where the text will be written.
pub(crate) fn file(
    module: &str,
    built_for: Option<&Architectures>,
    sources: &[Source],
    api: &Api,
    rust_file: &Path,
) -> String {
    super::file(module, built_for, |out| {
        super::write_not_bound(out, &api.not_bound);
        out.verbatim(&api.constants);
        for Source { name, path, ptx } in sources {
            let value = ptx.map_or("\"\"".to_owned(), |ptx| format!("include_str!({:?})", path_from(rust_file, ptx)));
            out.quoted_doc(&format!("The PTX of `{path}`."));
            out.line(format_args!("pub const {}: &str = {value};", constant_name(name)));
        }
    })
}
