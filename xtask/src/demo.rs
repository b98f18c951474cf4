//! `cargo xtask demo`

use crate::setup::Workspace;
use anyhow::Result;
use xshell::cmd;

pub fn run(workspace: &Workspace) -> Result<()> {
    let Workspace { sh, command, .. } = workspace;
    if workspace.machine().is_err() {
        cmd!(sh, "{command} toolkit install").run()?;
    }
    let project = workspace.scaffold("demo", "kernel")?;
    workspace.cargo_in(&project)?.arg("build").run()?;

    let program = workspace.projects_target().join("debug/demo");
    cmd!(sh, "{command} inspect {program}").run()?;

    let machine = workspace.machine()?;
    if machine["gpus"].as_array().is_some_and(|gpus| !gpus.is_empty()) {
        cmd!(sh, "{program}").run()?;
    } else {
        println!("\nThis machine has no GPU. Copy that one file to a machine that has, and run it there.");
    }
    println!("The project is in {}.", project.display());
    Ok(())
}
