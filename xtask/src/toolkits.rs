//! Runs the tests that compile against other toolkits than the usual one.

use crate::setup::Workspace;
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};
use xshell::cmd;

/// The tests whose outcome depends on what nvcc writes.
const COMPILING: &[&str] = &[
    "bindings::",
    "budgets::",
    "committed::",
    "compile::",
    "constants::",
    "crates::headers",
    "differential::no_sequence",
    "edits::",
    "inspect::the_figures",
    "inspect::packages",
    "objects::",
    "prebuilt::a_user_with",
    "selection::",
    "static_libraries::",
    "templates::",
    "cache::architectures",
    "cmake_driven::a_project_links",
];

/// The part of those that fits into CI's time.
const QUICK: &[&str] = &[
    "bindings::every_kind",
    "budgets::budgets_hold",
    "compile::a_fatbin",
    "compile::several",
    "edits::an_edit",
    "inspect::the_figures",
    "objects::each_change",
    "static_libraries::functions",
];

#[derive(Clone, Copy, Debug)]
enum Toolkit {
    Conda { release: &'static str, activated: bool },
    NewestWheel,
    Usual,
}

/// Its cuobjdump reads what 12.0 writes, which the newest no longer does.
const INSPECTING: &str = "12.6";

const ALL: &[Toolkit] = &[
    Toolkit::Conda { release: "12.0", activated: false },
    Toolkit::NewestWheel,
    Toolkit::Conda { release: "12.6", activated: true },
    Toolkit::Conda { release: "12.0", activated: true },
    Toolkit::Conda { release: "12.6", activated: false },
    Toolkit::Usual,
];

pub fn test_all(workspace: &Workspace, filters: &[&str]) -> Result<()> {
    test(workspace, ALL, if filters.is_empty() { COMPILING } else { filters })
}

/// The usual toolkit is a CUDA 13. An activated environment also brings a host compiler from outside `/usr`.
pub fn test_cuda_12(workspace: &Workspace) -> Result<()> {
    test(workspace, &[Toolkit::Conda { release: "12.6", activated: false }], QUICK)?;
    test(workspace, &[Toolkit::Conda { release: "12.6", activated: true }], &["objects::each_change"])
}

pub fn conda(workspace: &Workspace, release: &str) -> Result<PathBuf> {
    let version = format!("cuda-version={release}");
    let mut packages = vec![&version, "cuda-nvcc", "cuda-cudart-dev", "cuda-cudart-static", "libcublas-dev"];
    packages.extend(if release == INSPECTING { &["cuda-cuobjdump", "cuda-nvdisasm"][..] } else { &[] });
    workspace.conda_tools(&packages)
}

/// A `PATH` with a cuobjdump for CUDA 12 at its end, and without the nvcc that lies beside it.
fn path_with_inspectors(workspace: &Workspace) -> Result<String> {
    let sh = &workspace.sh;
    let bin = conda(workspace, INSPECTING)?.join("bin");
    let folder = sh.create_dir(workspace.target.join("tools/inspectors"))?;
    cmd!(sh, "ln -sf {bin}/cuobjdump {bin}/nvdisasm {folder}").quiet().run()?;
    Ok(format!("{}:{}", sh.var("PATH")?, folder.display()))
}

/// Tries all, and fails at the end.
fn test(workspace: &Workspace, toolkits: &[Toolkit], filters: &[&str]) -> Result<()> {
    let sh = &workspace.sh;
    let mut failed = Vec::<&Toolkit>::new();
    for toolkit in toolkits {
        println!("\n== {toolkit:?}");
        let tests = |launcher: &[&Path]| {
            cmd!(
                sh,
                "env {launcher...} cargo test --features remote --test integration -- --include-ignored {filters...}"
            )
        };
        let command = match *toolkit {
            Toolkit::Conda { .. } if workspace.conda().is_err() && sh.var_os("CI").is_none() => {
                println!("SKIPPED: CUDA 12 comes from conda-forge; install micromamba, mamba or conda");
                continue;
            }
            Toolkit::Conda { release, activated: false } => tests(&[])
                .env("CUDAGEN_TOOLKIT", conda(workspace, release)?)
                .env("PATH", path_with_inspectors(workspace)?),
            Toolkit::Conda { release, activated: true } => {
                let prefix = conda(workspace, release)?;
                let launcher = [workspace.conda()?.as_ref(), "run".as_ref(), "--prefix".as_ref(), prefix.as_path()];
                tests(&launcher)
                    .env_remove("CUDAGEN_TOOLKIT")
                    .env("TEST_ACTIVATED", "1")
                    .env("PATH", path_with_inspectors(workspace)?)
            }
            Toolkit::Usual => tests(&[]),
            Toolkit::NewestWheel => tests(&[]).env("CUDAGEN_TOOLKIT", workspace.newest_toolkit()?),
        };
        failed.extend(command.run().is_err().then_some(toolkit));
    }
    ensure!(failed.is_empty(), "tests failed with {failed:?}");
    Ok(())
}
