//! The baseline, Ninja with nvcc, and the peers that differ from it by a launcher or a flag.

use super::measure::{seconds, seconds_and_output};
use super::projects::{GGML_TARGET, Recipe};
use super::request::Tool;
use crate::setup::Workspace;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Instant;
use xshell::{Cmd, cmd};

pub const ARCHITECTURE: &str = "90";

pub fn cores() -> String {
    std::thread::available_parallelism().map_or(1, usize::from).to_string()
}

impl Tool {
    pub fn has_cache(self) -> bool {
        matches!(self, Self::Exec | Self::Sccache | Self::Ccache)
    }

    /// sccache and ccache cache only objects.
    pub fn applies_to(self, recipe: &Recipe) -> bool {
        !matches!(self, Self::Sccache | Self::Ccache)
            || matches!(recipe, Recipe::Cmake { .. } | Recipe::Nvcc { kind: "static", .. })
    }
}

pub struct Ninja<'a> {
    workspace: &'a Workspace,
    pub tool: Tool,
    /// Holds the tool's own copy of the sources in `native`, and its results in `build`.
    pub folder: PathBuf,
    recipe: &'a Recipe,
    nvcc: PathBuf,
    launcher: Vec<String>,
    /// The list that cudagen is given too.
    architectures: String,
}

impl<'a> Ninja<'a> {
    pub fn new(workspace: &'a Workspace, tool: Tool, recipe: &'a Recipe, copy: &Path, folder: &Path) -> Result<Self> {
        let sh = &workspace.sh;
        let folder = workspace.sh.create_dir(folder)?;
        cmd!(sh, "cp -rT {copy} {folder}/native").quiet().run()?;
        let launcher = match tool {
            Tool::Nvcc | Tool::SplitCompile => Vec::new(),
            Tool::Exec => vec![workspace.command.display().to_string(), "wrap".into()],
            Tool::Ccache => vec![workspace.conda_tools(&["ccache"])?.join("bin/ccache").display().to_string()],
            Tool::Sccache => {
                vec![workspace.conda_tools(&["sccache", "redis-server"])?.join("bin/sccache").display().to_string()]
            }
        };
        let this = Self {
            workspace,
            tool,
            folder,
            recipe,
            nvcc: workspace.nvcc()?,
            launcher,
            architectures: sh.var("CUDAGEN_ARCH")?,
        };
        this.tell_sccache("--start-server")?;
        Ok(this)
    }

