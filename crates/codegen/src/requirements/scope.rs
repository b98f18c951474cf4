//! Resolves the names in a condition: a kernel's parameters, its template arguments, the launch, and constants.

use super::term::Term;
use crate::declared::Declared;
use crate::families::Argument;
use cudagen_base::text::{join, nearest};
use cudagen_cpp::condition::Expression;
use cudagen_cpp::declarations::Signature;
use cudagen_cpp::interface::{Element, Meaning, Meanings, Parameter, Scalar, Shape, Type, Types};
use std::collections::BTreeMap;

/// What the names in one source's conditions can stand for, apart from a kernel's own parameters.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'a> {
    pub types: &'a Types,
    pub rust_names: &'a BTreeMap<String, String>,
    /// The compiler's answers to the lookups of the source's kernels.
    pub meanings: &'a Meanings,
    /// The user's own types.
    pub mapped: &'a BTreeMap<String, String>,
    pub is_windows: bool,
}

/// The names that one declaration of a kernel can use in its conditions.
pub(super) struct KernelScope<'a> {
    pub around: Surroundings<'a>,
    pub declared: &'a Declared,
    /// The declaration that has the comment. Its names may differ from the definition's.
    pub signature: &'a Signature,
    pub parameters: &'a [Parameter],
    pub arguments: &'a [Argument],
}

/// Why a condition cannot be checked, as a clause, and the fix.
pub(super) struct Fault {
    pub why: String,
    pub fix: String,
}

fn fault(why: String, fix: impl Into<String>) -> Fault {
    Fault { why, fix: fix.into() }
}

