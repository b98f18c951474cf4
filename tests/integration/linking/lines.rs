//! What a dependent crate's program gets of a module's link line.

use super::program::{Library, links, run, script};
use crate::support::{Run, Space, assert_has, run_linked};

const CMAKE: &str = "[@.module.ops]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']";

fn project(space: &Space, rest: &str) {
    space.write("native/CMakeLists.txt", &format!("cmake_minimum_required(VERSION 3.18)\nproject(p C)\n{rest}"));
}

#[test]
fn a_source_with_a_constructor_is_kept_and_unused_code_is_not() {
    let space = Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['native']", "");
    space.write("native/count.cpp", "int backends; void add(int n) { backends += n; }");
    space.write("native/first.cpp", "void add(int); static int added = (add(1), 0);");
    space.write("native/second.cu", "void add(int); __global__ void kernel() {} static int added = (add(10), 0);");
    space.write(
        "native/third.c",
        "extern int backends; __attribute__((constructor(200))) static void add(void) { backends += 100; }",
    );
    space.write("native/idle.cu", "__global__ void never_launched() {}");
    space.write(
        "native/ops.cpp",
        "extern int backends; int missing(); extern \"C\" { int unused() { return missing(); } int count() { return backends; } }",
    );
    assert_eq!(run(&space, &[Library::build(&space, "sys", "1.0.0", "")], "sys::count()"), "111");
    let code = crate::support::cuobjdump("-sass", &space.outside("program"));
    assert!(code.contains("_Z6kernelv") && !code.contains("never_launched"));
}

#[test]
fn undefined_wrapped_and_forced_reach_dependents() {
    let space = Space::new().package(CMAKE, "");
    project(
        &space,
        "add_library(ops STATIC ops.c value.c wrappers.c plugin.c)\nadd_library(loud SHARED loud.c)\n\
         target_link_options(ops INTERFACE -Wl,-u,plugin -Wl,--wrap,value LINKER:--wrap=abs,--wrap=malloc)\n\
         target_compile_options(ops PRIVATE -fno-builtin)\n\
         target_link_libraries(ops INTERFACE -Wl,--no-as-needed loud -Wl,--as-needed)",
    );
    space.write("native/value.c", "int value(void) { return 1; }");
    space.write(
        "native/wrappers.c",
        "int __real_value(void), __real_abs(int);\n\
         void *__real_malloc(unsigned long); void *__wrap_malloc(unsigned long n) { return n == 777 ? 0 : __real_malloc(n); }\n\
         int __wrap_value(void) { return 10 + __real_value(); } int __wrap_abs(int n) { return 20 + __real_abs(n); }",
    );
    space.write(
        "native/plugin.c",
        "extern int plugins; void plugin(void) {} __attribute__((constructor)) static void add(void) { plugins++; }",
    );
    space.write("native/loud.c", "#include <stdlib.h>\nvoid loud(void) {} __attribute__((constructor)) static void say(void) { setenv(\"LOUD\", \"\", 1); }");
    space.write(
        "native/ops.c",
        "#include <stdlib.h>\nint plugins, value(void);\n\
         int fact(int n) { int all[] = {value(), abs(-2), plugins, getenv(\"LOUD\") != 0}; return all[n]; }",
    );
    let rust =
        "unsafe extern \"C\" { pub fn fact(n: i32) -> i32; pub fn value() -> i32; pub fn malloc(n: usize) -> usize; }";
    let values = "[0, 1, 2, 3].map(|n| sys::fact(n)), sys::value(), sys::malloc(777)";
    let expected = "([11, 22, 1, 1], 11, 0)";
    assert_eq!(run(&space, &[Library::build(&space, "sys", "1.0.0", rust)], values), expected);

    // Two crates may wrap the same function, if only one has the wrapper.
    let other = Space::new().package(CMAKE, "");
    project(&other, "add_library(ops STATIC ops.c)\ntarget_link_options(ops INTERFACE LINKER:--wrap=malloc)");
    let script = script(other.write("native/ops.c", "int other;"), "other", "2.0.0");
    std::os::unix::fs::symlink(other.outside("other"), space.outside("other")).unwrap();
    let both = [Library::build(&space, "sys", "1.0.0", rust), Library::build_with(&space, "other", script, "")];
    assert_eq!(run(&space, &both, values), expected);

    // The package's own programs get the options too, which must not wrap anything twice.
    let own = format!("{{ mod sys {{ {rust} }} ({values}) }}");
    assert_eq!(run_linked(&space, &space.script("out").succeeds(), &[], &own), expected);
}

