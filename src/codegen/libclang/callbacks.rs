//! Takes its signature from each stored pointer to a function that Rust would call, or be called through, wrongly.

use super::functions::{first_misfit, hidden_pointer_question};
use super::interview::Interview;
use super::output::Output;
use super::rust_layout::Layouts;
use super::survey::{Holder, Survey, Value};
use crate::base::identifier::identifier;
use crate::codegen::Generated;
use crate::interface::HostQuestion;
use std::collections::HashMap;
use syn::visit_mut::VisitMut;
use syn::{ForeignItem, Item, Type, TypeFnPtr};

pub(super) fn questions(survey: &Survey, output: &Output) -> Vec<HostQuestion> {
    let is_bound = |holder: &Holder| match holder {
        Holder::Typedef(name) | Holder::Field { of: name, .. } => output.definition(name).is_some(),
        Holder::Variable(_) => true,
    };
    let bound = survey.callbacks.iter().filter(|(holder, _)| is_bound(holder));
    bound.filter_map(|(_, values)| hidden_pointer_question(values)).collect()
}

pub(super) fn review(
    survey: &Survey,
    interview: &Interview,
    layouts: &Layouts,
    output: &mut Output,
    generated: &mut Generated,
) {
    let variables: HashMap<_, _> = output.variables().map(|(index, symbol, _)| (symbol, index)).collect();
    for (holder, values) in &survey.callbacks {
        let Some(mut ty) = rust_type(holder, output, &variables).cloned() else { continue };
        // A typedef in between is reviewed by itself, so only a signature that is spelled out here counts.
        let Some(signature) = erase_signature(&mut ty) else { continue };
        let parameters = signature.inputs.iter().map(|input| &input.ty).collect();
        let misfit = behind_hidden_pointer(values, interview)
            .or_else(|| first_misfit(values, &signature.output, parameters, layouts, output));
        let (Some(misfit), Some(slot)) = (misfit, rust_type(holder, output, &variables)) else { continue };
        *slot = ty;
        let (name, owner) = match holder {
            Holder::Typedef(name) | Holder::Variable(name) => (name.clone(), name),
            Holder::Field { of, name } => (format!("{of}::{name}"), of),
        };
        generated.corrected.push(owner.clone());
        generated.warnings.push(format!(
            "`{name}` is bound without its parameters and must not be called, because Rust cannot pass `{}` by value as C++ does",
            misfit.spelling
        ));
    }
}

fn behind_hidden_pointer<'a>(values: &'a [Value], interview: &Interview) -> Option<&'a Value> {
    let answers = interview.answers(&hidden_pointer_question(values)?);
    let bits = answers.iter().fold(0, |bits, answer| bits | answer.words()[0]);
    values.get(bits.trailing_zeros() as usize).filter(|_| bits != 0)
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

/// Makes the function that a type leads to one without parameters or result, and returns what it was.
fn erase_signature(ty: &mut Type) -> Option<TypeFnPtr> {
    struct Eraser(Option<TypeFnPtr>);
    impl VisitMut for Eraser {
        fn visit_type_fn_ptr_mut(&mut self, function: &mut TypeFnPtr) {
            self.0 = Some(std::mem::replace(function, syn::parse_quote!(unsafe extern "C" fn())));
        }
    }
    let mut eraser = Eraser(None);
    eraser.visit_type_mut(ty);
    eraser.0
}
