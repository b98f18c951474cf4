//! How cudagen's own time grows with the kernels of one source.

use super::contenders::Contenders;
use super::measure::{Usage, own_usage};
use anyhow::Result;
use std::fmt::Write;

pub fn run(all: &Contenders) -> Result<()> {
    let module = "[package.metadata.cudagen.module.k]\nsources = ['kernels']";
    let folder = all.write_crate("growth", "corpus-growth", module, "")?;
    let sh = &all.workspace.sh;
    let script = all.script("growth")?;
    // ptxas takes many minutes for one image of 10,000 kernels, so only PTX is built.
    let run = || own_usage(all.alone(&script, "growth")?.env("CUDAGEN_ARCH", "90-virtual"));
    for count in [1_000, 10_000] {
        let text = source(count);
        sh.write_file(folder.join("kernels/k.cu"), &text)?;
        let Usage { own, children: tools, .. } = run()?;
        sh.write_file(folder.join("kernels/k.cu"), text.replacen("x + 0", "x - 1", 1))?;
        let own_for_edit = run()?.own;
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
             __global__ void with_struct{n}(const __grid_constant__ P{n} p) {{ *p.out = p.n; }}\n\
             template __global__ void instance<{n}>(float *);"
        );
    }
    text
}
