//! Turns a kernel's `@requires` lines into the terms that `templates/runtime/requirements.rs` checks before a launch.

use super::declared::Declared;
use super::emit::filled;
use super::families::Argument;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::text::{join, nearest};
use crate::cpp::condition::{self, Expression};
use crate::cpp::declarations::Signature;
use crate::interface::{Constant, Element, Kernel, Parameter, Scalar, Shape, Type, Types};
use std::collections::BTreeMap;

const OPERATORS: &[(&str, &str)] = &[
    ("+", "Add"),
    ("-", "Subtract"),
    ("*", "Multiply"),
    ("/", "Divide"),
    ("%", "Remainder"),
    ("min", "Min"),
    ("max", "Max"),
    ("==", "Equal"),
    ("!=", "NotEqual"),
    ("<", "Less"),
    ("<=", "LessOrEqual"),
    (">", "Greater"),
    (">=", "GreaterOrEqual"),
    ("&&", "And"),
    ("||", "Or"),
];

/// What the names in one source's conditions can stand for, apart from a kernel's own parameters.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub types: &'a Types,
    pub rust_names: &'a BTreeMap<String, String>,
    pub constants: &'a [Constant],
    /// The user's own types.
    pub mapped: &'a BTreeMap<String, String>,
    pub is_windows: bool,
}

struct Scope<'a> {
    around: Surroundings<'a>,
    /// The declaration that has the comment. Its names may differ from the definition's.
    signature: &'a Signature,
    /// The kernel's name with its namespaces.
    name: &'a str,
    parameters: &'a [Parameter],
    arguments: &'a [Argument],
}

/// A `Requirement` in Rust for each condition.
pub(super) fn of_kernel(kernel: &Kernel, declared: &Declared, around: Surroundings) -> Result<Vec<String>> {
    let mut all = for_filled_structs(kernel, around);
    for declaration in &declared.all {
        let (Some(signature), Ok(parameters)) = (declaration.signature(), &kernel.parameters) else { continue };
        for (line, text) in declaration.doc.iter().filter_map(|line| Some((line.number, line.requirement()?))) {
            let error = |what: &str, why: String| {
                Error::new(ErrorKind::Bindings, format!("error: `@requires {text}` {what}, because {why}"))
                    .within(format_args!("{}:{line}", declaration.file))
            };
            let parts = condition::parse(text).map_err(|why| {
                error("does not parse", why)
                    .fix("write a condition as in `@requires len(y) >= rows * cols && block.x == 256`")
            })?;
            let scope =
                Scope { around, signature, name: &declaration.name, parameters, arguments: &Argument::of(kernel) };
            for (text, expression) in parts {
                let term = scope
                    .term(&expression)
                    .map_err(|(why, fix)| error(&format!("cannot be checked for `{}`", kernel.name), why).fix(fix))?;
                let requirement = format!("Requirement {{ text: {text:?}, term: {term} }}");
                if !all.contains(&requirement) {
                    all.push(requirement);
                }
            }
        }
    }
    Ok(all)
}

/// A struct's buffers were ordered on one stream when it was filled, and the launch must use that one.
fn for_filled_structs(kernel: &Kernel, around: Surroundings) -> Vec<String> {
    let mut all = Vec::new();
    for (index, Parameter { name, ty }) in kernel.parameters.iter().flatten().enumerate() {
        let Type::Named(ty) = ty else { continue };
        let slots = filled::slots(ty, around.types, around.mapped);
        let offsets =
            slots.iter().flat_map(|slot| (0..slot.count.unwrap_or(1)).map(|element| slot.offset + 8 * element));
        let offsets = Vec::from_iter(offsets);
        if !offsets.is_empty() {
            let name = name.clone().unwrap_or_else(|| format!("arg{index}"));
            all.push(format!("Requirement {{ text: {name:?}, term: Ordered({index}, &{offsets:?}) }}"));
        }
    }
    all
}

/// A term in Rust, or what is wrong and its fix.
type Term = Result<String, (String, String)>;

fn named(name: &str, term: String) -> String {
    format!("Named({name:?}, &{term})")
}

fn spelled(path: &[String]) -> String {
    let step = |step: &String| if step.parse::<u64>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
    path[0].clone() + &String::from_iter(path[1..].iter().map(step))
}

