//! Runs programs under `cargo cudagen watch` on a real GPU, and edits their kernels.
//!
//! It needs Cargo, a toolkit, the command in `CUDAGEN_EXECUTABLE`, and a checkout of cudagen in `CUDAGEN_CHECKOUT`.
//! Its arguments choose the part: none for the checks, `scaffold RELOADS`, `mmvq FILE` or `ggml FOLDER`.
#![allow(clippy::disallowed_methods)]

mod project;
mod watched;

use project::{Project, succeeds};
use std::process::ExitCode;
use std::time::Instant;

/// The status by which `run.sh` knows that nothing was checked.
const SKIPPED: u8 = 77;

macro_rules! file {
    ($name:literal) => {
        include_str!(concat!("../../../watched/", $name))
    };
}

fn main() -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let Some(project) = Project::new(arguments.first().map_or("checks", String::as_str)) else {
        println!("SKIPPED: CUDAGEN_CHECKOUT does not name a checkout of cudagen");
        return ExitCode::from(SKIPPED);
    };
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [] => checks(&project),
        ["scaffold", reloads] => scaffold(&project, reloads.parse().unwrap()),
        ["mmvq", file] => mmvq(&project, file),
        ["ggml", folder] => ggml(&project, folder),
        _ => return ExitCode::FAILURE,
    }
    ExitCode::SUCCESS
}

fn checks(project: &Project) {
    const KERNEL: &str = "cuda/kernel.cu";
    project.set_modules(file!("modules.toml"));
    project.write("src/main.rs", file!("main.rs"));
    project.write("cuda/CMakeLists.txt", file!("cuda/CMakeLists.txt"));
    project.write("cuda/driven.h", file!("cuda/driven.h"));
    project.write("cuda/host.cu", file!("cuda/host.cu"));
    project.write(KERNEL, file!("cuda/kernel.cu"));
    let everywhere = |digits: usize| format!("{:?}", [digits; 5]);
    let set_version =
        |new: usize| project.edit(KERNEL, &format!("{} /* version */", new - 1), &format!("\n{new} /* version */"));

    let mut watch = project.watch("");
    assert_eq!(watch.ask("0"), everywhere(1300));
    for _ in 0..2 {
        watch.ask("thread");
    }
    for way in 0..4 {
        set_version(way + 2);
        watch.says("reloaded ");
        assert_eq!(watch.ask(&way.to_string()), everywhere(1000 * (way + 2) + 301 + way), "{}", watch.transcript);
    }
    project.edit(KERNEL, "__syncthreads()", "unknown()");
    watch.says("the build failed; the program keeps running");
    assert_eq!(watch.ask("0"), everywhere(5305));
    project.edit(KERNEL, "unknown()", "__syncthreads()");
    watch.says("no kernel has changed");
    assert_eq!(watch.transcript.matches("a thread has version 5").count(), 2, "{}", watch.transcript);

    assert_eq!(watch.ask("capture"), "5306");
    set_version(6);
    watch.restarts("a CUDA graph holds `digits`");
    assert_eq!(watch.ask("0"), everywhere(6300));
    project.edit("cuda/host.cu", "three = 3", "three = 4");
    watch.restarts("host code or a declaration in ");
    assert_eq!(watch.ask("0"), "[6300, 6300, 6400, 6400, 6400]");
    watch.stop();
    watch.transcript.lines().filter(|line| line.starts_with("watch: ")).for_each(|line| println!("{line}"));
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Times nine new edits against `cargo run`, and then goes round those to see what the reloads cost in memory.
fn scaffold(project: &Project, reloads: usize) {
    const EDITS: usize = 9;
    let original = project.read("kernels/saxpy.cu");
    // No earlier run may have left this code in the cache.
    let first = 100 * (std::process::id() as usize % 50_000);
    let add =
        |number: usize| project.write("kernels/saxpy.cu", &original.replace("+ y[i];", &format!("+ y[i] + {number};")));
    project.write("src/main.rs", file!("saxpy.rs"));

    let mut watch = project.watch("--release");
    watch.next("= 0 ");
    let mut free = Vec::new();
    let mut reload = |number: usize| {
        let time = seconds(|| {
            add(first + number % EDITS + 1);
            free.push(watch.next(&format!("= {} ", first + number % EDITS + 1)).parse::<i64>().unwrap());
        });
        if free.len() % 100 == 0 || free.len() == reloads {
            println!("{} reloads took {} KiB of the GPU's memory", free.len(), (free[0] - free[number]) >> 10);
        }
        time
    };
    let reloaded = median((0..EDITS).map(&mut reload).collect());
    (EDITS..reloads).for_each(|number| _ = reload(number));
    assert_eq!(watch.transcript.matches("watch: running").count(), 1, "{}", watch.transcript);
    watch.stop();

    let run = |number: usize| {
        add(first + EDITS + number);
        seconds(|| {
            let mut program = watched::Watched::start(project.command("cargo", "run -q --release"));
            program.next("= ");
        })
    };
    let rebuilt = median((1..=5).map(run).collect());
    println!("from saving to the new result: {reloaded:.2} s, and with `cargo run --release` {rebuilt:.2} s");
}

/// `file` is `mmvq_gguf.cu` of candle-kernels.
fn mmvq(project: &Project, file: &str) {
    const FLAGS: &str = "--expt-relaxed-constexpr -std=c++17 -O3";
    let flags = Vec::from_iter(FLAGS.split(' '));
    project.set_modules(&format!(
        "[package.metadata.cudagen.module.ops]\nkind = 'static'\nsources = ['mmvq.cu']\nflags = {flags:?}"
    ));
    project.write("src/main.rs", file!("mmvq.rs"));
    let original = std::fs::read_to_string(file).unwrap();
    project.write("mmvq.cu", &original);

    let mut watch = project.watch("--release");
    watch.next("= 127");
    let (before, kernel) = original.split_at(original.find("\nmmvq_gguf_quantize_q8_1_f32(").unwrap());
    let reload = |number: usize| {
        project.write(
            "mmvq.cu",
            &format!("{before}{}", kernel.replacen("qs[iqs] = q;", &format!("qs[iqs] = q - {number};"), 1)),
        );
        seconds(|| drop(watch.next(&format!("= {}", 127 - number))))
    };
    let reloaded = median((1..=5).map(reload).collect());
    assert_eq!(watch.transcript.matches("watch: running").count(), 1, "{}", watch.transcript);
    watch.stop();
    let plain = seconds(|| succeeds(&mut project.command("nvcc", &format!("{FLAGS} -arch=native -c mmvq.cu"))));
    println!("one kernel of mmvq_gguf.cu: {reloaded:.2} s, nvcc: {plain:.1} s, ratio {:.3}", reloaded / plain);
}

/// `folder` is ggml's own. The program stays in Cargo's target folder, to be tried on a machine without CUDA.
fn ggml(project: &Project, folder: &str) {
    project.set_modules(file!("ggml.toml"));
    project.write("src/main.rs", file!("ggml.rs"));
    project.write(
        "native/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.18)\nproject(top C CXX)\nadd_subdirectory(ggml)\n",
    );
    succeeds(project.command("cp", "-rT").args([folder, "native/ggml"]));

    let mut watch = project.watch("--release");
    assert_eq!(watch.ask(""), "192 on \"CUDA0\"");
    project.edit("native/ggml/src/ggml-cuda/scale.cu", "(x[i]) + bias);", "(x[i]) + bias\n + 8);");
    println!("{}", watch.says("reloaded "));
    assert_eq!(watch.ask(""), "200 on \"CUDA0\"");
    println!("ggml has kept running, and computes the new result");
}
