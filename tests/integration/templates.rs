//! Kernel templates as families, checked launches and their documentation, seen through a stand-in for the driver.

use crate::support::{CUDARC, EMPTY_KERNEL, LOADER_PATH, Output, Run, Space, assert_has, projects_target};

const MAIN: &str = include_str!("../fixtures/templates/main.rs");

fn package() -> Space {
    let modules = include_str!("../fixtures/templates/modules.toml");
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n{modules}"), MAIN);
    space.fixture("templates", "cuda").write("other.cu", EMPTY_KERNEL);
    space
}

fn run(space: &Space, case: &str) -> Output {
    let mut command = space.command(space.program());
    command.arg(case).env(LOADER_PATH, space.driver()).env("STAND_IN_GPUS", "9.0");
    command.env("STAND_IN_KERNELS", "*:1024:").succeeds()
}

/// What a case launched and what was refused, in order.
fn events(space: &Space, case: &str) -> Vec<String> {
    let printed = run(space, case).stdout;
    printed
        .lines()
        .filter(|line| !line.starts_with("load ") && !line.starts_with("stream "))
        .map(str::to_owned)
        .collect()
}

fn assert_fronts_launch_their_instances(space: &Space) {
    // `size_t` is `unsigned long long` on Windows.
    let as_on_linux = |event: String| if cfg!(windows) { event.replace("ELy2E", "ELm2E") } else { event };
    assert_eq!(
        Vec::from_iter(events(space, "fronts").into_iter().map(as_on_linux)),
        [
            "launch _Z7rmsnormIfLi256EEvPT_PKS0_S3_iif <<<(1,1,1),(256,1,1),0>>>",
            "launch _Z7rmsnormI6__halfLi64EEvPT_PKS1_S4_iif <<<(1,1,1),(64,1,1),0>>>",
            "NotFound: there is no instance `rmsnorm<float, 100>`; there are rmsnorm<__half, 64>, rmsnorm<__half, 256>, \
             rmsnorm<float, 64>, rmsnorm<float, 256>",
            "fix: add it to `instances` in Cargo.toml",
            "launch _ZN3sim5applyIfNS_4CubeELNS_2OpEn3ELb1ELm2EEEvPT_NS_4StepIS3_EE <<<(1,1,1),(1,1,1),64>>>",
            "Requirement: cannot launch `sim_apply_f32_sim_Cube_sim_Op_Mul_true_2`: it requires `shared_bytes >= WIDE * TILE * \
             sizeof(T)`, which compares 63 with 64; here shared_bytes = 63, WIDE = 1, TILE = 16, sizeof(T) = 4",
            "launch _Z3mixIidEvPKT_PKT0_PDTplcvS0__EcvS3__EEPv <<<(1,1,1),(1,1,1),0>>>",
            "NotFound: this module has no kernel `lanes<3>`; it has lanes<2>, lanes<4>",
            "launch _Z5lanesILi4EEv5LanesIXT_EE <<<(1,1,1),(1,1,1),0>>>",
        ]
    );
}

