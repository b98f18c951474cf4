//! The first phase: a source's text as each architecture sees it.

use super::{Job, eligibility};
use crate::arch::{Arch, gencode};
use crate::base::codec::{Bytes, codec};
use crate::base::error::{Error, Result};
use crate::base::text::join;
use crate::cpp::{canonical, depfile};
use crate::exec;
use crate::nvcc::stage::Stage;
use crate::plan::quoting::for_host_compiler;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// A source, preprocessed for one architecture.
pub(super) struct Unit {
    pub arch: Arch,
    /// The canonical text, which has no line numbers.
    pub text: String,
    /// The real number of each line of the text.
    pub lines: Vec<u8>,
    pub warnings: String,
    pub inputs: Vec<PathBuf>,
}

struct Preprocessed {
    text: String,
    lines: Bytes,
    warnings: String,
}
codec! { struct Preprocessed { text, lines, warnings } }

impl Job<'_> {
    /// One unit for each architecture, lowest first. Returns `None` if the source cannot be compiled in phases.
    pub(super) fn preprocess(&self) -> Result<Option<Vec<Unit>>> {
        if !eligibility::is_eligible(self.nvcc, self.plan, self.source) {
            return Ok(None);
        }
        let all = self.plan.architectures.all();
        let units = self.nvcc.executor.jobs.map(&all, |_| u64::MAX, |arch| self.unit(*arch, &arch_list_options(&all)));
        Ok(Error::gather(units)?.into_iter().collect())
    }

    fn unit(&self, arch: Arch, arch_list: &[String]) -> Result<Option<Unit>> {
        let (nvcc, path) = (self.nvcc, &self.source.path);
        let action = nvcc.action().args(arch_list).args(self.source.flags.arguments());
        let action = action.args(["-E", &gencode(arch, "compute")]).output("-o", "text").arg(path);
        let tracking = exec::Source { path, variant: &arch.to_string(), search_path: &nvcc.search_path };
        let tracked = nvcc.executor.cache.memoize_tracked(&action, &tracking, |reason| {
            nvcc.messages().explain(path, format_args!("{reason} (for {arch})"));
            let outputs = nvcc.run(&action, &Stage::Preprocess.for_arch(path, arch))?;
            // Text that is not UTF-8 could not be handed back to the compiler unchanged.
            let text = String::from_utf8(outputs.bytes("text")?).unwrap_or_default();
            let read = depfile::from_line_markers(&text, nvcc.root()).unwrap_or_default();
            let preprocessed = canonical::of(&text).filter(|_| !read.is_empty()).map(|canonical| Preprocessed {
                text: canonical.text,
                lines: Bytes(canonical.lines),
                warnings: outputs.printed,
            });
            Ok((preprocessed, [read, vec![path.into()]].concat()))
        })?;
        nvcc.report_untracked(path, &tracked);
        let inputs = tracked.watched;
        Ok(tracked.value.map(|Preprocessed { text, lines, warnings }| Unit {
            arch,
            text,
            lines: lines.0,
            warnings,
            inputs,
        }))
    }
}

/// Each architecture is preprocessed alone, but must still see the whole list in `__CUDA_ARCH_LIST__`.
fn arch_list_options(all: &[Arch]) -> Vec<String> {
    if all.len() == 1 {
        return Vec::new();
    }
    let numbers: BTreeSet<_> = all.iter().map(|arch| arch.capability().number() * 10).collect();
    let definition = format!("-D__CUDA_ARCH_LIST__={}", join(numbers, ","));
    vec![for_host_compiler("-U__CUDA_ARCH_LIST__"), for_host_compiler(&definition)]
}
