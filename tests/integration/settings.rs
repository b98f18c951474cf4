//! The engine with relocatable code, line information and debug information, against plain nvcc.

use crate::support::{Output, Run, Space, assert_has, cuobjdump, machine_code, toolkit};
use std::path::Path;
use std::process::Command;

const LINKED: &str = "out/cudagen/k/device-link.o";
const KERNELS: &str = r#"extern __device__ float outside(float);
__device__ float gain = 2;
static __device__ int calls;
__device__ __noinline__ float offered(float x) { return x * 11; }
inline __device__ __noinline__ float shared_inline(float x) { return x * 12; }
__global__ void plain(float *p) { *p = outside(*p) * gain + 13; }
template <class T> __global__ void generic(T *p) { __shared__ T s[32]; s[threadIdx.x] = *p; __syncthreads(); *p = s[1] + 14; }
namespace { __global__ void hidden(float *p) { *p += 15; } }
__global__ void counting(float *p) { calls += 16; }
__global__ void calling(float *p) { *p = shared_inline(*p) + 17; }
__global__ void never_launched(float *p) { *p = 1; }
void launch(float *p) { plain<<<1, 1>>>(p); generic<<<1, 1>>>(p); hidden<<<1, 1>>>(p); counting<<<1, 1>>>(p); calling<<<1, 1>>>(p); }
"#;
const OTHER: &str = "extern __device__ float offered(float); __device__ float outside(float x) { return offered(x); }\n\
                     namespace { __global__ void hidden(float *p) { *p = 3; } } void other(float *p) { hidden<<<1, 1>>>(p); }";

fn wrap(space: &Space, words: &str) -> Output {
    let mut command = space.cudagen(&format!("wrap {} -arch=sm_90 {words}", toolkit().nvcc().display()));
    command.env("CUDAGEN_INCREMENTAL", "1").env("CUDAGEN_EXPLAIN", "1").succeeds()
}

fn nvcc(space: &Space, words: &str) -> Command {
    let mut command = space.command(toolkit().nvcc());
    command.arg("-arch=sm_90").args(words.split(' '));
    command
}

fn linked(space: &Space, objects: &str) -> Vec<String> {
    nvcc(space, &format!("-dlink {objects} -o linked.o")).succeeds();
    instructions(&space.path("linked.o"))
}

/// The instructions of each function that a device link has kept, in an order that does not depend on their names.
fn instructions(file: &Path) -> Vec<String> {
    let without_addresses = |code: String| {
        let lines = code.lines().filter_map(|line| line.split_once(';')).map(|(instruction, _)| instruction);
        String::from_iter(lines.map(|line| line.split("0x").next().filter(|_| line.contains("0x")).unwrap_or(line)))
    };
    let mut kept = machine_code(file);
    kept.retain(|name, code| !name.contains("$replaced") || code.contains("STG"));
    let mut all = Vec::from_iter(kept.into_values().map(without_addresses));
    all.sort();
    all
}

/// A package with a relocatable `static` module of these sources.
fn package(sources: &str) -> Space {
    Space::new().package(&format!("[@.module.k]\nkind = 'static'\nsources = [{sources}]\nrdc = true"), "")
}

#[test]
fn an_edit_to_relocatable_code_compiles_what_it_must_and_links_as_nvccs_does() {
    let space = package("'k.cu', 'sub/k.cu'");
    space.write("k.cu", KERNELS).write("sub/k.cu", OTHER);
    space.script("out").succeeds().never_says("plain nvcc");
    wrap(&space, "-dc sub/k.cu -o other.o");
    wrap(&space, "-dc k.cu -o k.o").never_says("plain nvcc");
    for (old, compiled, assembled) in [
        ("13", "compile only plain", "assemble only plain"),
        ("14", "compile only generic", "assemble only generic, plain"),
        ("15", "compile only hidden", "assemble only generic, hidden, plain"),
        ("16", "compile only counting", "assembled again, because an edited kernel uses a `static` device variable"),
        ("17", "compile only calling", "assembled again, because an edited kernel calls a function"),
        ("12", "the edit changes `shared_inline`, which other sources can call", "assemble"),
        ("11", "the edit changes `offered`, which other sources can call", "assemble"),
    ] {
        space.replace("k.cu", old, &format!("7{old}"));
        nvcc(&space, "-dc k.cu -o plain.o").succeeds();
        let plain = linked(&space, "plain.o other.o");
        wrap(&space, "-dc k.cu -o k.o").says(&[compiled]).never_says("plain nvcc").never_says("compile the host code");
        assert_eq!(linked(&space, "k.o other.o"), plain, "{old}");
        assert_has(&cuobjdump("-ptx", &space.path("k.o")), &["never_launched"]);
        space.script("out").succeeds().says(&[compiled, assembled]).never_says("plain nvcc");
        assert_eq!(instructions(&space.outside(LINKED)), plain, "{old}");
    }
}

