//! `cargo cudagen arch`

use super::{ToolkitChoice, print, print_json};
use crate::pipeline::Resolver;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::messages::Messages;
use cudagen_config::arch::Arch;
use cudagen_config::manifest::{self, Manifest};
use serde_json::json;

#[derive(clap::Args)]
pub(super) struct Arguments {
    /// A list such as "80;90a", `native` or `portable` [default: what a build here would use]
    #[arg(conflicts_with = "arch")]
    spec: Option<String>,
    /// The same as SPEC
    #[arg(long, value_name = "SPEC")]
    arch: Option<String>,
    #[arg(long, value_enum, default_value_t = Format::Gencode)]
    format: Format,
    /// The same as `--format json`
    #[arg(long, conflicts_with = "format")]
    json: bool,
    #[command(flatten)]
    toolkit: ToolkitChoice,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// One line of nvcc's -gencode words
    Gencode,
    /// A value for CMAKE_CUDA_ARCHITECTURES
    Cmake,
    /// The list with the toolkit, driver and GPUs that it follows from
    Json,
}

pub(super) fn run(env: &Environment, messages: &Messages, arguments: &Arguments) -> Result<()> {
    let spec = arguments.spec.as_deref().or(arguments.arch.as_deref());
    let overrides = arguments.toolkit.overrides(spec, "the command line")?;
    let manifest = manifest::find(env.current_dir()).map(|path| Manifest::read(&path)).transpose()?.unwrap_or_default();
    let resolver = Resolver::new(env, messages, overrides);
    let toolchain = resolver
        .toolchain(&Vec::from_iter(manifest.modules.iter().chain([&manifest.shared]).map(|module| &module.common)))?;
    let chosen = resolver.architectures(&toolchain, &manifest.shared.common)?;

    let names = |list: Vec<Arch>| list.iter().map(Arch::to_string).collect::<Vec<_>>();
    match if arguments.json { Format::Json } else { arguments.format } {
        Format::Gencode => print(chosen.gencode().join(" ")),
        Format::Cmake => print(chosen.cmake()),
        Format::Json => print_json(json!({
            "machine_code": names(chosen.machine_code()),
            "ptx": names(chosen.ptx()),
            "gencode": chosen.gencode(),
            "cmake": chosen.cmake(),
            "origin": chosen.origin(),
            "toolkit": {
                "version": toolchain.toolkit.version().to_string(),
                "nvcc": toolchain.toolkit.nvcc().to_string_lossy(),
                "root": toolchain.toolkit.root().to_string_lossy(),
                "origin": toolchain.toolkit.origin(),
                "supported": names(toolchain.toolkit.supported_architectures()),
            },
            "driver": toolchain.driver.as_ref().map(|driver| json!({ "cuda_version": driver.cuda_version().to_string() })),
            "gpus": toolchain.gpus.iter().map(|gpu| json!({ "name": gpu.name(), "capability": gpu.capability().to_string() })).collect::<Vec<_>>(),
        })),
    }
}
