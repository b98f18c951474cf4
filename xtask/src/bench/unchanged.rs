//! Builds that know nothing of cudagen, through `exec`: cold, in a second checkout, and after an edit.

use super::bundle::Bundle;
use super::measure::seconds_and_output;
use super::ninja::{Ninja, print_heading, print_row};
use super::projects::Project;
use super::race::{Edit, MMVQ, NAP};
use super::request::{Selection, Tool};
use anyhow::{Context, Result};
use xshell::cmd;

const EXTENSION: &str = include_str!("../../../tests/gpu/any-build/extension.cu");
/// Builds the extension in a folder, and prints the seconds that this took, without those for importing PyTorch.
const LOAD: &str = "import sys, time, torch.utils.cpp_extension as e; start = time.time(); \
                    e.load('scaling', ['extension.cu'], build_directory=sys.argv[1]); print('took', time.time() - start)";

pub fn run(bundle: &Bundle, selection: &Selection) -> Result<()> {
    selection.cases_among(&["candle", "ggml", "pytorch"])?;
    print_heading();
    for case in selection.cases_or(&["candle", "ggml"]) {
        match case {
            "candle" => with_ninja(bundle, selection, case, Project::Candle)?,
            "ggml" => with_ninja(bundle, selection, case, Project::Ggml)?,
            _ => with_pytorch(bundle)?,
        }
    }
    Ok(())
}

fn with_ninja(bundle: &Bundle, selection: &Selection, name: &str, project: Project) -> Result<()> {
    let folder = bundle.work_folder(&format!("exec-{name}"))?;
    let recipe = bundle.copy(project, &folder, &selection.request.sample)?;
    let mut cold = Vec::new();
    let mut second = Vec::new();
    let mut edited = Vec::new();
    for &tool in [Tool::Exec, Tool::Nvcc].iter().chain(&selection.request.peers) {
        let checkout = |number| {
            Ninja::new(
                bundle.workspace,
                tool,
                &recipe,
                &folder.join("native"),
                &folder.join(format!("{tool:?}-{number}")),
            )
        };
        let mut ninja = checkout(1)?;
        let first = ninja.cold()?.0;
        cold.push((tool, first));
        if tool.has_cache() {
            ninja = checkout(2)?;
        }
        second.push((tool, if tool.has_cache() { ninja.cold()?.0 } else { first }));
        if project == Project::Candle {
            let source = ninja.folder.join("native").join(MMVQ);
            Edit::InBody("\nmmvq_gguf_quantize_q8_1_f32(", NAP).apply(&bundle.workspace.sh, &source)?;
            edited.push((tool, ninja.build()?.0));
        }
    }
    for (case, times, goal) in [("cold", cold, 1.05), ("second checkout", second, 0.10), ("kernel", edited, 0.15)] {
        if let [(_, ours), others @ ..] = &times[..] {
            print_row(&format!("exec/{name}, {case}"), *ours, Some(goal), others);
        }
    }
    Ok(())
}

fn with_pytorch(bundle: &Bundle) -> Result<()> {
    let sh = &bundle.workspace.sh;
    let folder = bundle.work_folder("exec-pytorch")?;
    let command = &bundle.workspace.command;
    let load = |name: &str, is_cached: bool| -> Result<f64> {
        let build = sh.create_dir(folder.join(name))?;
        let exec = [command.as_os_str(), "exec".as_ref(), "--incremental".as_ref(), "--".as_ref()];
        let exec = if is_cached { &exec[..] } else { &[] };
        let python = cmd!(sh, "env -C {folder} {exec...} python3 -c {LOAD} {build}");
        let python = python.env("CUDAGEN_CACHE_DIR", folder.join("cache")).env("TORCH_CUDA_ARCH_LIST", "9.0");
        let (_, output) = seconds_and_output(python.envs([("CUDAGEN_JOBS", "2"), ("CUDAGEN_EXPLAIN", "1")]))?;
        sh.write_file(folder.join(format!("{name}.log")), &output)?;
        let time = output.lines().find_map(|line| line.strip_prefix("took ")).context("Python printed no time")?;
        Ok(time.parse()?)
    };
    sh.write_file(folder.join("extension.cu"), EXTENSION)?;
    let plain = [(Tool::Nvcc, load("plain", false)?)];
    print_row("exec/pytorch, cold", load("first", true)?, None, &plain);
    print_row("exec/pytorch, second folder", load("second", true)?, Some(0.10), &plain);
    Edit::Replace("* 2.0f", "* 3.0f").apply(sh, &folder.join("extension.cu"))?;
    print_row("exec/pytorch, kernel", load("first", true)?, Some(0.45), &plain);
    Ok(())
}
