//! A cache that was filled on one machine serves another, and no result serves where it would be wrong.

use crate::support::{Output, ROOT, Run, Space, toolkit};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const SOURCE: &str = "#include <cooperative_groups.h>\n#include <cuda/std/limits>\n#include <p.h>\n\
    namespace { __global__ void hidden(P p, float *out) { assert(out); *out = sinf(p.v.x); } }\n\
    __global__ void shown(P p, int *out) { *out = cooperative_groups::this_thread_block().thread_rank(); }\n\
    extern \"C\" void run(P p) { hidden<<<1, 1>>>(p, nullptr); }";

/// The steps that ran, apart from those of the preprocessor.
fn costly_steps(output: &Output) -> Vec<&str> {
    let steps = output.stderr.lines().filter(|line| line.ends_with(" MiB"));
    steps.filter(|line| !["preprocess", "read the headers"].iter().any(|cheap| line.contains(cheap))).collect()
}

/// The same toolkit, as a CI runner would install it again.
fn reinstalled_toolkit(space: &Space) -> PathBuf {
    let copy = space.outside("other toolkit");
    std::fs::create_dir(&copy).unwrap();
    let parts = ["bin", "nvvm", "include"].map(|part| toolkit().root().join(part));
    space.command("cp").arg("-rL").args(parts).arg(&copy).succeeds();
    std::os::unix::fs::symlink(toolkit().root().join("lib"), copy.join("lib")).unwrap();
    copy
}

/// The command with another fingerprint of its sources, as after a change to one of their comments.
fn changed_command(space: &Space) -> PathBuf {
    let mut program = std::fs::read(env!("CARGO_BIN_EXE_cargo-cudagen")).unwrap();
    let places = Vec::from_iter(memchr::memmem::find_iter(&program, env!("CUDAGEN_FINGERPRINT")));
    assert!(!places.is_empty());
    places.into_iter().for_each(|at| program[at] = b'_');
    std::fs::write(space.outside("written"), program).unwrap();
    // A file that another thread's child still holds open for writing cannot be run, but a copy by `cp` can.
    space.command("cp").arg(space.outside("written")).arg(space.outside("cargo-cudagen")).succeeds();
    std::fs::set_permissions(space.outside("cargo-cudagen"), PermissionsExt::from_mode(0o755)).unwrap();
    space.outside("cargo-cudagen")
}

#[test]
fn a_restored_cache_serves_another_toolkit_path_checkout_and_version() {
    let first = Space::new();
    let second = Space::in_folder("elsewhere");
    let compile = |space: &Space, command: &Path, toolkit: &Path, output: &str| {
        space.write("k.cu", SOURCE).write("include/p.h", "struct P { float4 v; };");
        let mut command = space.command(command);
        command.args(["compile", "k.cu", "-o", output, "--bindings", "k.rs", "-Iinclude"]);
        command.env("CUDAGEN_TOOLKIT", toolkit).env("CUDAGEN_CACHE_DIR", first.outside("cache"));
        command.env("CUDAGEN_EXPLAIN", "1").succeeds()
    };
    let other_command = changed_command(&second);
    let other_toolkit = reinstalled_toolkit(&second);
    for output in ["k.fatbin", "libk.a"] {
        let cold = compile(&first, env!("CARGO_BIN_EXE_cargo-cudagen").as_ref(), toolkit().root(), output);
        cold.says(&["compile the whole file", "measure types"]).never_says("plain nvcc");
        let restored = compile(&second, &other_command, &other_toolkit, output);
        assert_eq!(costly_steps(restored.says(&["preprocess"])), [""; 0]);
        assert!(std::fs::read(first.path(output)).unwrap() == std::fs::read(second.path(output)).unwrap());
        assert_eq!(first.read("k.rs"), second.read("k.rs"));
    }
}

#[test]
fn another_host_compiler_runs_no_assembler_and_the_change_is_named() {
    let space = Space::new();
    space.write("k.cu", "__global__ void k(float *p) { *p = TILE; }");
    let compile = |words: &str| {
        let mut command = space.cudagen(&format!("compile k.cu -o libk.a {words}"));
        command.env("CUDAGEN_EXPLAIN", "1");
        command
    };
    compile("-DTILE=1").succeeds().says(&["assemble the whole file"]);
    let with_clang = compile("-DTILE=1").env("CUDAHOSTCXX", "clang++").succeeds();
    with_clang
        .says(&["the host compiler", " changed", "compile the host code"])
        .never_says("assemble")
        .never_says("plain nvcc");
    compile("-DTILE=2").succeeds().says(&["the flags changed from `-DTILE=1` to `-DTILE=2`"]);
    compile("-DTILE=2").env("CPATH", "/nowhere").succeeds().says(&["CPATH changed"]);
    compile("-DTILE=2 -- -maxrregcount=32").succeeds().says(&["now have `-maxrregcount=32`"]);
}

