//! Families and products by name, and which toolkits knew a capability.
//!
//! These tables only give names and hints. What can be built is always asked of nvcc.

use super::{Arch, Capability, Features};

const NAMES: &[(&str, &[u32])] = &[
    ("maxwell", &[50, 52]),
    ("maxwell+tegra", &[53]),
    ("pascal", &[60, 61]),
    ("volta", &[70]),
    ("volta+tegra xavier", &[72]),
    ("turing", &[75]),
    ("ampere", &[80, 86]),
    ("ampere+tegra orin", &[87]),
    ("ada lovelace", &[89]),
    ("hopper", &[90]),
    ("blackwell", &[100, 103, 120, 121]),
    ("blackwell+tegra thor", &[101, 110]),
    ("rubin", &[107]),
    ("m40 m60", &[52]),
    ("p100", &[60]),
    ("p4 p40", &[61]),
    ("v100 titanv", &[70]),
    ("t4 titanrtx", &[75]),
    ("a100 a30 a800", &[80]),
    ("a2 a10 a10g a16 a40 rtxa2000 rtxa4000 rtxa5000 rtxa6000", &[86]),
    // The RTX 2050 has a chip of the series after its own.
    ("rtx2050", &[86]),
    ("l4 l20 l40 l40s rtx4000ada rtx5000ada rtx6000ada", &[89]),
    ("h20 h100 h200 h800 gh200", &[90]),
    ("b100 b200 gb200", &[100]),
    ("b300 gb300", &[103]),
    ("rtxpro4000 rtxpro5000 rtxpro6000", &[120]),
    ("gb10", &[121]),
];

const GEFORCE_SERIES: &[(&str, u32)] =
    &[("gtx9", 52), ("gtx10", 61), ("gtx16", 75), ("rtx20", 75), ("rtx30", 86), ("rtx40", 89), ("rtx50", 120)];

pub(super) fn known() -> impl Iterator<Item = &'static str> {
    NAMES.iter().flat_map(|(names, _)| names.split(' '))
}

/// The capabilities behind a lower-case family or product name.
pub(super) fn lookup(name: &str) -> Option<Vec<Capability>> {
    let name = name.replace(['-', '_'], "");
    let listed = NAMES.iter().find(|(names, _)| names.split(' ').any(|known| known == name));
    let numbers = match listed {
        Some((_, numbers)) => numbers.to_vec(),
        None => vec![geforce(&name)?],
    };
    Some(numbers.into_iter().map(Capability::from_number).collect())
}

pub fn family(capability: Capability) -> Option<&'static str> {
    Some(match capability.number() {
        50..=53 => "Maxwell",
        60..=62 => "Pascal",
        70 | 72 => "Volta",
        75 => "Turing",
        80..=88 => "Ampere",
        89 => "Ada",
        90 => "Hopper",
        100..=103 | 110 | 120 | 121 => "Blackwell",
        107 => "Rubin",
        _ => return None,
    })
}

fn geforce(name: &str) -> Option<u32> {
    let model = name.trim_end_matches("super").trim_end_matches("ti");
    GEFORCE_SERIES.iter().find_map(|(series, number)| {
        // `rtx4000` and `rtx5000` are workstation cards of other generations.
        matches!(model.strip_prefix(series)?, "50" | "60" | "70" | "80" | "90").then_some(*number)
    })
}

/// Which toolkit to use for an architecture that the one at hand lacks.
pub fn toolkit_hint(arch: Arch) -> Option<&'static str> {
    Some(match (arch.capability.number(), arch.features) {
        (35 | 37, Features::Plain) => "CUDA 11.8 is the last toolkit that supports it",
        (50 | 52 | 53 | 60 | 61 | 62 | 70 | 72, Features::Plain) => "CUDA 12.9 is the last toolkit that supports it",
        (101, _) => "only CUDA 12.8 and 12.9 have it; later toolkits call it 110",
        (89 | 90, Features::Plain) => "it needs CUDA 11.8 or later",
        (90, Features::Specific) => "it needs CUDA 12.0 or later",
        (100 | 120, Features::Family) | (103 | 121, _) => "it needs CUDA 12.9 or later",
        (100 | 120, _) => "it needs CUDA 12.8 or later",
        (88, Features::Plain) | (110, _) => "it needs CUDA 13.0 or later",
        (107, _) => "it needs CUDA 13.4 or later",
        _ => return None,
    })
}
