//! The phases, with cl.exe as the host compiler, against plain nvcc.exe.

use super::LAUNCHING;
use crate::support::{ROOT, Run, Space, machine_code, toolkit};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Each kernel's machine code, from the image that serves it.
fn served_code(space: &Space) -> BTreeMap<String, String> {
    let code = |(symbol, image): (String, PathBuf)| (symbol.clone(), machine_code(&image).remove(&symbol).unwrap());
    space.served("out").into_iter().map(code).collect()
}

fn plain_code(space: &Space, flags: &str) -> BTreeMap<String, String> {
    let words = "-fatbin -arch=sm_90 -std=c++17 k.cu -o plain.fatbin".split(' ');
    space.command(toolkit().nvcc()).args(words).args(flags.split_whitespace()).succeeds();
    machine_code(&space.path("plain.fatbin"))
}

const KERNELS: &str = "#include \"value.h\"\n\
    __device__ float helper(float x) { return x * VALUE; }\n\
    __global__ void first(float *p) { *p = helper(*p); }\n\
    __global__ void __maxnreg__(64) second(float *p) { float a[40]; for (int i = 0; i < 40; i++) a[i] = p[i] * p[i + 9];\n\
    __syncthreads(); for (int i = 0; i < 40; i++) p[i] = a[i] / a[39 - i]; }\n\
    template <int N> __global__ void third(float *p) { *p += N + 100; }\n\
    template __global__ void third<1>(float *);\ntemplate __global__ void third<2>(float *);\n\
    __global__ void fourth(float *p) { *p = 4; }\n__global__ void fifth(float *p) { *p = 5; }\n";

#[test]
fn an_edit_compiles_only_its_kernels_and_gives_the_code_of_plain_nvcc() {
    for flags in ["", "-lineinfo"] {
        let list = format!("{:?}", Vec::from_iter(flags.split_whitespace()));
        let space = Space::new().package(&format!("[@.module.k]\nsources = ['k.cu']\nflags = {list}"), "");
        space.write("k.cu", KERNELS).write("value.h", "#define VALUE 3\n");
        space.script("out").succeeds().never_says("plain nvcc");
        assert_eq!(served_code(&space), plain_code(&space, flags));
        for (file, old, new, kernel) in [
            ("value.h", "3", "5", "first"),
            ("k.cu", "N + 100", "N + 200", "third"),
            ("k.cu", "__maxnreg__(64)", "__maxnreg__(24)", "second"),
        ] {
            space.replace(file, old, new);
            space.script("out").succeeds().says(&[&format!("compile only {kernel} for 90")]).never_says("plain nvcc");
            assert_eq!(served_code(&space), plain_code(&space, flags), "after {new}");
        }
        if flags.is_empty() {
            space.replace("k.cu", "__global__ void first", "\t// A comment.\r\n\r\n__global__ void first");
            assert!(!space.script("out").succeeds().has_compiled_device_code());
        }
    }
}

#[test]
fn a_split_source_and_a_ptx_module_go_through_the_phases() {
    let manifest = "[@.module.k]\nsources = ['k.cu']\nsplit = 2\n[@.module.p]\nkind = 'ptx'\nsources = ['p.cu']";
    let space = Space::new().package(manifest, "");
    space.write("k.cu", KERNELS).write("p.cu", &KERNELS.replace("4;", "44;")).write("value.h", "#define VALUE 3\n");
    space.script("out").succeeds().says(&["part 2 of 2"]).never_says("plain nvcc");
    assert_eq!(served_code(&space), plain_code(&space, ""));
    space.replace("p.cu", "__global__ void fifth", "// A comment.\n__global__ void fifth");
    assert!(!space.script("out").succeeds().says(&["p.cu: preprocess"]).has_compiled_device_code());
}

#[test]
fn a_second_checkout_shares_device_code_and_never_the_other_ones_headers() {
    let [one, other] = ["one", "other"].map(|name| {
        let space = Space::in_folder(name).package("[@.module.k]\nsources = ['k.cu']\ninclude = ['inc']", "");
        space.write("k.cu", KERNELS).write("inc/value.h", "#define VALUE 3\n");
        space
    });
    let build = |space: &Space| space.script("out").env("CUDAGEN_CACHE_DIR", one.outside("cache")).succeeds();
    assert!(build(&one).has_compiled_device_code() && !build(&other).has_compiled_device_code());
    other.replace("inc/value.h", "3", "9");
    build(&other);
    assert_eq!(served_code(&other), plain_code(&other, "-Iinc"));
}

