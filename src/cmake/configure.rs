//! Configures a project through the `cmake` crate.

use super::toolchain::ToolchainSetup;
use super::{Program, Project, text};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::text::join;
use crate::config::Cudart;
use crate::exec::Tool;
use crate::plan::quoting::{for_host_compiler, for_preprocessor};
use crate::toolchain::Target;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::Once;

const PROBE: &str = include_str!("../../templates/cmake-module/probe.cmake");
/// What CMake and the `cmake` crate read from the environment, in the forms for one target too.
const VARIABLES: &[&str] = &[
    "CC",
    "CFLAGS",
    "CXXFLAGS",
    "CUDAFLAGS",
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
pub(super) struct Configuration<'a> {
    program: &'a Program,
    program_stamp: String,
    nvcc: &'a Tool,
    target: &'a Target,
    source: &'a Path,
    folder: &'a Path,
    build_type: &'a str,
    toolchain: ToolchainSetup,
    defines: BTreeMap<String, String>,
    /// The files that CMake is given to read, each with its text.
    files: Vec<(PathBuf, String)>,
    variables: Vec<Option<String>>,
}

impl Project<'_> {
    pub(super) fn configuration(&self) -> Configuration<'_> {
        let (toolchain, ours) = (self.nvcc.toolchain, self.folder.join("cudagen"));
        let setup = ToolchainSetup::new(
            &toolchain.toolkit,
            &self.nvcc.host,
            Some(&self.architectures),
            self.program.version,
            &ours,
        );
        let defaults = setup.variables.iter().cloned().chain(self.default_defines());
        let mut defines: BTreeMap<_, _> = defaults.map(|(name, value)| (name.to_owned(), value)).collect();
        for (name, value) in &self.settings.defines {
            // A name may carry its type, as in `NAME:FILEPATH`.
            match name.split(':').next().filter(|bare| defines.contains_key(*bare) || *bare == "CMAKE_PROJECT_INCLUDE")
            {
                Some(bare) => defines.insert(bare.to_owned(), value.clone()),
                None => defines.insert(name.clone(), value.clone()),
            };
        }

        // Our probe takes this variable over, and includes the user's own file in turn.
        let users_own = defines.insert("CMAKE_PROJECT_INCLUDE".into(), text::path(&ours.join("probe.cmake")));
        let users_own = users_own.map(|file| format!("include({})\n", text::argument(&file))).unwrap_or_default();
        let targets = join(self.settings.targets.iter().map(|name| text::argument(name)), " ");
        let queries = self.build_dir().join(".cmake/api/v1/query");
        Configuration {
            program: &self.program,
            program_stamp: files::tool_stamp(&self.program.path),
            nvcc: &self.nvcc.tool,
            target: &toolchain.target,
            source: &self.source,
            folder: &self.folder,
            build_type: self.build_type(),
            toolchain: setup,
            defines,
            files: vec![
                (ours.join("settings.cmake"), format!("set(CUDAGEN_TARGETS {targets})\n{}", self.compile_options())),
                (ours.join("probe.cmake"), users_own + PROBE),
                (ours.join("probe.cpp"), "int main() {}\n".into()),
                (queries.join("codemodel-v2"), String::new()),
                (queries.join("cmakeFiles-v1"), String::new()),
            ],
            variables: VARIABLES.iter().map(|name| self.variable(name)).collect(),
        }
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.nvcc.toolchain.target.variable(self.nvcc.executor.env, name)
    }

    pub(super) fn build_type(&self) -> &str {
        self.settings.defines.get("CMAKE_BUILD_TYPE").map_or("Release", String::as_str)
    }

    /// The CMake variables that cudagen sets unless the user does.
    fn default_defines(&self) -> Vec<(&'static str, String)> {
        let runtime = match self.library.cudart {
            Cudart::Static => "Static",
            Cudart::Shared => "Shared",
            Cudart::None => "None",
        };
        let mut defines = vec![
            ("CMAKE_CUDA_RUNTIME_LIBRARY", runtime.into()),
            ("CMAKE_POSITION_INDEPENDENT_CODE", "ON".into()),
            ("CMAKE_EXPORT_COMPILE_COMMANDS", "ON".into()),
        ];
        if let Some(year) = self.common.std.as_deref().and_then(|std| std.strip_prefix("c++")) {
            defines.extend(["CMAKE_CUDA_STANDARD", "CMAKE_CXX_STANDARD"].map(|name| (name, year.to_owned())));
        }
        if self.nvcc.toolchain.target.is_msvc() {
            return defines;
        }
        if !self.settings.defines.contains_key("CMAKE_TOOLCHAIN_FILE")
            && self.variable("CMAKE_TOOLCHAIN_FILE").is_none()
        {
            defines.push(("CMAKE_CXX_COMPILER", text::path(self.nvcc.host.path())));
        }
        // The `cmake` crate would add `-w` to these, which changes what a project's own checks find.
        let given = |name| self.variable(name).unwrap_or_default();
        defines.extend([("CMAKE_C_FLAGS", given("CFLAGS")), ("CMAKE_CXX_FLAGS", given("CXXFLAGS"))]);
        defines
    }

    /// CMake code that gives the module's own include folders, macros and flags to every target of the project.
    fn compile_options(&self) -> String {
        let common = self.common;
        let preprocessor = common.preprocessor_options(self.nvcc.root());
        let mut for_nvcc = for_preprocessor(preprocessor.clone());
        for_nvcc.extend(common.host_flags.iter().map(|flag| for_host_compiler(flag)));
        for_nvcc.extend_from_slice(&self.nvcc.toolchain.toolkit.arguments);
        for_nvcc.extend(common.flags.arguments().chain(self.profile.device_debug).map(str::to_owned));
        let lists = [("CUDA", for_nvcc), ("C,CXX", [preprocessor, common.host_flags.clone()].concat())];
        let lists = lists.iter().filter(|(_, arguments)| !arguments.is_empty());
        lists
            .map(|(languages, arguments)| format!("add_compile_options({})\n", text::options_for(languages, arguments)))
            .collect()
    }
}

