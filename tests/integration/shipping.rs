//! `load = "lazy"` and `usable_context`: one program for machines with and without CUDA.

use crate::support::{Output, Run, Space, assert_has, provided, toolkit};
use std::path::{Path, PathBuf};
use std::process::Command;

const MODULE: &str = "[@.module.ops]\nkind = 'static'\nsources = ['ops']\nlink = ['cublas']\nload = 'lazy'";
/// Its second function has more arguments of each kind than there are registers. Only a stand-in gives it that signature.
const CALLS: &str = r#"
extern "C" int cublasGetProperty(int, int *);
extern "C" double cublasGetSmCountTarget(long, long, long, long, long, long, long, long, long, double, double, double, double,
                                         double, double, double, double, double);
extern "C" int major_version() { int major = 0; cublasGetProperty(0, &major); return major; }
extern "C" double weighed() { return cublasGetSmCountTarget(1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 2, 3, 4, 5, 6, 7, 8, 9); }"#;
const OLD_LIBRARY: &str = "int cublasGetProperty(int which, int *out) { *out = 77; return 0; }\n";
const NEWER_FUNCTION: &str = "double cublasGetSmCountTarget(long a, long b, long c, long d, long e, long f, long g, long h, long i, \
    double j, double k, double l, double m, double n, double o, double p, double q, double r) { \
    double all[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r}, sum = 0; \
    for (int at = 0; at < 18; at++) sum = 2 * sum + all[at]; return sum; }";
/// What that gives for the arguments in `CALLS`.
const WEIGHED: &str = "519669";
const MAIN: &str = r#"module!(ops);
fn main() {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "call" => println!("version {}", unsafe { ops::major_version() }),
        "weigh" => {
            let barrier = std::sync::Barrier::new(8);
            std::thread::scope(|scope| for _ in 0..8 {
                scope.spawn(|| { barrier.wait(); println!("{}", unsafe { ops::weighed() }) });
            });
        }
        "context" => println!("{:?}", ops::usable_context(std::env::args().nth(2).unwrap_or_default().parse().unwrap_or(9))),
        _ => println!("{:?}", ops::load_libraries()),
    }
}"#;

fn cublas() -> String {
    format!("libcublas.so.{}", toolkit().version().major)
}

fn needed_libraries(space: &Space, program: &Path) -> String {
    space.command("readelf").arg("-d").arg(program).succeeds().stdout
}

/// A copy of the program in a folder of its own.
fn shipped(space: &Space, folder: &str) -> PathBuf {
    let program = space.outside(folder).join("program");
    std::fs::create_dir_all(space.outside(folder)).unwrap();
    std::fs::hard_link(space.program(), &program).unwrap();
    program
}

fn run(space: &Space, program: &Path, word: &str) -> Command {
    let mut command = space.command(program);
    command.arg(word).env_remove("LD_LIBRARY_PATH");
    command
}

/// Builds as a release does, without compiling cudagen for another profile.
fn build_for_shipping(space: &Space) -> Output {
    space.write(
        "build.rs",
        "fn main() -> Result<(), cudagen::Error> { unsafe { std::env::set_var(\"PROFILE\", \"release\") }; cudagen::build() }",
    );
    space.cargo("build").succeeds()
}

