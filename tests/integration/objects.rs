//! The two halves of a `static` module's objects, and what each change compiles of them.

mod leftovers;

use crate::support::{Run, Space, machine_code, toolkit};
use std::process::Command;

const SOURCE: &str = r#"#include "common.cuh"
template <int N> __global__ void fill(float* p) { *p = N * SCALE; }
namespace { __global__ void hidden(float* p) { *p = 11; } }
__global__ void other(float* p) { *p = 12; }
__global__ void last(float* p) { *p = Limits::most; }
extern "C" int run(float* p) {
    fill<1><<<1, 1>>>(p);
    fill<2><<<1, 1>>>(p);
    hidden<<<1, 1>>>(p);
    return 13;
}
"#;
const HEADER: &str = "constexpr int SCALE = 14;\nstruct Limits { static constexpr int most = 15; };\n";

fn project(settings: &str) -> Space {
    let manifest = format!("[@.module.k]\nkind = 'static'\nsources = ['cuda']\n{settings}");
    let space = Space::new().package(&manifest, "module!(k); fn main() { print!(\"{}\", unsafe { k::run(0 as _) }); }");
    space.write("cuda/k.cu", SOURCE).write("cuda/common.cuh", HEADER);
    space
}

fn dev(space: &Space) -> Command {
    let mut script = space.script("out");
    script.env("OPT_LEVEL", "0").env("DEBUG", "true");
    script
}

fn release(space: &Space) -> Command {
    let mut script = space.script("release");
    script.env("PROFILE", "release");
    script
}

/// The steps that optimise code.
fn work(mut script: Command) -> String {
    let steps = script.succeeds().never_says("plain nvcc").steps();
    let steps = steps.iter().filter_map(|step| step.strip_prefix("cuda/k.cu: "));
    let costly = steps.filter(|step| step.starts_with("compile") || step.starts_with("assemble"));
    costly.map(|step| step.replace(" for 90", "")).collect::<Vec<_>>().join("; ")
}

#[test]
fn each_change_compiles_only_its_half_and_its_kernels() {
    let space = project("");
    assert_eq!(work(dev(&space)), "assemble the whole file; compile the host code; compile the whole file");
    assert_eq!(work(release(&space)), "compile the host code");
    for (file, old, new, expected) in [
        ("common.cuh", "15; };\n", "15; };\n// The end.\n", ""),
        ("k.cu", "return 13", "return 23", "compile the host code"),
        ("common.cuh", "// The end.", "inline int on_host() { return 1; }", "compile the host code"),
        ("k.cu", "= 12", "= 22", "assemble only other; compile only other"),
        ("k.cu", "= 11", "= 21", "assemble only hidden; compile only hidden"),
        ("common.cuh", "= 15", "= 25", "assemble only last; compile only last; compile the host code"),
        ("k.cu", "fill<2>", "fill<3>", "assemble the whole file; compile only fill; compile the host code"),
    ] {
        assert_eq!(work(dev(space.replace(&format!("cuda/{file}"), old, new))), expected, "{new}");
    }
    let kernels = machine_code(&space.outside("out/cudagen/k/k.o"));
    let lines = |symbol: &str| kernels[symbol].lines().count();
    assert_eq!(lines("_Z4fillILi1EEvPf"), lines("_Z4fillILi3EEvPf"), "the instance that stayed was compiled again");

    let mut wider = dev(&space);
    wider.env("CUDAGEN_ARCH", "80;90");
    let steps = work(wider);
    assert_eq!(steps.matches("the whole file").count(), 2, "{steps}");
    assert_eq!(steps.matches("the whole file for 80").count(), 2, "{steps}");
}

#[test]
fn a_patched_object_links_and_runs_and_a_release_has_no_history() {
    let space = project("");
    assert_eq!(space.cargo("run").succeeds().stdout, "13");
    space.replace("cuda/k.cu", "= 12", "= 22").replace("cuda/k.cu", "return 13", "return 23");
    assert_eq!(space.cargo("run").env("CUDAGEN_EXPLAIN", "1").succeeds().says(&["only other"]).stdout, "23");

    let fresh = project("");
    fresh.write("cuda/k.cu", &space.read("cuda/k.cu"));
    let [with_history, without] = [&space, &fresh].map(|space| {
        // The package's name tells its unnamed namespaces from those of other packages.
        release(space).env("CARGO_PKG_NAME", "same").succeeds();
        std::fs::read(space.outside("release/cudagen/k/k.o")).unwrap()
    });
    assert!(with_history == without);
}

