//! Finds CMake, and configures a project through the `cmake` crate.

use super::{Project, text, toolchain};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::join;
use crate::base::{files, process};
use crate::config::Cudart;
use crate::exec::store::Key;
use crate::pipeline::session::Session;
use crate::plan::flags::preprocessor_options;
use crate::plan::quoting::{for_host_compiler, for_preprocessor};
use crate::toolchain::{Target, Version};
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::sync::Once;

/// The first with `CMAKE_CUDA_ARCHITECTURES`.
const OLDEST: Version = Version::new(3, 18);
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

pub(crate) struct Tool {
    pub path: PathBuf,
    pub version: Version,
    /// `None` leaves the choice to the `cmake` crate.
    pub generator: Option<String>,
}

fn for_target(session: &Session, name: &str) -> Option<String> {
    session.machine.target.variable(session.env, name)
}

impl Tool {
    pub fn find(env: &Environment, target: &Target, generator: Option<&str>) -> Result<Self> {
        let fix = format!(
            "install CMake {OLDEST} or later (`apt install cmake`, or `pip install cmake`), or name one in CMAKE"
        );
        let name = target.variable(env, "CMAKE").unwrap_or_else(|| "cmake".into());
        let path =
            env.which(&name).ok_or_else(|| Error::new(ErrorKind::Tool, format!("`{name}` was not found")).fix(&fix))?;
        let banner = process::succeed(env.command(&path).arg("--version"), "CMake does not run")
            .map_err(|error| error.fix(&fix))?
            .stdout;
        let found = banner.split_once("version ").and_then(|(_, rest)| Version::parse(rest));
        let version = found.filter(|found| *found >= OLDEST).ok_or_else(|| {
            Error::new(
                ErrorKind::Tool,
                format!("{} is too old: {}", path.display(), banner.lines().next().unwrap_or_default()),
            )
            .fix(fix)
        })?;
        // Make takes Cargo's tokens as they come free, where Ninja must be given a fixed number.
        let usual =
            if cfg!(windows) { &[("ninja", "Ninja")][..] } else { &[("make", "Unix Makefiles"), ("ninja", "Ninja")] };
        let installed =
            || usual.iter().find(|(program, _)| env.which(program).is_some()).map(|(_, name)| name.to_string());
        Ok(Self {
            path,
            version,
            generator: target.variable(env, "CMAKE_GENERATOR").or(generator.map(str::to_owned)).or_else(installed),
        })
    }
}

