//! Makes `Default` give what `T{}` gives in C++, and never an invalid value of one of the user's own types.

use super::interview::Interview;
use super::output::{Output, owner};
use super::rust_layout::Layouts;
use super::types::{Named, layout_question};
use crate::base::error::Result;
use crate::codegen::{Generated, Request};
use crate::interface::{HostQuestion, Initial};
use std::collections::{BTreeMap, BTreeSet};
use syn::Item;

pub(super) fn review(
    (types, initialised_templates): (&[Named], &BTreeSet<String>),
    interview: &mut Interview,
    request: &Request,
    layouts: &Layouts,
    output: &mut Output,
    generated: &mut Generated,
) -> Result<()> {
    let mut initial = request.initial.clone();
    initial.extend(ask_initial_values(types, interview, output, generated)?);
    // One `Default` serves all the instances of a template, whose values may differ.
    let is_generic = |name: &&String| matches!(output.definition(name), Some(Item::Struct(item)) if !item.generics.params.is_empty());
    let mut unknown: Vec<_> = initialised_templates.iter().filter(is_generic).map(|name| format!("`{name}`")).collect();
    for (name, written) in types_with_default(output) {
        let has_mapped = layouts.of_name(output, &name).is_some_and(|layout| layout.has_mapped);
        let bytes = match initial.get(&name) {
            Some(Initial::Bytes(bytes)) => {
                generated.corrected.push(name.clone());
                format!("*b\"{}\"", bytes.escape_ascii())
            }
            other => {
                unknown.extend((other == Some(&Initial::Unknown)).then(|| format!("`{name}`")));
                // A derived `Default` asks each field for its own, which is always valid.
                if !has_mapped || written.is_none() {
                    continue;
                }
                format!("[0; ::core::mem::size_of::<{name}>()]")
            }
        };
        let Ok(item) = syn::parse_str(&implementation(&name, &bytes)) else { continue };
        match written {
            Some(index) => output.items_mut()[index] = item,
            None => {
                remove_derive(output, &name);
                output.push(item);
            }
        }
    }
    if !unknown.is_empty() {
        generated.warnings.push(format!(
            "`Default` gives zeros for {}, and `T{{}}` in C++ may not: its value is no constant, holds an address, \
             or depends on a template's arguments; make the constructor `constexpr`, or set each field in Rust",
            unknown.join(", ")
        ));
    }
    Ok(())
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

/// Asks for `T{}` of each type that has a constructor or an initialiser.
fn ask_initial_values(
    types: &[Named],
    interview: &mut Interview,
    output: &Output,
    generated: &mut Generated,
) -> Result<BTreeMap<String, Initial>> {
    let is_constructed = |(name, declaration): &&Named| {
        matches!(output.definition(name), Some(Item::Struct(_) | Item::Union(_)))
            && interview.answers(&layout_question(declaration)).iter().any(|answer| answer.words()[2] == 0)
    };
    let question = |(_, declaration): &Named| {
        Some(HostQuestion::Initial { ty: declaration.spelling.clone(), pointers: declaration.pointers.clone()? })
    };
    let constructed: Vec<_> = types.iter().filter(is_constructed).collect();
    interview.ask(constructed.iter().filter_map(|named| question(named)).collect(), &mut generated.warnings)?;
    let mut values = BTreeMap::new();
    for named @ (name, declaration) in constructed {
        match question(named).as_ref().map(|question| interview.answers(question)) {
            Some([answer]) => values.insert(name.to_string(), Initial::of_bytes(answer.0.clone())),
            // The user can do nothing about another library's types.
            _ => values.insert(name.to_string(), if declaration.is_users { Initial::Unknown } else { Initial::Zeros }),
        };
    }
    Ok(values)
}

/// The types without generics that have a `Default`, each with the index of its implementation unless it is derived.
fn types_with_default(output: &Output) -> BTreeMap<String, Option<usize>> {
    let mut found = BTreeMap::new();
    for (index, item) in output.items().iter().enumerate() {
        let written = match item {
            Item::Impl(block)
                if block.generics.params.is_empty()
                    && block.trait_.as_ref().is_some_and(|(path, _)| path.is_ident("Default")) =>
            {
                Some(index)
            }
            Item::Struct(item)
                if item.generics.params.is_empty()
                    && item.attrs.iter().flat_map(derived).any(|path| path.is_ident("Default")) =>
            {
                None
            }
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
