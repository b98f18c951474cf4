//! The Rust of a `ptx` module.

use super::committed::Declarations;
use super::constants::Input;
use super::{Binder, Written};
use crate::base::error::Result;
use crate::base::files;
use crate::codegen::committed::facts::Facts;
use crate::codegen::emit::constants::Constants;
use crate::codegen::emit::{constant_name, ptx};
use crate::codegen::{Api, Remarks};
use crate::config::Bindings;
use crate::plan::Plan;

/// The API of a module that binds nothing else.
impl Declarations for Constants {
    fn add_facts(&self, facts: &mut Facts) -> Result<()> {
        Self::add_facts(self, facts);
        Ok(())
    }

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api> {
        Ok(Api { constants: self.write("", "", remarks), ..Api::default() })
    }
}

impl Binder<'_> {
    pub fn write_ptx(&self, bindings: &Bindings, plan: &Plan) -> Result<Written> {
        let (mut api, mut draft) = (Api::default(), None);
        if !bindings.constants.is_empty() {
            let taken = plan.sources.iter().map(|source| constant_name(&source.name)).collect();
            (api, draft) = self.api(&mut Constants { taken, ..self.constants(bindings, || Input::of_plan(plan))? })?;
        }
        let sources = plan.sources.iter().map(|source| ptx::Source {
            name: &source.name,
            path: &source.path,
            ptx: Some(&source.output),
        });
        let text =
            ptx::file(&self.module.name, Some(self.architectures), &Vec::from_iter(sources), &api, self.rust_file);
        files::write(self.rust_file, text)?;
        Ok(Written { draft })
    }
}
