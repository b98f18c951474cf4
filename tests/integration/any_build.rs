//! `exec`, `env`, and the commands that build helpers give to `wrap`.

use crate::support::{EMPTY_KERNEL, Output, Run, Space, assert_has, images, machine_code, toolkit};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::Duration;

const KERNEL: &str = "__global__ void scale(float *p) { p[threadIdx.x] *= 3; }\n";

fn wrap(space: &Space, words: &str) -> Command {
    let mut command = space.cudagen(&format!("wrap {} {words}", toolkit().nvcc().display()));
    command.env("CUDAGEN_EXPLAIN", "1");
    command
}

fn shell(space: &Space, line: &str) -> Command {
    let mut command = space.cudagen("exec -- sh -c");
    command.arg(line);
    command
}

fn counts(space: &Space) -> [u64; 3] {
    let stats = space.cudagen("cache stats --json --zero").succeeds().json();
    ["hits", "misses", "passed_on"].map(|name| stats[name].as_u64().unwrap())
}

#[test]
fn device_code_in_each_form_is_nvccs_own_and_is_cached_for_any_folder() {
    let space = Space::new();
    space.write("src/k.cu", KERNEL).write("one/.keep", "").write("two/.keep", "");
    for (format, architectures) in [
        ("ptx", "--gpu-architecture=sm_90"),
        ("cubin", "-arch=sm_90"),
        ("fatbin", "-gencode arch=compute_90,code=[sm_90,compute_90] -gencode arch=compute_80,code=sm_80"),
    ] {
        let words = format!("--{format} {architectures} src/k.cu");
        wrap(&space, &format!("{words} --output-directory one")).succeeds().never_says("plain nvcc");
        wrap(&space, &format!("{words} -odir=two")).succeeds();
        assert_eq!(counts(&space), [1, 1, 0], "{format}");
        space.command(toolkit().nvcc()).args(words.split(' ')).succeeds();
        let [ours, plain] = [format!("two/k.{format}"), format!("k.{format}")].map(|name| space.path(&name));
        match format {
            "ptx" => assert_eq!(std::fs::read_to_string(ours).unwrap(), std::fs::read_to_string(plain).unwrap()),
            "cubin" => assert_eq!(machine_code(&ours), machine_code(&plain)),
            _ => assert_eq!((images(&ours), machine_code(&ours)), (images(&plain), machine_code(&plain))),
        }
    }
    wrap(&space, "-arch=native -c src/k.cu -o one/k.o").succeeds().says(&["native"]);
    wrap(&space, "-arch=native -c src/k.cu -o two/k.o").succeeds();
    wrap(&space, "--version").succeeds();
    space
        .cudagen("cache stats")
        .succeeds()
        .says(&["1 served from the cache, 1 compiled", "1 passed on, because it has no source"]);
    space.cudagen("timings").succeeds().says(&["src/k.cu"]);
}

#[test]
fn a_command_that_compiles_several_sources_and_links_them_gives_the_program() {
    let space = Space::new();
    space
        .write("k.cu", &format!("{KERNEL}int from_cuda() {{ return 40; }}"))
        .write("c.c", "int from_c(void) { return 1; }");
    space.write(
        "main.cpp",
        "int from_cuda(); extern \"C\" int from_c(); int main() { return from_cuda() + from_c() + N; }",
    );
    space.command("cc").args(["-c", "c.c"]).succeeds();
    let line = "$NVCC -arch=sm_90 -rdc=true -DN=1 k.cu main.cpp c.o -lm -o program && ./program";
    shell(&space, line).ends_with(&[42]).says(&["0 served from the cache, 1 compiled, 0 passed on"]);
    shell(&space, line).ends_with(&[42]).says(&["1 served from the cache, 0 compiled"]);
    shell(&space, "$NVCC --device-w k.cu -o w.o && $NVCC -lib k.cu && ls w.o a.a").succeeds().says(&["1 passed on"]);
    shell(&space, &line.replace(" c.o", "")).fails().says(&["undefined reference to `from_c'", "1 passed on"]);
}

#[test]
fn make_and_cmake_go_through_the_engine_and_their_trees_work_without_it() {
    let space = Space::new();
    space.write("k.cu", &format!("{KERNEL}__global__ void b() {{}} __global__ void c() {{}} int main() {{}}"));
    space.write("Makefile", "k.o: k.cu\n\tnvcc -arch=sm_90 -c k.cu");
    let make = || space.cudagen("exec --incremental -- make -j64").env("CUDAGEN_EXPLAIN", "1").succeeds();
    make().says(&["1 compiled"]);
    space.replace("k.cu", "3", "5");
    make().says(&["compile only scale"]);
    shell(&space, "true").succeeds();
    space.cudagen("timings").succeeds().says(&["make -j64", "k.cu"]);

    let project = "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 90)\nproject(p CUDA CXX)\n\
                   find_package(CUDAToolkit REQUIRED)\nadd_executable(p k.cu c.cpp)\ntarget_link_libraries(p CUDA::cublas)";
    space.write("c.cpp", "#include <cublas_v2.h>\nauto used = &cublasCreate;");
    let cmake = crate::support::cmakes().pop().unwrap().0.display().to_string();
    let build = format!("{cmake} --build build");
    shell(space.write("CMakeLists.txt", project), &format!("{cmake} -S . -B build && {build} && build/p")).succeeds();
    counts(&space);
    space.replace("k.cu", "5", "7").command("sh").args(["-c", &format!("{build} && build/p")]).succeeds();
    assert_eq!(counts(&space), [0, 1, 0]);
}

