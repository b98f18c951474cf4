//! Configures a project through the `cmake` crate.

use super::architectures::FORCE_ADVICE;
use super::launching::Launching;
use super::toolchain::ToolchainSetup;
use super::{Program, Project, text};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::process::shell_word;
use crate::base::text::join;
use crate::config::Cudart;
use crate::config::flags::Opt;
use crate::exec::Tool;
use crate::plan::ambient;
use crate::plan::quoting::{for_host_compiler, for_preprocessor};
use crate::toolchain::Target;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::CommandEnvs;
use std::sync::Once;

const PROBE: &str = include_str!("../../templates/cmake-module/probe.cmake");
const FORCE_ARCH: &str = include_str!("../../templates/cmake-module/force-arch.cmake");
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
/// The variables that the `cmake` crate or cudagen sets in a way that depends on whether the user has.
#[rustfmt::skip]
const LOOKED_UP: &[&str] = &[
    "CMAKE_BUILD_TYPE", "CMAKE_TOOLCHAIN_FILE", "CMAKE_SYSTEM_NAME", "CMAKE_INSTALL_PREFIX", "CMAKE_GENERATOR_TOOLSET",
    "CMAKE_PROJECT_INCLUDE", "CMAKE_PROJECT_INCLUDE_BEFORE", "CMAKE_C_COMPILER", "CMAKE_CXX_COMPILER",
    "CMAKE_ASM_COMPILER", "CMAKE_C_FLAGS", "CMAKE_CXX_FLAGS", "CMAKE_ASM_FLAGS",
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
    /// No build tool would replace the objects that another strategy left.
    launching: &'a Launching,
    toolchain: ToolchainSetup,
    defines: BTreeMap<String, String>,
    /// The files that CMake is given to read, each with its text.
    files: Vec<(PathBuf, String)>,
    /// The same for a file that must be executable.
    script: Option<(PathBuf, String)>,
    /// Visual Studio's `-T` option.
    toolset: Option<String>,
    /// The languages whose first flags CMake is left to put together.
    initial_flags: Vec<InitialFlags>,
    variables: Vec<Option<String>>,
    /// Where CMake is to write a trace of the commands that it runs.
    trace: Option<&'a Path>,
}

/// CMake makes a language's flags of a variable and of the toolchain file's, unless they are set on its command line.
#[derive(Hash)]
struct InitialFlags {
    /// CMake's name for the language.
    language: &'static str,
    /// What the variable is to hold.
    value: String,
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
        let find_cuda = self.find_cuda(&setup, &ours);
        let defaults = setup.variables.iter().cloned().chain(find_cuda.variables).chain(self.default_defines());
        let mut defines: BTreeMap<_, _> = defaults.map(|(name, value)| (name.to_owned(), value)).collect();
        for (name, value) in &self.settings.defines {
            let bare = without_type(name);
            let name = if defines.contains_key(bare) || LOOKED_UP.contains(&bare) { bare } else { name };
            defines.insert(name.to_owned(), value.clone());
        }

