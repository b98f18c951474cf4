//! Removes each function whose result or parameters would not travel as C++ passes them.

use super::interview::Interview;
use super::output::{Foreign, Output};
use super::rust_layout::Layouts;
use super::survey::{FunctionDeclaration, Survey, Value};
use cudagen_base::collections::Collect;
use cudagen_codegen::{Generated, Request};
use cudagen_cpp::interface::{HostQuestion, NotBound};
use std::collections::BTreeSet;
use syn::{Item, Type};

/// The largest struct that x86-64 passes in registers, each chosen by the kinds of the members in it.
const LARGEST_IN_MIXED_REGISTERS: u64 = 16;
/// The largest struct that any platform passes in registers: on AArch64, four vectors or `long double`s.
const LARGEST_IN_REGISTERS: u64 = 64;

pub(crate) fn questions(survey: &Survey, output: &Output) -> Vec<HostQuestion> {
    let mut questions = Vec::new();
    for Foreign { symbol, .. } in output.functions() {
        let Some(function) = survey.functions.get(&symbol) else { continue };
        questions.extend(hidden_pointer_questions(function));
        questions.push(signature_question(function));
        questions.extend(overload_question(survey, function));
    }
    questions
}

/// How C++ spells a function's result and its parameters.
pub(crate) fn spellings(values: &[Value]) -> (String, Vec<String>) {
    (values[0].spelling.clone(), values[1..].iter().map(|value| value.spelling.clone()).collect())
}

fn signature_question(function: &FunctionDeclaration) -> HostQuestion {
    let (result, parameters) = spellings(&function.values);
    HostQuestion::Signature { function: function.name.clone(), result, parameters, variadic: function.is_variadic }
}

/// A name with several overloads has no type of its own to ask for.
fn overload_question(survey: &Survey, function: &FunctionDeclaration) -> Option<HostQuestion> {
    let (result, parameters) = spellings(&function.values);
    let question =
        HostQuestion::Overload { function: function.name.clone(), result, parameters, variadic: function.is_variadic };
    survey.overloaded.contains(&function.name).then_some(question)
}

/// One question about the function by its name, and one by its types, for a name that is overloaded.
fn hidden_pointer_questions(function: &FunctionDeclaration) -> Vec<HostQuestion> {
    let by_name = HostQuestion::HiddenPointers(format!("&{}", function.name));
    hidden_pointer_question(&function.values).into_iter().flat_map(|by_types| [by_name.clone(), by_types]).collect()
}

/// Returns `None` for a signature that passes no record.
pub(crate) fn hidden_pointer_question(values: &[Value]) -> Option<HostQuestion> {
    let types: Vec<_> = values.iter().map(|value| format!("__cudagen::type< {} >", value.spelling)).collect();
    let question = HostQuestion::HiddenPointers(format!("({} (*)({}))0", types[0], types[1..].join(", ")));
    values.iter().any(Value::involves_record).then_some(question)
}

pub(crate) fn review(
    survey: &Survey,
    interview: &Interview,
    request: &Request,
    layouts: &Layouts,
    output: &mut Output,
    generated: &mut Generated,
) {
    let mut refused = Vec::new();
    let mut seen = BTreeSet::new();
    for Foreign { index, symbol, declaration: signature } in output.functions() {
        let Some(function) = survey.functions.get(&symbol) else { continue };
        seen.insert(symbol);
        let parameters = signature.inputs.iter().filter_map(|input| match input {
            syn::FnArg::Typed(input) => Some(&*input.ty),
            syn::FnArg::Receiver(_) => None,
        });
        let misfit = || first_misfit(&function.values, &signature.output, parameters.collect(), layouts, output);
        let lacks_overload =
            overload_question(survey, function).is_some_and(|question| interview.is_unanswered_somewhere(&question));
        let omission = if lacks_overload || interview.is_denied(&signature_question(function)) {
            Some(NotBound::new(
                &function.name,
                "the compiler gives it other types than bindgen does; check the macros that its declaration depends on",
            ))
        } else {
            let value = behind_hidden_pointer(function, interview, request).or_else(misfit);
            value.map(|value| NotBound::by_value(&function.name, &value.spelling))
        };
        refused.extend(omission.map(|omission| (index, omission)));
    }
    for (index, omission) in refused {
        output.remove(index);
        generated.refused.push(omission);
    }
    let passed_over = survey.functions.iter().filter(|(symbol, _)| !seen.contains(*symbol));
    let declared: BTreeSet<_> = survey.functions.values().map(|function| function.name.as_str()).into_set();
    for name in request.functions.iter().filter(|name| !request.self_contained && !declared.contains(name.as_str())) {
        let reason = "libclang does not see it; check the `#if`s around it, as libclang claims to be gcc 4.2";
        generated.refused.push(NotBound::new(name, reason));
    }
    let reason = "it is a kernel or an operator, is hidden, or has a type that Rust cannot express";
    generated.unsupported.extend(passed_over.map(|(_, function)| NotBound::new(&function.name, reason)));
}

