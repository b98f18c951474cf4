//! Spills and budgets at build time.

use crate::support::{CUDARC, RESOURCES, Run, Space, provided};

#[test]
#[ignore = "slow: compiles large kernels for several architectures"]
fn spills_are_one_warning_however_many_kernels_and_architectures_have_them() {
    let space = Space::new();
    let more: String =
        (0..7).map(|n| format!("namespace n{n} {{\n{}}}\n", RESOURCES.replace("extern \"C\"", ""))).collect();
    space.write("k.cu", &more);
    for options in ["-o k.fatbin --arch 80,86,90", "-o libk.a", "-o k.fatbin --rdc", "-o k.fatbin --lto"] {
        let output = space.cudagen(&format!("compile k.cu -DBLOCKS=2 {options}")).succeeds();
        output
            .says(&["7 kernels use slow local memory", "`n0::crowded<double>` in ", "and 2 more"])
            .never_says("ptxas info")
            .never_says("tiled");
        assert!(output.stderr.lines().count() < 10, "{}", output.stderr);
    }
    space
        .cudagen("compile k.cu -DBLOCKS=2 -o k.fatbin -- -Xptxas -v")
        .succeeds()
        .says(&["ptxas info", "7 kernels use"]);
}

#[test]
fn budgets_hold_for_cached_and_for_edited_kernels() {
    let space = Space::new().package("", "fn main() {}");
    let build = |keys: &str| {
        space.manifest(&format!(
            "[dependencies]\n{CUDARC}\n[@.module.k]\nsources = ['cuda']\ndefines = {{ BLOCKS = 2 }}\n{keys}"
        ));
        space.script("out")
    };
    // Without state, so that an edited kernel is compiled apart.
    space.write(
        "cuda/k.cu",
        &RESOURCES.replace("__constant__ float table[100]", "__device__ const float table[100] = {1}"),
    );
    build("").succeeds().says(&["`crowded<double>` in cuda/k.cu"]);
    build("deny-spills = true").fails().says(&["against `deny-spills`", "`crowded<double>`", "fix: "]);
    build("deny-spills = true\nallow-spills = ['crowd*']\nmax-registers = 64").succeeds().never_says("spill");
    build("max-registers = 63").fails().says(&["`crowded<double>` in cuda/k.cu: 64 registers on sm_90"]);
    space.cudagen("inspect").succeeds().says(&["crowded<double>"]);
    build("max-registers = 'few'").fails().says(&["must be a whole number"]);

    space.replace("cuda/k.cu", "*p = 1", "*p = 2");
    build("deny-spills = true").fails().says(&["compile only small", "against `deny-spills`"]);
    space.replace("cuda/k.cu", "round < n", "round < 0").replace("cuda/k.cu", "p[i * n] = live[i]", "*p += live[i]");
    build("deny-spills = true").succeeds().says(&["compile only crowded"]);
    build("deny-spills = true").env("CUDAGEN_ARCH", "90-virtual").fails().says(&["`deny-spills` cannot be checked"]);
    space.manifest("[@]\nmax-registers = 64\n[@.module.k]\nkind = 'ptx'\nsources = ['cuda']");
    space.script("out").fails().says(&["`max-registers` applies to none of the manifest's modules"]);
}

#[test]
#[ignore = "slow: needs CUDA 13.3 or later, with tileiras"]
fn a_tile_kernel_is_never_passed_over() {
    let space = Space::new();
    space.fixture("../gpu/tile/kernels.cu", "k.cu");
    let instance = "template __tile_global__ void add_to_tiles<8>(const int*, int*, int);";
    space.write("k.cu", &(space.read("k.cu") + instance));
    for (options, reason) in [
        ("-o k.ptx", "apart from the others"),
        ("-o k.fatbin", "apart from the others"),
        ("-o k.fatbin --bindings k.rs --rdc", "tile code cannot be linked"),
        ("-o k.fatbin --bindings k.rs --arch 75", "it needs the architecture 80"),
        ("-o k.fatbin --bindings k.rs --max-registers 64", "cannot be checked for the tile kernel"),
        ("-o libk.a --deny-spills", "cannot be checked for the tile kernels"),
    ] {
        let mut compile = space.cudagen(&format!("compile k.cu --std c++20 {options} -- --enable-tile"));
        compile.env("CUDAGEN_TOOLKIT", provided("TILE_TOOLKIT")).fails().says(&[reason, "\nfix: "]);
    }
}

#[test]
fn an_entry_of_allow_spills_that_matches_nothing_is_reported() {
    let manifest = "[features]\nb = []\n[@]\nallow-spills = ['in_b', 'shared_typo']\n\
                    [@.module.a]\nsources = ['a.cu']\nlauncher = 'none'\nallow-spills = ['in_a*', 'own_typo']\n\
                    [@.module.b]\nsources = ['b.cu']\nlauncher = 'none'\nrequired-features = ['b']";
    let space = Space::new().package(manifest, "");
    space.write("a.cu", "__global__ void in_a() {}").write("b.cu", "namespace n { __global__ void in_b() {} }");
    let own = "`own_typo` in `allow-spills` matches no kernel of module `a`";
    let both = space.script("out").env("CARGO_FEATURE_B", "1").succeeds();
    both.says(&[own, "`shared_typo` in `allow-spills` matches no kernel of the manifest's modules"]);
    assert_eq!(both.stdout.matches("matches no kernel").count(), 2);
    // The module that is left out may be the one that a shared entry is meant for.
    assert_eq!(space.script("out").succeeds().says(&[own]).stdout.matches("matches no kernel").count(), 1);
}

#[test]
fn a_kernel_with_more_stack_than_its_budget_is_an_error() {
    let space = Space::new();
    space.write(
        "k.cu",
        "__global__ void deep(int *p) { int a[64]; for (int i = 0; i < *p; i++) a[p[i]] = i; *p = a[p[9]]; }",
    );
    space.cudagen("compile k.cu -o k.fatbin --max-stack 256").succeeds();
    space.cudagen("compile k.cu -o k.fatbin --max-stack 0").fails().says(&["`max-stack = 0`", "`deep`", "256 bytes"]);
}

#[test]
fn a_recursive_kernel_meets_no_budget_for_its_stack() {
    let space = Space::new();
    space.write(
        "k.cu",
        "__device__ __noinline__ int f(int n) { return n < 2 ? 1 : f(n - 1) * f(n - 2) + 1; }\n\
         __device__ __noinline__ int g(int *p) { int a[8]; for (int i = 0; i < 8; i++) a[i] = p[i]; return a[*p & 7]; }\n\
         __global__ void deep(int *p) { *p = f(*p); } __global__ void flat(int *p) { *p = g(p); }",
    );
    for linking in ["", "--rdc"] {
        let output = space.cudagen(&format!("compile k.cu -o k.fatbin --max-stack 4096 {linking}")).fails();
        output.says(&["`max-stack` cannot be checked", "`deep`"]).never_says("`flat`");
    }
}