impl Scope<'_> {
    fn term(&self, expression: &Expression) -> Term {
        Ok(match expression {
            Expression::Integer(value) => format!("Integer({value})"),
            Expression::Float(value) => format!("Float({value:?})"),
            Expression::Path(path) => self.value(path)?,
            Expression::Length(path) => named(&format!("len({})", spelled(path)), self.length(path)?),
            Expression::SizeOf(ty) => named(&format!("sizeof({ty})"), self.size(ty)?),
            Expression::Binary(left, operator, right) => {
                if let Some(pointer) = self.misplaced_pointer(left, right).filter(|_| operator.starts_with(['<', '>']))
                {
                    return Err((
                        format!("it compares the address `{pointer}` with a number"),
                        format!("did you mean `len({pointer})`?"),
                    ));
                }
                let name = OPERATORS.iter().find(|(symbol, _)| symbol == operator).map_or("", |(_, name)| name);
                format!("Binary(&{}, {name}, &{})", self.term(left)?, self.term(right)?)
            }
        })
    }

    /// The pointer that stands alone on one side of a comparison whose other side has none.
    fn misplaced_pointer(&self, left: &Expression, right: &Expression) -> Option<String> {
        [(left, right), (right, left)].into_iter().find_map(|(one, other)| match one {
            Expression::Path(path) if self.has_address(one) && !self.has_address(other) => Some(spelled(path)),
            _ => None,
        })
    }

    fn has_address(&self, expression: &Expression) -> bool {
        match expression {
            Expression::Path(path) => {
                let located = self.parameter(&path[0]).and_then(|index| self.locate(index, path).ok());
                located.is_some_and(|(ty, _)| ty.is_data_pointer())
            }
            Expression::Binary(left, _, right) => self.has_address(left) || self.has_address(right),
            _ => false,
        }
    }

    fn parameter(&self, name: &str) -> Option<usize> {
        // A pack stands for any number of parameters.
        let single = self.signature.parameters.iter().take_while(|one| !one.words.iter().any(|word| word == "."));
        single.take(self.parameters.len()).position(|one| one.name.as_deref() == Some(name))
    }

    fn template_argument(&self, name: &str) -> Option<&Argument> {
        let single = self.signature.template.iter().flatten().take_while(|one| !one.is_pack);
        single.zip(self.arguments).find(|(one, _)| one.name.as_deref() == Some(name)).map(|(_, argument)| argument)
    }

    /// The type and the offset of a part of the parameter at `index`.
    fn locate(&self, index: usize, path: &[String]) -> Result<(&Type, u64), (String, String)> {
        let (types, mut ty, mut offset) = (self.around.types, &self.parameters[index].ty, 0);
        for (depth, step) in path.iter().enumerate().skip(1) {
            let holder = spelled(&path[..depth]);
            let record = if let Type::Named(name) = ty { types.get(name).and_then(|one| one.record()) } else { None };
            let (inner, start) = match (ty, record, step.parse::<u64>()) {
                (Type::Array(element, length), _, Ok(index)) if index < *length => {
                    (&**element, index * element.layout(types).map_or(0, |layout| layout.size))
                }
                (_, Some(record), _) => {
                    let places = record.places(types);
                    let fields = || format!("use one of {}", join(places.iter().map(|(name, ..)| name), ", "));
                    let found = places.iter().rfind(|(name, ..)| name == step);
                    found
                        .map(|(_, ty, start)| (*ty, *start))
                        .ok_or_else(|| (format!("`{holder}` has no field `{step}`"), fields()))?
                }
                (Type::Pointer { .. }, ..) => {
                    return Err((
                        format!("what `{holder}` points to is on the GPU"),
                        "use values that are passed to the kernel".into(),
                    ));
                }
                _ => {
                    return Err((
                        format!("`{holder}` has no part `{step}`"),
                        "use a struct's field, or an index within an array".into(),
                    ));
                }
            };
            (ty, offset) = (inner, offset + start);
        }
        Ok((ty, offset))
    }

    fn value(&self, path: &[String]) -> Term {
        let (name, parameter) = (spelled(path), self.parameter(&path[0]));
        let of_launch = match path {
            [size, axis] => {
                ["x", "y", "z"].iter().position(|other| other == axis).and_then(|axis| match size.as_str() {
                    "block" | "blockDim" => Some(format!("Block({axis})")),
                    "grid" | "gridDim" => Some(format!("Grid({axis})")),
                    _ => None,
                })
            }
            _ => (name == "shared_bytes").then(|| "SharedBytes".to_owned()),
        };
        let term = match (parameter.map(|index| (index, self.locate(index, path))), of_launch) {
            (Some((index, Ok((ty, offset)))), _) => {
                let scalar = self.scalar(ty).ok_or_else(|| {
                    (
                        format!("`{name}` is no number that the host can read"),
                        "use integers, `float`, `double`, enums and pointers".to_owned(),
                    )
                })?;
                format!("Value({index}, {offset}, {scalar})")
            }
            (_, Some(term)) => term,
            (Some((_, Err(error))), None) => return Err(error),
            (None, None) => match (name.as_str(), self.template_argument(&name)) {
                ("true", _) => return Ok("Integer(1)".into()),
                ("false" | "nullptr" | "NULL", _) => return Ok("Integer(0)".into()),
                (_, Some(Argument { number: Some((_, value)), .. })) => format!("Integer({value})"),
                _ => self.constant(path).ok_or_else(|| self.unknown(&name))?,
            },
        };
        Ok(named(&name, term))
    }

    fn scalar(&self, ty: &Type) -> Option<String> {
        let scalar = match ty {
            Type::Scalar(scalar) => *scalar,
            Type::Pointer { .. } => Scalar::Usize,
            Type::Named(name) => match self.around.types.get(name)?.shape {
                Shape::Enum { underlying, .. } => underlying?,
                _ => return None,
            },
            _ => return None,
        };
        let letter = match scalar {
            Scalar::Float(32 | 64) => 'F',
            Scalar::Signed(..=64) | Scalar::Isize | Scalar::Char => 'I',
            Scalar::Unsigned(..=64) | Scalar::Usize | Scalar::Bool => 'U',
            Scalar::Float(_) | Scalar::Signed(_) | Scalar::Unsigned(_) => return None,
        };
        Some(format!("{letter}{}", scalar.size() * 8))
    }

    fn constant(&self, path: &[String]) -> Option<String> {
        // As in C++, the innermost namespace that has the name decides.
        let scopes = self.name.rmatch_indices("::").map(|(at, _)| &self.name[..at + 2]).chain([""]);
        let mut names = scopes.map(|scope| format!("{scope}{}", path[0]));
        let value =
            names.find_map(|name| self.around.constants.iter().find(|one| one.name == name))?.value.as_ref().ok()?;
        let index = match path {
            [_] if !value.is_array => 0,
            [_, index] if value.is_array => index.parse().ok()?,
            _ => return None,
        };
        Some(match value.elements().nth(index)? {
            Element::Signed(number) => format!("Integer({number})"),
            Element::Unsigned(number) => format!("Integer({})", i128::try_from(number).ok()?),
            Element::Single(number) => format!("Float(f64::from_bits({}))", f64::from(number).to_bits()),
            Element::Double(number) => format!("Float(f64::from_bits({}))", number.to_bits()),
        })
    }

    fn unknown(&self, name: &str) -> (String, String) {
        let own = self.signature.parameters.iter().map(|one| &one.name);
        let values = self.signature.template.iter().flatten().filter(|one| !one.is_type).map(|one| &one.name);
        let known = Vec::from_iter(own.chain(values).flatten().map(String::as_str).chain([
            "block.x",
            "grid.x",
            "shared_bytes",
        ]));
        let fix = match nearest(name, known.iter().copied()).filter(|guess| *guess != name) {
            Some(guess) => format!("did you mean `{guess}`? A constant must be listed in the module's `constants`"),
            None => format!("use {}, or a constant that is listed in the module's `constants`", known.join(", ")),
        };
        (format!("`{name}` is not known"), fix)
    }

    fn length(&self, path: &[String]) -> Term {
        let index = self.parameter(&path[0]).ok_or_else(|| self.unknown(&path[0]))?;
        match self.locate(index, path)? {
            (ty, _) if path.len() == 1 && ty.is_data_pointer() => Ok(format!(
                "Length({})",
                self.parameters[..index].iter().filter(|one| one.ty.is_data_pointer()).count()
            )),
            (ty, offset) if ty.is_data_pointer() => Ok(format!("FieldLength({index}, {offset})")),
            (Type::Array(_, length), _) => Ok(format!("Integer({length})")),
            _ => Err((format!("`{}` is no pointer", spelled(path)), "take the `len` of a pointer".into())),
        }
    }

    fn size(&self, name: &str) -> Term {
        let spelling = self.template_argument(name).map_or(name, |argument| &argument.spelling);
        let Surroundings { types, rust_names, is_windows, .. } = self.around;
        let named = || Some(types.get(rust_names.get(spelling)?)?.layout?.size);
        let size = Scalar::of_spelling(spelling, is_windows)
            .map(Scalar::size)
            .or_else(named)
            .or(spelling.ends_with('*').then_some(8));
        size.map(|size| format!("Integer({size})")).ok_or_else(|| {
            let fix = "use `sizeof` on a template parameter, a built-in type or a type of the signature";
            (format!("the size of `{spelling}` is not known"), fix.to_owned())
        })
    }
}
