//! Faults that users of other tools have reported, where no other test has their kind.

use crate::support::{EMPTY_KERNEL, LOADER_PATH, Run, Space, images, toolkit};

#[test]
fn an_instruction_of_one_architecture_needs_its_suffix_and_says_so() {
    let space = Space::new().package("[@.module.k]\nsources = ['cuda']", "");
    space.write("cuda/k.cu", "extern \"C\" __global__ void k() { asm volatile(\"wgmma.fence.sync.aligned;\"); }");
    space.script("out").fails().says(&["`requires = \"90a\"`"]);
    space
        .replace("Cargo.toml", "sources", "requires = '90a'\nsources")
        .script("out")
        .env("CUDA_COMPUTE_CAP", "90")
        .env_remove("CUDAGEN_ARCH")
        .succeeds();
    assert_eq!(
        images(&space.served("out")["k"]).replace("90a", "90"),
        "sm_90",
        "and no PTX that other GPUs would choke on"
    );
}

#[test]
#[cfg_attr(windows, ignore = "needs gcc")]
fn host_flags_never_reach_nvcc_bare_and_no_profile_adds_device_debugging() {
    let space = Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['ops']", "");
    space.write("ops/a.cu", EMPTY_KERNEL).write("ops/b.cu", "extern \"C\" void b() {}");
    let nvcc = space.nvcc("bin/nvcc", &format!("log={}", space.path("log").display()));
    let variables = [
        ("CXXFLAGS", "-march=x86-64 -Wp,-DX"),
        ("DEBUG", "true"),
        ("CARGO_CFG_TARGET_FEATURE", "crt-static"),
        ("NVCC_CCBIN", "g++"),
    ];
    space.script("out").env("CUDAGEN_TOOLKIT", nvcc).envs(variables).succeeds();
    let log = space.read("log");
    let unasked = ["-G", "-static", "-march=x86-64", "-rdc=true", "--default-stream", "-allow-unsupported-compiler"];
    assert!(
        log.contains("-Xcompiler=-march=x86-64")
            && !log.split_whitespace().any(|word| unasked.contains(&word) || word.contains("compress-mode")),
        "{log}"
    );
    space
        .replace("Cargo.toml", "kind", "flags = ['--target=x']\nkind")
        .script("out")
        .fails()
        .says(&["put the host compiler's in `host-flags`"]);
}

#[test]
fn compression_that_the_driver_cannot_read_is_a_warning() {
    let space = Space::new();
    space.write("k.cu", EMPTY_KERNEL);
    let mut compile = space.cudagen("compile k.cu -o k.fatbin -- --compress-mode=size");
    compile.env(LOADER_PATH, space.driver()).env("STAND_IN_GPUS", "9.0").env("STAND_IN_DRIVER", "12020");
    if toolkit().version() < cudagen::Version::new(12, 8) {
        compile.fails().says(&["needs CUDA 12.8"]);
    } else {
        compile.succeeds().says(&["needs driver 550"]);
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs glibc")]
fn a_glibc_that_clashes_with_the_toolkit_is_named_as_the_cause() {
    let space = Space::new();
    space
        .write("bits/mathcalls.h", "extern \"C\" double normcdf(double) noexcept(true);")
        .write("k.cu", "#include \"bits/mathcalls.h\"");
    space.cudagen("compile k.cu -o k.ptx").fails().says(&["clash with this machine's glibc", "toolkit install"]);
}

#[test]
fn a_missing_librarys_header_names_the_library() {
    let space = Space::new();
    space
        .write("k.cu", "#include <cusparse_of_the_future.h>")
        .cudagen("compile k.cu -o k.ptx")
        .fails()
        .says(&["--with cusparse"]);
}

#[test]
fn a_second_builder_cannot_overwrite_the_first_and_both_keep_the_packages_budget() {
    let space = Space::new().package("", "fn main() {}");
    let build = "cudagen::Build::new().file(\"cuda\").launcher(cudagen::Launcher::None).fatbin(\"k\")";
    space
        .write("cuda/k.cu", EMPTY_KERNEL)
        .write("build.rs", &format!("fn main() -> Result<(), cudagen::Error> {{ {build}?; {build}.map(drop) }}"));
    space.cargo("check").fails().says(&["has built a module `k` already"]);
    space.manifest("[@]\nmax-registers = 1").cargo("check").fails().says(&["`max-registers = 1`"]);
}

#[test]
#[cfg_attr(windows, ignore = "needs find and nm")]
fn a_removed_source_leaves_the_archive_and_no_build_writes_among_the_sources() {
    let space = Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['ops']", "");
    space.write("ops/a.cu", "extern \"C\" void kept() {}").write("ops/b.cu", "extern \"C\" void removed() {}");
    let listing = || space.command("find").args([".", "-printf", "%p %T@\n"]).succeeds().stdout;
    let before = listing();
    space.script("out").succeeds();
    assert_eq!(listing(), before);
    std::fs::remove_file(space.path("ops/b.cu")).unwrap();
    space.script("out").succeeds();
    space.command("sh").args(["-c", "nm ../out/cudagen/ops/*.a"]).succeeds().says(&["kept"]).never_says("removed");
}
