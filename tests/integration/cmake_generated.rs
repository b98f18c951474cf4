//! `cargo cudagen cmake generate`

use crate::support::{EMPTY_KERNEL, Run, Space, assert_has, cmakes, cuobjdump, images, machine_code, toolkit};

#[test]
#[ignore = "slow: builds and installs a project under each CMake"]
fn a_manifest_becomes_a_project_that_builds_installs_and_exports() {
    let manifest = r#"[@]
        arch = '80;90'
        [@.module.ops]
        kind = 'static'
        sources = ['my ops']
        include = ['include']
        defines = { N = 2, TEXT = '"${a};$<1:b>, @NAME@"' }
        flags = ['-Xptxas', '-O2', '-Xptxas', '--warn-on-spills']
        link = ['cublas']
        rdc = true
        [@.module.hopper]
        sources = ['hopper.cu']
        requires = '90a'
        [@.module.text]
        kind = 'ptx'
        sources = ['hopper.cu']
        requires = '90a'"#;
    let space = Space::in_folder("a b").package(manifest, "");
    space
        .write("include/ops.h", "const char* text();")
        .write("hopper.cu", "__global__ void k() { asm(\"wgmma.fence.sync.aligned;\"); }");
    space.write("my ops/a.cu", "#include <ops.h>\n__device__ int f(); __global__ void k(int* p) { *p = f(); }\nconst char* text() { return TEXT; }");
    space
        .write("my ops/b.cu", "__device__ int f() { return N; }")
        .write("my ops/c.cpp", "#include <cuda_runtime.h>\nconst char* same = TEXT;");
    space.write("user/main.cpp", "#include <ops.h>\n#include <cstdio>\nint main() { std::printf(\"%s\", text()); }");
    space.write(
        "user/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(user CXX)\nfind_package(demo 0.1 REQUIRED)\n\
         add_executable(user main.cpp)\ntarget_link_libraries(user demo::ops)",
    );
    space.cudagen("cmake generate --name demo").succeeds();

    for (index, (cmake, generator)) in cmakes().iter().enumerate() {
        let run = |words: &str| {
            space
                .cmake(cmake, &words.replace('#', &index.to_string()))
                .env_remove("CUDAGEN_ARCH")
                .env("CUDAToolkit_ROOT", toolkit().root())
                .succeeds()
        };
        run(&format!("-S . -B build# -G '{generator}'")).never_says("Warning");
        run("--build build# --parallel 2");
        run("--install build# --prefix prefix#");
        assert_eq!(images(&space.path(&format!("build{index}/libhopper.a"))), "sm_90a");
        run(&format!("-S user -B user# '-DCMAKE_PREFIX_PATH={}'", space.path("prefix#").display()));
        run("--build user#");
        let program = space.path(&format!("user{index}/user"));
        assert_eq!(space.command(&program).succeeds().stdout, "${a};$<1:b>, @NAME@");
        assert_eq!(images(&program), "sm_80 sm_90 compute_90");
    }
}

