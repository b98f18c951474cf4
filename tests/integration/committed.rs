//! Committed bindings, and builds without CUDA or without libclang.

use crate::support::{CUDARC, LOADER_PATH, Output, ROOT, Run, Space, assert_has};
use std::process::Command;

/// Given to Cargo itself, `LIBCLANG_PATH` would rebuild the bindgen that all tests share.
pub const BUILD_SCRIPT: &str = r#"#[allow(clippy::disallowed_methods)]
fn main() -> Result<(), cudagen::Error> {
    if let Some(folder) = std::env::var_os("SCRIPTS_LIBCLANG_PATH") {
        unsafe { std::env::set_var("LIBCLANG_PATH", folder) };
    }
    cudagen::build()
}"#;

/// The package in a folder of `tests/fixtures/stored`, with the bindings that a release wrote for it.
fn stored(folder: &str) -> Space {
    let space = Space::new().package("", "");
    space.fixture(&format!("stored/{folder}/."), ".").write("build.rs", BUILD_SCRIPT).main(&space.read("main.rs"));
    let modules = space.read("modules.toml").replace("prebuilt = \"prebuilt\"", "");
    space.manifest(&format!("[dependencies]\n{CUDARC}\n{modules}"));
    space
}

fn of_first_format() -> Space {
    stored("package")
}

fn of_second_format() -> Space {
    stored("0.2.0")
}

fn run_with_kernels(space: &Space, mut command: Command, kernels: &str) -> Output {
    command.env(LOADER_PATH, space.driver()).env("STAND_IN_GPUS", "9.0");
    command.env("STAND_IN_KERNELS", kernels).succeeds()
}

pub fn without_libclang(space: &Space, words: &str) -> Command {
    let mut command = space.cargo(words);
    command.env("SCRIPTS_LIBCLANG_PATH", &space.root);
    command
}

#[test]
fn the_first_format_is_generated_anew_or_refused_until_the_command_migrates_it() {
    let space = of_first_format();
    let kernels = "step:1024:8,8 newer:1024:";
    let expected = ["launch step <<<(1,1,1),(32,1,1),0>>> 0700000000000000", "launch newer", "6 5"];
    let refusal = ["it has format 1", "fix: run `cargo cudagen bindings`"];
    without_libclang(&space, "check").fails().says(&refusal).says(&["bindgen needs libclang"]);
    space.cargo("check").env("CUDAGEN_SKIP", "1").fails().says(&refusal);
    run_with_kernels(&space, space.cargo("run"), kernels).says(&expected).never_says("warning");

    space.cudagen("bindings --arch 75,90 --check").ends_with(&[1]).says(&["missing or stale", "bindings/k.rs"]);
    space.cudagen("bindings --arch 75,90").succeeds();
    for module in ["k", "ops", "bare"] {
        assert_has(&space.read(&format!("bindings/{module}.rs")), &["[\"format\",\"3\""]);
    }
    run_with_kernels(&space, without_libclang(&space, "run"), kernels).says(&expected).never_says("warning");
    space.replace("bare/bare.cu", "int five", "long long five");
    without_libclang(&space, "check").fails().says(&["the function `five` was () -> i32, and is () -> i64"]);
}

#[test]
fn the_second_format_passes_the_check_until_the_command_rewrites_it() {
    let space = of_second_format();
    space.cudagen("bindings --arch 75,80,90 --check").succeeds();
    space.cudagen("bindings --arch 75,80,90").succeeds().says(&["wrote bindings/k.rs"]);
    assert_has(&space.read("bindings/k.rs"), &["[\"format\",\"3\""]);
}

#[test]
fn the_second_format_serves_a_real_build_without_bindgen() {
    let space = of_second_format();
    let newer = "kernels.newer(&stream, launch).unwrap_or_else(|error| println!(\"{error}\"));";
    space.replace("src/main.rs", "println!", &format!("{newer} println!"));
    space.replace(
        "Cargo.toml",
        &format!("cudagen.path = {ROOT:?}"),
        &format!("cudagen = {{ path = {ROOT:?}, default-features = false }}"),
    );
    // As git leaves them on Windows.
    for file in ["bindings/k.rs", "ops/ops.h"] {
        space.replace(file, "\n", "\r\n");
    }
    let run = |arch, kernels| {
        let mut command = without_libclang(&space, "run");
        command.env("CUDAGEN_ARCH", arch);
        run_with_kernels(&space, command, kernels)
    };
    let old = run("75", "step:1024:8,8");
    old.says(&["launch step <<<(1,1,1),(32,1,1),0>>> 0700000000000000", "`newer` is unavailable", "6 5"])
        .never_says("warning");
    run("90", "step:1024:8,8 newer:1024:").says(&["launch newer"]);

    space.replace("cuda/k.cu", "p.count", "p.count + 1");
    without_libclang(&space, "check").succeeds();
    for (file, old, new, expected) in [
        (
            "cuda/k.cu",
            "float *out",
            "double *out",
            "the kernel `step` of `k` was (p: Params, out: *mut f32), and is (p: Params, out: *mut f64)",
        ),
        ("cuda/k.cu", "int count", "unsigned count", "the type `Params` was"),
        ("cuda/k.cu", "void newer", "void renamed", "the kernel `newer` of `k` is gone"),
        ("ops/below.h", "SIDE 2", "SIDE 3", "the file `below.h` has changed"),
        ("Cargo.toml", "WIDE = 0", "WIDE = 1", "the macro `WIDE`"),
        ("cuda/k.cu", "Fast, Exact", "Exact, Fast", "the type `Mode` was"),
        ("bare/bare.cpp", "int five", "long five", "the file `bare.cpp` has changed"),
        ("cuda/scale.cu", "= 128", "= 256", "the value of `BLOCK` was 128 as i32, and is 256 as i32"),
        ("bindings/k.rs", "pub count", "pub other", "was it edited or merged?"),
    ] {
        space.replace(file, old, new);
        without_libclang(&space, "check").fails().says(&[expected, "fix: run `cargo cudagen bindings`"]);
        space.replace(file, new, old);
    }
    // The same text, of which another toolkit or platform takes another branch.
    space.write("forced.h", "#define OTHER_PLATFORM");
    let option = if cfg!(windows) { "-FI" } else { "-include" };
    let forced = format!("-Xcompiler={option},{}", space.path("forced.h").display());
    without_libclang(&space, "check")
        .env("NVCC_APPEND_FLAGS", forced)
        .fails()
        .says(&["the file `below.h` takes other branches"]);
    space.cudagen("bindings --arch 80").fails().says(&["--features bindgen"]);

    // A cache that a build with bindgen has filled must not hide that this build needs it.
    space.replace("Cargo.toml", "bindings = \"bindings\"", "").script("out").succeeds();
    space.cargo("check").fails().says(&["`bindgen` feature"]);
}

