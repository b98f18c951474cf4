//! Gives the types of all a module's sources one set of Rust names.

use super::names;
use cudagen_base::collections::Collect;
use cudagen_cpp::interface::{Definition, Interface, Layout, Shape, Type, Types, toolkit_types};
use std::collections::BTreeMap;

/// A module's types by their Rust names, which every `Type::Named` in its interfaces then holds too.
#[derive(Default)]
pub struct Unified {
    pub types: Types,
    pub aliases: BTreeMap<String, Type>,
    /// For each source, the Rust name of each of its types by the C++ spelling.
    pub rust_names: Vec<BTreeMap<String, String>>,
}

/// `sources` are the sources' names. Sources that define one name differently each get their own.
pub fn unify(interfaces: &mut [Interface], sources: &[&str], toolkit: &Types) -> Unified {
    for interface in interfaces.iter_mut() {
        complete(interface, toolkit);
    }

    // For each readable name, its different definitions, and the first source with each.
    let mut versions = BTreeMap::<String, Vec<(String, usize)>>::new();
    let prints: Vec<_> = interfaces.iter().map(|interface| fingerprints(&interface.types)).collect();
    for (source, prints) in prints.iter().enumerate() {
        for (tag, print) in prints.iter().filter(|(tag, _)| interfaces[source].types[*tag].shape != Shape::Incomplete) {
            let known = versions.entry(names::of_type(tag)).or_default();
            if known.iter().all(|(other, _)| other != print) {
                known.push((print.clone(), source));
            }
        }
    }

    let mut unified = Unified::default();
    let mut disputed_aliases = Vec::new();
    for (interface, prints) in interfaces.iter_mut().zip(&prints) {
        let rust_name = |(tag, print): (&String, &String)| {
            let name = names::of_type(tag);
            let all = versions.get(&name).filter(|all| all.len() > 1).map_or(&[][..], Vec::as_slice);
            let rust = match all.iter().find(|(other, _)| other == print) {
                Some((_, first)) if all.iter().filter(|(_, source)| source == first).count() == 1 => {
                    format!("{}_{name}", sources[*first])
                }
                Some(_) => format!("{name}_{print}"),
                None => name,
            };
            (tag.clone(), rust)
        };
        let renames: BTreeMap<_, _> = prints.iter().map(rust_name).into_map();
        let spelled = renames.iter().map(|(tag, rust)| (cudagen_cpp::demangle::name(tag), rust.clone()));
        unified.rust_names.push(spelled.into_map());
        let mut rename = |tag: &mut String| *tag = renames.get(tag).cloned().unwrap_or_else(|| names::of_type(tag));
        for ty in interface.signature_types() {
            ty.visit_tags(true, &mut rename);
        }
        for (mut tag, mut definition) in std::mem::take(&mut interface.types) {
            rename(&mut tag);
            definition.visit_tags(true, &mut rename);
            if unified
                .types
                .get(&tag)
                .is_none_or(|old| old.shape == Shape::Incomplete || old.layout.is_none() && definition.layout.is_some())
            {
                unified.types.insert(tag, definition);
            }
        }
        for (name, mut ty) in std::mem::take(&mut interface.aliases) {
            ty.visit_tags(true, &mut rename);
            let name = names::of_type(&name);
            if *unified.aliases.entry(name.clone()).or_insert(ty.clone()) != ty {
                disputed_aliases.push(name);
            }
        }
    }
    unified.aliases.retain(|name, _| !disputed_aliases.contains(name) && !unified.types.contains_key(name));
    unified
}

/// Fills in the toolkit's types, and takes from the PTX the layouts that no question could reach.
fn complete(interface: &mut Interface, toolkit: &Types) {
    let mut waiting: Vec<_> = interface.types.keys().filter(|tag| toolkit_types::contains(tag)).cloned().collect();
    while let Some((tag, definition)) = waiting.pop().and_then(|tag| toolkit.get_key_value(&tag)) {
        waiting.extend(definition.tags(true));
        interface.types.insert(tag.clone(), definition.clone());
    }
    let parameters = interface
        .kernels
        .iter()
        .flat_map(|kernel| kernel.parameters.iter().flatten().map(|p| &p.ty).zip(&kernel.layouts));
    let variables = interface.variables.iter().map(|variable| (&variable.ty, &variable.layout));
    for (ty, layout) in parameters.chain(variables) {
        if let Type::Named(tag) = ty
            && let Some(definition) = interface.types.get_mut(tag)
        {
            definition.layout.get_or_insert(*layout);
        }
    }
    for definition in interface.types.values_mut() {
        match (&definition.shape, definition.layout) {
            (Shape::Incomplete, Some(Layout { .. })) => definition.shape = Shape::Bytes,
            (Shape::Bytes, None) => *definition = Definition::new(Shape::Incomplete),
            _ => {}
        }
    }
}

/// A hash of each type, equal for definitions that are the same all the way down, whatever file they come from.
///
/// It can become part of a type's Rust name, so what is hashed must never change.
fn fingerprints(types: &Types) -> BTreeMap<String, String> {
    fn of(tag: &str, types: &Types, known: &mut BTreeMap<String, String>) -> String {
        if let Some(print) = known.get(tag) {
            return print.clone();
        }
        known.insert(tag.to_owned(), String::new());
        let mut definition = types.get(tag).cloned().unwrap_or(Definition::new(Shape::Incomplete));
        let held: Vec<_> = definition.tags(false).iter().map(|tag| of(tag, types, known)).collect();
        definition.visit_tags(true, &mut |tag| *tag = names::of_type(tag));
        let print = cudagen_base::identifier::short_hash(&format!(
            "{} {:?} {held:?}",
            cudagen_cpp::demangle::name(tag),
            definition.shape
        ));
        known.insert(tag.to_owned(), print.clone());
        print
    }
    let mut known = BTreeMap::new();
    types.keys().map(|tag| (tag.clone(), of(tag, types, &mut known))).into_map()
}

#[cfg(test)]
mod tests {
    use super::*;
    use cudagen_cpp::interface::{Field, Record, Scalar};

    fn with_struct(field: Type) -> Interface {
        let record = Record { fields: vec![Field::new(Some("x".into()), field)], ..Record::default() };
        Interface { types: [("P".into(), Definition::new(Shape::Record(record)))].into(), ..Interface::default() }
    }

    #[test]
    fn sources_share_a_type_only_where_they_agree_on_it() {
        let names = |fields: [Scalar; 2]| {
            let mut interfaces = fields.map(|field| with_struct(Type::Scalar(field)));
            Vec::from_iter(unify(&mut interfaces, &["a", "b"], &Types::new()).types.into_keys())
        };
        assert_eq!(names([Scalar::Bool, Scalar::Bool]), ["P"]);
        assert_eq!(names([Scalar::Bool, Scalar::Char]), ["a_P", "b_P"]);
    }

    #[test]
    fn the_hash_in_a_types_name_never_changes() {
        let field = Type::Array(Box::new(Type::pointer(Type::Scalar(Scalar::Signed(32)), true)), 2);
        let released = "P Record(Record { union: false, fields: [Field { name: Some(\"x\"), \
                        ty: Array(Pointer { to: Scalar(Signed(32)), constant: true }, 2), is_base: false, bits: None, \
                        align: None, packed: false, offset: None }], pack: None, align: None }) []";
        assert_eq!(fingerprints(&with_struct(field).types)["P"], cudagen_base::identifier::short_hash(released));
    }
}
