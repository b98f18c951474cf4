//! `cargo xtask test --windows`: the integration tests with the Windows build, under Wine unless this is Windows.

mod cross;
mod wine;

pub use cross::{Cross, configure_cargo};
pub use wine::{Wine, on_drive};

use crate::setup::{TESTED_RELEASE, Workspace};
use anyhow::Result;
use xshell::cmd;

/// The smallest of the toolkit's libraries that has a DLL.
const LIBRARY: &str = "curand";

pub fn test(workspace: &Workspace, words: &[&str]) -> Result<()> {
    if cfg!(windows) {
        let sh = &workspace.sh;
        sh.set_var("CUDAGEN_TOOLKIT", workspace.private_toolkit(&[TESTED_RELEASE, "--with", LIBRARY])?);
        return Ok(cmd!(sh, "cargo test --features remote --test integration -- {words...}").run()?);
    }
    let wine = Wine::prepare(workspace)?;
    configure_cargo(workspace, &workspace.target.join("windows"))?;
    let tests = wine.cross.build_tests()?;
    Ok(wine.run(&tests).args(words).run()?)
}

/// Runs any program for Windows as the tests would.
pub fn run(workspace: &Workspace, words: &[&str]) -> Result<()> {
    let wine = Wine::prepare(workspace)?;
    let _here = workspace.sh.push_dir(std::env::current_dir()?);
    Ok(wine.run("cmd".as_ref()).arg("/c").args(words).run()?)
}