#[test]
fn an_edited_template_kernel_stays_one_that_other_objects_may_have_too() {
    let space = package("'a.cu', 'b.cu'");
    space.write("h.cuh", "template <class T> __global__ void generic(T *p) { *p += 13; }");
    for name in ["a", "b"] {
        let others = format!("__global__ void {name}1() {{}} __global__ void {name}2() {{}}");
        space.write(
            &format!("{name}.cu"),
            &format!("#include \"h.cuh\"\n{others} void {name}(int *p) {{ generic<<<1, 1>>>(p); }}"),
        );
    }
    space.script("out").succeeds();
    let edited = space.replace("h.cuh", "13", "77").script("out").succeeds();
    edited.says(&["a.cu: assemble only generic", "b.cu: assemble only generic"]);
    assert_has(&machine_code(&space.outside(LINKED))["_Z7genericIiEvPT_"], &["0x4d"]);
    // The driver links the PTX for a later GPU.
    let ptx = cuobjdump("-ptx", &space.outside("out/cudagen/k/libcudagen_k_cudagen.a"));
    assert!(ptx.contains(", 77;") && !ptx.contains(", 13;"), "{ptx}");
}

/// The `.loc` lines of a kernel, with the path in place of the file's number.
fn places(ptx: &str, kernel: &str) -> Vec<String> {
    let file = |number: &str| ptx.split_once(&format!(".file\t{number} ")).unwrap().1.lines().next().unwrap();
    let code = ptx.split_once(&format!(".entry {kernel}")).unwrap().1.split("\n}").next().unwrap();
    let places = code.lines().filter_map(|line| line.strip_prefix("\t.loc\t")?.split(',').next()?.split_once(' '));
    places.map(|(number, rest)| format!("{} {rest}", file(number))).collect()
}

#[test]
fn a_kernel_that_only_moves_gets_its_new_lines_and_columns() {
    let space = Space::new();
    space.write(
        "h.cuh",
        "__device__ inline float twice(float x) {\n  asm volatile(\"pmevent 1;\");\n  return x * 2;\n}\n",
    );
    space.write(
        "k.cu",
        "#include \"h.cuh\"\n__global__ void a(float *p) {\n  *p += 11;\n}\n\
         __global__ void b(float *p) { *p = twice(*p); } __global__ void c(float *p) { *p = 3; }\n\
         template <int N> __global__ void d(float *p) { *p = N; }\n\
         template __global__ void d<1>(float *); template __global__ void d<12>(float *);\n\
         __global__ void e(float *p) { *p = 5; }\n__global__ void f(float *p) { *p = 6; }\n",
    );
    wrap(&space, "-ptx k.cu");
    for (file, old, new, expected) in [
        ("k.cu", "#include", "#include", "compile the whole file"),
        ("k.cu", "  *p += 11;", "  *p += 11;\n  p[1] = 0;", "compile only a for"),
        ("h.cuh", "__device__", "// a comment\n\n__device__", "no kernel has changed"),
        ("k.cu", "twice(*p);", "twice(*p) + 1;", "compile only b, c for"),
        ("k.cu", "d<12>", "d<13>", "compile only d for"),
        ("h.cuh", "  asm", "      asm", "compile only b for"),
    ] {
        wrap(space.replace(file, old, new), "-lineinfo -ptx k.cu").says(&[expected]);
        nvcc(&space, "-lineinfo -ptx k.cu -o plain.ptx").succeeds();
        let [ours, plain] = ["k.ptx", "plain.ptx"].map(|name| space.read(name));
        for kernel in plain.split(".entry ").skip(1).map(|rest| rest.split('(').next().unwrap()) {
            assert!(!places(&plain, kernel).is_empty());
            assert_eq!(places(&ours, kernel), places(&plain, kernel), "{kernel} after `{new}`");
        }
    }
}

