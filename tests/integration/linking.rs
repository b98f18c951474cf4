//! What reaches the linker: modules side by side, runtimes, and the flags of packagers.

mod across_crates;
mod device_variables;
mod lines;
mod program;

use crate::support::{Run, Space, run_linked};

const TWINS: &str = "[@]\nkind = 'static'\nsources = ['native']\n\
    [@.module.a]\ndefines = { TILE = 16, ENTRY = 'small' }\n[@.module.b]\ndefines = { TILE = 64, ENTRY = 'large' }";

#[test]
fn twin_modules_keep_their_own_definitions_and_share_what_is_the_same() {
    let space = Space::new().package(TWINS, "");
    space.write("native/helper.cpp", "int helper() { return TILE; }");
    space.write("native/through.cpp", "int helper(); int through() { return helper(); }");
    space.write("native/same.cpp", "static int calls; int count() { return ++calls; }");
    space.write(
        "native/entry.cpp",
        "int through(), count();\n\
         template <class T> int instance() { return TILE; }\n\
         template <class T> int once() { static int value = instance<T>(); return value; }\n\
         template <class T> const int table[1] = {TILE};\n\
         struct Shape { int size; Shape() : size(TILE) {} virtual int side() { return TILE; } };\n\
         inline int& shared() { static int value; return value; }\n\
         extern \"C\" int ENTRY(int which) { Shape shape, *p = &shape;\n\
           switch (which) { case 0: return instance<int>(); case 1: return once<int>(); case 2: return table<int>[which - 2];\n\
           case 3: return p->side(); case 4: return p->size; case 5: return through(); case 6: return count(); }\n\
           return ++shared(); }",
    );
    let script = space.script("out").env("OPT_LEVEL", "0").succeeds();
    script.says(&["shares `shared()::value` with module `a`"]);
    let both = "[0, 1, 2, 3, 4, 5, 6, 7].map(|n| a::small(n)), [0, 1, 2, 3, 4, 5, 6, 7].map(|n| b::large(n))";
    let expected = "([16, 16, 16, 16, 16, 16, 1, 1], [64, 64, 64, 64, 64, 64, 2, 2])";
    assert_eq!(run_linked(&space, &script, &["a", "b"], both), expected);

    space.replace("Cargo.toml", "kind", "whole-archive = true\nkind");
    let counts = run_linked(&space, &space.script("out").succeeds(), &["a", "b"], "a::small(6), b::large(6)");
    assert_eq!(counts, "(1, 1)", "a whole archive shares no object");

    space.manifest(TWINS);
    space.write("helper.h", "int helper();").replace("Cargo.toml", "kind", "headers = ['helper.h']\nkind");
    let helpers = run_linked(&space, &space.script("out").succeeds(), &["a", "b"], "b::helper(), a::helper()");
    assert_eq!(helpers, "(64, 16)");
}

/// Builds twins from `sources`, and returns what each twin's entry gives for each of the `expressions`.
fn twins_give(sources: &[(&str, &str)], declarations: &str, expressions: &[&str]) -> String {
    let space = Space::new().package(TWINS, "");
    for (name, code) in sources {
        space.write(&format!("native/{name}.cpp"), code);
    }
    let cases: String = expressions.iter().enumerate().map(|(n, code)| format!("case {n}: return {code};\n")).collect();
    let entry = format!("{declarations}\nextern \"C\" int ENTRY(int n) {{ switch (n) {{ {cases} }} return TILE; }}");
    space.write("native/entry.cpp", &entry);
    let all: Vec<_> = (0..expressions.len()).collect();
    let both = format!("{all:?}.map(|n| a::small(n)), {all:?}.map(|n| b::large(n))");
    run_linked(&space, &space.script("out").env("OPT_LEVEL", "0").succeeds(), &["a", "b"], &both)
}

