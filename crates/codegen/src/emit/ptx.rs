//! The Rust file of a `ptx` module: one constant for each source.

use super::clashes::UsersNames;
use super::frame::{self, constant_name, path_from};
use crate::api::Api;
use cudagen_config::arch::Architectures;
use std::path::Path;

pub struct PtxSource<'a> {
    pub name: &'a str,
    pub path: &'a str,
    /// The PTX file, unless the module is only checked or documented.
    pub ptx: Option<&'a Path>,
}

/// `rust_file` is where the text will be written.
pub fn file(
    module: &str,
    built_for: Option<&Architectures>,
    sources: &[PtxSource],
    api: &Api,
    rust_file: &Path,
) -> String {
    let users = UsersNames::of_items(api);
    let mut written = vec![users.free("AVAILABLE"), users.free("ARCHITECTURES")];
    frame::file(module, built_for, &users, |out| {
        frame::write_not_bound(out, &api.not_bound, &users);
        out.verbatim(&api.constants);
        for PtxSource { name, path, ptx } in sources {
            let mut name = constant_name(name);
            while users.contains(&name) || written.contains(&name) {
                name.push('_');
            }
            let value = ptx.map_or("\"\"".to_owned(), |ptx| format!("include_str!({:?})", path_from(rust_file, ptx)));
            out.quoted_doc(&format!("The PTX of `{path}`."));
            out.line(format_args!("pub const {name}: &str = {value};"));
            written.push(name);
        }
    })
}
