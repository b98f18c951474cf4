//! What the images of a `fatbin` module hold: its kernels and variables, with their types and their conditions.

use super::api::Member;
use super::committed::facts::{Extent, Facts, Subject, Topic};
use super::declared::{self, Declared};
use super::docs::ItemDocs;
use super::groups::Groups;
use super::requirements::{self, BlockBounds, Surroundings};
use super::rust_type::rust_type;
use super::unify::Unified;
use super::{header, methods, names};
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, Result};
use cudagen_config::Bindings;
use cudagen_cpp::declarations::Form;
use cudagen_cpp::demangle;
use cudagen_cpp::interface::{Images, Interface, Kernel, Lookup, Meanings, NotBound, Parameter, Type, Types, Variable};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct CompiledSource<'a> {
    /// Its place among the module's sources.
    pub index: usize,
    pub name: &'a str,
    pub path: &'a str,
    pub images: &'a Images<PathBuf>,
}

/// A kernel or a variable, with its source, the index of its image, and its method's name.
pub struct Bound<'a, T> {
    pub item: T,
    pub source: CompiledSource<'a>,
    pub image: usize,
    pub method: String,
    pub declared: Rc<Declared>,
    /// The Rust of its `@requires` conditions.
    pub requirements: Vec<String>,
    block: BlockBounds,
}

pub struct Image<'a> {
    pub name: &'a str,
    pub path: &'a Path,
}

/// Everything that a module's images hold.
pub struct Contents<'a> {
    /// The images of edited kernels follow all the others.
    pub images: Vec<Image<'a>>,
    pub(crate) whole_images: usize,
    pub kernels: Vec<Bound<'a, Kernel>>,
    pub variables: Vec<Bound<'a, Variable>>,
    pub unified: Unified,
    pub is_windows: bool,
    pub docs: ItemDocs,
    pub(crate) without_instance: Vec<NotBound>,
}

