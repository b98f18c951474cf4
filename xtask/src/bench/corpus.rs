//! The parts that set cudagen beside cudaforge and ccache on the corpus, and measure what it adds to a build.

use super::contenders::Contenders;
use super::measure::{own_usage, seconds};
use crate::setup::{Workspace, install_system_packages};
use anyhow::{Context, Result};
use xshell::cmd;

/// Reached by the kernels that multiply a q6_K matrix with a vector.
const DEVICE_FUNCTION: &str = "float vec_dot_q6_K_q8_1_impl_mmvq(";

fn heading() {
    println!("\n| Case | cudagen | Ninja + nvcc | Ratio | cudaforge | Ninja + ccache |\n|---|---|---|---|---|---|");
}

fn row(case: &str, ours: f64, ninja: f64, others: &[f64]) {
    let other = |index: usize| others.get(index).map(|time| format!("{time:.1} s")).unwrap_or_default();
    println!("| {case} | {ours:.1} s | {ninja:.1} s | {:.2} | {} | {} |", ours / ninja, other(0), other(1));
}

/// Leaves the times sorted.
fn median(times: &mut [f64]) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

pub fn edits(all: &Contenders) -> Result<()> {
    let sh = &all.workspace.sh;
    install_system_packages(sh, &[("ccache", "command -v ccache")])?;
    heading();
    let script = all.script("")?;
    let forge = all.script("forge")?;
    let peers =
        || Ok::<_, anyhow::Error>([seconds(all.cargo("forge", "build"))?, seconds(all.ninja("ccache", "90")?)?]);
    let cold = seconds(all.ninja("", "90")?)?;
    let others = [seconds(all.alone(&forge, "forge")?)?, seconds(all.ninja("ccache", "90")?)?];
    row("cold, `90`", seconds(all.alone(&script, "")?)?, cold, &others);

    // cudaforge has just shown its cold time, and keeps nothing outside `OUT_DIR`.
    seconds(all.cargo("", "build"))?;
    seconds(all.cargo("", "clean --package corpus"))?;
    sh.remove_path(all.folder.join(".ninjaccache"))?;
    row("after `cargo clean -p`", seconds(all.cargo("", "build"))?, cold, &peers()?);

    let header = all.folder.join("kernels/cuda_utils.cuh");
    sh.write_file(&header, format!("// a comment\n{}", sh.read_file(&header)?))?;
    row(
        "a comment added to a shared header",
        seconds(all.cargo("", "build"))?,
        seconds(all.ninja("", "90")?)?,
        &peers()?,
    );

    // An edit that changes the machine code, just inside the body that follows `start`.
    let file = all.folder.join("kernels/quantized.cu");
    let edit = |start: &str| {
        let mut text = sh.read_file(&file)?;
        let at = text
            .find(start)
            .and_then(|at| Some(at + text[at..].find('{')?))
            .with_context(|| format!("no `{start}`"))?;
        text.insert_str(at + 1, " __nanosleep(1); ");
        sh.write_file(&file, text)?;
        seconds(all.cargo("", "build"))
    };
    let text = sh.read_file(&file)?;
    let heads = text.split("\nextern \"C\" __global__").skip(1).filter_map(|rest| rest.split_inclusive('(').next());
    let mut times = heads.step_by(12).map(edit).collect::<Result<Vec<_>>>()?;
    let typical = median(&mut times);
    // The peers compile the whole file whichever part changed, so they are timed once.
    let ninja = seconds(all.ninja("", "90")?)?;
    let others = peers()?;
    row(&format!("one kernel edited in `quantized.cu`, median of {}", times.len()), typical, ninja, &others);
    row("the same, worst", times[times.len() - 1], ninja, &others);
    row("a device function edited there", edit(DEVICE_FUNCTION)?, ninja, &others);
    Ok(())
}

pub fn architectures(all: &Contenders) -> Result<()> {
    let script = all.script("")?;
    let list = "80;86;89;90";
    let usage = own_usage(all.alone(&script, "")?.env("CUDAGEN_ARCH", list))?;
    heading();
    row(&format!("cold, `{list}`"), usage.wall, seconds(all.ninja("", list)?)?, &[]);
    println!("\nThe build script's own peak memory there: {} MiB\n", usage.peak_mebibytes);
    Ok(())
}

