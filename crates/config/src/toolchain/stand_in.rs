//! Recognises the programs that are called `nvcc` and only hand their commands to the next one.

use cudagen_base::files;
use std::path::Path;

/// The file beside each nvcc that `cargo cudagen exec` has made.
pub const MARKER: &str = ".cudagen-shim";
/// With this variable set, such an nvcc calls the toolkit's own at once.
pub const INSIDE: &str = "CUDAGEN_IN_SHIM";
pub const OWN_NAME: &str = "cargo-cudagen";

/// Whether it leads to cudagen, which must not call itself.
pub fn is_ours(nvcc: &Path) -> bool {
    let real = nvcc.canonicalize().unwrap_or_default();
    real.with_file_name(MARKER).exists() || files::program_name(&real) == OWN_NAME
}

/// Whether it leads to cudagen or to another compiler cache. Two of those would find each other on `PATH` for ever.
pub fn is_any(nvcc: &Path) -> bool {
    is_ours(nvcc)
        || nvcc.canonicalize().is_ok_and(|real| ["ccache", "sccache"].contains(&files::program_name(&real).as_str()))
}
