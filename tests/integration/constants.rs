//! The key `constants`, and doc comments on host functions.

use crate::support::{Run, Space, assert_has, cmakes};

const SOURCE: &str = r#"
#include <cstddef>
#define WARP_SIZE (1u << 5)
#define WARP_NAME "wa" "rp"
#define WARP_INLINE __device__ inline
#define WARP_BROKEN 1 + void const
#define WARP_GONE 1
#undef WARP_GONE
/// The side of a tile.
constexpr int TILE = FROM_MANIFEST * sizeof(double);
#if __CUDA_ARCH__ >= 900
constexpr int STAGES = 4;
#else
constexpr int STAGES = 2;
#endif
namespace sim {
enum class Mode : short { Slow = -1, Fast = TILE };
enum : unsigned long long { UNNAMED = 1ull << 40 };
struct Limits { static constexpr size_t MOST = 7; int other; };
constexpr float WEIGHTS[] = {0.1f, -0.0f, __builtin_huge_valf()};
constexpr const char *LABEL = "a \"b\"";
const bool ON = true;
}
/// Counts. `a < b`
extern "C" int count() { return 1; }
"#;

const NAMES: &str = "defines.FROM_MANIFEST = 2\n\
                     constants = ['TILE', 'WARP_*', 'Mode', 'UNNAMED', 'Limits::*', 'WEIGHTS', 'LABEL', 'ON', 'FROM_MANIFEST']";

const CHECKS: &str = r#"
macro_rules! check { ($($m:ident)*) => {$(
    assert_eq!(($m::TILE, $m::WARP_SIZE, $m::WARP_NAME, $m::FROM_MANIFEST), (16i32, 32u32, "warp", 2i32));
    assert_eq!(($m::sim_Mode_Slow, $m::sim_Mode::Fast.0, $m::sim_UNNAMED), ($m::sim_Mode(-1), 16i16, 1u64 << 40));
    assert_eq!(($m::sim_Limits_MOST, $m::sim_LABEL, $m::sim_ON), (7usize, "a \"b\"", true));
    assert_eq!($m::sim_WEIGHTS.map(f32::to_bits), [0.1, -0.0, f32::INFINITY].map(f32::to_bits));
)*}}
module!(fatbin); module!(ptx); module!(library); module!(project);
fn main() { check!(fatbin ptx library project); }"#;

#[test]
fn every_kind_of_module_has_the_compilers_values_and_types_also_from_committed_bindings() {
    let modules = format!(
        "[@]\n{NAMES}\n[@.module.fatbin]\nsources = ['native/k.cu']\nlauncher = 'none'\n\
         [@.module.ptx]\nkind = 'ptx'\nsources = ['native/k.cu']\n[@.module.library]\nkind = 'static'\nsources = ['native/k.cu']\n\
         [@.module.project]\nkind = 'cmake'\ndir = 'native'\ntargets = ['p']\ndefines.count = 'other_count'"
    );
    let space = Space::new().package(&modules, CHECKS);
    space.write("native/k.cu", &format!("{SOURCE}__global__ void k(sim::Mode) {{}}"));
    space.write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(p CXX CUDA)\nadd_library(p k.cu)",
    );
    let (cmake, _) = cmakes().pop().unwrap();
    let run = space.cargo("run").env("CMAKE", &cmake).env("CUDAGEN_EXPLAIN", "1").succeeds();
    run.says(&["`WARP_INLINE` is not bound, because the compiler does not take it for a number"]);

    space.cudagen("bindings --arch 90").env("CMAKE", &cmake).succeeds();
    assert_has(
        &space.read("bindings/library.rs"),
        &["/// The side of a tile.", "    /// Counts. `a < b`\n    pub fn count("],
    );
    space.without_toolkit(space.cargo("check")).env("DOCS_RS", "1").succeeds();
}

#[test]
fn a_constant_follows_its_source_and_one_that_cannot_be_bound_says_why() {
    let space = Space::new();
    space.write("a.cu", SOURCE).write("b.cu", "constexpr int TILE = 4;");
    space.manifest("[@.module.k]\nkind = 'ptx'\nsources = ['*.cu']\ndefines.FROM_MANIFEST = 1\nconstants = ['TILE', 'STAGES', 'WARP_SISE', 'WARP_INLINE']");
    let code = || std::fs::read_to_string(space.outside("out/cudagen/k.rs")).unwrap();
    space.script("out").env_remove("CUDAGEN_EXPLAIN").succeeds().says(&[
        "`WARP_SISE` in `constants` is no constant of module `k`; did you mean `WARP_SIZE`?",
        "`WARP_INLINE` is not bound",
    ]);
    assert_has(&code(), &["pub const a_TILE: i32 = 8;", "pub const b_TILE: i32 = 4;", "pub const STAGES: i32 = 4;"]);

    space.write("b.cu", "constexpr int TILE = 8;").replace("Cargo.toml", "kind = 'ptx'", "launcher = 'none'");
    space
        .script("out")
        .env("CUDAGEN_ARCH", "80;90")
        .succeeds()
        .says(&["`STAGES` is not bound, because it is not the same for all architectures"]);
    assert_has(&code(), &["pub const TILE: i32 = 8;"]);
}

#[test]
fn a_macro_for_a_wide_character_has_the_compilers_value() {
    let space = Space::new();
    let header = "#define WIDE L'\\x100'\n#define NAMED u'\\u00e9'\n#define NARROW 'a'\nextern \"C\" int f();\n";
    space.write("k.h", header).write("k.cpp", "#include \"k.h\"\nint f() { return WIDE; }");
    space.cudagen("compile k.cpp -o k.a --header k.h --bindings k.rs").succeeds();
    let code = space.read("k.rs");
    let value = |name: &str| code.split_once(&format!("const {name}: "))?.1.split(['=', ';']).nth(1).map(str::trim);
    assert_eq!(
        ["WIDE", "NAMED", "NARROW"].map(value).map(|value| value.unwrap_or("").trim_end_matches("u8")),
        ["256", "233", "97"]
    );
}
