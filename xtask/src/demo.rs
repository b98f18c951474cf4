//! `cargo xtask demo`

use crate::setup::Workspace;
use anyhow::{Context, Result};
use xshell::cmd;

pub fn run(workspace: &Workspace) -> Result<()> {
    let Workspace { sh, command, .. } = workspace;
    if workspace.machine().is_err() {
        cmd!(sh, "{command} toolkit install").run()?;
    }
    let project = workspace.scaffold("demo", "kernel")?;
    workspace.cargo_in(&project)?.arg("build").run()?;

    let program = workspace.projects_target().join("debug/demo");
    println!("\n{} holds:", program.display());
    let machine = workspace.machine()?;
    let cuobjdump = workspace.nvcc()?.with_file_name("cuobjdump");
    if cuobjdump.exists() {
        // cuobjdump reads only the sections that nvcc makes, and a module's image is ordinary Rust data.
        let (bytes, image) = (sh.read_binary_file(&program)?, project.join("embedded.fatbin"));
        sh.write_file(&image, embedded_fatbin(&bytes).context("the program holds no fatbin")?)?;
        cmd!(sh, "{cuobjdump} --list-elf --list-ptx {image}").quiet().run()?;
    } else {
        println!("machine code for {} and PTX for {}", machine["machine_code"], machine["ptx"]);
    }

    if machine["gpus"].as_array().is_some_and(|gpus| !gpus.is_empty()) {
        cmd!(sh, "{program}").run()?;
    } else {
        println!("\nThis machine has no GPU. Copy that one file to a machine that has, and run it there.");
    }
    println!("The project is in {}.", project.display());
    Ok(())
}

fn embedded_fatbin(program: &[u8]) -> Option<&[u8]> {
    // The magic number, version 1 and the header's 16 bytes. The length of the rest follows.
    const START: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
    let image = &program[program.windows(START.len()).position(|bytes| bytes == START)?..];
    let length = u64::from_le_bytes(image.get(8..16)?.try_into().ok()?);
    image.get(..usize::try_from(length).ok()?.checked_add(16)?)
}
