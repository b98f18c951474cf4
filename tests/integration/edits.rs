//! What an edit recompiles, in the dev profile.

use crate::support::{CUDARC, Run, Space, machine_code, skipped, toolkit};

const KERNELS: &str = r#"#include "common.cuh"
__device__ float helper(float x) { return x * 10; }
__device__ float unreached(float x) { return x * 11; }
static __device__ float only_for_d(float x) { return x * 12; }
__device__ const float table[2] = {1, 2};
extern "C" __global__ void a(float* p) { *p = helper(*p); }
extern "C" __global__ void b(float* p) { *p = helper(*p) + 13; }
extern "C" __global__ void c(float* p, int i) { *p = table[i] * 14; }
extern "C" __global__ void d(float* p) { *p = only_for_d(*p) * SCALE; }
namespace { __global__ void e(float* p) { *p = 15; } }
void host() { e<<<1, 1>>>(nullptr); }
"#;

fn project(settings: &str) -> Space {
    let main = "module!(k); fn main() { print!(\"{}\", k::image_for(\"c\") == k::image_for(\"a\")); }";
    let space =
        Space::new().package(&format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['cuda']\n{settings}"), main);
    space.write("cuda/k.cu", KERNELS).write("cuda/common.cuh", "#define SCALE 2\n");
    space
}

/// What the front end was run for.
fn compiled(space: &Space) -> String {
    let steps = space.script("out").succeeds().never_says(": warning: ").never_says("plain nvcc").steps();
    steps.iter().filter_map(|step| step.strip_prefix("cuda/k.cu: compile ")?.strip_suffix(" for 90")).collect()
}

#[test]
fn an_edit_compiles_the_kernels_that_can_reach_it() {
    let space = project("");
    assert_eq!(compiled(&space), "the whole file");
    for (old, new, expected) in [
        ("* 14", "* 24", "only c"),
        ("* 10", "* 20", "only a, b"),
        ("= 15", "= 25", "only e"),
        ("* 11", "* 21", ""),
        ("* 24", "* 14", "only c"),
        ("static __device__", "struct New { static constexpr int n = 16; };\nstatic __device__", ""),
        ("* 12", "* New::n", "only d"),
        ("n = 16", "n = 26", "only d"),
        ("void host", "extern \"C\" __global__ void added(int* p) { *p = 1; }\nvoid host", "only added"),
        ("__device__ float helper", "// a comment\n\n__device__ float helper", ""),
        ("{1, 2}", "{1, 3}", "the whole file"),
        ("* SCALE; }", "* SCALE; static int calls; *p += calls++; }", "the whole file"),
        ("* 14", "* 34", "only c"),
    ] {
        space.replace("cuda/k.cu", old, new);
        assert_eq!(compiled(&space), expected, "{new}");
        if expected == "only a, b" {
            let served = space.served("out");
            assert_eq!(
                Vec::from_iter(machine_code(&served["a"]).into_keys()),
                ["a", "b"],
                "emptied kernels must not stay"
            );
            assert!(served["a"] != served["c"] && served["c"] != served["d"]);
        }
    }
}

#[test]
fn the_bindings_follow_an_edit_that_compiles_only_some_kernels() {
    let space = project("");
    compiled(&space);
    compiled(space.replace("cuda/k.cu", "+ 13", "+ 23"));
    let patch = space.served("out").remove("b").unwrap();
    assert_eq!(
        compiled(space.replace("cuda/k.cu", "void c(float* p, int i)", "void renamed(float* p, short i)")),
        "only renamed"
    );
    let served = space.served("out");
    assert!(!served.contains_key("c") && !machine_code(&served["a"]).contains_key("c"));
    assert!(!patch.exists(), "the image of an earlier edit is left");
    assert!(space.read("../out/cudagen/k.rs").contains("i: i16"));
}

#[test]
fn errors_and_warnings_keep_their_lines() {
    let space = project("");
    compiled(&space);
    space
        .replace("cuda/k.cu", "* 11", "* oops")
        .script("out")
        .fails()
        .says(&["cuda/k.cu:3: error: identifier \"oops\""]);
    space.replace("cuda/k.cu", "* oops", "* 11").replace("cuda/k.cu", "* 14;", "* 14;\n\nint idle;\n");
    for _ in 0..2 {
        space.script("out").succeeds().says(&["cuda/k.cu:10: warning: variable \"idle\""]).never_says("only_for_d");
    }
    space.script("release").env("PROFILE", "release").succeeds().says(&["cuda/k.cu:10: warning"]);
    space.replace("cuda/k.cu", "#include", "\n\n#include");
    let moved = space.script("release").env("PROFILE", "release").succeeds();
    assert_eq!(moved.says(&["cuda/k.cu:12: warning", "cuda/k.cu changed"]).steps(), ["cuda/k.cu: preprocess for 90"]);
}

#[test]
fn the_program_gets_the_edited_image_and_release_output_has_no_history() {
    let space = project("");
    assert_eq!(space.cargo("run").succeeds().stdout, "true");
    space.replace("cuda/k.cu", "* 14", "* 24");
    assert_eq!(space.cargo("run").succeeds().stdout, "false");

    let fresh = project("");
    fresh.replace("cuda/k.cu", "* 14", "* 24");
    let [with_history, without] = [&space, &fresh].map(|space| {
        space.script("release").env("PROFILE", "release").succeeds();
        ["k.rs", "k/k.fatbin"].map(|file| std::fs::read(space.outside("release/cudagen").join(file)).unwrap())
    });
    assert!(with_history == without);
}

#[test]
fn function_pointers_and_public_images_keep_a_file_whole() {
    let space = project("incremental = false");
    compiled(&space);
    assert_eq!(compiled(space.replace("cuda/k.cu", "* 14", "* 24")), "the whole file");

    let space = project("");
    space.write("cuda/common.cuh", "#define SCALE 2\n__global__ void call(void (*f)()) { f(); }\n");
    compiled(&space);
    assert_eq!(compiled(space.replace("cuda/k.cu", "* 14", "* 24")), "the whole file");
}

#[test]
fn an_edit_that_changes_a_kernels_ptx_in_any_way_compiles_that_kernel() {
    let space = project("");
    space.fixture("edits", "edits").write("cuda/k.cu", &space.read("edits/pairs.cu"));
    compiled(space.write("cuda/version.h", "#define VERSION 1"));
    assert!(compiled(space.write("cuda/version.h", "#define VERSION 2")).starts_with("only "));
    let served = space.served("out");
    if !served.contains_key("cluster_limit") {
        assert!(toolkit().version() < cudagen::Version::new(12, 6), "the kernels for newer toolkits are missing");
        skipped("edits to `__maxnreg__`, cluster limits and NaNs, which need CUDA 12.6");
    }
    let base = &served["_Z9unchangedILi0EEvPi"];
    let stale = served.iter().filter(|(symbol, image)| (*image == base) != symbol.contains("unchanged"));
    assert_eq!(Vec::from_iter(stale.map(|(symbol, _)| symbol)), [""; 0]);
}
