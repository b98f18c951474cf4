//! An edited or split object must show nothing that plain nvcc's object of the same text does not.

use crate::support::{ROOT, Run, Space, cuobjdump, machine_code, toolkit};
use std::process::Command;

const NEIGHBOURS: &str = "__global__ void a(int *p) { *p = 1; }\n__global__ void b(int *p) { *p = 2; }\n";

fn project(code: &str) -> Space {
    let space = Space::new();
    space.write("k.cu", &format!("{NEIGHBOURS}{code}"));
    space
}

fn wrap(space: &Space, flags: &str) -> Command {
    let mut wrap = space.cudagen("wrap");
    wrap.arg(toolkit().nvcc()).args(["-arch=sm_90", "-c", "k.cu"]).args(flags.split_whitespace());
    wrap.env("CUDAGEN_INCREMENTAL", "1").env("CUDAGEN_EXPLAIN", "1");
    wrap
}

/// Builds after an edit that is compiled apart, and returns all that was printed.
fn edit(space: &Space, flags: &str, old: &str, new: &str) -> String {
    wrap(space.replace("k.cu", old, new), flags)
        .succeeds()
        .never_says("plain nvcc")
        .never_says("compile the whole")
        .stderr
        .clone()
}

/// How often the object's PTX defines a variable.
fn copies(space: &Space, name: &str) -> usize {
    let ptx = cuobjdump("-ptx", &space.path("k.o"));
    ptx.lines().filter(|line| line.starts_with(".global") && line.contains(name)).count()
}

#[test]
fn a_kernel_that_was_removed_or_renamed_leaves_the_object() {
    let space = project("__global__ void gone(int *p) { *p = 3; }\n");
    let kernels = || Vec::from_iter(machine_code(&space.path("k.o")).into_keys()).join(" ");
    wrap(&space, "").succeeds();
    edit(&space, "", "gone", "next");
    assert_eq!(kernels(), "_Z1aPi _Z1bPi _Z4nextPi");
    edit(&space, "", "__global__ void next(int *p) { *p = 3; }", "");
    assert_eq!(kernels(), "_Z1aPi _Z1bPi");

    // A kernel that only a patch held goes with that patch.
    edit(&space, "", "__global__ void b", "__global__ void brief() {}\n__global__ void b");
    assert!(!edit(&space, "", "brief", "other").contains("assembled again"));
    assert_eq!(kernels(), "_Z1aPi _Z1bPi _Z5otherv");
}

#[test]
fn a_warning_of_ptxas_is_not_doubled_and_goes_with_its_cause() {
    let space = project(
        "__global__ void precise(float *p) { *p *= 0.1; }\n__global__ void __launch_bounds__(1024, 9) crowded() {}\n",
    );
    let flags = "-Xptxas -warn-double-usage";
    let count = |printed: &str| printed.matches("double precision").count();
    let whole = count(&wrap(&space, flags).succeeds().says(&["double precision", "_Z7crowdedv"]).stderr);
    assert_eq!(count(&edit(&space, flags, "0.1", "0.2")), whole);
    let printed = edit(&space, flags, "0.2", "0.2f");
    assert!(!printed.contains("double precision") && printed.contains("_Z7crowdedv"), "{printed}");
    let printed = edit(&space, flags, "1024, 9", "1024, 1");
    assert!(!printed.contains("ptxas warning") && !printed.contains("assembled again"), "{printed}");
}

const TABLES: &str = "__device__ const int table[4] = {1, 2, 3, 4};
__device__ inline const int *inner() { static const int hidden[4] = {5, 6, 7, 8}; return hidden; }
__global__ void reads(int *p) { *p = table[*p] + inner()[*p] + 11; }
__global__ void stores(const int **p) { p[0] = table; p[12] = inner(); }
__global__ void compares(const int **p) { p[13] = p[0] == table && p[1] == inner() ? nullptr : p[2]; }
";

#[test]
fn a_constant_table_has_one_address_after_an_edit() {
    let space = project(TABLES);
    wrap(&space, "").succeeds();
    edit(&space, "", "+ 11", "+ 21");
    assert_eq!(copies(&space, "table"), 2, "a kernel that only reads a table needs no other kernel assembled");
    for (old, new) in [("p[12]", "p[22]"), ("p[13]", "p[23]")] {
        edit(&space, "", old, new);
        assert_eq!([copies(&space, "table"), copies(&space, "hidden")], [1, 1], "{new}");
    }
}

