//! Makes a stub of the driver's library for a machine that has neither the driver nor the toolkit's stub.

use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process};
use cudagen_config::toolchain::Target;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Writes a library that links in the driver's place, and that a program then asks the loader for as `libcuda.so.1`.
///
/// It has the driver's functions among `needed`, and those of `cuda.h` for calls from Rust.
pub fn write(target: &Target, library_folders: &[PathBuf], needed: &BTreeSet<String>, output: &Path) -> Result<()> {
    let headers = library_folders.iter().filter_map(|folder| files::read_text(&folder.join("../include/cuda.h")).ok());
    let header = headers.take(1).collect::<String>();
    let words = header.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_drivers = |name: &&str| name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase));
    let mut per_thread = Vec::new();
    for (call, ending) in [("__CUDA_API_PTDS(", "_ptds"), ("__CUDA_API_PTSZ(", "_ptsz")] {
        per_thread
            .extend(header.split(call).skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned() + ending)));
    }
    let functions = needed.iter().chain(&per_thread).map(String::as_str).chain(words).filter(is_drivers).into_set();
    let source = output.with_extension("c");
    files::write(&source, String::from_iter(functions.iter().map(|name| format!("void {name}(void) {{}}\n"))))?;

    let summary = "linking the driver needs its library or a stub of it, and no stub could be made";
    let fix = "install a C compiler for the target, or the driver";
    let compiler = target.cc().try_get_compiler();
    let mut command =
        compiler.map_err(|error| Error::new(ErrorKind::Link, summary).fix(fix).caused_by(error))?.to_command();
    command.args(["-shared", "-fPIC", "-nostdlib", "-Wl,-soname,libcuda.so.1", "-o"]).arg(output).arg(source);
    process::succeed(&mut command, summary).map(drop).map_err(|error| error.fix(fix))
}
