//! A folder with all that the parts for many cores need: this program, a build script, the command, an executor
//! and the sources.

use super::contenders::{Contenders, run_script};
use super::projects::{self, Project, Recipe};
use super::request::Sample;
use crate::setup::Workspace;
use anyhow::Result;
use servers::{Casd, Runner};
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

const SCRIPT: &str = "build-script";
const CASD: &str = "buildbox-casd";
const PACKAGE: &str = "[package]\nname = 'bench'\nedition = '2024'\n[dependencies]\n\
                       cudarc = { version = '0.19.10', features = ['driver', 'nvrtc', 'f16'] }\n";

pub struct Bundle<'a> {
    pub workspace: &'a Workspace,
    folder: PathBuf,
}

/// `cargo xtask bench-bundle`
pub fn pack(workspace: &Workspace) -> Result<()> {
    let Workspace { sh, target, .. } = workspace;
    workspace.use_tested_toolkit()?;
    Bundle::assemble(workspace)?;
    cmd!(sh, "tar -C {target} -cJf {target}/bench-bundle.tar.xz bench-bundle").env("XZ_OPT", "-1").run()?;
    println!("Unpack {}/bench-bundle.tar.xz on the other machine, and run its `xtask bench`.", target.display());
    Ok(())
}

/// The bundle's own stand-in for a checkout, if this program runs from a bundle.
pub fn workspace_around_this_program() -> Result<Option<Workspace>> {
    let root = std::env::current_exe()?.with_file_name("");
    if !root.join(SCRIPT).exists() {
        return Ok(None);
    }
    Ok(Some(Workspace { sh: Shell::new()?, target: root.clone(), command: root.join("cargo-cudagen"), root }))
}

impl<'a> Bundle<'a> {
    pub fn at(workspace: &'a Workspace, folder: &Path) -> Self {
        Self { workspace, folder: folder.to_owned() }
    }

    pub fn assemble(workspace: &'a Workspace) -> Result<Self> {
        let sh = &workspace.sh;
        let folder = workspace.target.join("bench-bundle");
        sh.remove_path(&folder)?;
        projects::fetch(workspace, &[Project::Candle, Project::Mistralrs, Project::Ggml], &folder.join("fetched"))?;
        let all = Contenders::new(workspace)?;
        all.write_crate("bundled", "bench-bundled", "[package.metadata.cudagen.module.k]\nkind = 'ptx'", "")?;
        let script = all.script("bundled")?;
        let this = std::env::current_exe()?;
        // Users install a release build of the command, while Cargo does not optimise their build scripts.
        let target = &workspace.target;
        cmd!(sh, "cargo build --release --features remote --bin cargo-cudagen --target-dir {target}").run()?;
        let command = target.join("release/cargo-cudagen");
        let casd = workspace.buildbox()?.join(CASD);
        let runner = workspace.buildbox_workers()?;
        cmd!(sh, "cp -rT {runner} {folder}/runner").quiet().run()?;
        for (name, program) in [(SCRIPT, &script), ("xtask", &this), ("cargo-cudagen", &command), (CASD, &casd)] {
            cmd!(sh, "strip -o {folder}/{name} {program}").quiet().run()?;
        }
        Ok(Self { workspace, folder })
    }

    pub fn command(&self) -> PathBuf {
        self.folder.join("cargo-cudagen")
    }

    /// A cache and an executor, whose actions run without a sandbox.
    pub fn casd(&self, jobs: usize, launcher: &[&str]) -> Result<Casd> {
        Casd::start(&self.folder, &Runner::Plain(self.folder.join("runner/buildbox-run-hosttools")), jobs, launcher)
    }

    /// An empty folder, which stays after the run for a look at its logs and results.
    pub fn work_folder(&self, name: &str) -> Result<PathBuf> {
        let folder = self.folder.join("work").join(name);
        self.workspace.sh.remove_path(&folder)?;
        Ok(self.workspace.sh.create_dir(folder)?)
    }

    /// Copies a project into `package`, where [`Recipe::module`] expects it.
    pub fn copy(&self, project: Project, package: &Path, sample: &Sample) -> Result<Recipe> {
        project.copy(&self.workspace.sh, &self.folder.join("fetched"), &package.join("native"), sample)
    }

    /// The build script for a package with this module, with an empty `OUT_DIR` and with the package's own cache.
    pub fn script(&self, package: &Path, module: &str) -> Result<Cmd<'_>> {
        let sh = &self.workspace.sh;
        sh.write_file(package.join("Cargo.toml"), format!("{PACKAGE}{module}"))?;
        let script = run_script(sh, &self.folder.join(SCRIPT), package, &package.join("out"))?;
        Ok(script.env("CUDAGEN_CACHE_DIR", package.join("cache")).env("CUDAGEN_EXECUTABLE", self.command()))
    }
}