#[test]
fn a_program_links_the_driver_on_a_machine_that_has_none() {
    let space = Space::new();
    space.write("k.cu", "#include <cuda.h>\nint main() { return cuInit(0) + cuStreamSynchronize(0) + cuMemFree(0); }");
    shell(&space, "nvcc --default-stream=per-thread k.cu -lcuda -o program && readelf -d program")
        .succeeds()
        .says(&["[libcuda.so.1]"]);
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(p C CXX)\nfind_package(CUDAToolkit REQUIRED)\n\
                   add_executable(p p.cpp)\ntarget_link_libraries(p CUDA::cuda_driver)";
    space.write("CMakeLists.txt", project).write("p.cpp", &space.read("k.cu"));
    shell(&space, "cmake -S . -B build && cmake --build build && readelf -d build/p")
        .succeeds()
        .says(&["[libcuda.so.1]"]);
}

#[test]
fn exec_nests_and_shares_a_path_with_links_and_other_caches() {
    let space = Space::new();
    space.write("k.cu", EMPTY_KERNEL).write("link/.keep", "");
    let own = env!("CARGO_BIN_EXE_cargo-cudagen");
    std::os::unix::fs::symlink(own, space.path("link/nvcc")).unwrap();
    let path =
        format!("{}:{}:/usr/bin:/bin", space.path("link").display(), toolkit().nvcc().with_file_name("").display());
    let compile = "nvcc -arch=sm_90 -c k.cu";
    space.command("sh").args(["-c", compile]).env("PATH", &path).succeeds();
    assert_eq!(counts(&space), [0, 1, 0]);

    let mut nested = shell(&space, &format!("echo $NVCC; {own} exec -- sh -c 'echo $NVCC; {compile}'"));
    let Output { stdout, stderr } = nested.env("PATH", &path).env_remove("CUDAGEN_TOOLKIT").succeeds();
    let [outer, inner] = Vec::from_iter(stdout.lines())[..] else { panic!("{stdout}") };
    assert_eq!(outer, inner);
    assert_eq!(stderr.matches("1 served from the cache, 0 compiled").count(), 1, "{stderr}");

    let in_shell = format!("eval \"$({own} env)\"; echo $NVCC; {compile}");
    space.command("sh").args(["-c", &in_shell]).succeeds().says(&[outer]);
    let alone = format!("{}:/usr/bin:/bin", space.path("link").display());
    space.command("sh").args(["-c", compile]).env("PATH", alone).fails().says(&["PATH has no real one", "fix:"]);
    space.without_toolkit(shell(&space, "true")).fails().says(&["found no CUDA toolkit", "toolkit install"]);
    space.cudagen("exec -- no-such-program").fails().says(&["no-such-program"]);
}

#[test]
fn scripts_around_the_compilers_may_lead_back_to_exec() {
    let space = Space::new();
    let own = env!("CARGO_BIN_EXE_cargo-cudagen");
    space.write("k.cu", EMPTY_KERNEL).write("bin/g++", &format!("#!/bin/sh\nexec {own} wrap /usr/bin/g++ \"$@\""));
    space.write("bin/nvcc", "#!/bin/sh\nexec \"$CUDA_HOME/bin/nvcc\" \"$@\"");
    space.command("chmod").args(["+x", "bin/g++", "bin/nvcc"]).succeeds();
    let line = format!(
        "umask 077; nvcc -c k.cu -o private.o; umask 022; nvcc -ccbin {} -c k.cu; ls -l",
        space.path("bin/g++").display()
    );
    let mut command = shell(&space, &line);
    command.env("CUDAGEN_TOOLKIT", space.path("bin/nvcc")).env("CUDA_HOME", toolkit().root()).env("CUDAGEN_JOBS", "1");
    command.succeeds().says(&["-rw------- ", " k.o"]);
}

