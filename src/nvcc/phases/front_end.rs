//! Runs cicc on an architecture's text: on all of it, on some of its kernels, or only as far as lowered C.

use super::fingerprint::{self, Fingerprints};
use super::host::Stub;
use super::preprocess::Text;
use super::script::Target;
use super::{Job, merge, slice};
use crate::base::codec::codec;
use crate::base::error::{Error, Result};
use crate::cpp::kernels::{self, Analysis};
use crate::cpp::{canonical, demangle};
use crate::exec::{Key, Outputs, Step};
use crate::nvcc::signatures::Intermediates;
use crate::nvcc::stage::{Kernels, Stage};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

/// Only a whole compilation gives each of these warnings once, with its current line.
pub(super) const LATE_WARNINGS: &str = "the optimiser warns of some of its kernels";

/// The architectures whose text goes through the front end once for all of them.
pub(super) struct Unit<'a> {
    pub job: &'a Job<'a>,
    pub text: Text<'a>,
    /// The first is the one that the front end is told.
    pub targets: Vec<&'a Target>,
}

pub(super) struct FrontEnd {
    pub intermediates: Intermediates,
    /// The name that the compiler gave the source in its internal symbols.
    pub module_id: String,
    pub warnings: String,
    pub milliseconds: u64,
}
codec! { struct FrontEnd { intermediates, module_id, warnings, milliseconds } }

/// A text that the compiler has checked and lowered, but not optimised.
pub(super) struct Checked {
    pub key: Key,
    /// Its PTX is empty.
    pub front_end: FrontEnd,
    pub analysis: Arc<Analysis>,
    pub fingerprints: Fingerprints,
}

/// Some kernels of a checked text, compiled.
pub(super) struct Sliced {
    pub ptx: String,
    pub parts: usize,
}

impl Unit<'_> {
    pub fn name(&self) -> &str {
        &self.targets[0].name
    }

    /// The key of the whole text's [`FrontEnd`].
    pub fn whole_key(&self) -> Key {
        Key::of(&("whole", self.job.front_end_inputs(self.targets[0]), self.text.key()))
    }

    pub fn compile_whole(&self) -> Result<FrontEnd> {
        let step = self.step(Stage::FrontEnd(Kernels::All));
        self.job.memoize(self.whole_key(), &step, || self.run("", self.text.content()?, None, &step))
    }

    pub fn analyse(&self) -> Result<Arc<Analysis>> {
        Ok(Arc::new(kernels::analyse(self.text.content()?, |file| self.job.header_folders.is_system(file))))
    }

    pub fn check(&self, analysis: Arc<Analysis>) -> Result<Checked> {
        let text = self.text.content()?;
        let (preamble, tagged) = slice::tagged(text, &analysis.bodies);
        let key = Key::of(&("checked", self.job.front_end_inputs(self.targets[0]), &tagged));
        let step = self.step(Stage::Check);
        let front_end = self.job.memoize(key, &step, || {
            let mut found = self.run(&preamble, &tagged, Some(self.lowering_option()), &step)?;
            found.intermediates.ptx.clear();
            Ok(FrontEnd { warnings: slice::without_tags(&found.warnings), ..found })
        })?;
        let fingerprints = fingerprint::of(&front_end.intermediates.lowered, &analysis);
        Ok(Checked { key, front_end, analysis, fingerprints })
    }

    /// Compiles these kernels alone, in up to `parts` runs side by side.
    pub fn compile_kernels(&self, checked: &Checked, kernels: &BTreeSet<String>, parts: usize) -> Result<Sliced> {
        self.compile_slices(&checked.analysis, &checked.fingerprints, kernels, parts)
    }

    /// Compiles the kernels that an edit seems to reach, while the front end is still working out which it does.
    ///
    /// The result only goes into the cache, under the key of the sliced text, so a wrong guess is never used.
    pub fn compile_ahead(&self, analysis: &Analysis, earlier: &Fingerprints) {
        let is_tagged = earlier.kernels.values().all(|kernel| kernel.tag.is_some());
        if is_tagged && !earlier.traced.is_empty() && self.is_one_small_part(earlier, &earlier.traced) {
            let _ = self.compile_slices(analysis, earlier, &earlier.traced, 1);
        }
    }

    fn compile_slices(
        &self,
        analysis: &Analysis,
        all: &Fingerprints,
        kernels: &BTreeSet<String>,
        parts: usize,
    ) -> Result<Sliced> {
        let text = self.text.content()?;
        let sets = super::split::divide(all, kernels, parts);
        let names = Vec::from_iter(BTreeSet::from_iter(kernels.iter().map(|symbol| demangle::unqualified(symbol))));
        let numbered = Vec::from_iter(sets.iter().enumerate());
        let compile = |(index, set): &(usize, &BTreeSet<String>)| {
            let (preamble, sliced) = slice::sliced(text, &analysis.bodies, all, set);
            let chosen = match (sets.len(), kernels.len() == all.kernels.len()) {
                (1, _) => Kernels::Only(&names, None),
                (count, false) => Kernels::Only(&names, Some((index + 1, count))),
                (count, true) => Kernels::Part(index + 1, count),
            };
            let key = Key::of(&("sliced", self.job.front_end_inputs(self.targets[0]), &preamble, &sliced));
            let step = self.step(Stage::FrontEnd(chosen));
            self.job.memoize(key, &step, || match self.run(&preamble, &sliced, None, &step)? {
                found if has_late_warnings(&found.warnings) => Err(super::declined(LATE_WARNINGS)),
                found => Ok(found.intermediates.ptx),
            })
        };
        let cost = self.job.expected_time(&self.text);
        let modules = Error::gather(self.job.executor.jobs.map(&numbered, |_| cost, compile))?;
        let ptx = merge::merge(&Vec::from_iter(modules.iter().map(String::as_str).zip(&sets)), &all.local_constants);
        Ok(Sliced { ptx: ptx.map_err(super::declined)?, parts: sets.len() })
    }

    /// Early releases of CUDA 12 cannot stop after lowering, but take little longer if they do not optimise.
    fn lowering_option(&self) -> &'static str {
        let preprocess = &self.targets[0].preprocess;
        let is_early = preprocess.has("-D__CUDACC_VER_MAJOR__=12")
            && (0..6).any(|minor| preprocess.has(&format!("-D__CUDACC_VER_MINOR__={minor}")));
        if is_early { "-O0" } else { "--device-syntax-only" }
    }

    pub fn step(&self, stage: Stage) -> Step {
        stage.for_arch(self.job.source, self.name())
    }

    /// `preamble` goes in front of the text.
    fn run(&self, preamble: &str, text: &str, option: Option<&str>, step: &Step) -> Result<FrontEnd> {
        let job = self.job;
        // nvcc names internal symbols after the path and the first external definition, or else at
        // random. With both fixed, they are the same for every architecture, slice and folder.
        let mut input = format!("void {}() {{}}", job.anchor());
        if !preamble.is_empty() {
            // As a system header, it gets no warnings.
            input += &format!("\n# 1 \"cudagen\" 3\n{preamble}");
        }
        input.push('\n');
        match self.text.summary.lines.0.is_empty() {
            true => input += text,
            false => input += &canonical::numbered(text),
        }
        let tool = job.tool(&self.targets[0].compile);
        let action = (job.action(&tool).args(option))
            .args(["--orig_src_file_name", "unit.cup", "--orig_src_path_name", "unit"])
            .args(["--include_file_name", super::host::FATBIN_FILE, "--gen_module_id_file"])
            .output("--module_id_file_name", "id")
            .output("--gen_c_file_name", "unit.c")
            .output("--stub_file_name", "unit.stub.c")
            .output("--gen_device_file_name", "unit.gpu")
            .input("unit.cpp1.ii", input.into_bytes())
            .output("-o", "unit.ptx");
        let start = Instant::now();
        let outputs = job.run(&action, step)?;
        FrontEnd::read(&outputs, start.elapsed().as_millis() as u64)
    }
}

