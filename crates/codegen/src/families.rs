//! Works out the one generic signature that all instances of a kernel template share.
//!
//! The signature is right for each instance by the compiler's own types. The template's text only gives the names, and
//! chooses where several signatures would be right.

use super::groups::Groups;
use super::passing::Passing;
use cudagen_base::text::join;
use cudagen_cpp::declarations::{Signature, TemplateParameter};
use cudagen_cpp::demangle;
use cudagen_cpp::interface::Kernel;
use std::collections::BTreeMap;

/// One template argument of an instance.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Argument {
    pub number: Option<Number>,
    pub spelling: String,
}

/// A template argument that is an integer, a `bool` or a constant of an enum.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Number {
    /// The type as C++ spells it.
    pub ty: String,
    pub value: i128,
}

impl Argument {
    pub fn of(kernel: &Kernel) -> Vec<Self> {
        let with_casts =
            if kernel.name.ends_with('>') { demangle::name_with_casts(&kernel.symbol) } else { String::new() };
        let number = |text: &str| match text.strip_prefix('(').and_then(|rest| rest.rsplit_once(')')) {
            Some((ty, value)) => Some(Number { ty: ty.to_owned(), value: value.parse().ok()? }),
            None if text == "true" || text == "false" => {
                Some(Number { ty: "bool".into(), value: i128::from(text == "true") })
            }
            None => Some(Number { ty: "int".into(), value: text.parse().ok()? }),
        };
        let pairs = demangle::last_list(&with_casts).into_iter().zip(demangle::last_list(&kernel.name));
        pairs.map(|(cast, spelling)| Self { number: number(cast), spelling: spelling.to_owned() }).collect()
    }
}

pub(crate) struct Instance {
    /// Its index among the module's kernels.
    pub kernel: usize,
    pub name: String,
    pub arguments: Vec<Argument>,
    /// The Rust type for each argument that is a type and that Rust has a name for.
    pub rust_types: Vec<Option<String>>,
    pub passing: Vec<Passing>,
}

/// A template parameter that tells the instances apart.
pub(crate) struct Axis {
    /// Its index among the template's parameters.
    pub position: usize,
    pub name: String,
    pub is_type: bool,
    pub is_size: bool,
    /// Its different arguments. Values are in rising order.
    pub choices: Vec<Choice>,
}

pub(crate) struct Choice {
    pub argument: Argument,
    pub rust_type: Option<String>,
    /// An instance that has it.
    pub example: usize,
}

/// What a kernel parameter's type, or its element's, is in terms of the axes.
#[derive(Debug, PartialEq)]
pub(crate) enum Dependence {
    Fixed,
    /// It is the type argument of this axis.
    Is(usize),
    /// It follows from the type argument of this axis.
    OnOne(usize),
    /// It follows from all type arguments together.
    OnAll,
}

pub(crate) struct Family {
    pub axes: Vec<Axis>,
    pub instances: Vec<Instance>,
    pub parameters: Vec<Dependence>,
    /// The index of each instance, by its [`Self::key`].
    pub by_key: BTreeMap<Vec<i128>, usize>,
}

impl Family {
    /// An error is a clause that says why no generic signature is right.
    ///
    /// `identity` gives Rust types that may be the same the same text, and `is_public` tells whether a trait may name one.
    pub fn new(
        signature: &Signature,
        instances: Vec<Instance>,
        identity: &dyn Fn(&str) -> String,
        is_public: &dyn Fn(&str) -> bool,
    ) -> Result<Self, String> {
        let template = signature.template.as_deref().unwrap_or_default();
        if template.iter().any(|one| one.is_pack) || instances.iter().any(|one| one.arguments.len() != template.len()) {
            return Err("it takes a varying number of template arguments".into());
        }
        // A parameter without a name only constrains the others, as `enable_if` does.
        let named = template.iter().enumerate().filter(|(_, parameter)| parameter.name.is_some());
        let axes = named.map(|(position, parameter)| axis(position, parameter, &instances, identity));
        let mut family =
            Self { axes: axes.collect::<Result<_, _>>()?, instances, parameters: Vec::new(), by_key: BTreeMap::new() };
        for (index, instance) in family.instances.iter().enumerate() {
            if family.by_key.insert(family.key(instance), index).is_some() {
                return Err(format!("there are several kernels for `{}`", instance.name));
            }
        }
        if family.instances.iter().any(|one| one.passing.len() != signature.parameters.len()) {
            return Err("its instances differ in their number of parameters".into());
        }
        for (index, parameter) in signature.parameters.iter().enumerate() {
            let name = parameter.name.as_deref().unwrap_or("a parameter");
            let dependence = family.dependence(index, &parameter.words).map_err(|why| format!("`{name}` {why}"))?;
            let mut types = family.instances.iter().filter_map(|one| one.passing[index].ty());
            if matches!(dependence, Dependence::OnOne(_) | Dependence::OnAll) && !types.all(is_public) {
                return Err(format!(
                    "`{name}` has a type of your own crate, which a public trait may be unable to name"
                ));
            }
            family.parameters.push(dependence);
        }
        Ok(family)
    }