#[test]
fn debug_information_and_link_time_optimisation_take_the_phases() {
    let space = Space::new();
    space.write("k.cu", "__global__ void k(float *p) { *p += 1; }\nvoid launch(float *p) { k<<<1, 1>>>(p); }\n");
    for (flags, link) in [("-G -dc", "-dlink"), ("-dlto -dc", "-dlto -dlink")] {
        wrap(&space, &format!("{flags} k.cu -o ours.o")).says(&["compile the host code"]).never_says("plain nvcc");
        nvcc(&space, &format!("{flags} k.cu -o plain.o")).succeeds();
        let [ours, plain] = ["ours", "plain"].map(|name| {
            nvcc(&space, &format!("{link} {name}.o -o linked.o")).succeeds();
            machine_code(&space.path("linked.o"))
        });
        assert_eq!(ours, plain, "{flags}");
    }
    wrap(&space, "-G -ptx k.cu");
    assert_has(&space.read("k.ptx"), &[&format!("\"{}\"", space.path("k.cu").display()), ".debug_info"]);
}

#[test]
fn a_variable_turns_per_kernel_rebuilds_on_in_a_release_and_off_in_the_dev_profile() {
    let space = Space::new().package("[@.module.k]\nsources = ['k.cu']\nrdc = true\nlauncher = 'none'", "");
    space.write("k.cu", "__global__ void a(int *p) { *p = 11; } __global__ void b() {} __global__ void c() {}");
    let build =
        |profile, value| space.script("out").env("PROFILE", profile).env("CUDAGEN_INCREMENTAL", value).succeeds();
    build("release", "1");
    space.replace("k.cu", "11", "12");
    build("release", "1").says(&["compile only a", "CUDAGEN_INCREMENTAL"]);
    assert_has(&machine_code(&space.outside("out/cudagen/k/device-link.fatbin"))["_Z1aPi"], &["0x0000000c"]);
    build("debug", "0").says(&["compile the whole file"]);
}

#[test]
fn a_limit_that_fails_the_device_link_is_gone_once_it_is_edited() {
    let space = package("'k.cu', 'wide.cu'");
    space.write("wide.cu", "__device__ void wide(volatile float *p) { p[2] = 1; }");
    space.write(
        "k.cu",
        "__device__ void wide(volatile float *);\n__global__ void a() {} __global__ void b() {}\n\
         __global__ void large(float *p) { __shared__ float s[20000]; s[threadIdx.x] = *p; wide(s); *p = s[1]; }",
    );
    space.script("out").fails().says(&["too much shared data"]);
    space.replace("k.cu", "20000", "100").script("out").succeeds().says(&["assemble only large"]);
}

#[test]
fn a_source_that_is_slow_to_translate_is_translated_only_after_an_edit_to_host_code() {
    let space = Space::new();
    let real = toolkit().root().display();
    let copy =
        format!("cp -rs {real} toolkit && rm toolkit/bin/cudafe++ toolkit/bin/nvcc && cp {real}/bin/nvcc toolkit/bin");
    space.command("sh").args(["-c", &copy]).succeeds();
    space.write("toolkit/bin/cudafe++", &format!("#!/bin/sh\n/bin/sleep 8; exec {real}/bin/cudafe++ \"$@\""));
    space.command("chmod").args(["+x", "toolkit/bin/cudafe++"]).succeeds();
    space.write(
        "k.cu",
        "__global__ void a(int *p) { *p = 11; } __global__ void b() {} __global__ void c() {}\n\
         int main() { int i = 1, j = 10; return i++ + j; }",
    );
    let build = || {
        let mut command = space.cudagen(&format!("wrap {} -arch=sm_90 k.cu", space.path("toolkit/bin/nvcc").display()));
        command.env("CUDAGEN_INCREMENTAL", "1").env("CUDAGEN_EXPLAIN", "1").succeeds()
    };
    build().says(&["translate the host code"]);
    space.replace("k.cu", "11", "22");
    build().says(&["little longer than finding"]).never_says("translate the host code").never_says("find the kernels");
    assert_has(&machine_code(&space.path("a.out"))["_Z1aPi"], &["0x00000016"]);
    space.replace("k.cu", "i++ + j", "i + ++j");
    build().says(&["translate the host code"]);
    space.command(space.path("a.out")).ends_with(&[12]);
}

#[test]
fn relocatable_code_can_be_edited_for_the_newest_architecture() {
    let space = Space::new();
    let newest = if toolkit().version() >= cudagen::Version::new(12, 8) { "100" } else { "90" };
    space.write("k.cu", "__global__ void a(int *p) { *p = 11; } __global__ void b() {} __global__ void c() {}");
    for number in ["22", "33"] {
        space
            .cudagen(&format!("compile --rdc --arch {newest} -o k.fatbin k.cu"))
            .env("CUDAGEN_INCREMENTAL", "1")
            .succeeds();
        space.replace("k.cu", "= ", &format!("= {number} + "));
    }
    assert_has(&machine_code(&space.path("k.fatbin"))["_Z1aPi"], &["0x00000021"]);
}
