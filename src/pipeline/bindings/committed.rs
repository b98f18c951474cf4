//! Decides where a module's API comes from: its committed bindings, or a new run of the generator.

use super::binder::Binder;
use super::libclang_search;
use crate::pipeline::mode::Mode;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_codegen::committed::facts::{Facts, Subject};
use cudagen_codegen::committed::{Build, Committed, Format, REWRITE, Stored};
use cudagen_codegen::emit::constants::Constants;
use cudagen_codegen::{Api, Remarks};
use cudagen_config::arch::Arch;
use cudagen_config::{Module, Product};
use cudagen_nvcc::instances;
use std::path::{Path, PathBuf};

/// Something that an API can be generated from.
pub(super) trait Declarations {
    /// Adds what the API would rest on. This must not need libclang.
    fn add_facts(&self, facts: &mut Facts) -> Result<()>;

    fn generate(&mut self, remarks: &mut Remarks) -> Result<Api>;

    /// The kernels and variables that an architecture has, which is not being built.
    fn members_on(&self, _: Arch) -> Result<Vec<Subject>> {
        Ok(Vec::new())
    }
}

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

/// The API that a module's Rust gets.
#[derive(Default)]
pub(super) struct ChosenApi {
    pub api: Api,
    /// The draft of new committed bindings, if this build is to write one.
    pub draft: Option<PathBuf>,
}

/// Where a module's committed bindings are, if it is meant to have some.
pub(crate) fn path(module: &Module, root: &Path) -> Option<PathBuf> {
    let folder = module.product.bindings()?.folder.as_ref()?;
    Some(root.join(folder).join(format!("{}.rs", module.name)))
}

pub(crate) fn load(module: &Module, root: &Path, messages: &Messages) -> Result<Option<Stored>> {
    let Some(path) = path(module, root) else { return Ok(None) };
    messages.watch(&path);
    let text = files::read_text(&path).map_err(|error| error.of_kind(ErrorKind::StaleBindings).fix(REWRITE))?;
    Stored::parse(&text).map(Some).map_err(|error| error.within(path.display()))
}

/// The error for an obsolete file, in a build that cannot generate bindings in its place.
pub(super) fn obsolete(module: &Module, root: &Path) -> Error {
    let summary = "it has format 1, which can be silently wrong, and this build cannot generate bindings in its place";
    Error::new(ErrorKind::StaleBindings, summary).within(path(module, root).unwrap_or_default().display()).fix(REWRITE)
}

impl Binder<'_> {
    pub(super) fn api(&self, declarations: &mut dyn Declarations) -> Result<ChosenApi> {
        let mut remarks = Remarks::default();
        let outcome = match self.mode {
            Mode::Bindings { .. } => self.draft(declarations, &mut remarks),
            _ => self.committed_or_new(declarations, &mut remarks).map(|api| ChosenApi { api, draft: None }),
        };
        self.nvcc.messages().warn_all(remarks.warnings);
        let chosen = outcome?;
        for omission in &chosen.api.not_bound {
            self.explain(omission);
        }
        Ok(chosen)
    }

    fn explain(&self, text: &dyn std::fmt::Display) {
        self.nvcc.messages().explain(&format!("module `{}`", self.module.name), text);
    }

    fn committed_or_new(&self, declarations: &mut dyn Declarations, remarks: &mut Remarks) -> Result<Api> {
        let committed = match load(self.module, self.nvcc.root(), self.nvcc.messages())? {
            None => return generate(declarations, remarks),
            Some(Stored::Obsolete) => return self.in_place_of_obsolete(declarations, remarks),
            Some(Stored::Usable(committed)) if !self.mode.enforces_checks() => return Ok(committed.api),
            Some(Stored::Usable(committed)) => committed,
        };
        let facts = self.facts(declarations)?;
        let members_on = |name: &str| {
            let supported = Arch::parse(name).filter(|arch| self.nvcc.toolchain.toolkit.supported.contains(arch));
            supported.map_or(Ok(Vec::new()), |arch| declarations.members_on(arch))
        };
        let tables = self.module.product.instances().iter();
        let build = Build {
            architectures: &self.architecture_names(),
            left_out: &Vec::from_iter(tables.filter(|table| instances::is_left_out(table, self.architectures))),
            members_on: &members_on,
        };
        committed.checked(&facts, &build, &mut remarks.warnings)
    }

    /// Not every module needs bindgen, so its absence counts only once generating has failed.
    fn in_place_of_obsolete(&self, declarations: &mut dyn Declarations, remarks: &mut Remarks) -> Result<Api> {
        self.explain(&"its committed bindings have format 1 and are not used; `cargo cudagen bindings` rewrites them");
        generate(declarations, remarks).map_err(|error| match libclang_search::path(self.nvcc.executor) {
            Ok(_) => error,
            Err(_) => obsolete(self.module, self.nvcc.root()).detail(error.in_one_line()),
        })
    }

    fn draft(&self, declarations: &mut dyn Declarations, remarks: &mut Remarks) -> Result<ChosenApi> {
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
        Ok(ChosenApi { api: committed.api, draft: Some(draft) })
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
