//! `cargo xtask bench`: the corpus built by cudagen and by Ninja, side by side with the same jobs.

use crate::setup::Workspace;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::time::Instant;
use xshell::cmd;

const FLAGS: &str = "--expt-relaxed-constexpr -std=c++17 -O3";
const ROUNDS: usize = 3;

pub fn run(workspace: &Workspace) -> Result<()> {
    let sh = &workspace.sh;
    workspace.use_tested_toolkit()?;
    let jobs = std::thread::available_parallelism()?.to_string();
    let project = workspace.target.join("bench");
    sh.remove_path(&project)?;
    let sources = write_project(workspace, &project)?;
    write_ninja_file(workspace, &project, &sources)?;
    sh.set_var("CUDAGEN_ARCH", "90");
    let script = build_script(workspace, &project)?;

    let (mut ours, mut ninja) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        for folder in ["out", "cache", "ninja"] {
            sh.remove_path(project.join(folder))?;
        }
        let alone = cmd!(sh, "{script}").env("CARGO_MANIFEST_DIR", &project).env("OUT_DIR", project.join("out"));
        ours.push(seconds(alone.env("NUM_JOBS", &jobs).env("CUDAGEN_CACHE_DIR", project.join("cache")))?);
        ninja.push(seconds(cmd!(sh, "ninja -C {project} -j {jobs}"))?);
    }
    let (ours, ninja) = (median(ours), median(ninja));
    println!(
        "cold build for 90, {jobs} jobs, median of {ROUNDS}: cudagen {ours:.1} s, Ninja + nvcc {ninja:.1} s, ratio {:.2}",
        ours / ninja
    );
    Ok(())
}

fn seconds(command: xshell::Cmd) -> Result<f64> {
    let start = Instant::now();
    command.quiet().ignore_stdout().run()?;
    Ok(start.elapsed().as_secs_f64())
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

/// A crate with a copy of the corpus. Gives the sources' names.
fn write_project(workspace: &Workspace, project: &Path) -> Result<Vec<String>> {
    let (sh, kernels) = (&workspace.sh, project.join("kernels"));
    sh.create_dir(&kernels)?;
    let mut sources = Vec::new();
    for path in sh.read_dir(sh.var("CORPUS_DIR")?)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if name.contains(".cu") && name != "mmvq_gguf.cu" {
            sh.copy_file(&path, &kernels)?;
            sources.extend(name.ends_with(".cu").then_some(name));
        }
    }
    let manifest = sh.read_file(workspace.root.join("templates/kernel/Cargo.toml.in"))?;
    let flags = format!("flags = {:?}\nsources = ", FLAGS.split(' ').collect::<Vec<_>>());
    let manifest =
        manifest.replace("@NAME@", "corpus").replace("@CUDAGEN@", &format!("{{ path = {:?} }}", workspace.root));
    sh.write_file(project.join("Cargo.toml"), manifest.replace("sources = ", &flags) + "\n[workspace]\n")?;
    sh.copy_file(workspace.root.join("templates/common/build.rs"), project)?;
    sh.write_file(project.join("src/lib.rs"), "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/kernels.rs\"));\n")?;
    Ok(sources)
}

fn write_ninja_file(workspace: &Workspace, project: &Path, sources: &[String]) -> Result<()> {
    let (command, nvcc) = (&workspace.command, workspace.nvcc()?);
    let gencode = cmd!(workspace.sh, "{command} arch 90").read()?;
    let mut text = format!(
        "builddir = ninja\nrule nvcc\n  command = '{}' -fatbin {FLAGS} {gencode} -MD -MF $out.d -o $out $in\n  depfile = $out.d\n",
        nvcc.display()
    );
    text.extend(sources.iter().map(|name| format!("build ninja/{name}.fatbin: nvcc kernels/{name}\n")));
    Ok(workspace.sh.write_file(project.join("build.ninja"), text)?)
}

/// Compiled as a user's is, so without optimisation.
fn build_script(workspace: &Workspace, project: &Path) -> Result<PathBuf> {
    let messages = workspace.cargo_in(project)?.args(["build", "--message-format=json-render-diagnostics"]).read()?;
    let mut messages = messages.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
    let is_ours = |message: &serde_json::Value| {
        message["manifest_path"].as_str().is_some_and(|path| Path::new(path).starts_with(project))
    };
    let script = messages.find(|message| is_ours(message) && message["target"]["kind"][0] == "custom-build");
    script.and_then(|message| Some(message["filenames"][0].as_str()?.into())).context("Cargo built no build script")
}
