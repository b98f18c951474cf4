//! Asks CMake for the variables of a configure preset.
//!
//! They become the user's own. If CMake were given the preset, cudagen's defaults on the command line would beat them.

use super::Program;
use super::defines::without_type;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::{files, process};
use cudagen_config::CmakeProject;
use cudagen_config::toolchain::Version;
use std::path::Path;

const FIRST_WITH_PRESETS: Version = Version::new(3, 19);
const VARIABLES: &str = "Preset CMake variables:";
const ENVIRONMENT: &str = "Preset environment variables:";

/// Whether a preset may have read this file. They include each other under any name.
pub(crate) fn may_read(settings: &CmakeProject, file: &Path) -> bool {
    settings.preset.is_some() && file.extension().is_some_and(|ending| ending == "json")
}

/// The settings with the preset's variables beneath their own.
pub(crate) fn apply(env: &Environment, program: &Program, source: &Path, given: &CmakeProject) -> Result<CmakeProject> {
    let mut settings = given.clone();
    let Some(preset) = &given.preset else { return Ok(settings) };
    if program.version < FIRST_WITH_PRESETS {
        return Err(Error::new(ErrorKind::Tool, format!("CMake {} has no presets", program.version))
            .fix(format!("install CMake {FIRST_WITH_PRESETS} or later, or put the variables in `cmake-defines`")));
    }
    for file in files::children(source).iter().filter(|file| may_read(given, file)) {
        for rest in files::read_text(file).unwrap_or_default().split("env{").skip(1) {
            env.get(rest.split('}').next().unwrap_or_default());
        }
    }
    let mut command = env.command(&program.path);
    command.arg("-S").arg(source).args([&format!("--preset={preset}"), "-N", "--log-level=VERBOSE"]);
    let shown = process::succeed(&mut command, &format!("CMake cannot use the preset `{preset}`"));
    let shown = shown.map_err(|error| error.fix("name a configure preset that `cmake --list-presets` shows"))?.stdout;
    let (variables, environment) = shown.split_once(ENVIRONMENT).unwrap_or((&shown, ""));
    if let Some((name, value)) = pairs(environment).find(|(name, value)| env.get(name).unwrap_or_default() != *value) {
        let summary = format!("the preset `{preset}` sets the environment variable {name}, which this build lacks");
        return Err(Error::new(ErrorKind::Config, summary)
            .fix(format!("set it to `{value}`, as in the table `[env]` of .cargo/config.toml")));
    }
    for (name, value) in pairs(variables.split_once(VARIABLES).unwrap_or_default().1) {
        if given.defines.keys().all(|own| without_type(own) != without_type(name)) {
            settings.defines.insert(name.to_owned(), value.to_owned());
        }
    }
    Ok(settings)
}

/// The entries of a list in which each is as in `  NAME:TYPE="value"`, and a value may have several lines.
fn pairs(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let end = list.rfind('"').unwrap_or(0);
    list[..end].split("\"\n  ").filter_map(|entry| entry.trim_start().split_once("=\""))
}
