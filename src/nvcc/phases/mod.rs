//! Compiles device code in nvcc's own phases, and caches each phase for each architecture.
//!
//! Any step may give up, with `None` or an error. Plain nvcc then does the work, and has the last
//! word on whether the source is wrong.

mod edits;
mod eligibility;
mod image;
pub(crate) mod object;
mod preprocess;
mod slice;

use super::compile::Compiled;
use super::signatures::{self, View};
use super::stage::Kernels;
use super::{Nvcc, optix, usage};
use crate::base::codec::{Bytes, codec};
use crate::base::error::Result;
use crate::cpp::canonical;
use crate::exec::{Key, Tool};
use crate::interface::{Images, Interface};
use crate::plan::{Format, Plan, Signatures, Source};
use preprocess::Unit;
use slice::Contents;

/// One source on its way through the phases.
struct Job<'a> {
    nvcc: &'a Nvcc<'a>,
    plan: &'a Plan,
    source: &'a Source,
}

/// All that the phases depend on apart from the source's text. Each field goes into some phase's action.
#[derive(Hash)]
struct PhaseInputs<'a> {
    tool: &'a Tool,
    path: &'a str,
    flags: Vec<&'a str>,
    gencode: &'a [String],
    format: Format,
    signatures: Signatures,
}

/// A whole source, compiled. It is cached as one value, so that an unchanged source looks up no single phase.
struct Whole {
    image: Bytes,
    /// The warnings for each unit, with the line numbers of its canonical text.
    warnings: Vec<String>,
    interface: Interface,
    /// The kernels and constants, unless they must all stay in one image.
    contents: Option<Contents>,
}
codec! { struct Whole { image, warnings, interface, contents } }

/// Returns `None` where the source has to go to plain nvcc.
pub(super) fn build(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Result<Option<Compiled<Vec<u8>>>> {
    let job = Job { nvcc, plan, source };
    let Some(units) = job.preprocess()? else { return Ok(None) };
    if plan.recipe.format == Format::Ptx && units.iter().any(|unit| optix::is_called_in(&unit.text)) {
        nvcc.messages().explain(&source.path, "plain nvcc compiles it, because it calls OptiX");
        return Ok(None);
    }
    let mut compiled = job.compile(&units)?;
    for unit in units {
        compiled.warnings += &unit.warnings;
        compiled.inputs.extend(unit.inputs);
    }
    Ok(Some(compiled))
}

/// Guesses the milliseconds for a source that was never compiled. The preprocessing that this takes is cached.
pub(super) fn guess_time(nvcc: &Nvcc, plan: &Plan, source: &Source) -> Option<u64> {
    let units = Job { nvcc, plan, source }.preprocess().ok()??;
    Some(time_for_text(&units.first()?.text))
}

/// Goes by the amount of the project's own code, with its macros expanded. The toolkit's paths are absolute.
fn time_for_text(canonical: &str) -> u64 {
    let own = canonical.split("\n# 1 \"").filter(|part| !part.starts_with('/'));
    1000 + own.map(|part| part.len() as u64).sum::<u64>() / 8
}

/// Joins each unit's warnings, with the line numbers of the user's own files.
fn in_real_lines(warnings: &[String], units: &[Unit]) -> String {
    warnings.iter().zip(units).map(|(text, unit)| canonical::with_real_lines(text, &unit.lines) + "\n\n").collect()
}

impl Job<'_> {
    fn phase_inputs(&self) -> PhaseInputs<'_> {
        PhaseInputs {
            tool: &self.nvcc.tool,
            path: &self.source.path,
            flags: self.source.flags.arguments().collect(),
            gencode: &self.plan.gencode,
            format: self.plan.recipe.format,
            signatures: self.plan.recipe.signatures,
        }
    }

    /// Takes the whole source from the cache, or compiles only the edited kernels, or else compiles all of it.
    fn compile(&self, units: &[Unit]) -> Result<Compiled<Vec<u8>>> {
        let (cache, is_incremental) = (&self.nvcc.executor.cache, self.plan.recipe.strategy.incremental);
        let key = Key::of(&(self.phase_inputs(), Vec::from_iter(units.iter().map(|unit| &unit.text))));
        let whole = match cache.get::<Whole>(key) {
            Some(whole) => whole,
            None => {
                if is_incremental && let Some(patched) = self.compile_edits(units, key) {
                    return Ok(patched);
                }
                let whole = self.compile_whole(units)?;
                cache.put(key, &whole);
                whole
            }
        };
        if is_incremental {
            self.make_base(key, &whole, units);
        }
        Ok(Compiled {
            warnings: in_real_lines(&whole.warnings, units),
            usage: usage::parse(&whole.warnings.join("\n"), false),
            images: Images::new(whole.image.0),
            interface: whole.interface,
            inputs: Vec::new(),
        })
    }

    fn compile_whole(&self, units: &[Unit]) -> Result<Whole> {
        let texts: Vec<_> = units.iter().map(|unit| (unit.arch, unit.text.as_str())).collect();
        let (image, compiled) = self.image(&texts, Kernels::All, &|ptx| Some(ptx.to_owned()))?;
        let interface = match self.plan.recipe.signatures {
            Signatures::Kernels => {
                let views = units.iter().zip(&compiled).map(|(unit, compiled)| View {
                    arch: unit.arch,
                    preprocessed: &unit.text,
                    intermediates: &compiled.intermediates,
                });
                signatures::device::describe(self.nvcc, self.source, &Vec::from_iter(views))?
            }
            Signatures::None | Signatures::HostFunctions => Interface::default(),
        };
        let contents = Contents::of(compiled.iter().map(|compiled| &compiled.intermediates));
        let warnings = compiled.into_iter().map(|compiled| compiled.warnings).collect();
        Ok(Whole { image: Bytes(image), warnings, interface, contents })
    }
}
