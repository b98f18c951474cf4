//! CMake calls cudagen.

use crate::support::{ROOT, Run, Space, assert_has, cmakes, images, toolkit};
use std::path::PathBuf;

fn project(body: &str) -> Space {
    let space = Space::in_folder("a b");
    space.cudagen("cmake module cmake").succeeds();
    space.write("CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.18)\n{body}"));
    space.write("main.cu", "__global__ void k() {} int main(int n, char**) { if (n > 1) k<<<1, 1>>>(); }");
    space
}

/// The toolkit as pip leaves it, without the links that `toolkit install` adds.
fn bare_wheel(space: &Space) -> PathBuf {
    let wheel = space.outside("wheel");
    // Hard links would mark the toolkit's files as changed, under the tests that run beside this one.
    space.command("cp").arg("-a").arg(toolkit().root()).arg(&wheel).succeeds();
    space.command("find").arg(&wheel).args(["-type", "l", "-delete"]).succeeds();
    wheel
}

#[test]
fn detect_and_add_fatbin_work_with_a_bare_wheel_under_each_cmake() {
    let space = project(
        "include(cmake/Cudagen.cmake)\ncudagen_detect()\nproject(app LANGUAGES CXX CUDA)\nfind_package(CUDAToolkit REQUIRED)\n\
         add_executable(app main.cu)\ntarget_link_libraries(app PRIVATE CUDA::cudart)\n\
         add_library(settings INTERFACE)\ntarget_include_directories(settings INTERFACE \"in c\")\n\
         target_compile_definitions(settings INTERFACE $<$<COMPILE_LANGUAGE:CUDA>:INHERITED=1>)\n\
         cudagen_add_fatbin(kernels SOURCES k.cu BINDINGS kernels.rs DEFINITIONS PAIR=1,2 OPTIONS -lineinfo INHERIT settings)",
    );
    space.write(
        "k.cu",
        "#include <name.h>\nstatic_assert(INHERITED); __device__ int pair[2] = {PAIR};\n__global__ void NAME() {}",
    );
    let wheel = bare_wheel(&space);
    let listing = || space.command("find").arg(&wheel).succeeds().stdout;
    let before = listing();
    for (cmake, generator) in cmakes() {
        let _ = std::fs::remove_dir_all(space.path("build"));
        space.write("in c/name.h", "#define NAME first");
        let mut configure = space.cmake(&cmake, &format!("-S . -B build -G '{generator}'"));
        configure.env("CUDAGEN_TOOLKIT", &wheel).env("CUDAGEN_ARCH", "80;90a;100f").succeeds().says(&["cudagen: CUDA"]);
        // The first choice stays, as CMake's own would.
        space.cmake(&cmake, "build").succeeds();
        let build = || space.cmake(&cmake, "--build build").succeeds();
        build().says(&["Building CUDA"]);
        for file in ["build/app", "build/kernels.fatbin"] {
            assert_eq!(images(&space.path(file)), "sm_80 sm_90a sm_100 compute_80", "{cmake:?} {generator} {file}");
        }
        build().never_says("Building CUDA");
        space.write("in c/name.h", "#define NAME second");
        build();
        assert_has(&space.read("build/kernels.rs"), &["fn second("]);
    }
    assert_eq!(listing(), before, "the user's wheel was changed");
}

#[test]
fn the_users_settings_win_and_subprojects_adopt_them() {
    let report = "message(STATUS \"${PROJECT_NAME}: ${CMAKE_CUDA_ARCHITECTURES} ${CMAKE_CUDA_HOST_COMPILER}\")";
    let space = project(&format!(
        "list(APPEND CMAKE_MODULE_PATH ${{CMAKE_CURRENT_LIST_DIR}}/cmake)\nfind_package(Cudagen REQUIRED)\nproject(top CXX)\n\
         cudagen_detect(ARCH 86)\nenable_language(CUDA)\n{report}\nadd_subdirectory(sub)"
    ));
    space.write("sub/CMakeLists.txt", &format!("cudagen_detect(ARCH 75)\nproject(sub CUDA)\n{report}"));
    let host = which::which("c++").unwrap().display().to_string();
    space.write(
        "toolchain.cmake",
        &format!("set(CMAKE_CUDA_ARCHITECTURES 89-real)\nset(CMAKE_CUDA_HOST_COMPILER {host})"),
    );
    let cmake = &cmakes()[0].0;
    let configure = |words: &str| {
        let mut command = space.cmake(cmake, &format!("-S . {words}"));
        command.env_remove("CUDAGEN_ARCH").env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", "9.0,8.0");
        command
    };
    configure("-B one").succeeds().says(&["top: 86 ", "sub: 86 "]);
    space.replace("CMakeLists.txt", "ARCH 86", "ARCH 80");
    configure("-B one").succeeds().says(&["top: 80 "]);
    configure("-B one -DCMAKE_CUDA_ARCHITECTURES=native").succeeds().says(&["top: 80-real;90 ", "sub: 80-real;90 "]);
    configure("-B two -DCMAKE_TOOLCHAIN_FILE=toolchain.cmake")
        .env("CUDAGEN_ARCH", "90")
        .succeeds()
        .says(&[&format!("sub: 89-real {host}")]);
    configure("-B three -DCMAKE_CUDA_ARCHITECTURES=35")
        .fails()
        .says(&["cannot build for 35, chosen by CMAKE_CUDA_ARCHITECTURES"]);
}