/// The corpus crate's host-callable sources as a CMake project.
pub fn cmake(all: &Contenders) -> Result<()> {
    let Workspace { sh, command, .. } = all.workspace;
    let jobs = &all.jobs;
    let module = "[package.metadata.cudagen.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['m']";
    let folder = all.write_crate("driven", "corpus-driven", module, "")?;
    let project = format!(
        "cmake_minimum_required(VERSION 3.18)\nproject(m CXX CUDA)\nfile(GLOB sources {0}/moe/moe_gguf.cu {0}/moe/moe_wmma*.cu {0}/mmvq_gguf.cu)\n\
         add_library(m ${{sources}})\ntarget_compile_options(m PRIVATE --expt-relaxed-constexpr)\n",
        sh.var("CORPUS_DIR")?
    );
    sh.write_file(folder.join("native/CMakeLists.txt"), project)?;
    let ours =
        seconds(all.alone(&all.script("driven")?, "driven")?.env("CARGO_CFG_TARGET_ARCH", std::env::consts::ARCH))?;
    let list = cmd!(sh, "{command} arch --format cmake").read()?;
    let options = [
        "-DCMAKE_BUILD_TYPE=Release",
        "-DCMAKE_POSITION_INDEPENDENT_CODE=ON",
        &format!("-DCMAKE_CUDA_ARCHITECTURES={list}"),
    ];
    let configure = seconds(
        cmd!(sh, "cmake -S {folder}/native -B {folder}/plain {options...}").env("CUDACXX", all.workspace.nvcc()?),
    )?;
    let plain = configure + seconds(cmd!(sh, "cmake --build {folder}/plain --parallel {jobs}"))?;
    println!(
        "\nA cold CMake project: driven {ours:.1} s, configured and built by hand {plain:.1} s, ratio {:.2}\n",
        ours / plain
    );
    Ok(())
}

pub fn overhead(all: &Contenders) -> Result<()> {
    let Workspace { sh, root, .. } = all.workspace;
    let helpers = [
        "cudaforge = '=0.1.6'".into(),
        format!("cudagen = {{ path = {root:?}, default-features = false }}"),
        format!("cudagen.path = {root:?}"),
    ];
    let mut times = [const { Vec::new() }; 3];
    for (index, helper) in (0..3).flat_map(|_| helpers.iter().enumerate()) {
        let folder = all.write_crate("helper", "helper", "", "")?;
        sh.write_file(
            folder.join("Cargo.toml"),
            format!("[package]\nname = 'helper'\nedition = '2024'\n[workspace]\n[build-dependencies]\n{helper}"),
        )?;
        sh.write_file(folder.join("build.rs"), "fn main() {}")?;
        sh.remove_path(folder.join("target"))?;
        seconds(all.cargo("helper", "fetch"))?;
        // As for any dependency from a registry or from git: Cargo keeps incremental state only for paths.
        times[index].push(seconds(all.cargo("helper", "build --target-dir target").env("CARGO_INCREMENTAL", "0"))?);
    }
    let [forge, without, with] = times.map(|mut times| median(&mut times));
    println!(
        "\nCompiling the helper: cudaforge {forge:.1} s, cudagen without bindgen {without:.1} s ({:.2}), with {with:.1} s ({:.2})",
        without / forge,
        with / forge
    );

    // With everything in the cache, all the time is our own.
    let folder =
        all.write_crate("many", "corpus-many", "[package.metadata.cudagen.module.k]\nsources = ['kernels']", "")?;
    let script = all.script("many")?;
    for count in [all.sources.len(), 10 * all.sources.len()] {
        for number in 0..count {
            sh.write_file(
                folder.join(format!("kernels/{number}.cu")),
                format!("__global__ void k{number}(float* p) {{ *p = {number}; }}"),
            )?;
        }
        seconds(all.alone(&script, "many")?)?;
        println!(
            "The build script with {count} small sources, all in the cache: {:.2} s",
            seconds(all.alone(&script, "many")?)?
        );
    }
    Ok(())
}