#[test]
fn a_dependent_that_lacks_an_option_which_changes_the_code_is_told_to_add_it() {
    let space = Space::new().package(CMAKE, "");
    project(
        &space,
        "add_library(ops STATIC ops.c value.c)\n\
         target_link_options(ops INTERFACE LINKER:--wrap=value LINKER:--defsym,hook=value)",
    );
    space.write("native/value.c", "int value(void) { return 1; }");
    space.write(
        "native/ops.c",
        "int value(void); __attribute__((weak)) int hook(void) { return 0; } int fact(void) { return value(); }",
    );
    let rust = "unsafe extern \"C\" { pub fn fact() -> i32; fn __real_value() -> i32; } \
                #[unsafe(no_mangle)] extern \"C\" fn __wrap_value() -> i32 { 10 + unsafe { __real_value() } }";
    let options = "-Wl,--defsym=hook=value,--wrap=value,-l:native_ops_cudagen-options.o";
    for mut rustc in links(&space, &[Library::build(&space, "sys", "1.0.0", rust)], "sys::fact()") {
        rustc.fails().says(&["needs linker options", &format!("fix: print cargo::rustc-link-arg={options} from")]);
        rustc.arg(format!("-Clink-arg={options}")).succeeds();
        assert_eq!(space.command(space.outside("program")).succeeds().stdout, "11");
    }
    let own = format!("{{ {rust} fact() }}");
    assert_eq!(run_linked(&space, &space.script("out").succeeds(), &[], &own), "11");
}

#[test]
fn thin_archives_and_private_shared_libraries_are_found() {
    let space = Space::new().package(CMAKE, "");
    space.write("../vendor/deep/v.c", "int vendor(void) { return 100; }");
    space
        .command("sh")
        .args(["-c", "cd ../vendor && cc -fPIC -c deep/v.c -o deep/v.o && ar csrT libv.a deep/v.o"])
        .succeeds();
    project(
        &space,
        "set(CMAKE_C_ARCHIVE_CREATE \"<CMAKE_AR> qcT <TARGET> <OBJECTS>\")\n\
         add_library(base SHARED base.c)\nset_target_properties(base PROPERTIES SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY hidden)\n\
         add_library(middle SHARED middle.c)\ntarget_link_libraries(middle PRIVATE base)\n\
         add_library(ops STATIC ops.c)\ntarget_link_libraries(ops PUBLIC middle ${CMAKE_SOURCE_DIR}/../../vendor/libv.a)",
    );
    space.write("native/base.c", "int base(void) { return 20; }");
    space.write("native/middle.c", "int base(void); int middle(void) { return base() + 3; }");
    space.write("native/ops.c", "int vendor(void), middle(void); int sum(void) { return vendor() + middle(); }");
    let sys = Library::build(&space, "sys", "1.0.0", "unsafe extern \"C\" { pub fn sum() -> i32; }");
    assert_eq!(run(&space, &[sys], "sys::sum()"), "123");
    // nextest's archive has the searched folders, and no others.
    space.script("sys").succeeds().says(&["/build/hidden\n", "vendor/deep/v.o\n"]);
}

#[test]
fn the_driver_is_linked_on_a_machine_without_one() {
    let space = Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['ops.cpp']\nlink = ['cuda']", "");
    space.write(
        "ops.cpp",
        "#include <cuda.h>\nextern \"C\" int version() { int n = 0; cuDriverGetVersion(&n); return n; }",
    );
    let mut script = space.script("out").succeeds();
    script.stdout += &format!("cargo::rustc-link-arg=-Wl,-rpath,{}\n", space.driver().display());
    assert_ne!(run_linked(&space, &script, &["ops"], "ops::version()"), "0");
    assert_has(
        &space.command("readelf").arg("-d").arg(space.outside("program")).succeeds().stdout,
        &["[libcuda.so.1]"],
    );
}
