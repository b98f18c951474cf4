//! Runs CMake's configure step, through the `cmake` crate.

use super::architectures::FORCE_ADVICE;
use super::configuration::Configuration;
use super::options::InitialFlags;
use super::reply::{self, Description};
use super::{Project, cache_file, text};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::nearest;
use cudagen_base::{files, script_lock};
use std::cell::Cell;
use std::ffi::OsStr;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::process::{Command, CommandEnvs};
use std::sync::Once;

impl Project<'_> {
    /// The configuration's files must have been written. `trace` is where CMake is to list the commands that it runs.
    pub(crate) fn run_cmake(&self, configuration: &Configuration, trace: Option<&Path>) -> Result<()> {
        // The `cmake` crate makes its own command, so this one only gathers the variables.
        let mut variables = Command::new("");
        self.apply_network_settings(&mut variables);
        let run = || script_lock::uninterrupted(|| configuration.run(variables.get_envs(), trace));
        self.with_room(|| run().map_err(|error| self.with_offline_advice(error)))
    }

    /// What CMake says about the targets that the user named, all of which must be libraries of the project.
    pub(crate) fn read_description(&self) -> Result<Description> {
        let found = files::read_text(&self.build_dir().join("cudagen-found.txt"))?;
        let libraries = found.lines().filter_map(|line| match line.split(' ').collect::<Vec<_>>()[..] {
            [name, ty, real_name] if ty.ends_with("_LIBRARY") => Some((name, real_name)),
            _ => None,
        });
        let (names, real_names): (Vec<_>, Vec<_>) = libraries.unzip();
        let description = reply::read(&self.source, &self.build_dir(), self.build_type(), &real_names)?;
        let unknown = self.settings.targets.iter().find(|name| !names.contains(&name.as_str()));
        let error = match unknown {
            Some(name) => {
                let guess = nearest(name, description.libraries.iter().map(String::as_str));
                Error::new(ErrorKind::Config, format!("the CMake project has no library target `{name}`")).fix(
                    guess.map_or("name one of those, or turn on the option that adds it".into(), |guess| {
                        format!("did you mean `{guess}`?")
                    }),
                )
            }
            None if self.settings.targets.is_empty() => {
                Error::new(ErrorKind::Config, "no CMake target is named").fix("list those to link in `targets`")
            }
            None => return Ok(description),
        };
        Err(error.list("its libraries are", &description.libraries))
    }

    /// Has the next run of CMake forget its options and its compilers.
    pub(crate) fn remove_cache_file(&self) {
        let _ = std::fs::remove_file(self.build_dir().join(cache_file::NAME));
    }
}

impl Configuration<'_> {
    /// `environment` holds the variables to set or to remove that change nothing in the result.
    fn run(&self, environment: CommandEnvs, trace: Option<&Path>) -> Result<()> {
        let mut config = cmake::Config::new(self.source);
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
        if let Some(path) = trace {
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
