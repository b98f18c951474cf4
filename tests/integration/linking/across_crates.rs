//! Crates that define the same names: each reaches its own, or the program does not link.

use super::program::{Library, assert_clash, run, script, two_versions};
use crate::support::{Run, Space};

const STATIC: &str = "[@.module.ops]\nkind = 'static'\nsources = ['native']\n";
const CMAKE: &str = "[@.module.ops]\nkind = 'cmake'\ndir = 'native'\ntargets = ['ops']\nheaders = ['native/ops.h']\n";
const BY_HAND: &str = "unsafe extern \"C\" { pub fn tile() -> i32; }";

fn cmake_project(space: &Space, kind: &str, source: &str) {
    let project = format!("cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nadd_library(ops {kind} ops.cpp)");
    space.write("native/CMakeLists.txt", &project).write("native/ops.h", "extern \"C\" int ENTRY();");
    space.write("native/ops.cpp", &format!("#include \"ops.h\"\n{source}"));
}

#[test]
fn two_versions_of_a_crate_each_reach_their_own_definitions() {
    let space = Space::new().package(&format!("{STATIC}host-flags = ['-flto']\n[@.module.later]\nkind = 'static'\nsources = ['later.cpp']\ninclude = ['native']"), "");
    space.write("native/tile.h", "#define TILE 16");
    space.write("later.cpp", "#include <tile.h>\nint from_later_module() { return TILE; }");
    space.write("native/plain.c", "#include \"tile.h\"\nint global = TILE; int in_c(void) { return TILE; }");
    space.write(
        "native/ops.cpp",
        "#include \"tile.h\"\nextern \"C\" { int in_c(); extern int global; } int from_later_module();\n\
         int helper() { return TILE; } inline int variable = TILE; thread_local int local = helper();\n\
         template <class T> int once() { static int value = helper(); return value; }\n\
         struct Left { virtual ~Left() {} }; struct Right { virtual ~Right() {} };\n\
         #if TILE < 20\nstruct Both : Left {};\n#else\nstruct Both : Left, Right {};\n#endif\n\
         extern \"C\" int tile(int n) { Both both; Left *left = &both;\n\
           int all[] = {helper(), in_c(), global, variable, local, once<int>(), from_later_module(),\n\
                        dynamic_cast<Right *>(left) ? 4 * 4 * 4 : 4 * 4}; return all[n]; }",
    );
    let crates = two_versions(&space, "native/tile.h", "");
    let values = run(&space, &crates, "[0, 1, 2, 3, 4, 5, 6, 7].map(|n| [old::tile(n), new::tile(n)]), new::in_c()");
    assert_eq!(values, format!("({:?}, 64)", [[16, 64]; 8]));
}

#[test]
fn a_name_that_is_reached_without_a_suffix_cannot_be_in_two_crates() {
    let space = Space::new().package(&format!("{STATIC}bind = false"), "");
    space.write("native/ops.cpp", "extern \"C\" int tile() { return 16; }");
    let [old, new] = two_versions(&space, "native/ops.cpp", BY_HAND);
    assert_eq!(run(&space, std::slice::from_ref(&new), "new::tile()"), "64");
    let mut crates = [old, new];
    assert_clash(&space, &crates, "old::tile(), new::tile()", "tile");
    crates[0] = Library::build(space.manifest(STATIC), "old", "1.0.0", "");
    assert_clash(&space, &crates, "old::tile(), new::tile()", "tile");

    // Code from `cc` may share the variable, so it keeps its name.
    space.manifest(&format!("cc = '1'\n{STATIC}"));
    space.write("native/ops.cpp", "inline int side = 16; extern \"C\" int tile() { return side; }");
    assert_clash(&space, &two_versions(&space, "native/ops.cpp", ""), "old::tile(), new::tile()", "side");
}