#[test]
fn a_program_starts_without_its_libraries_and_says_what_is_missing_or_too_old() {
    let space = Space::new().package(MODULE, MAIN);
    space.write("ops/calls.cpp", CALLS);
    let version = format!("version {}", toolkit().version().major);
    space.cargo("run call").succeeds().says(&[&version]);
    run(&space, &space.program(), "call").succeeds().says(&[&version]);
    space.passes_clippy("90");

    build_for_shipping(&space);
    space.cargo("run call").succeeds().says(&[&version]);
    let dynamic = needed_libraries(&space, &space.program());
    assert!(!dynamic.contains("libcublas") && !dynamic.contains("PATH"), "{dynamic}");
    let program = shipped(&space, "elsewhere");
    let missing = run(&space, &program, "load").succeeds().stdout;
    let message = missing.trim_end().strip_prefix("Err(").unwrap().strip_suffix(')').unwrap();
    let looked =
        format!("could not load {}\n  looked in: {}, and where", cublas(), space.outside("elsewhere").display());
    assert_has(message, &[&looked, "\nfix: "]);
    assert_eq!(run(&space, &program, "call").ends_with(&[127]).stderr, format!("error: {message}\n"));

    let on_path = space.shared_library(&format!("path/{}", cublas()), &format!("{OLD_LIBRARY}{NEWER_FUNCTION}"));
    let with_path = |word| run(&space, &program, word).env("LD_LIBRARY_PATH", on_path.parent().unwrap()).succeeds();
    assert_eq!(with_path("load").stdout, "Ok(())\n");
    assert_eq!(with_path("weigh").stdout, format!("{WEIGHED}\n").repeat(8));
    space.shared_library(&format!("elsewhere/{}", cublas()), OLD_LIBRARY);
    with_path("load").says(&["is too old for this program: it lacks `cublasGetSmCountTarget`", "elsewhere/libcublas"]);

    let installed = shipped(&space, "installed/bin");
    run(&space, &installed, "call").ends_with(&[127]);
    crate::support::write(&space.outside("installed/.crates.toml"), "");
    run(&space, &installed, "call").succeeds().says(&[&version]);
}

#[test]
fn a_cmake_project_gets_the_driver_and_the_shared_runtime_lazily_and_one_check_covers_all() {
    let module = "[@.module.ops]\nkind = 'cmake'\ndir = 'ops'\ntargets = ['ops']\nheaders = ['ops/ops.h']\n\
                  cudart = 'shared'\nload = 'lazy'";
    let space = Space::new().package(module, MAIN);
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(ops CUDA CXX)\nadd_library(ops STATIC ops.cu)\n\
                   find_package(CUDAToolkit REQUIRED)\ntarget_link_libraries(ops PRIVATE CUDA::cuda_driver)";
    space
        .write("ops/CMakeLists.txt", project)
        .write("ops/ops.h", "extern \"C\" int major_version();\nextern \"C\" double weighed();");
    space.write(
        "ops/ops.cu",
        "#include <cuda.h>\n#include \"ops.h\"\n__global__ void k() {}\ndouble weighed() { k<<<1, 1>>>(); return 0; }\n\
         int major_version() { int version; cuDriverGetVersion(&version); return version / 1000; }",
    );
    build_for_shipping(&space);
    assert!(!needed_libraries(&space, &space.program()).contains("libcud"));
    let program = shipped(&space, "elsewhere");
    run(&space, &program, "call")
        .ends_with(&[127])
        .says(&["could not load libcuda.so.1", "fix: install an NVIDIA driver"]);
    run(&space, &program, "context").arg("0").succeeds().says(&["Err(no NVIDIA driver was found\nfix: "]);

    let check = |gpus: &str, driver: &str, words: &str| {
        let mut command = space.cargo(&format!("run -q {words}"));
        command
            .env("LD_LIBRARY_PATH", space.driver())
            .env("STAND_IN_GPUS", gpus)
            .env("STAND_IN_DRIVER", driver)
            .succeeds()
    };
    check("9.0", "99000", "call").says(&["version 99"]);
    check("9.0", "11080", "load").says(&["libcuda.so.1 is too old for this program: it supports CUDA 11.8"]);
    check("9.0", "11080", "context 0").says(&["the driver is too old"]);
    check("", "99000", "context 0").says(&["no GPU was found"]);
    check("8.6,9.0", "99000", "context 0").says(&["no code for Stand-in GPU (compute capability 8.6), only sm_90"]);
    check("8.6,9.0", "99000", "context 1").says(&["Ok(0x2)"]);
    check("8.6,9.0", "99000", "context 2").says(&["no GPU has the number 2"]);
    let mut without_runtime = run(&space, &program, "context");
    without_runtime.arg("0").env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", "9.0");
    without_runtime.succeeds().says(&["Err(could not load libcudart.so."]);

    space.replace("ops/CMakeLists.txt", "STATIC", "SHARED");
    space.cargo("build").fails().says(&["because the project's libops.so needs libcud", "BUILD_SHARED_LIBS = false"]);
}