#[test]
fn kernels_that_share_a_variable_stay_in_one_image() {
    let space = project("");
    space.replace(
        "cuda/k.cu",
        "__global__ void other(float* p) {",
        "__device__ int calls;\n__global__ void other(float* p) { calls++;",
    );
    work(dev(&space));
    let edited = work(dev(space.replace("cuda/k.cu", "= 12", "= 22")));
    assert_eq!(edited, "assemble the whole file; compile only other");
    assert_same_as_plain(&space, "out");
}

fn assert_same_as_plain(space: &Space, out: &str) {
    space
        .command(toolkit().nvcc())
        .args(["-c", "-arch=sm_90", "-std=c++17", "cuda/k.cu", "-o", "../plain.o"])
        .succeeds();
    let [ours, plain] = [&format!("{out}/cudagen/k/k.o"), "plain.o"].map(|file| {
        let mut code = Vec::from_iter(machine_code(&space.outside(file)).into_values());
        code.sort();
        code
    });
    assert!(ours == plain);
}

#[test]
fn a_split_release_has_plain_machine_code_and_the_same_bytes_whatever_the_jobs_and_the_cache() {
    let [one, other] = [("1", false), ("3", true)].map(|(jobs, is_warm)| {
        let space = project("split = 3");
        if is_warm {
            release(&space).env("CUDAGEN_SPLIT", "false").succeeds().never_says("part 1");
        }
        let mut script = release(&space);
        script.env("CUDAGEN_JOBS", jobs).env("CARGO_PKG_NAME", "same").succeeds().says(&["compile part 3 of 3"]);
        assert_same_as_plain(&space, "release");
        std::fs::read(space.outside("release/cudagen/k/k.o")).unwrap()
    });
    assert!(one == other);

    release(&project(""))
        .env("CUDAGEN_SPLIT", "many")
        .fails()
        .says(&["CUDAGEN_SPLIT cannot be `many`", "fix: use `auto`"]);
    release(&project("split = true")).fails().says(&["`split` cannot be true"]);
}

#[test]
fn real_headers_and_flags_take_the_phases_and_others_say_why_not() {
    let space = project(
        "flags = ['--threads', '2', '--verbose', '-forward-unknown-to-host-compiler', '-pthread', '--use_fast_math']",
    );
    space.write("cuda/common.cuh", &format!("#include <cooperative_groups.h>\n#include <cuda/atomic>\n{HEADER}"));
    work(dev(&space));
    assert!(work(dev(space.replace("cuda/k.cu", "= 12", "= 22"))).contains("compile only other"));

    let space = project("flags = ['--keep-device-functions']");
    dev(&space).succeeds().says(&["plain nvcc compiles it, because `--keep-device-functions` is not known"]);
}

#[test]
fn a_line_number_that_reaches_a_kernel_is_never_stale() {
    let space = project("");
    space.write(
        "cuda/common.cuh",
        &format!("{HEADER}__device__ constexpr int here(int n = __builtin_LINE()) {{ return n; }}\n"),
    );
    work(dev(space.replace("cuda/k.cu", "= 12", "= here()")));
    let moved = work(dev(space.replace("cuda/k.cu", "template <int N>", "\n\ntemplate <int N>")));
    assert!(moved.contains("compile only other"), "{moved}");
}

#[test]
fn a_source_that_asks_whether_it_is_optimised_has_device_code_for_each_profile() {
    let space = project("");
    space.write("cuda/common.cuh", &format!("{HEADER}#ifdef __OPTIMIZE__\n#define SCALE 3\n#endif\n"));
    // An activated conda environment sets one optimisation level for both profiles.
    let by_profile = |mut script: Command| {
        script.env_remove("CFLAGS").env_remove("CXXFLAGS");
        work(script)
    };
    by_profile(dev(&space));
    assert!(by_profile(release(&space)).contains("compile the whole file"));
}