#[test]
fn instances_and_the_crates_in_uses_are_carried_over() {
    let manifest = "[dependencies]\nbase.path = 'base'\nforeign.path = 'foreign'\n\
                    [@.module.k]\nsources = ['k.cu']\nrdc = true\nuses = ['base', 'foreign']\ndefines.OWN = 2\n\
                    instances = [{ fill = { T = 'int', N = [1, 2] } }, { requires = '>=90', fill = { T = 'char', N = 3 } }]";
    let space = Space::in_folder("a b").package(manifest, "");
    space.write(
        "k.cu",
        "#include <base.h>\n#include <foreign.h>\nstatic_assert(BITS == 255 && OWN == 2 && FOREIGN == 7);\n\
         template <class T, int N> __global__ void fill(T* p) { *p = N + twice(N); }",
    );
    let package = |name: &str, rest: &str, script: &str| {
        let head = format!("[package]\nname = '{name}'\nedition = '2024'\nlinks = '{name}'\n");
        space.write(&format!("{name}/Cargo.toml"), &(head + rest)).write(&format!("{name}/src/lib.rs"), "");
        space.write(&format!("{name}/build.rs"), &format!("fn main() {{ {script} }}"));
    };
    let exported = "[package.metadata.cudagen.module.core]\nkind = 'static'\nsources = ['cuda']\nrdc = true\n\
                    export = true\ndefines = { BITS = 255, OWN = 1 }";
    package("base", exported, "");
    space.write("base/cuda/base.h", "__device__ int twice(int);");
    space.write("base/cuda/base.cu", "static_assert(OWN == 1);\n__device__ int twice(int n) { return 2 * n; }");
    package("foreign", "", r#"println!("cargo::metadata=include={}/c", env!("CARGO_MANIFEST_DIR"));"#);
    space.write("foreign/c/foreign.h", "#define FOREIGN 7");
    // Cargo then needs no registry.
    space.replace("Cargo.toml", "cudagen.path", "# cudagen.path");

    space.cudagen("cmake generate --arch '80-real;90-real'").succeeds().never_says("warning");
    for words in ["-S . -B build", "--build build"] {
        space.cmake(&cmakes()[0].0, words).env_remove("CUDAGEN_ARCH").succeeds().never_says("redefined");
    }
    let linked = space.path("build/CMakeFiles/k.dir/cmake_device_link.o");
    let kernels = Vec::from_iter(machine_code(&linked).into_keys().filter(|name| name.contains("fill")));
    assert_eq!(kernels, ["_Z4fillIcLi3EEvPT_", "_Z4fillIiLi1EEvPT_", "_Z4fillIiLi2EEvPT_"]);
    assert!(!cuobjdump("-sass -arch sm_80", &linked).contains("fillIc"));

    space.replace("Cargo.toml", "'foreign']", "'missing']");
    space.cudagen("cmake generate").fails().says(&["`missing` in `uses` names no dependency", "fix:"]);
}

#[test]
fn a_folder_becomes_a_project_that_needs_no_cudagen() {
    let space = Space::in_folder("solver");
    space
        .write("src/kernels.cu", "#include \"solver.h\"\n__global__ void k() {} int answer() { return 42; }")
        .write("src/solver.h", "int answer();");
    for name in ["one", "two"] {
        space.write(
            &format!("{name}.cpp"),
            "#include <cstdio>\n#include <solver.h>\nint main() { std::printf(\"%d\", answer()); }",
        );
    }
    space.cudagen("cmake generate --type shared --arch 86").succeeds();
    let (cmake, _) = cmakes().pop().unwrap();
    for words in ["-S . -B build", "--build build"] {
        let mut command = space.cmake(&cmake, words);
        command
            .env_remove("CUDAGEN_EXECUTABLE")
            .env("HOME", &space.root)
            .env_remove("CARGO_HOME")
            .env("PATH", "/usr/bin:/bin");
        command.env("CUDACXX", toolkit().nvcc()).succeeds().never_says("cudagen:");
    }
    assert_eq!(space.command(space.path("build/solver-two")).succeeds().stdout, "42");
    assert_eq!(images(&space.path("build/libsolver.so")), "sm_86 compute_86");
}

#[test]
fn a_file_that_the_user_changed_is_never_overwritten() {
    let space = Space::new();
    space.cudagen("cmake generate").fails().says(&["give a folder with .cu or .cpp files"]);
    space.write("a.cu", "#include <cublas_v2.h>\nint main() {}").cudagen("cmake generate").succeeds();
    space.write("b.cu", EMPTY_KERNEL).cudagen("cmake generate").succeeds();
    assert_has(&space.read("CMakeLists.txt"), &["add_executable(project a.cu b.cu)", "CUDA::cublas"]);

    let changed = space.read("CMakeLists.txt") + "# mine\n";
    space
        .write("CMakeLists.txt", &changed)
        .cudagen("cmake generate")
        .fails()
        .says(&["you wrote or changed", "CMakeLists.txt"]);
    assert_eq!(space.read("CMakeLists.txt"), changed);
}

#[test]
fn what_the_sources_show_reaches_the_project() {
    let space = Space::in_folder("shown");
    space.write("include/api.h", "int sum();").write("src/detail/leaf.cu", "__global__ void leaf() {}");
    space.write(
        "app/main.cpp",
        "#include <api.h>\n#include \"detail/leaf.cu\"\n#include <cstdio>\n\
         template <class T> concept Any = true;\ntemplate <Any F> __global__ void root(F f) { f(); leaf<<<1, 1>>>(); }\n\
         int main(int count, char**) { if (count > 1) root<<<1, 1>>>([] __device__ { asm(\"cp.async.wait_all;\"); });\n\
         std::printf(\"%d\", sum()); }",
    );
    space.write(
        "src/sum.cpp",
        "int sum() { int n = 0;\n#pragma omp parallel num_threads(2) reduction(+ : n)\nn += 1;\nreturn n; }",
    );
    space.cudagen("cmake generate --arch 75").fails().says(&["instructions that need `>=80`"]);
    space.cudagen("cmake generate --arch '75;80'").succeeds();
    for words in ["-S . -B build", "--build build"] {
        space.cmake(&cmakes()[0].0, words).env("CUDAGEN_ARCH", "75").succeeds();
    }
    assert_eq!(space.command(space.path("build/shown")).succeeds().stdout, "2");
    // The program also holds the device runtime's relocatable code, which is for every architecture.
    let loaded = cuobjdump("--list-elf", &space.path("build/shown"));
    assert!(loaded.contains("sm_80") && !loaded.contains("sm_75"), "{loaded}");
}
