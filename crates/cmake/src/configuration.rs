//! Everything that a project is configured with, as one value.

use super::given_file::GivenFile;
use super::options::InitialFlags;
use super::toolchain::ToolchainSetup;
use super::{Program, Project, text};
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::text::join;
use cudagen_config::toolchain::Target;
use cudagen_exec::Tool;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const PROBE: &str = include_str!("../scripts/probe.cmake");
const FORCE_ARCH: &str = include_str!("../scripts/force-arch.cmake");
/// What CMake and the `cmake` crate read from the environment, in the forms for one target too.
const VARIABLES: &[&str] = &[
    "CC",
    "CFLAGS",
    "CXXFLAGS",
    "CUDAFLAGS",
    "ASM",
    "ASMFLAGS",
    "LDFLAGS",
    "AR",
    "CMAKE_TOOLCHAIN_FILE",
    "CMAKE_PREFIX_PATH",
    "PKG_CONFIG_PATH",
    "CMAKE_C_COMPILER_LAUNCHER",
    "CMAKE_CXX_COMPILER_LAUNCHER",
    "CMAKE_CUDA_COMPILER_LAUNCHER",
];

/// One configuration of a project. As with an action, both the command and the key come from this value.
///
/// CMake's cache keeps the old values of all these, so a build tree is used again only while the key is the same.
#[derive(Hash)]
pub(crate) struct Configuration<'a> {
    pub program: &'a Program,
    program_stamp: String,
    nvcc: &'a Tool,
    pub target: &'a Target,
    pub source: &'a Path,
    pub folder: &'a Path,
    pub build_type: &'a str,
    toolchain: ToolchainSetup,
    pub defines: BTreeMap<String, String>,
    files: Vec<GivenFile>,
    /// Visual Studio's `-T` option.
    pub toolset: Option<String>,
    /// The languages whose first flags CMake is left to put together.
    pub initial_flags: Vec<InitialFlags>,
    variables: Vec<Option<String>>,
}

impl Project<'_> {
    /// The configuration that the project would have if `folder` were the module's.
    pub(crate) fn configuration<'a>(&'a self, folder: &'a Path) -> Configuration<'a> {
        let toolchain = self.nvcc.toolchain;
        let ours = folder.join("cudagen");
        let setup = ToolchainSetup::new(
            &toolchain.target,
            &toolchain.toolkit,
            &self.nvcc.host,
            Some(&self.architectures),
            self.program.version,
            &ours,
        );
        let find_cuda = self.find_cuda(&setup, &ours);
        let mut defines = self.defines([setup.variables.clone(), find_cuda.variables].concat());

        let targets = join(self.settings.targets.iter().map(|name| text::argument(name)), " ");
        let settings = format!("set(CUDAGEN_TARGETS {targets})\n{}", self.compile_options());
        let queries = folder.join("build/.cmake/api/v1/query");
        let mut files = vec![
            GivenFile::new(ours.join("settings.cmake"), settings),
            hook(&mut defines, "CMAKE_PROJECT_INCLUDE", ours.join("probe.cmake"), PROBE),
            GivenFile::new(ours.join("probe.cpp"), "int main() {}\n"),
            GivenFile::new(queries.join("codemodel-v2"), ""),
            GivenFile::new(queries.join("cmakeFiles-v1"), ""),
        ];
        files.extend(find_cuda.script);
        files.extend(self.launcher_files(&ours));
        if self.settings.force_arch {
            let code = self.force_arch(&setup);
            files.push(hook(&mut defines, "CMAKE_PROJECT_INCLUDE_BEFORE", ours.join("force-arch.cmake"), &code));
        }
        let is_visual_studio = match &self.program.generator {
            Some(name) => name.starts_with("Visual Studio"),
            None => toolchain.target.is_msvc(),
        };
        let mut toolset = None;
        if is_visual_studio {
            let given = defines.remove("CMAKE_GENERATOR_TOOLSET").or_else(|| self.variable("CMAKE_GENERATOR_TOOLSET"));
            toolset = Some(with_toolkit(given.as_deref(), toolchain.toolkit.root()));
        }
        Configuration {
            program: &self.program,
            program_stamp: files::tool_stamp(&self.program.path),
            nvcc: &self.nvcc.tool,
            target: &toolchain.target,
            source: &self.source,
            folder,
            build_type: self.build_type(),
            toolchain: setup,
            defines,
            files,
            toolset,
            initial_flags: self.initial_flags(),
            variables: VARIABLES.iter().map(|name| self.variable(name)).collect(),
        }
    }

    fn force_arch(&self, setup: &ToolchainSetup) -> String {
        let first = setup.variable("CMAKE_CUDA_ARCHITECTURES");
        let set = |name, list: &str| format!("set_property(GLOBAL PROPERTY {name} {})\n", text::argument(list));
        set("CUDAGEN_ARCHITECTURES", &self.architectures.cmake())
            + &set("CUDAGEN_FIRST_ARCHITECTURES", first.unwrap_or_default())
            + FORCE_ARCH
    }
}

impl Configuration<'_> {
    /// Writes the files that CMake is given.
    pub fn write_files(&self) -> Result<()> {
        self.toolchain.write_files()?;
        self.files.iter().try_for_each(GivenFile::write)
    }
}

/// Points a variable at a file of ours, which includes the user's own file in turn.
fn hook(defines: &mut BTreeMap<String, String>, variable: &str, path: PathBuf, code: &str) -> GivenFile {
    let users_own = defines.insert(variable.into(), text::path(&path));
    let include = users_own.map(|file| format!("include({})\n", text::argument(&file)));
    GivenFile::new(path, include.unwrap_or_default() + code)
}

/// Visual Studio ignores `CMAKE_CUDA_COMPILER`, and takes the toolkit from the toolset. `given` is the user's own.
fn with_toolkit(given: Option<&str>, toolkit: &Path) -> String {
    let toolset = given.unwrap_or("host=x64");
    if toolset.split(',').any(|part| part.starts_with("cuda=")) {
        return toolset.to_owned();
    }
    format!("{toolset},cuda={}", text::path(toolkit))
}

#[cfg(test)]
mod tests {
    #[test]
    fn visual_studio_is_told_the_toolkit_unless_the_user_names_one() {
        let toolset = |given| super::with_toolkit(given, "C:/CUDA/v13.0".as_ref());
        assert_eq!(toolset(None), "host=x64,cuda=C:/CUDA/v13.0");
        assert_eq!(toolset(Some("v143")), "v143,cuda=C:/CUDA/v13.0");
        assert_eq!(toolset(Some("v143,cuda=12.6")), "v143,cuda=12.6");
    }
}
