//! Makes the targets of a generated project from the modules of a package.

use super::targets::{Target, Type};
use super::uses::{Crates, Member};
use crate::pipeline::{Pipeline, Resolver};
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_config::arch::{Architectures, Available, Dialect, Request, Requirement};
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::manifest::{self, Manifest};
use cudagen_config::plan::Destination;
use cudagen_config::sources::{self, Language};
use cudagen_config::{DeviceLinking, Kind, Settings};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What the command line and the toolkit decide for all targets.
pub(super) struct Choices<'a> {
    /// Its root is the package's folder.
    pub resolver: Resolver<'a>,
    pub available: &'a Available<'a>,
    /// The project's architectures.
    pub default: &'a Architectures,
    pub ty: Type,
    pub rdc: bool,
}

/// The project is for other machines too, so `native` counts as `auto`.
pub(super) fn select(spec: Option<&str>, available: &Available) -> Result<Architectures> {
    let spec = spec.unwrap_or("auto").to_lowercase().replace("native", "auto");
    Architectures::select(&Request::parse(&spec, Dialect::Cudagen, "`arch`")?, available)
}

impl Choices<'_> {
    pub fn targets(&self, manifest: &Manifest) -> Result<Vec<Target>> {
        let Resolver { env, messages, root, .. } = &self.resolver;
        let path = manifest::in_folder(root);
        let mut crates = Crates::new(env, &path);
        let mut members = Vec::new();
        for module in &manifest.modules {
            if module.kind == Kind::Cmake {
                messages.warn(format!("module `{}` is left out: it is a CMake project already", module.name));
                continue;
            }
            let mut module = Settings { rdc: module.rdc || self.rdc, ..module.clone() };
            module.common.arch.take_if(|arch| Some(&*arch) == manifest.shared.common.arch.as_ref());
            members.push(crates.resolve(&module, root).map_err(|error| module.blame(error))?);
        }
        let mut used = crates.linked_by(&members);
        // Device code that is linked together must be for the same architectures.
        used.iter_mut().for_each(|member| member.module.common.arch = None);

        let mut targets = Vec::new();
        for member in members.iter().chain(&used) {
            match self.target(member).map_err(|error| member.module.blame(error))? {
                Some(target) => targets.push(target),
                None => messages
                    .warn(format!("module `{}` is left out: no architecture meets its `requires`", member.module.name)),
            }
        }
        let names = Vec::from_iter(targets.iter().map(|target| target.module.name.clone()));
        let device_links =
            members.iter().chain(&used).filter(|user| user.module.device_linking() != DeviceLinking::None);
        let in_device_links = Vec::from_iter(device_links.flat_map(|user| &user.links));
        for target in &mut targets {
            target.own_libraries.retain(|name| names.contains(name));
            if target.root != *root {
                target.ty = Type::Static;
                target.keeps_macros = true;
                target.leaves_device_link = in_device_links.contains(&&target.module.name);
            }
        }
        Ok(targets)
    }

    /// Returns `None` if no architecture meets the module's `requires`.
    fn target(&self, member: &Member) -> Result<Option<Target>> {
        let Member { module, root, links } = member;
        module.validate()?;
        let mut own = match &module.common.arch {
            Some(spec) => select(Some(spec), self.available)?,
            None => self.default.clone(),
        };
        if let Some(requires) = &module.common.requires {
            let Some(qualified) = own.satisfying(&Requirement::parse(requires)?, self.available)? else {
                return Ok(None);
            };
            own = qualified;
        }
        let instances = self.instances(member, &own)?;
        // Which instances there are was decided for these architectures, so the target must keep them.
        let is_pinned = own.cmake() != self.default.cmake()
            || module.sources.instances.iter().any(|instances| instances.requires.is_some());

        let mut module = module.clone();
        module.library.headers = sources::headers(&module.library.headers, root)?.files;
        let sources = sources::find(&module.sources, module.accepted_sources(), root)?.files;
        // CMake passes `-x cu` itself, to the sources that it knows to be CUDA.
        let is_all_cuda = module.common.flags.value(Opt::Language) == Some("cu");
        module.common.flags = Flags::nvcc(module.common.flags.without(Opt::Language));
        let as_cuda =
            sources.iter().filter(|path| is_all_cuda && Language::of(path) != Some(Language::Cuda)).cloned().collect();
        Ok(Some(Target {
            as_cuda,
            instances,
            architectures: is_pinned.then_some(own),
            own_libraries: links.clone(),
            ..Target::new(module, root, self.ty, sources)
        }))
    }

    /// The C++ that makes the module's `instances`, for each source that defines one of their templates.
    fn instances(&self, member: &Member, architectures: &Architectures) -> Result<BTreeMap<PathBuf, String>> {
        if member.module.sources.instances.is_empty() {
            return Ok(BTreeMap::new());
        }
        let module = member.module.to_module()?;
        let work = files::temporary_dir(&std::env::temp_dir())?;
        let resolver = Resolver { root: member.root.clone(), ..self.resolver.clone() };
        let pipeline = Pipeline::open(&resolver, &[&module.common], work.path())?;
        let destination = Destination {
            folder: work.path().to_owned(),
            file: None,
            bindings: None,
            library: module.name.clone(),
            is_linked_by_rustc: false,
        };
        let prepared = pipeline.prepare(&module, architectures, destination)?;
        let with_instances = prepared.sources().iter().filter(|source| !source.instances.is_empty());
        Ok(with_instances
            .map(|source| (files::tidy(&member.root.join(&source.path)), source.instances.clone()))
            .collect())
    }
}
