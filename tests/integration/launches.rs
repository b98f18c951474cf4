//! What a typed launch hands to the driver, seen through a stand-in for it.

use crate::support::{CUDARC, Run, Space, assert_has, skipped, toolkit};

const KERNELS: &str = r#"
#include <cuda.h>
enum class Mode : unsigned short { A, B = 0x0b0a };
struct Pair { int a; Mode mode; unsigned char tail[2]; };
extern "C" __global__ void mixed(char c, double d, const float* x, Pair p, float4 v, bool b, int* y, void* raw, Mode m) {}
extern "C" __global__ void __launch_bounds__(128) bounded() {}
extern "C" __global__ void plain() {}
#if __CUDA_ARCH__ >= 900
extern "C" __global__ void newer() {}
#define NEWER(...) __VA_ARGS__
#else
#define NEWER(...)
#endif
#if __CUDACC_VER_MAJOR__ < 13
#undef __block_size__
#define __block_size__(...)
#endif
extern "C" __global__ void NEWER(__cluster_dims__(2, 3, 1)) clustered() {}
extern "C" __global__ void NEWER(__cluster_dims__(16, 1, 1)) wide() {}
extern "C" __global__ void NEWER(__block_size__((64, 1, 1), (2, 1, 1))) sized() {}
struct Tagged { CUtensorMap map; char tag; };
extern "C" __global__ void maps(const __grid_constant__ CUtensorMap map, Tagged tagged) {}
"#;

const PROGRAM: &str = r#"
module!(k);
use cudarc::driver::{CudaContext, LaunchConfig, sys};
use k::{Launch, Raw};

fn main() -> Result<(), k::Error> {
    let context = CudaContext::new(0)?;
    let (stream, m) = (context.default_stream(), k::Kernels::load(&context)?);
    let report = |result: Result<(), k::Error>| result.unwrap_or_else(|error| println!("{:?}: {error}", error.kind()));
    println!("ready");
    unsafe {
        match std::env::args().nth(1).unwrap().as_str() {
            "arguments" => {
                let (x, mut y) = (stream.alloc::<f32>(8)?, stream.alloc::<i32>(8)?);
                let pair = k::Pair { a: 0x04030201, mode: k::Mode::B, tail: [5, 6] };
                let v = k::float4 { x: 1.0, w: -2.0, ..Default::default() };
                let config = LaunchConfig { grid_dim: (1, 2, 3), block_dim: (4, 5, 6), shared_mem_bytes: 7 };
                m.mixed(&stream, config, 0x7f, 1.5, &x.slice(2..), pair, v, true, &mut y, &mut Raw::<u8>::at(&stream, 0xabcd), k::Mode::B)?;
            }
            "guards" => {
                let stream = context.new_stream()?;
                let (x, mut y) = (stream.alloc::<f32>(8)?, stream.alloc::<i32>(8)?);
                let (pair, v) = Default::default();
                m.mixed(&stream, Launch::new(1, 1), 0, 0.0, &x, pair, v, false, &mut y, &mut Raw::<u8>::null(&stream), k::Mode::A)?;
                println!("returned");
            }
            "shapes" => for launch in [
                Launch::for_elements(1000),
                Launch::for_elements(0),
                Launch::for_1d(257, 256),
                Launch::for_2d((33, 8), (16, 8)),
                Launch::for_3d((1, 9, 9), (1, 4, 8)),
                Launch::new(1, 1).shared_bytes(49_152),
                Launch::new(1, 1).shared_bytes(70_000),
                Launch::new(1, 1).shared_bytes(60_000),
            ] { m.plain(&stream, launch)? },
            "errors" => {
                report(m.bounded(&stream, Launch::new(1, (16, 16))));
                for launch in [
                    Launch::new(1, 2048),
                    Launch::new(1, (1, 1, 128)),
                    Launch::new(0, 1),
                    Launch::for_1d(1 << 40, 1),
                    Launch::new(1, 1).shared_bytes(200_000),
                    Launch::new(2, 1).cluster(2),
                ] { report(m.plain(&stream, launch)) }
                report(m.newer(&stream, Launch::new(1, 1)));
                report(m.function("absent").map(drop));
                report(m.plain(&CudaContext::new(1)?.default_stream(), Launch::new(1, 1)));
                assert!(m.has("plain") && !m.has("newer"));
            }
            "clusters" => {
                m.clustered(&stream, Launch::for_1d(384, 128))?;
                m.wide(&stream, Launch::for_elements(1))?;
            }
            "sized" => {
                for launch in [Launch::for_elements(129), Launch::for_1d(257, 64).cluster(2), Launch::new(3, 1), Launch::for_1d(1, 32)] {
                    report(m.sized(&stream, launch));
                }
                report(m.clustered(&stream, Launch::for_1d(1, 1).cluster(4)));
            }
            "raised" => {
                m.function("plain")?.set_attribute(sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 80_000)?;
                for bytes in [60_000, 90_000] { m.plain(&stream, Launch::new(1, 1).shared_bytes(bytes))? }
            }
            "maps" => {
                let map = sys::CUtensorMap { opaque: [0x0807060504030201; 16] };
                m.maps(&stream, Launch::new(1, 1), map, k::Tagged { map, tag: 1 })?;
            }
            "failed" => {
                report(m.plain(&stream, Launch::new(1, 1)));
                println!("has {:?}", ["plain", "newer", "absent"].map(|name| m.has(name)));
            }
            "captured" => {
                let stream = context.new_stream()?;
                let (x, mut y) = (stream.alloc::<f32>(8)?, stream.alloc::<i32>(8)?);
                // The first launch meets the error while it loads its image, and the second finds the image loaded.
                for _ in 0..2 {
                    let (pair, v) = Default::default();
                    report(m.mixed(&stream, Launch::new(1, 1), 0, 0.0, &x, pair, v, false, &mut y, &mut Raw::<u8>::null(&stream), k::Mode::A));
                    m.preload()?;
                }
            }
            _ => report(m.preload()),
        }
    }
    Ok(())
}
"#;

