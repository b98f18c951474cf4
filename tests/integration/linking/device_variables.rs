//! A device variable that would silently be two.

use super::program::{Library, script};
use crate::support::{Run, Space};

#[test]
fn an_extern_variable_needs_rdc_where_it_is_used() {
    let space = Space::new().package("[@.module.ops]\nsources = ['k']\nlauncher = 'none'", "");
    space.write("k/table.cu", "namespace n { __constant__ int table[2] = {4, 5}; }");
    space.write(
        "k/read.cu",
        "namespace n { extern __constant__ int table[2]; }\n__global__ void read(int *p) { *p = 0; }",
    );
    space.script("out").succeeds();
    space.replace("k/read.cu", "= 0", "= n::table[*p]");
    space.script("out").fails().says(&["read.cu: `n::table` is declared `extern`", "rdc = true"]);
    space.replace("Cargo.toml", "sources", "rdc = true\nsources").script("out").succeeds();

    space.manifest("[@.module.ops]\nkind = 'static'\nsources = ['k']");
    space.replace(
        "k/read.cu",
        "__global__ void read(int *p) { *p = n::table[*p]; }",
        "void set(int *p) { cudaMemcpyToSymbol(n::table, p, 8); }",
    );
    space.script("out").fails().says(&["`n::table` is declared `extern`"]);
}

#[test]
fn a_crate_cannot_use_another_crates_mutable_variable() {
    let module = "[@.module.ops]\nsources = ['k.cu']\nlauncher = 'none'\nrdc = true\n";
    let space = Space::new().package(&format!("{module}export = true"), "");
    space.write(
        "k.cu",
        "__device__ int counter = 5; extern __device__ const int table[2] = {1, 2};\n\
         static __device__ int step() { return counter++; } __device__ int bump() { return step(); }\n\
         __device__ int once() { static int done; return done++; } __device__ int look(int n) { return table[n]; }",
    );
    let base = Library::build(&space, "base", "1.0.0", "");
    space.manifest(&format!("{module}uses = ['base']"));
    let dependent = |expression: &str| {
        let declarations = "extern __device__ int counter; __device__ int bump(), once(), look(int);";
        space.write("k.cu", &format!("{declarations}\n__global__ void k(int *p) {{ *p = {expression}; }}"));
        let mut script = script(&space, "app", "2.0.0");
        script.envs(base.metadata());
        script
    };
    dependent("look(*p)").succeeds();
    dependent("bump()").fails().says(&["`counter` of another crate through `bump`", "pass a pointer"]);
    dependent("counter").fails().says(&["`counter` of another crate, and"]);
    dependent("once()").fails().says(&["done` of another crate"]);
}
