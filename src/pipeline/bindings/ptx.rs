//! The Rust of a `ptx` module.

use super::binder::{Binder, Written};
use super::committed::ChosenApi;
use super::constants::Input;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_codegen::emit::ptx;
use cudagen_config::Bindings;
use cudagen_config::plan::Plan;
use cudagen_nvcc::compiled::Compiled;

impl Binder<'_> {
    pub fn write_ptx(&self, bindings: &Bindings, plan: &Plan, compiled: &[Compiled]) -> Result<Written> {
        let ChosenApi { api, draft } = match bindings.constants.is_empty() {
            true => ChosenApi::default(),
            false => self.api(&mut self.constants(bindings, || Input::of_plan(self.nvcc, plan, compiled))?)?,
        };
        let sources = plan.sources.iter().map(|source| ptx::PtxSource {
            name: &source.name,
            path: &source.path,
            ptx: Some(&source.output),
        });
        let text =
            ptx::file(&self.module.name, Some(self.architectures), &Vec::from_iter(sources), &api, self.rust_file);
        files::write(self.rust_file, text)?;
        Ok(Written { draft, ..Written::default() })
    }
}
