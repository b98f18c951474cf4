//! Makes an opaque pointer of each stored pointer to a function that Rust would call, or be called through, wrongly.

use super::functions::{first_misfit, hidden_pointer_question};
use super::interview::Interview;
use super::output::Output;
use super::rust_layout::Layouts;
use super::survey::{Holder, Survey, Value};
use cudagen_base::identifier::identifier;
use cudagen_codegen::Generated;
use cudagen_cpp::interface::HostQuestion;
use std::collections::HashMap;
use syn::visit_mut::VisitMut;
use syn::{ForeignItem, Item, Type, TypeFnPtr};

pub(crate) fn questions(survey: &Survey, output: &Output) -> Vec<HostQuestion> {
    let is_bound = |holder: &Holder| match holder {
        Holder::Typedef(name) | Holder::Field { of: name, .. } => output.definition(name).is_some(),
        Holder::Variable(_) => true,
    };
    let bound = survey.callbacks.iter().filter(|(holder, _)| is_bound(holder));
    bound.filter_map(|(_, values)| hidden_pointer_question(values)).collect()
}

pub(crate) fn review(
    survey: &Survey,
    interview: &Interview,
    layouts: &Layouts,
    output: &mut Output,
    generated: &mut Generated,
) {
    let variables: HashMap<_, _> =
        output.variables().into_iter().map(|variable| (variable.symbol, variable.index)).collect();
    for (holder, values) in &survey.callbacks {
        for holder in with_unnamed_members(holder, output) {
            let Some(mut ty) = rust_type(&holder, output, &variables).cloned() else { continue };
            // A typedef in between is reviewed by itself, so only a signature that is spelled out here counts.
            let Some(signature) = make_opaque(&mut ty) else { continue };
            let parameters = signature.inputs.iter().map(|input| &input.ty).collect();
            let misfit = behind_hidden_pointer(values, interview)
                .or_else(|| first_misfit(values, &signature.output, parameters, layouts, output));
            let (Some(misfit), Some(slot)) = (misfit, rust_type(&holder, output, &variables)) else { continue };
            *slot = ty;
            let name = match holder {
                Holder::Typedef(name) | Holder::Variable(name) => name,
                Holder::Field { of, name } => format!("{of}::{name}"),
            };
            generated.warnings.push(format!(
                "`{name}` is bound as an opaque pointer, because Rust cannot pass `{}` by value as C++ does",
                misfit.spelling
            ));
        }
    }
}

/// A field may lie in a member whose type has no name, and which bindgen has named after its holder.
fn with_unnamed_members(holder: &Holder, output: &Output) -> Vec<Holder> {
    let Holder::Field { of, name } = holder else { return vec![holder.clone()] };
    let members = output.unnamed_members(of).into_iter().map(|of| Holder::Field { of, name: name.clone() });
    members.chain([holder.clone()]).collect()
}

/// The first value that C++ passes through a hidden pointer, or of which the compiler did not say that it does not.
fn behind_hidden_pointer<'a>(values: &'a [Value], interview: &Interview) -> Option<&'a Value> {
    let question = hidden_pointer_question(values).filter(|_| interview.has_compiler())?;
    match interview.answers(&question).iter().map(|answer| answer.words()[0]).reduce(|a, b| a | b) {
        Some(0) => None,
        Some(bits) => values.get(bits.trailing_zeros() as usize),
        None => values.iter().find(|value| value.involves_record()),
    }
}

fn rust_type<'a>(holder: &Holder, output: &'a mut Output, variables: &HashMap<String, usize>) -> Option<&'a mut Type> {
    let (item, field) = match holder {
        Holder::Typedef(name) => (output.definition_mut(name)?, ""),
        Holder::Variable(symbol) => (&mut output.items_mut()[*variables.get(symbol)?], ""),
        Holder::Field { of, name } => (output.definition_mut(of)?, name.as_str()),
    };
    let is_named =
        |found: &&mut syn::Field| found.ident.as_ref().is_some_and(|name| name == field || *name == identifier(field));
    match item {
        Item::Type(alias) => Some(&mut alias.ty),
        Item::Struct(item) => item.fields.iter_mut().find(is_named).map(|found| &mut found.ty),
        Item::Union(item) => item.fields.named.iter_mut().find(is_named).map(|found| &mut found.ty),
        Item::ForeignMod(block) => match block.items.first_mut()? {
            ForeignItem::Static(variable) => Some(&mut variable.ty),
            _ => None,
        },
        _ => None,
    }
}

/// Replaces the pointer to a function that a type leads to, and returns its signature.
fn make_opaque(ty: &mut Type) -> Option<TypeFnPtr> {
    struct Replacer(Option<TypeFnPtr>);
    impl VisitMut for Replacer {
        fn visit_type_mut(&mut self, ty: &mut Type) {
            match optional_function(ty).cloned() {
                Some(function) => {
                    self.0 = Some(function);
                    *ty = syn::parse_quote!(*mut ::core::ffi::c_void);
                }
                None => syn::visit_mut::visit_type_mut(self, ty),
            }
        }
    }
    let mut replacer = Replacer(None);
    replacer.visit_type_mut(ty);
    replacer.0
}

/// bindgen writes each pointer to a function as an `Option`.
fn optional_function(ty: &Type) -> Option<&TypeFnPtr> {
    let Type::Path(path) = ty else { return None };
    let last = path.path.segments.last().filter(|last| last.ident == "Option")?;
    let syn::PathArguments::AngleBracketed(list) = &last.arguments else { return None };
    let syn::GenericArgument::Type(Type::FnPtr(function)) = list.args.first()? else { return None };
    Some(function)
}