#[test]
fn both_halves_warn_and_fail_at_the_users_lines() {
    let space = project("host-flags = ['-Wunused-parameter']");
    space.replace("cuda/k.cu", "= 12; }", "= 12; int idle; }").replace(
        "cuda/k.cu",
        "extern",
        "void f(int spare) {}\nextern",
    );
    for edit in ["= 11", "= 21"] {
        let warnings = ["cuda/k.cu:4: warning: variable \"idle\"", "cuda/k.cu:6:", "spare"];
        dev(space.replace("cuda/k.cu", "= 11", edit))
            .succeeds()
            .says(&warnings)
            .never_says("cudagen kernel")
            .never_says("plain nvcc");
    }
    space.replace("cuda/k.cu", "return 13;", "\n#ifndef __CUDA_ARCH__\n    return oops;\n#endif");
    dev(&space).fails().says(&["cuda/k.cu:13: error: identifier \"oops\""]);
}

#[test]
fn a_damaged_cache_or_a_second_build_beside_it_never_gives_a_wrong_object() {
    let space = project("");
    work(dev(&space));
    let object =
        |out: &str| machine_code(&space.outside(&format!("{out}/cudagen/k/k.o"))).remove("_Z5otherPf").unwrap();
    for (round, (old, new)) in [("= 12", "= 22"), ("= 22", "= 32"), ("= 32", "= 42")].into_iter().enumerate() {
        let entries = glob::glob(&format!("{}/**/*", space.outside("cache").display())).unwrap().flatten();
        for entry in entries.filter(|path| path.is_file()).skip(round).step_by(3) {
            std::fs::write(entry, "damaged").unwrap();
        }
        space.replace("cuda/k.cu", old, new);
        std::thread::scope(|scope| {
            scope.spawn(|| space.script("beside").succeeds().never_says("plain nvcc").stdout.len());
            work(dev(&space));
        });
        space.command(toolkit().nvcc()).args(["-c", "-arch=sm_90", "cuda/k.cu", "-o", "../plain.o"]).succeeds();
        let plain = machine_code(&space.outside("plain.o")).remove("_Z5otherPf").unwrap();
        // The newest image comes last.
        assert!(object("out").ends_with(&plain) && object("beside").ends_with(&plain), "{new}");
    }
}

#[test]
fn a_program_in_front_of_nvcc_may_treat_one_source_in_its_own_way() {
    let space = project("");
    let special = "case \"$*\" in *cuda/k.cu*) set -- \"$@\" -DSPECIAL;; esac";
    space.write("../front/nvcc", &format!("#!/bin/sh\n{special}\nexec '{}' \"$@\"\n", toolkit().nvcc().display()));
    space.command("chmod").args(["+x", "../front/nvcc"]).succeeds();
    space.write("cuda/common.cuh", &format!("{HEADER}#ifndef SPECIAL\n#error\n#endif\n"));
    dev(&space).env("CUDAGEN_TOOLKIT", space.outside("front/nvcc")).succeeds().says(&["the program in front of nvcc"]);
}

#[test]
fn the_optimisers_warnings_and_a_users_own_silence_survive_slices() {
    let space = project("split = 2\nflags = ['-Werror', 'all-warnings']");
    dev(&space).succeeds().says(&["compile part 2 of 2"]).never_says("because");
    space.replace("cuda/k.cu", "*p = 12;", "int local = *p; atomicAdd(&local, 1); *p = local;");
    dev(&space).fails().says(&["local memory"]);

    let space = project("split = 2\nflags = ['-w']");
    dev(&space).succeeds().says(&["compile part 2 of 2"]).never_says("because");
}

#[test]
fn both_halves_agree_on_a_constant_that_is_made_of_the_sources_path() {
    let space = Space::new();
    let length = "template <int N> __global__ void k() {}\nvoid f() { k<sizeof(__FILE__)><<<1, 1>>>(); }";
    let path = space.write("k.cu", length).path("k.cu");
    for (base, seen) in [("OUT_DIR", path.as_os_str().len()), ("CUDAGEN_BASE_DIR", "k.cu".len())] {
        let mut wrap = space.cudagen("wrap");
        wrap.arg(toolkit().nvcc()).args(["-arch=sm_90", "-c"]).arg(&path).env(base, &space.root);
        wrap.env("CUDAGEN_EXPLAIN", "1").succeeds().never_says("plain nvcc");
        let symbol = format!("_Z1kILi{}EEvv", seen + 1);
        space.command("nm").arg("k.o").succeeds().says(&[&symbol]);
        assert_eq!(Vec::from_iter(machine_code(&space.path("k.o")).into_keys()), [symbol]);
    }
}
