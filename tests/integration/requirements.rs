//! Each `@requires` is checked as it is written, or is a build error.

use crate::support::{Run, Space, assert_has};
use std::collections::BTreeMap;

fn module() -> Space {
    let space = Space::new();
    space.manifest("[@.module.k]\nsources = ['*.cu']\nflags = ['-w']");
    space
}

/// The Rust of each kernel's conditions, by its method.
fn tables(space: &Space) -> BTreeMap<String, String> {
    let code = space.read("../out/cudagen/k.rs");
    let methods = Vec::from_iter(code.split(", method: \"").skip(1).filter_map(|rest| rest.split('"').next()));
    let table = code.split_once("static REQUIREMENTS").unwrap().1.split_once("static KERNELS").unwrap().0;
    let entry = |text: &str| {
        let (index, conditions) = text.split_once(", &[")?;
        Some((methods[index.parse::<usize>().ok()?].to_owned(), conditions.to_owned()))
    };
    table.split("\n    (").filter_map(entry).collect()
}

const KERNELS: &str = r#"
/// @REQUIRES len(y) >= n
///     && shared_bytes >= n * sizeof(unsigned int)
__global__ void wrapped(float *y, int n) {}

// @requires n > 1
__global__ void plain(int n) {}

#define SIDE 8
#define TILE (SIDE * SIDE)
/// @requires n >= TILE && block.x == 2 * TILE
__global__ void early(int n) {}
#undef SIDE
#define SIDE 2
/// @requires n >= TILE
__global__ void late(int n) {}

constexpr int STEP = 3, SHAPE[] = {5, 7};
struct Cell { char c; };
namespace sim {
/// @requires n > STEP + SHAPE[1]
__global__ void before(int n) {}
constexpr int STEP = 4;
struct Cell { double d; };
/// @requires n > STEP * sizeof(Cell)
__global__ void outside(int n, ::Cell);
}
__global__ void sim::outside(const int count, ::Cell) {}

#if __CUDA_ARCH__ >= 900
/// @requires n > 9
__global__ void both(int n) {}
#else
/// @requires n > 9
__global__ void both(int n) {}
#endif
#if 0
/// @requires n > 10
__global__ void left_out(int n) {}
#endif

#line 5 "kernels.tmpl"
/// @requires n > 11
__global__ void renumbered(int n) {}
"#;

#[test]
fn conditions_are_whole_and_their_constants_are_those_at_the_kernel() {
    let space = module();
    space.write("k.cu", KERNELS).script("out").env("CUDAGEN_ARCH", "80;90").succeeds();
    let tables = tables(&space);
    let expected = [
        ("both", &["text: \"n > 9\""][..]),
        ("early", &["Named(\"TILE\", &Integer(64))", "Equal, &Integer(128)"]),
        ("late", &["Named(\"TILE\", &Integer(4))"]),
        ("plain", &["text: \"n > 1\""]),
        ("renumbered", &["text: \"n > 11\""]),
        ("sim_before", &["Named(\"STEP\", &Integer(3))", "Named(\"SHAPE[1]\", &Integer(7))"]),
        ("sim_outside", &["Named(\"STEP\", &Integer(4))", "Named(\"sizeof(Cell)\", &Integer(8))"]),
        ("wrapped", &["text: \"len(y) >= n\"", "text: \"shared_bytes >= n * sizeof(unsigned int)\""]),
    ];
    assert_eq!(Vec::from_iter(tables.keys()), expected.map(|(method, _)| method));
    for (method, parts) in expected {
        assert_has(&tables[method], parts);
    }
}

#[test]
fn a_mistake_in_a_condition_names_its_place_and_the_fix() {
    let space = module();
    let source = "constexpr int OWN = 1, ARCH = __CUDA_ARCH__;\n/// @requires CONDITION\n\
                  __global__ void k(int *p) { constexpr int OWN = 2; }\nconstexpr int LATER = 1;";
    for (condition, expected) in [
        ("len(p) >= (4", "k.cu:2: error: `@requires len(p) >= (4` does not parse, because `)` is missing at its end"),
        ("len(q) > 0", "k.cu:2: error: `@requires len(q) > 0` cannot be checked for `k`, because `q` is not known"),
        ("len(p) > 0\n/// block.x == 1", "an operator is missing before `block.x == 1`"),
        ("p >= 4", "did you mean `len(p)`?"),
        ("len(p) & 3", "it has an operator that conditions lack"),
        ("p[0] > 0", "what `p` points to is on the GPU"),
        ("len(p) > OWN", "`OWN` depends on the kernel's own `OWN`"),
        ("len(p) > LATER", "`LATER` is not known"),
        ("len(p) > ARCH", "`ARCH` is not the same for all architectures"),
    ] {
        space.write("k.cu", &source.replace("CONDITION", condition));
        space.script("out").env("CUDAGEN_ARCH", "80;90").fails().says(&[expected, "fix: "]);
    }
}

#[test]
fn a_condition_that_no_launch_would_check_is_an_error() {
    let space = module();
    let put = |ty: &str, least: u32| format!("/// @requires n > {least}\n__global__ void put({ty} *p, int n) {{}}\n");
    for (header, source, expected) in [
        (
            "#ifndef K\n#define K\n/// @requires n > 0\n#define MAKE(name) __global__ void name(int n) {}\n#endif",
            "MAKE(k)\n#define BOTH MAKE(a) MAKE(b)\nBOTH",
            &["k.cuh:3: error: this `@requires` belongs to no kernel", "above each use of the macro"][..],
        ),
        (
            "/// @requires n > N\n#define MAKE(name, N) __global__ void name(int n) {}",
            "constexpr int N = 1;\nMAKE(k, 2)",
            &["k.cuh:1: error: this `@requires` belongs to no kernel"],
        ),
        (&put("int", 1), &put("float", 2), &["k.cuh:1: it is not clear which definition of `put`"]),
        ("", "/// @requires n > 0\n__global__ void k(int n, long double) {}", &["k.cu:2", "it has no typed launcher"]),
    ] {
        space.write("k.cuh", header).write("k.cu", &format!("#include \"k.cuh\"\n{source}"));
        space.script("out").fails().says(expected);
    }

    space
        .write("k.cu", "__global__ void k(int n) {}")
        .write("user.cu", "/// @requires n > 0\n__global__ void k(int n);");
    space.script("out").fails().says(&["user.cu:1", "have that source include this prototype"]);

    space.write("host.cu", "/// @requires n > 0\nextern \"C\" void run(int n) {}");
    space.cudagen("compile host.cu -o libhost.a --bindings host.rs").fails().says(&["host.cu:1", "a host function's"]);
}