#[test]
fn a_shared_object_with_instances_and_virtual_tables_is_linked_once() {
    let shape = "struct Shape { virtual int side(); };";
    let common = "template <class T> T twice(T x) { return 2 * x; } template int twice<int>(int);\n\
                  template <class T> int& calls() { static int value; return value; } int helper() { return ++calls<int>(); }";
    let keyed = format!("{shape} static int calls; int Shape::side() {{ return ++calls; }}");
    let late = "template <class T> int only() { return 7; } template int only<int>(); int other() { return 1; }";
    let declarations = format!(
        "{shape} template <class T> T twice(T); template <class T> int only(); int helper(), other();\n\
         #if TILE == 16\n#define LATE 0\n#else\n#define LATE only<int>() + other()\n#endif"
    );
    let sources = [("common", common), ("keyed", &keyed), ("late", late)];
    let values = twins_give(&sources, &declarations, &["twice(TILE)", "helper()", "(new Shape)->side()", "LATE"]);
    assert_eq!(values, "([32, 1, 1, 0], [128, 2, 2, 8])");
}

#[test]
fn an_identical_object_follows_its_own_modules_variables_and_instances() {
    let single = "template <class T> struct Single { static T& get() { static T value; return value; } };";
    let put = format!("{single} void put(int n) {{ Single<int>::get() = n; }}");
    let sources = [
        ("put", put.as_str()),
        ("k", "template <class T> int tile() { return TILE; } template int tile<float>();"),
        ("run", "template <class T> int tile(); int run() { return tile<float>(); }"),
        ("outer", "int run(); int outer() { return run(); }"),
    ];
    let declarations = format!("{single} void put(int); int outer();");
    let values = twins_give(&sources, &declarations, &["put(TILE), Single<int>::get()", "outer()"]);
    assert_eq!(values, "([16, 16], [64, 64])");
}

#[test]
fn twins_initialise_their_own_inline_variables() {
    let declarations = "#include <vector>\ninline auto& buf() { static std::vector<float> v(TILE); return v; }\n\
                        inline int tile() { return TILE; }\n\
                        namespace n { inline thread_local int local = tile(); inline const int& bound = tile(); }";
    let values = twins_give(&[], declarations, &["buf().size()", "n::local", "n::bound"]);
    assert_eq!(values, "([16, 16, 16], [64, 64, 64])");
}

#[test]
fn cmake_twins_keep_their_own_inline_variables_of_the_global_namespace() {
    let keys = "kind = 'cmake'\ndir = 'native'\ntargets = ['ops']\nheaders = ['native/ops.h']\nstd = 'c++17'";
    let manifest = format!(
        "[@.module.a]\n{keys}\ndefines = {{ TILE = 16, ENTRY = 'small' }}\n\
         [@.module.b]\n{keys}\ndefines = {{ TILE = 64, ENTRY = 'large' }}"
    );
    let space = Space::new().package(&manifest, "");
    space.write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nadd_library(ops ops.cpp)",
    );
    space.write("native/ops.h", "extern \"C\" int ENTRY();");
    space.write(
        "native/ops.cpp",
        "#include \"ops.h\"\nint tile() { return TILE; }\n\
         inline int plain = TILE, late = tile(); inline thread_local int local = tile();\n\
         int ENTRY() { return plain++ + late++ + local++; }",
    );
    let values = run_linked(&space, &space.script("out").succeeds(), &["a", "b"], "a::small(), b::large()");
    assert_eq!(values, "(48, 192)");
}

#[test]
fn objects_that_differ_only_in_an_address_or_in_zeros_stay_apart_among_three_modules() {
    let third = "\n[@.module.c]\ndefines = { TILE = 64, ENTRY = 'third' }";
    let space = Space::new().package(&format!("{TWINS}{third}"), "");
    space.write(
        "native/slot.cpp",
        "static int t[4] = {1, 2, 3, 4}; int* all() { return t; } int get() { return t[TILE == 16 ? 1 : 2]; }",
    );
    space.write("native/zeros.cpp", "static int z[TILE]; int* zeros() { return z; }");
    space.write(
        "native/entry.cpp",
        "int get(), *zeros(); extern \"C\" int ENTRY(bool counts) { return counts ? ++*zeros() : get(); }",
    );
    let script = space.script("out").env("OPT_LEVEL", "2").succeeds();
    let all = "[false, true].map(|counts| [a::small(counts), b::large(counts), c::third(counts)])";
    assert_eq!(run_linked(&space, &script, &["a", "b", "c"], all), "[[2, 3, 3], [1, 1, 2]]");
}

