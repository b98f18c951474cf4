//! Stands in for `compile.rs` where `CUDAGEN_PACKS_ONLY` has left out the layers that compile.

use super::Script;
use super::modules::{Job, State};
use crate::base::error::Result;
use crate::config::Module;
use crate::pack;
use std::path::Path;

impl Script<'_> {
    pub(super) fn finish_open(&self, jobs: &mut [Job], _: &Path) -> Result<()> {
        for Job { module, state, .. } in jobs {
            if let State::Open(refusal) = state {
                let without_packs = || pack::failure(format!("module `{}` takes no prebuilt packs", module.name));
                return Err(refusal
                    .take()
                    .unwrap_or_else(without_packs)
                    .also("unset CUDAGEN_PACKS_ONLY to build it from source"));
            }
        }
        Ok(())
    }

    pub(super) fn declarations_alone(&self, _: &Module) -> Result<Option<String>> {
        Ok(None)
    }
}