        let targets = join(self.settings.targets.iter().map(|name| text::argument(name)), " ");
        let queries = self.build_dir().join(".cmake/api/v1/query");
        let mut files = vec![
            (ours.join("settings.cmake"), format!("set(CUDAGEN_TARGETS {targets})\n{}", self.compile_options())),
            hook(&mut defines, "CMAKE_PROJECT_INCLUDE", ours.join("probe.cmake"), PROBE),
            (ours.join("probe.cpp"), "int main() {}\n".into()),
            (queries.join("codemodel-v2"), String::new()),
            (queries.join("cmakeFiles-v1"), String::new()),
        ];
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
            folder: &self.folder,
            build_type: self.build_type(),
            launching: &self.launching,
            toolchain: setup,
            defines,
            files,
            script: find_cuda.script,
            toolset,
            initial_flags: self.initial_flags(),
            variables: VARIABLES.iter().map(|name| self.variable(name)).collect(),
            trace: self.settings.trace.as_deref(),
        }
    }

    fn force_arch(&self, setup: &ToolchainSetup) -> String {
        let first = setup.variables.iter().find(|(name, _)| *name == "CMAKE_CUDA_ARCHITECTURES");
        let set = |name, list: &str| format!("set_property(GLOBAL PROPERTY {name} {})\n", text::argument(list));
        set("CUDAGEN_ARCHITECTURES", &self.architectures.cmake())
            + &set("CUDAGEN_FIRST_ARCHITECTURES", first.map_or("", |(_, list)| list))
            + FORCE_ARCH
    }

    fn variable(&self, name: &str) -> Option<String> {
        self.nvcc.toolchain.target.variable(self.nvcc.executor.env, name)
    }

    pub(super) fn build_type(&self) -> &str {
        self.users_define("CMAKE_BUILD_TYPE").unwrap_or("Release")
    }

    fn users_define(&self, wanted: &str) -> Option<&str> {
        self.settings.defines.iter().rfind(|(name, _)| without_type(name) == wanted).map(|(_, value)| value.as_str())
    }

    fn has_toolchain_file(&self) -> bool {
        self.users_define("CMAKE_TOOLCHAIN_FILE").is_some() || self.variable("CMAKE_TOOLCHAIN_FILE").is_some()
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
        if !self.nvcc.toolchain.target.is_msvc() && !self.has_toolchain_file() {
            defines.push(("CMAKE_CXX_COMPILER", text::path(self.nvcc.host.path())));
        }
        defines.extend(self.certificate_defines());
        defines
    }

    /// The `cmake` crate's own flags would replace the toolchain file's, and their `-w` misleads a project's checks.
    fn initial_flags(&self) -> Vec<InitialFlags> {
        let target = &self.nvcc.toolchain.target;
        if target.is_msvc() && !self.has_toolchain_file() {
            return Vec::new();
        }
        let c_runtime = target.is_msvc().then(|| self.profile.object_flag(target).to_owned());
        let flags = |given: &[String]| join(c_runtime.iter().chain([&self.ambient_flags(given)]), " ");
        let mut all = vec![
            InitialFlags { language: "C", value: flags(&self.profile.c_flags) },
            InitialFlags { language: "CXX", value: flags(&self.profile.cxx_flags) },
            InitialFlags { language: "ASM", value: self.variable("ASMFLAGS").unwrap_or_default() },
        ];
        all.retain(|flags| self.users_define(&format!("CMAKE_{}_FLAGS", flags.language)).is_none());
        all
    }

    /// What counts of `CFLAGS` or `CXXFLAGS`, as a command line.
    fn ambient_flags(&self, given: &[String]) -> String {
        let flags = ambient::accepted(given, self.common);
        // These flags come before the module's options, whose folders must still be searched first.
        let own = self.common.include.iter().filter(|_| flags.has(Opt::IncludePath));
        let own = own.map(|folder| format!("-I{}", self.nvcc.root().join(folder).display()));
        join(own.chain(flags.arguments().map(str::to_owned)).map(|word| shell_word(&word)), " ")
    }

    /// The module's flags for the host compiler.
    fn options_for_host(&self) -> Vec<String> {
        // A project may turn on link-time optimisation itself, whose objects rustc's linker cannot read.
        // The compilers of NVIDIA's HPC SDK refuse flags that they do not know.
        let is_hpc_sdk = ["nvc", "pgc"].iter().any(|start| files::name(self.nvcc.host.path()).starts_with(start));
        let against_lto = match self.common.host_flags.iter().any(|flag| ambient::asks_for_lto(flag)) {
            _ if is_hpc_sdk || self.nvcc.toolchain.target.is_msvc() => None,
            true => Some("-ffat-lto-objects".to_owned()),
            false => Some("-fno-lto".to_owned()),
        };
        against_lto.into_iter().chain(self.common.host_flags.clone()).collect()
    }

    /// The module's own include folders, macros and flags, as nvcc takes them.
    pub(super) fn options_for_nvcc(&self) -> Vec<String> {
        let mut options = for_preprocessor(self.common.preprocessor_options(self.nvcc.root()));
        options.extend(self.options_for_host().iter().map(|flag| for_host_compiler(flag)));
        options.extend_from_slice(&self.nvcc.toolchain.toolkit.arguments);
        options.extend(self.common.flags.arguments().chain(self.profile.device_debug).map(str::to_owned));
        options
    }

    /// CMake code that gives the module's own include folders, macros and flags to every target of the project.
    fn compile_options(&self) -> String {
        let for_host = [self.common.preprocessor_options(self.nvcc.root()), self.options_for_host()].concat();
        let lists = [("CUDA", self.options_for_nvcc()), ("C,CXX", for_host)];
        let lists = lists.iter().filter(|(_, arguments)| !arguments.is_empty());
        lists
            .map(|(languages, arguments)| format!("add_compile_options({})\n", text::options_for(languages, arguments)))
            .collect()
    }
}

