//! CMake projects that go their own way: odd link lines, libraries from outside, FindCUDA, and their own architectures.

mod fetching;

use crate::support::{Run, Space, assert_has, cmakes, images, run_linked};

fn project(keys: &str, code: &str) -> Space {
    let manifest =
        format!("[@.module.m]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']\nheaders = ['native/ops.h']\n{keys}");
    let space = Space::new().package(&manifest, "");
    space.write("native/ops.h", "#ifdef __cplusplus\nextern \"C\"\n#endif\nint start(void);");
    space.write("native/CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.18)\n{code}"));
    space
}

/// Builds a static library beside the project from one C source.
fn vendor(space: &Space, name: &str, code: &str) {
    space.write(&format!("../vendor/{name}.c"), code);
    let line = format!("cd ../vendor && cc -fPIC -c {name}.c && ar rcs lib{name}.a {name}.o");
    space.command("sh").args(["-c", &line]).succeeds();
}

#[test]
fn groups_whole_archives_and_runtimes_survive_with_the_projects_own_lto() {
    let space = project(
        "",
        "project(p C)\nset(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)\nset(vendor ${CMAKE_SOURCE_DIR}/../../vendor)\n\
         add_library(plugin plugin.c)\nadd_library(ops ops.c)\ntarget_compile_options(ops PRIVATE -fopenmp)\n\
         target_link_libraries(ops INTERFACE \"-Xlinker --whole-archive -Xlinker $<TARGET_FILE:plugin> -Wl,--no-whole-archive\"\n\
           -L${vendor} -Wl,--whole-archive,-lnamed,--no-whole-archive -Wl,--start-group,${vendor}/libping.a,-lpong,--end-group)",
    );
    let registers =
        |n| format!("extern int count; __attribute__((constructor)) static void add(void) {{ count += {n}; }}");
    space.write("native/plugin.c", &registers(10));
    space.write(
        "native/ops.c",
        "int count, pong(void);\nint start(void) { int n = 0;\n#pragma omp parallel num_threads(2) reduction(+ : n)\nn += 1;\n\
         return n + count + pong(); }",
    );
    vendor(&space, "named", &registers(100));
    vendor(&space, "ping", "int ping(void) { return 1000; }");
    vendor(&space, "pong", "int ping(void); int pong(void) { return ping(); }");
    let script = space.script("out").env("CMAKE", &cmakes()[0].0).succeeds();
    script
        .says(&[&format!("rerun-if-changed={}", space.outside("vendor/libpong.a").display())])
        .never_says("not plain ELF");
    assert_eq!(run_linked(&space, &script, &["m"], "m::start()"), "1112");
}

#[test]
fn libraries_and_headers_from_outside_are_followed_with_several_configurations() {
    let space = project(
        "generator = 'Ninja Multi-Config'\ninclude = ['first', 'second']",
        "project(p C)\nadd_library(ops SHARED ops.c)\ntarget_link_libraries(ops PRIVATE -L${CMAKE_SOURCE_DIR}/../../vendor -lvalue)",
    );
    space
        .write("native/ops.h", "int start(void);")
        .write("first/other.h", "")
        .write("second/tens.h", "#define TENS 10");
    space.write("common/hundreds.h", "#define HUNDREDS 100");
    space.write(
        "native/ops.c",
        "#include \"ops.h\"\n#include <tens.h>\n#include \"../common/hundreds.h\"\n\
         int value(void); int start(void) { return HUNDREDS + TENS + value(); }",
    );
    vendor(&space, "value", "int value(void) { return 1; }");
    let run = || run_linked(&space, &space.script("out").succeeds(), &["m"], "m::start()");
    assert_eq!(run(), "111");
    vendor(&space, "value", "int value(void) { return 2; }");
    assert_eq!(run(), "112");
    space.write("common/hundreds.h", "#define HUNDREDS 200");
    assert_eq!(run(), "212");
    space.write("first/tens.h", "#define TENS 20");
    assert_eq!(run(), "222");
}

#[test]
fn a_custom_commands_input_outside_the_project_is_followed() {
    let several = (cmakes()[0].0.clone(), "Ninja Multi-Config");
    for (cmake, generator) in cmakes().into_iter().chain([several]) {
        let space = project(
            "",
            "project(p C)\nset(table \"${CMAKE_SOURCE_DIR}/../my data/tab.txt\")\n\
             add_custom_command(OUTPUT tab.h COMMAND ${CMAKE_COMMAND} -E copy ${table} tab.h DEPENDS ${table})\n\
             add_custom_target(table DEPENDS tab.h)\nadd_custom_target(other DEPENDS ${CMAKE_SOURCE_DIR}/../unused.txt)\n\
             add_library(ops ops.c)\nadd_dependencies(ops table)\ntarget_include_directories(ops PRIVATE ${CMAKE_BINARY_DIR})",
        );
        space.write("native/ops.c", "int start(void) { return\n#include <tab.h>\n; }");
        space.write("my data/tab.txt", "1").write("unused.txt", "");
        let script = || space.script("out").env("CMAKE", &cmake).env("CMAKE_GENERATOR", generator).succeeds();
        script().says(&["my data/tab.txt"]).never_says("unused.txt");
        script().never_says("built, because");
        space.write("my data/tab.txt", "2");
        assert_eq!(run_linked(&space, &script(), &["m"], "m::start()"), "2", "{generator}");
        if generator == "Unix Makefiles" {
            space
                .write("my data/tab.txt", "3")
                .command("touch")
                .args(["-t", "200101010000", "my data/tab.txt"])
                .succeeds();
            assert_eq!(run_linked(&space, &script(), &["m"], "m::start()"), "3", "an old date hides no edit");
        }
    }
}