#[test]
fn relocatable_objects_with_the_same_names_keep_their_kernels_apart() {
    let space = Space::new();
    let source =
        "#include \"name.h\"\nstatic __global__ void own(int *p) { *p = 1; }\nvoid NAME() { own<<<1, 1>>>(0); }";
    space.write("k.cu", source);
    for name in ["a", "b"] {
        space.write(&format!("{name}/name.h"), &format!("#define NAME {name}"));
        space.write(&format!("{name}/util.cu"), &source.replace("NAME", &format!("of_{name}")));
        let folder = space.path(name).display().to_string();
        wrap(&space, &format!("-dc -I{folder} k.cu -o {folder}/k.o")).succeeds();
        wrap(&space, "-dc util.cu").current_dir(&folder).env("CUDAGEN_BASE_DIR", &folder).succeeds();
    }
    wrap(&space, "-dlink a/k.o b/k.o a/util.o b/util.o -o linked.o").succeeds();
    let kernels = machine_code(&space.path("linked.o"));
    let objects = ["a/k.o", "b/k.o", "a/util.o", "b/util.o"].map(|name| std::fs::read(space.path(name)).unwrap());
    assert_eq!(kernels.len(), objects.len());
    for name in kernels.keys() {
        let registering =
            objects.iter().filter(|object| object.windows(name.len()).any(|part| part == name.as_bytes()));
        assert_eq!(registering.count(), 1, "{name}");
    }
}

#[test]
fn a_signal_ends_the_command_and_leaves_no_compiler_and_no_output() {
    let space = Space::new();
    space.write("k.cu", "#include <thrust/sort.h>\n#include <thrust/device_vector.h>\nvoid f(thrust::device_vector<int> &v) { thrust::sort(v.begin(), v.end()); }");
    let mut command = shell(&space, "exec nvcc -arch=sm_90 -c k.cu");
    // A shell's background jobs ignore the signal, and the tests may be one.
    // SAFETY: `signal` may be called between `fork` and `exec`.
    unsafe { command.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
    let mut exec = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
    let cache = space.outside("cache");
    let compilers = || {
        let folders = glob::glob("/proc/[0-9]*/cwd").unwrap().flatten().filter_map(|link| link.read_link().ok());
        folders.filter(|folder| folder.starts_with(&cache)).count()
    };
    while compilers() == 0 {
        assert!(exec.try_wait().unwrap().is_none(), "no compiler was seen");
        std::thread::sleep(Duration::from_millis(20));
    }
    // SAFETY: the group is the child's own.
    unsafe { libc::kill(-(exec.id() as i32), libc::SIGINT) };
    assert_eq!(exec.wait().unwrap().signal(), Some(libc::SIGINT));
    let has_ended = (0..100).any(|_| compilers() == 0 || (std::thread::sleep(Duration::from_millis(20)), false).1);
    assert!(has_ended && !space.path("k.o").exists());
}

#[test]
fn the_compilers_of_one_exec_share_its_jobs() {
    let space = Space::new();
    for number in 0..4 {
        space.write(&format!("k{number}.cu"), &KERNEL.replace('3', &format!("1{number}")));
    }
    let line = "for n in 0 1 2 3; do nvcc -arch=sm_90 -ptx k$n.cu & done; wait";
    shell(&space, line).env("CUDAGEN_JOBS", "1").succeeds().says(&["4 compiled"]);
    let report = space.cudagen("timings --json").succeeds().json();
    let steps = report["packages"][0]["steps"].as_array().unwrap();
    let mut spans = Vec::from_iter(steps.iter().map(|step| ["start", "end"].map(|key| step[key].as_u64().unwrap())));
    spans.sort();
    let passed_on = "for n in 0 1 2; do nvcc -ccbin ./g++ --keep -ptx k$n.cu & done; wait";
    let script =
        "#!/bin/sh\ncase \"$*\" in *k?.cu*) mkdir busy || echo overlap; sleep 0.2; rmdir busy;; esac; exec g++ \"$@\"";
    space.write("g++", script).command("chmod").args(["+x", "g++"]).succeeds();
    shell(&space, passed_on).env("CUDAGEN_JOBS", "1").succeeds().says(&["3 passed on"]).never_says("overlap");
    assert!(spans.len() >= 8 && spans.windows(2).all(|pair| pair[0][1] <= pair[1][0]), "{spans:?}");
}

#[test]
fn a_base_folder_makes_the_hosts_file_names_relative_and_checkouts_share_all() {
    let space = Space::new();
    for (checkout, flag) in
        [("one", None), ("two", None), ("three", Some("-ffile-prefix-map")), ("four", Some("-ffile-prefix-map"))]
    {
        let source = format!("{KERNEL}const char *name() {{ return __FILE__; }}");
        space
            .write(&format!("{checkout}/src/k.cu"), &source)
            .write(&format!("{checkout}/src/c.cpp"), "const char *c = __FILE__;");
        let base = space.path(checkout).display().to_string();
        let map = flag.map(|flag| format!("-Xcompiler {flag}={base}=top")).unwrap_or_default();
        let mut command = wrap(&space, &format!("-arch=sm_90 {map} -c {base}/src/k.cu {base}/src/c.cpp"));
        command.current_dir(&base).envs(flag.is_none().then_some(("CUDAGEN_BASE_DIR", &base))).succeeds();
        for object in ["k.o", "c.o"] {
            let text = String::from_utf8_lossy(&std::fs::read(space.path(checkout).join(object)).unwrap()).into_owned();
            assert_has(&text, &[if flag.is_some() { "top/src/" } else { "src/" }]);
            assert!(!text.contains(&base), "{checkout} {object}");
        }
    }
    assert_eq!(counts(&space), [2, 2, 0]);
}

/// Builds a crate under `exec` in two target folders, of which the second must compile no CUDA.
fn builds_unchanged(space: &Space, dependencies: &str, script: &str) -> Output {
    let manifest =
        format!("[package]\nname = 'unswitched'\nedition = '2021'\n[workspace]\n[build-dependencies]\n{dependencies}");
    space.write("Cargo.toml", &manifest).write("build.rs", &format!("fn main() {{ {script} }}"));
    let run = || space.cudagen(&format!("exec -- {} run", env!("CARGO"))).env("CUDA_COMPUTE_CAP", "90").succeeds();
    run().never_says(" 0 compiled");
    space.cargo("clean --package unswitched").succeeds();
    let second = run();
    second.says(&[" 0 compiled"]).never_says(" 0 served");
    second
}

#[test]
#[ignore = "slow: compiles four build helpers"]
fn the_usual_build_helpers_work_unchanged() {
    let space = Space::new();
    space.write("src/a.cu", &format!("{KERNEL}extern \"C\" int a() {{ return 7 + 0 * cudaGetLastError(); }}"));
    space.write("src/b.cu", EMPTY_KERNEL);
    space.write("src/main.rs", "fn main() { print!(\"{}\", include_str!(concat!(env!(\"OUT_DIR\"), \"/a.ptx\"))) }");
    let forge = "cudaforge::KernelBuilder::new().source_dir(\"src\").build_ptx().unwrap();";
    builds_unchanged(&space, "cudaforge = '0.1'", forge).says(&[".entry _Z5scalePf"]);
    // bindgen_cuda refuses to start without `nvidia-smi` only if it is not told the capability.
    builds_unchanged(
        &space,
        "bindgen_cuda = '0.1'",
        "bindgen_cuda::Builder::default().arg(\"-O1\").build_ptx().unwrap();",
    );

    space.write("src/main.rs", "extern \"C\" { fn a() -> i32; } fn main() { print!(\"got {}\", unsafe { a() }) }");
    let cc = "cc::Build::new().cuda(true).flag(\"-arch=sm_90\").files([\"src/a.cu\", \"src/b.cu\"]).compile(\"k\");";
    builds_unchanged(&space, "cc = '1'", cc).says(&["got 7"]);
    space.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nset(CMAKE_CUDA_ARCHITECTURES 90)\nproject(k CUDA)\nadd_library(k src/a.cu)\n\
         install(TARGETS k DESTINATION .)",
    );
    let cmake = r#"println!("cargo::rustc-link-search={}", cmake::build(".").display());
        for name in ["static=k", "cudart", "stdc++"] { println!("cargo::rustc-link-lib={name}"); }"#;
    builds_unchanged(&space, "cmake = '0.1'", cmake).says(&["got 7"]);
}

