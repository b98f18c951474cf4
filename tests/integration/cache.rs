//! The cache that builds share, and the jobs that fill it.

use crate::support::{CUDARC, EMPTY_KERNEL, Run, Space, images, machine_code, toolkit};
use std::time::Duration;

const TYPED: &str =
    "struct P { float4 v; };\n__global__ void k(P p, float* out) { int idle; *out = sinf(p.v.x) / p.v.y; }";

fn project() -> Space {
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['k.cu']"), "");
    space.write("k.cu", TYPED);
    space
}

#[test]
fn another_folder_or_profile_runs_no_compiler_and_still_warns() {
    let first = project();
    let second = project();
    assert!(first.script("out").succeeds().says(&["k.cu: it is not in the cache"]).steps().len() > 3);
    let mut script = second.script("out");
    script.env("CUDAGEN_CACHE_DIR", first.outside("cache")).env("PROFILE", "release");
    assert!(script.succeeds().says(&["k.cu:2: warning"]).steps().is_empty());
    let [one, other] = [first, second].map(|space| std::fs::read(space.outside("out/cudagen/k.rs")).unwrap());
    assert!(one == other);
}

#[test]
fn architectures_are_built_one_by_one_and_share_work_exactly() {
    let space = project();
    let steps = |list: &str| {
        let steps = space.script("out").env("CUDAGEN_ARCH", list).succeeds().steps();
        let steps = steps.iter().filter_map(|step| step.strip_prefix("k.cu: ")).filter(|step| step.contains("whole"));
        steps.map(|step| step.replace("the whole file for ", "")).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(steps("80;86"), "assemble 80, assemble 86, compile 80");
    assert_eq!(steps("80;86;89;90"), "assemble 89, assemble 90, compile 90");

    let image = space.outside("out/cudagen/k/k.fatbin");
    let list = [80, 86, 89, 90].map(|arch| format!("-gencode=arch=compute_{arch},code=sm_{arch}"));
    space.command(toolkit().nvcc()).args(["-fatbin", "-w", "k.cu", "-o", "../plain"]).args(list).succeeds();
    assert!(machine_code(&image) == machine_code(&space.outside("plain")));
    assert_eq!(images(&image), "sm_80 sm_86 sm_89 sm_90 compute_90");

    space.write("k.cu", "constexpr int list[] = {__CUDA_ARCH_LIST__}; static_assert(sizeof(list) == 8 && list[1] == 900); __global__ void k() {}");
    space.script("out").env("CUDAGEN_ARCH", "80;90").succeeds().never_says("plain nvcc");
}

#[test]
fn a_static_library_has_the_same_bytes_from_any_folder() {
    let [one, other] = ["a", "b"].map(|folder| {
        let space = Space::in_folder(folder);
        space.write("k.cu", "namespace { __global__ void k() {} } extern \"C\" void run() { k<<<1, 1>>>(); }");
        space.cudagen("compile k.cu -o libk.a").succeeds();
        std::fs::read(space.path("libk.a")).unwrap()
    });
    assert!(one == other);
}

#[test]
fn a_cache_that_is_off_or_unusable_costs_only_time() {
    let space = project();
    space.write("../file", "");
    for (out, name, value) in
        [("off", "CUDAGEN_CACHE", "off".into()), ("unusable", "CUDAGEN_CACHE_DIR", space.outside("file"))]
    {
        assert!(!space.script(out).env(name, &value).succeeds().steps().is_empty());
        assert!(space.script(out).env(name, &value).succeeds().steps().is_empty());
    }
    assert!(!space.outside("cache").exists());
}

#[test]
fn the_size_is_bounded_and_the_oldest_use_goes_first() {
    let space = Space::new();
    let bytes = || space.cudagen("cache stats --json").succeeds().json()["bytes"].as_u64().unwrap();
    let compiles = |name: &str, limit: u64| {
        let mut command = space.write(name, EMPTY_KERNEL).cudagen(&format!("compile {name} -o out.ptx"));
        command
            .env("CUDAGEN_CACHE_SIZE", limit.to_string())
            .env("CUDAGEN_EXPLAIN", "1")
            .succeeds()
            .stderr
            .contains(" MiB")
    };
    assert!(compiles("a.cu", u64::MAX));
    let limit = bytes() * 28 / 10;
    for other in ["b.cu", "c.cu", "d.cu", "e.cu"] {
        assert!(compiles(other, limit) && !compiles("a.cu", limit), "{other}");
    }
    assert!(bytes() <= limit && compiles("b.cu", limit));

    space.write("../cache/mine", "").cudagen("cache clean").succeeds();
    assert!(bytes() == 0 && space.outside("cache/mine").exists());
}

#[test]
fn a_failing_wrapper_is_left_out_and_named() {
    let space = project();
    space
        .script("out")
        .env("CUDAGEN_WRAPPER", "false")
        .succeeds()
        .says(&["CUDAGEN_WRAPPER=false failed", "so the compiler ran without it"]);
    space.write("k.cu", &TYPED.replace("idle", "other"));
    space.script("out").env("CUDAGEN_WRAPPER", "env").succeeds().says(&["compiled through env"]).never_says("failed");
    assert_eq!(space.served("out").len(), 1);
    space
        .write("k.cu", "wrong")
        .script("out")
        .env("CUDAGEN_WRAPPER", "env")
        .fails()
        .says(&["k.cu:1: error"])
        .never_says("CUDAGEN_WRAPPER=env failed");
}

#[test]
fn a_wrapped_build_binds_the_symbols_that_its_image_holds() {
    let space = project();
    space.write("k.cu", "namespace { __global__ void hidden(int *x) { *x = 1; } }\nvoid *keep = (void *)hidden;\n");
    space.script("out").env("CUDAGEN_WRAPPER", "env").succeeds();
    let (symbol, image) = space.served("out").pop_first().unwrap();
    assert!(symbol.contains("_GLOBAL__N_"), "{symbol}");
    assert!(machine_code(&image).contains_key(&symbol));
}

#[test]
fn no_compiler_outlives_a_killed_build() {
    let space = Space::new();
    // Opening a pipe that nobody writes to holds the preprocessor, a grandchild of nvcc, for ever.
    space.write("outlives-nothing.cu", "#include \"pipe\"").command("mkfifo").arg("pipe").succeeds();
    let is_running = || {
        let lines =
            glob::glob("/proc/[0-9]*/cmdline").unwrap().flatten().filter_map(|path| std::fs::read_to_string(path).ok());
        lines.into_iter().any(|line| line.contains("cc1plus") && line.contains("outlives-nothing.cu"))
    };
    let becomes = |state: bool| {
        (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(100));
            is_running() == state
        })
    };
    let mut build = space.cudagen("compile outlives-nothing.cu -o k.fatbin").spawn().unwrap();
    assert!(becomes(true));
    let _ = (build.kill(), build.wait());
    assert!(becomes(false));
}

