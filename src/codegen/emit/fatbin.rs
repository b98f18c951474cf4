//! A `fatbin` module's API: its types, and launchers where wanted.

use super::images::{self, Built};
use super::{ALLOWED_IN_BINDGEN, launchers};
use crate::base::error::Result;
use crate::base::text::nearest;
use crate::codegen::api::{self, Api, Member};
use crate::codegen::committed::facts::{Facts, Scope};
use crate::codegen::header::{self, Side};
use crate::codegen::unify::Unified;
use crate::codegen::{definitions, methods, names};
use crate::config::{Launcher, Module};
use crate::cpp::demangle;
use crate::interface::{Interface, Kernel, Scalar, Shape, Type, Types, Variable};
use crate::nvcc::compile::Compiled;
use crate::pipeline::session::Session;
use crate::plan::Plan;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

/// A kernel or a variable, with its place and its method's name.
pub(in crate::codegen) struct Bound<T> {
    pub item: T,
    pub source: usize,
    pub source_name: String,
    pub image: usize,
    pub method: String,
}

pub(in crate::codegen) struct Contents<'a> {
    pub plan: &'a Plan,
    /// Each image's name and file.
    pub images: Vec<(&'a str, &'a Path)>,
    pub kernels: Vec<Bound<Kernel>>,
    pub variables: Vec<Bound<Variable>>,
}

pub(crate) fn write(
    session: &Session,
    plan: &Plan,
    compiled: &[Compiled],
    interfaces: Vec<Interface>,
    unified: Unified,
    bindings: &Path,
) -> Result<String> {
    let module = &plan.module;
    let contents = Contents::collect(plan, compiled, interfaces);
    if contents.kernels.is_empty() {
        session.report.warn(format!(
            "module `{}` has no kernel; a template becomes one only where it is instantiated, \
             as with `template __global__ void scale<float>(float*);`",
            module.name
        ));
    }
    let mut found = (contents, unified);
    let api = api::settle(session, module, &plan.architectures, &mut found, facts, |(contents, unified)| {
        let mut api = Api {
            types: types(session, module, unified)?,
            images: contents.own_images().map(str::to_owned).collect(),
            ..Api::default()
        };
        if module.launcher == Launcher::Cudarc {
            contents.name_methods(session)?;
            contents.drop_inexpressible(session, &unified.types);
            api.methods = launchers::write(contents);
        }
        api.kernels =
            contents.kernels.iter().map(|one| one.member(&one.item.symbol, &one.item.architectures)).collect();
        api.variables =
            contents.variables.iter().map(|one| one.member(&one.item.symbol, &one.item.architectures)).collect();
        Ok(api)
    })?;
    let contents = found.0;
    let built = Built { contents: &contents, toolkit: session.machine.toolkit.version(), file: bindings };
    Ok(super::file(&module.name, Some(&plan.architectures), &images::items(module, &api, Some(&built))))
}

fn facts((contents, unified): &(Contents, Unified), facts: &mut Facts) -> Result<()> {
    contents
        .own_images()
        .enumerate()
        .for_each(|(index, name)| facts.add(format!("the image `{name}`"), format!("number {index}"), Scope::Always));
    contents.kernels.iter().for_each(|kernel| facts.add_kernel(&kernel.source_name, &kernel.item));
    contents.variables.iter().for_each(|variable| facts.add_variable(&variable.source_name, &variable.item));
    facts.add_types(unified);
    Ok(())
}

impl<T> Bound<T> {
    fn member(&self, symbol: &str, architectures: &[String]) -> Member {
        Member {
            symbol: symbol.into(),
            method: self.method.clone(),
            source: self.source_name.clone(),
            architectures: architectures.join(", "),
        }
    }
}

