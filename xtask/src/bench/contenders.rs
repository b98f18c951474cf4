//! One copy of the corpus, and the four ways to build it.

use crate::setup::Workspace;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Instant;
use xshell::{Cmd, cmd};

const FLAGS: &str = "--expt-relaxed-constexpr -std=c++17 -O3";
const CUDAFORGE: &str = r#"fn main() {
    let build = cudaforge::KernelBuilder::new().source_dir("../kernels").args(FLAGS).build_ptx().unwrap();
    build.write(std::env::var("OUT_DIR").unwrap() + "/ptx.rs").unwrap();
}"#;

pub fn seconds(command: Cmd) -> Result<f64> {
    let start = Instant::now();
    command.quiet().ignore_stdout().ignore_stderr().run()?;
    Ok(start.elapsed().as_secs_f64())
}

pub struct Contenders<'a> {
    pub workspace: &'a Workspace,
    pub folder: PathBuf,
    pub jobs: String,
    pub sources: Vec<String>,
}

impl<'a> Contenders<'a> {
    pub fn new(workspace: &'a Workspace) -> Result<Self> {
        let (sh, folder) = (&workspace.sh, workspace.target.join("bench"));
        sh.remove_path(&folder)?;
        let (kernels, mut sources) = (sh.create_dir(folder.join("kernels"))?, Vec::new());
        for path in sh.read_dir(sh.var("CORPUS_DIR")?)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            if name.contains(".cu") && name != "mmvq_gguf.cu" {
                sh.copy_file(&path, &kernels)?;
                sources.extend(name.ends_with(".cu").then_some(name));
            }
        }
        let this = Self { workspace, folder, jobs: std::thread::available_parallelism()?.to_string(), sources };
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
        let (Workspace { sh, root, .. }, folder) = (self.workspace, self.folder.join(folder));
        let template = sh.read_file(root.join("templates/kernel/Cargo.toml.in"))?;
        let cudarc = template.lines().find(|line| line.starts_with("cudarc")).context("the template has no cudarc")?;
        let helper = if module.is_empty() { "cudaforge = '=0.1.6'".into() } else { format!("cudagen.path = {root:?}") };
        let head = format!("[package]\nname = '{name}'\nedition = '2024'\n[workspace]\n[dependencies]\n{cudarc}");
        sh.write_file(folder.join("Cargo.toml"), format!("{head}\n[build-dependencies]\n{helper}\n{module}\n"))?;
        sh.write_file(folder.join("src/lib.rs"), code)?;
        sh.copy_file(root.join("templates/common/build.rs"), &folder)?;
        sh.copy_file(root.join("Cargo.lock"), &folder)?;
        Ok(folder)
    }

    pub fn cargo(&self, folder: &str, words: &str) -> Cmd<'_> {
        let (folder, words) = (self.folder.join(folder), words.split(' '));
        let command = cmd!(self.workspace.sh, "env -C {folder} cargo {words...}");
        command.env("CARGO_TARGET_DIR", self.workspace.projects_target()).env("CARGO_BUILD_JOBS", &self.jobs)
    }

    /// A crate's build script, compiled as a user's is, so without optimisation. It is kept from running.
    pub fn script(&self, folder: &str) -> Result<PathBuf> {
        let build = self
            .cargo(folder, "build --message-format=json")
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
        let (sh, folder, out) = (&self.workspace.sh, self.folder.join(folder), self.folder.join(".out"));
        sh.remove_path(&out)?;
        let command = cmd!(sh, "env -C {folder} {script}").env("OUT_DIR", sh.create_dir(out)?).env("PROFILE", "debug");
        let triple = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
        Ok(command
            .env("CARGO_MANIFEST_DIR", folder)
            .env("CARGO_PKG_NAME", "corpus")
            .env("HOST", &triple)
            .env("TARGET", triple))
    }

    /// Ninja driving nvcc, through `launcher` if there is one.
    pub fn ninja(&self, launcher: &str, arch: &str) -> Result<Cmd<'_>> {
        let (Workspace { sh, command, .. }, Self { folder, jobs, .. }) = (self.workspace, self);
        let (nvcc, gencode) = (self.workspace.nvcc()?, cmd!(sh, "{command} arch {arch}").read()?);
        let (out, file) = (format!(".ninja{launcher}"), format!(".{launcher}.ninja"));
        let line = format!("{launcher} '{}' -fatbin {FLAGS} {gencode} -MD -MF $out.d -o $out $in", nvcc.display());
        let mut text = format!("builddir = {out}\nrule nvcc\n  command = {line}\n  depfile = $out.d\n");
        text.extend(self.sources.iter().map(|name| format!("build {out}/{name}.fatbin: nvcc kernels/{name}\n")));
        sh.write_file(folder.join(&file), text)?;
        Ok(cmd!(sh, "ninja -C {folder} -f {file} -j {jobs}"))
    }
}
