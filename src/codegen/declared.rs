//! Finds the declarations of each kernel that the compiler made.

use crate::base::error::{Error, ErrorKind, Result};
use crate::cpp::comments::DocLine;
use crate::cpp::declarations::{Declaration, Form, Signature};
use crate::cpp::demangle;
use crate::interface::Kernel;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

/// One overload of a kernel, or one template: its definition, and the declarations that go with it.
#[derive(Default)]
pub(super) struct Declared {
    /// Its place among the source's declarations.
    pub order: usize,
    /// The definition comes first. This is empty where it is not known which one a kernel is.
    pub all: Vec<Declaration>,
}

impl Declared {
    pub fn signature(&self) -> Option<&Signature> {
        self.all.first()?.signature()
    }

    fn place(&self) -> (&str, u64) {
        (&self.all[0].file, self.all[0].line)
    }

    fn demands_the_same_as(&self, other: &Self) -> bool {
        let conditions =
            |one: &Self| Vec::from_iter(one.doc().iter().filter_map(|line| line.requirement().map(str::to_owned)));
        self.signature() == other.signature() && conditions(self) == conditions(other)
    }

    /// The comments of all its declarations, each once.
    pub fn doc(&self) -> Vec<DocLine> {
        let (mut lines, mut seen) = (Vec::new(), BTreeSet::new());
        for declaration in self.all.iter().filter(|declaration| !declaration.doc.is_empty()) {
            if seen.insert(Vec::from_iter(declaration.doc.iter().map(|line| &line.text))) {
                lines.extend((!lines.is_empty()).then(|| DocLine { number: 0, text: String::new() }));
                lines.extend_from_slice(&declaration.doc);
            }
        }
        lines
    }
}

/// The declarations of each of a source's kernels, in the order of `kernels`.
pub(super) fn of_kernels(kernels: &[Kernel], declarations: &[Declaration]) -> Result<Vec<Rc<Declared>>> {
    let (overloads, unknown) = (overloads(declarations)?, Rc::new(Declared { order: usize::MAX, all: Vec::new() }));
    let mut alike = BTreeMap::<Vec<usize>, (Vec<&Rc<Declared>>, Vec<usize>)>::new();
    for (index, kernel) in kernels.iter().enumerate() {
        let candidates = candidates(kernel, &overloads);
        alike.entry(candidates.iter().map(|one| one.order).collect()).or_insert((candidates, Vec::new())).1.push(index);
    }
    let specialised = declarations.iter().filter(|one| one.form == Form::Instance { has_body: true });
    let specialised = BTreeSet::from_iter(specialised.map(|one| one.name.as_str()));
    let mut found = vec![unknown; kernels.len()];
    for (candidates, indices) in alike.into_values() {
        // Overloads whose parameters have the same names are told apart by the order of their lines.
        let lines = Vec::from_iter(BTreeSet::from_iter(indices.iter().map(|index| kernels[*index].line)));
        let is_ordered = lines.len() == candidates.len()
            && candidates
                .iter()
                .all(|one| one.place().0 == candidates[0].place().0 && !specialised.contains(&*one.all[0].name))
            && indices.iter().all(|index| kernels[*index].architectures == kernels[indices[0]].architectures);
        // One macro may make several overloads, and each branch of an `#if` may define the same kernel.
        let agree = || {
            candidates.iter().all(|one| one.place() == candidates[0].place() || one.demands_the_same_as(candidates[0]))
        };
        if candidates.len() == 1 || is_ordered || !candidates.is_empty() && agree() {
            for index in indices {
                let rank = lines.binary_search(&kernels[index].line).ok().filter(|_| is_ordered);
                found[index] = candidates[rank.unwrap_or(0)].clone();
            }
        } else if let Some(declaration) = candidates.iter().flat_map(|one| &one.all).find(|one| has_requirement(one)) {
            return Err(unclear(declaration)
                .fix("give the overloads' parameters different names, or the definitions the same conditions"));
        }
    }
    Ok(found)
}

fn unclear(declaration: &Declaration) -> Error {
    let summary = format!("it is not clear which definition of `{}` this `@requires` is for", declaration.name);
    Error::new(ErrorKind::Bindings, summary).within(format_args!("{}:{}", declaration.file, declaration.line))
}