const KERNEL: &str = "#include \"../value.h\"\nint calls; __global__ void k() {}\n\
                      extern \"C\" int start() { if (calls) k<<<1, 1>>>(); return calls + VALUE + EXTRA; }";

fn with_kernel(keys: &str, code: &str) -> Space {
    let space = project(&format!("defines = {{ EXTRA = 10 }}\n{keys}"), code);
    space.write("native/ops.cu", KERNEL).write("value.h", "#define VALUE 1");
    space
}

#[test]
fn find_cuda_gets_our_settings_and_its_own_architectures_are_reported_or_overridden() {
    let space = with_kernel(
        "",
        "project(p CXX)\nfind_package(CUDA REQUIRED)\nset(CUDA_NVCC_FLAGS -O2)\ncuda_add_library(ops STATIC ops.cu)",
    );
    let run = |values| run_linked(&space, &space.script("out").succeeds(), &["m"], values);
    assert_eq!(run("m::start(), m::ARCHITECTURES"), r#"(11, ["sm_90", "compute_90"])"#);
    space.write("value.h", "#define VALUE 2");
    assert_eq!(run("m::start()"), "12");

    space.replace("native/CMakeLists.txt", "-O2", "-gencode arch=compute_80,code=sm_80");
    assert_eq!(run("m::start(), m::ARCHITECTURES"), r#"(12, ["sm_80"])"#);
    space.replace("Cargo.toml", "kind", "force-arch = true\nkind");
    assert_eq!(run("m::start(), m::ARCHITECTURES"), r#"(12, ["sm_90", "compute_90"])"#);
    assert_eq!(images(&space.outside("program")), "sm_90 compute_90");
}

#[test]
fn a_module_runs_only_on_a_gpu_that_every_target_serves() {
    let space = with_kernel(
        "",
        "project(p CXX CUDA)\nadd_library(ops ops.cu)\nadd_library(part part.cu)\ntarget_link_libraries(ops PRIVATE part)\n\
         set_property(TARGET ops PROPERTY CUDA_ARCHITECTURES 80-real 90-real)",
    );
    space.write("native/part.cu", "__global__ void part() {}");
    let script = space.script("out").succeeds();
    assert_eq!(run_linked(&space, &script, &["m"], "m::runs_on(8, 0), m::runs_on(9, 0)"), "(false, true)");
}

#[test]
fn force_arch_overrides_every_way_to_choose_under_each_cmake() {
    // No toolkit has sm_11, so any choice that is left fails the build.
    let code = "set(CMAKE_CUDA_ARCHITECTURES 11)\nset(CMAKE_CUDA_FLAGS -arch=sm_11)\nproject(p CXX CUDA)\nadd_subdirectory(sub)";
    let space = with_kernel("force-arch = true", code);
    space.write(
        "native/sub/CMakeLists.txt",
        "string(APPEND CMAKE_CUDA_FLAGS \" -gencode arch=compute_11,code=\\\\\\\"sm_11,compute_11\\\\\\\" -DKEPT\")\n\
         add_library(ops ../ops.cu)\nset_target_properties(ops PROPERTIES CUDA_ARCHITECTURES 11)\n\
         target_compile_options(ops PUBLIC \"$<$<COMPILE_LANGUAGE:CUDA>:--generate-code=arch=compute_11,code=[sm_11,compute_11]>\")\n\
         set_source_files_properties(../ops.cu PROPERTIES COMPILE_OPTIONS \"-arch;sm_11\")",
    );
    space.write("value.h", "#define VALUE KEPT");
    for (cmake, generator) in cmakes() {
        let mut script = space.script("out");
        script.env("CMAKE", cmake).env("CMAKE_GENERATOR", generator).succeeds().never_says("its own architectures");
        assert_eq!(images(&space.outside("out/cudagen/m/build/sub/libops.a")), "sm_90 compute_90");
        assert_has(&space.read("../out/cudagen/m.rs"), &[r#"&["sm_90", "compute_90"]"#]);
    }
    space.replace("Cargo.toml", "force-arch = true", "").script("out").fails().says(&["`force-arch = true`"]);
}