#[test]
fn the_shared_cache_serves_a_machine_with_an_empty_one() {
    let space = Space::new().package("[@.module.k]\nkind = 'static'\nsources = ['k.cu']", "");
    space.write("k.cu", LAUNCHING).write("value.h", "#define VALUE 1\n");
    let build = |name: &str| {
        let mut script = space.script(name);
        script.env("CUDAGEN_CACHE_DIR", space.outside(name).join("cache"));
        script.env("CUDAGEN_REMOTE_CACHE", space.outside("share")).env("CUDAGEN_REMOTE_WRITE", "1");
        script.env("CUDAGEN_EXECUTABLE", env!("CARGO_BIN_EXE_cargo-cudagen")).succeeds()
    };
    assert!(build("first").has_compiled_device_code());
    assert!(!build("second").says(&["from the shared cache"]).has_compiled_device_code());
}

#[test]
fn an_edited_object_registers_each_kernel_with_its_current_image() {
    let space = Space::new();
    let run = "extern \"C\" long run() { return launch(); }\n";
    space.write("k.cu", &format!("{LAUNCHING}{run}")).write("value.h", "#define VALUE 1\n");
    space
        .command("cl")
        .args(["-nologo", "-c", "-MD"])
        .arg(std::path::absolute(format!("{ROOT}/tests/stand-ins/cudart.c")).unwrap())
        .succeeds();
    let compile = || {
        let mut wrap = space.cudagen("wrap");
        wrap.arg(toolkit().nvcc()).args("-c -arch=sm_90 -std=c++17 -Xcompiler=-MD k.cu -o k.obj".split(' '));
        wrap.env("CUDAGEN_INCREMENTAL", "1").env("CUDAGEN_EXPLAIN", "1").succeeds()
    };
    compile().never_says("passed on");
    space.replace("k.cu", "namespace {", "// A comment.\nnamespace {");
    assert!(!compile().has_compiled_device_code());
    space.replace("k.cu", "*p = 30", "*p = 31");
    compile().says(&["compile only third for 90"]).never_says("compile the host");

    space.command("link").args("-nologo k.obj cudart.obj -out:k.exe".split(' ')).succeeds();
    let said = space.command(space.path("k.exe")).succeeds();
    assert_eq!(said.says(&["returned 7"]).stdout.matches("launch ").count(), 3);
    let plain = plain_code(&space, "");
    for name in ["first", "third"] {
        let line = said.stdout.lines().find(|line| line.starts_with("kernel ") && line.contains(name)).unwrap();
        let [_, symbol, image] = Vec::from_iter(line.split(' '))[..] else { panic!("{line}") };
        assert_eq!(image, if name == "third" { "1.fatbin" } else { "0.fatbin" });
        assert_eq!(machine_code(&space.path(image))[symbol], plain[symbol]);
    }
}

#[test]
fn an_unknown_option_of_cl_leads_to_plain_nvcc_with_the_reason() {
    let space =
        Space::new().package("[@.module.k]\nkind = 'static'\nsources = ['k.cu', 'c.cpp']\nhost-flags = ['/Qpar']", "");
    space.write("k.cu", "__global__ void k() {}").write("c.cpp", "int c() { return 1; }");
    let said = space.script("out").succeeds();
    said.says(&["plain nvcc compiles it, because cl.exe gets `/Qpar`"])
        .never_says("warning=k.cu\n")
        .never_says("cudafe1");
}

#[test]
fn no_compiler_outlives_a_build_that_is_killed() {
    let space = Space::new().package("[@.module.k]\nsources = ['k.cu']", "");
    let endless = "template <int N> __device__ __forceinline__ float f(float x) { return f<N - 1>(x) * f<N - 1>(x + N); }\n\
                   template <> __device__ float f<0>(float x) { return sinf(x); }\n\
                   __global__ void k(float *p) { *p = f<22>(*p); }";
    space.write("k.cu", endless);
    // A folder cannot be removed while a process works in it.
    let scratch = space.outside("temporary");
    std::fs::create_dir(&scratch).unwrap();
    let mut script = space.script("out");
    let mut build = script.env("TEMP", &scratch).stdout(std::process::Stdio::null()).spawn().unwrap();
    let wait_until = |what: &str, holds: &dyn Fn() -> bool| {
        let start = Instant::now();
        while !holds() {
            assert!(start.elapsed() < Duration::from_secs(120), "waited in vain until {what}");
            std::thread::sleep(Duration::from_millis(100));
        }
    };
    let pattern = format!("{}/*/*/unit.gpu", glob::Pattern::escape(scratch.to_str().unwrap()));
    wait_until("cicc runs", &|| glob::glob(&pattern).unwrap().next().is_some());
    assert!(std::fs::remove_dir_all(&scratch).is_err());
    build.kill().unwrap();
    build.wait().unwrap();
    wait_until("cicc has ended", &|| std::fs::remove_dir_all(&scratch).is_ok());
}
