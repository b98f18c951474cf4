//! Serves projects that use CMake's old FindCUDA module, which calls nvcc itself and ignores CMake's CUDA settings.

use super::given_file::GivenFile;
use super::toolchain::ToolchainSetup;
use super::{Project, text};
use cudagen_base::shell::Shell;
use cudagen_base::text::join;
use cudagen_config::Cudart;
use cudagen_config::plan::quoting::for_host_compiler;
use std::path::Path;

const SCRIPT: &str = include_str!("../scripts/find-cuda-nvcc.sh");

/// What FindCUDA is given.
pub(crate) struct FindCuda {
    pub variables: Vec<(&'static str, String)>,
    /// A script that stands in for nvcc. Projects overwrite `CUDA_NVCC_FLAGS`, but they do call this.
    pub script: Option<GivenFile>,
}

impl Project<'_> {
    pub(crate) fn find_cuda(&self, setup: &ToolchainSetup, folder: &Path) -> FindCuda {
        let given = |wanted| setup.variable(wanted).map(str::to_owned);
        let mut variables = Vec::new();
        for (name, original) in [
            ("CUDA_TOOLKIT_ROOT_DIR", "CUDAToolkit_ROOT"),
            // FindCUDA forgets its other variables unless this one says that the root has not changed.
            ("CUDA_TOOLKIT_ROOT_DIR_INTERNAL", "CUDAToolkit_ROOT"),
            ("CUDA_TOOLKIT_INCLUDE", "CUDAToolkit_INCLUDE_DIR"),
            ("CUDA_HOST_COMPILER", "CMAKE_CUDA_HOST_COMPILER"),
        ] {
            variables.extend(given(original).map(|value| (name, value)));
        }
        if self.library.cudart == Cudart::Shared {
            variables.push(("CUDA_USE_STATIC_CUDA_RUNTIME", "OFF".into()));
        }
        let nvcc = given("CMAKE_CUDA_COMPILER").unwrap_or_default();
        let mut flags = vec![for_host_compiler(self.profile.object_flag(&self.nvcc.toolchain.target))];
        flags.extend(self.options_for_nvcc());
        let standard = self.common.std.as_ref().map(|std| format!("-std={std}"));
        if !cfg!(unix) {
            let all = flags.into_iter().chain(self.architectures.gencode()).chain(standard);
            variables.extend([("CUDA_NVCC_EXECUTABLE", nvcc), ("CUDA_NVCC_FLAGS", join(all, ";"))]);
            return FindCuda { variables, script: None };
        }

        let quoted = |words: &[String]| join(words.iter().map(|word| Shell::Posix.quote(word)), " ");
        let settings = format!(
            "#!/bin/sh\nforced={}\nstandard={}\narchitectures={}\nlowest={}\nrun() {{ exec {} \"$@\" {}; }}\n",
            self.settings.force_arch,
            Shell::Posix.quote(&standard.unwrap_or_default()),
            Shell::Posix.quote(&self.architectures.gencode().join(" ")),
            format_args!("-arch=sm_{}", self.architectures.lowest()),
            Shell::Posix.quote(&nvcc),
            quoted(&flags),
        );
        let path = folder.join("find-cuda/nvcc");
        variables.push(("CUDA_NVCC_EXECUTABLE", text::path(&path)));
        FindCuda { variables, script: Some(GivenFile::script(path, settings + SCRIPT)) }
    }
}