#[test]
fn the_command_writes_and_checks_them() {
    let space = of_first_format();
    std::fs::remove_dir_all(space.path("bindings")).unwrap();
    space.cargo("check").fails().says(&["could not read", "run `cargo cudagen bindings`"]);
    space.replace("Cargo.toml", "bindings = \"bindings\"", "# kept");
    let bindings = |words: &str| space.cudagen(&format!("bindings --arch 75,80 {words}"));
    bindings("--check").ends_with(&[1]).says(&["missing or stale", "bindings/k.rs"]);
    space.write("bindings/ops.rs", "// mine");
    bindings("").fails().says(&["bindings/ops.rs is a file of your own"]);
    std::fs::remove_file(space.path("bindings/ops.rs")).unwrap();
    bindings("").env("CUDAGEN_SKIP", "1").succeeds();
    assert!(
        space.read("Cargo.toml").contains("bindings = \"bindings\"") && space.read("Cargo.toml").contains("# kept")
    );
    assert!(!space.read("bindings/k.rs").contains(ROOT) && !space.path("bindings/text.rs").exists());
    bindings("--check").succeeds();

    space.write(
        "cuda/k.cu",
        &(space.read("cuda/k.cu") + "#if __CUDA_ARCH__ >= 900\n__global__ void newest() {}\n#endif"),
    );
    space.cargo("clippy").succeeds().says(&["`newest()` of `k` is not bound", "--arch \"all;90\""]);
    space.replace("cuda/k.cu", "void step", "void other");
    space.cargo("check").fails().says(&["the kernel `step` of `k` is gone"]);
    space.replace("cuda/k.cu", "void other", "void step").replace("Cargo.toml", "# kept", "optional = true");
    space.without_toolkit(bindings("--check")).fails().says(&["found no CUDA toolkit"]);
    space.replace("ops/below.h", "SIDE 2", "SIDE 3");
    bindings("--check").ends_with(&[1]).says(&["bindings/ops.rs", "k.rs is up to date"]);
}

#[test]
fn a_kernel_that_is_gone_is_an_error_also_for_an_architecture_that_is_not_covered() {
    let module = "[features]\nwide = []\n[@.module.k]\nsources = ['k.cu']\nlauncher = 'none'\n\
                  instances.t = [{ T = ['int', 'short'] }, { T = 'long', required-features = ['wide'] }]";
    let space = Space::new().package(module, "fn main() {}");
    let source = "template <class T> __global__ void t() {}\n__global__ void always() {}\n\
                  #if __CUDA_ARCH__ >= 800\n__global__ void newer() {}\n#endif";
    space.write("k.cu", source).cudagen("bindings --arch 80 --all-features").succeeds();
    let build = |arch: &str| {
        let mut script = space.script("out");
        script.env("CUDAGEN_ARCH", arch);
        script
    };
    build("75").succeeds().never_says("stale");
    space.replace("k.cu", "__global__ void newer() {}", "");
    build("90").fails().says(&["the kernel `newer()` of `k` is gone", "fix: run `cargo cudagen bindings`"]);
    space.write("k.cu", source).replace("Cargo.toml", ", 'short'", "");
    build("80").fails().says(&["`t<short>()` of `k` is gone"]);
}

#[test]
fn docs_and_checks_need_no_cuda_and_can_never_pass_for_a_program() {
    let space = of_second_format();
    let bare = |words: &str, variable| {
        let mut command = space.without_toolkit(without_libclang(&space, words));
        command.env(variable, "1");
        command
    };
    bare("doc --no-deps", "DOCS_RS").succeeds().never_says("warning");
    bare("clippy", "CUDAGEN_SKIP").succeeds().never_says("warning");
    bare("build", "CUDAGEN_SKIP").fails().says(&["CUDA_code_was_not_built__unset_CUDAGEN_SKIP"]);
    bare("check", "UNRELATED").fails().says(&["found no CUDA toolkit"]);

    space
        .replace("Cargo.toml", "bindings = \"bindings\"", "")
        .main("module!(k); const _: () = assert!(!k::AVAILABLE); fn main() {}");
    bare("check", "DOCS_RS")
        .succeeds()
        .says(&["module `k` is left out: DOCS_RS is set, and it has no committed bindings"]);
}
