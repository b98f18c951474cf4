//! Asks the compiler for the headers of the sources that a build tool has no list for.
//!
//! Visual Studio and NMake keep none that is read here. Ninja keeps an empty one where MSVC speaks another language than
//! CMake expected. Such a tool may miss a change to a header, so that change has the project built from nothing.

use super::Project;
use super::sources::CompiledSource;
use cudagen_base::error::{Error, Result};
use cudagen_base::files;
use cudagen_config::plan::quoting::{for_host_compiler, for_preprocessor};
use cudagen_config::sources::Language;
use std::collections::BTreeSet;

impl Project<'_> {
    /// Fills in what each source read. Returns false if the compiler could not tell that of some.
    pub(crate) fn ask_for_headers(&self, sources: &mut [&mut CompiledSource]) -> Result<bool> {
        let ask = |source: &&mut CompiledSource| {
            self.nvcc.list_includes(&source.path.to_string_lossy(), &self.arguments_for(source))
        };
        let answers = Error::gather(self.nvcc.executor.jobs.map(sources, |_| 0, ask))?;
        for (source, answer) in sources.iter_mut().zip(&answers) {
            let read = answer.iter().flatten().map(|file| files::tidy(&self.nvcc.root().join(file)));
            source.read = BTreeSet::from_iter(read.filter(|file| *file != source.path));
        }
        Ok(answers.iter().all(Option::is_some))
    }

    fn arguments_for(&self, source: &CompiledSource) -> Vec<String> {
        let folders = source.include.iter().map(|folder| format!("-I{}", folder.display()));
        let mut arguments = for_preprocessor(folders.chain(source.macros.clone()).collect());
        arguments.extend(source.host_flags.iter().map(|flag| for_host_compiler(flag)));
        arguments.extend(source.pre_include.iter().flat_map(|file| ["--pre-include".to_owned(), file.clone()]));
        arguments.extend(source.standard_for_nvcc());
        if source.language() == Language::Cuda {
            arguments.extend(["-x", "cu"].map(str::to_owned).into_iter().chain(self.architectures.gencode()));
        }
        arguments
    }
}