#[test]
fn launches_pick_their_instance_and_are_checked() {
    let space = package();
    let built = space.cargo("build").env("CUDAGEN_EXPLAIN", "1").succeeds();
    built.says(&["`lanes<…>` is not bound, because `l` has a type that depends on a value"]);
    assert_eq!(built.stderr.contains("`long` and `long long` can be one type"), cfg!(unix));
    built.never_says("plain nvcc").never_says("not checked");
    assert_fronts_launch_their_instances(&space);

    let refused = |kernel: &str, rest: &str| format!("Requirement: cannot launch `{kernel}`: it requires {rest}");
    let norm = |rest| refused("rmsnorm_f32_256", rest);
    assert_eq!(
        events(&space, "requirements"),
        [
            norm("`len(y) >= rows * cols`, which compares 7 with 8; here len(y) = 7, rows = 2, cols = 4"),
            norm("`len(y) >= rows * cols`, which compares 0 with 1; here len(y) = 0, rows = 1, cols = 1"),
            norm(
                "`len(x) >= rows * cols`, which compares 0 with 4294967296; here len(x) = 0, rows = 65536, cols = 65536"
            ),
            norm("`block.x == BLOCK`; here block.x = 128, BLOCK = 256"),
            norm("`len(y) >= rows * cols`, which compares 0 with 1; here len(y) = 0, rows = 1, cols = 1"),
            norm("`len(y) >= rows * cols`, which compares 8 with 9; here len(y) = 8, rows = 3, cols = 3"),
            refused(
                "over_i32_ptr_i32_i32",
                "`n % divisor == 0`, which divides by zero or overflows; here n = 4, divisor = 0"
            ),
            refused("over_f32_ptr_f32_i32", "`n > 0.5`; here n = 0.25"),
        ]
    );
    assert_eq!(
        events(&space, "fields"),
        [
            "(1000, [0, 2000], 1000)",
            "launch _Z4tick5Timer7Buffers <<<(1,1,1),(1,1,1),0>>>",
            "(1000, [0, 2000], 1000)",
            &refused("tick", "`len(b.out[1]) >= t.ticks`; here len(b.out[1]) = 8, t.ticks = 9"),
            "Requirement: cannot launch `tick`: `b` was filled for another stream, so its buffers are not ordered on this one",
            &refused("tick", "`(!b.any || len(b.any) == 32)`; here b.any = 4096, len(b.any) = 8"),
        ]
    );
    assert_eq!(
        events(&space, "attributes"),
        [
            "launch _Z7nothingv with 6=1 8=-2 9=7",
            "launch _Z7nothingv with 112 cooperative blocks of 384",
            "launch _Z7nothingv <<<(672,1,1),(64,1,1),0>>>",
            "Limit: cannot launch `nothing`: `Launch::attribute` takes at most four attributes",
            "launch _Z7nothingv <<<(1,1,1),(500,1,1),0>>>",
            "launch _Z7nothingv <<<(1,1,1),(125,1,1),0>>>",
            "fastest (125, 125ms)",
        ]
    );

    let mut without_gpu = space.command(space.program());
    without_gpu.env(LOADER_PATH, space.driver()).env("STAND_IN_GPUS", "8.6");
    let reason = "this program holds no code for Stand-in GPU (compute capability 8.6), only sm_90, compute_90";
    let panicked = without_gpu.output().unwrap();
    assert_eq!(panicked.status.code(), Some(101));
    assert!(String::from_utf8_lossy(&panicked.stderr).contains(&format!("this test needs a GPU, but {reason}")));
    without_gpu.env("CUDAGEN_REQUIRE_GPU", "0").succeeds().says(&[&format!("SKIPPED main: {reason}")]);
}

#[test]
fn a_wrong_type_or_a_missing_instance_does_not_compile_and_rustc_says_what_to_do() {
    let space = package();
    let wrong = "let _ = m.rmsnorm::<f64>(64);
        let _ = unsafe { m.rmsnorm::<f32>(64)?.launch(&stream, one, &mut ints, &floats, &floats, 1, 1, 0.0) };
        let _ = Filled::new(&stream, k::Buffers::default()).out(0, &ints);
        let _ = unsafe { m.over_i32_ptr_i32_i32(&stream, one, &mut Nullable::new(&stream, Some(&ints)), 1, 1) };";
    space.replace("src/main.rs", "match std::env::args()", &format!("{wrong}\nmatch std::env::args()"));
    space.cargo("check").fails().says(&[
        "the kernel template `rmsnorm` has no instance with `f64` for `T`",
        "it has instances with `__half`, `float`; add others to `instances` in Cargo.toml",
        "the trait `DevicePtrMut<f32>` is not implemented for `CudaSlice<i32>`",
        "types differ in mutability",
        "`&CudaSlice<i32>: DerefMut` is not satisfied",
    ]);
}

#[test]
fn committed_bindings_keep_the_fronts_and_rustdoc_shows_the_kernels_in_order_without_cuda() {
    let space = package();
    space.cudagen("bindings --arch 90 --all-features").succeeds();
    // The feature's instance is bound, although this build lacks it.
    space.replace("src/main.rs", "let Some(context)", "let _ = k::Templates::rmsnorm::<f64>;\nlet Some(context)");
    space.replace("cuda/kernels.cu", "block.x == BLOCK", "block.x == BLOCK && rows < 2");
    space.cargo("build").succeeds().never_says("warning");
    run(&space, "fronts").says(&["it requires `rows < 2`; here rows = 2"]);
    space.replace("cuda/kernels.cu", "TILE = 16", "TILE = 17");
    space.cargo("build").fails().says(&["the value of `TILE` was 16 as u32, and is 17 as u32"]);

    let mut doc = space.without_toolkit(space.cargo("doc --no-deps"));
    doc.env("DOCS_RS", "1").succeeds().never_says("warning");
    let folder =
        projects_target().join("doc").join(space.program().file_stem().unwrap().to_str().unwrap().replace('-', "_"));
    let page = |name: &str| {
        let html = std::fs::read_to_string(folder.join("k").join(name)).unwrap();
        String::from_iter(html.split('<').map(|piece| piece.split_once('>').map_or("", |(_, text)| text)))
    };
    let kernels = "The kernels: rmsnorm, sim_apply, mix, lanes_2, lanes_4, wide";
    assert_has(
        &page("index.html"),
        &[kernels, "Normalises each row. bias may be null, and x[0] &lt; 1.", "The side of a tile."],
    );
    assert_has(&page("struct.Kernels.html"), &["Takes integers.", "n % divisor == 0", "pub fn rmsnorm&lt;T: T&gt;"]);
    assert_has(
        &page("types/struct.sim_Step_f32.html"),
        &["What a step needs.", "How many elements there are.", "Multiplies each."],
    );
    assert!(!page("index.html").contains("image_for") && !page("index.html").contains("cudagen_runtime_1"));
    assert!(!std::fs::read_to_string(folder.join("k/rmsnorm/index.html")).unwrap().contains("<pre"));
}

