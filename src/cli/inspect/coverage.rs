//! Which GPUs run a file's code, and with which drivers.

use super::Summary;
use super::read::Form;
use cudagen_config::arch::Capability;
use cudagen_config::toolchain::releases;
use serde::{Deserialize, Serialize};

/// Each capability that has products, with the best known of them.
const PRODUCTS: &[(u32, &str)] = &[
    (50, "GTX 750, 940M"),
    (52, "GTX 9xx, M40"),
    (53, "Jetson Nano, TX1"),
    (60, "P100"),
    (61, "GTX 10xx, P40"),
    (62, "Jetson TX2"),
    (70, "V100"),
    (72, "Jetson Xavier"),
    (75, "T4, RTX 20xx, GTX 16xx"),
    (80, "A100, A30"),
    (86, "RTX 30xx, A10, A40"),
    (87, "Jetson Orin"),
    (89, "RTX 40xx, L4, L40"),
    (90, "H100, H200"),
    (100, "B200"),
    (103, "B300"),
    (107, "Rubin"),
    (110, "Jetson Thor"),
    (120, "RTX 50xx, RTX PRO"),
    (121, "DGX Spark"),
];

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Runs {
    MachineCode,
    Jit,
    /// Some fatbins have nothing for it.
    Partly,
    No,
}

impl Runs {
    pub fn name(self) -> &'static str {
        match self {
            Self::MachineCode => "machine code",
            Self::Jit => "JIT from PTX",
            Self::Partly => "partly",
            Self::No => "no",
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Verdict {
    pub capability: String,
    pub products: &'static str,
    pub runs: Runs,
    /// The driver branch, and the CUDA version that it reports.
    pub lowest_driver: Option<u32>,
    pub lowest_driver_cuda: Option<String>,
    /// The fatbins that it cannot load.
    #[serde(rename = "fatbins_without_code")]
    pub lacking: Vec<usize>,
}

/// What the driver takes from one fatbin: the nearest machine code, or else the nearest PTX.
pub(super) fn chosen(images: &[Summary], gpu: Capability) -> Option<&Summary> {
    let runs = |image: &&Summary| match image.kind {
        Form::MachineCode => image.target.code_of_toolkit_runs_on(image.toolkit, gpu),
        Form::Ptx => image.target.ptx_runs_on(gpu),
        Form::Lto => false,
    };
    images.iter().filter(runs).max_by_key(|image| (image.kind == Form::MachineCode, image.target))
}

/// Works out what runs for one GPU, or else for all that are known and all that the file names.
pub(super) fn of(fatbins: &[&[Summary]], only: Option<Capability>) -> Vec<Verdict> {
    let named = fatbins.iter().flat_map(|images| images.iter()).map(|image| image.target.capability());
    let all = PRODUCTS.iter().map(|(number, _)| Capability::from_number(*number)).chain(named);
    let gpus: std::collections::BTreeSet<_> = only.map_or_else(|| all.collect(), |gpu| [gpu].into());
    gpus.into_iter().map(|gpu| verdict(fatbins, gpu)).collect()
}

fn verdict(fatbins: &[&[Summary]], gpu: Capability) -> Verdict {
    let mut loaded = Vec::new();
    let mut lacking = Vec::new();
    for images in fatbins {
        match chosen(images, gpu) {
            Some(image) => loaded.push(image),
            None => lacking.push(images[0].fatbin),
        }
    }
    let runs = match () {
        _ if loaded.is_empty() => Runs::No,
        _ if !lacking.is_empty() => Runs::Partly,
        _ if loaded.iter().any(|image| image.kind == Form::Ptx) => Runs::Jit,
        _ => Runs::MachineCode,
    };
    let cuda = loaded
        .iter()
        .filter_map(|image| image.needs)
        .max()
        .map(|needs| needs.max(releases::for_gpu(gpu).unwrap_or(needs)));
    Verdict {
        capability: gpu.to_string(),
        products: PRODUCTS.iter().find(|(number, _)| *number == gpu.number()).map_or("", |(_, names)| names),
        runs,
        lowest_driver: cuda.and_then(releases::driver_branch),
        lowest_driver_cuda: cuda.map(|cuda| cuda.to_string()),
        lacking,
    }
}
