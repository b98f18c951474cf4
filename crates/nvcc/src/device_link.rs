//! Links the device code of several objects or fatbins together.

use super::Nvcc;
use super::stage::Stage;
use super::usage::{self, Usage};
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::arch::{Arch, gencode};
use cudagen_config::flags::Opt;
use cudagen_config::plan::{DeviceLink, quoting};
use cudagen_config::toolchain::{Version, wheel};
use cudagen_exec::{Action, Tool};
use std::path::Path;

/// In 12.0, link-time optimisation ends in "elfLink internal error" where the temporary folder's path is long.
const TAKES_LONG_PATHS: Version = Version::new(12, 6);

/// What the names in an [`empty_object`] have in common.
pub const PLACEHOLDER: &str = "cudagenplacehold";

struct Linked {
    output: Bytes,
    warnings: String,
}
codec! { struct Linked { output, warnings } }

/// Writes the linked code, and returns what each kernel uses.
pub fn run(nvcc: &Nvcc, link: &DeviceLink, inputs: &[&Path]) -> Result<Vec<Usage>> {
    let toolkit = &nvcc.toolchain.toolkit;
    // A bare wheel lacks some names that linking needs, so nvcc is run from a completed copy.
    let copy = nvcc.executor.scratch()?;
    let tool = Tool { program: wheel::complete_nvcc(toolkit, &copy.path("toolkit"))?, ..nvcc.tool.clone() };
    let optimises = link.flags.has(Opt::DeviceLto);
    let mut action = Action::new(&tool)
        .args(link.flags.arguments())
        // With link-time optimisation it is ptxas that reports, and otherwise nvlink.
        .args(nvcc.usage_flag(optimises))
        .with_system_temporary_folder(optimises && toolkit.version() < TAKES_LONG_PATHS);
    for (index, input) in inputs.iter().enumerate() {
        // The inputs go through the scratch folder, whose path is known to survive nvcc.
        action = action
            .linked_input(&format!("input-{index}.{}", input.extension().unwrap_or_default().display()), input)?;
    }
    let step = Stage::DeviceLink.of(&files::name(&link.output));
    let linked = nvcc.cached(&action.output("-o", "linked.o"), &step, |outputs| {
        Ok(Linked { output: Bytes(outputs.bytes("linked.o")?), warnings: outputs.printed.clone() })
    })?;
    nvcc.messages().relay(&nvcc.for_reader(&linked.warnings));
    files::write(&link.output, linked.output.0)?;
    Ok(usage::parse(&linked.warnings, false))
}

/// A relocatable object with no device code of its own.
pub fn empty_object(nvcc: &Nvcc, arch: Arch) -> Result<Vec<u8>> {
    // nvcc names an object after its source and its first external definition.
    let action = (nvcc.action().args(["-dc", &gencode(arch, "sm")]))
        .arg(quoting::for_host_compiler(nvcc.object_flag))
        .arg("-Xcudafe=--orig_src_path_name=cudagen")
        .input(&format!("used_{PLACEHOLDER}.cu"), format!("void used_{PLACEHOLDER}() {{}}").into_bytes())
        .output("-o", "object.o");
    let step = Stage::Compile.of("an object for further device code");
    Ok(nvcc.cached(&action, &step, |outputs| Ok(Bytes(outputs.bytes("object.o")?)))?.0)
}
