//! Decides where a module's API comes from: its committed bindings, or a new run of the generator.

use super::{Binder, libclang_search};
use crate::arch::Arch;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::messages::Messages;
use crate::codegen::committed::facts::Facts;
use crate::codegen::committed::{Build, Committed, Format, REWRITE};
use crate::codegen::{Api, Remarks};
use crate::config::{Module, Product};
use crate::nvcc::instances;
use crate::pipeline::Mode;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Something that an API can be generated from.
pub(super) trait Declarations {
    /// Adds what the API would rest on. This must not need libclang.
    fn add_facts(&self, facts: &mut Facts) -> Result<()>;

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api>;

    /// The subjects of the facts about kernels and variables that an architecture has, which is not being built.
    fn subjects_on(&self, _: Arch) -> Result<BTreeSet<String>> {
        Ok(BTreeSet::new())
    }

    /// The names that the first release would have bound wrongly, in ways that its facts do not show.
    fn audit(&mut self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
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
        let mut remarks = Remarks::default();
        let outcome = match self.mode {
            Mode::Bindings { .. } => self.draft(declarations, &mut remarks).map(|(api, draft)| (api, Some(draft))),
            _ => self.committed_or_new(declarations, &mut remarks).map(|api| (api, None)),
        };
        self.nvcc.messages().warn_all(remarks.warnings);
        for omission in outcome.iter().flat_map(|(api, _)| &api.not_bound) {
            self.nvcc.messages().explain(&format!("module `{}`", self.module.name), omission);
        }
        outcome
    }

    fn committed_or_new(&self, declarations: &mut dyn Declarations, remarks: &mut Remarks) -> Result<Api> {
        let committed = match load(self.module, self.nvcc.root(), self.nvcc.messages())? {
            None => return generate(declarations, remarks),
            Some(committed) if !self.mode.enforces_checks() => return Ok(committed.api),
            Some(committed) => committed,
        };
        let facts = self.facts(declarations)?;
        // Committed bindings must work without libclang, so the audit is made only where it can be.
        let can_audit = committed.format == Format::First
            && !matches!(self.module.product, Product::Fatbin { .. })
            && libclang_search::path(self.nvcc.executor).is_ok();
        let corrected = if can_audit { declarations.audit().unwrap_or_default() } else { Vec::new() };
        let subjects_on = |name: &str| {
            let supported = Arch::parse(name).filter(|arch| self.nvcc.toolchain.toolkit.supported.contains(arch));
            supported.map_or(Ok(BTreeSet::new()), |arch| declarations.subjects_on(arch))
        };
        let tables = self.module.product.instances().iter();
        let build = Build {
            architectures: &self.architecture_names(),
            corrected: &corrected,
            left_out: &Vec::from_iter(tables.filter(|table| instances::is_left_out(table, self.architectures))),
            subjects_on: &subjects_on,
        };
        committed.checked(facts, &build, &mut remarks.warnings)
    }

    fn draft(&self, declarations: &mut dyn Declarations, remarks: &mut Remarks) -> Result<(Api, PathBuf)> {
        if !cfg!(feature = "bindgen") {
            return Err(Error::new(ErrorKind::Bindings, "writing bindings needs cudagen's `bindgen` feature").fix_by_command(
                "run `cargo cudagen bindings --features bindgen`; the package needs the feature `bindgen = [\"cudagen/bindgen\"]`",
            ));
        }
        // Generating may change the declarations, so the facts are taken first.
        let facts = self.facts(declarations)?;
        // Host code is the same for all architectures, and its file must not depend on the machine that wrote it.
        let is_device_code = matches!(self.module.product, Product::Fatbin { .. });
        let architectures = if is_device_code { self.architecture_names() } else { Vec::new() };
        let committed =
            Committed { architectures, facts, api: generate(declarations, remarks)?, format: Format::Current };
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

fn generate(declarations: &mut dyn Declarations, remarks: &mut Remarks) -> Result<Api> {
    let api = declarations.generate(remarks)?;
    let mut not_bound = std::mem::take(&mut remarks.not_bound);
    not_bound.sort();
    not_bound.dedup_by(|later, earlier| later.name == earlier.name);
    Ok(Api { not_bound, ..api })
}