    /// A cache and a server of their own keep the user's out of the measurement. Checkouts beside each other share them.
    fn command(&self, program: impl AsRef<Path>) -> Cmd<'_> {
        let cache = self.folder.with_file_name(format!("{:?}-cache", self.tool));
        let caches = ["SCCACHE_DIR", "CCACHE_DIR", "CUDAGEN_CACHE_DIR"].map(|name| (name, &cache));
        let bases = ["SCCACHE_BASEDIRS", "CCACHE_BASEDIR", "CUDAGEN_BASE_DIR"].map(|name| (name, &self.folder));
        self.workspace.sh.cmd(program).envs(caches).envs(bases).env("SCCACHE_SERVER_UDS", self.folder.join("socket"))
    }

    fn tell_sccache(&self, option: &str) -> Result<()> {
        if self.tool == Tool::Sccache {
            self.command(&self.launcher[0]).arg(option).quiet().ignore_stdout().ignore_stderr().run()?;
        }
        Ok(())
    }

    /// Builds in an empty folder, and returns the time, CMake's included, with Ninja's output.
    pub fn cold(&self) -> Result<(f64, String)> {
        let build = self.folder.join("build");
        self.workspace.sh.remove_path(&build)?;
        let extra =
            if self.tool == Tool::SplitCompile { format!("--split-compile={}", cores()) } else { String::new() };
        let start = Instant::now();
        match self.recipe {
            Recipe::Nvcc { kind, flags, sources } => {
                let text = self.build_file(kind, &format!("{flags} {extra}"), sources);
                self.workspace.sh.write_file(build.join("build.ninja"), text)?;
            }
            Recipe::Cmake { defines } => self.configure(defines, &extra)?,
        }
        let (_, output) = self.build()?;
        Ok((start.elapsed().as_secs_f64(), output))
    }

    pub fn build(&self) -> Result<(f64, String)> {
        let target = matches!(self.recipe, Recipe::Cmake { .. }).then_some(GGML_TARGET);
        let ninja = match self.tool {
            Tool::Exec => self.command(&self.workspace.command).args(["exec", "--incremental", "--", "ninja"]),
            _ => self.command("ninja"),
        };
        let ninja = ninja.arg("-C").arg(self.folder.join("build")).args(["-j", &cores()]);
        seconds_and_output(ninja.args(target).env_remove("NINJA_STATUS"))
    }

    fn build_file(&self, kind: &str, flags: &str, sources: &[String]) -> String {
        let newest = self.architectures.rsplit(';').next().unwrap_or_default();
        let ptx = format!("-gencode=arch=compute_{newest},code=compute_{newest}");
        let machine_code =
            self.architectures.split(';').map(|one| format!("-gencode=arch=compute_{one},code=sm_{one} "));
        let both = String::from_iter(machine_code) + &ptx;
        let mode = match kind {
            "static" => format!("-c -Xcompiler -fPIC {both}"),
            "ptx" => format!("-ptx {ptx}"),
            _ => format!("-fatbin {both}"),
        };
        let programs = self.launcher.iter().cloned().chain([self.nvcc.display().to_string()]);
        let programs = String::from_iter(programs.map(|word| format!("'{word}' ")));
        let mut text = format!(
            "rule nvcc\n  command = {programs}{mode} {flags} -MD -MF $out.d -o $out $in\n  depfile = $out.d\n\
             rule ar\n  command = rm -f $out && ar crs $out $in\n"
        );
        text.extend(sources.iter().map(|path| format!("build {path}.o: nvcc ../native/{path}\n")));
        if kind == "static" {
            text += &format!("build libk.a: ar {}.o\n", sources.join(".o "));
        }
        text
    }

    /// Chooses what cudagen chooses for a project that it drives.
    fn configure(&self, defines: &[&str], cuda_flags: &str) -> Result<()> {
        let toolkit = self.nvcc.ancestors().nth(2).context("nvcc is not inside a toolkit")?;
        let mut all = Vec::from_iter(defines.iter().map(|define| define.to_string()));
        all.extend([
            "CMAKE_BUILD_TYPE=Release".into(),
            "CMAKE_POSITION_INDEPENDENT_CODE=ON".into(),
            format!("CMAKE_CUDA_ARCHITECTURES={}", self.architectures),
            format!("CMAKE_CUDA_COMPILER={}", self.nvcc.display()),
            format!("CUDAToolkit_ROOT={}", toolkit.display()),
            format!("CMAKE_CUDA_FLAGS={cuda_flags}"),
            format!("CMAKE_CUDA_COMPILER_LAUNCHER={}", self.launcher.join(";")),
        ]);
        all.extend(
            ["C", "CXX"].map(|language| format!("CMAKE_{language}_COMPILER_LAUNCHER={}", self.launcher.join(";"))),
        );
        let cmake = self.command("cmake").args(["-G", "Ninja", "-S"]).arg(self.folder.join("native"));
        seconds(cmake.arg("-B").arg(self.folder.join("build")).args(all.iter().map(|define| format!("-D{define}"))))?;
        Ok(())
    }
}

impl Drop for Ninja<'_> {
    fn drop(&mut self) {
        // A server that cannot be stopped ends by itself when it has been idle.
        let _ = self.tell_sccache("--stop-server");
    }
}

pub fn print_heading() {
    println!("\n| Case, with {} jobs | cudagen | Ninja + nvcc | Ratio | Goal | Peers |", cores());
    println!("|---|---|---|---|---|---|");
}

/// `others` must hold the time of [`Tool::Nvcc`].
pub fn print_row(case: &str, ours: f64, goal: Option<f64>, others: &[(Tool, f64)]) {
    let time_of = |wanted| others.iter().find(|(tool, _)| *tool == wanted).map(|(_, time)| *time);
    let baseline = time_of(Tool::Nvcc).unwrap_or(f64::NAN);
    let ratio = ours / baseline;
    let goal = goal.map(|goal| format!("{goal:.2}{}", if ratio > goal { ", **missed**" } else { "" }));
    let peers = others.iter().filter(|(tool, _)| *tool != Tool::Nvcc);
    let peers = Vec::from_iter(peers.map(|(tool, time)| format!("{tool:?} {time:.1} s ({:.2})", time / baseline)));
    println!(
        "| {case} | {ours:.1} s | {baseline:.1} s | {ratio:.3} | {} | {} |",
        goal.unwrap_or_default(),
        peers.join(", ")
    );
}
