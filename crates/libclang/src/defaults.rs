//! Makes `Default` give what `T{}` gives in C++, and never an invalid value of one of the user's own types.
//!
//! A type for which that value is not known gets no `Default`.

use super::interview::Interview;
use super::output::{Output, owner};
use super::rust_layout::Layouts;
use super::survey::Survey;
use super::types::{Named, layout_question};
use cudagen_base::error::Result;
use cudagen_codegen::{Generated, Request};
use cudagen_cpp::interface::{HostQuestion, Initial, NotBound};
use std::collections::{BTreeMap, BTreeSet};
use syn::visit_mut::VisitMut;
use syn::{GenericArgument, Item, PathArguments, Type};

const UNKNOWN: &str = "what `T{}` gives in C++ is no constant, holds an address, or depends on a template's arguments; \
                       make the constructor `constexpr`, or set each field in Rust";

/// What `T{}` gives for each type that the compiler could be asked about.
pub(crate) fn initial_values(
    types: &[Named],
    interview: &mut Interview,
    request: &Request,
    output: &Output,
) -> Result<BTreeMap<String, Initial>> {
    let mut values = request.initial.clone();
    let mut questions = Vec::new();
    for Named { name, declaration } in types {
        let answers = interview.answers(&layout_question(declaration));
        if answers.is_empty() || !matches!(output.definition(name), Some(Item::Struct(_) | Item::Union(_))) {
            continue;
        }
        let is_constructed = answers.iter().any(|answer| answer.words()[2] == 0);
        values.insert(name.to_string(), if is_constructed { Initial::Unknown } else { Initial::Zeros });
        if let Some(pointers) = declaration.pointers.clone().filter(|_| is_constructed) {
            questions.push((name.to_string(), HostQuestion::Initial { ty: declaration.spelling.clone(), pointers }));
        }
    }
    interview.ask(questions.iter().map(|(_, question)| question.clone()).collect())?;
    for (name, question) in questions {
        if let [answer] = interview.answers(&question) {
            values.insert(name, Initial::of_bytes(answer.0.clone()));
        }
    }
    Ok(values)
}

pub(crate) fn review(
    survey: &Survey,
    mut initial: BTreeMap<String, Initial>,
    layouts: &Layouts,
    output: &mut Output,
    generated: &mut Generated,
) {
    let constructed = initial.iter().filter(|(_, value)| **value != Initial::Zeros);
    let unnamed = constructed.flat_map(|(name, _)| output.unnamed_members(name));
    // One `Default` serves all the instances of a template, whose values may differ.
    for name in Vec::from_iter(unnamed.chain(survey.initialised_templates.iter().cloned())) {
        initial.entry(name).or_insert(Initial::Unknown);
    }
    let holders = holders_of_constructed(&initial, output);
    for (name, written) in types_with_default(output) {
        let zeros = || format!("[0; ::core::mem::size_of::<{name}>()]");
        let has_mapped = || layouts.of_name(output, &name).is_some_and(|layout| layout.has_mapped);
        let bytes = match initial.get(&name) {
            Some(Initial::Bytes(bytes)) => Some(format!("*b\"{}\"", bytes.escape_ascii())),
            // A derived `Default` would ask the members, whose values this type's constructor overrides.
            Some(Initial::Zeros) if holders.contains(&name) => Some(zeros()),
            Some(Initial::Unknown) => None,
            None if holders.contains(&name) => None,
            // A derived `Default` asks each field for its own, which is always valid.
            _ if written.is_some() && generic_parameters(output.definition(&name)).is_empty() && has_mapped() => {
                Some(zeros())
            }
            _ => continue,
        };
        let item = bytes.and_then(|bytes| syn::parse_str(&implementation(&name, &bytes)).ok());
        if item.is_none() {
            generated.unsupported.push(NotBound::new(&format!("{name}::default"), UNKNOWN));
        }
        match (written, item) {
            (Some(index), Some(item)) => output.items_mut()[index] = item,
            (Some(index), None) => output.remove(index),
            (None, item) => {
                remove_derive(output, &name);
                item.into_iter().for_each(|item| output.push(item));
            }
        }
    }
}

