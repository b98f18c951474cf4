//! Finds the declarations of each kernel that the compiler made.

use super::groups::Groups;
use cudagen_base::collections::Collect;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::text::join;
use cudagen_cpp::comments::DocLine;
use cudagen_cpp::declarations::{Declaration, Form, Signature};
use cudagen_cpp::demangle;
use cudagen_cpp::interface::{Kernel, Lookup};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

const TELL_APART: &str = "give overloads different names for their parameters, and each definition of one kernel the same names and conditions";

type Overloads<'a> = BTreeMap<&'a str, Vec<Rc<Declared>>>;

/// One overload of a kernel, or one template: its definition, and the declarations that go with it.
#[derive(Clone, Default)]
pub struct Declared {
    /// Its place among the source's declarations.
    pub order: usize,
    /// The definition comes first. This is empty where it is not known which one a kernel is.
    pub all: Vec<Declaration>,
    /// The lines of the other definitions that the kernel may come from, which all have the same conditions.
    pub other_lines: Vec<u64>,
}

impl Declared {
    pub fn signature(&self) -> Option<&Signature> {
        self.all.first()?.signature()
    }

    fn place(&self) -> (&str, u64) {
        (&self.all[0].file, self.all[0].line)
    }

    pub fn requirements(&self) -> impl Iterator<Item = &DocLine> {
        self.all.iter().flat_map(|declaration| &declaration.doc).filter(|line| line.requirement().is_some())
    }

    /// The question what an expression means, for each definition.
    pub fn lookups(&self, expression: &str) -> impl Iterator<Item = Lookup> {
        self.all.first().into_iter().flat_map(move |definition| {
            let lines = self.other_lines.iter().copied().chain([definition.line]);
            lines.map(move |line| Lookup { kernel: definition.name.clone(), line, expression: expression.to_owned() })
        })
    }

    fn conditions(&self) -> BTreeSet<&str> {
        self.requirements().filter_map(DocLine::requirement).into_set()
    }

    fn demands_the_same_as(&self, other: &Self) -> bool {
        let names = |one: &Self| {
            let signature = one.signature().cloned().unwrap_or_default();
            let template = signature.template.into_iter().flatten().map(|parameter| parameter.name);
            Vec::from_iter(template.chain(signature.parameters.into_iter().map(|parameter| parameter.name)))
        };
        // One macro may make several overloads, and each branch of an `#if` may define the same kernel.
        let is_made_together =
            self.place() == other.place() && (self.conditions().is_empty() || names(self) == names(other));
        (is_made_together || self.signature() == other.signature()) && self.conditions() == other.conditions()
    }

    /// The comments of all its declarations, each once.
    pub fn doc(&self) -> Vec<DocLine> {
        let mut lines = Vec::new();
        for (index, declaration) in self.all.iter().enumerate() {
            let says_the_same = |other: &Declaration| {
                other.doc.iter().map(|line| &line.text).eq(declaration.doc.iter().map(|line| &line.text))
            };
            if !declaration.doc.is_empty() && !self.all[..index].iter().any(says_the_same) {
                lines.extend((!lines.is_empty()).then(DocLine::default));
                lines.extend_from_slice(&declaration.doc);
            }
        }
        lines
    }
}

/// The declarations of each of a source's kernels, in the order of `kernels`.
pub(crate) fn of_kernels(kernels: &[Kernel], declarations: &[Declaration]) -> Result<Vec<Rc<Declared>>> {
    let overloads = overloads(declarations)?;
    let unknown = Rc::new(Declared { order: usize::MAX, ..Declared::default() });
    let candidates = Vec::from_iter(kernels.iter().map(|kernel| candidates(kernel, &overloads)));
    let mut alike = Groups::default();
    for (index, candidates) in candidates.iter().enumerate() {
        alike.add(&join(candidates.iter().map(|one| one.order), " "), index);
    }
    let specialised = declarations.iter().filter(|one| one.form == Form::Instance { has_body: true });
    let specialised = specialised.map(|one| one.name.as_str()).into_set();
    let mut found = vec![unknown; kernels.len()];
    for (_, indices) in alike.iter() {
        let candidates = &candidates[indices[0]];
        // Overloads whose parameters have the same names are told apart by the order of their lines.
        let mut lines = Vec::from_iter(indices.iter().map(|index| kernels[*index].line));
        lines.sort();
        lines.dedup();
        let is_ordered = lines.len() == candidates.len()
            && candidates.is_sorted_by_key(|one| one.place().1)
            && candidates
                .iter()
                .all(|one| one.place().0 == candidates[0].place().0 && !specialised.contains(&*one.all[0].name))
            && indices.iter().all(|index| kernels[*index].architectures == kernels[indices[0]].architectures);
        if is_ordered {
            for &index in indices {
                found[index] = candidates[lines.partition_point(|line| *line < kernels[index].line)].clone();
            }
        } else if let [first, others @ ..] = &candidates[..]
            && others.iter().all(|other| other.demands_the_same_as(first))
        {
            let other_lines = others.iter().map(|other| other.place().1).collect();
            let declared = Rc::new(Declared { other_lines, ..Declared::clone(first) });
            for &index in indices {
                found[index] = declared.clone();
            }
        } else if let Some(line) = candidates.iter().flat_map(|one| one.requirements()).next() {
            return Err(unclear(line, &candidates[0].all[0].name).fix(TELL_APART));
        }
    }
    refuse_passed_over(kernels, &found, &overloads)?;
    Ok(found)
}