#[test]
fn shared_libraries_that_define_the_same_name_are_refused() {
    let space = Space::new().package(&format!("{CMAKE}defines = {{ ENTRY = 'tile' }}"), "");
    cmake_project(&space, "SHARED", "int ENTRY() { return 16; }");
    assert_clash(&space, &two_versions(&space, "native/ops.cpp", ""), "old::tile(), new::tile()", "");

    let twin = |name: &str, tile: u32| {
        let keys = format!(
            "defines = {{ ENTRY = '{name}', TILE = {tile} }}\ncmake-defines = {{ CMAKE_RELEASE_POSTFIX = '{name}' }}\n"
        );
        CMAKE.replace("module.ops", &format!("module.{name}")) + &keys
    };
    let inline =
        "template <class T> __attribute__((noipa)) int size() { return TILE; } int ENTRY() { return size<int>(); }";
    cmake_project(space.manifest(&(twin("a", 16) + &twin("b", 64))), "SHARED", inline);
    space.script("out").fails().says(&["size<int>()` is defined by module `a` too", "static libraries"]);

    // Here the sources and the macros give no hint, and the two functions have the same size.
    let modules =
        ["a", "b"].map(|name| format!("[@.module.{name}]\nkind = 'cmake'\ndir = '{name}'\ntargets = ['{name}']\n"));
    let space = Space::new().package(&modules.concat(), "");
    let write = |name: &str, [number, factor, table, text]: [&str; 4]| {
        let project =
            format!("cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\nadd_library({name} SHARED ops.cpp)");
        let source = format!(
            "int outside(const char *); const char *{name}_first() {{ return \"only in {name}\"; }}\n\
             static const int table[] = {{5, 6, 7, {table}}};\n\
             __attribute__((noipa)) inline int v(int n) {{ return outside(\"{text}\") * {factor}.5 + table[n] + {number}; }}\n\
             int {name}(int n) {{ return v(n); }}"
        );
        space.write(&format!("{name}/CMakeLists.txt"), &project).write(&format!("{name}/ops.cpp"), &source);
    };
    write("a", ["3"; 4]);
    write("b", ["3"; 4]);
    space.script("out").succeeds();
    for changed in 0..4 {
        write("b", std::array::from_fn(|place| if place == changed { "4" } else { "3" }));
        space.script("out").fails().says(&["`v(int)` is defined by module `a` too"]);
    }
}

#[test]
fn the_state_of_an_unnamed_namespace_is_each_crates_own() {
    let space = Space::new().package(&format!("cc = '1'\n{STATIC}"), "");
    space.write(
        "native/ops.cu",
        "namespace { template <class T> __attribute__((noipa)) int &count() { static int n; return n; } }\n\
         extern \"C\" int next() { return 16 + ++count<int>(); }",
    );
    let crates = two_versions(&space, "native/ops.cu", "");
    assert_eq!(run(&space, &crates, "old::next(), new::next()"), "(17, 65)");
}

#[test]
fn objects_without_machine_code_are_refused_where_they_clash() {
    let modules = "[@]\nkind = 'static'\nsources = ['ops.cpp']\nbind = false\nhost-flags = ['-flto', '-fno-fat-lto-objects']\n\
                   [@.module.a]\ndefines = { TILE = 16, ENTRY = 'small' }\n[@.module.b]\ndefines = { TILE = 64, ENTRY = 'large' }";
    let space = Space::new().package(modules, "");
    space.write(
        "ops.cpp",
        "template <class T> int size() { return TILE; } extern \"C\" int ENTRY() { return size<int>(); }",
    );
    script(&space, "out", "1.0.0").fails().says(&["size<int>()` is defined by module `a` too", "link-time"]);

    let module =
        |entry: &str, flags: &str| format!("{STATIC}defines = {{ ENTRY = '{entry}' }}\nhost-flags = [{flags}]");
    let source = "__attribute__((noipa)) inline int size() { return 16; } extern \"C\" int ENTRY() { return size(); }";
    space.manifest(&module("small", "")).write("native/ops.cpp", source);
    let plain = Library::build(&space, "old", "1.0.0", "");
    let optimised =
        Library::build(space.manifest(&module("large", "'-flto', '-fno-fat-lto-objects'")), "new", "2.0.0", "");
    assert_clash(&space, &[plain, optimised], "old::small(), new::large()", "_Z4sizev");
}

#[test]
fn a_dependent_reaches_the_crate_that_it_uses_and_shares_its_inline_variables() {
    let space = Space::new().package(&format!("{STATIC}export = true"), "");
    let header = "int from_base(), hook(); inline int &calls() { static int count; return count; }\n";
    space.write(
        "native/ops.cpp",
        &format!("{header}__attribute__((weak)) int hook() {{ return 1; }} int from_base() {{ calls()++; return 10 * hook(); }}"),
    );
    let base = Library::build(&space, "base", "1.0.0", "");
    space
        .manifest(STATIC)
        .write("native/ops.cpp", "int from_base() { return -1; } extern \"C\" int other() { return from_base(); }");
    let stranger = Library::build(&space, "stranger", "2.0.0", "");
    space.manifest(&format!("{STATIC}uses = ['base']")).write(
        "native/ops.cpp",
        &format!(
            "{header}int hook() {{ return 2; }} extern \"C\" int go() {{ int n = from_base(); return n + calls(); }}"
        ),
    );
    let mut script = script(&space, "app", "3.0.0");
    script.envs(base.metadata());
    let app = Library::build_with(&space, "app", script, "");
    assert_eq!(run(&space, &[base, stranger, app], "stranger::other(), app::go()"), "(-1, 21)");
}
