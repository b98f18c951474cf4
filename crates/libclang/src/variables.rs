//! Removes each variable that Rust could not reach through its symbol, or would read as another type.

use super::interview::Interview;
use super::output::Output;
use super::survey::{Storage, Survey, VariableDeclaration};
use cudagen_codegen::Generated;
use cudagen_cpp::interface::{HostQuestion, NotBound, Number};
use syn::{ForeignItemStatic, Item};

/// A constant of an enum's type has no symbol, but the compiler can say its value.
fn value_question(variable: &VariableDeclaration) -> Option<HostQuestion> {
    let question = HostQuestion::value_of_enum(&variable.name);
    (variable.is_enum && variable.storage == Storage::InHeader).then_some(question)
}

/// The definition of an array may give the length that its declaration leaves out, which makes it another type.
fn type_question(variable: &VariableDeclaration) -> Option<HostQuestion> {
    let question = HostQuestion::Variable { name: variable.name.clone(), ty: variable.ty.clone() };
    (variable.storage == Storage::Exported && !variable.ty.contains("[]")).then_some(question)
}

pub(crate) fn questions(survey: &Survey, output: &Output) -> Vec<HostQuestion> {
    let variables = output.variables().into_iter().filter_map(|variable| survey.variables.get(&variable.symbol));
    variables.filter_map(|variable| value_question(variable).or(type_question(variable))).collect()
}

pub(crate) fn review(survey: &Survey, interview: &Interview, output: &mut Output, generated: &mut Generated) {
    let all: Vec<_> =
        output.variables().into_iter().map(|one| (one.index, one.symbol, one.declaration.clone())).collect();
    for (index, symbol, item) in all {
        let Some(variable) = survey.variables.get(&symbol) else { continue };
        if let Some(constant) = as_constant(variable, &item, interview, output) {
            output.items_mut()[index] = constant;
        } else if variable.storage == Storage::ThreadLocal {
            let reason = "it is thread-local, which Rust cannot declare; add a function that returns its address";
            generated.refused.push(NotBound::new(&variable.name, reason));
            output.remove(index);
        } else if type_question(variable).is_some_and(|question| interview.is_denied(&question)) {
            let reason = "the compiler gives it another type than bindgen does; \
                          check the macros that its declaration depends on";
            generated.refused.push(NotBound::new(&variable.name, reason));
            output.remove(index);
        } else if variable.storage == Storage::InHeader {
            let reason =
                "it is an inline or static variable that is no plain number, so the library has no symbol for it";
            generated.unsupported.push(NotBound::new(&variable.name, reason));
            output.remove(index);
        }
    }
}

fn as_constant(
    variable: &VariableDeclaration,
    item: &ForeignItemStatic,
    interview: &Interview,
    output: &Output,
) -> Option<Item> {
    let [answer] = interview.answers(&value_question(variable)?) else { return None };
    let Number::Integer { value, .. } = answer.number()? else { return None };
    let name = &item.ident;
    let ty = output.enum_name(&item.ty)?;
    syn::parse_str(&format!("pub const {name}: {ty} = {ty}({value});")).ok()
}
