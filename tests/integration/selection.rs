//! `allow`, `block`, `enums` and `bind`, and bindings that are written without compiling.

use crate::support::{Run, Space, assert_has, run_linked};

const HEADER: &str = r#"#pragma once
    enum MODE { FAST = 1, EXACT = 4 };
    struct Used { int a; MODE mode; };
    struct Unused { int b; };
    enum { OPS_OK, NOT_ALLOWED, OPS_internal };
    #define OPS_LIMIT 7
    #define PRIVATE_LIMIT 8
    int helper(int);
    extern "C" { int ops_run(Used used); int ops_internal(); }"#;
const SOURCE: &str = r#"#include "ops.h"
    int helper(int n) { return n; }
    int ops_run(Used used) { return used.a + used.mode; }
    int ops_internal() { return 0; }"#;

#[test]
fn only_what_is_selected_is_bound_with_the_types_that_it_needs() {
    let space = Space::new().package("", "");
    space.write("ops.h", HEADER).write("ops.cu", SOURCE);
    let keys = "[@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\nblock = ['*_internal']\nenums = 'constants'\n";
    for more in ["headers = ['ops.h']\nallow = ['ops_*', 'OPS_*', 'ops_rnu']", "allow = ['ops_*', 'ops_rnu']"] {
        let script = space.manifest(&format!("{keys}{more}")).script("out").succeeds();
        script.says(&["`ops_rnu` in `allow` matches no declaration of module `ops`; did you mean `ops_run`?"]);
        let call = "ops::ops_run(ops::Used { a: 10, mode: ops::MODE_EXACT | 2 as ops::MODE })";
        assert_eq!(run_linked(&space, &script, &["ops"], call), "16");
        let code = space.read("../out/cudagen/ops.rs");
        assert_eq!(code.contains("OPS_LIMIT"), more.contains("headers"));
        assert_eq!(code.contains("OPS_OK"), more.contains("headers"));
        for name in ["NOT_ALLOWED", "OPS_internal", "Unused", "PRIVATE_LIMIT", "helper", "ops_internal"] {
            assert!(!code.contains(name), "{name} in {code}");
        }
    }
    space.manifest(&format!("{keys}allow = ['ops_.*']")).script("out").fails().says(&["no regular expression"]);

    space.write("k.cu", "struct Hidden { int a; }; __global__ void shown() {} __global__ void hidden(Hidden) {}");
    space.manifest("[@.module.k]\nsources = ['k.cu']\nblock = ['hid*']").script("out").succeeds();
    assert_eq!(Vec::from_iter(space.served("out").into_keys()), ["_Z5shownv"]);
    assert!(!space.read("../out/cudagen/k.rs").contains("Hidden"));
}

#[test]
fn an_unbound_module_is_only_linked_and_needs_no_libclang() {
    let space = Space::new().package("[@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\nbind = false", "");
    space.write("ops.h", HEADER).write("ops.cu", SOURCE);
    let script = space.script("out").env("LIBCLANG_PATH", &space.root).succeeds();
    assert!(!space.read("../out/cudagen/ops.rs").contains("ops_run"));
    let own = r#"{ unsafe extern "C" { fn ops_internal() -> i32; } ops_internal() }, ops::runs_on(9, 0)"#;
    assert_eq!(run_linked(&space, &script, &["ops"], own), "(0, true)");
}

#[test]
fn the_command_compiles_no_code_and_writes_what_a_build_accepts() {
    let manifest = "[@.module.k]\nsources = ['k.cu']\nlauncher = 'none'\n\
        [@.module.ops]\nkind = 'static'\nsources = ['ops.cu']\n\
        [@.module.project]\nkind = 'cmake'\ndir = 'project'\ntargets = ['lib']\nheaders = ['project/lib.h']";
    let space = Space::new().package(manifest, "fn main() {}");
    // Only the optimiser or the assembler rejects these bodies.
    let broken = r#"asm volatile("nonsense;");"#;
    let kernel = format!(
        "typedef unsigned count; struct Inner {{ float x; }}; struct Outer {{ Inner* inner; }};\n\
         template <int N> __global__ __launch_bounds__(N) void k(Outer o) {{ count c = N; o.inner->x = c; {broken} }}\n\
         template __global__ void k<64>(Outer);"
    );
    space.write("k.cu", &kernel).write("ops.h", HEADER).write("ops.cu", &format!("{SOURCE}\nvoid f() {{ {broken} }}"));
    let project = "cmake_minimum_required(VERSION 3.18)\nproject(p C CXX)\nadd_library(lib STATIC lib.c)";
    space.write("project/CMakeLists.txt", project).write("project/lib.h", "int plain(void);");
    space.write("project/lib.c", &format!("#include \"lib.h\"\nint plain(void) {{ {broken} return 1; }}"));
    space.cudagen("bindings --arch 90").succeeds();
    assert_has(&space.read("bindings/k.rs"), &["pub x: f32"]);
    assert!(!space.read("bindings/project.rs").contains("_Z5plain"), "a C source includes the header");
    space.cargo("check").fails().says(&["nonsense"]);

    for file in ["k.cu", "ops.cu", "project/lib.c"] {
        space.replace(file, broken, "");
    }
    space.cargo("check").succeeds().never_says("warning");
    // Without its committed bindings, a whole build writes the same declarations.
    let committed = ["k", "ops", "project"].map(|name| {
        space.script("with").succeeds();
        space.read(&format!("../with/cudagen/{name}.rs"))
    });
    space.manifest(manifest).script("without").succeeds();
    for (name, committed) in ["k", "ops", "project"].iter().zip(committed) {
        assert_eq!(space.read(&format!("../without/cudagen/{name}.rs")), committed, "{name}");
    }
}