#[test]
fn a_file_that_only_one_tool_is_told_of_is_among_its_inputs() {
    let space = Space::new();
    space.write("k.cu", "__global__ void k(float *p) { for (int i = 0; i < 9; i++) p[i] *= p[i + 1]; }");
    let options = space.outside("options");
    let image = |text: &str| {
        std::fs::write(&options, text).unwrap();
        space.cudagen("compile k.cu -o k.fatbin --").arg(format!("-Xptxas=-optf={}", options.display())).succeeds();
        crate::support::machine_code(&space.path("k.fatbin"))
    };
    assert!(image("-O3") != image("-O0"));
}

#[test]
fn objects_of_one_source_under_one_name_keep_their_unnamed_namespaces_apart() {
    let space = Space::new();
    space.write(
        "k.cu",
        "int add(void (*)());\nnamespace { __global__ void k(int *p) { *p = TILE; } }\n\
         static int added = add([] { k<<<1, 1>>>(nullptr); });",
    );
    space.write(
        "main.cpp",
        "void (*all[3])(); int count;\nint add(void (*f)()) { all[count++] = f; return 0; }\n\
         extern \"C\" long run() { for (auto f : all) f(); return count; }",
    );
    for (folder, tile) in [("a", 16), ("b", 64), ("c", 64)] {
        std::fs::create_dir(space.path(folder)).unwrap();
        let words = format!("-arch=sm_90 -DTILE={tile} -c ../k.cu -o k.o");
        space.cudagen("wrap").arg(toolkit().nvcc()).args(words.split(' ')).current_dir(space.path(folder)).succeeds();
    }
    space.command("cc").args(["-w", "-c", &format!("{ROOT}/tests/stand-ins/cudart.c")]).succeeds();
    space.command("c++").args("main.cpp a/k.o b/k.o c/k.o cudart.o -o program".split(' ')).succeeds();
    space.command(space.path("program")).succeeds().says(&["returned 3"]);
}

#[test]
fn host_code_with_debug_information_is_shared_and_names_the_files_that_nvcc_would() {
    let first = Space::new();
    let second = Space::in_folder("elsewhere");
    let other_toolkit = reinstalled_toolkit(&second);
    for (flags, is_shared) in [
        ("-g", true),
        ("-g -ccbin clang++", true),
        ("-g -Xcompiler=-g3,-ffile-prefix-map=ROOT=/src", false),
        ("-Xcompiler=-gdwarf-4", false),
    ] {
        let compile = |space: &Space, toolkit: &Path, mut command: std::process::Command| {
            space.write(
                "k.cu",
                "#include <p.h>\n__global__ void k() {}\nint run() { k<<<1, 1>>>(); return p(make_int2(1, 2)); }",
            );
            space.write("include/p.h", "inline int p(int2 v) { return [&] { return v.x; }(); }");
            command.arg(toolkit.join("bin/nvcc")).args(flags.replace("ROOT", space.root.to_str().unwrap()).split(' '));
            command.args(["-arch=sm_90", "-c", "k.cu", "-I"]).arg(space.path("include"));
            command.env("CUDAGEN_BASE_DIR", &space.root);
            command.env("CUDAGEN_CACHE_DIR", first.outside("cache")).env("CUDAGEN_EXPLAIN", "1").succeeds()
        };
        let paths = || {
            let listing = second.command("nm").args(["--line-numbers", "--defined-only", "k.o"]).succeeds().stdout;
            let places = listing.lines().filter_map(|line| line.split_once('\t')?.1.rsplit_once(':'));
            let places = places.filter(|(file, _)| file.ends_with(".h") || file.ends_with("k.cu"));
            let real = |file: &str| Path::new(file).canonicalize().unwrap_or(file.into());
            std::collections::BTreeSet::from_iter(places.map(|(file, line)| (real(file), line.to_owned())))
        };
        compile(&first, toolkit().root(), first.cudagen("wrap")).never_says("plain nvcc");
        let restored = compile(&second, &other_toolkit, second.cudagen("wrap"));
        assert_eq!(costly_steps(&restored).is_empty(), is_shared, "{flags}: {}", restored.stderr);
        let ours = paths();
        compile(&second, &other_toolkit, second.command("env"));
        let plain = paths();
        assert!(ours.len() > 2 && ours == plain, "{flags}: {ours:#?} {plain:#?}");
    }
}

#[test]
fn no_placeholder_stays_in_compressed_debug_information_or_in_the_name_of_a_lambda() {
    let space = Space::new();
    space.write("k.cu", "template <class T> auto name(T) { return __PRETTY_FUNCTION__; }\nauto it = name([] {});");
    space.cudagen("compile k.cu -o libk.a -- -g -Xcompiler=-Xassembler,--compress-debug-sections=zlib").succeeds();
    let listing = space.command("readelf").args(["--debug-dump=info", "libk.a"]).succeeds();
    listing.says(&[space.root.to_str().unwrap()]).never_says("cudagen-room");

    let mut wrap = space.cudagen("wrap");
    wrap.arg(toolkit().nvcc()).args("-arch=sm_90 -ccbin clang++ -g -c".split(' ')).arg(space.path("k.cu")).succeeds();
    let strings = space.command("strings").arg("k.o").succeeds();
    strings.says(&[&format!("lambda at {}", space.path("k.cu").display())]).never_says("@cuda");
}
