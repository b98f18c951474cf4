//! Asks `nvidia-smi`, for machines where the driver library cannot be loaded.

use super::{Gpu, Version};
use crate::arch::Capability;
use cudagen_base::environment::Environment;
use cudagen_base::process::{self, Finished};

/// The status with which nvidia-smi says that the driver works and has no GPU.
const NO_DEVICES: i32 = 6;

fn run(env: &Environment, arguments: &[&str]) -> Option<Finished> {
    let program = env.which("nvidia-smi").or_else(|| env.which(env.system_path("/usr/lib/wsl/lib/nvidia-smi")))?;
    process::capture(env.command(program).args(arguments)).ok()
}

fn ask(env: &Environment, arguments: &[&str]) -> Option<String> {
    // nvidia-smi prints its failures to standard output, so only the status tells.
    run(env, arguments).filter(|finished| finished.status.success()).map(|finished| finished.stdout)
}

/// The first line that nvidia-smi prints, if it is installed and fails.
pub(super) fn failure(env: &Environment) -> Option<String> {
    let finished = run(env, &[]).filter(|finished| !matches!(finished.status.code(), Some(0 | NO_DEVICES)))?;
    let output = finished.output();
    let line = output.lines().map(str::trim).find(|line| !line.is_empty());
    Some(line.map_or_else(|| finished.status.to_string(), str::to_owned))
}

pub(super) fn cuda_version(env: &Environment) -> Option<Version> {
    let summary = ask(env, &[])?;
    let (_, rest) = summary.split_once("CUDA Version:").or_else(|| summary.split_once("CUDA UMD Version:"))?;
    Version::parse(rest)
}

pub(super) fn gpus(env: &Environment) -> Option<Vec<Gpu>> {
    let column = |field: &str| -> Option<Vec<String>> {
        let text = ask(env, &[&format!("--query-gpu={field}"), "--format=csv,noheader"])?;
        Some(text.lines().map(|line| line.trim().to_owned()).filter(|line| !line.is_empty()).collect())
    };
    let capabilities = column("compute_cap")?;
    let order = match env.raw("CUDA_VISIBLE_DEVICES") {
        Some(list) => visible(&list.to_string_lossy(), capabilities.len(), &column("uuid").unwrap_or_default()),
        None => (0..capabilities.len()).collect(),
    };
    let names = column("name").unwrap_or_default();
    let gpu = |index: usize| {
        let name = names.get(index).cloned().unwrap_or_default();
        Some(Gpu { name, capability: Capability::parse(&capabilities[index])? })
    };
    Some(order.into_iter().filter_map(gpu).collect())
}

/// Applies `CUDA_VISIBLE_DEVICES`, which nvidia-smi ignores. A wrong entry hides all that follow.
fn visible(list: &str, count: usize, uuids: &[String]) -> Vec<usize> {
    let find = |entry: &str| {
        if entry.starts_with("GPU-") {
            let mut matches = (0..count.min(uuids.len())).filter(|index| uuids[*index].starts_with(entry));
            return matches.next().filter(|_| matches.next().is_none());
        }
        // A MIG slice has the capability of its card, and cards with MIG are seldom mixed.
        if entry.starts_with("MIG-") { Some(0) } else { entry.parse().ok() }.filter(|index| *index < count)
    };
    list.split(',').map_while(|entry| find(entry.trim())).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn visible_devices() {
        let uuids = ["GPU-aa11", "GPU-ab22", "GPU-cc33"].map(String::from);
        for (list, expected) in [
            ("", &[][..]),
            ("2,0", &[2, 0]),
            ("0, 2,-1,1", &[0, 2]),
            ("7", &[]),
            ("GPU-c,GPU-aa", &[2, 0]),
            ("GPU-a", &[]),
        ] {
            assert_eq!(super::visible(list, 3, &uuids), expected, "{list}");
        }
    }
}