/// Refuses the conditions of a definition that no kernel was traced to, although one may come from it.
fn refuse_passed_over(kernels: &[Kernel], found: &[Rc<Declared>], overloads: &Overloads) -> Result<()> {
    let mut by_name = Groups::default();
    for (index, kernel) in kernels.iter().enumerate() {
        if !demangle::is_of_a_library(&kernel.name) {
            by_name.add(&demangle::unqualified(&kernel.symbol), index);
        }
    }
    for (name, indices) in by_name.iter() {
        let traced = Vec::from_iter(indices.iter().map(|index| &*found[*index]));
        for definition in overloads.get(name.as_str()).into_iter().flatten() {
            let Some(line) = definition.requirements().next() else { continue };
            let own = &definition.all[0];
            let is_template = own.defined_template().is_some();
            let is_traced = |one: &&Declared| one.order == definition.order || one.other_lines.contains(&own.line);
            // A template may simply have no instance.
            let may_come_from_it = |one: &&Declared| {
                one.all
                    .first()
                    .is_none_or(|other| other.name == own.name && (!is_template || spelling(other) == spelling(own)))
            };
            if !traced.iter().any(is_traced) && traced.iter().any(may_come_from_it) {
                return Err(unclear(line, &own.name).fix(TELL_APART));
            }
        }
    }
    Ok(())
}

/// Refuses a `@requires` above a prototype that no source joins to a definition, where one may define its kernel.
pub fn check_prototypes(sources: &[&[Declaration]]) -> Result<()> {
    let all = || sources.iter().copied().flatten();
    let is_definition = |one: &Declaration| one.signature().is_some_and(|signature| signature.is_definition);
    let prototypes = all().filter(|one| one.signature().is_some() && !is_definition(one));
    let required = Vec::from_iter(prototypes.filter_map(|one| Some((one, first_requirement(one)?))));
    if required.is_empty() {
        return Ok(());
    }
    let identity = |one: &Declaration, line: &DocLine| format!("{} {}", line.place(), one.name);
    let mut joined = BTreeSet::new();
    for declarations in sources {
        for declared in overloads(declarations)?.values().flatten() {
            joined.extend(declared.all.iter().filter_map(|one| Some(identity(one, first_requirement(one)?))));
        }
    }
    let defined = all().filter(|one| is_definition(one)).map(|one| one.split_name().1).into_set();
    let is_lost = |(one, line): &(&Declaration, &DocLine)| {
        !joined.contains(&identity(one, line)) && defined.contains(one.split_name().1)
    };
    match required.into_iter().find(is_lost) {
        Some((prototype, line)) => Err(unclear(line, &prototype.name).fix(
            "move the comment above the definition, or have that source include this prototype and spell it alike",
        )),
        None => Ok(()),
    }
}

fn unclear(line: &DocLine, name: &str) -> Error {
    let summary = format!("it is not clear which definition of `{name}` this `@requires` is for");
    Error::new(ErrorKind::Bindings, summary).within(line.place())
}

fn first_requirement(declaration: &Declaration) -> Option<&DocLine> {
    declaration.doc.iter().find(|line| line.requirement().is_some())
}

/// The definitions by their unqualified names, each with its other declarations.
fn overloads(declarations: &[Declaration]) -> Result<Overloads<'_>> {
    let mut by_name = Groups::default();
    for (order, declaration) in declarations.iter().enumerate() {
        if declaration.signature().is_some() {
            by_name.add(declaration.split_name().1, order);
        }
    }
    let mut overloads = Overloads::new();
    for (_, orders) in by_name.iter() {
        let mut definitions = Vec::new();
        let mut prototypes = Vec::new();
        for &order in orders {
            let declaration = &declarations[order];
            if declaration.signature().is_some_and(|signature| signature.is_definition) {
                definitions.push(Declared { order, all: vec![declaration.clone()], other_lines: Vec::new() });
            } else {
                prototypes.push(declaration);
            }
        }
        join_prototypes(&mut definitions, &prototypes)?;
        overloads.insert(declarations[orders[0]].split_name().1, definitions.into_iter().map(Rc::new).collect());
    }
    Ok(overloads)
}

/// Adds each prototype to the definitions of its name that it declares.
fn join_prototypes(definitions: &mut [Declared], prototypes: &[&Declaration]) -> Result<()> {
    let mut unmatched = Vec::new();
    for &prototype in prototypes {
        let wanted = spelling(prototype);
        let mut is_matched = false;
        for definition in definitions.iter_mut().filter(|one| spelling(&one.all[0]) == wanted) {
            definition.all.push(prototype.clone());
            is_matched = true;
        }
        if !is_matched {
            unmatched.push(prototype);
        }
    }
    // A prototype may spell a type in another way, or belong to an overload that another source defines.
    for &prototype in &unmatched {
        let counts =
            |one: &Declaration| one.signature().map(|own| (own.template.as_ref().map(Vec::len), own.parameters.len()));
        let is_alike = |other: &Declaration| other.name == prototype.name && counts(other) == counts(prototype);
        let is_lone = unmatched.iter().filter(|other| is_alike(other)).count() == 1;
        let mut fitting = definitions.iter_mut().filter(|one| one.all.len() == 1 && is_alike(&one.all[0]));
        let Some(definition) = fitting.next() else { continue };
        if is_lone && fitting.next().is_none() {
            definition.all.push(prototype.clone());
        } else if let Some(line) = first_requirement(prototype) {
            return Err(unclear(line, &prototype.name)
                .fix("spell the parameters' types as in the definition, or move the comment there"));
        }
    }
    Ok(())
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
fn candidates<'a>(kernel: &Kernel, overloads: &'a Overloads) -> Vec<&'a Rc<Declared>> {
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
