//! Compares an inspection with the JSON of an earlier one.
//!
//! Users commit these files, so every later version must read them: fields are only ever added.

use super::coverage::Runs;
use super::{Inspection, Launch};
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use cudagen_config::toolchain::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[derive(Deserialize)]
pub(crate) struct Baseline {
    version: u32,
    launch: Launch,
    gpus: Vec<Gpu>,
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
struct Gpu {
    capability: String,
    runs: Runs,
    lowest_driver_cuda: Option<String>,
}

#[derive(Deserialize)]
struct Kernel {
    signature: String,
    arch: String,
    registers: Option<f64>,
    shared_bytes: Option<f64>,
    stack_bytes: Option<f64>,
    spill_bytes: Option<f64>,
    occupancy: Option<f64>,
}

/// A regression of a kernel on one architecture, or of the GPUs of one capability.
#[derive(Default, Serialize)]
pub(crate) struct Regression {
    pub signature: Option<String>,
    pub arch: Option<String>,
    pub capability: Option<String>,
    /// The values are as that field of the report has them.
    pub field: &'static str,
    pub before: Value,
    pub after: Value,
}

type Figure = fn(&Kernel) -> Option<f64>;

/// Each signed so that more is worse.
const FIGURES: &[(&str, Figure)] = &[
    ("spill_bytes", |kernel| kernel.spill_bytes),
    ("occupancy", |kernel| kernel.occupancy.map(|share| -(share * 1000.0).round() / 1000.0)),
    ("registers", |kernel| kernel.registers),
    ("stack_bytes", |kernel| kernel.stack_bytes),
    ("shared_bytes", |kernel| kernel.shared_bytes),
];

impl Baseline {
    /// `newest` is the version of the reports that this program writes.
    pub fn read(path: &Path, newest: u32) -> Result<Self> {
        let fix = format!("write one with `cargo cudagen inspect --json > {}`", path.display());
        let file =
            std::fs::File::open(path).map_err(|error| cudagen_base::files::failed("read", path, error).fix(&fix))?;
        let mut reader = std::io::BufReader::new(file);
        // Editors on Windows put a byte-order mark in front.
        if std::io::BufRead::fill_buf(&mut reader).is_ok_and(|start| start.starts_with("\u{feff}".as_bytes())) {
            std::io::BufRead::consume(&mut reader, 3);
        }
        let baseline: Self = serde_json::from_reader(reader).map_err(|error| {
            Error::new(ErrorKind::Input, format!("{} is not a report of `inspect`: {error}", path.display())).fix(fix)
        })?;
        if baseline.version > newest {
            return Err(Error::new(
                ErrorKind::Input,
                format!("{} has version {}, and this cudagen reads up to {newest}", path.display(), baseline.version),
            )
            .fix("update cudagen"));
        }
        Ok(baseline)
    }

    /// New and removed kernels are no regressions, except for a new one that spills.
    pub fn regressions(&self, inspection: &Inspection) -> Result<Vec<Regression>> {
        let mut report = json!(inspection);
        report["version"] = self.version.into();
        let now: Self =
            serde_json::from_value(report).map_err(|error| Error::new(ErrorKind::Input, error.to_string()))?;
        if now.launch != self.launch {
            return Err(Error::new(
                ErrorKind::Input,
                "the baseline was made with another `--gpu`, `--block` or `--shared`",
            )
            .fix("give the same options, or write the baseline again"));
        }
        let mut found = Vec::new();
        for (old, new) in self
            .gpus
            .iter()
            .filter_map(|old| Some((old, now.gpus.iter().find(|new| new.capability == old.capability)?)))
        {
            let driver = |gpu: &Gpu| gpu.lowest_driver_cuda.as_deref().and_then(Version::parse);
            let (field, before, after) = match () {
                _ if new.runs > old.runs => ("runs", json!(old.runs), json!(new.runs)),
                _ if driver(old).is_some() && driver(new) > driver(old) => {
                    ("lowest_driver_cuda", json!(old.lowest_driver_cuda), json!(new.lowest_driver_cuda))
                }
                _ => continue,
            };
            found.push(Regression {
                capability: Some(old.capability.clone()),
                field,
                before,
                after,
                ..Regression::default()
            });
        }
        let measured = |report: &Self| {
            report.worst(|kernel| kernel.registers).keys().map(|(_, arch)| arch.to_string()).collect::<BTreeSet<_>>()
        };
        let old = measured(self);
        let new = measured(&now);
        if old.is_disjoint(&new) && old != new {
            return Err(Error::new(
                ErrorKind::Input,
                "no kernel can be compared, because no architecture has machine code both in the baseline and now",
            )
            .detail(format!("the baseline has [{}], and this has [{}]", join(old, ", "), join(new, ", ")))
            .fix("build both with the same CUDAGEN_ARCH"));
        }
        let number = |figure: f64| if figure.fract() == 0.0 { json!(figure.abs() as u64) } else { json!(figure.abs()) };
        for (field, figure) in FIGURES {
            let before = self.worst(*figure);
            for (key @ (signature, arch), after) in now.worst(*figure) {
                let is_new = || self.kernels.iter().all(|kernel| kernel.signature != signature);
                let before = before
                    .get(&key)
                    .copied()
                    .or_else(|| (*field == "spill_bytes" && after > 0.0 && is_new()).then_some(0.0));
                found.extend(before.filter(|before| after > *before).map(|before| Regression {
                    signature: Some(signature.into()),
                    arch: Some(arch.into()),
                    capability: None,
                    field,
                    before: number(before),
                    after: number(after),
                }));
            }
        }
        Ok(found)
    }

    /// Several sources may each have a kernel of one name.
    fn worst(&self, figure: Figure) -> BTreeMap<(&str, &str), f64> {
        let mut worst = BTreeMap::new();
        for (kernel, figure) in self.kernels.iter().filter_map(|kernel| Some((kernel, figure(kernel)?))) {
            let known = worst.entry((kernel.signature.as_str(), kernel.arch.as_str())).or_insert(figure);
            *known = figure.max(*known);
        }
        worst
    }
}