impl Project<'_> {
    /// Everything that CMake's cache would keep an old value of.
    pub(super) fn settings_key(&self) -> Key {
        let Self { module, tool, nvcc, .. } = self;
        let variables = VARIABLES.iter().map(|name| for_target(nvcc.session, name).unwrap_or_default());
        let settings = format!(
            "{:?}{:?}{:?}{:?}{:?}",
            module.cmake_defines, module.cudart, module.std, tool.generator, self.source
        );
        let key = nvcc.key("cmake").with(files::stamp(&tool.path)).with(tool.version.to_string()).with_all(variables);
        key.with(settings).with(self.options()).with(self.architectures.cmake())
    }

    pub(super) fn build_type(&self) -> &str {
        self.module.cmake_defines.get("CMAKE_BUILD_TYPE").map_or("Release", String::as_str)
    }

    /// The module's own include folders, macros and flags, for every target of the project.
    fn options(&self) -> String {
        let (module, session) = (self.module, self.nvcc.session);
        let include = module.include.iter().map(|folder| session.root.join(folder)).collect();
        let preprocessor = preprocessor_options(&crate::config::Module { include, ..module.clone() });
        let mut for_nvcc = for_preprocessor(preprocessor.clone());
        for_nvcc.extend(module.host_flags.iter().map(|flag| for_host_compiler(flag)));
        for_nvcc.extend(session.machine.toolkit.arguments.iter().chain(&self.user_flags).cloned());
        for_nvcc.extend(session.profile.device_debug.map(str::to_owned));
        let lists = [("CUDA", for_nvcc), ("C,CXX", [preprocessor, module.host_flags.clone()].concat())];
        let lists = lists.iter().filter(|(_, words)| !words.is_empty());
        lists
            .map(|(languages, words)| format!("add_compile_options({})\n", text::options_for(languages, words)))
            .collect()
    }

    pub(super) fn configure(&self) -> Result<()> {
        let Self { module, nvcc, folder, .. } = self;
        let (machine, ours) = (&nvcc.session.machine, folder.join("cudagen"));
        let users_own = module
            .cmake_defines
            .get("CMAKE_PROJECT_INCLUDE")
            .map(|file| format!("include({})\n", text::argument(file)));
        let targets = join(module.targets.iter().map(|name| text::argument(name)), " ");
        files::write(&ours.join("settings.cmake"), format!("set(CUDAGEN_TARGETS {targets})\n{}", self.options()))?;
        files::write(&ours.join("probe.cmake"), users_own.unwrap_or_default() + PROBE)?;
        files::write(&ours.join("probe.cpp"), "int main() {}\n")?;
        for query in ["codemodel-v2", "cmakeFiles-v1"] {
            files::write(&self.build_dir().join(".cmake/api/v1/query").join(query), "")?;
        }

        let mut defines =
            toolchain::variables(&machine.toolkit, &nvcc.host, Some(self.architectures), self.tool.version, &ours)?;
        let runtime = match module.cudart {
            Cudart::Static => "Static",
            Cudart::Shared => "Shared",
            Cudart::None => "None",
        };
        defines
            .extend([("CMAKE_CUDA_RUNTIME_LIBRARY", runtime.into()), ("CMAKE_POSITION_INDEPENDENT_CODE", "ON".into())]);
        defines.push(("CMAKE_EXPORT_COMPILE_COMMANDS", "ON".into()));
        let toolchain_file = module.cmake_defines.contains_key("CMAKE_TOOLCHAIN_FILE")
            || for_target(nvcc.session, "CMAKE_TOOLCHAIN_FILE").is_some();
        defines.extend(
            (!toolchain_file && !machine.target.is_msvc())
                .then(|| ("CMAKE_CXX_COMPILER", text::path(nvcc.host.path()))),
        );
        if let Some(year) = module.std.as_deref().and_then(|std| std.strip_prefix("c++")) {
            defines.extend(["CMAKE_CUDA_STANDARD", "CMAKE_CXX_STANDARD"].map(|name| (name, year.to_owned())));
        }
        if !machine.target.is_msvc() {
            // Left to the crate, these would get `-w`, which changes what a project's own checks find.
            let given = |name| for_target(nvcc.session, name).unwrap_or_default();
            defines.extend([("CMAKE_C_FLAGS", given("CFLAGS")), ("CMAKE_CXX_FLAGS", given("CXXFLAGS"))]);
        }
        defines.retain(|(name, _)| !module.cmake_defines.contains_key(*name));

        let mut config = ::cmake::Config::new(&self.source);
        config.out_dir(folder).target(&machine.target.triple).host(&machine.target.host).profile(self.build_type());
        for (name, value) in module
            .cmake_defines
            .iter()
            .map(|(name, value)| (name.as_str(), value))
            .chain(defines.iter().map(|(name, value)| (*name, value)))
        {
            config.define(name, value);
        }
        config
            .define("CMAKE_PROJECT_INCLUDE", text::path(&ours.join("probe.cmake")))
            .configure_arg("--no-warn-unused-cli");
        // These would beat the variables above in some versions, and have been taken into account already.
        config.env("CUDAHOSTCXX", "").env("CUDAARCHS", "");
        self.tool.generator.iter().for_each(|generator| _ = config.generator(generator));

        let idle_target = match self.tool.generator.as_deref().unwrap_or("Unix Makefiles") {
            name if name.contains("Ninja") => "build.ninja",
            name if name.contains("Makefiles") && !(machine.target.is_msvc() && self.tool.generator.is_none()) => {
                "cmake_check_build_system"
            }
            _ => "ZERO_CHECK",
        };
        // The crate always builds something. What is really wanted is known only from CMake's answer.
        without_panic(|| drop(config.build_target(idle_target).build())).map_err(|()| {
            Error::new(
                ErrorKind::Cmake,
                format!("CMake could not configure {}; its command and its own words are above", self.source.display()),
            )
            .fix("mend what CMake names; `cmake-defines` sets the project's options")
        })
    }
}

/// The `cmake` crate reports a failure by panicking, after CMake has printed why.
fn without_panic(work: impl FnOnce()) -> Result<(), ()> {
    thread_local!(static EXPECTED: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| match EXPECTED.get() {
            true => eprintln!(
                "{}",
                info.payload().downcast_ref::<String>().map_or("", |words| words
                    .split("\n\n")
                    .next()
                    .unwrap_or_default()
                    .trim())
            ),
            false => usual(info),
        }));
    });
    EXPECTED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    EXPECTED.set(false);
    result.map_err(drop)
}
