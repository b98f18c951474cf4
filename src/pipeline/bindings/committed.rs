//! Decides where a module's API comes from: its committed bindings, or a new run of the generator.

use super::Binder;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::messages::Messages;
use crate::codegen::Api;
use crate::codegen::committed::facts::Facts;
use crate::codegen::committed::{Committed, REWRITE};
use crate::config::{Module, Product};
use crate::pipeline::Mode;
use std::path::{Path, PathBuf};

/// Something that an API can be generated from.
pub(super) trait Declarations {
    /// Adds what the API would rest on. This must not need libclang.
    fn add_facts(&self, facts: &mut Facts) -> Result<()>;

    fn generate(&mut self, warnings: &mut Vec<String>) -> Result<Api>;
}

/// Where a module's committed bindings are, if it is meant to have some.
pub(crate) fn path(module: &Module, root: &Path) -> Option<PathBuf> {
    let folder = module.product.bindings()?.folder.as_ref()?;
    Some(root.join(folder).join(format!("{}.rs", module.name)))
}

pub(crate) fn load(module: &Module, root: &Path, messages: &Messages) -> Result<Option<Committed>> {
    let Some(path) = path(module, root) else { return Ok(None) };
    messages.watch(&path);
    let text = files::read_text(&path).map_err(|error| error.of_kind(ErrorKind::StaleBindings).fix(REWRITE))?;
    Committed::parse(&text).map(Some).map_err(|error| error.within(path.display()))
}

impl Binder<'_> {
    /// The module's API, and the draft of new committed bindings if this build is to write one.
    pub(super) fn api(&self, declarations: &mut dyn Declarations) -> Result<(Api, Option<PathBuf>)> {
        let mut warnings = Vec::new();
        let outcome = match self.mode {
            Mode::Bindings { .. } => self.draft(declarations, &mut warnings).map(|(api, draft)| (api, Some(draft))),
            _ => self.committed_or_new(declarations, &mut warnings).map(|api| (api, None)),
        };
        self.nvcc.messages().warn_all(warnings);
        outcome
    }

    fn committed_or_new(&self, declarations: &mut dyn Declarations, warnings: &mut Vec<String>) -> Result<Api> {
        match load(self.module, self.nvcc.root(), self.nvcc.messages())? {
            None => declarations.generate(warnings),
            Some(committed) if !self.mode.enforces_checks() => Ok(committed.api),
            Some(committed) => committed.checked(&self.facts(declarations)?, &self.architecture_names(), warnings),
        }
    }

    fn draft(&self, declarations: &mut dyn Declarations, warnings: &mut Vec<String>) -> Result<(Api, PathBuf)> {
        if !cfg!(feature = "bindgen") {
            return Err(Error::new(ErrorKind::Bindings, "writing bindings needs cudagen's `bindgen` feature").fix(
                "run `cargo cudagen bindings --features bindgen`; the package needs the feature `bindgen = [\"cudagen/bindgen\"]`",
            ));
        }
        // Generating may change the declarations, so the facts are taken first.
        let facts = self.facts(declarations)?;
        // Host code is the same for all architectures, and its file must not depend on the machine that wrote it.
        let is_device_code = matches!(self.module.product, Product::Fatbin { .. });
        let architectures = if is_device_code { self.architecture_names() } else { Vec::new() };
        let committed = Committed { architectures, facts, api: declarations.generate(warnings)? };
        let draft = self.nvcc.executor.places.work.join(format!(".{}.committed", self.module.name));
        files::write(&draft, committed.text())?;
        Ok((committed.api, draft))
    }

    fn facts(&self, declarations: &dyn Declarations) -> Result<Facts> {
        let mut facts = Facts::of_settings(&self.module.product);
        declarations.add_facts(&mut facts)?;
        Ok(facts)
    }

    fn architecture_names(&self) -> Vec<String> {
        self.architectures.all().iter().map(ToString::to_string).collect()
    }
}
