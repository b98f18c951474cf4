//! One copy of the corpus, and the four ways to build it.

use super::ninja::cores;
use super::projects::CANDLE_FLAGS as FLAGS;
use crate::setup::Workspace;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use xshell::{Cmd, Shell, cmd};

const CUDAFORGE: &str = r#"fn main() {
    let build = cudaforge::KernelBuilder::new().source_dir("../kernels").args(FLAGS).build_ptx().unwrap();
    build.write(std::env::var("OUT_DIR").unwrap() + "/ptx.rs").unwrap();
}"#;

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
    pub sources: Vec<String>,
}

impl<'a> Contenders<'a> {
    pub fn new(workspace: &'a Workspace) -> Result<Self> {
        let sh = &workspace.sh;
        let folder = workspace.target.join("bench");
        sh.remove_path(&folder)?;
        let kernels = sh.create_dir(folder.join("kernels"))?;
        let mut sources = Vec::new();
        for path in sh.read_dir(sh.var("CORPUS_DIR")?)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if name.contains(".cu") && name != "mmvq_gguf.cu" {
                sh.copy_file(&path, &kernels)?;
                sources.extend(name.ends_with(".cu").then_some(name));
            }
        }
        let this = Self { workspace, folder, jobs: cores(), sources };
        let flags = format!("{:?}", FLAGS.split(' ').collect::<Vec<_>>());
        let module = format!("[package.metadata.cudagen.module.kernels]\nsources = ['kernels']\nflags = {flags}");
        this.write_crate("", "corpus", &module, "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/kernels.rs\"));")?;
        this.write_crate("forge", "corpus-forge", "", "include!(concat!(env!(\"OUT_DIR\"), \"/ptx.rs\"));")?;
        sh.write_file(this.folder.join("forge/build.rs"), CUDAFORGE.replace("FLAGS", &flags))?;

        sh.set_var("CUDAGEN_CACHE_DIR", this.folder.join(".cache"));
        sh.set_var("CCACHE_DIR", this.folder.join(".ccache"));
        sh.set_var("NVCC", workspace.nvcc()?);
        sh.set_var("CUDA_COMPUTE_CAP", "90");
        sh.set_var("NUM_JOBS", &this.jobs);
        sh.set_var("CUDAFORGE_THREADS", &this.jobs);
        Ok(this)
    }

    /// A crate below the benchmark's folder. Without a `module`, its helper is cudaforge.
    pub fn write_crate(&self, folder: &str, name: &str, module: &str, code: &str) -> Result<PathBuf> {
        let Workspace { sh, root, .. } = self.workspace;
        let folder = self.folder.join(folder);
        let template = sh.read_file(root.join("templates/kernel/Cargo.toml.in"))?;
        let cudarc = template.lines().find(|line| line.starts_with("cudarc")).context("the template has no cudarc")?;
        // Of cudagen's kinds only the default one, `fatbin`, needs cudarc.
        let cudarc = if module.contains("kind =") { "" } else { cudarc };
        let helper = if module.is_empty() { "cudaforge = '=0.1.6'".into() } else { format!("cudagen.path = {root:?}") };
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

    /// Ninja driving nvcc, through `launcher` if there is one.
    pub fn ninja(&self, launcher: &str, arch: &str) -> Result<Cmd<'_>> {
        let Workspace { sh, command, .. } = self.workspace;
        let Self { folder, jobs, .. } = self;
        let nvcc = self.workspace.nvcc()?;
        let gencode = cmd!(sh, "{command} arch {arch}").read()?;
        let out = format!(".ninja{launcher}");
        let file = format!(".{launcher}.ninja");
        let line = format!("{launcher} '{}' -fatbin {FLAGS} {gencode} -MD -MF $out.d -o $out $in", nvcc.display());
        let mut text = format!("builddir = {out}\nrule nvcc\n  command = {line}\n  depfile = $out.d\n");
        text.extend(self.sources.iter().map(|name| format!("build {out}/{name}.fatbin: nvcc kernels/{name}\n")));
        sh.write_file(folder.join(&file), text)?;
        Ok(cmd!(sh, "ninja -C {folder} -f {file} -j {jobs}"))
    }
}