fn types(session: &Session, module: &Module, unified: &mut Unified) -> Result<String> {
    let mut text = definitions::of_types(session, module, &mut unified.types, Side::Device, &mut Vec::new())?;
    text += &definitions::mapped(session, module, |name| unified.types.contains_key(name));
    let mapped: BTreeSet<_> = module.types.keys().map(|cpp| names::readable(cpp)).collect();
    for name in module.types.keys().filter(|cpp| !module.inherited_types.contains(cpp)).map(|cpp| names::readable(cpp))
    {
        // Which of the toolkit's small floats a module uses depends on the architectures.
        if !unified.types.contains_key(&name) && !name.starts_with("__") {
            let guess = nearest(&name, unified.types.keys().map(String::as_str))
                .map(|guess| format!("; did you mean `{guess}`?"));
            session.report.warn(format!(
                "`{name}` in `types` is in no signature of module `{}`{}",
                module.name,
                guess.unwrap_or_default()
            ));
        }
    }
    for (name, ty) in &unified.aliases {
        let _ = writeln!(text, "pub type {name} = {};", rust_type(ty, ""));
    }
    text += &definitions::assertions(definitions::layouts(&unified.types));
    if module.launcher == Launcher::Cudarc {
        let cudarc = cudarc_path(module);
        for (name, _) in
            unified.types.iter().filter(|(name, found)| found.shape != Shape::Incomplete && !mapped.contains(*name))
        {
            for marker in ["DeviceRepr", "ValidAsZeroBits"].map(|name| format!("{cudarc}::driver::{name}")) {
                // Only the user knows whether their own type takes any bits. `for<'a>` lets a bound be false.
                let held = unified.types[name].tags(false).into_iter().filter(|_| !mapped.is_empty());
                let bounds: String = held.map(|held| format!(" for<'a> {held}: {marker},")).collect();
                let _ = writeln!(text, "unsafe impl {marker} for {name} where{bounds} {{}}");
            }
        }
    }
    let doc = "/// The C++ types that kernels and variables use. Pointer fields are device addresses.";
    Ok(format!("{doc}\n#[allow({ALLOWED_IN_BINDGEN})]\npub mod types {{\n{text}}}\n"))
}

pub(super) fn cudarc_path(module: &Module) -> String {
    match module.cudarc_path.as_deref().unwrap_or("cudarc").trim() {
        name if crate::base::identifier::is_identifier(name) => format!("::{name}"),
        path => definitions::from_generated_code(path),
    }
}

/// `scope` goes in front of the module's own types.
pub(super) fn rust_type(ty: &Type, scope: &str) -> String {
    match ty {
        Type::Scalar(Scalar::Bool) => "bool".into(),
        Type::Scalar(Scalar::Char) => "::core::ffi::c_char".into(),
        Type::Scalar(Scalar::Signed(bits)) => format!("i{bits}"),
        Type::Scalar(Scalar::Unsigned(bits)) => format!("u{bits}"),
        Type::Scalar(Scalar::Float(bits)) => format!("f{bits}"),
        Type::Scalar(Scalar::Usize) => "usize".into(),
        Type::Scalar(Scalar::Isize) => "isize".into(),
        Type::Named(name) => format!("{scope}{name}"),
        Type::Array(element, length) => format!("[{}; {length}]", rust_type(element, scope)),
        Type::Pointer { .. } => "u64".into(),
        Type::Void | Type::Inline(_) | Type::Function { .. } | Type::Unknown(_) => "::core::ffi::c_void".into(),
    }
}