#[test]
fn awkward_names_and_strict_lints_compile_in_an_old_edition() {
    let modules = "[@.module.k]\nsources = ['cuda/names.cu']\nconstants = ['*']";
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n{modules}"), "");
    space.fixture("templates", "cuda").replace("Cargo.toml", "2024", "2018");
    space.write(
        "src/main.rs",
        "//! A program.\n#![deny(warnings, missing_docs, missing_debug_implementations, rust_2018_idioms)]\n\
         /// The kernels.\npub mod k { include!(concat!(env!(\"OUT_DIR\"), \"/cudagen/k.rs\")); }\n\
         fn main() {\n\
             let _ = (k::Templates::load::<f32, f64>, k::Templates::images::<i32>, k::Templates::hidden, k::Templates::twin_::<i16>);\n\
             let _ = (k::Templates::context::<k::context::Box>, k::load::runtime_, k::Kernels::load_, k::Kernels::context_);\n\
             let _: (i32, &[&str], i32, fn() -> _) = (k::SYMBOLS, k::SYMBOLS_, k::test_context, k::test_context_);\n\
             let _ = k::Filled_::<k::Filled>::new;\n\
         }",
    );
    space.passes_clippy("90");
}

const SCALE: &str = "/// Scales.\ntemplate <class T, int N = 1> __global__ void scale(T *p) { *p = *p * N; }\n";

fn with_instances(space: &Space, instances: &str) -> std::process::Command {
    space.manifest(&format!("[@.module.k]\nsources = ['k.cu']\ninstances = {instances}"));
    space.script("out")
}

#[test]
fn a_new_instance_compiles_alone_and_a_comment_compiles_nothing() {
    let space = Space::new();
    space.write("k.cu", SCALE);
    with_instances(&space, "{ scale = { T = ['int', 'float'], N = [2, 3] } }").succeeds();
    let grown = "[{ scale = { T = ['int', 'float'], N = [2, 3] } }, { scale.T = 'double' }]";
    with_instances(&space, grown).succeeds().says(&["compile only scale for 90"]).never_says("the whole file");
    let served = space.served("out");
    assert_eq!(
        Vec::from_iter(crate::support::machine_code(&served["_Z5scaleIdLi1EEvPT_"]).into_keys()),
        ["_Z5scaleIdLi1EEvPT_"]
    );

    space.replace("k.cu", "/// Scales.", "\n/// Scales in place.\n/// @requires len(p) > 0");
    let steps = with_instances(&space, grown).succeeds().steps();
    assert_eq!(steps, ["k.cu: find the declarations for 90", "k.cu: preprocess for 90"]);
    assert_has(
        &std::fs::read_to_string(space.outside("out/cudagen/k.rs")).unwrap(),
        &["/// Scales in place.", "Length(0)"],
    );
}

#[test]
fn instances_are_split_over_cores() {
    let space = Space::new();
    let mut build = with_instances(space.write("k.cu", SCALE), "{ scale = { T = 'int', N = [2, 3, 4] } }");
    build.env("CUDAGEN_SPLIT", "3").succeeds().says(&["compile part 3 of 3 for 90"]);
    assert_eq!(crate::support::machine_code(&space.served("out")["_Z5scaleIiLi2EEvPT_"]).len(), 3);
}

#[test]
fn instances_follow_their_architectures_and_plain_nvcc_makes_the_same() {
    let space = Space::new();
    space.write("k.cu", &format!("#define WIDTH 8\n{SCALE}"));
    let instances = "{ scale = [{ T = 'int', N = 'WIDTH' }, { T = 'float', requires = '>=90' }] }";
    for debug in ["", "full"] {
        with_instances(&space, instances).env("CUDAGEN_ARCH", "80;90").env("CUDAGEN_DEBUG", debug).succeeds();
        let code = std::fs::read_to_string(space.outside("out/cudagen/k.rs")).unwrap();
        assert_has(
            &code,
            &[
                "\"scale_i32_8\", image: 0, architectures: \"80, 90\"",
                "\"scale_f32_1\", image: 0, architectures: \"90\"",
                "/// Scales.",
            ],
        );
    }
}

