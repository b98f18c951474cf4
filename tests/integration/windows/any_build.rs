//! `exec`, `env` and `wrap`.

use super::LAUNCHING;
use crate::support::{Run, Space, assert_has, machine_code, toolkit};

#[test]
fn exec_serves_every_nvcc_of_an_unchanged_build() {
    let space = Space::new();
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(p LANGUAGES CXX CUDA)\nadd_library(k STATIC k.cu)\n";
    space.write("CMakeLists.txt", project).write("k.cu", LAUNCHING).write("value.h", "#define VALUE 1\n");
    let options = "-G Ninja -B build -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CUDA_ARCHITECTURES=90";
    space.cudagen(&format!("exec -- cmake {options}")).succeeds();
    let build = || space.cudagen("exec -- cmake --build build").env("CUDAGEN_EXPLAIN", "1").succeeds();
    assert!(build().says(&["1 compiled, 0 passed on"]).has_compiled_device_code());
    build().says(&["no work to do"]);

    // The types of a debug build go to a PDB file, which the cache does not hold.
    let pdb = space.path("build/CMakeFiles/k.dir/k.pdb");
    std::fs::remove_file(&pdb).unwrap();
    space.write("value.h", "// A comment.\n#define VALUE 1\n");
    assert!(!build().has_compiled_device_code() && pdb.exists());

    // The build tree has recorded the stand-in, which works without `exec` too.
    let before = machine_code(&space.path("build/k.lib"));
    space.replace("value.h", "VALUE 1", "VALUE 2");
    space.command("cmake").args(["--build", "build"]).succeeds();
    assert_ne!(machine_code(&space.path("build/k.lib")), before);

    space.cudagen("exec -- cmd /c exit 3").ends_with(&[3]);
    space.cudagen("env").succeeds().says(&["$env:NVCC = '", "shims"]);
}

#[test]
fn wrap_passes_on_what_it_does_not_serve_with_the_reason() {
    let space = Space::new();
    space.write("c.cpp", "int c;").write("k.cu", "#include \"my h.h\"\n").write("my h.h", "").write("bad.cu", "wrong");
    let wrap = |program: &std::path::Path, words: &str| {
        let mut command = space.cudagen("wrap");
        command.arg(program).args(words.split(' ')).env("CUDAGEN_EXPLAIN", "1");
        command
    };
    wrap("cl".as_ref(), "-nologo -c c.cpp").succeeds().says(&["only nvcc's commands are served"]);
    wrap(toolkit().nvcc(), "-c -Xcompiler=/Qpar k.cu -o plain.obj")
        .succeeds()
        .says(&["passed on, because cl.exe gets `/Qpar`"]);
    wrap(toolkit().nvcc(), "-c bad.cu").ends_with(&[1, 2]).says(&["bad.cu(1): error"]);
    wrap(toolkit().nvcc(), "-c k.cu -MD -MF k.d").succeeds().never_says("passed on");
    assert!(["c.obj", "plain.obj", "k.obj"].iter().all(|name| space.path(name).is_file()));
    assert_has(&space.read("k.d"), &["k.obj : k.cu", "/my\\ h.h"]);
}

#[test]
fn exec_gives_nvcc_a_host_compiler_that_is_not_on_the_path() {
    let space = Space::new();
    space.write("k.cu", "__global__ void k() {}");
    let folders = Vec::from_iter(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    let (with, without): (Vec<_>, Vec<_>) = folders.into_iter().partition(|folder| folder.join("cl.exe").exists());
    let mut exec = space.cudagen("exec -- nvcc -c k.cu");
    exec.env("PATH", std::env::join_paths(without).unwrap()).env("CUDAHOSTCXX", with[0].join("cl.exe"));
    exec.succeeds().says(&["1 compiled"]);
}

#[test]
fn a_header_that_hides_another_is_noticed_in_each_of_msvcs_spellings() {
    let space = Space::new();
    space.write("k.cu", "#include <v.h>\n__global__ void k(int *p) { *p = V; }");
    space.write("a/other.h", "").write("b/v.h", "#define V 1\n");
    let inherited = std::env::var("INCLUDE").unwrap();
    let code = |options: &str, (name, value): (&str, &str)| {
        let mut wrap = space.cudagen("wrap");
        wrap.arg(toolkit().nvcc()).args(["-cubin", "k.cu"]).args(options.split_whitespace());
        wrap.env(name, value).succeeds().never_says("passed on");
        machine_code(&space.path("k.cubin"))
    };
    let of_variable = "-Xcompiler=/external:env:MINE";
    for (options, variable) in [
        ("-Xcompiler=/Ia,/Ib", ("MINE", "")),
        ("", ("INCLUDE", &*format!("a;b;{inherited}"))),
        (of_variable, ("MINE", "a;b")),
    ] {
        let _ = std::fs::remove_file(space.path("a/v.h"));
        let before = code(options, variable);
        space.write("a/v.h", "#define V 2\n");
        assert_ne!(code(options, variable), before, "{options} {variable:?}");
    }
    assert_ne!(code(of_variable, ("MINE", "a")), code(of_variable, ("MINE", "b")));
}
