//! A `fatbin` module's API: its kernels and variables, their types, and launchers where they are wanted.

use super::launchers;
use super::types::{self, rust_type};
use crate::base::error::Result;
use crate::codegen::api::{Api, Member};
use crate::codegen::committed::facts::{Facts, Scope};
use crate::codegen::definitions::Bindgen;
use crate::codegen::header::{self, Side};
use crate::codegen::unify::Unified;
use crate::codegen::{Remarks, methods};
use crate::config::{Launcher, Launchers};
use crate::cpp::demangle;
use crate::interface::{Images, Interface, Kernel, NotBound, Type, Types, Variable};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub name: &'a str,
    pub path: &'a str,
    pub images: &'a Images<PathBuf>,
}

/// A kernel or a variable, with its source, the index of its image, and its method's name.
pub(super) struct Bound<'a, T> {
    pub item: T,
    pub source: Source<'a>,
    pub image: usize,
    pub method: String,
}

/// Everything that a module's images hold.
pub(crate) struct Contents<'a> {
    /// Each image's name and file. The images of edited kernels follow all the others.
    pub(super) images: Vec<(&'a str, &'a Path)>,
    whole_images: usize,
    pub(super) kernels: Vec<Bound<'a, Kernel>>,
    pub(super) variables: Vec<Bound<'a, Variable>>,
    unified: Unified,
    without_instance: Vec<NotBound>,
}

