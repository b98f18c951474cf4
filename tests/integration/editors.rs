//! What editors get: a compile database, and diagnostics that they can link to.

use crate::support::{Run, Space, provided};

#[test]
fn clangd_reads_the_sources_through_the_database_even_while_they_do_not_compile() {
    let space = Space::new().package(
        "[@.module.k]\nsources = ['cuda']\ninclude = ['inc']\ndefines = { N = 4 }\nlauncher = 'none'",
        "fn main() {}",
    );
    let source = "#include <cuda_fp16.h>\n#include <own.h>\n__global__ void k(__half* p) { p[threadIdx.x] = __float2half(N * OWN); __syncthreads(); }\n";
    space.write("inc/own.h", "#define OWN 2").write("cuda/k.cu", &format!("{source}int broken = oops;"));
    space.write("compile_commands.json", r#"[{"directory": "/", "file": "other.c", "command": "cc other.c"}]"#);
    let place = format!("{}:4: error: identifier \"oops\"", space.path("cuda/k.cu").display());
    space.cudagen("compile-commands").succeeds().says(&[&place, "(sources: 1)"]);
    assert!(space.read("compile_commands.json").contains("other.c"));

    let check = || {
        let mut clangd = space.command(provided("CLANGD"));
        clangd.args(["--check=cuda/k.cu", "--check-locations=false"]);
        clangd
    };
    check().ends_with(&[3]).says(&["undeclared identifier 'oops'", "1 errors"]);
    space.write("cuda/k.cu", source);
    check().succeeds();
}
