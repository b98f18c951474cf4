//! The variables that give CMake our toolkit, host compiler and architectures.

use super::text;
use crate::arch::{Architectures, Features};
use crate::base::error::Result;
use crate::base::files;
use crate::toolchain::{HostCompiler, Toolkit, Version, wheel};
use std::path::{Path, PathBuf};

/// Earlier versions check nothing, and later ones know `90a` and `100f`.
const REFUSE_SUFFIXES: std::ops::Range<Version> = Version::new(3, 23)..Version::new(4, 1);

/// Names and values. `folder` gets the files that they refer to, and must outlive the build tree.
pub(crate) fn variables(
    toolkit: &Toolkit,
    host: &HostCompiler,
    architectures: Option<&Architectures>,
    cmake: Version,
    folder: &Path,
) -> Result<Vec<(&'static str, String)>> {
    let nvcc = wheel::complete_nvcc(toolkit, &folder.join("toolkit"))?;
    let root = if nvcc == toolkit.nvcc() { toolkit.root().to_owned() } else { folder.join("toolkit") };
    let mut variables = vec![("CMAKE_CUDA_COMPILER", text::path(&nvcc)), ("CUDAToolkit_ROOT", text::path(&root))];
    if !root.join("include/cuda_runtime.h").exists() {
        // Older versions of FindCUDAToolkit look only beside `bin`, where conda keeps no CUDA headers.
        let holding =
            |folders: &[PathBuf], file: &str| folders.iter().find(|folder| folder.join(file).exists()).cloned();
        let runtime = holding(toolkit.library_dirs(), "libcudart.so").map(|folder| folder.join("libcudart.so"));
        let found =
            [("CUDAToolkit_INCLUDE_DIR", holding(toolkit.include_dirs(), "cuda_runtime.h")), ("CUDA_CUDART", runtime)];
        variables.extend(found.into_iter().filter_map(|(name, path)| Some((name, text::path(&path?)))));
    }
    if !host.named_in_flags {
        variables.push(("CMAKE_CUDA_HOST_COMPILER", text::path(host.path())));
    }
    let Some(architectures) = architectures else { return Ok(variables) };
    let list = architectures.cmake();
    if !REFUSE_SUFFIXES.contains(&cmake) || architectures.all().iter().all(|arch| arch.features() == Features::Plain) {
        variables.push(("CMAKE_CUDA_ARCHITECTURES", list));
        return Ok(variables);
    }

    // Only the step that identifies the compiler refuses them. So that
    // step gets plain numbers, and a file that CMake reads just after it puts the real list back.
    let plain = architectures.lowest().capability().number().to_string() + "-real";
    let hook = folder.join("architectures.cmake");
    files::write(
        &hook,
        format!(
            "if(CMAKE_CUDA_ARCHITECTURES STREQUAL \"{plain}\")\n  set(CMAKE_CUDA_ARCHITECTURES \"{list}\")\nendif()\n"
        ),
    )?;
    variables.extend([("CMAKE_CUDA_ARCHITECTURES", plain), ("CMAKE_USER_MAKE_RULES_OVERRIDE_CUDA", text::path(&hook))]);
    Ok(variables)
}
