//! Replaces `-arch=native` with the architectures that nvcc takes it for, so that a key can hold them.

use super::invocation::Invocation;
use cudagen_base::environment::Environment;
use cudagen_base::process;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::toolchain::Toolkit;
use cudagen_nvcc::attempt::{Attempt, declined};

/// Returns what nvcc has to say about the option, as that it found no GPU.
pub(super) fn resolve(env: &Environment, toolkit: &Toolkit, invocation: &mut Invocation) -> Attempt<String> {
    let flags = &invocation.flags;
    if flags.value(Opt::GpuArchitecture) != Some("native") || flags.has(Opt::GpuCode) {
        return Ok(String::new());
    }
    if flags.has(Opt::DeviceLto) {
        return Err(declined("it has both `-arch=native` and link-time optimisation"));
    }
    let mut question = env.command(toolkit.nvcc());
    question.args(flags.iter().filter(|flag| flag.option == Opt::CompilerBindir).flat_map(|flag| &flag.arguments));
    let listed = process::capture(question.args(["-arch=native", "--dryrun", "-fatbin", "cudagen.cu"]))?.output();
    let mut gencode = Vec::new();
    for image in listed.split("--image3=kind=").skip(1) {
        let (kind, rest) = image.split_once(",sm=").unwrap_or_default();
        let arch = rest.split(',').next().unwrap_or_default();
        let code = if kind == "ptx" { "compute" } else { "sm" };
        gencode.push(format!("-gencode=arch=compute_{arch},code={code}_{arch}"));
    }
    if gencode.is_empty() {
        return Err(declined("nvcc does not say what `-arch=native` stands for"));
    }
    invocation.flags = Flags::nvcc(flags.without(Opt::GpuArchitecture)).with(gencode);
    let remarks = listed.lines().filter(|line| line.starts_with("nvcc ") && line.contains("native"));
    Ok(remarks.flat_map(|line| [line, "\n"]).collect())
}
