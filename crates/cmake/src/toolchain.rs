//! The variables that give CMake our toolkit, host compiler and architectures.

use super::given_file::GivenFile;
use super::text;
use cudagen_base::error::Result;
use cudagen_config::arch::{Architectures, Features};
use cudagen_config::toolchain::{HostCompiler, Target, Toolkit, Version, wheel};
use cudagen_link::driver_stub;
use std::path::{Path, PathBuf};

/// The versions that refuse `90a` and `100f`. Earlier ones check nothing, and later ones know them.
const REFUSE_SUFFIXES: std::ops::Range<Version> = Version::new(3, 23)..Version::new(4, 1);

/// CMake variables, and the files that they refer to.
#[derive(Hash)]
pub struct ToolchainSetup {
    pub variables: Vec<(&'static str, String)>,
    wheel_copy: Option<WheelCopy>,
    driver_stub: Option<DriverStub>,
    /// The file that puts the real architectures back.
    hook: Option<GivenFile>,
}

/// A bare wheel's folder, and where its completed copy goes.
#[derive(Hash)]
struct WheelCopy {
    wheel: PathBuf,
    copy: PathBuf,
}

/// What `CUDA::cuda_driver` links where the toolkit has no stub of its own, as wheels have none.
#[derive(Hash)]
struct DriverStub {
    target: Target,
    library_folders: Vec<PathBuf>,
    path: PathBuf,
}

impl ToolchainSetup {
    /// `folder` is for the files, and must outlive the build tree.
    pub fn new(
        target: &Target,
        toolkit: &Toolkit,
        host: &HostCompiler,
        architectures: Option<&Architectures>,
        cmake: Version,
        folder: &Path,
    ) -> Self {
        let wheel_copy = wheel::is_incomplete(toolkit.root())
            .then(|| WheelCopy { wheel: toolkit.root().to_owned(), copy: folder.join("toolkit") });
        let (nvcc, root) = match &wheel_copy {
            Some(WheelCopy { copy, .. }) => (copy.join("bin/nvcc"), copy.as_path()),
            None => (toolkit.nvcc().to_owned(), toolkit.root()),
        };
        let mut variables = vec![("CMAKE_CUDA_COMPILER", text::path(&nvcc)), ("CUDAToolkit_ROOT", text::path(root))];
        if !toolkit.root().join("include/cuda_runtime.h").exists() {
            // Older versions of FindCUDAToolkit look only beside `bin`, where conda keeps no CUDA headers.
            let headers = toolkit.include_dirs().iter().find(|folder| folder.join("cuda_runtime.h").exists());
            variables.extend(headers.map(|folder| ("CUDAToolkit_INCLUDE_DIR", text::path(folder))));
            let runtime =
                toolkit.library_dirs().iter().map(|folder| folder.join("libcudart.so")).find(|path| path.exists());
            variables.extend(runtime.map(|path| ("CUDA_CUDART", text::path(&path))));
        }
        if !host.named_in_flags {
            variables.push(("CMAKE_CUDA_HOST_COMPILER", text::path(host.path())));
        }
        let has_stub = toolkit.library_dirs().iter().any(|folder| folder.join("stubs/libcuda.so").exists());
        let driver_stub = (!has_stub && !target.is_windows()).then(|| DriverStub {
            target: target.clone(),
            library_folders: toolkit.library_dirs().to_vec(),
            path: folder.join("stubs/libcuda.so"),
        });
        variables.extend(driver_stub.iter().map(|stub| ("CUDA_cuda_driver_LIBRARY", text::path(&stub.path))));
        let mut setup = Self { variables, wheel_copy, driver_stub, hook: None };
        if let Some(architectures) = architectures {
            setup.add_architectures(architectures, cmake, folder);
        }
        setup
    }

    fn add_architectures(&mut self, architectures: &Architectures, cmake: Version, folder: &Path) {
        let list = architectures.cmake();
        if !REFUSE_SUFFIXES.contains(&cmake)
            || architectures.all().iter().all(|arch| arch.features() == Features::Plain)
        {
            self.variables.push(("CMAKE_CUDA_ARCHITECTURES", list));
            return;
        }
        // Only the step that identifies the compiler refuses suffixes. So that
        // step gets a plain number, and a file that CMake reads just after it puts the real list back.
        let plain = format!("{}-real", architectures.lowest().capability().number());
        let path = folder.join("architectures.cmake");
        let code = format!(
            "if(CMAKE_CUDA_ARCHITECTURES STREQUAL \"{plain}\")\n  set(CMAKE_CUDA_ARCHITECTURES \"{list}\")\nendif()\n"
        );
        self.variables
            .extend([("CMAKE_CUDA_ARCHITECTURES", plain), ("CMAKE_USER_MAKE_RULES_OVERRIDE_CUDA", text::path(&path))]);
        self.hook = Some(GivenFile::new(path, code));
    }

    pub(crate) fn variable(&self, wanted: &str) -> Option<&str> {
        self.variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.as_str())
    }

    pub fn write_files(&self) -> Result<()> {
        if let Some(WheelCopy { wheel, copy }) = &self.wheel_copy {
            wheel::copy_completed(wheel, copy)?;
        }
        if let Some(DriverStub { target, library_folders, path }) = &self.driver_stub {
            match driver_stub::write_if_changed(target, library_folders, path) {
                // Few projects link the driver, and the others must build with only a C++ compiler for the target.
                Err(_) if target.is_cross() => {}
                written => written?,
            }
        }
        self.hook.iter().try_for_each(GivenFile::write)
    }
}