/// Builds the program, and gives a way to run one of its cases.
fn program() -> impl Fn(&str, &[(&str, &str)]) -> String {
    let module = "[@.module.k]\nsources = ['k.cu']\ntypes.CUtensorMap_st = 'cudarc::driver::sys::CUtensorMap'";
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n{module}"), PROGRAM);
    space.write("k.cu", KERNELS).cargo("build").env("CUDAGEN_ARCH", "80;90").succeeds();
    move |case, variables| {
        let mut command = space.command(space.program());
        command.arg(case).env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_GPUS", "8.6,8.6");
        let kernels =
            "mixed:1024:1,8,8,8,16,1,8,8,2 bounded:128: plain:1024: clustered:1024: wide:1024: sized:1024: maps:1:128";
        command.env("STAND_IN_KERNELS", kernels);
        command.envs(variables.iter().copied()).succeeds().stdout
    }
}

#[test]
fn a_launch_passes_exact_bytes_and_holds_the_ordering_guards() {
    let run = program();
    // The image is a fatbin, and is loaded at the first launch and not before.
    let expected = "ready\nload [50, ed, 55, ba]\nlaunch mixed <<<(1,2,3),(4,5,6),7>>> 7f 000000000000f83f 0810000000000000 \
                    010203040a0b0506 0000803f0000000000000000000000c0 01 0020000000000000 cdab000000000000 0a0b\n";
    assert_eq!(run("arguments", &[]), expected);

    assert_has(&run("maps", &[]), &[&format!(">>> {}\n", "0102030405060708".repeat(16))]);

    let log = run("guards", &[]);
    let (before, after) = log.split_once("returned").unwrap().0.split_once("launch").unwrap();
    assert_eq!((before.matches("waits").count(), before.matches("records").count()), (3, 0), "{log}");
    assert_eq!((after.matches("waits").count(), after.matches("records").count()), (0, 2), "{log}");
}

#[test]
fn helpers_give_the_right_shapes() {
    let run = program();
    let log = run("shapes", &[]).replace("launch plain ", "");
    let expected = [
        "<<<(3,1,1),(384,1,1),0>>>",
        "<<<(2,1,1),(256,1,1),0>>>",
        "<<<(3,1,1),(16,8,1),0>>>",
        "<<<(1,3,2),(1,4,8),0>>>",
        "<<<(1,1,1),(1,1,1),49152>>>",
        "attribute 8 = 70000",
        "<<<(1,1,1),(1,1,1),70000>>>",
        "<<<(1,1,1),(1,1,1),60000>>>",
    ];
    assert_eq!(log.lines().skip(2).collect::<Vec<_>>(), expected);

    let log = run("raised", &[]);
    let limits: Vec<_> = log.lines().filter_map(|line| line.strip_prefix("attribute 8 = ")).collect();
    assert_eq!(limits, ["80000", "90000"], "a limit that the user raised is never lowered");
}

#[test]
fn a_kernels_attributes_shape_its_launches_on_the_architectures_that_have_them() {
    let run = program();
    let lines = |case, gpu, ptx| {
        let log = run(case, &[("STAND_IN_GPUS", gpu), ("STAND_IN_PTX", ptx)]);
        log.lines().skip(2).map(str::to_owned).collect::<Vec<_>>()
    };
    let rounded =
        ["launch clustered <<<(4,3,1),(128,1,1),0>>>", "attribute 14 = 1", "launch wide <<<(16,1,1),(384,1,1),0>>>"];
    assert_eq!(lines("clusters", "9.0", "90"), rounded);
    assert_eq!(lines("clusters", "12.0", "90"), rounded);
    let plain = ["launch clustered <<<(3,1,1),(128,1,1),0>>>", "launch wide <<<(1,1,1),(384,1,1),0>>>"];
    assert_eq!(lines("clusters", "8.6", "80"), plain);

    if toolkit().version() >= cudagen::Version::new(13, 0) {
        // The driver counts the grid of this kernel in clusters of two blocks.
        let expected = [
            "launch sized <<<(2,1,1),(64,1,1),0>>>",
            "launch sized <<<(3,1,1),(64,1,1),0>>>",
            "launch sized <<<(3,1,1),(1,1,1),0>>>",
            "Limit: cannot launch `sized`: a block is [32, 1, 1], and the kernel's __block_size__ is [64, 1, 1]",
            "Limit: cannot launch `clustered`: a cluster is [4, 1, 1], and the kernel's own cluster size is [2, 3, 1]",
        ];
        assert_eq!(lines("sized", "9.0", "90"), expected);
    } else {
        skipped("`__block_size__` needs CUDA 13");
    }
}