/// Whether the optimiser warned of something. Unlike the front end's warnings, those have no numbers.
pub(super) fn has_late_warnings(printed: &str) -> bool {
    let mut unquoted = printed.lines().filter(|line| !line.starts_with(' '));
    unquoted.any(|line| {
        ["warning:", "warning :", "Warning:"].iter().any(|word| line.contains(word)) && !line.contains("-D: ")
    })
}

impl FrontEnd {
    pub fn stub(&self) -> Stub {
        Stub { code: self.intermediates.stub.clone(), module_id: self.module_id.clone() }
    }

    fn read(outputs: &Outputs, milliseconds: u64) -> Result<Self> {
        let exact = |name| {
            String::from_utf8(outputs.bytes(name)?)
                .map_err(|_| super::declined("the compiler wrote text that is not UTF-8"))
        };
        // The stub's line markers name the scratch folder, which differs in every run.
        let stub = renumbered(&exact("unit.stub.c")?.replace(&outputs.scratch.argument(""), ""));
        let intermediates = Intermediates { lowered: outputs.text("unit.gpu")?, stub, ptx: exact("unit.ptx")? };
        Ok(Self { intermediates, module_id: outputs.text("id")?, warnings: outputs.printed.clone(), milliseconds })
    }
}

/// Numbers a stub's temporaries (`__T7`) by their first use. The compiler's count includes those of the kernels.
fn renumbered(stub: &str) -> String {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let (mut result, mut copied, mut numbers) = (String::with_capacity(stub.len()), 0, HashMap::new());
    for (at, _) in stub.match_indices("__T").filter(|(at, _)| !stub[..*at].ends_with(is_word)) {
        let digits = stub[at + 3..].split(|character| !is_word(character)).next().unwrap_or_default();
        if digits.parse::<u64>().is_ok() {
            let next = numbers.len();
            result += &format!("{}{}", &stub[copied..at + 3], numbers.entry(digits).or_insert(next));
            copied = at + 3 + digits.len();
        }
    }
    result + &stub[copied..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn temporaries_are_numbered_by_first_use() {
        assert_eq!(
            super::renumbered("f(__T9, __T4, __T9, x__T4, __T4x, __Tag)"),
            "f(__T0, __T1, __T0, x__T4, __T4x, __Tag)"
        );
    }
}
