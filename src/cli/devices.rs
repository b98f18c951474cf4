//! `cargo cudagen devices`

use super::text::{self, size};
use super::{print_json, print_report, say};
use cudagen_base::environment::Environment;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_config::arch::{self, Arch, Capability};
use cudagen_config::toolchain::driver::{self, DriverLibrary};
use serde_json::{Value, json};

type Show = fn(u64) -> String;
const COUNT: Show = |number| number.to_string();

/// The JSON field, the words, the driver's attribute, and how it is shown.
const PROPERTIES: &[(&str, &str, i32, Show)] = &[
    ("sms", "multiprocessors (SMs)", 16, COUNT),
    ("warp_size", "threads in a warp", 10, COUNT),
    ("max_threads_per_block", "threads in a block", 1, COUNT),
    ("max_threads_per_sm", "threads on an SM", 39, COUNT),
    ("max_blocks_per_sm", "blocks on an SM", 106, COUNT),
    ("registers_per_block", "registers for a block", 12, COUNT),
    ("registers_per_sm", "registers on an SM", 82, COUNT),
    ("shared_bytes_per_block", "shared memory for a block", 8, size),
    ("shared_bytes_per_block_opt_in", "  with opt-in", 97, size),
    ("shared_bytes_per_sm", "shared memory on an SM", 81, size),
    ("constant_bytes", "constant memory", 9, size),
    ("l2_bytes", "L2 cache", 38, size),
];
const MEMORY_KILOHERTZ: i32 = 36;
const MEMORY_BUS_BITS: i32 = 37;

/// The one capability that an option's value stands for.
pub(super) fn capability(env: &Environment, text: &str, option: &str) -> Result<Capability> {
    let mut found = match text.eq_ignore_ascii_case("native") {
        true => driver::detect(env).1.iter().map(|gpu| gpu.capability()).collect(),
        false => arch::capabilities(text, option)?,
    };
    found.sort();
    found.dedup();
    let fix = format!("name one, as in `{option} 86` or `{option} rtx4090`");
    match found[..] {
        [only] => Ok(only),
        [] => {
            Err(Error::new(ErrorKind::Architecture, format!("{option} means this machine's GPU, and it has none"))
                .fix(fix))
        }
        _ => Err(Error::new(
            ErrorKind::Architecture,
            format!("`{text}` in {option} stands for {} kinds of GPU", found.len()),
        )
        .list("they are", found)
        .fix(fix)),
    }
}

pub(super) fn run(env: &Environment, as_json: bool) -> Result<()> {
    let (driver, gpus) = driver::detect(env);
    // Where only nvidia-smi answered, its GPUs are not the library's.
    let library = DriverLibrary::open(env).filter(|library| library.gpus().is_some());
    let mut reports = Vec::<Value>::new();
    let mut texts = Vec::new();
    for (index, gpu) in gpus.iter().enumerate() {
        let attribute = |which| library.as_ref()?.attribute(index as i32, which).map(u64::from);
        let capability = gpu.capability();
        let memory = library.as_ref().and_then(|library| library.memory(index as i32));
        // Memory moves data on both edges of its clock.
        let bandwidth = attribute(MEMORY_KILOHERTZ)
            .zip(attribute(MEMORY_BUS_BITS))
            .map(|(clock, bits)| 2 * clock * 1000 * bits / 8)
            .filter(|rate| *rate > 0);
        let family = arch::family(capability);
        let arch = format!("sm_{}", Arch::plain(capability));
        let mut report = json!({ "index": index, "name": gpu.name(), "capability": capability.to_string(), "architecture": family, "arch": arch });
        let title = format!(
            "GPU {index}: {}, compute capability {capability} ({}{arch})",
            gpu.name(),
            family.map(|name| format!("{name}, ")).unwrap_or_default()
        );
        let mut text = text::paint(text::BOLD, &title);
        let others: [(_, _, _, Show); 2] = [
            ("memory_bytes", "memory", memory, size),
            ("peak_bytes_per_second", "peak memory bandwidth", bandwidth, |rate| {
                format!("{} GB/s", rate / 1_000_000_000)
            }),
        ];
        for (field, words, value, show) in
            PROPERTIES.iter().map(|&(field, words, which, show)| (field, words, attribute(which), show)).chain(others)
        {
            report[field] = value.into();
            text += &format!("\n  {words:<28}{}", value.map_or("unknown".into(), show));
        }
        reports.push(report);
        texts.push(text);
    }
    if as_json {
        return print_json(
            json!({ "driver": driver.map(|driver| json!({ "cuda_version": driver.cuda_version().to_string() })), "gpus": reports }),
        );
    }
    if gpus.is_empty() {
        let why = match cudagen_config::toolchain::fault::find(env) {
            Some(fault) => fault.why,
            None if driver.is_some() => "the driver shows no GPU".into(),
            None => "there is no NVIDIA driver, and so no GPU".into(),
        };
        say(format_args!("{why}; `cargo cudagen doctor` says more"));
        return Ok(());
    }
    print_report(texts.join("\n\n"))
}