/// Adds the C++ of each part of an expression whose value only the compiler knows.
pub(super) fn add_constants(expression: &Expression, signature: &Signature, is_windows: bool, all: &mut Vec<String>) {
    let is_own = |name: &str| {
        let template = signature.template.iter().flatten().map(|one| &one.name);
        signature.parameters.iter().map(|one| &one.name).chain(template).flatten().any(|own| own == name)
    };
    match expression {
        Expression::Path(path) if !is_own(&path[0]) && built_in(path).is_none() => all.push(spelled(path)),
        Expression::SizeOf(ty) if built_in_size(ty, is_windows).is_none() => {
            let is_type = ty.chars().all(|character| is_in_word(character) || ":<>, ".contains(character));
            all.extend((is_type && !ty.split(|c| !is_in_word(c)).any(is_own)).then(|| format!("sizeof({ty})")));
        }
        Expression::Binary(left, _, right) => {
            add_constants(left, signature, is_windows, all);
            add_constants(right, signature, is_windows, all);
        }
        _ => {}
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// A figure of the launch, or a keyword.
fn built_in(path: &[String]) -> Option<Term> {
    let axis = |name: &str| ["x", "y", "z"].iter().position(|other| *other == name);
    let term = match Vec::from_iter(path.iter().map(String::as_str))[..] {
        ["true"] => return Some(Term::Integer(1)),
        ["false" | "nullptr" | "NULL"] => return Some(Term::Integer(0)),
        ["block" | "blockDim", name] => Term::Block(axis(name)?),
        ["grid" | "gridDim", name] => Term::Leaf(format!("Grid({})", axis(name)?)),
        ["shared_bytes"] => Term::Leaf("SharedBytes".into()),
        _ => return None,
    };
    Some(term.named(&spelled(path)))
}

fn built_in_size(spelling: &str, is_windows: bool) -> Option<u64> {
    Scalar::of_spelling(spelling, is_windows).map(Scalar::size).or(spelling.ends_with('*').then_some(8))
}

fn spelled(path: &[String]) -> String {
    let step = |step: &String| if step.parse::<u64>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
    path[0].clone() + &String::from_iter(path[1..].iter().map(step))
}

impl KernelScope<'_> {
    pub fn term(&self, expression: &Expression) -> Result<Term, Fault> {
        Ok(match expression {
            Expression::Integer(value) => Term::Integer(*value),
            Expression::Float(value) => Term::Leaf(format!("Float({value:?})")),
            Expression::Path(path) => self.value(path)?,
            Expression::Length(path) => self.length(path)?.named(&format!("len({})", spelled(path))),
            Expression::SizeOf(ty) => self.size(ty)?.named(&format!("sizeof({ty})")),
            Expression::Binary(left, operator, right) => {
                if let Some(pointer) = self.misplaced_pointer(left, right).filter(|_| operator.starts_with(['<', '>']))
                {
                    return Err(fault(
                        format!("it compares the address `{pointer}` with a number"),
                        format!("did you mean `len({pointer})`?"),
                    ));
                }
                Term::binary(self.term(left)?, operator, self.term(right)?)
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
    fn locate(&self, index: usize, path: &[String]) -> Result<(&Type, u64), Fault> {
        let types = self.around.types;
        let mut ty = &self.parameters[index].ty;
        let mut offset = 0;
        for (depth, step) in path.iter().enumerate().skip(1) {
            let holder = spelled(&path[..depth]);
            let record = if let Type::Named(name) = ty { types.get(name).and_then(|one| one.record()) } else { None };
            let (inner, start) = match (ty, record, step.parse::<u64>()) {
                (Type::Array(element, length), _, Ok(index)) if index < *length => {
                    (&**element, index * element.layout(types).map_or(0, |layout| layout.size))
                }
                (_, Some(record), _) => {
                    let places = record.places(types);
                    let fields = || format!("use one of {}", join(places.iter().map(|field| field.name), ", "));
                    let found = places.iter().rfind(|field| field.name == step);
                    found
                        .map(|field| (field.ty, field.offset))
                        .ok_or_else(|| fault(format!("`{holder}` has no field `{step}`"), fields()))?
                }
                (Type::Pointer { .. }, ..) => {
                    return Err(fault(
                        format!("what `{holder}` points to is on the GPU"),
                        "use values that are passed to the kernel",
                    ));
                }
                _ => {
                    return Err(fault(
                        format!("`{holder}` has no part `{step}`"),
                        "use a struct's field, or an index within an array",
                    ));
                }
            };
            (ty, offset) = (inner, offset + start);
        }
        Ok((ty, offset))
    }

    fn value(&self, path: &[String]) -> Result<Term, Fault> {
        let name = spelled(path);
        let parameter = self.parameter(&path[0]).map(|index| (index, self.locate(index, path)));
        let term = match (parameter, built_in(path)) {
            (Some((index, Ok((ty, offset)))), _) => {
                let scalar = self.scalar(ty).ok_or_else(|| {
                    fault(
                        format!("`{name}` is no number that the host can read"),
                        "use integers, `float`, `double`, enums and pointers",
                    )
                })?;
                Term::Leaf(format!("Value({index}, {offset}, {scalar})"))
            }
            (_, Some(term)) => return Ok(term),
            (Some((_, Err(error))), None) => return Err(error),
            (None, None) => match self.template_argument(&name) {
                Some(Argument { number: Some(number), .. }) => Term::Integer(number.value),
                _ => self.constant(&name)?.ok_or_else(|| self.unknown(&name))?,
            },
        };
        Ok(term.named(&name))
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

    /// The value that the compiler gives an expression at the kernel's definition, if it is a number.
    fn constant(&self, expression: &str) -> Result<Option<Term>, Fault> {
        let lookups = self.declared.lookups(expression);
        let meanings = lookups.map(|lookup| self.around.meanings.get(&lookup).cloned().unwrap_or(Meaning::Unknown));
        let value = match meanings.reduce(Meaning::and) {
            Some(Meaning::Constant(value)) if !value.is_array => value,
            Some(Meaning::KernelsOwn(name)) => {
                return Err(fault(
                    format!("`{expression}` depends on the kernel's own `{name}`, which is not known outside it"),
                    format!("define `{name}` above the kernel, or write the condition without it"),
                ));
            }
            Some(Meaning::Varies) => {
                return Err(fault(
                    format!("`{expression}` is not the same for all architectures and definitions of the kernel"),
                    "use a constant that suits them all, or make it a template parameter",
                ));
            }
            _ => return Ok(None),
        };
        let float = |number: f64| Some(Term::Leaf(format!("Float(f64::from_bits({}))", number.to_bits())));
        Ok(value.elements().next().and_then(|element| match element {
            Element::Signed(number) => Some(Term::Integer(number)),
            Element::Unsigned(number) => i128::try_from(number).ok().map(Term::Integer),
            Element::Single(number) => float(number.into()),
            Element::Double(number) => float(number),
        }))
    }

    fn unknown(&self, name: &str) -> Fault {
        let own = self.signature.parameters.iter().map(|one| &one.name);
        let values = self.signature.template.iter().flatten().filter(|one| !one.is_type).map(|one| &one.name);
        let known = Vec::from_iter(own.chain(values).flatten().map(String::as_str).chain([
            "block.x",
            "grid.x",
            "shared_bytes",
        ]));
        let fix = match nearest(name, known.iter().copied()).filter(|guess| *guess != name) {
            Some(guess) => format!("did you mean `{guess}`? A constant must be defined above the kernel"),
            None => format!("use {}, or a constant that is defined above the kernel", known.join(", ")),
        };
        fault(format!("`{name}` is not known"), fix)
    }

    fn length(&self, path: &[String]) -> Result<Term, Fault> {
        let index = self.parameter(&path[0]).ok_or_else(|| self.unknown(&path[0]))?;
        match self.locate(index, path)? {
            (ty, _) if path.len() == 1 && ty.is_data_pointer() => {
                let pointer = self.parameters[..index].iter().filter(|one| one.ty.is_data_pointer()).count();
                Ok(Term::Leaf(format!("Length({pointer})")))
            }
            (ty, offset) if ty.is_data_pointer() => Ok(Term::Leaf(format!("FieldLength({index}, {offset})"))),
            (Type::Array(_, length), _) => Ok(Term::Integer((*length).into())),
            _ => Err(fault(format!("`{}` is no pointer", spelled(path)), "take the `len` of a pointer")),
        }
    }

    fn size(&self, name: &str) -> Result<Term, Fault> {
        let Surroundings { types, rust_names, is_windows, .. } = self.around;
        let argument = self.template_argument(name).map(|argument| argument.spelling.as_str());
        let spelling = argument.unwrap_or(name);
        // Only the compiler's spelling is a whole name. One that the user wrote may mean a type of any namespace.
        let of_argument = || Some(types.get(rust_names.get(argument?)?)?.layout?.size);
        match built_in_size(spelling, is_windows).or_else(of_argument) {
            Some(size) => Ok(Term::Integer(size.into())),
            None => self.constant(&format!("sizeof({name})"))?.ok_or_else(|| {
                let fix = "use `sizeof` on a type that is defined above the kernel, \
                           or on a template parameter that the kernel's signature uses";
                fault(format!("the size of `{spelling}` is not known"), fix)
            }),
        }
    }
}