/// The first value that C++ passes through a hidden pointer, or of which the compiler did not say that it does not.
fn behind_hidden_pointer<'a>(
    function: &'a FunctionDeclaration,
    interview: &Interview,
    request: &Request,
) -> Option<&'a Value> {
    let first_record = function.values.iter().find(|value| value.involves_record())?;
    // nvcc has already passed the functions of a self-contained header.
    if request.self_contained {
        return None;
    }
    let answers =
        hidden_pointer_questions(function).into_iter().flat_map(|question| interview.answers(&question).to_vec());
    match answers.map(|answer| answer.words()[0]).reduce(|a, b| a | b) {
        Some(0) => None,
        Some(bits) => function.values.get(bits.trailing_zeros() as usize).or(Some(first_record)),
        None => Some(first_record),
    }
}

/// The first of a signature's values that rustc would pass in other registers than C++ does.
pub(crate) fn first_misfit<'a>(
    values: &'a [Value],
    result: &syn::ReturnType,
    parameters: Vec<&Type>,
    layouts: &Layouts,
    output: &Output,
) -> Option<&'a Value> {
    let result = match result {
        syn::ReturnType::Type(_, ty) => Some((values.first()?, &**ty)),
        syn::ReturnType::Default => None,
    };
    // C++ gives an empty class no register, so Rust would put every later argument into the wrong one.
    let last_with_data = values.iter().rposition(|value| !value.is_empty).unwrap_or(0);
    if let Some(empty) = values.iter().take(last_with_data).skip(1).find(|value| value.is_empty) {
        return Some(empty);
    }
    result.into_iter().chain(values.iter().skip(1).zip(parameters)).find_map(|(value, ty)| {
        match callback(ty, output, 0) {
            Some(callback) => first_misfit(
                &value.callback,
                &callback.output,
                callback.inputs.iter().map(|input| &input.ty).collect(),
                layouts,
                output,
            ),
            None => (!travels_alike(value, ty, layouts, output)).then_some(value),
        }
    })
}

fn travels_alike(value: &Value, ty: &Type, layouts: &Layouts, output: &Output) -> bool {
    if value.is_exotic && value.size <= LARGEST_IN_REGISTERS {
        return false;
    }
    if !value.is_record {
        return layouts.of(output, ty).is_none_or(|rust| rust.has_mapped || !rust.has_blob);
    }
    let Some(rust) = layouts.of(output, ty) else { return false };
    // Filler would claim an integer register for eight bytes that C++ passes in a floating-point one, or in none.
    let is_claimed = |word: &u16| rust.filler & word != 0 && rust.integers & word == 0;
    let filler_claims_a_register =
        value.size <= LARGEST_IN_MIXED_REGISTERS && !value.is_empty && [0x00ff, 0xff00].iter().any(is_claimed);
    // Only the user knows what their own type is made of.
    let has_same_parts = rust.has_mapped
        || rust.size == value.size && (rust.floats == value.floats || value.size > LARGEST_IN_REGISTERS);
    rust.is_record && !rust.has_blob && has_same_parts && !filler_claims_a_register
}

/// The function that a type points to, under whatever aliases.
fn callback<'a>(ty: &'a Type, output: &'a Output, depth: usize) -> Option<&'a syn::TypeFnPtr> {
    let last = match ty {
        Type::FnPtr(function) => return Some(function),
        Type::Path(path) if depth < 32 => path.path.segments.last()?,
        _ => return None,
    };
    match (&last.arguments, output.definition(&last.ident.to_string())) {
        (_, Some(Item::Type(alias))) => callback(&alias.ty, output, depth + 1),
        (syn::PathArguments::AngleBracketed(list), None) => match list.args.first()? {
            syn::GenericArgument::Type(inner) => callback(inner, output, depth + 1),
            _ => None,
        },
        _ => None,
    }
}