#[test]
fn the_state_of_a_context_is_not_blamed_on_the_build() {
    let run = program();
    for (status, gpu, words, has) in [
        ("710", "8.6", "an earlier kernel failed an `assert`", "[true, false, false]"),
        ("700", "9.0", "an earlier kernel crashed", "[true, true, false]"),
        ("719", "7.5", "an earlier kernel crashed", "[false, false, false]"),
    ] {
        let log = run("failed", &[("STAND_IN_LOAD", status), ("STAND_IN_GPUS", gpu)]);
        assert_has(&log, &["Driver: ", words, "\nfix: ", has]);
        assert!(!log.contains("rebuild") && !log.contains("update"), "{log}");
    }
    assert_has(&run("failed", &[("STAND_IN_LOAD", "209")]), &["Load: ", "[false, false, false]"]);

    let log = run("captured", &[("STAND_IN_WAIT", "905")]);
    assert_eq!(log.matches("fix: call `disable_event_tracking()`").count(), 2, "{log}");

    // `newer` does not exist for this GPU, which is no reason to fail.
    let log = run("preload", &[("STAND_IN_LOOKUPS", "1")]);
    let expected =
        ["mixed", "bounded", "plain", "clustered", "wide", "sized", "maps"].map(|name| format!("look up {name}"));
    assert_eq!(log.lines().skip(2).collect::<Vec<_>>(), expected);
}

#[test]
fn errors_name_the_limit_or_the_fix() {
    let run = program();
    let expected = [
        "Limit: cannot launch `bounded`: a block has 256 threads, and the kernel's __launch_bounds__ allow 128",
        "Limit: cannot launch `plain`: a block has 2048 threads, and this GPU allows 1024",
        "Limit: cannot launch `plain`: the block's z is 128, and this GPU allows 1 to 64 threads",
        "Limit: cannot launch `plain`: the grid's x is 0, and this GPU allows 1 to 2147483647 blocks",
        "Limit: cannot launch `plain`: the grid's x is 1099511627776, and this GPU allows 1 to 2147483647 blocks",
        "Limit: cannot launch `plain`: it asks for 200000 bytes of dynamic and 0 of static shared memory, and this GPU allows a block 101376",
        "Limit: cannot launch `plain`: clusters need compute capability 9.0, and this is Stand-in GPU (compute capability 8.6)",
        "Unavailable: `newer` is unavailable on Stand-in GPU (compute capability 8.6): its source defines it for 90 only, in a build for sm_80, sm_90, compute_90",
        "NotFound: this module has no kernel `absent`; `SYMBOLS` lists those it has",
        "WrongContext: the stream belongs to another context than these kernels; call `Kernels::load` for each context",
    ];
    assert_eq!(run("errors", &[]).lines().skip(2).collect::<Vec<_>>(), expected);

    for (status, driver, expected) in [
        ("209", "99000", "holds no code for this GPU (error 209)"),
        ("222", "99000", "PTX, which is newer than the driver (error 222)"),
        ("200", "11080", "the driver is too old"),
    ] {
        let log = run("load", &[("STAND_IN_LOAD", status), ("STAND_IN_DRIVER", driver), ("STAND_IN_GPUS", "7.5")]);
        assert_has(&log, &[expected, "holds: sm_80, sm_90, compute_90", "(compute capability 7.5)", "\nfix: "]);
        assert_eq!(log.contains("CUDAGEN_ARCH=75"), status != "200");
    }
}

#[test]
fn runs_on_knows_which_code_the_driver_can_load() {
    let main = r#"module!(k); fn main() { print!("{:?}", [(8, 6), (9, 0), (12, 0)].map(|(x, y)| k::runs_on(x, y))) }"#;
    let space = Space::new().package("[@.module.k]\nkind = 'static'\nsources = ['k.cu']", main);
    space.write("k.cu", "extern \"C\" void run() {}").cargo("build").succeeds();
    let toolkit = toolkit().version();
    let needed = toolkit.major * 1000 + toolkit.minor * 10;
    let mut expected = vec![(needed, "[false, true, true]"), (toolkit.major * 1000 - 910, "[false, false, false]")];
    if toolkit.minor > 0 {
        expected.push((needed - 10, "[false, true, false]"));
    } else {
        skipped("no driver loads this toolkit's machine code and not its PTX");
    }
    for (driver, answers) in expected {
        let mut program = space.command(space.program());
        program.env("LD_LIBRARY_PATH", space.driver()).env("STAND_IN_DRIVER", driver.to_string());
        assert_eq!(program.succeeds().stdout, answers, "{driver}");
    }
}
