//! A client that is held to two cores, with the others as workers, and what a larger cluster would make of its steps.

use super::bundle::Bundle;
use super::measure::own_usage;
use super::ninja::cores;
use super::remote::{self, Checkout, EXECUTOR};
use super::request::Sample;
use anyhow::{Result, ensure};
use std::collections::{BTreeMap, HashMap};
use std::process::Command;

const WORKERS_OF_LARGE_CLUSTER: f64 = 200.0;
/// About a sixth of ggml's work, with the back end itself, so that the result can run.
#[rustfmt::skip]
const SAMPLE: &[&str] = &[
    "ggml-cuda.cu", "binbcast.cu", "convert.cu", "cpy.cu", "getrows.cu", "mmq.cu", "mmvf.cu", "norm.cu", "quantize.cu",
    "rope.cu", "scale.cu", "softmax.cu", "unary.cu", "fattn-vec-instance-f16-f16.cu", "mmq-instance-q4_0.cu",
    "mmq-instance-q4_k.cu", "mmq-instance-q5_0.cu", "mmq-instance-q6_k.cu", "mmq-instance-q8_0.cu",
    "mmf-instance-ncols_1.cu", "mmf-instance-ncols_8.cu", "fattn-mma-f16-instance-ncols1_8-ncols2_1.cu",
    "fattn-mma-f16-instance-ncols1_16-ncols2_2.cu", "fattn-tile-instance-dkq128-dv128.cu",
];

pub fn run(bundle: &Bundle, sample: &Sample, also_alone: bool) -> Result<()> {
    let workers = cores().parse::<usize>()?.saturating_sub(2);
    ensure!(workers > 0, "this needs more than two cores");
    let own = Sample::Named(SAMPLE.to_vec());
    let checkout = Checkout::new(bundle, "cluster", if matches!(sample, Sample::Usual) { &own } else { sample })?;
    let on_two_cores = |executor: &str| {
        let script = Command::from(checkout.script()?.env(EXECUTOR, executor));
        let held =
            bundle.workspace.sh.cmd("taskset").args(["-c", "0,1"]).arg(script.get_program()).args(script.get_args());
        let variables = script.get_envs().filter_map(|(name, value)| Some((name, value?)));
        checkout.forget()?;
        own_usage(held.envs(variables).env("CUDAGEN_REMOTE_JOBS", (2 * workers).to_string()))
    };
    let alone = also_alone.then(|| on_two_cores("")).transpose()?;
    let casd = bundle.casd(workers, &["taskset", "-c", &format!("2-{}", workers + 1)])?;
    let helped = on_two_cores(&casd.address())?;
    println!(
        "\nWith {workers} workers, the build took {:.1} s, and {:.1} s of the client's CPU.",
        helped.wall,
        helped.cpu()
    );
    if let Some(alone) = alone {
        println!(
            "Alone, it took {:.1} s, which is {:.2} times as long; the goal is 4.",
            alone.wall,
            alone.wall / helped.wall
        );
    }
    println!("Remote results: {}", remote::counts(bundle, &checkout.folder)?);

    let journal = bundle.workspace.sh.read_file(checkout.folder.join("out/cudagen/.timings"))?;
    let Work { on_workers, longest_chain, outside_build_tool, sent, received } = Work::of(&journal);
    println!("\n| What bounds {WORKERS_OF_LARGE_CLUSTER} workers | Seconds |\n|---|---|");
    println!("| the workers' {on_workers:.0} s, spread evenly | {:.1} |", on_workers / WORKERS_OF_LARGE_CLUSTER);
    println!("| the longest source's device code, as it was split here | {longest_chain:.1} |");
    println!("| the client's CPU time, on two cores | {:.1} |", helped.cpu() / 2.0);
    println!(
        "| {sent:.0} MB sent and {received:.0} MB received, at 1 Gbit/s each way | {:.1} |",
        sent.max(received) / 125.0
    );
    println!("| before and after the build tool, which adds to any of these | {outside_build_tool:.1} |");
    Ok(())
}

/// The times are in seconds, and the sizes in megabytes.
#[derive(Default)]
struct Work {
    on_workers: f64,
    longest_chain: f64,
    outside_build_tool: f64,
    sent: f64,
    received: f64,
}

impl Work {
    /// With enough workers, a source's device code takes its longest step of each phase.
    fn of(journal: &str) -> Self {
        let number = |text: &str| text.parse::<f64>().unwrap_or(0.0);
        let mut work = Self::default();
        let mut steps = HashMap::new();
        let mut longest = BTreeMap::<&str, BTreeMap<&str, f64>>::new();
        let mut build_tool = None;
        for fields in journal.lines().map(|line| Vec::from_iter(line.split('\t'))) {
            match fields[..] {
                [_, "step", id, subject, phase, ..] => _ = steps.insert(id, (subject, phase)),
                [_, "end", id, _, milliseconds, sent, received] => {
                    let seconds = number(milliseconds) / 1e3;
                    work.on_workers += seconds;
                    work.sent += number(sent) / 1e6;
                    work.received += number(received) / 1e6;
                    if let Some((subject, phase)) = steps.get(id).filter(|(_, phase)| !phase.contains("host")) {
                        let time = longest.entry(subject).or_default().entry(phase).or_default();
                        *time = time.max(seconds);
                    }
                }
                [time, "stage", id, "cmake build", ..] => {
                    build_tool = Some(id);
                    work.outside_build_tool += number(time) / 1e3;
                }
                [time, "end", id, ..] if build_tool == Some(id) => work.outside_build_tool -= number(time) / 1e3,
                [time, "close", ..] => work.outside_build_tool += number(time) / 1e3,
                _ => {}
            }
        }
        work.longest_chain = longest.values().map(|phases| phases.values().sum()).fold(0.0, f64::max);
        work
    }
}
