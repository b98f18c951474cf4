//! How cudagen's own time grows with the kernels of one source.

use super::contenders::Contenders;
use anyhow::{Context, Result, ensure};
use std::fmt::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

/// The unit of the times in `/proc`, which Linux fixes for programs.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn run(all: &Contenders) -> Result<()> {
    let module = "[package.metadata.cudagen.module.k]\nsources = ['kernels']";
    let (folder, sh) = (all.write_crate("growth", "corpus-growth", module, "")?, &all.workspace.sh);
    let script = all.script("growth")?;
    // ptxas takes many minutes for one image of 10,000 kernels, so only PTX is built.
    let run = || cpu_seconds(all.alone(&script, "growth")?.env("CUDAGEN_ARCH", "90-virtual").into());
    for count in [1_000, 10_000] {
        let text = source(count);
        sh.write_file(folder.join("kernels/k.cu"), &text)?;
        let (own, tools) = run()?;
        sh.write_file(folder.join("kernels/k.cu"), text.replacen("x + 0", "x - 1", 1))?;
        let (own_for_edit, _) = run()?;
        println!(
            "{count} kernels: {own:.1} s of the build script's own CPU, {:.2} of the compilers' {tools:.1} s; \
             {own_for_edit:.1} s after an edit",
            own / tools
        );
    }
    Ok(())
}

/// Kernels of the four usual sorts, with a struct, a variable and a device function for each group of four.
fn source(count: usize) -> String {
    let mut text = "template <int N> __global__ void instance(float *p) { *p = N; }\n".to_owned();
    for n in 0..count / 4 {
        let _ = writeln!(
            text,
            "struct P{n} {{ float *out; int n; }};\n\
             __constant__ float gain{n};\n\
             __device__ float add{n}(float x) {{ return x + {n}; }}\n\
             extern \"C\" __global__ void plain{n}(float *p, size_t n) {{ p[n] = add{n}(*p); }}\n\
             __global__ void mangled{n}(float *p) {{ *p = gain{n}; }}\n\
             __global__ void with_struct{n}(P{n} p) {{ *p.out = p.n; }}\n\
             template __global__ void instance<{n}>(float *);"
        );
    }
    text
}

/// Runs a command, and returns its own CPU time and that of its children.
fn cpu_seconds(mut command: Command) -> Result<(f64, f64)> {
    let mut child = command.stdout(Stdio::null()).spawn()?;
    // A process that has ended keeps its times in `/proc` until it is waited for.
    let fields = loop {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", child.id()))?;
        let (_, after_name) = stat.rsplit_once(") ").context("`/proc` has an unknown form")?;
        if after_name.starts_with('Z') {
            break after_name.split(' ').skip(11).take(4).map(str::parse).collect::<Result<Vec<f64>, _>>()?;
        }
        std::thread::sleep(Duration::from_millis(50));
    };
    ensure!(child.wait()?.success(), "the build script failed");
    Ok(((fields[0] + fields[1]) / TICKS_PER_SECOND, (fields[2] + fields[3]) / TICKS_PER_SECOND))
}