#[test]
#[ignore = "slow: builds the command again"]
fn the_python_wheel_works_without_cargo() {
    let space = Space::new();
    space.command("python3").args(["-m", "venv", "venv"]).succeeds();
    let bin = |name: &str| space.command(space.path("venv/bin").join(name));
    bin("pip").args(["install", "maturin>=1.9,<2"]).succeeds();
    let mut maturin = bin("maturin");
    maturin
        .args(["build", "--profile", "dev", "--out"])
        .arg(space.path("wheels"))
        .current_dir(crate::support::ROOT)
        .succeeds();
    bin("pip").args(["install", "--no-index", "--find-links", "wheels", "cudagen"]).succeeds();

    let line = "cargo-cudagen toolkit install 13.0 && cargo-cudagen exec -- nvcc -arch=sm_90 k.cu -o program && \
                cargo-cudagen inspect program && cargo-cudagen wrap g++ -c c.cpp && { cargo-cudagen doctor; true; }";
    space.write("k.cu", &format!("{KERNEL}int main() {{}}")).write("c.cpp", "int c;");
    let mut shell = space.command("sh");
    shell.args(["-c", line]).env_remove("CUDAGEN_TOOLKIT").env_remove("CARGO");
    let path = format!("{}:/usr/bin:/bin", space.path("venv/bin").display());
    shell.env("PATH", path).succeeds().says(&["1 compiled", "scale", "CUDA 13.0"]);
}
