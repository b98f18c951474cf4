//! Fixes for the compiler errors whose cause lies outside the line that nvcc points at.

use cudagen_base::error::Error;
use cudagen_config::toolchain::Version;

/// Gives the error for a failure with this output its fix, if one is known.
pub fn add(error: Error, output: &str, version: Version) -> Error {
    let says = |texts: &[&str]| texts.iter().any(|text| output.contains(text));
    if says(&["exception specification is incompatible"]) && says(&["mathcalls.h"]) {
        error.fix_by_command(format!(
            "the maths headers of CUDA {version} clash with this machine's glibc; glibc 2.41 needs CUDA 13.0 and \
                 glibc 2.42 needs CUDA 13.2 (`cargo cudagen toolkit install 13.2`)"
        ))
    } else if says(&["Unknown option"]) && says(&["compress-mode"]) {
        error.fix(format!(
            "`--compress-mode` needs CUDA 12.8, and this is {version}; `-Xfatbin=-compress-all` works with any"
        ))
    } else if says(&["Unknown option"]) {
        error.fix("`flags` go to nvcc; put the host compiler's in `host-flags`, and the linker's in build.rs")
    } else if says(&["<instance "]) {
        error.fix(
            "write each argument in `instances` as C++ that fits its parameter, such as \"float\"; the source above, \
             which is the first that has the template, must include what the arguments need",
        )
    } else if says(&["Unresolved extern function"]) {
        error.fix("to call a __device__ function in another file, set `rdc = true`")
    } else if says(&["nvlink error"]) && says(&["Undefined reference to"]) {
        error.fix(
            "add the source that defines it; if another crate has it, that module needs `rdc = true` and \
             `export = true`, and this one `uses`",
        )
    } else if says(&["elfLink linker library load error"]) {
        error.fix_by_command(format!(
            "nvlink finds no libnvvm in this toolkit's `nvvm` folder; `cargo cudagen toolkit install {version}` gets one that has it"
        ))
    } else if says(&["requires separate compilation mode"]) {
        error.fix("to launch a kernel from a kernel, set `rdc = true`")
    } else if says(&["not supported on .target", "requires .target"]) {
        error.fix("say which architectures this code needs, as in `requires = \">=80\"` or `requires = \"90a\"`")
    } else if let Some(header) = missing_header(output) {
        let libraries = ["cublas", "curand", "cufft", "cusparse", "cusolver", "npp", "nvrtc", "nvtx"];
        match libraries.iter().find(|name| header.starts_with(**name)) {
            Some(name) => error.fix_by_command(format!(
                "install the library, as with `cargo cudagen toolkit install {version} --with {name}`"
            )),
            None => {
                error.fix("add the header's folder to `include`, its library to `dependencies`, or its crate to `uses`")
            }
        }
    } else {
        error
    }
}

fn missing_header(output: &str) -> Option<&str> {
    // MSVC translates its messages, so only their numbers are known. `c1xx` stands in front where a source is missing.
    if let Some((_, message)) = output.split_once("): fatal error C1083:") {
        return message.split(['\'', '"']).nth(1);
    }
    let (before, _) = output.split_once(": No such file or directory\n").filter(|_| output.contains("#include"))?;
    before.rsplit(' ').next()
}
