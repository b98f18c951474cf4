//! `cargo xtask test`

use crate::setup::{Workspace, install_system_packages};
use crate::toolkits;
use anyhow::Result;
use xshell::cmd;

const CMAKES: &[&str] = &["cmake==3.18.4.post1", "cmake"];
/// Tests give them Make and Ninja in turn, so each that is named twice runs with both.
const SLOW_CMAKES: &[&str] =
    &["cmake==3.18.4.post1", "cmake==3.25.2", "cmake==3.25.2", "cmake", "cmake", "cmake==3.18.4.post1"];
/// They know more GPUs than the tested toolkit's, and are the measure of `occupancy`.
const NEWEST_HEADERS: &[&str] =
    &["nvidia-cuda-cccl==13.3.5.0.6", "nvidia-cuda-crt==13.5.37", "nvidia-cuda-runtime==13.5.76"];
const CROSS_COMPILER: (&str, &str) = ("g++-aarch64-linux-gnu", "command -v aarch64-linux-gnu-g++");

pub fn run(workspace: &Workspace, filters: &[&str]) -> Result<()> {
    let sh = &workspace.sh;
    workspace.use_tested_toolkit()?;
    // Tests often wait for Cargo's lock on the target folder that they share.
    if sh.var_os("RUST_TEST_THREADS").is_none() {
        sh.set_var("RUST_TEST_THREADS", (std::thread::available_parallelism()?.get() + 2).to_string());
    }
    let slow = filters.contains(&"--slow");
    let cmakes = if slow { SLOW_CMAKES } else { CMAKES };
    let cmakes = cmakes.iter().map(|package| Ok(workspace.python_tools(&[package])?.join("cmake/data/bin/cmake")));
    sh.set_var("TEST_CMAKES", std::env::join_paths(cmakes.collect::<Result<Vec<_>>>()?)?);
    sh.set_var("NEWEST_HEADERS", workspace.python_tools(NEWEST_HEADERS)?.join("nvidia/cu13/include"));
    sh.set_var("CLANGD", workspace.python_tools(&["clangd==22.1.1"])?.join("clangd/data/bin/clangd"));
    install_system_packages(sh, &[CROSS_COMPILER])?;
    if slow {
        install_system_packages(sh, &[("chromium", "command -v chromium")])?;
        sh.set_var("WHISPER_DIR", workspace.crate_source("whisper-rs-sys")?);
        sh.set_var("CONDA_TOOLKIT", toolkits::conda(workspace, "12.6")?);
        sh.set_var("SCCACHE_TOOLS", workspace.conda_tools(&["sccache", "redis-server"])?);
    }
    let names: Vec<_> = filters.iter().copied().filter(|word| !["--slow", "--all-toolkits"].contains(word)).collect();
    let names = &names[..];
    if filters.contains(&"--all-toolkits") {
        return toolkits::test_all(workspace, names);
    }
    let ignored = slow.then_some("--include-ignored");
    cmd!(sh, "cargo test --features cli --no-fail-fast -- {ignored...} {names...}").run()?;
    if !names.is_empty() {
        return Ok(());
    }
    toolkits::test_cuda_12(workspace)?;
    // These need nvcc. One architecture keeps them quick, and the corpus has all its kernels on this one.
    sh.set_var("CUDAGEN_ARCH", "90");
    for project in ["tests/gpu", "examples"].map(|folder| workspace.root.join(folder)) {
        workspace.cargo_in(&project)?.args(["clippy", "--all-targets", "--", "-D", "warnings"]).run()?;
    }
    workspace.cargo_in(&workspace.root.join("examples"))?.arg("build").run()?;
    workspace.cargo_in(&workspace.root.join("tests/gpu"))?.args(["test", "--lib"]).run()?;
    Ok(())
}