#[test]
fn a_pack_links_on_a_machine_without_the_libraries_beside_a_second_lazy_module() {
    let second = MODULE.replace("module.ops", "module.twin");
    let main =
        MAIN.replace("fn main() {", "module!(twin);\nfn main() { println!(\"{}\", twin::load_libraries().is_ok());");
    let space = Space::new().package(&format!("{MODULE}\n{second}"), &main);
    space.write("ops/calls.cpp", CALLS);
    space.cudagen("prebuild --arch 90").succeeds();
    let mut build = space.without_toolkit(space.cargo("build"));
    build.env("CUDAGEN_PREBUILT", "require").env_remove("LD_LIBRARY_PATH").succeeds();
    let program = shipped(&space, "elsewhere");
    run(&space, &program, "load").succeeds().says(&["false\nErr(could not load libcublas.so."]);
    space.shared_library(&format!("elsewhere/{}", cublas()), &format!("{OLD_LIBRARY}{NEWER_FUNCTION}"));
    run(&space, &program, "call").succeeds().says(&["true\nversion 77"]);
}

#[test]
#[ignore = "slow: needs a cross compiler, Rust for aarch64 and an emulator"]
fn the_stubs_keep_every_argument_on_aarch64() {
    let module = "[@.module.ops]\nkind = 'static'\nsources = ['ops']\nbind = false\ncudart = 'none'\nlink = ['cuda']\nload = 'lazy'";
    let space = Space::new().package(module, "");
    let for_driver =
        |code: &str| code.replace("cublasGetSmCountTarget", "cuLaunchKernel").replace("cublasGetProperty", "cuInit");
    space.write("ops/calls.cpp", &for_driver(CALLS));
    space.cudagen(&format!("toolkit install {} --cross aarch64", toolkit().version())).succeeds();
    let mut script = crate::targets::script_for(&space, "aarch64-unknown-linux-gnu");
    script
        .env("CUDAGEN_TOOLKIT", toolkit().version().to_string())
        .env("RUSTC", provided("RUSTC_FOR_AARCH64"))
        .succeeds();

    let version = "int cuDriverGetVersion(int *out) { *out = 99000; return 0; }";
    space.write("driver.c", &for_driver(&format!("{OLD_LIBRARY}{NEWER_FUNCTION}{version}")));
    space.write(
        "main.c",
        "#include <stdio.h>\ndouble weighed(); int main() { printf(\"%.0f %.0f\", weighed(), weighed()); }",
    );
    let build = format!(
        "aarch64-linux-gnu-gcc main.c {0}/*.a {0}/stubs/*.o -o program",
        space.outside("out/cudagen/ops").display()
    );
    space.command("sh").args(["-c", &build]).succeeds();
    let emulated = || {
        let mut command = space.command("qemu-aarch64");
        command.args(["-L", "/usr/aarch64-linux-gnu", "./program"]).env("LD_LIBRARY_PATH", "");
        command
    };
    emulated().ends_with(&[127]).says(&["could not load libcuda.so.1"]);
    space.command("aarch64-linux-gnu-gcc").args(["-shared", "-fPIC", "driver.c", "-o", "libcuda.so.1"]).succeeds();
    assert_eq!(emulated().env("LD_LIBRARY_PATH", &space.root).succeeds().stdout, format!("{WEIGHED} {WEIGHED}"));
}