impl<'a> Contents<'a> {
    /// `linked` is the one image of all the sources, if their device code was linked.
    pub fn new(sources: &[Source<'a>], interfaces: Vec<Interface>, unified: Unified, linked: Option<&'a Path>) -> Self {
        let mut images = match linked {
            Some(path) => vec![("linked", path)],
            None => sources.iter().map(|source| (source.name, source.images.all()[0].as_path())).collect(),
        };
        let (whole_images, without_instance) = (images.len(), templates_without_instance(&interfaces));
        let (mut kernels, mut variables, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (index, (&source, interface)) in sources.iter().zip(interfaces).enumerate() {
            let (whole, first_patch) = (if linked.is_some() { 0 } else { index }, images.len());
            images.extend(source.images.all()[1..].iter().map(|path| (source.name, path.as_path())));
            // The linker keeps one of each symbol. In separate images, even a template's instances may differ.
            for item in interface.kernels {
                if seen.insert(item.symbol.clone()) || linked.is_none() {
                    let image =
                        source.images.home_of(&item.symbol).checked_sub(1).map_or(whole, |patch| first_patch + patch);
                    kernels.push(Bound { item, source, image, method: String::new() });
                }
            }
            for item in interface.variables {
                if seen.insert(item.symbol.clone()) || linked.is_none() {
                    variables.push(Bound { item, source, image: whole, method: String::new() });
                }
            }
        }
        // The sort is stable, so copies of one kernel stay in the order of their sources.
        kernels.sort_by(|a, b| a.item.symbol.cmp(&b.item.symbol));
        Self { images, whole_images, kernels, variables, unified, without_instance }
    }

    pub fn has_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }

    pub fn add_facts(&self, facts: &mut Facts, is_system: &dyn Fn(&str) -> bool) {
        for (index, (name, _)) in self.images[..self.whole_images].iter().enumerate() {
            facts.add(format!("the image `{name}`"), format!("number {index}"), Scope::Always);
        }
        for kernel in &self.kernels {
            facts.add_kernel(kernel.source.name, &kernel.item);
        }
        for variable in &self.variables {
            facts.add_variable(variable.source.name, &variable.item);
        }
        facts.add_types(&self.unified, is_system);
    }

    /// Generates the API. Whatever Rust cannot express is taken out of these contents, with a warning.
    pub fn api(
        &mut self,
        module: &str,
        launchers: &Launchers,
        bindgen: &Bindgen,
        remarks: &mut Remarks,
    ) -> Result<Api> {
        let definitions = bindgen.define(&mut self.unified.types, &mut Vec::new(), Side::Device, remarks)?;
        remarks.not_bound.extend_from_slice(&self.without_instance);
        let warnings = &mut remarks.warnings;
        warnings.extend(types::unused_mappings(module, bindgen.bindings, &self.unified.types));
        let mut methods = String::new();
        if launchers.launcher == Launcher::Cudarc {
            self.name_methods(&bindgen.bindings.rename, warnings)?;
            self.drop_inexpressible(warnings);
            methods = launchers::write(self);
        }
        Ok(Api {
            images: self.images[..self.whole_images].iter().map(|(name, _)| name.to_string()).collect(),
            kernels: self.kernels.iter().map(|one| one.member(&one.item.symbol, &one.item.architectures)).collect(),
            variables: self.variables.iter().map(|one| one.member(&one.item.symbol, &one.item.architectures)).collect(),
            types: types::module(&definitions, &self.unified, bindgen.bindings, launchers),
            methods,
            not_bound: Vec::new(),
        })
    }

    fn name_methods(&mut self, renames: &BTreeMap<String, String>, warnings: &mut Vec<String>) -> Result<()> {
        let kernels = self.kernels.iter().map(|one| (&one.item.symbol, one.item.name.clone(), one.source));
        let variables =
            self.variables.iter().map(|one| (&one.item.symbol, demangle::name(&one.item.symbol), one.source));
        let members = kernels.chain(variables).map(|(symbol, name, source)| methods::Member {
            symbol,
            name,
            source: source.name,
        });
        let (names, about_names) = methods::name(&Vec::from_iter(members), renames)?;
        warnings.extend(about_names);
        let slots = self
            .kernels
            .iter_mut()
            .map(|one| &mut one.method)
            .chain(self.variables.iter_mut().map(|one| &mut one.method));
        for (slot, name) in slots.zip(names) {
            *slot = name;
        }
        Ok(())
    }

    /// The last check: every value must have the size that the PTX gives it.
    fn drop_inexpressible(&mut self, warnings: &mut Vec<String>) {
        let types = &self.unified.types;
        for Bound { item: kernel, source, .. } in &mut self.kernels {
            let mut pairs = kernel.parameters.iter().flatten().zip(&kernel.layouts);
            if let Some(reason) =
                pairs.find_map(|(parameter, layout)| why_inexpressible(&parameter.ty, layout.size, types))
            {
                kernel.parameters = Err(reason);
            }
            if let Err(reason) = &kernel.parameters {
                warnings.push(format!(
                    "the kernel `{}` in {} has no typed launcher, because {reason}; `function({:?})` still reaches it",
                    demangle::name(&kernel.symbol),
                    source.path,
                    kernel.symbol
                ));
            }
        }
        for variable in std::mem::take(&mut self.variables) {
            let Variable { symbol, ty, layout, .. } = &variable.item;
            match why_inexpressible(ty, layout.size, types) {
                Some(reason) => warnings
                    .push(format!("the variable `{}` has no accessor, because {reason}", demangle::name(symbol))),
                None => self.variables.push(variable),
            }
        }
    }
}

/// The kernel templates that no source of the module instantiates.
fn templates_without_instance(interfaces: &[Interface]) -> Vec<NotBound> {
    let mut templates: BTreeSet<_> = interfaces.iter().flat_map(|interface| &interface.kernel_templates).collect();
    for kernel in interfaces.iter().flat_map(|interface| &interface.kernels) {
        if let Some((template, _)) = kernel.name.split_once('<') {
            templates.remove(&template.rsplit("::").next().unwrap_or_default().to_owned());
        }
    }
    let reason =
        "it is a kernel template with no instance; add one, as in `template __global__ void k<float>(float*);`";
    templates.into_iter().map(|name| NotBound::new(name, reason)).collect()
}

fn why_inexpressible(ty: &Type, size: u64, types: &Types) -> Option<String> {
    let differs = ty.layout(types).is_none_or(|layout| layout.size != size);
    header::unusable(ty, types)
        .or_else(|| differs.then(|| format!("nvcc gives {size} bytes to what reads as {}", rust_type(ty, ""))))
}

impl<T> Bound<'_, T> {
    fn member(&self, symbol: &str, architectures: &[String]) -> Member {
        Member {
            symbol: symbol.into(),
            method: self.method.clone(),
            source: self.source.name.into(),
            architectures: architectures.join(", "),
        }
    }
}