impl<'a> Contents<'a> {
    fn collect(plan: &'a Plan, compiled: &'a [Compiled], interfaces: Vec<Interface>) -> Self {
        let mut images = match &plan.device_link {
            Some(link) => vec![("linked", link.output.as_path())],
            None => plan.sources.iter().map(|source| (source.name.as_str(), source.output.as_path())).collect(),
        };
        let linked = plan.device_link.is_some();
        let (mut kernels, mut variables, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for (source, interface) in interfaces.into_iter().enumerate() {
            let image = if linked { 0 } else { source };
            // The linker keeps one of each. Apart, even a template's instances may be different code.
            let mut is_new = |symbol: &str| !linked || seen.insert(symbol.to_owned());
            for item in interface.kernels.iter().filter(|kernel| is_new(&kernel.symbol)).cloned() {
                kernels.push(Bound {
                    item,
                    source,
                    source_name: plan.sources[source].name.clone(),
                    image,
                    method: String::new(),
                });
            }
            for item in interface.variables.iter().filter(|variable| is_new(&variable.symbol)).cloned() {
                variables.push(Bound {
                    item,
                    source,
                    source_name: plan.sources[source].name.clone(),
                    image,
                    method: String::new(),
                });
            }
        }
        for (source, patch) in compiled
            .iter()
            .enumerate()
            .flat_map(|(source, compiled)| compiled.patches.iter().map(move |patch| (source, patch)))
        {
            let edited = kernels
                .iter_mut()
                .filter(|kernel| kernel.source == source && patch.symbols.contains(&kernel.item.symbol));
            edited.for_each(|kernel| kernel.image = images.len());
            images.push((&plan.sources[source].name, &patch.path));
        }
        kernels.sort_by(|a, b| (&a.item.symbol, a.source).cmp(&(&b.item.symbol, b.source)));
        Self { plan, images, kernels, variables }
    }

    fn name_methods(&mut self, session: &Session) -> Result<()> {
        let member =
            |symbol, name, source: usize| methods::Member { symbol, name, source: &self.plan.sources[source].name };
        let kernels =
            self.kernels.iter().map(|Bound { item, source, .. }| member(&item.symbol, item.name.clone(), *source));
        let variables = self
            .variables
            .iter()
            .map(|Bound { item, source, .. }| member(&item.symbol, demangle::name(&item.symbol), *source));
        let members: Vec<_> = kernels.chain(variables).collect();
        let (names, warnings) = methods::name(&members, &self.plan.module.rename)?;
        warnings.into_iter().for_each(|warning| session.report.warn(warning));
        let slots = self
            .kernels
            .iter_mut()
            .map(|bound| &mut bound.method)
            .chain(self.variables.iter_mut().map(|bound| &mut bound.method));
        slots.zip(names).for_each(|(slot, name)| *slot = name);
        Ok(())
    }

    /// The last check: every value must have the size that the PTX gives it.
    fn drop_inexpressible(&mut self, session: &Session, types: &Types) {
        let problem = |ty: &Type, size: u64| {
            let differs = ty.layout(types).is_none_or(|layout| layout.size != size);
            header::unusable(ty, types)
                .or_else(|| differs.then(|| format!("nvcc gives {size} bytes to what reads as {}", rust_type(ty, ""))))
        };
        for Bound { item: kernel, source, .. } in &mut self.kernels {
            let mut pairs = kernel.parameters.iter().flatten().zip(&kernel.layouts);
            if let Some(reason) = pairs.find_map(|(parameter, layout)| problem(&parameter.ty, layout.size)) {
                kernel.parameters = Err(reason);
            }
            if let Err(reason) = &kernel.parameters {
                session.report.warn(format!(
                    "the kernel `{}` in {} has no typed launcher, because {reason}; `function({:?})` still reaches it",
                    demangle::name(&kernel.symbol),
                    self.plan.sources[*source].path,
                    kernel.symbol
                ));
            }
        }
        self.variables.retain(|Bound { item: variable, .. }| {
            let warn = |reason: &String| {
                session.report.warn(format!(
                    "the variable `{}` has no accessor, because {reason}",
                    demangle::name(&variable.symbol)
                ))
            };
            problem(&variable.ty, variable.layout.size).inspect(warn).is_none()
        });
    }

    /// The names of those that are not of edited kernels.
    fn own_images(&self) -> impl Iterator<Item = &'a str> {
        let count = if self.plan.device_link.is_some() { 1 } else { self.plan.sources.len() };
        self.images[..count].iter().map(|(name, _)| *name)
    }
}