impl<'a> Contents<'a> {
    /// `linked` is the one image of all the sources, if their device code was linked.
    pub fn new(
        sources: &[CompiledSource<'a>],
        interfaces: Vec<Interface>,
        unified: Unified,
        linked: Option<&'a Path>,
        is_windows: bool,
    ) -> Result<Self> {
        let mut images = match linked {
            Some(path) => vec![Image { name: "linked", path }],
            None => sources.iter().map(|source| Image { name: source.name, path: &source.images.all()[0] }).collect(),
        };
        let whole_images = images.len();
        let without_instance = templates_without_instance(&interfaces);
        let docs = ItemDocs::new(interfaces.iter().map(|interface| &interface.declarations[..]), &unified);
        let mut kernels = Vec::new();
        let mut variables = Vec::new();
        let mut seen = BTreeSet::new();
        for (index, (&source, interface)) in sources.iter().zip(interfaces).enumerate() {
            let whole = if linked.is_some() { 0 } else { index };
            let first_patch = images.len();
            images.extend(source.images.all()[1..].iter().map(|path| Image { name: source.name, path }));
            let declared = declared::of_kernels(&interface.kernels, &interface.declarations)?;
            // The linker keeps one of each symbol. In separate images, even a template's instances may differ.
            for (item, declared) in interface.kernels.into_iter().zip(declared) {
                if seen.insert(item.symbol.clone()) || linked.is_none() {
                    let image =
                        source.images.home_of(&item.symbol).checked_sub(1).map_or(whole, |patch| first_patch + patch);
                    kernels.push(Bound::new(item, source, image, declared));
                }
            }
            let mut of_variables = Groups::default();
            for (index, declaration) in interface.declarations.iter().enumerate() {
                if matches!(declaration.form, Form::Variable { .. }) {
                    of_variables.add(&declaration.name, index);
                }
            }
            for item in interface.variables {
                if seen.insert(item.symbol.clone()) || linked.is_none() {
                    let mut declared = Declared::default();
                    for index in of_variables.get(&demangle::name(&item.symbol)) {
                        declared.all.push(interface.declarations[*index].clone());
                    }
                    variables.push(Bound::new(item, source, whole, Rc::new(declared)));
                }
            }
        }
        kernels.sort_by_cached_key(|Bound { item, source, declared, .. }| {
            let arguments =
                demangle::last_list(&item.name).into_iter().map(|text| (text.parse::<i128>().ok(), text.to_owned()));
            (source.index, declared.order, Vec::from_iter(arguments), item.symbol.clone())
        });
        Ok(Self { images, whole_images, kernels, variables, unified, is_windows, docs, without_instance })
    }

    /// The constants in the `@requires` lines of each source.
    pub fn lookups(&self) -> Result<Vec<BTreeSet<Lookup>>> {
        let mut all = vec![BTreeSet::new(); self.unified.rust_names.len()];
        // The instances of a template follow each other, and share their declarations.
        for instances in self.kernels.chunk_by(|a, b| Rc::ptr_eq(&a.declared, &b.declared)) {
            let Bound { source, declared, .. } = &instances[0];
            all[source.index].extend(requirements::lookups(declared, self.is_windows)?);
        }
        Ok(all)
    }

    /// Reads each kernel's `@requires` lines. They go into the tables of each build, so they never go stale.
    ///
    /// `meanings` answers the [`Self::lookups`].
    pub fn read_requirements(&mut self, bindings: &Bindings, meanings: &[Meanings]) -> Result<()> {
        let mapped = &names::mapped_types(bindings);
        for kernel in &mut self.kernels {
            let index = kernel.source.index;
            let around = Surroundings {
                types: &self.unified.types,
                rust_names: &self.unified.rust_names[index],
                meanings: &meanings[index],
                mapped,
                is_windows: self.is_windows,
            };
            let found = requirements::of_kernel(&kernel.item, &kernel.declared, around)?;
            kernel.requirements = found.rust;
            kernel.block = found.block;
        }
        Ok(())
    }

    /// Call this after [`Self::api`], which finds out which kernels get no typed launcher.
    pub fn refuse_requirements_without_launcher(&self) -> Result<()> {
        let checked = self.kernels.iter().map(|one| requirements::refuse_without_launcher(&one.item, &one.declared));
        Error::gather(checked).map(drop)
    }

    /// Each image's file, with the blocks that conditions allow its kernels, as JSON by their symbols.
    pub fn block_bounds(&self) -> Vec<(&Path, String)> {
        let mut all = vec![jzon::JsonValue::new_object(); self.images.len()];
        for Bound { item, image, block, .. } in self.kernels.iter().filter(|one| one.block != BlockBounds::ANY) {
            all[*image][&item.symbol] = jzon::object! { least: &block.least[..], most: &block.most[..] };
        }
        self.images.iter().zip(all).map(|(image, bounds)| (image.path, bounds.dump())).collect()
    }

    pub(crate) fn methods(&self) -> impl Iterator<Item = &str> {
        self.kernels.iter().map(|one| one.method.as_str()).chain(self.variables.iter().map(|one| one.method.as_str()))
    }

    pub fn has_kernels(&self) -> bool {
        !self.kernels.is_empty()
    }

    pub fn add_facts(&self, facts: &mut Facts, is_system: &dyn Fn(&str) -> bool) {
        for (index, image) in self.images[..self.whole_images].iter().enumerate() {
            facts.add(Subject::new(Topic::Image, image.name), &format!("number {index}"), Extent::Always);
        }
        for kernel in &self.kernels {
            facts.add_kernel(kernel.source.name, &kernel.item);
        }
        for variable in &self.variables {
            facts.add_variable(variable.source.name, &variable.item);
        }
        facts.add_types(&self.unified, is_system);
    }

    pub(crate) fn name_methods(
        &mut self,
        renames: &BTreeMap<String, String>,
        warnings: &mut Vec<String>,
    ) -> Result<()> {
        let kernels = self.kernels.iter().map(|one| (&one.item.symbol, one.item.name.clone(), one.source));
        let variables =
            self.variables.iter().map(|one| (&one.item.symbol, demangle::name(&one.item.symbol), one.source));
        let members = kernels.chain(variables).map(|(symbol, name, source)| methods::Member {
            symbol,
            name,
            source: source.name,
        });
        let names = methods::name(&Vec::from_iter(members), renames, warnings)?;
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
    pub(crate) fn drop_inexpressible(&mut self, warnings: &mut Vec<String>) {
        let types = &self.unified.types;
        for Bound { item: kernel, source, .. } in &mut self.kernels {
            let why = |(index, Parameter { ty, .. }): (usize, &Parameter)| match kernel.layouts.get(index) {
                Some(layout) => why_inexpressible(ty, layout.size, types),
                None if is_struct(ty, types) => Some("it is a tile kernel that takes a struct".into()),
                None => header::unusable(ty, types),
            };
            if let Some(reason) = kernel.parameters.iter().flatten().enumerate().find_map(why) {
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
    let declarations = interfaces.iter().flat_map(|interface| &interface.declarations);
    let mut templates: BTreeSet<_> =
        declarations.filter(|one| one.defined_template().is_some()).map(|one| one.split_name().1).into_set();
    for kernel in interfaces.iter().flat_map(|interface| &interface.kernels) {
        if let Some((template, _)) = kernel.name.split_once('<') {
            templates.remove(template.rsplit("::").next().unwrap_or_default());
        }
    }
    let reason = "it is a kernel template with no instance; list some in the module's `instances`";
    templates.into_iter().map(|name| NotBound::new(name, reason)).collect()
}

/// Nothing shows how a tile kernel takes a struct. The toolkit's small floats, such as `__half`, are numbers to it.
fn is_struct(ty: &Type, types: &Types) -> bool {
    let Type::Named(name) = ty else { return false };
    types
        .get(name)
        .and_then(|definition| definition.record())
        .is_some_and(|record| !name.starts_with("__") || record.fields.len() > 1)
}

fn why_inexpressible(ty: &Type, size: u64, types: &Types) -> Option<String> {
    let differs = ty.layout(types).is_none_or(|layout| layout.size != size);
    header::unusable(ty, types)
        .or_else(|| differs.then(|| format!("nvcc gives {size} bytes to what reads as {}", rust_type(ty, ""))))
}

impl<'a, T> Bound<'a, T> {
    fn new(item: T, source: CompiledSource<'a>, image: usize, declared: Rc<Declared>) -> Self {
        Self { item, source, image, method: String::new(), declared, requirements: Vec::new(), block: BlockBounds::ANY }
    }

    pub fn member(&self, symbol: &str, architectures: &[String]) -> Member {
        Member {
            symbol: symbol.into(),
            method: self.method.clone(),
            source: self.source.name.into(),
            architectures: architectures.join(", "),
        }
    }
}
