//! `cargo xtask test`

use crate::setup::Workspace;
use anyhow::Result;
use xshell::cmd;

pub fn run(workspace: &Workspace, filters: &[&str]) -> Result<()> {
    let sh = &workspace.sh;
    workspace.use_tested_toolkit()?;
    cmd!(sh, "cargo test --features cli -- {filters...}").run()?;
    if !filters.is_empty() {
        return Ok(());
    }
    // These need nvcc. One architecture keeps them quick, and the corpus has all its kernels on this one.
    sh.set_var("CUDAGEN_ARCH", "90");
    for project in ["tests/gpu", "examples"].map(|folder| workspace.root.join(folder)) {
        workspace.cargo_in(&project)?.args(["clippy", "--all-targets", "--", "-D", "warnings"]).run()?;
    }
    workspace.cargo_in(&workspace.root.join("examples"))?.arg("build").run()?;
    workspace.cargo_in(&workspace.root.join("tests/gpu"))?.args(["test", "--lib"]).run()?;
    Ok(())
}