#[test]
fn constants_and_functions_have_one_address_in_a_split_source() {
    let space = project(TABLES);
    let split = || wrap(&space, "").env("CUDAGEN_SPLIT", "3").env("CUDAGEN_INCREMENTAL", "0").succeeds();
    split().says(&["part 3 of 3"]).never_says("because");
    assert_eq!([copies(&space, "table"), copies(&space, "hidden")], [1, 1]);

    let taker = |name: &str| format!("__global__ void {name}(void **p) {{ *p = (void *)f; }}\n");
    space.write("k.cu", &format!("__device__ int f() {{ return 1; }}\n{}{}", taker("c"), taker("d")));
    split().says(&["it is not split, because its kernels use pointers to functions"]);
}

#[test]
fn device_code_that_asks_for_its_file_gets_the_real_path() {
    let space = project(
        "__device__ const char *here(const char *file = __builtin_FILE()) { return file; }\n\
         __global__ void k(const char **out) { *out = here(); }\n",
    );
    let source = space.path("k.cu");
    let mut compile = space.cudagen("wrap");
    compile.arg(toolkit().nvcc()).args(["-arch=sm_90", "-Xfatbin=-compress=false", "-o", "k.o", "-c"]).arg(&source);
    compile.succeeds();
    let object = std::fs::read(space.path("k.o")).unwrap();
    let path = cudagen_base::text::join(source.to_str().unwrap().bytes(), ", ");
    assert!(String::from_utf8_lossy(&object).contains(&path));
}

#[test]
fn the_host_half_has_no_warning_that_plain_nvcc_lacks() {
    let space = project(
        "__device__ int v;\ntemplate <class T> __global__ void t(T *p) { *p = v; }\ntemplate __global__ void t(int *);\n",
    );
    let warnings =
        "-Wall,-Wextra,-Wzero-as-null-pointer-constant,-Wunused-macros,-Wcast-qual,-Wredundant-decls,-Wundef";
    let mut flags = vec![format!("-Xcompiler={warnings}")];
    flags.extend(toolkit().include_dirs().iter().map(|folder| format!("-isystem={}", folder.display())));
    let plain = space.command(toolkit().nvcc()).args(["-arch=sm_90", "-c", "k.cu"]).args(&flags).succeeds().stderr;
    let ours = wrap(&space, "")
        .args(&flags)
        .succeeds()
        .says(&["compile the host code"])
        .never_says("plain nvcc")
        .stderr
        .clone();
    for option in ours.lines().filter_map(|line| line.rsplit_once(" [-W")).map(|(_, option)| option) {
        assert!(ours.matches(option).count() <= plain.matches(option).count(), "{ours}\nand plain nvcc:\n{plain}");
    }
}

#[test]
fn an_unused_declaration_draws_nvccs_warning_also_after_an_edit() {
    let space = project(
        "static int unused;\nstatic __device__ int helper() { return 1; }\n\
         __global__ void c(int *p) { *p = helper(); }\n__global__ void d(int *p) { *p = 7; }\n",
    );
    wrap(&space, "").succeeds().says(&["k.cu(3): warning #177-D"]);
    space.replace("k.cu", "*p = 7", "*p = 8");
    wrap(&space, "").succeeds().says(&["compile only d", "k.cu(3): warning #177-D"]).never_says("helper");
    assert!(!wrap(&space, "").arg("-Werror=all-warnings").output().unwrap().status.success());
}

#[test]
fn sources_that_take_turns_at_one_path_keep_their_unnamed_namespaces_apart() {
    let spelled = "template <class T> constexpr unsigned id() { unsigned sum = 0;\n\
                   for (const char *at = __PRETTY_FUNCTION__; *at; ++at) sum = sum * 31 + *at; return sum; }\n";
    let space = Space::new();
    space.write(
        "main.cpp",
        "unsigned a(bool), b(bool);\nextern \"C\" long run() { return a(false) != b(false) && a(false) == a(true); }",
    );
    for (head, early, late) in [("", "Tag().name()", "Tag().name()"), (spelled, "EARLY", "late()")] {
        for name in ["a", "b"] {
            let ids = "constexpr unsigned EARLY = id<Tag>(); static unsigned (*volatile late)() = id<Tag>;";
            let ids = if head.is_empty() { "" } else { ids };
            space.write(
                "k.cu",
                &format!(
                    "{head}namespace {{ struct Tag {{ char name() {{ return '{name}'; }} }}; }}\n{ids}\n\
                     unsigned {name}(bool is_late) {{ return is_late ? {late} : {early}; }}"
                ),
            );
            wrap(&space, "").succeeds().never_says("plain nvcc");
            std::fs::rename(space.path("k.o"), space.path(&format!("{name}.o"))).unwrap();
        }
        let runtime = format!("{ROOT}/tests/stand-ins/cudart.c");
        space.command("g++").args(["-w", "main.cpp", "a.o", "b.o", "-o", "program", "-xc", &runtime]).succeeds();
        assert!(space.command(space.path("program")).succeeds().stdout.contains("returned 1"));
    }
}
