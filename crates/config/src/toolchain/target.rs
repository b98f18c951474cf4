//! The platform that is being built for.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use std::process::Command;

/// The triple of the machine that cudagen runs on.
pub const HOST_TRIPLE: &str = env!("CUDAGEN_HOST_TRIPLE");

#[derive(Clone, Debug, Hash)]
pub struct Target {
    pub triple: String,
    pub host: String,
}

impl Target {
    pub fn detect(env: &Environment) -> Self {
        // `TARGET` and `HOST` mean other things to makefiles and shells, so trust them only under Cargo.
        let from_cargo = |name| env.unwatched("CARGO_CFG_TARGET_ARCH").and(env.unwatched(name));
        let host = from_cargo("HOST").unwrap_or_else(|| HOST_TRIPLE.to_owned());
        Self { triple: from_cargo("TARGET").unwrap_or_else(|| host.clone()), host }
    }

    pub fn cpu(&self) -> &str {
        self.triple.split('-').next().unwrap_or_default()
    }

    /// Whether the result runs on another kind of machine than this one.
    pub fn is_cross(&self) -> bool {
        !self.host.starts_with(&format!("{}-", self.cpu())) || self.is_windows() != self.host.contains("windows")
    }

    pub fn is_windows(&self) -> bool {
        self.triple.contains("windows")
    }

    pub fn is_msvc(&self) -> bool {
        self.triple.ends_with("msvc")
    }

    /// The file name of a static library.
    pub fn archive_name(&self, library: &str) -> String {
        if self.is_msvc() { format!("{library}.lib") } else { format!("lib{library}.a") }
    }

    /// The names of a variable in the forms that the `cc` crate reads: `NAME_<triple>`, `TARGET_NAME`, `NAME`.
    pub fn variable_names(&self, name: &str) -> [String; 4] {
        let side = if self.triple == self.host { "HOST" } else { "TARGET" };
        let underscored = self.triple.replace(['-', '.'], "_");
        [format!("{name}_{}", self.triple), format!("{name}_{underscored}"), format!("{side}_{name}"), name.to_owned()]
    }

    /// The value of a variable under the first of its names that is set.
    pub fn variable(&self, env: &Environment, name: &str) -> Option<String> {
        self.variable_names(name).iter().find_map(|name| env.get(name))
    }

    /// The program that makes static libraries, with its first arguments.
    pub fn archiver(&self, env: &Environment) -> Result<Command> {
        // The `cc` crate reads this itself. Reading it here has Cargo watch it.
        self.variable(env, "AR");
        self.cc().try_get_archiver().map_err(|error| {
            let tools = if self.is_msvc() { "Visual Studio's \"Desktop development with C++\"" } else { "binutils" };
            Error::new(ErrorKind::Tool, format!("found no archiver for {}: {error}", self.triple))
                .fix(format!("install {tools}, or name one in AR"))
                .caused_by(error)
        })
    }

    /// A `cc` builder for this target that prints nothing and needs none of Cargo's variables.
    pub fn cc(&self) -> cc::Build {
        let mut build = cc::Build::new();
        build.target(&self.triple).host(&self.host).opt_level(0).debug(false);
        build.cargo_metadata(false).cargo_warnings(false).emit_rerun_if_env_changed(false);
        build
    }
}