/// A variable's name may carry its type, as in `NAME:FILEPATH`.
fn without_type(name: &str) -> &str {
    name.split_once(':').map_or(name, |(bare, _)| bare)
}

/// Points a variable at a file of ours, which includes the user's own file in turn. Returns the file with its text.
fn hook(defines: &mut BTreeMap<String, String>, variable: &str, path: PathBuf, code: &str) -> (PathBuf, String) {
    let users_own = defines.insert(variable.into(), text::path(&path));
    (path, users_own.map(|file| format!("include({})\n", text::argument(&file))).unwrap_or_default() + code)
}

/// Visual Studio ignores `CMAKE_CUDA_COMPILER`, and takes the toolkit from the toolset. `given` is the user's own.
fn with_toolkit(given: Option<&str>, toolkit: &Path) -> String {
    let toolset = given.unwrap_or("host=x64");
    if toolset.split(',').any(|part| part.starts_with("cuda=")) {
        return toolset.to_owned();
    }
    format!("{toolset},cuda={}", text::path(toolkit))
}

impl Configuration<'_> {
    /// `environment` holds the variables to set or to remove that change nothing in the result.
    pub fn run(&self, environment: CommandEnvs) -> Result<()> {
        self.toolchain.write_files()?;
        for (path, text) in &self.files {
            files::write(path, text)?;
        }
        if let Some((path, text)) = &self.script {
            files::write(path, text)?;
            #[cfg(unix)]
            std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
                .map_err(|error| files::failed("set the permissions of", path, error))?;
        }
        let mut config = ::cmake::Config::new(self.source);
        config.out_dir(self.folder).target(&self.target.triple).host(&self.target.host).profile(self.build_type);
        for (name, value) in &self.defines {
            config.define(name, value);
        }
        // In some versions these would beat the variables above, which have taken them into account already.
        config.configure_arg("--no-warn-unused-cli").env("CUDAHOSTCXX", "").env("CUDAARCHS", "");
        for InitialFlags { language, value } in &self.initial_flags {
            config.configure_arg(format!("-UCMAKE_{language}_FLAGS")).env(format!("{language}FLAGS"), value);
        }
        // The crate cannot remove a variable, and it prints those that it sets, with a proxy's password. So a script
        // makes those changes before CMake reads the project.
        let mut code = String::new();
        for (name, value) in environment {
            match value.map(OsStr::to_string_lossy) {
                None => code += &format!("unset(ENV{{{}}})\n", name.display()),
                Some(value) if value.contains('@') => {
                    code += &format!("set(ENV{{{}}} {})\n", name.display(), text::argument(&value));
                }
                Some(value) => _ = config.env(name, &*value),
            }
        }
        let private = files::temporary_dir(self.folder)?;
        let script = private.path().join("environment.cmake");
        files::write(&script, code)?;
        config.configure_arg("-C").configure_arg(script);
        if let Some(path) = self.trace {
            config.configure_arg("--trace-expand").configure_arg("--trace-format=json-v1");
            config.configure_arg(format!("--trace-redirect={}", path.display()));
        }
        if let Some(generator) = &self.program.generator {
            config.generator(generator);
        }
        if let Some(toolset) = &self.toolset {
            config.generator_toolset(toolset);
        }
        // The crate always builds something, but what is really wanted is known only from CMake's answer.
        config.build_target(self.idle_target());
        without_panic(|| drop(config.build())).map_err(|()| {
            let summary =
                format!("CMake could not configure {}; its command and its own words are above", self.source.display());
            Error::new(ErrorKind::Cmake, summary)
                .fix(format!("mend what CMake names; `cmake-defines` sets the project's options, and {FORCE_ADVICE}"))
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
