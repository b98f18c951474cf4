//! The variables of the environment that other programs read while they build a module.

use cudagen_base::collections::Collect;
use cudagen_base::environment::Environment;
use cudagen_base::search;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The variables that name nvcc, with the weightiest first. Arguments may follow the name.
pub const NAMING_NVCC: &[&str] = &["CUDAGEN_TOOLKIT", "CUDACXX", "NVCC"];
/// The variables that add to nvcc's own arguments.
pub const FOR_NVCC: &[&str] = &["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
/// The variables that hold more arguments for nvcc's tools or for the host compiler.
#[rustfmt::skip]
pub const WITH_ARGUMENTS: &[&str] = &[
    "INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES", "CUDAFE_FLAGS", "NVVM_FLAGS", "LLVMDIS_FLAGS", "LLVMC_FLAGS",
    "OCG_FLAGS", "PTXAS_FLAGS", "NVLINK_FLAGS", "NVASM_FLAGS", "NVDISASM_FLAGS",
    "CL", "_CL_", "CCC_OVERRIDE_OPTIONS", "NIX_CFLAGS_COMPILE",
];
/// The variables that change how the toolkit's programs work.
pub const READ_BY_TOOLKIT: &[&str] = &["NV_NVVM_VERSION", "EDG_BASE", "USR_INCLUDE"];
/// The variables that change how the host compiler works, or the script that Nix puts in its place.
pub const READ_BY_HOST_COMPILER: &[&str] = &["CCC_OVERRIDE_OPTIONS", "NIX_HARDENING_ENABLE"];
/// The variables that say where a part of the compilers is.
pub const OF_PARTS_PLACES: &[&str] =
    &["CICC_PATH", "NVVMIR_LIBRARY_DIR", "COMPILER_PATH", "GCC_EXEC_PREFIX", "GCC_ROOT", "BINUTILS_ROOT"];
/// The variables that change a compiler's messages and nothing else.
pub const OF_LOCALE: &[&str] = &["LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "GCC_COLORS", "GCC_URLS"];
/// The variables that say where the host compiler and its own headers are.
pub const OF_HOST_COMPILER: &[&str] = &["NVCC_CCBIN", "INCLUDE", "EXTERNAL_INCLUDE"];
/// The variables that add folders to the host compiler's include path.
pub const HEADER_VARIABLES: &[&str] = &["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// The variable that stands in for the clock in `__DATE__` and in CMake's `TIMESTAMP`.
pub const CLOCK: &str = "SOURCE_DATE_EPOCH";

/// Every variable that could change what nvcc or one of its tools produces. Cache keys and packs both start from this.
pub fn read_by_nvcc() -> Vec<&'static str> {
    let of_parts = [READ_BY_TOOLKIT, READ_BY_HOST_COMPILER, OF_PARTS_PLACES].concat();
    [FOR_NVCC, WITH_ARGUMENTS, &of_parts, OF_HOST_COMPILER, HEADER_VARIABLES, &[CLOCK]].concat()
}

/// The folders that the user wants left out of `__FILE__`, so that other checkouts get the same host code.
pub fn base_dirs(env: &Environment) -> Vec<PathBuf> {
    let list = env.get("CUDAGEN_BASE_DIR").unwrap_or_default();
    std::env::split_paths(&list).filter(|base| !base.as_os_str().is_empty()).map(|base| env.absolute(base)).collect()
}

/// Whether text is a name that a shell could give a variable.
pub fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// What stands between the braces of each `ENV{…}` in a CMake file. A CMake variable may make a part of it.
pub fn cmake_references(text: &str) -> impl Iterator<Item = &str> {
    const START: &str = "ENV{";
    search::matches(text, START).filter_map(|at| {
        let rest = &text[at + START.len()..];
        let mut depth = 1;
        let closes = |character| {
            depth += i32::from(character == '{') - i32::from(character == '}');
            depth == 0
        };
        Some(&rest[..rest.lines().next()?.find(closes)?])
    })
}

/// The variables that a CMake file, or a template for `configure_file`, names outright.
pub fn named_by_cmake(text: &str) -> BTreeSet<String> {
    cmake_references(text).filter(|name| is_name(name)).map(str::to_owned).into_set()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cmake_names_variables_outright_or_through_its_own() {
        let text = "if(DEFINED ENV{A})\n  set(x \"$ENV{B_1}/$ENV{${name}_ROOT}\")\n# ENV{ never closed\n}";
        assert_eq!(Vec::from_iter(cmake_references(text)), ["A", "B_1", "${name}_ROOT"]);
        assert_eq!(Vec::from_iter(named_by_cmake(text)), ["A", "B_1"]);
    }
}
