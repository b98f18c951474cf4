//! `cargo xtask test`

use crate::setup::{Workspace, install_system_packages};
use crate::toolkits;
use anyhow::{Result, anyhow, ensure};
use std::process::Command;
use xshell::cmd;

const CMAKES: &[&str] = &["cmake==3.18.4.post1", "cmake"];
/// Tests give them Make and Ninja in turn, so each runs with both. As above, the oldest is first and the newest last.
const SLOW_CMAKES: &[&str] =
    &["cmake==3.18.4.post1", "cmake==3.25.2", "cmake==3.25.2", "cmake==3.18.4.post1", "cmake", "cmake"];
/// They know more GPUs than the tested toolkit's, and are the measure of `occupancy`.
const NEWEST_HEADERS: &[&str] =
    &["nvidia-cuda-cccl==13.3.5.0.6", "nvidia-cuda-crt==13.5.37", "nvidia-cuda-runtime==13.5.76"];
const CROSS_COMPILER: (&str, &str) = ("g++-aarch64-linux-gnu", "command -v aarch64-linux-gnu-g++");

pub fn run(workspace: &Workspace, words: &[&str]) -> Result<()> {
    let sh = &workspace.sh;
    let slow = words.contains(&"--slow");
    let all_toolkits = words.contains(&"--all-toolkits");
    let names: Vec<_> = words.iter().copied().filter(|word| !["--slow", "--all-toolkits"].contains(word)).collect();
    let names = &names[..];
    workspace.use_tested_toolkit()?;
    provide_tools(workspace, slow)?;
    // Tests often wait for Cargo's lock on the target folder that they share.
    if sh.var_os("RUST_TEST_THREADS").is_none() {
        sh.set_var("RUST_TEST_THREADS", (std::thread::available_parallelism()?.get() + 2).to_string());
    }
    if slow || all_toolkits {
        sh.set_var("TILE_TOOLKIT", workspace.newest_toolkit()?);
    }
    if all_toolkits {
        return toolkits::test_all(workspace, names);
    }
    let ignored = slow.then_some("--include-ignored");
    let tests = cmd!(sh, "cargo test --workspace --features remote --no-fail-fast -- {ignored...} {names...}");
    if !names.is_empty() {
        return Ok(tests.run()?);
    }

    let mut gpu_checks = check_gpu_crate(workspace)?;
    let beside = std::thread::spawn(move || gpu_checks.output());
    let outcome = tests.run().map_err(Into::into).and_then(|()| toolkits::test_cuda_12(workspace));
    let outcome = outcome.and_then(|()| build_examples(workspace));
    let output = beside.join().map_err(|_| anyhow!("the checks of tests/gpu broke off"))??;
    print!("\n== tests/gpu\n{}{}", String::from_utf8_lossy(&output.stderr), String::from_utf8_lossy(&output.stdout));
    outcome?;
    ensure!(output.status.success(), "the checks of tests/gpu failed");
    Ok(())
}

/// Installs what the tests use, and names it in variables.
fn provide_tools(workspace: &Workspace, slow: bool) -> Result<()> {
    let sh = &workspace.sh;
    let cmakes = if slow { SLOW_CMAKES } else { CMAKES };
    let cmakes = cmakes.iter().map(|package| Ok(workspace.python_tools(&[package])?.join("cmake/data/bin/cmake")));
    sh.set_var("TEST_CMAKES", std::env::join_paths(cmakes.collect::<Result<Vec<_>>>()?)?);
    sh.set_var("NEWEST_HEADERS", workspace.python_tools(NEWEST_HEADERS)?.join("nvidia/cu13/include"));
    sh.set_var("CLANGD", workspace.python_tools(&["clangd==22.1.1"])?.join("clangd/data/bin/clangd"));
    sh.set_var("TEST_BUILDBOX", workspace.buildbox()?);
    sh.set_var("TEST_NGINX", workspace.nginx()?);
    if slow {
        sh.set_var("TEST_MINIO", workspace.minio()?);
        sh.set_var("TEST_BUILDGRID", workspace.buildgrid()?);
        sh.set_var("TEST_BUILDBOX_WORKERS", workspace.buildbox_workers()?);
        install_system_packages(sh, &[CROSS_COMPILER, ("chromium", "command -v chromium")])?;
        install_system_packages(sh, &[("qemu-user", "command -v qemu-aarch64")])?;
        // Unpinned, the solver pairs a new compiler with an old library.
        let rust = workspace.conda_tools(&["rust=1.88.0", "rust-std-aarch64-unknown-linux-gnu=1.88.0"])?;
        sh.set_var("RUSTC_FOR_AARCH64", rust.join("bin/rustc"));
        sh.set_var("WHISPER_DIR", workspace.crate_source("whisper-rs-sys")?);
        sh.set_var("CONDA_TOOLKIT", toolkits::conda(workspace, "12.6")?);
        sh.set_var("SCCACHE_TOOLS", workspace.conda_tools(&["sccache", "redis-server"])?);
    }
    Ok(())
}

/// At the lowest priority and with a target folder of its own, it takes the time that the tests leave idle.
fn check_gpu_crate(workspace: &Workspace) -> Result<Command> {
    let line = "cargo clippy --all-targets -- -D warnings && cargo test --lib";
    let command = workspace.run_in(&workspace.root.join("tests/gpu"))?.args(["nice", "-n", "19", "sh", "-c", line]);
    // The corpus has all its kernels on this architecture.
    Ok(command.env("CUDAGEN_ARCH", "90").env("CARGO_TARGET_DIR", workspace.target.join("gpu-checks")).into())
}

fn build_examples(workspace: &Workspace) -> Result<()> {
    for words in ["clippy --all-targets -- -D warnings", "build"] {
        workspace.cargo_in(&workspace.root.join("examples"))?.args(words.split(' ')).env("CUDAGEN_ARCH", "90").run()?;
    }
    Ok(())
}