impl Configuration<'_> {
    pub fn run(&self) -> Result<()> {
        self.toolchain.write_files()?;
        for (path, text) in &self.files {
            files::write(path, text)?;
        }
        let mut config = ::cmake::Config::new(self.source);
        config.out_dir(self.folder).target(&self.target.triple).host(&self.target.host).profile(self.build_type);
        for (name, value) in &self.defines {
            config.define(name, value);
        }
        // In some versions these would beat the variables above, which have taken them into account already.
        config.configure_arg("--no-warn-unused-cli").env("CUDAHOSTCXX", "").env("CUDAARCHS", "");
        if let Some(generator) = &self.program.generator {
            config.generator(generator);
        }
        // The crate always builds something, but what is really wanted is known only from CMake's answer.
        config.build_target(self.idle_target());
        without_panic(|| drop(config.build())).map_err(|()| {
            let summary =
                format!("CMake could not configure {}; its command and its own words are above", self.source.display());
            Error::new(ErrorKind::Cmake, summary)
                .fix("mend what CMake names; `cmake-defines` sets the project's options")
        })
    }

    /// A target of this generator that compiles nothing.
    fn idle_target(&self) -> &'static str {
        match self.program.generator.as_deref() {
            Some(name) if name.contains("Ninja") => "build.ninja",
            Some(name) if name.contains("Makefiles") => "cmake_check_build_system",
            None if !self.target.is_msvc() => "cmake_check_build_system",
            _ => "ZERO_CHECK",
        }
    }
}

/// The `cmake` crate reports a failure by panicking, after CMake has printed why.
fn without_panic(work: impl FnOnce()) -> Result<(), ()> {
    thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !EXPECTED.get() {
                return usual(info);
            }
            let message = info.payload().downcast_ref::<String>().map_or("", String::as_str);
            eprintln!("{}", message.split("\n\n").next().unwrap_or_default().trim());
        }));
    });
    EXPECTED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    EXPECTED.set(false);
    result.map_err(drop)
}
