//! Gives each kernel template a generic front, where one can be right for all its instances.

mod front;
mod module;
mod names;
mod structs;

use crate::contents::{Bound, Contents};
use crate::families::{Argument, Family, Instance};
use crate::groups::Groups;
use crate::methods;
use crate::names::readable;
use crate::passing::Passing;
use crate::request::Remarks;
use crate::rust_type::{SCOPE, rust_type};
use crate::style::Style;
use crate::writer::RustWriter;
use cudagen_base::collections::Collect;
use cudagen_cpp::demangle;
use cudagen_cpp::interface::{Kernel, NotBound, Scalar, Type};
use front::Front;
use std::collections::{BTreeMap, BTreeSet};

/// The modules that paths in generated code start with.
const RESERVED: &[&str] = &["types", "std", "core"];

/// The Rust modules of the fronts.
pub(super) struct Fronts {
    pub code: String,
    /// The front's name for each kernel that has one, by the kernel's index.
    pub names: Vec<Option<String>>,
}

/// `taken` are the names of the module's types and of the package's dependencies. `mapped` has the user's own types.
pub(super) fn write(
    style: Style,
    contents: &Contents,
    constants: &str,
    taken: &BTreeSet<&str>,
    mapped: &BTreeMap<String, String>,
    remarks: &mut Remarks,
) -> Fronts {
    let mut templates = Groups::default();
    for (index, kernel) in contents.kernels.iter().enumerate().filter(|(_, kernel)| kernel.item.name.ends_with('>')) {
        // The templates of the toolkit's libraries have no declaration of the user's.
        if kernel.declared.signature().is_some() || !demangle::is_of_a_library(&kernel.item.name) {
            templates.add(&demangle::without_arguments(&kernel.item.name), index);
        }
    }
    let mut templates = Vec::from_iter(templates.iter());
    templates.sort_by_key(|(_, indices)| indices[0]);

    let mut used = contents.methods().map(str::to_owned).into_set();
    let mut names = vec![None; contents.kernels.len()];
    let code = RustWriter::render(|out| {
        for (template, indices) in templates {
            let family = match family(contents, indices, mapped) {
                Ok(family) => family,
                Err(why) => {
                    let reason = format!("{why}; each instance still has its own method");
                    remarks.not_bound.push(NotBound::new(&format!("{template}<…>"), reason));
                    continue;
                }
            };
            let mut name = methods::escaped(readable(template));
            let is_reserved =
                |name: &str| RESERVED.contains(&name) || name.starts_with("cudagen_") && !name.ends_with('_');
            while is_reserved(&name) || taken.contains(name.as_str()) || !used.insert(name.clone()) {
                name.push('_');
            }
            let first = &contents.kernels[indices[0]];
            let front = Front {
                style,
                name: &name,
                template,
                family: &family,
                first,
                types: &contents.unified.types,
                mapped,
                constants,
                is_windows: contents.is_windows,
            };
            front.write(out);
            for index in indices {
                names[*index] = Some(name.clone());
            }
        }
    });
    Fronts { code, names }
}

fn family(contents: &Contents, indices: &[usize], mapped: &BTreeMap<String, String>) -> Result<Family, String> {
    let kernels = Vec::from_iter(indices.iter().map(|index| (*index, &contents.kernels[*index])));
    let signature = kernels[0].1.declared.signature().ok_or("its definition cannot be told from others of its name")?;
    if kernels.iter().any(|(_, kernel)| kernel.declared.signature() != Some(signature)) {
        return Err("it is overloaded".into());
    }
    let instance = |(index, kernel): &(usize, &Bound<Kernel>)| {
        let Kernel { name, parameters, .. } = &kernel.item;
        let parameters = parameters.as_ref().map_err(|_| format!("`{name}` has no typed launcher"))?;
        let arguments = Argument::of(&kernel.item);
        let rust_names = &contents.unified.rust_names[kernel.source.index];
        let rust_type = |argument: &Argument| {
            // An enum's value is looked up by its type.
            let spelling = argument.number.as_ref().map_or(&argument.spelling, |number| &number.ty);
            let scalar =
                Scalar::of_spelling(spelling, contents.is_windows).map(|scalar| rust_type(&Type::Scalar(scalar), ""));
            let own = || rust_names.get(spelling).map(|name| format!("{SCOPE}{name}"));
            scalar.or_else(own).or_else(|| mapped.get(&readable(spelling)).cloned())
        };
        let rust_types = arguments.iter().map(rust_type).collect();
        Ok(Instance {
            kernel: *index,
            name: name.clone(),
            arguments,
            rust_types,
            passing: Passing::of_each(parameters),
        })
    };
    let instances = kernels.iter().map(instance).collect::<Result<_, String>>()?;
    let resolved =
        |ty: &str| ty.strip_prefix(SCOPE).and_then(|name| mapped.get(name)).map_or(ty, String::as_str).to_owned();
    let identity = |ty: &str| match resolved(ty).rsplit("::").next().unwrap_or_default() {
        // `c_char` is one of these, depending on the target.
        "i8" | "u8" | "c_char" if has_char(&kernels) => "c_char".to_owned(),
        last => last.replace(' ', ""),
    };
    let is_public = |ty: &str| {
        let mut names = ty.split(SCOPE).skip(1).filter_map(|rest| mapped.get(rest.split(';').next()?));
        !names.any(|path| {
            path.contains("crate::")
                || path.starts_with("super::")
                || !path.contains("::") && path.starts_with(char::is_uppercase)
        })
    };
    Family::new(signature, instances, &identity, &is_public)
}

fn has_char(kernels: &[(usize, &Bound<Kernel>)]) -> bool {
    kernels.iter().any(|(_, kernel)| demangle::last_list(&kernel.item.name).contains(&"char"))
}
