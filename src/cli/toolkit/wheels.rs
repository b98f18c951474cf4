//! Downloads Python packages with the user's own installer, so that their mirrors and proxies apply.

use crate::cli::say;
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::process;
use std::path::Path;

const LICENCE: &str = "https://docs.nvidia.com/cuda/eula/";

/// Downloads wheels for this machine, or for Linux on `cpu`.
pub(super) fn download(env: &Environment, folder: &Path, packages: &[String], cpu: Option<&str>) -> Result<()> {
    let mut command = installer(env)?;
    command.args(["--only-binary", ":all:", "--target"]).arg(folder).args(packages);
    match cpu {
        Some(cpu) if cudagen_base::files::program_name(command.get_program().as_ref()) == "uv" => {
            command.arg(format!("--python-platform={cpu}-manylinux_2_28"))
        }
        // pip takes each name literally.
        Some(cpu) => command.args(
            ["2014", "_2_17", "_2_25", "_2_27", "_2_28"].map(|glibc| format!("--platform=manylinux{glibc}_{cpu}")),
        ),
        None => &mut command,
    };
    say(format_args!("downloading {}; its use is governed by NVIDIA's licence: {LICENCE}", packages[0]));
    // The installer shows its own progress.
    let status = command.stdout(std::io::stderr()).status();
    if status.as_ref().is_ok_and(|status| status.success()) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::Tool, "the download failed, and nothing was installed")
        .detail(status.map_or_else(|error| error.to_string(), |_| format!("command: {}", process::display(&command))))
        .fix("see the installer's words above; check the version, and that pip can reach its index"))
}

fn installer(env: &Environment) -> Result<std::process::Command> {
    let pip = ["-m", "pip", "install", "--disable-pip-version-check", "--no-warn-conflicts", "--no-compile"];
    let candidates =
        [("uv", &["pip", "install"][..]), ("python3", &pip), ("python", &pip), ("pip3", &pip[2..]), ("pip", &pip[2..])];
    for (program, arguments) in candidates {
        let Some(path) = env.which(program) else { continue };
        let mut command = env.command(&path);
        // The folder is ours, so the user's rules for their Python environments are beside the point.
        command
            .args(arguments)
            .env("PIP_ROOT_USER_ACTION", "ignore")
            .env("PIP_USER", "0")
            .env("PIP_REQUIRE_VIRTUALENV", "0");
        if process::capture(env.command(&path).args(arguments).arg("--help"))
            .is_ok_and(|finished| finished.status.success())
        {
            return Ok(command);
        }
    }
    Err(Error::new(ErrorKind::Tool, "found neither pip nor uv to download the toolkit with")
        .list("tried", ["uv", "python3 -m pip", "python -m pip", "pip3", "pip"])
        .fix("install one (Debian, Ubuntu: `apt install python3-pip`; Windows: `winget install astral-sh.uv`)"))
}
