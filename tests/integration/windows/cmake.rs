//! CMake with Ninja: driven, generated, and calling cudagen.

use super::{CALLING, LAUNCHING};
use crate::support::{Run, Space, machine_code};

const PROJECT: &str = "cmake_minimum_required(VERSION 3.18)\nproject(p LANGUAGES CXX CUDA)\n\
    add_library(inner SHARED inner.cpp)\nadd_library(k STATIC k.cu outer.cpp)\n\
    target_include_directories(k PUBLIC inc)\ntarget_link_libraries(k PRIVATE inner)\n";

pub(super) fn driven(folder: &str) -> Space {
    let manifest = "[@.module.k]\nkind = 'cmake'\ndir = 'project'\ntargets = ['k']\nheaders = ['project/k.h']";
    let main = "module!(k); fn main() { print!(\"{}\", unsafe { k::launch() + k::outer() }); }";
    let space = Space::in_folder(folder).package(manifest, main);
    space.write("project/CMakeLists.txt", PROJECT).write("project/k.cu", LAUNCHING);
    space.write("project/inc/value.h", "#define VALUE 1\n").write("project/inc/step.h", "#define STEP 100\n");
    space.write("project/k.h", "extern \"C\" int launch();\nextern \"C\" int outer();\n");
    space.write("project/inner.cpp", "__declspec(dllexport) int inner() { return 20; }");
    let outer = "#include \"k.h\"\n#include <step.h>\n__declspec(dllimport) int inner();\nint outer() { return inner() + STEP; }";
    space.write("project/outer.cpp", outer);
    space
}

#[test]
fn a_driven_project_follows_its_headers_and_has_its_kernels_cached() {
    let space = driven("project");
    let said = space.explained("run").succeeds();
    assert!(said.never_says("passed on").has_compiled_device_code() && said.stdout == "127");
    space.has_nothing_to_do(&mut space.explained("build"));
    space.replace("project/k.cu", "namespace {", "// A comment.\nnamespace {").replace(
        "project/inc/step.h",
        "100",
        "200",
    );
    let said = space.explained("run").succeeds();
    assert!(!said.has_compiled_device_code() && said.stdout == "227");
    space.replace("project/inc/value.h", "1", "2");
    assert_eq!(space.explained("run").succeeds().says(&["compile only first for 90"]).stdout, "228");

    let mut with_static_runtime = space.cargo("run --target x86_64-pc-windows-msvc");
    with_static_runtime.env("CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS", "-Ctarget-feature=+crt-static");
    assert_eq!(with_static_runtime.succeeds().stdout, "228");
}

#[test]
fn a_generated_project_builds_with_cmake_alone() {
    let manifest =
        "[@.module.k]\nkind = 'static'\nsources = ['cuda']\n[@.module.f]\nsources = ['f.cu']\nlauncher = 'none'";
    let space = Space::new().package(manifest, CALLING);
    space
        .write("cuda/k.cu", LAUNCHING)
        .write("cuda/value.h", "#define VALUE 1\n")
        .write("f.cu", "__global__ void f() {}");
    space.cudagen("cmake generate").succeeds();
    space.cmake("cmake".as_ref(), "-G Ninja -B build -DCMAKE_BUILD_TYPE=Release").succeeds();
    space.cmake("cmake".as_ref(), "--build build").succeeds();
    assert_eq!(machine_code(&space.path("build/k.lib")).len(), 3);
    space.cmake("cmake".as_ref(), "--build build").succeeds().says(&["no work to do"]);
}

#[test]
fn cmakes_module_builds_a_fatbin_and_links_a_crate() {
    let space = Space::new().package(
        "[lib]\ncrate-type = ['staticlib']\n[@.module.k]\nkind = 'static'\nsources = ['cuda']",
        "fn main() {}",
    );
    let module = "mod k { include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/k.rs\")); }";
    space.write(
        "src/lib.rs",
        &format!("{module} #[unsafe(no_mangle)] extern \"C\" fn of_rust() -> i32 {{ unsafe {{ k::launch() }} }}"),
    );
    space.write("cuda/k.cu", LAUNCHING).write("cuda/value.h", "#define VALUE 1\n");
    space.write("f.cu", "#include \"cuda/value.h\"\n__global__ void f(int *p) { *p = VALUE; }");
    space.write(
        "main.cpp",
        "#include <stdio.h>\nextern \"C\" int of_rust();\nint main() { printf(\"%d\", of_rust()); }",
    );
    space.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\ninclude(cmake/Cudagen.cmake)\ncudagen_detect()\nproject(app LANGUAGES CXX CUDA)\n\
         cudagen_add_fatbin(kernels SOURCES f.cu BINDINGS kernels.rs)\ncudagen_add_crate(core MANIFEST Cargo.toml)\n\
         add_executable(app main.cpp)\ntarget_link_libraries(app PRIVATE core)\n",
    );
    space.cudagen("cmake module cmake").succeeds();
    space.cmake("cmake".as_ref(), "-G Ninja -B build -DCMAKE_BUILD_TYPE=Debug").succeeds();
    for (value, expected) in [("1", "7"), ("2", "8")] {
        space.write("cuda/value.h", &format!("#define VALUE {value}\n"));
        space.cmake("cmake".as_ref(), "--build build").succeeds().says(&["kernels"]);
        assert_eq!(space.command(space.path("build/app.exe")).succeeds().stdout, expected);
    }
}