/// The types that hold one that does not start as zeros. A template counts as holding what any of its instances does.
fn holders_of_constructed(initial: &BTreeMap<String, Initial>, output: &mut Output) -> BTreeSet<String> {
    let mut arguments = Arguments::default();
    output.items_mut().iter_mut().for_each(|item| arguments.visit_item_mut(item));
    let mut held_by = BTreeMap::<String, Vec<String>>::new();
    for item in output.items() {
        let types = match item {
            Item::Struct(item) => item.fields.iter().map(|field| &field.ty).collect(),
            Item::Union(item) => item.fields.named.iter().map(|field| &field.ty).collect(),
            Item::Type(alias) => vec![&*alias.ty],
            _ => continue,
        };
        let Some(holder) = owner(item) else { continue };
        let mut held = Vec::from_iter(types.into_iter().flat_map(names_held));
        let parameters = generic_parameters(Some(item));
        // bindgen's own templates, such as that for a flexible array, stand for no class.
        if !holder.starts_with("__") && held.iter().any(|name| parameters.contains(name)) {
            held.extend(arguments.0.get(&holder).into_iter().flatten().cloned());
        }
        held.into_iter().for_each(|name| held_by.entry(name).or_default().push(holder.clone()));
    }
    let constructed = initial.iter().filter(|(_, value)| **value != Initial::Zeros);
    let mut waiting = Vec::from_iter(constructed.map(|(name, _)| name.clone()));
    let mut holders = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        let direct = held_by.remove(&name).unwrap_or_default();
        waiting.extend(direct.iter().cloned());
        holders.extend(direct);
    }
    holders
}

/// The types that are named among the arguments of each generic type.
#[derive(Default)]
struct Arguments(BTreeMap<String, Vec<String>>);

impl VisitMut for Arguments {
    fn visit_path_segment_mut(&mut self, segment: &mut syn::PathSegment) {
        self.0.entry(segment.ident.to_string()).or_default().extend(names_in_arguments(segment));
        syn::visit_mut::visit_path_segment_mut(self, segment);
    }
}

/// The names in a type that stand behind no pointer.
fn names_held(ty: &Type) -> Vec<String> {
    match ty {
        Type::Array(array) => names_held(&array.elem),
        Type::Path(path) => {
            let last = path.path.segments.last().filter(|last| last.ident != "PhantomData");
            last.into_iter()
                .flat_map(|last| names_in_arguments(last).into_iter().chain([last.ident.to_string()]))
                .collect()
        }
        _ => Vec::new(),
    }
}

fn names_in_arguments(segment: &syn::PathSegment) -> Vec<String> {
    let PathArguments::AngleBracketed(list) = &segment.arguments else { return Vec::new() };
    let names = |argument: &GenericArgument| match argument {
        GenericArgument::Type(ty) => names_held(ty),
        _ => Vec::new(),
    };
    list.args.iter().flat_map(names).collect()
}

fn generic_parameters(item: Option<&Item>) -> Vec<String> {
    let generics = match item {
        Some(Item::Struct(item)) => &item.generics,
        Some(Item::Union(item)) => &item.generics,
        Some(Item::Type(item)) => &item.generics,
        _ => return Vec::new(),
    };
    generics.type_params().map(|parameter| parameter.ident.to_string()).collect()
}

/// rustc checks that the value of a `const` block is valid. Inside a generic function, it does so only in programs that
/// call `default`, so a type that must not be zeros breaks no program that never zeroes it.
fn implementation(name: &str, bytes: &str) -> String {
    format!(
        "impl Default for {name} {{
            #[inline]
            fn default() -> Self {{
                const __BYTES: [u8; ::core::mem::size_of::<{name}>()] = {bytes};
                fn __valid_or_a_compile_error<__T>() -> __T {{ const {{ unsafe {{ ::core::mem::transmute_copy(&__BYTES) }} }} }}
                __valid_or_a_compile_error()
            }}
        }}"
    )
}

/// The types that have a `Default`, each with the index of its implementation unless it is derived.
fn types_with_default(output: &Output) -> BTreeMap<String, Option<usize>> {
    let mut found = BTreeMap::new();
    for (index, item) in output.items().iter().enumerate() {
        let written = match item {
            Item::Impl(block) if block.trait_.as_ref().is_some_and(|(path, _)| path.is_ident("Default")) => Some(index),
            Item::Struct(item) if item.attrs.iter().flat_map(derived).any(|path| path.is_ident("Default")) => None,
            _ => continue,
        };
        found.extend(owner(item).map(|name| (name, written)));
    }
    found
}

fn derived(attribute: &syn::Attribute) -> Vec<syn::Path> {
    let parser = syn::punctuated::Punctuated::<syn::Path, syn::Token![,]>::parse_terminated;
    let list = attribute.path().is_ident("derive").then(|| attribute.parse_args_with(parser).ok());
    list.flatten().into_iter().flatten().collect()
}

fn remove_derive(output: &mut Output, name: &str) {
    let Some(Item::Struct(item)) = output.definition_mut(name) else { return };
    for attribute in item.attrs.iter_mut().filter(|attribute| attribute.path().is_ident("derive")) {
        let others = derived(attribute).into_iter().filter(|path| !path.is_ident("Default"));
        *attribute = syn::parse_quote!(#[derive(#(#others),*)]);
    }
}