/// The value of `V` that a compilation of `cuda/k.cu` saw.
fn value_seen(space: &Space, folder: &str, options: &str) -> String {
    let text = space.read(&format!("{folder}/cuda/k.cu"));
    space.write(
        &format!("{folder}/cuda/k.cu"),
        &(text.split("__device__").next().unwrap().to_owned() + "__device__ int v = V;"),
    );
    space.cudagen(&format!("compile cuda/k.cu -o k.ptx {options}")).current_dir(space.path(folder)).succeeds();
    space.read(&format!("{folder}/k.ptx")).split_once(" v = ").unwrap().1.split(';').next().unwrap().to_owned()
}

#[test]
fn a_hit_is_never_for_other_headers() {
    let space = Space::new();
    for (checkout, value) in [("a", "1"), ("b", "2")] {
        space.write(&format!("{checkout}/shared/x.h"), &format!("#define V {value}"));
        space.write(&format!("{checkout}/crate/cuda/k.cu"), "#include \"../../shared/x.h\"\n");
        assert_eq!(value_seen(&space, &format!("{checkout}/crate"), ""), value, "a header outside a second checkout");
    }
    for (folder, spelled, options, old, new) in [
        ("up", "../cfg/v.h", "-Ilib/inc", "lib/cfg/v.h", "cfg/v.h"),
        ("host", "v.h", "-- -Xcompiler=-Ifirst,-Isecond", "second/v.h", "first/v.h"),
    ] {
        space
            .write(&format!("{folder}/cuda/k.cu"), &format!("#include \"{spelled}\"\n"))
            .write(&format!("{folder}/lib/inc/other.h"), "");
        assert_eq!(value_seen(space.write(&format!("{folder}/{old}"), "#define V 3"), folder, options), "3");
        assert_eq!(
            value_seen(space.write(&format!("{folder}/{new}"), "#define V 4"), folder, options),
            "4",
            "{new} hides {old}"
        );
    }

    space
        .write("once/cuda/k.cu", "#include \"a/c.h\"\n#include \"b/c.h\"\n")
        .write("once/cuda/a/c.h", "#pragma once\n#define V 5\n");
    space.command("cp").args(["-rp", "once/cuda/a", "once/cuda/b"]).succeeds();
    assert_eq!(value_seen(&space, "once", ""), "5");
    assert_eq!(
        value_seen(space.write("once/cuda/b/c.h", "#undef V\n#define V 6\n"), "once", ""),
        "6",
        "a twin that gcc had skipped"
    );
}
