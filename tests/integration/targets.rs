//! Other platforms than this one, and other shapes of package than one program.

use crate::support::{BUILD_SCRIPT, CUDARC, ROOT, Run, Space, assert_has, images, toolkit};
use std::process::Command;

const HOST: &str = "x86_64-unknown-linux-gnu";

pub fn script_for(space: &Space, triple: &str) -> Command {
    let mut command = space.script("out");
    command.env("HOST", HOST).env("TARGET", triple).env("CARGO_CFG_TARGET_ARCH", triple.split('-').next().unwrap());
    command.env("CARGO_CFG_TARGET_OS", triple.split('-').nth(2).unwrap());
    command
}

#[test]
#[ignore = "slow: needs a cross compiler and a second toolkit"]
fn aarch64_gets_its_own_objects_layouts_and_libraries_and_not_this_machines_gpu() {
    let modules = "[@.module.ops]\nkind = 'static'\nrdc = true\nsources = ['ops']\n[@.module.k]\nsources = ['k']\n\
                   [@.module.e]\nkind = 'cmake'\ndir = 'e'\ntargets = ['e']";
    let space = Space::new().package(modules, "");
    // The two ABIs differ in `char` and in the size of a mutex.
    let layout = "#include <pthread.h>\nstruct S { char lock[sizeof(pthread_mutex_t)]; int b; };\nstatic_assert(char(-1) > 0);\n";
    space.write(
        "ops/ops.cu",
        &format!("{layout}__global__ void k() {{}}\nextern \"C\" int run(S* s) {{ k<<<1, 1>>>(); return s->b; }}"),
    );
    space
        .write("ops/plain.cpp", "extern \"C\" int plain() { return 1; }")
        .write("k/k.cu", &format!("{layout}__global__ void k(S s) {{}}"));
    space
        .write("e/CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nproject(e CXX)\nadd_library(e e.cpp)")
        .write("e/e.cpp", "int e;");
    let script = || {
        let mut command = script_for(&space, "aarch64-unknown-linux-gnu");
        command.env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", "8.6").env("CUDAGEN_ARCH", "87");
        command
    };
    script().env("CUDAGEN_ARCH", "native").fails().says(&["this build is for another machine"]);
    script().fails().says(&["has no library `cudadevrt` for aarch64", "toolkit install", "--cross aarch64"]);

    let version = toolkit().version().to_string();
    space.cudagen(&format!("toolkit install {version} --cross aarch64")).succeeds();
    script().env("CUDAGEN_TOOLKIT", &version).succeeds().never_says("will not run");
    let out = space.outside("out/cudagen");
    let archives = ["ops/*.a", "ops/link/*.a", "e/link/*.a"]
        .map(|files| glob::glob(&format!("{}/{files}", out.display())).unwrap());
    let archives: Vec<_> = archives.into_iter().flatten().flatten().map(|path| path.canonicalize().unwrap()).collect();
    // The others are linker scripts.
    let is_archive = |path: &std::path::PathBuf| std::fs::read(path).unwrap().starts_with(b"!<arch>");
    let archives = cudagen_base::distinct(archives.into_iter().filter(is_archive));
    assert_eq!(archives.len(), 4, "ours, the two runtimes, and CMake's: {archives:?}");
    space.command("readelf").arg("-h").args(&archives).succeeds().says(&["AArch64"]).never_says("X86-64");
    space.write("main.c", "int run(void*); int main() { return run(0); }");
    space.command("aarch64-linux-gnu-gcc").arg("main.c").args(&archives).arg("-lstdc++").succeeds();
    assert_eq!(images(&space.path("a.out")), "sm_87 compute_87");
    for module in ["ops.rs", "k.rs"] {
        assert_has(&std::fs::read_to_string(out.join(module)).unwrap(), &["nvcc gives `S` size 52 and alignment 4"]);
    }
}