fn has_requirement(declaration: &Declaration) -> bool {
    declaration.doc.iter().any(|line| line.requirement().is_some())
}

/// The definitions by their unqualified names, each with its other declarations.
fn overloads(declarations: &[Declaration]) -> Result<BTreeMap<&str, Vec<Rc<Declared>>>> {
    let mut by_name = BTreeMap::<&str, (Vec<Declared>, Vec<&Declaration>)>::new();
    for (order, declaration) in declarations.iter().enumerate() {
        let Some(signature) = declaration.signature() else { continue };
        let (definitions, prototypes) = by_name.entry(declaration.split_name().1).or_default();
        match signature.is_definition {
            true => definitions.push(Declared { order, all: vec![declaration.clone()] }),
            false => prototypes.push(declaration),
        }
    }
    for (definitions, prototypes) in by_name.values_mut().filter(|(_, prototypes)| !prototypes.is_empty()) {
        let mut unmatched = Vec::new();
        for prototype in prototypes.iter() {
            let wanted = spelling(prototype);
            let same = Vec::from_iter(definitions.iter_mut().filter(|one| spelling(&one.all[0]) == wanted));
            unmatched.extend(same.is_empty().then_some(*prototype));
            same.into_iter().for_each(|definition| definition.all.push((*prototype).clone()));
        }
        // A prototype may spell a type in another way, or belong to an overload that another source defines.
        for prototype in &unmatched {
            let shape = |one: &Declaration| {
                (
                    one.name.clone(),
                    one.signature().map(|own| (own.template.as_ref().map(Vec::len), own.parameters.len())),
                )
            };
            let is_lone = unmatched.iter().filter(|other| shape(other) == shape(prototype)).count() == 1;
            match &mut Vec::from_iter(
                definitions.iter_mut().filter(|one| one.all.len() == 1 && shape(&one.all[0]) == shape(prototype)),
            )[..]
            {
                [only] if is_lone => only.all.push((*prototype).clone()),
                [_, ..] if has_requirement(prototype) => {
                    return Err(unclear(prototype)
                        .fix("spell the parameters' types as in the definition, or move the comment there"));
                }
                _ => {}
            }
        }
    }
    Ok(by_name.into_iter().map(|(name, (all, _))| (name, all.into_iter().map(Rc::new).collect())).collect())
}

/// A kernel's name and its parameters' types, with a number for each name of a template parameter.
fn spelling(declaration: &Declaration) -> (&str, Vec<Vec<String>>) {
    let Some(Signature { template, parameters, .. }) = declaration.signature() else { return Default::default() };
    let word = |word: &String| {
        let position = template.iter().flatten().position(|one| one.name.as_ref() == Some(word));
        position.map_or(word.clone(), |index| format!("#{index}"))
    };
    let types = parameters.iter().map(|parameter| parameter.words.iter().map(word).collect());
    (&declaration.name, types.chain(template.iter().map(|list| vec![list.len().to_string()])).collect())
}

/// The definitions that a kernel could come from. Each test is passed over if none would be left.
fn candidates<'a>(kernel: &Kernel, overloads: &'a BTreeMap<&str, Vec<Rc<Declared>>>) -> Vec<&'a Rc<Declared>> {
    let name = demangle::without_arguments(&kernel.name);
    let mut left = Vec::from_iter(overloads.get(name.rsplit("::").next().unwrap_or_default()).into_iter().flatten());
    // The symbol of an `extern "C"` kernel has no namespace.
    left.retain(|one| one.all[0].name == name || kernel.symbol == name);
    left.retain(|one| one.signature().is_some_and(|own| own.template.is_some() == kernel.name.ends_with('>')));
    let parameters = kernel.parameters.as_deref().unwrap_or_default();
    let tests: [&dyn Fn(&Signature) -> bool; 3] = [
        &|own| own.parameters.len() == kernel.layouts.len(),
        &|own| own.template.as_ref().is_none_or(|list| list.len() == demangle::last_list(&kernel.name).len()),
        &|own| own.parameters.iter().map(|one| &one.name).eq(parameters.iter().map(|one| &one.name)),
    ];
    for test in tests {
        if left.len() > 1 && left.iter().any(|one| one.signature().is_some_and(test)) {
            left.retain(|one| one.signature().is_some_and(test));
        }
    }
    left
}
