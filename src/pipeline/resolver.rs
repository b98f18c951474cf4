//! Resolves a module's wishes against the machine: which toolkit, and which architectures.

use super::Mode;
use cudagen_base::environment::Environment;
use cudagen_base::error::Result;
use cudagen_base::messages::Messages;
use cudagen_config::arch::{Architectures, Dialect, Request};
use cudagen_config::toolchain::{Cuda, HostCompiler, Toolchain, Wanted};
use cudagen_config::{Common, DeviceLinking, Module, Product};
use std::path::PathBuf;

/// What the command line says, which beats every other setting.
#[derive(Clone, Default)]
pub(crate) struct Overrides {
    pub toolkit: Option<PathBuf>,
    pub arch: Option<Request>,
    pub jobs: Option<usize>,
}

/// What a front knows before any toolkit has been found.
#[derive(Clone)]
pub(crate) struct Resolver<'a> {
    pub env: &'a Environment,
    pub messages: &'a Messages,
    pub overrides: Overrides,
    /// The folder where the user's relative paths start.
    pub root: PathBuf,
    pub mode: Mode,
}

/// Whether any of the selected architectures meets a module's `requires`.
pub(crate) enum Qualified {
    For(Architectures),
    LeftOut { reason: String },
}

impl<'a> Resolver<'a> {
    /// A resolver for an ordinary build in the current folder.
    pub fn new(env: &'a Environment, messages: &'a Messages, overrides: Overrides) -> Self {
        Self { env, messages, overrides, root: env.current_dir().to_owned(), mode: Mode::Build }
    }

    /// Finds one toolkit that suits all these modules.
    pub fn toolchain(&self, modules: &[&Common]) -> Result<Toolchain> {
        Toolchain::detect(self.env, &self.wanted(modules)?, self.messages)
    }

    pub fn wanted(&self, modules: &[&Common]) -> Result<Wanted> {
        let mut wanted = Wanted { flag: self.overrides.toolkit.clone(), ..Wanted::default() };
        for module in modules {
            wanted.project = wanted.project.or(module.toolkit.clone());
            wanted.versions.extend(module.version_requirement()?.filter(|new| !wanted.versions.contains(new)));
        }
        Ok(wanted)
    }

    /// The architectures that are selected for a module, before its `requires` narrows them.
    pub fn architectures(&self, toolchain: &Toolchain, module: &Common) -> Result<Architectures> {
        let mut request = Request::choose(self.env, self.overrides.arch.as_ref(), module.arch.as_deref())?;
        // Packs are for other people's GPUs.
        if self.mode == Mode::Prebuild && request.is_auto() {
            request = Request::parse("portable", Dialect::Cudagen, "the default for packs")?;
        }
        let selected = Architectures::select(&request, &toolchain.available())?.built_with(toolchain.toolkit.version());
        self.messages.note(format!("building for {selected}, chosen by {}", selected.origin()));
        self.messages.warn_all(&selected.warnings);
        self.messages.warn_all(toolchain.unserved_gpus(&selected));
        Ok(selected)
    }

    /// The architectures that committed bindings are to cover, if this build writes them.
    fn architectures_for_bindings(&self, toolchain: &Toolchain) -> Result<Option<Architectures>> {
        let Mode::Bindings { architectures } = &self.mode else { return Ok(None) };
        Architectures::select(&Request::parse(architectures, Dialect::Cudagen, "--arch")?, &toolchain.available())
            .map(Some)
    }

    /// What `module` would be built with, given a toolkit that also suits `others`.
    pub fn detect(&self, module: &Common, others: &[&Common]) -> Result<Cuda> {
        let toolchain = self.toolchain(&[&[module], others].concat())?;
        // A script that chooses by the architectures must see those that its kernels will be built for.
        let architectures = match self.architectures_for_bindings(&toolchain)? {
            Some(covered) => covered,
            None => self.architectures(&toolchain, module)?,
        };
        module.flags.refuse_reserved()?;
        let host_compiler = HostCompiler::detect(self.env, &toolchain.target, &toolchain.toolkit, &module.flags)?;
        Ok(Cuda { toolchain, host_compiler, architectures })
    }

    /// The architectures that a module is built for, or why it is left out.
    pub fn qualify(&self, toolchain: &Toolchain, module: &Module) -> Result<Qualified> {
        let usual = || satisfying(&module.common, self.architectures(toolchain, &module.common)?, toolchain);
        let Some(covered) = self.architectures_for_bindings(toolchain)? else { return usual() };
        // Committed bindings need only signatures. PTX has those of kernels, and host code's are the same everywhere.
        Ok(match (&module.product, satisfying(&module.common, covered, toolchain)?) {
            (Product::Fatbin { linking: DeviceLinking::None, .. }, Qualified::For(covered)) => {
                Qualified::For(covered.as_ptx())
            }
            (Product::Fatbin { .. }, covered) => covered,
            (Product::Ptx { .. } | Product::Static { .. } | Product::Cmake { .. }, covered) => match usual()? {
                Qualified::LeftOut { .. } => covered,
                usual => usual,
            },
        })
    }
}

/// Those of the selected architectures that satisfy a module's `requires`.
fn satisfying(module: &Common, selected: Architectures, toolchain: &Toolchain) -> Result<Qualified> {
    let Some(requirement) = module.requirement()? else { return Ok(Qualified::For(selected)) };
    Ok(match selected.satisfying(&requirement, &toolchain.available())? {
        Some(architectures) => Qualified::For(architectures),
        None => Qualified::LeftOut { reason: requirement.unmet_by(&selected) },
    })
}
