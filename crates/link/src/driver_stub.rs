//! Makes a stub of the driver's library for a machine that has neither the driver nor the toolkit's stub.

use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process};
use cudagen_config::toolchain::Target;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The name by which a program asks the loader for the driver.
pub const DRIVER: &str = "libcuda.so.1";
const HEADERS: &[&str] = &["cuda.h", "cudaEGL.h", "cudaGL.h", "cudaProfiler.h", "cudaVDPAU.h"];

fn is_drivers(name: &str) -> bool {
    name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

/// The driver's functions, as the headers beside a toolkit's libraries name them.
pub(crate) fn declared_functions(library_folders: &[PathBuf]) -> BTreeSet<String> {
    let mut folders =
        library_folders.iter().flat_map(|folder| ["../include", "../../include"].map(|up| folder.join(up)));
    let Some(folder) = folders.find(|folder| folder.join(HEADERS[0]).is_file()) else { return BTreeSet::new() };
    let text = HEADERS.iter().filter_map(|header| files::read_text(&folder.join(header)).ok()).collect::<String>();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut functions = words.filter(|word| is_drivers(word)).map(str::to_owned).into_set();
    for (call, ending) in [("__CUDA_API_PTDS(", "_ptds"), ("__CUDA_API_PTSZ(", "_ptsz")] {
        let per_thread = text.split(call).skip(1).filter_map(|rest| Some(rest.split_once(')')?.0.to_owned() + ending));
        functions.extend(per_thread.filter(|name| is_drivers(name)));
    }
    functions
}

/// Writes a library that links in the driver's place, and that a program then asks the loader for as [`DRIVER`].
///
/// It has the driver's functions among `needed`, and those of the headers for calls from Rust.
pub fn write(target: &Target, library_folders: &[PathBuf], needed: &BTreeSet<String>, output: &Path) -> Result<()> {
    let mut functions = declared_functions(library_folders);
    functions.extend(needed.iter().filter(|name| is_drivers(name)).cloned());
    let source = output.with_extension("c");
    files::write(&source, String::from_iter(functions.iter().map(|name| format!("void {name}(void) {{}}\n"))))?;

    let summary = "linking the driver needs its library or a stub of it, and no stub could be made";
    let fix = "install a C compiler for the target, or the driver";
    let compiler = target.cc().try_get_compiler();
    let mut command =
        compiler.map_err(|error| Error::new(ErrorKind::Link, summary).fix(fix).caused_by(error))?.to_command();
    command.args(["-shared", "-fPIC", "-nostdlib", &format!("-Wl,-soname,{DRIVER}"), "-o"]).arg(output).arg(source);
    process::succeed(&mut command, summary).map(drop).map_err(|error| error.fix(fix))
}

/// Writes a stub with the functions of the headers. One that is there and the same keeps its date, so nothing links again.
pub fn write_if_changed(target: &Target, library_folders: &[PathBuf], output: &Path) -> Result<()> {
    let scratch = tempfile::tempdir().map_err(|error| files::failed("create", &std::env::temp_dir(), error))?;
    let made = scratch.path().join("libcuda.so");
    write(target, library_folders, &BTreeSet::new(), &made)?;
    files::write(output, files::read(&made)?)
}
