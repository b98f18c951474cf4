//! The inputs that no command line or dependency file shows: variables, option files and the include path.

use crate::base::environment::Environment;
use crate::base::error::Result;
use crate::base::files;
use crate::config::flags::{Flags, Opt};
use std::path::{Path, PathBuf};

/// What nvcc and host compilers read from the environment.
const VARIABLES: &[&str] = &[
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
    "NVCC_CCBIN",
    "INCLUDES",
    "SYSTEM_INCLUDES",
    "CUDAFE_FLAGS",
    "PTXAS_FLAGS",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "COMPILER_PATH",
    "GCC_EXEC_PREFIX",
    "SOURCE_DATE_EPOCH",
    "CL",
    "_CL_",
];

/// The value of each variable that could change what nvcc produces.
pub(super) fn variables(env: &Environment) -> Vec<Option<String>> {
    VARIABLES.iter().map(|name| env.get(name)).collect()
}

/// The files that flags name, such as option files and device libraries.
pub(super) fn named_files(flags: &Flags, host_flags: &Flags, root: &Path) -> Vec<PathBuf> {
    let arguments = flags.without(Opt::CompilerBindir).chain(host_flags.arguments());
    let mut paths: Vec<_> =
        arguments.flat_map(|argument| argument.split(['=', ',', '@'])).map(|part| root.join(part)).collect();
    for folder in flags.values(Opt::LibraryPath) {
        paths.extend(flags.values(Opt::Library).map(|name| root.join(folder).join(format!("lib{name}.a"))));
    }
    paths.retain(|path| path.is_file());
    paths
}

/// The folders that flags, option files and variables put on the include path.
pub(super) fn include_path(env: &Environment, flags: [&Flags; 2], named_files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let in_files = named_files.iter().filter_map(|path| shlex::split(&files::read_text(path).ok()?)).flatten();
    let elsewhere = Flags::nvcc(env.arguments("INCLUDES")?).with(env.arguments("SYSTEM_INCLUDES")?).with(in_files);
    let handed_on = Flags::host(elsewhere.handed_on(Opt::CompilerOptions));
    let mut folders = Vec::new();
    for flags in flags.into_iter().chain([&elsewhere, &handed_on]) {
        for option in [Opt::IncludePath, Opt::SystemInclude, Opt::QuoteInclude, Opt::AfterInclude] {
            folders.extend(flags.values(option).filter(|folder| !folder.is_empty()).map(PathBuf::from));
        }
    }
    for list in ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"].into_iter().filter_map(|name| env.get(name)) {
        folders.extend(std::env::split_paths(&list));
    }
    Ok(folders)
}
