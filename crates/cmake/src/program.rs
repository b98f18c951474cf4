//! Finds the CMake program, and chooses its generator.

use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::process;
use cudagen_config::toolchain::{Target, Toolkit, Version};
use std::path::PathBuf;

/// The first release with `CMAKE_CUDA_ARCHITECTURES`.
const OLDEST: Version = Version::new(3, 18);

#[derive(Hash)]
pub struct Program {
    pub path: PathBuf,
    pub version: Version,
    /// `None` leaves the choice to the `cmake` crate.
    pub generator: Option<String>,
}

impl Program {
    pub fn find(env: &Environment, target: &Target, generator: Option<&str>) -> Result<Self> {
        let fix = format!(
            "install CMake {OLDEST} or later (`apt install cmake`, `winget install Kitware.CMake` or `pip install cmake`), or name one in CMAKE"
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

    /// The default generator on Windows needs files that only NVIDIA's installer brings.
    pub(crate) fn refuse_visual_studio_without_cuda(&self, toolkit: &Toolkit) -> Result<()> {
        if !cfg!(windows)
            || self.generator.is_some()
            || toolkit.root().join("extras/visual_studio_integration").is_dir()
        {
            return Ok(());
        }
        let summary = format!("Ninja was not found, and Visual Studio cannot build with {}", toolkit.root().display());
        Err(Error::new(ErrorKind::Tool, summary).fix("run `winget install Ninja-build.Ninja` or `pip install ninja`"))
    }
}
