//! The crates that the benchmarks build with Cargo.

use super::ninja::cores;
use crate::setup::Workspace;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

/// Runs a build script as Cargo would in the dev profile, after emptying `out`.
pub fn run_script<'a>(sh: &'a Shell, script: &Path, package: &Path, out: &Path) -> Result<Cmd<'a>> {
    sh.remove_path(out)?;
    let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let command = cmd!(sh, "env -C {package} {script}").env("OUT_DIR", sh.create_dir(out)?);
    Ok(command
        .envs([("PROFILE", "debug"), ("OPT_LEVEL", "0"), ("DEBUG", "true"), ("CARGO_PKG_NAME", "corpus")])
        .envs([("HOST", &triple), ("TARGET", &triple)])
        .env("CARGO_MANIFEST_DIR", package))
}

pub struct Contenders<'a> {
    pub workspace: &'a Workspace,
    pub folder: PathBuf,
    pub jobs: String,
}

impl<'a> Contenders<'a> {
    pub fn new(workspace: &'a Workspace) -> Result<Self> {
        let sh = &workspace.sh;
        let folder = workspace.target.join("bench");
        sh.remove_path(&folder)?;
        let this = Self { workspace, folder: sh.create_dir(folder)?, jobs: cores() };
        sh.set_var("CUDAGEN_CACHE_DIR", this.folder.join(".cache"));
        sh.set_var("NVCC", workspace.nvcc()?);
        sh.set_var("CUDA_COMPUTE_CAP", "90");
        sh.set_var("NUM_JOBS", &this.jobs);
        sh.set_var("CUDAFORGE_THREADS", &this.jobs);
        Ok(this)
    }

    /// A crate below the benchmark's folder.
    pub fn write_crate(&self, folder: &str, name: &str, module: &str, code: &str) -> Result<PathBuf> {
        let Workspace { sh, root, .. } = self.workspace;
        let folder = self.folder.join(folder);
        let template = sh.read_file(root.join("templates/kernel/Cargo.toml.in"))?;
        let cudarc = template.lines().find(|line| line.starts_with("cudarc")).context("the template has no cudarc")?;
        // Of cudagen's kinds only the default one, `fatbin`, needs cudarc.
        let cudarc = if module.contains("kind =") { "" } else { cudarc };
        let helper = format!("cudagen.path = {root:?}");
        let head = format!("[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n[dependencies]\n{cudarc}");
        sh.write_file(folder.join("Cargo.toml"), format!("{head}\n[build-dependencies]\n{helper}\n{module}\n"))?;
        sh.write_file(folder.join("src/lib.rs"), code)?;
        sh.copy_file(root.join("templates/common/build.rs"), &folder)?;
        sh.copy_file(root.join("Cargo.lock"), &folder)?;
        Ok(folder)
    }

    pub fn cargo(&self, folder: &str, words: &str) -> Cmd<'_> {
        let folder = self.folder.join(folder);
        let words = words.split(' ');
        let command = cmd!(self.workspace.sh, "env -C {folder} cargo {words...}");
        command.env("CARGO_TARGET_DIR", self.workspace.projects_target()).env("CARGO_BUILD_JOBS", &self.jobs)
    }

    /// A crate's build script, compiled as a user's is, so without optimisation. It is kept from running.
    pub fn script(&self, folder: &str) -> Result<PathBuf> {
        self.script_for(folder, "dev")
    }

    /// As `script`, for any profile. The crate's dependencies are compiled too.
    pub fn script_for(&self, folder: &str, profile: &str) -> Result<PathBuf> {
        let build = self
            .cargo(folder, &format!("build --profile {profile} --keep-going --message-format=json"))
            .env("NVCC", "/bin/false")
            .env("CUDAGEN_TOOLKIT", "/bin/false");
        let messages = build.ignore_status().ignore_stderr().read()?;
        let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let is_ours = |path: &str| Path::new(path).starts_with(&self.folder);
        let script = messages.find(|message| {
            message["manifest_path"].as_str().is_some_and(is_ours) && message["target"]["kind"][0] == "custom-build"
        });
        script.and_then(|message| Some(message["filenames"][0].as_str()?.into())).context("Cargo built no build script")
    }

    /// A build script alone, with an empty `OUT_DIR`.
    pub fn alone(&self, script: &Path, folder: &str) -> Result<Cmd<'_>> {
        run_script(&self.workspace.sh, script, &self.folder.join(folder), &self.folder.join(".out"))
    }
}
