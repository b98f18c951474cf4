//! The first stage: a source's text as each architecture sees it.

use super::{Job, exact_text};
use crate::arch::{Arch, gencode};
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::text::join;
use crate::cpp::canonical;
use crate::cpp::depfile;
use crate::exec::store::Key;
use crate::plan::quoting::for_host_compiler;
use std::collections::BTreeSet;
use std::path::PathBuf;

pub(super) struct Unit {
    pub arch: Arch,
    /// Canonical, with the hash of it and the real number of each line.
    pub text: String,
    pub key: Key,
    pub lines: Vec<u8>,
    pub warnings: String,
    pub watched: Vec<PathBuf>,
}

impl Job<'_> {
    /// One unit for each architecture, lowest first. `None` where some text cannot be made canonical.
    pub(super) fn preprocess(&self) -> Result<Option<Vec<Unit>>> {
        let all = self.plan.architectures.all();
        let numbers: BTreeSet<_> = all.iter().map(|arch| arch.capability().number() * 10).collect();
        // Each architecture runs alone, but must still see the whole list.
        let list = ["-U__CUDA_ARCH_LIST__".to_owned(), format!("-D__CUDA_ARCH_LIST__={}", join(numbers, ","))];
        let list = if all.len() > 1 { list.map(|option| for_host_compiler(&option)).to_vec() } else { Vec::new() };
        let units = self.nvcc.session.jobs.map(&all, |_| u64::MAX, |arch| self.unit(*arch, &list));
        Ok(Error::gather(units)?.into_iter().collect())
    }

    fn unit(&self, arch: Arch, list: &[String]) -> Result<Option<Unit>> {
        let (nvcc, path) = (self.nvcc, &self.source.path);
        let key = self.key("preprocess").with(arch.to_string()).with_all(list);
        let tracked = nvcc.remember(path, &format!(" (for {arch})"), key, || {
            let scratch = nvcc.scratch()?;
            let mut command = nvcc.command(&scratch);
            command.args(list).args(&self.source.flags).args([
                "-E",
                &gencode(arch, "compute"),
                "-o",
                &scratch.argument("text"),
                path,
            ]);
            let warnings = nvcc.step(path, &format!("preprocess for {arch}"), &mut command)?;
            let text = exact_text(&scratch.path("text"))?.unwrap_or_default();
            let read = depfile::from_line_markers(&text, &nvcc.session.root).unwrap_or_default();
            let canonical =
                canonical::of(&text).filter(|_| !read.is_empty()).map(|found| (found.text.into_bytes(), found.lines));
            let (text, lines) = canonical.unwrap_or_default();
            Ok(([text, lines, warnings.into_bytes()], [read, vec![path.into()]].concat()))
        })?;
        let [text, lines, warnings] = tracked.parts;
        let key = Key::new("text").with(&text);
        Ok((!text.is_empty()).then(|| Unit {
            arch,
            key,
            text: files::text(text),
            lines,
            warnings: files::text(warnings),
            watched: tracked.watched,
        }))
    }
}
