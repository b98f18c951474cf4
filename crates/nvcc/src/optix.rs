//! Compiles PTX for OptiX. From the capability 9.0 on, nvcc has ptxas check its PTX, but only OptiX knows these calls.

use super::Nvcc;
use cudagen_base::error::Result;
use cudagen_exec::{Action, Outcome, Outputs, Step};

/// nvcc has no option that skips the check. With this one, ptxas prints its banner and reads nothing.
const SKIP_CHECK: &str = "-Xptxas=--version";
const BANNER: &[&str] = &["ptxas: NVIDIA", "Copyright (c)", "Built on ", "Cuda compilation tools", "Build "];

/// Whether source text, or an error of ptxas, names one of OptiX's built-in functions.
pub fn is_called_in(text: &str) -> bool {
    cudagen_base::search::contains(text, "_optix_")
}

/// Runs an action that makes PTX. It runs again without the check if ptxas refuses a call to OptiX.
pub(crate) fn compile_to_ptx(nvcc: &Nvcc, action: &Action, step: &Step) -> Result<Outputs> {
    let failure = match nvcc.executor.run(action, step)? {
        Outcome::Succeeded(outputs) => return Ok(outputs),
        Outcome::Failed(failure) => failure,
    };
    if !failure.finished.output().lines().any(|line| line.starts_with("ptxas") && is_called_in(line)) {
        return Err(nvcc.describe_failure(failure, step));
    }
    nvcc.messages().explain(&step.subject, "ptxas does not check its PTX, because it calls OptiX");
    let outputs = nvcc.run(&action.clone().arg(SKIP_CHECK), step)?;
    let lines = outputs.printed.split_inclusive('\n');
    let printed = lines.filter(|line| !BANNER.iter().any(|start| line.starts_with(start))).collect();
    Ok(Outputs { printed, ..outputs })
}
