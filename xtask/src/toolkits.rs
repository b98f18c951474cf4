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
    "differential::",
    "edits::",
    "inspect::the_figures",
    "inspect::packages",
    "static_libraries::",
    "cache::architectures",
    "cmake_driven::a_project_links",
];

#[derive(Clone, Copy, Debug)]
pub enum Toolkit {
    Conda { release: &'static str, activated: bool },
    NewestWheel,
}

/// Beside the usual one, which is a CUDA 13.
pub const IN_CI: Toolkit = Toolkit::Conda { release: "12.6", activated: false };
pub const OTHERS: &[Toolkit] = &[
    Toolkit::Conda { release: "12.0", activated: false },
    Toolkit::NewestWheel,
    Toolkit::Conda { release: "12.6", activated: true },
    Toolkit::Conda { release: "12.0", activated: true },
];

pub fn conda(workspace: &Workspace, release: &str) -> Result<PathBuf> {
    let version = format!("cuda-version={release}");
    workspace.conda_tools(&[&version, "cuda-nvcc", "cuda-cudart-dev", "cuda-cudart-static", "libcublas-dev"])
}

/// Tries all, and fails at the end. Without `filters`, these are the tests that compile.
pub fn test(workspace: &Workspace, toolkits: &[Toolkit], filters: &[&str]) -> Result<()> {
    let sh = &workspace.sh;
    // The usual toolkit's cuobjdump reads what all the others write.
    let (inspectors, usual) = (sh.create_dir(workspace.target.join("tools/inspectors"))?, workspace.nvcc()?);
    let programs = ["cuobjdump", "nvdisasm"].map(|name| usual.with_file_name(name));
    cmd!(sh, "ln -sf {programs...} {inspectors}").quiet().run()?;
    let _path = sh.push_env("PATH", format!("{}:{}", sh.var("PATH")?, inspectors.display()));

    let (mut failed, filters) = (Vec::<&Toolkit>::new(), if filters.is_empty() { COMPILING } else { filters });
    for toolkit in toolkits {
        println!("\n== {toolkit:?}");
        let tests = |launcher: &[&Path]| {
            cmd!(sh, "env {launcher...} cargo test --features cli --test integration -- {filters...}")
        };
        let command = match *toolkit {
            Toolkit::Conda { .. } if workspace.conda().is_err() && sh.var_os("CI").is_none() => {
                println!("SKIPPED: CUDA 12 comes from conda-forge; install micromamba, mamba or conda");
                continue;
            }
            Toolkit::Conda { release, activated: false } => {
                tests(&[]).env("CUDAGEN_TOOLKIT", conda(workspace, release)?)
            }
            Toolkit::Conda { release, activated: true } => {
                let prefix = conda(workspace, release)?;
                let launcher = [workspace.conda()?.as_ref(), "run".as_ref(), "--prefix".as_ref(), prefix.as_path()];
                tests(&launcher).env_remove("CUDAGEN_TOOLKIT").env("TEST_ACTIVATED", "1")
            }
            Toolkit::NewestWheel => {
                tests(&[]).env("CUDAGEN_TOOLKIT", workspace.private_toolkit(&["--with", "cublas"])?)
            }
        };
        failed.extend(command.run().is_err().then_some(toolkit));
    }
    ensure!(failed.is_empty(), "tests failed with {failed:?}");
    Ok(())
}
