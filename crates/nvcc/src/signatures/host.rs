//! Describes the `extern "C"` host functions that a source defines.

use super::host_text;
use super::measure::Known;
use super::probe::{Probe, Question};
use crate::Nvcc;
use cudagen_base::error::Result;
use cudagen_config::arch::Arch;
use cudagen_config::plan::Source;
use cudagen_config::sources::Language;
use cudagen_cpp::interface::{Function, Interface, NotBound, Parameter, Shape, Type};
use cudagen_cpp::{outline, tokens};
use std::collections::HashSet;

struct Exported {
    name: String,
    qualified: String,
    parameter_names: Vec<Option<String>>,
}

/// `text` is the source as it is preprocessed for the host.
pub fn describe(nvcc: &Nvcc, source: &Source, text: &str, arch: Arch) -> Result<Interface> {
    let mut interface = Interface::default();
    let exported = exported(nvcc, source, text);
    // bindgen reads C and C++ sources itself; only nvcc can read CUDA.
    if exported.is_empty() || source.language != Language::Cuda {
        interface.exported = exported.into_iter().map(|function| function.qualified).collect();
        return Ok(interface);
    }
    let probe = Probe { nvcc, flags: &source.flags, arch, source: host_text::for_probe(text) };
    let questions: Vec<_> = exported.iter().map(|function| Question::Function(function.qualified.clone())).collect();
    let (lowered, answers) = probe.ask(&questions).map_err(|error| {
        error.within(&source.path).fix("declare the functions in a header, and list it in `headers`")
    })?;
    let mut known = Known::new(lowered.types);

    for (function, answer) in exported.into_iter().zip(answers) {
        let answer = answer.unwrap_or_default();
        let spellings = answer.types;
        let Some((mut result, mut parameters)) = lowered.kernels.get(&answer.symbol).and_then(|list| pointed_at(list))
        else {
            let reason = format!(
                "it is variadic or overloaded in {}; declare it in a header and list that in `headers`",
                source.path
            );
            interface.not_bound.push(NotBound::new(&function.name, reason));
            continue;
        };
        for (ty, spelling) in std::iter::once(&mut result).chain(&mut parameters).zip(&spellings) {
            known.restore(ty, spelling);
        }
        // Lowering shows a class that is passed through a hidden pointer as that pointer.
        let mut pairs = parameters.iter().zip(spellings.iter().skip(1));
        let hidden = pairs.find(|(ty, spelling)| matches!(ty, Type::Pointer { .. }) && !spelling.contains(['*', '&']));
        if let Some(class) = spellings
            .first()
            .filter(|_| parameters.len() + 1 != spellings.len() || answer.numbers.get(1) == Some(&1))
            .or(hidden.map(|(_, spelling)| spelling))
        {
            interface.not_bound.push(NotBound::by_value(&function.name, class));
            continue;
        }
        let names = function.parameter_names.into_iter().chain(std::iter::repeat(None));
        let parameters = parameters.into_iter().zip(names).map(|(ty, name)| Parameter { name, ty }).collect();
        interface.functions.push(Function {
            name: function.name,
            result,
            parameters,
            can_throw: answer.numbers.first() != Some(&1),
        });
    }
    known.complete(&mut interface, || probe)?;
    interface.types = known.reached(&mut interface);
    if nvcc.toolchain.target.is_msvc() {
        refuse_small_derived_results(&mut interface);
    }
    Ok(interface)
}

/// MSVC returns these through a hidden pointer. nvcc's front end lets `msvc_results.h` find only an empty base.
fn refuse_small_derived_results(Interface { functions, types, not_bound, .. }: &mut Interface) {
    functions.retain(|function| {
        let Type::Named(name) = &function.result else { return true };
        let is_refused = types.get(name).is_some_and(|definition| {
            definition.layout.is_some_and(|layout| [1, 2, 4, 8].contains(&layout.size))
                && matches!(&definition.shape, Shape::Record(record) if record.fields.iter().any(|field| field.is_base))
        });
        not_bound.extend(is_refused.then(|| NotBound::by_value(&function.name, &cudagen_cpp::demangle::name(name))));
        !is_refused
    });
}

/// The result and the parameters of the function that a question's first parameter points to.
fn pointed_at(question: &[Parameter]) -> Option<(Type, Vec<Type>)> {
    let Type::Pointer { to, .. } = &question.first()?.ty else { return None };
    let Type::Function { result, parameters } = &**to else { return None };
    Some(((**result).clone(), parameters.clone()))
}

fn exported(nvcc: &Nvcc, source: &Source, text: &str) -> Vec<Exported> {
    let tokens = tokens::split(text);
    let mut functions = outline::functions(&tokens);
    functions.retain(|function| !function.template && !function.qualified);

    // What a declaration says holds for the definition too.
    let with = |property: fn(&outline::Function) -> bool| -> HashSet<_> {
        functions
            .iter()
            .filter(|function| property(function))
            .map(|function| (function.scope.clone(), function.name))
            .collect()
    };
    let c_linkage = with(|function| function.extern_c);
    let hidden = with(|function| function.hidden || function.global);
    let is_exported = |function: &&outline::Function| {
        let identity = (function.scope.clone(), function.name);
        function.body.is_some()
            && (source.language == Language::C || c_linkage.contains(&identity))
            && !hidden.contains(&identity)
            && (function.host || !function.device)
            && function.name != "main"
            && !nvcc.is_system(function.file)
    };
    let describe = |function: &outline::Function| Exported {
        name: function.name.to_owned(),
        qualified: [&function.scope[..], &[function.name]].concat().join("::"),
        parameter_names: function.parameter_names(&tokens),
    };
    functions.iter().filter(is_exported).map(describe).collect()
}