#[test]
fn msvc_gets_its_own_flags_archiver_and_link_line() {
    let space = Space::new().package(
        "[@.module.ops]\nkind = 'static'\nsources = ['ops']\nlink = ['cublas']\n[@.module.k]\nsources = ['k']",
        "",
    );
    space
        .write("ops/ops.cu", "extern \"C\" long run(long n, size_t size) { return n; }")
        .write("k/k.cu", "__global__ void k(int* p) {}");
    let home = space.outside("CUDA v13");
    let log = space.outside("log");
    let settings = format!(
        "home={}\nlog={}\ndrop=-Xcompiler=/ -ccbin {}",
        home.display(),
        log.display(),
        space.outside("vs").display()
    );
    space.nvcc("CUDA v13/bin/nvcc", &settings);
    std::os::unix::fs::symlink(&toolkit().include_dirs()[0], home.join("include")).unwrap();
    for name in ["cudart_static", "cublas"] {
        crate::support::write(&home.join(format!("lib/x64/{name}.lib")), "");
    }
    space.tool("vs/cl.exe", "");
    space.tool("vs/lib.exe", &format!("log={}\nlog-all=1", log.display()));
    let script = |path: &str| {
        let mut command = script_for(&space, "x86_64-pc-windows-msvc");
        command.env("CUDAGEN_TOOLKIT", &home).env("PATH", space.path_with(path));
        command
    };
    script("none").fails().says(&["cl.exe", "Visual Studio"]);
    let banner =
        |version: &str| format!("banner=Compilateur d'optimisation Microsoft (R) C/C++ version {version} pour x64");
    for (version, limit) in [("19.99.1", "supports MSVC up to 19."), ("19.00.24215.1", "supports MSVC from 19.")] {
        space.tool("vs/cl.exe", &banner(version));
        script("vs").fails().says(&[&format!("is MSVC {}", &version[..5]), limit, "fix: "]);
    }
    space.tool("vs/cl.exe", &banner("19.38.33145"));
    let output = script("vs").env("DEBUG", "true").succeeds();
    output.says(&["rustc-link-lib=cudart_static\n", "rustc-link-lib=cublas\n"]);
    assert_eq!(space.outside("out/cudagen/ops/link/cublas.lib").read_link().unwrap(), home.join("lib/x64/cublas.lib"));
    for word in ["stdc++", "=dl\n", "culibos", "rpath"] {
        output.never_says(word);
    }
    let calls = std::fs::read_to_string(&log).unwrap();
    assert_has(
        &calls,
        &[
            "vs/cl.exe",
            "-Xcompiler=/MD",
            "-Xcompiler=/Zc:preprocessor",
            "-Xcompiler=/Z7",
            "-Xcompiler=/FS",
            "-D_USE_MATH_DEFINES",
            "-nologo -out:",
            "objects.txt",
        ],
    );
    assert!(
        !calls.contains("-fPIC")
            && !calls.contains(" -g ")
            && glob::glob(&format!("{}/cudagen/ops/*.lib", space.outside("out").display())).unwrap().count() == 1
    );
    script("vs").env("CARGO_CFG_TARGET_FEATURE", "crt-static").succeeds();
    assert_has(&std::fs::read_to_string(&log).unwrap(), &["-Xcompiler=/MT"]);
}

#[test]
fn two_libraries_of_a_workspace_link_into_a_program_and_into_a_cdylib() {
    let space = Space::new().package("", "");
    std::fs::remove_file(space.path("build.rs")).unwrap();
    let members = "[dependencies]\nleft.path = 'left'\nright.path = 'right'\n[lib]\nname = 'both'\ncrate-type = ['cdylib', 'rlib']";
    space.manifest(members).main("fn main() { print!(\"{}\", both::both()) }");
    space.write(
        "src/lib.rs",
        "#[unsafe(no_mangle)] pub extern \"C\" fn both() -> i32 { left::number() * 10 + right::number() }",
    );
    // Modules, files and kernels have the same names in both.
    for (name, number) in [("left", 1), ("right", 2)] {
        let manifest = format!(
            "[package]\nname = '{name}'\nedition = '2024'\n[dependencies]\n{CUDARC}\n[build-dependencies]\ncudagen.path = {ROOT:?}\n\
             [package.metadata.cudagen.module]\nk.sources = ['k']\nops = {{ kind = 'static', sources = ['ops'], rdc = true }}"
        );
        let code = format!(
            "mod k {{ include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/k.rs\")); }}\nmod ops {{ include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/ops.rs\")); }}\n\
             pub fn number() -> i32 {{ std::hint::black_box(k::image_for(\"\")); unsafe {{ ops::{name}(0) }} }}"
        );
        let host = format!(
            "static __global__ void own() {{}}\nextern \"C\" int {name}(int n) {{ if (n) own<<<1, 1>>>(); return {number}; }}"
        );
        for (file, text) in
            [("Cargo.toml", &manifest[..]), ("build.rs", BUILD_SCRIPT), ("src/lib.rs", &code), ("ops/ops.cu", &host)]
        {
            space.write(&format!("{name}/{file}"), text);
        }
        space.write(&format!("{name}/k/k.cu"), &format!("__global__ void k(int* p) {{ *p = {number}; }}"));
    }
    assert_eq!(space.cargo("run").succeeds().stdout, "12");
    space.cargo("build").succeeds();
    let library = space.program().with_file_name("libboth.so");
    space
        .write("main.c", "int both(void); int main() { return both(); }")
        .command("cc")
        .arg("main.c")
        .arg(&library)
        .succeeds();
    space.command(space.path("a.out")).ends_with(&[12]);
    let report = space.cudagen(&format!("inspect {} --json", library.display())).succeeds().json();
    assert_eq!(report["kernels"].as_array().unwrap().len(), 4, "{report:#}");
}