#[test]
fn wrong_calls_are_reported() {
    let cmake = &cmakes()[0].0;
    for (body, expected) in [
        ("project(p CUDA)\ninclude(cmake/Cudagen.cmake)\ncudagen_detect()", "called too late"),
        (
            "include(cmake/Cudagen.cmake)\nproject(p NONE)\ncudagen_add_fatbin(k SOURCE k.cu)",
            "does not know these arguments",
        ),
        ("include(cmake/Cudagen.cmake)\nproject(p NONE)\ncudagen_add_crate(k)", "needs MANIFEST"),
    ] {
        let space = project(body);
        space
            .cmake(cmake, "-S . -B build -DCMAKE_CUDA_ARCHITECTURES=90")
            .env("CUDACXX", toolkit().nvcc())
            .fails()
            .says(&[expected]);
    }
}

#[test]
fn a_program_links_only_one_crate() {
    let space = project(
        "project(p C)\nadd_subdirectory(crates)\nadd_executable(app m.c)\nadd_library(middle STATIC m.c)\n\
         add_library(loaded SHARED m.c)\ninclude(links.cmake)",
    );
    space.write("m.c", "").write("crates/Cargo.toml", "").write(
        "crates/CMakeLists.txt",
        "include(../cmake/Cudagen.cmake)\ncudagen_add_crate(a MANIFEST Cargo.toml)\n\
         cudagen_add_crate(b MANIFEST Cargo.toml)\nadd_library(other::b ALIAS b)",
    );
    for (index, (cmake, _)) in cmakes().iter().enumerate() {
        let configure = |links: &str| {
            space.write("links.cmake", &links.replace("link(", "target_link_libraries("));
            space.cmake(cmake, &format!("-S . -B build{index}"))
        };
        for links in [
            "link(app a other::b)",
            "link(middle PRIVATE b)\nlink(app a middle)",
            "link(loaded PRIVATE $<BUILD_INTERFACE:b>)\nlink(app a loaded)",
        ] {
            configure(links).fails().says(&["`app` links the Rust crates `a` and `b`", "fix: make one crate"]);
        }
        configure("link(app $<1:a> b)").fails().says(&["THE_ONE_RUST_CRATE_OF_A_PROGRAM"]);
        configure("link(middle PRIVATE b)\nlink(app $<0:a> other::b middle)\nlink(loaded a)").succeeds();
    }
}

#[test]
#[ignore = "slow: runs Cargo inside CMake"]
fn the_cmake_app_template_links_a_crate_and_its_native_libraries() {
    let space = Space::in_folder("a b");
    space.cudagen("new . --name scaffolded-app --template cmake-app").succeeds();
    std::fs::copy(format!("{ROOT}/Cargo.lock"), space.path("rust/Cargo.lock")).unwrap();
    // A library that only the crate knows of.
    space.replace("rust/Cargo.toml", "kind = ", "link = [\"cublas\"]\nkind = ");
    space.replace(
        "rust/cuda/saxpy.cu",
        "  DeviceBuffer x_gpu, y_gpu;",
        "  DeviceBuffer x_gpu, y_gpu;\n  int major;\n  cublasGetProperty(MAJOR_VERSION, &major);",
    );
    space.replace("rust/cuda/saxpy.cu", "namespace {", "#include <cublas_v2.h>\nnamespace {");
    for (index, (cmake, generator)) in cmakes().iter().enumerate() {
        let options = format!(
            "-S . -B build{index} -G '{generator}' -DCMAKE_BUILD_TYPE=Debug -DCMAKE_CUDA_ARCHITECTURES=86-real"
        );
        space.cmake(cmake, &options).succeeds();
        space.cmake(cmake, &format!("--build build{index}")).succeeds();
        let program = space.path(&format!("build{index}/scaffolded-app"));
        assert_eq!(images(&program), "sm_86");
        space.command(program).env_remove("LD_LIBRARY_PATH").ends_with(&[1]).says(&["error: no "]);
    }
}