#[test]
fn twin_modules_with_relocatable_kernels_link_together() {
    let space = Space::new().package(&TWINS.replacen("kind", "rdc = true\nkind", 1), "");
    space.write(
        "native/tile.cu",
        "template <class T> __global__ void fill(T* p) { *p = TILE; }\n__global__ void plain() {}\n\
         extern \"C\" size_t ENTRY(bool is_plain) { return is_plain ? (size_t)plain : (size_t)fill<int>; }",
    );
    let differ = "[false, true].map(|is_plain| a::small(is_plain) != b::large(is_plain))";
    assert_eq!(run_linked(&space, &space.script("out").succeeds(), &["a", "b"], differ), "[true, true]");
}

#[test]
fn an_explicit_instance_stays_reachable_from_another_module() {
    let manifest =
        "[@]\nkind = 'static'\n[@.module.user]\nsources = ['user.cpp']\n[@.module.base]\nsources = ['base.cpp']";
    let space = Space::new().package(manifest, "");
    space.write("base.cpp", "template <class T> T twice(T x) { return 2 * x; } template int twice(int);");
    space.write("user.cpp", "template <class T> T twice(T); extern \"C\" int run() { return twice(21); }");
    assert_eq!(run_linked(&space, &space.script("out").succeeds(), &["user"], "user::run()"), "42");
}

#[test]
fn a_packagers_flags_neither_break_the_link_nor_beat_the_manifest() {
    let manifest = "[@.module.ops]\nkind = 'static'\nsources = ['native']\nstd = 'c++20'\ninclude = ['own']\n\
                    host-flags = ['-fopenmp', '--coverage']\nwhole-archive = true";
    let space = Space::new().package(manifest, "");
    space.write("own/which.h", "#define WHICH 1").write("other/which.h", "#define WHICH 2");
    space.write("native/registers.cpp", "extern int backends; static int added = ++backends;");
    space.write(
        "native/ops.cpp",
        "#include <which.h>\nint backends;\nextern \"C\" int fact(int n) { int threads = 0;\n\
         #pragma omp parallel num_threads(2) reduction(+ : threads)\nthreads += 1;\n\
         int all[] = {__cplusplus / 100, WHICH, threads, backends}; return all[n]; }",
    );
    let script = space.script("out").env("CXXFLAGS", "-std=c++17 -O2 -flto=auto -Iother").succeeds();
    assert_eq!(run_linked(&space, &script, &["ops"], "[0, 1, 2, 3].map(|n| ops::fact(n))"), "[2020, 1, 2, 1]");
}

#[test]
#[ignore = "slow: runs Cargo twice on a workspace"]
fn with_a_build_folder_nothing_reruns_and_a_dependent_finds_shared_libraries() {
    let manifest = "[@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\ninclude = ['.']\ncudart = 'shared'";
    let space = Space::new().package(manifest, "fn main() {}");
    space.write("src/lib.rs", "include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/ops.rs\"));");
    space.write("ops.cu", "extern \"C\" bool works() { return cudaGetErrorString(cudaSuccess); }");
    let name = space.program().file_name().unwrap().to_string_lossy().into_owned();
    let user = format!(
        "[package]\nname = 'user'\nedition = '2024'\n[dependencies]\nops = {{ path = '..', package = '{name}' }}"
    );
    space
        .write("user/Cargo.toml", &user)
        .write("user/src/main.rs", "fn main() { print!(\"{}\", unsafe { ops::works() }) }");
    space.replace("Cargo.toml", "[workspace]", "[workspace]\nmembers = ['user']");
    let run = || {
        let mut cargo = space.cargo("run -p user");
        cargo.env_remove("CARGO_TARGET_DIR").env("CARGO_BUILD_BUILD_DIR", crate::support::projects_target()).succeeds()
    };
    assert_eq!(run().stdout, "true");
    run().never_says("Compiling");
}
