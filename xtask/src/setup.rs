//! Gets a new machine ready: system packages, the command itself, a toolkit, the corpus.

use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// Debian's name for each package, and a shell line that succeeds where it is present.
const SYSTEM_PACKAGES: &[(&str, &str)] = &[
    ("g++", "command -v g++"),
    ("clang", "command -v clang"),
    ("openssl", "command -v openssl"),
    ("make", "command -v make"),
    ("cmake", "command -v cmake"),
    ("ninja-build", "command -v ninja"),
    ("python3-pip", "python3 -m pip --version"),
    ("libclang-dev", "[ -n \"$LIBCLANG_PATH\" ] || ls /usr/lib/llvm-*/lib/libclang.so || ls /usr/lib*/libclang.so"),
];

/// The release that tests and benchmarks use, unless `CUDAGEN_TOOLKIT` names another.
pub const TESTED_RELEASE: &str = "13.0";

pub struct Workspace {
    pub sh: Shell,
    pub root: PathBuf,
    pub target: PathBuf,
    /// The `cargo-cudagen` binary.
    pub command: PathBuf,
}

impl Workspace {
    pub fn prepare() -> Result<Self> {
        let sh = Shell::new()?;
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().context("xtask has no parent folder")?.to_owned();
        sh.change_dir(&root);
        if cfg!(unix) {
            install_system_packages(&sh, SYSTEM_PACKAGES)?;
        }
        let target = sh.var_os("CARGO_TARGET_DIR").map_or_else(|| root.join("target"), |folder| root.join(folder));
        cmd!(sh, "cargo build --features remote --bin cargo-cudagen --target-dir {target}").run()?;
        Ok(Self { command: target.join("debug/cargo-cudagen"), sh, root, target })
    }

    /// Installs a toolkit below the target folder, where it disturbs no other project.
    pub fn private_toolkit(&self, arguments: &[&str]) -> Result<PathBuf> {
        let command = &self.command;
        let install = cmd!(self.sh, "{command} toolkit install {arguments...}");
        Ok(install.env("CUDAGEN_HOME", self.target.join("tools")).read()?.into())
    }

    pub fn newest_toolkit(&self) -> Result<PathBuf> {
        self.private_toolkit(&["--with", "cublas,tileiras"])
    }

    /// Installs Python packages below the target folder. Their programs need `PYTHONPATH` set to it.
    pub fn python_tools(&self, packages: &[&str]) -> Result<PathBuf> {
        self.tool_folder(&packages.join("+").replace('=', ""), |folder| {
            Ok(cmd!(self.sh, "python3 -m pip install --quiet --target {folder} {packages...}").run()?)
        })
    }

    /// Has `fill` make a tool's folder, unless an earlier run has.
    pub fn tool_folder(&self, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
        let folder = self.target.join("tools").join(name);
        if !folder.exists() {
            let partial = folder.with_file_name("partial");
            self.sh.remove_path(&partial)?;
            fill(&self.sh.create_dir(&partial)?)?;
            std::fs::rename(partial, &folder)?;
        }
        Ok(folder)
    }

