//! The CMake variables that a project is configured with: cudagen's defaults, and the user's own.

use super::launching::Launching;
use super::{Project, text};
use cudagen_base::collections::Collect;
use std::collections::BTreeMap;

/// The variables that the `cmake` crate or cudagen sets in a way that depends on whether the user has.
#[rustfmt::skip]
const LOOKED_UP: &[&str] = &[
    "CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE", "CMAKE_SYSTEM_NAME", "CMAKE_INSTALL_PREFIX", "CMAKE_GENERATOR_TOOLSET",
    "CMAKE_PROJECT_INCLUDE", "CMAKE_PROJECT_INCLUDE_BEFORE", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER",
    "CMAKE_ASM_COMPILER", "CMAKE_C_FLAGS", "CMAKE_CXX_FLAGS", "CMAKE_ASM_FLAGS",
];

impl Project<'_> {
    /// The user's variables, over cudagen's defaults, over those that name the toolchain.
    pub fn defines(&self, of_toolchain: Vec<(&'static str, String)>) -> BTreeMap<String, String> {
        let defaults = of_toolchain.into_iter().chain(self.default_defines());
        let mut defines: BTreeMap<_, _> = defaults.map(|(name, value)| (name.to_owned(), value)).into_map();
        for (name, value) in &self.settings.defines {
            let bare = without_type(name);
            let name = if defines.contains_key(bare) || LOOKED_UP.contains(&bare) { bare } else { name };
            defines.insert(name.to_owned(), value.clone());
        }
        defines
    }

    /// A variable of the environment, which may be given for one target.
    pub(crate) fn variable(&self, name: &str) -> Option<String> {
        self.nvcc.toolchain.target.variable(self.nvcc.executor.env, name)
    }

    pub(crate) fn build_type(&self) -> &str {
        self.users_define("CMAKE_BUILD_TYPE").unwrap_or("Release")
    }

    pub(crate) fn users_define(&self, wanted: &str) -> Option<&str> {
        self.settings.defines.iter().rfind(|(name, _)| without_type(name) == wanted).map(|(_, value)| value.as_str())
    }

    pub(crate) fn has_toolchain_file(&self) -> bool {
        self.users_define("CMAKE_TOOLCHAIN_FILE").is_some() || self.variable("CMAKE_TOOLCHAIN_FILE").is_some()
    }

    /// The CMake variables that cudagen sets unless the user does.
    fn default_defines(&self) -> Vec<(&'static str, String)> {
        let runtime = self.library.cudart.in_cmake();
        let mut defines = vec![
            ("CMAKE_CUDA_RUNTIME_LIBRARY", runtime.into()),
            ("CMAKE_POSITION_INDEPENDENT_CODE", "ON".into()),
            ("CMAKE_EXPORT_COMPILE_COMMANDS", "ON".into()),
        ];
        if !matches!(self.launching, Launching::Direct) {
            // ggml would otherwise choose any ccache or sccache that happens to be installed.
            defines.push(("GGML_CCACHE", "OFF".into()));
        }
        if let Some(year) = self.common.std.as_deref().and_then(|std| std.strip_prefix("c++")) {
            defines.extend(["CMAKE_CUDA_STANDARD", "CMAKE_CXX_STANDARD"].map(|name| (name, year.to_owned())));
        }
        // CMake before 3.25.2 knows no flag for C++20 in nvcc, and would take C++17 in silence.
        if self.nvcc.toolchain.toolkit.version().major >= 12 {
            let names = ["CMAKE_CUDA20_STANDARD_COMPILE_OPTION", "CMAKE_CUDA20_EXTENSION_COMPILE_OPTION"];
            defines.extend(names.map(|name| (name, "-std=c++20".to_owned())));
        }
        if self.program.generator.as_deref().is_some_and(|name| name.contains("Multi-Config")) {
            defines.push(("CMAKE_CONFIGURATION_TYPES", self.build_type().to_owned()));
        }
        if self.nvcc.toolchain.target.is_msvc() {
            // Rust never links a debugging C runtime, whatever the build type is.
            let is_static = self.profile.object_flag(&self.nvcc.toolchain.target) == "/MT";
            defines.push((
                "CMAKE_MSVC_RUNTIME_LIBRARY",
                if is_static { "MultiThreaded" } else { "MultiThreadedDLL" }.into(),
            ));
            defines.push(("CMAKE_POLICY_DEFAULT_CMP0091", "NEW".into()));
        } else if !self.has_toolchain_file() {
            defines.push(("CMAKE_CXX_COMPILER", text::path(self.nvcc.host.path())));
        }
        defines.extend(self.certificate_defines());
        defines
    }
}

/// A variable's name may carry its type, as in `NAME:FILEPATH`.
pub(crate) fn without_type(name: &str) -> &str {
    name.split_once(':').map_or(name, |(bare, _)| bare)
}
