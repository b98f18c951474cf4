//! `cargo cudagen inspect` and `occupancy`

use crate::support::{CUDARC, RESOURCES, ROOT, Run, Space, assert_has, images, toolkit};
use serde_json::{Value, json};

fn built(space: &Space, output: &str, options: &str) {
    space.write("k.cu", RESOURCES).cudagen(&format!("compile k.cu -o {output} -DBLOCKS=2 {options}")).succeeds();
}

fn column(list: &Value, field: &str) -> String {
    let words =
        list.as_array().unwrap().iter().map(|row| row[field].as_str().map_or(row[field].to_string(), str::to_owned));
    words.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_figures_are_ptxas_own_however_the_file_is_packed() {
    let space = Space::new();
    space.write("k.cu", RESOURCES);
    let newest =
        toolkit().supported_architectures().into_iter().rfind(|arch| !arch.to_string().ends_with(['a', 'f'])).unwrap();
    for (arch, options) in
        [("75", "-cubin"), ("90a", "-cubin"), ("86", "-c"), (&newest.to_string(), "-fatbin -Xfatbin=-compress-all")]
    {
        let mut nvcc = space.command(toolkit().nvcc());
        nvcc.args(options.split(' ')).arg(format!("-gencode=arch=compute_{arch},code=sm_{arch}"));
        let words = nvcc.args(["-DBLOCKS=2", "-Xptxas=-v", "k.cu", "-o", "out"]).succeeds().stderr;
        let report = space.cudagen("inspect out --json").succeeds().json();
        assert_eq!(column(&report["images"], "arch"), format!("sm_{arch}"));
        assert_eq!(column(&report["kernels"], "name"), "crowded<double> tiled small", "worst first");
        for kernel in report["kernels"].as_array().unwrap() {
            let own =
                words.split("Compiling entry").find(|part| part.contains(kernel["symbol"].as_str().unwrap())).unwrap();
            let figure = |unit| {
                own.split_once(unit).map_or(0, |(before, _)| before.rsplit(' ').next().unwrap().parse::<u64>().unwrap())
            };
            let expected = [figure(" registers"), figure(" bytes smem"), figure(" bytes stack frame"), 400];
            assert_eq!(
                ["registers", "shared_bytes", "stack_bytes", "constant_bytes"]
                    .map(|field| kernel[field].as_u64().unwrap()),
                expected
            );
            if kernel["spill_bytes"].is_null() && toolkit().version() < cudagen::Version::new(12, 6) {
                crate::support::skipped("machine code from before CUDA 12.6 does not mark its spills");
                continue;
            }
            assert_eq!(kernel["spill_bytes"], figure(" bytes spill stores") + figure(" bytes spill loads"), "{own}");
        }
        assert_eq!(report["kernels"][0]["best_block_size"], 512);
    }
}

#[test]
fn it_says_which_gpus_run_a_file_and_answers_for_one() {
    let space = Space::new();
    built(&space, "k.fatbin", "--arch 80,90a,89-virtual");
    let report = space.cudagen("inspect k.fatbin --json").succeeds().json();
    assert_eq!(column(&report["images"], "arch"), "sm_80 compute_89 sm_90a");
    assert_eq!(images(&space.path("k.fatbin")).replace("90a", "90"), "sm_80 sm_90 compute_89");
    let gpu =
        |capability| report["gpus"].as_array().unwrap().iter().find(|gpu| gpu["capability"] == capability).unwrap();
    let runs = ["7.5", "8.0", "8.7", "8.9", "9.0", "12.0"].map(|capability| gpu(capability)["runs"].as_str().unwrap());
    assert_eq!(runs, ["no", "machine_code", "no", "machine_code", "machine_code", "jit"]);
    assert_eq!(gpu("8.0")["lowest_driver_cuda"], format!("{}.0", toolkit().version().major));

    let for_one = space.cudagen("inspect k.fatbin --gpu 'GeForce RTX 4090' --block 256 --json").succeeds().json();
    assert_eq!(column(&for_one["kernels"], "arch"), "sm_80 sm_80 sm_80");
    assert_eq!(column(&for_one["kernels"], "limited_by"), "registers shared_memory warps", "with an Ada's limits");
    space
        .cudagen("inspect k.fatbin --gpu t4")
        .ends_with(&[1])
        .says(&["will not run on compute capability 7.5", "fix: build with 75"]);
    space.cudagen("inspect k.fatbin --gpu ampere").ends_with(&[1]).says(&["2 kinds of GPU"]);
    space.write("h.cu", "__global__ void only_hopper() {}").cudagen("compile h.cu -o h.fatbin --arch 90a").succeeds();
    space.cudagen("inspect k.fatbin h.fatbin --gpu a100").ends_with(&[1]).says(&["partly", "- only_hopper"]);

    // An object that is yet to be device-linked counts too.
    space
        .command(toolkit().nvcc())
        .args(["-dc", "-gencode=arch=compute_80,code=sm_80", "-DBLOCKS=1", "k.cu"])
        .succeeds();
    space.cudagen("compile h.cu -o libh.a --arch 90a").succeeds();
    space.command("ar").args(["r", "libh.a", "k.o"]).succeeds();
    space.cudagen("inspect libh.a --gpu h100").ends_with(&[1]).says(&["- tiled"]);

    let text = space.cudagen("inspect k.fatbin").succeeds().stdout;
    assert!(text.lines().all(|line| line.chars().count() <= 100 && !line.contains('\x1b')), "{text}");
    assert_has(&text, &["crowded<double>", "JIT from PTX", "H100"]);
}

#[test]
fn packages_and_finished_programs_show_every_kind_of_module() {
    let modules = "[@.module.k]\nsources = ['k']\n[@.module.text]\nkind = 'ptx'\nsources = ['text']\n\
                   [@.module.ops]\nkind = 'static'\nrdc = true\nsources = ['ops']";
    let main = "module!(k); module!(text); module!(ops);
        fn main() { std::hint::black_box((k::image_for(\"\"), text::T, \"after\", ops::run as *const ())); }";
    let space = Space::new().package(&format!("[dependencies]\n{CUDARC}\n{modules}"), main);
    let kernels = "__global__ void a(int* p) { *p = 1; }\n__global__ void b() {}\n__global__ void c() {}";
    space.write("k/k.cu", kernels).write("text/t.cu", "__global__ void as_text() {}");
    space.write("ops/ops.cu", "__global__ void linked() {} extern \"C\" void run() { linked<<<1, 1>>>(); }");
    let names = |words: &str| {
        let report = space.cudagen(&format!("inspect --json {words}")).succeeds().json();
        let mut names: Vec<_> = column(&report["kernels"], "name").split(' ').map(str::to_owned).collect();
        names.sort();
        names.join(" ")
    };
    space.cargo("build").succeeds();
    assert_eq!(names(space.program().to_str().unwrap()), "a as_text b c linked");
    // An edited kernel is listed once, although the build that came before holds it twice.
    space.replace("k/k.cu", "= 1", "= 2").cargo("build").succeeds();
    assert_eq!(names(""), "a as_text b c linked");
    assert_has(&space.cudagen("inspect . --ptx as_text").succeeds().stdout, &[".entry _Z7as_textv", "ret;"]);
    space.replace("k/k.cu", "= 2", "= oops");
    space.cudagen("inspect").fails().says(&["k.cu:1: error", "Cargo could not build"]);
}

#[test]
fn one_kernel_is_printed_as_ptx_or_machine_code() {
    let space = Space::new();
    built(&space, "libk.a", "--arch 80,90");
    let ptx = space.cudagen("inspect libk.a --ptx tiled").succeeds();
    assert!(
        ptx.says(&["// compute_90", ".entry _Z5tiledPfi(", "bar.sync"]).never_says("crowded").stdout.ends_with("}\n")
    );
    space
        .cudagen("inspect libk.a --sass crowded --gpu h100")
        .succeeds()
        .says(&["// sm_90", "STL"])
        .never_says("sm_80")
        .never_says("BAR");
    space.cudagen("inspect libk.a --sass tilde").fails().says(&["did you mean `tiled`?"]);
    let mut bare = space.cudagen("inspect libk.a --sass small");
    bare.env("CUDAGEN_TOOLKIT", "/nowhere").env("PATH", "/nowhere");
    bare.fails().says(&["needs cuobjdump", "cargo cudagen toolkit install"]);
}

#[test]
fn a_baseline_catches_what_got_worse_and_nothing_else() {
    let space = Space::new();
    space.write("k.cu", RESOURCES).cudagen("compile k.cu -o good -DBLOCKS=1 --arch 80,90").succeeds();
    built(&space, "bad", "--arch 90");
    space.write("good.json", &format!("\u{feff}{}", space.cudagen("inspect good --json").succeeds().stdout));
    space.cudagen("inspect good --baseline good.json").succeeds().says(&["No regression"]);
    let found = space.cudagen("inspect bad --baseline good.json --json").ends_with(&[1]).json();
    assert_has(&column(&found["regressions"], "field"), &["runs runs runs", "stack_bytes"]);
    space
        .cudagen("inspect bad --baseline good.json")
        .ends_with(&[1])
        .says(&["crowded<double>(double*, int) on sm_90"])
        .never_says("tiled");
    space.cudagen("inspect good --baseline good.json --block 64").fails().says(&["another `--gpu`, `--block`"]);
    space.cudagen("inspect good --baseline k.cu").fails().says(&["is not a report of `inspect`"]);

    // As the first release wrote it. It must be read for ever.
    let stored = space
        .cudagen(&format!("inspect bad --baseline {ROOT}/tests/fixtures/stored/baseline-1.json --json"))
        .ends_with(&[1])
        .json();
    assert_has(&stored["regressions"].to_string(), &["\"capability\":\"8.0\"", "crowded<double>", "\"before\":224"]);
    built(&space, "other", "--arch 86");
    space.cudagen("inspect other --baseline good.json").ends_with(&[1]).says(&["no kernel can be compared"]);
}

#[test]
fn names_stay_text_in_the_page() {
    let space = Space::new();
    space.write("k.ptx", ".version 8.0\n.target sm_80\n.entry </script><img/src=x>(\n)\n{\n}\n");
    space.cudagen("inspect k.ptx --html page.html").succeeds();
    let page = space.read("page.html");
    assert!(page.contains(r"\u003c/script>\u003cimg") && !page.contains("<img") && !page.contains("http:"));
    space.cudagen("inspect --html k.ptx").fails().says(&["would overwrite k.ptx"]);
}

#[test]
#[ignore = "slow: needs Chromium"]
fn a_browser_draws_the_page() {
    let space = Space::new();
    built(&space, "'<b>.fatbin'", "");
    space.cudagen("inspect '<b>.fatbin' --html page.html").succeeds();
    let drawn = space.drawn_by_browser("page.html");
    drawn.says(&["<td>crowded&lt;double&gt;</td>", "&lt;b&gt;.fatbin</h1>", "<polyline", "class=\"machine_code\""]);
}

#[test]
fn an_entry_of_an_unknown_kind_is_skipped_with_a_note() {
    let space = Space::new();
    built(&space, "k.o", "");
    let mut bytes = std::fs::read(space.path("k.o")).unwrap();
    let number = |bytes: &[u8], at: usize| u32::from_le_bytes(bytes[at..at + 4].try_into().unwrap()) as usize;
    let first = bytes.windows(8).position(|start| start == [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0]).unwrap() + 16;
    let second = first + number(&bytes, first + 4) + number(&bytes, first + 8);

    bytes[first] = 128;
    std::fs::write(space.path("k.o"), &bytes).unwrap();
    let output = space.cudagen("inspect k.o --json").succeeds();
    assert_has(&output.stderr, &["note: k.o holds Tile IR, which is skipped"]);
    assert_eq!(output.json()["skipped"], json!([{"file": "k.o", "kind": 128}]));
    assert_eq!(column(&output.json()["images"], "arch"), "compute_90");

    bytes[second] = 77;
    std::fs::write(space.path("k.o"), &bytes).unwrap();
    space.cudagen("inspect k.o").ends_with(&[1]).says(&["of a kind that cudagen reads", "kind 77 in k.o", "fix: "]);
}

#[test]
fn foreign_and_cut_files_get_one_clear_error() {
    let space = Space::new();
    for file in ["k.fatbin", "libk.a", "k.ptx"] {
        built(&space, file, "");
        let bytes = std::fs::read(space.path(file)).unwrap();
        std::fs::write(space.path("cut"), &bytes[..bytes.len() / 2]).unwrap();
        space.cudagen("inspect cut").ends_with(&[1]).says(&["cut: it is cut short or damaged", "fix: "]);
    }
    let mut huge = std::fs::read(space.path("k.fatbin")).unwrap();
    huge[72..80].fill(0x7f);
    std::fs::write(space.path("huge"), huge).unwrap();
    space.write("empty", "");
    for (file, expected) in [
        ("huge", "the limit is 512 MiB"),
        ("k.cu", "it is no fatbin"),
        ("empty", "it is empty"),
        ("/bin/sh", "found no CUDA code"),
        (env!("CARGO_BIN_EXE_cargo-cudagen"), "found no CUDA code"),
        ("/dev/zero", "not a regular file"),
        ("gone", "could not read gone"),
    ] {
        assert_eq!(space.cudagen(&format!("inspect {file}")).ends_with(&[1]).says(&[expected, "fix: "]).stdout, "");
    }
}

#[test]
fn occupancy_needs_no_gpu_and_does_not_guess() {
    let space = Space::new();
    let occupancy = |words: &str| {
        let mut command = space.cudagen(&format!("occupancy {words}"));
        command.env("CUDAGEN_TOOLKIT", "/nowhere");
        command
    };
    for (words, expected) in [
        ("--arch 80 --registers 40 --block 128", json!([12, 0.75, "registers"])),
        ("--arch rtx3090 --registers 32 --block 32", json!([16, 1.0 / 3.0, "blocks"])),
        ("--arch 9.0 --registers 32 --block 256 --shared 100000", json!([2, 0.25, "shared_memory"])),
        ("--arch 86 --registers 255 --block 1024", json!([0, 0.0, "registers"])),
    ] {
        let report = occupancy(&format!("{words} --json")).succeeds().json();
        assert_eq!(json!([report["blocks_per_sm"], report["occupancy"], report["limited_by"]]), expected);
        assert_eq!(report["version"], 1);
    }
    occupancy("--arch 80 --registers 40 --block 128").succeeds().says(&["75% occupancy", "With 32 registers"]);
    occupancy("--arch 130 --registers 40").ends_with(&[1]).says(&["13.0 are not known"]);
    occupancy("--arch 86 --registers 40 --block 0").ends_with(&[2]);
}

#[test]
fn reports_survive_a_closed_pipe_and_have_colour_only_on_a_terminal() {
    let space = Space::new();
    for words in ["occupancy --arch 86 --registers 9", "completions bash", "devices --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        assert_eq!(space.cudagen(words).stdout(writer).succeeds().stderr, "");
    }
    let line = format!("{} occupancy --arch 86 --registers 9", env!("CARGO_BIN_EXE_cargo-cudagen"));
    let on_terminal = |no_color| {
        space
            .command("script")
            .args(["-qec", &line, "/dev/null"])
            .env("TERM", "xterm")
            .env("NO_COLOR", no_color)
            .succeeds()
    };
    on_terminal("").says(&["\x1b[1m"]);
    on_terminal("1").never_says("\x1b");
}

#[test]
fn bash_completes_the_commands() {
    let space = Space::new();
    let script = space.cudagen("completions bash").succeeds().stdout;
    let ask = "COMP_WORDS=(cargo-cudagen inspect --ba); COMP_CWORD=2; $(complete -p cargo-cudagen | grep -o '_cargo[^ ]*') cargo-cudagen --ba inspect; echo $COMPREPLY";
    space.write("ask", &format!("{script}\n{ask}"));
    assert_eq!(space.command("bash").arg("ask").succeeds().stdout, "--baseline\n");
}

#[test]
fn occupancy_is_for_the_blocks_that_a_kernel_requires() {
    let space = Space::new().package("[@.module.k]\nsources = ['k.cu']\nconstants = ['SIDE']", "fn main() {}");
    space.write(
        "k.cu",
        "constexpr int SIDE = 8;\n\
         /// @requires block.x == 32\n__global__ void warp() {}\n\
         /// @requires block.x == SIDE && block.y == 2 * SIDE\n__global__ void tile() {}\n\
         /// @requires block.x <= 48\n__global__ void small() {}\n\
         __global__ void any() {}\n",
    );
    let figures = |options: &str| {
        let report = space.cudagen(&format!("inspect --json {options}")).succeeds().json();
        ["warp", "tile", "small", "any"].map(|name| {
            let kernel = report["kernels"].as_array().unwrap().iter().find(|kernel| kernel["name"] == name).unwrap();
            format!("{} {}", kernel["best_block_size"], kernel["occupancy"])
        })
    };
    assert_eq!(figures(""), ["32 0.5", "128 1.0", "48 1.0", "1024 1.0"]);
    assert_eq!(figures("--block 64"), ["32 0.0", "128 0.0", "48 0.0", "1024 1.0"]);
}