#[test]
fn mistakes_in_instances_name_their_place_and_the_fix() {
    let space = Space::new();
    space.write("k.cu", SCALE);
    for (instances, expected) in [
        (
            "{ scal = { T = 'int' } }",
            &["`scal` in `instances` is no kernel template", "- scale<T, N>", "did you mean `scale`?"][..],
        ),
        ("{ scale = { U = 'int' } }", &["`U`, which is no parameter of `scale`", "its parameters are: T, N"]),
        ("{ scale = { N = 2 } }", &["gives no value for `T` of `scale`"]),
        ("{ scale = { T = 'flaot' } }", &["<instance scale<flaot>>:1: error: identifier \"flaot\" is undefined"]),
        ("{ scale = { T = 'int2', N = 4 } }", &["k.cu:2: error", "[with T=int2, N=4]"]),
        ("{ scale = { T = 'int>; int x<' } }", &["is not an argument for `T` of `scale`"]),
        ("'scale'", &["Cargo.toml:9: `instances` must be a table"]),
    ] {
        with_instances(&space, instances).fails().says(expected);
    }
}

#[test]
fn a_front_compiles_for_a_struct_that_has_no_default() {
    let module = "[@.module.k]\nsources = ['k.cu']\ninstances.run.T = ['int', 'float']";
    let main = "module!(k); fn main() { let _ = k::Templates::run::<f32>; }";
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n{module}"), main);
    let source = "int next(); template <class T> struct Job { T *out; int id = next(); };\n\
                  template <class T> __global__ void run(Job<T> job) {}";
    space.write("k.cu", source).cargo("check").succeeds();
}

#[test]
fn a_front_gives_way_to_a_dependency_of_its_name() {
    let space = Space::new();
    space.write("k.cu", "template <class T> __global__ void rand(T *p) {}");
    space.manifest("[dependencies]\nrand = '0.9'\n[@.module.k]\nsources = ['k.cu']\ninstances.rand.T = 'int'");
    space.script("out").succeeds();
    assert_has(&space.read("../out/cudagen/k.rs"), &["pub mod rand_ {"]);
}

#[test]
fn sources_that_share_a_template_must_agree_about_its_instances() {
    let space = Space::new();
    let header = "template <class T, int N> __global__ void scale(T *p) { *p = weigh(*p) * N + BIAS; }";
    let source = "#define BIAS 1\n#define WIDTH 2\nconstexpr int GAIN = 3;\nstatic int own = 4;\n\
                  static __device__ float weigh(float x) { return x * GAIN; }\n#include \"scale.cuh\"";
    space.write("scale.cuh", header).write("a.cu", source).write("b.cu", &source.replace("= 4", "= 9"));
    space.manifest("[@.module.k]\nsources = ['*.cu']\nflags = ['-w']\ninstances.scale = { T = 'float', N = 'WIDTH' }");
    space.script("out").succeeds();
    assert_eq!(Vec::from_iter(space.served("out").into_keys()), ["_Z5scaleIfLi2EEvPT_"]);
    for (number, name) in [("1", "scale"), ("2", "WIDTH"), ("3", "GAIN")] {
        let failure = space.write("b.cu", &source.replace(number, "9")).script("out").fails();
        failure.says(&["a.cu and b.cu disagree about `scale`", &format!("they define `{name}` differently"), "fix: "]);
    }
}

#[test]
#[ignore = "slow: needs CUDA 13.3 or later, with tileiras"]
fn a_tile_kernel_gets_a_launcher_and_an_image_of_its_own() {
    let space = Space::new();
    let newest = crate::support::provided("TILE_TOOLKIT");
    let source = format!("{}/tests/gpu/tile/kernels.cu", crate::support::ROOT);
    let build = |keys: &str| {
        space.manifest(&format!("[@.module.k]\nsources = ['{source}']\nstd = 'c++20'\nflags = ['--enable-tile']\ninstances.add_to_tiles.WIDTH = 8\n{keys}"));
        space.script("out").env("CUDAGEN_TOOLKIT", &newest).env("CUDAGEN_ARCH", "75;90").succeeds()
    };
    build("").never_says("left out");
    let served = space.served("out");
    // CUDA 12 does not mark `a` in a listing.
    assert_eq!(crate::support::images(&served["_Z12add_to_tilesILi8EEvPKiPii"]).trim_end_matches('a'), "sm_90");
    assert_ne!(served["_Z12add_to_tilesILi8EEvPKiPii"], served["_Z6negatePi"]);
    let code = std::fs::read_to_string(space.outside("out/cudagen/k.rs")).unwrap();
    assert_has(
        &code,
        &["config: impl Into<Launch>, in_: &impl DevicePtr<i32>, out: &mut impl DevicePtrMut<i32>, amount: i32)"],
    );
}