    /// A number for each axis: a value itself, or a type's index among the choices.
    pub fn key(&self, instance: &Instance) -> Vec<i128> {
        let number = |axis: &Axis| match &instance.arguments[axis.position] {
            Argument { number: Some(number), .. } if !axis.is_type => number.value,
            argument => axis.choices.iter().position(|choice| choice.argument == *argument).unwrap_or(0) as i128,
        };
        self.axes.iter().map(number).collect()
    }

    /// The indices of the axes that are types.
    pub fn type_axes(&self) -> Vec<usize> {
        (0..self.axes.len()).filter(|axis| self.axes[*axis].is_type).collect()
    }

    /// `words` are the tokens of the parameter's declared type.
    fn dependence(&self, index: usize, words: &[String]) -> Result<Dependence, &'static str> {
        let column = || self.instances.iter().map(|one| (one, &one.passing[index]));
        let first = &self.instances[0].passing[index];
        if column().any(|(_, passing)| passing.with_type(String::new()) != first.with_type(String::new())) {
            return Err("is passed in different ways in its instances");
        }
        let is_argument = |axis: &usize| {
            column().all(|(one, passing)| {
                passing.ty().is_some() && passing.ty() == one.rust_types[self.axes[*axis].position].as_deref()
            })
        };
        let follows_from = |axes: &[usize]| {
            let mut by_arguments = Groups::default();
            for (number, one) in self.instances.iter().enumerate() {
                let spellings = axes.iter().map(|axis| &one.arguments[self.axes[*axis].position].spelling);
                by_arguments.add(&join(spellings, "\n"), number);
            }
            let passing = |number: &usize| &self.instances[*number].passing[index];
            by_arguments.iter().all(|(_, alike)| alike.iter().all(|number| passing(number) == passing(&alike[0])))
        };
        let (mentioned, others): (Vec<_>, Vec<_>) =
            self.type_axes().into_iter().partition(|axis| words.contains(&self.axes[*axis].name));
        if let Some(axis) = mentioned.iter().copied().find(is_argument) {
            return Ok(Dependence::Is(axis));
        } else if follows_from(&[]) {
            return Ok(Dependence::Fixed);
        }
        match mentioned.iter().chain(&others).find(|axis| follows_from(&[**axis])) {
            Some(axis) => Ok(Dependence::OnOne(*axis)),
            None if follows_from(&self.type_axes()) => Ok(Dependence::OnAll),
            None => Err("has a type that depends on a value among the template arguments"),
        }
    }
}

fn axis(
    position: usize,
    parameter: &TemplateParameter,
    instances: &[Instance],
    identity: &dyn Fn(&str) -> String,
) -> Result<Axis, String> {
    let name = parameter.name.clone().unwrap_or_default();
    let mut choices = Vec::<Choice>::new();
    for (example, instance) in instances.iter().enumerate() {
        let argument = &instance.arguments[position];
        if let Err(place) = choices.binary_search_by(|choice| choice.argument.cmp(argument)) {
            let rust_type = instance.rust_types[position].clone();
            choices.insert(place, Choice { argument: argument.clone(), rust_type, example });
        }
    }
    // A parameter that a concept constrains reads like a value.
    let is_value = |choice: &Choice| {
        choice.argument.number.is_some()
            || choice.argument.spelling.starts_with(['&', '(', '[', '-'])
            || choice.argument.spelling == "nullptr"
            || choice.argument.spelling.contains('{')
    };
    let is_type = parameter.is_type || !choices.iter().any(is_value);
    let first_type = choices.first().and_then(|choice| Some(&choice.argument.number.as_ref()?.ty));
    let has_first_type =
        |choice: &Choice| choice.argument.number.as_ref().is_some_and(|one| Some(&one.ty) == first_type);
    if !is_type && !choices.iter().all(has_first_type) {
        return Err(format!("the arguments for `{name}` are not integers, `bool`s or constants of one enum"));
    }
    let mut by_rust_type = Groups::default();
    for (index, choice) in choices.iter().enumerate() {
        if let Some(rust) = choice.rust_type.as_ref().filter(|_| is_type) {
            by_rust_type.add(&identity(rust), index);
        }
    }
    if let Some((_, same)) = by_rust_type.iter().find(|(_, same)| same.len() > 1) {
        let spellings = same.iter().map(|index| &choices[*index].argument.spelling);
        return Err(format!("`{}` can be one type in Rust", join(spellings, "` and `")));
    }
    Ok(Axis { position, name, is_type, is_size: parameter.is_size, choices })
}
