//! Preprocesses a source apart from its compilation, for questions whose answers the compilation needs or does not give.

use super::Nvcc;
use super::stage::Stage;
use cudagen_base::codec::Codec;
use cudagen_base::error::Result;
use cudagen_config::arch::{Arch, gencode};
use cudagen_config::flags::{Flags, Opt};
use cudagen_cpp::depfile;
use cudagen_exec::{Action, spelling};
use std::hash::Hash;
use std::path::PathBuf;

const MAIN: &str = "cudagen-survey.cu";

/// A source or a header, as one architecture sees it.
#[derive(Clone, Copy)]
pub(crate) struct Survey<'a> {
    pub nvcc: &'a Nvcc<'a>,
    pub path: &'a str,
    pub flags: &'a Flags,
    pub arch: Arch,
}

impl Survey<'_> {
    /// Preprocesses any file as CUDA. The caller adds the input.
    pub fn action(&self) -> Action<'_> {
        let action = self.nvcc.action_for_one_architecture().args(self.flags.without(Opt::Language));
        action.args(["-x", "cu", "-E", "-w", &gencode(self.arch, "compute")]).output("-o", "text")
    }

    pub fn run(&self, action: &Action) -> Result<String> {
        self.nvcc.run(action, &Stage::Survey.for_arch(self.path, &self.arch.to_string()))?.text("text")
    }

    /// What `read` makes of the preprocessed text, which is cached under `purpose` while the files stay the same.
    pub fn read<T: Codec>(
        &self,
        options: &[&str],
        purpose: &impl Hash,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        self.read_action(&self.action().args(options.iter().copied()).arg(self.path), purpose, read)
    }

    /// As [`Self::read`], with `prelude` in front of the source.
    pub fn read_after<T: Codec>(
        &self,
        prelude: &str,
        options: &[&str],
        purpose: &impl Hash,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let main = format!("{prelude}#include \"{}\"\n", self.nvcc.root().join(self.path).display());
        let main = spelling::of_includes(&main).into_bytes();
        self.read_action(&self.action().args(options.iter().copied()).input(MAIN, main), purpose, read)
    }

    fn read_action<T: Codec>(
        &self,
        action: &Action,
        purpose: &impl Hash,
        read: impl FnOnce(&str) -> Result<T>,
    ) -> Result<T> {
        let nvcc = self.nvcc;
        let tracking =
            cudagen_exec::TrackedSource { path: self.path, variant: "a survey", search_path: &nvcc.search_path };
        let tracked = nvcc.executor.cache.memoize_tracked(&(action, purpose), &tracking, |_| {
            let text = self.run(action)?;
            let files = match depfile::from_line_markers(&text, nvcc.root()) {
                Some(files) => files,
                None => {
                    let listing = action.clone().arg("-M");
                    depfile::parse(&self.run(&listing)?)
                }
            };
            let files = files.into_iter().filter(|path| !path.ends_with(MAIN));
            let text = nvcc.normalised(text);
            Ok((read(&text)?, Vec::from_iter(files.chain([PathBuf::from(self.path)]))))
        })?;
        nvcc.executor.watch(&tracked.watched);
        Ok(tracked.value)
    }
}