    pub fn conda(&self) -> Result<&'static str> {
        let program =
            ["micromamba", "mamba", "conda"].into_iter().find(|name| succeeds(&self.sh, &format!("command -v {name}")));
        program.context("this needs packages of conda-forge; install micromamba, mamba or conda")
    }

    /// Installs packages of conda-forge below the target folder.
    pub fn conda_tools(&self, packages: &[&str]) -> Result<PathBuf> {
        let folder = self.target.join("tools").join(format!("conda-{}", packages[0].replace(['=', '*'], "")));
        let done = folder.join(format!("{}.done", packages.len()));
        if !done.exists() {
            let program = self.conda()?;
            self.sh.remove_path(&folder)?;
            cmd!(self.sh, "{program} create --yes --quiet --prefix {folder} --channel conda-forge {packages...}")
                .run()?;
            self.sh.write_file(done, "")?;
        }
        Ok(folder)
    }

    /// Makes every later command use the tested toolkit and the corpus, and keeps them out of the user's cache.
    pub fn use_tested_toolkit(&self) -> Result<()> {
        if self.sh.var_os("CUDAGEN_TOOLKIT").is_none() {
            self.sh.set_var("CUDAGEN_TOOLKIT", self.private_toolkit(&[TESTED_RELEASE, "--with", "cublas"])?);
        }
        self.sh.set_var("CUDAGEN_CACHE_DIR", self.target.join("cudagen-cache"));
        self.sh.set_var("CORPUS_DIR", self.crate_source("candle-kernels")?.join("src"));
        Ok(())
    }

    /// The report of `cargo cudagen arch --json`: the toolkit, the driver and the GPUs.
    pub fn machine(&self) -> Result<serde_json::Value> {
        let command = &self.command;
        Ok(serde_json::from_str(&cmd!(self.sh, "{command} arch --json").ignore_stderr().read()?)?)
    }

    pub fn nvcc(&self) -> Result<PathBuf> {
        Ok(self.machine()?["toolkit"]["nvcc"].as_str().context("the report names no nvcc")?.into())
    }

    /// Where Cargo unpacked a crate of the lock file.
    pub fn crate_source(&self, name: &str) -> Result<PathBuf> {
        let metadata: serde_json::Value =
            serde_json::from_str(&cmd!(self.sh, "cargo metadata --format-version 1").read()?)?;
        let package = metadata["packages"].as_array().into_iter().flatten().find(|package| package["name"] == name);
        let manifest = package
            .and_then(|package| package["manifest_path"].as_str())
            .with_context(|| format!("{name} is not in Cargo.lock"))?;
        Ok(Path::new(manifest).with_file_name(""))
    }

    /// Where Cargo unpacked a crate whose dependencies would swell the lock file. It is downloaded alone.
    pub fn lone_crate_source(&self, name: &str, version: &str) -> Result<PathBuf> {
        let home = self.sh.var_os("CARGO_HOME").map(PathBuf::from);
        let home = home.or_else(|| Some(std::env::home_dir()?.join(".cargo"))).context("Cargo has no home folder")?;
        let find = || {
            let registries = self.sh.read_dir(home.join("registry/src")).ok()?;
            let mut folders = registries.into_iter().map(|registry| registry.join(format!("{name}-{version}")));
            folders.find(|folder| folder.join(".cargo-ok").exists())
        };
        if find().is_none() {
            cmd!(self.sh, "cargo info {name}@{version}").ignore_stdout().run()?;
        }
        find().with_context(|| format!("Cargo did not unpack {name} {version}"))
    }

    /// Runs Cargo in a project outside the workspace, with the workspace's versions of all dependencies.
    pub fn cargo_in(&self, project: &Path) -> Result<xshell::Cmd<'_>> {
        Ok(self.run_in(project)?.arg("cargo"))
    }

    /// As `cargo_in`, for any program. The caller adds the program's name.
    pub fn run_in(&self, project: &Path) -> Result<xshell::Cmd<'_>> {
        self.sh.copy_file(self.root.join("Cargo.lock"), project.join("Cargo.lock"))?;
        Ok(cmd!(self.sh, "env -C {project}").env("CARGO_TARGET_DIR", self.projects_target()))
    }

    /// Shared by all such projects, so that cudagen is compiled once.
    pub fn projects_target(&self) -> PathBuf {
        self.target.join("tmp/projects")
    }

    /// A fresh project from a template, in a folder of this name.
    pub fn scaffold(&self, name: &str, template: &str) -> Result<PathBuf> {
        let command = &self.command;
        let folder = self.target.join("scaffolded").join(name);
        self.sh.remove_path(&folder)?;
        cmd!(self.sh, "{command} new {folder} --template {template}").run()?;
        Ok(folder)
    }
}

fn succeeds(sh: &Shell, line: &str) -> bool {
    cmd!(sh, "sh -c {line}").quiet().ignore_stdout().ignore_stderr().run().is_ok()
}

pub fn install_system_packages(sh: &Shell, packages: &[(&str, &str)]) -> Result<()> {
    let missing: Vec<_> = packages.iter().filter(|(_, check)| !succeeds(sh, check)).map(|(name, _)| *name).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    if !succeeds(sh, "command -v apt-get") {
        bail!("install your system's equivalents of these Debian packages, then run this again: {names}");
    }
    let install = format!(
        "apt-get update -q && DEBIAN_FRONTEND=noninteractive apt-get install -q -y --no-install-recommends {names}"
    );
    if succeeds(sh, "[ \"$(id -u)\" = 0 ]") {
        cmd!(sh, "sh -c {install}").run()?;
    } else if succeeds(sh, "sudo -n true") {
        cmd!(sh, "sudo -n sh -c {install}").run()?;
    } else {
        bail!(
            "some system packages are missing; install them, then run this again:\n    sudo apt-get update && sudo apt-get install {names}"
        );
    }
    Ok(())
}
