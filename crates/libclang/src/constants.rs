//! Gives each macro and constant the compiler's value. bindgen works macros out with arithmetic of its own, in 64
//! signed bits and from their first definition.

use super::interview::Interview;
use super::output::{Output, owner};
use super::survey::{Macro, Survey};
use cudagen_base::identifier::identifier;
use cudagen_codegen::{Generated, Request};
use cudagen_cpp::interface::{HostAnswer, HostQuestion, NotBound, Number};
use std::collections::HashMap;
use syn::{Expr, ImplItem, Item, Lit};

/// A constant's value, as bindgen wrote it or as the compiler gives it.
#[derive(PartialEq)]
enum Literal {
    Integer(i128),
    Float(f64),
    Bool(bool),
    Text(Vec<u8>),
}

impl Literal {
    fn read(expression: &Expr) -> Option<Self> {
        match expression {
            Expr::Lit(syn::ExprLit { lit, .. }) => match lit {
                Lit::Int(number) => number.base10_parse().ok().map(Self::Integer),
                Lit::Float(number) => number.base10_parse().ok().map(Self::Float),
                Lit::Bool(value) => Some(Self::Bool(value.value)),
                Lit::ByteStr(text) => Some(Self::Text(text.value())),
                _ => None,
            },
            Expr::Unary(negated) => match Self::read(&negated.expr)? {
                Self::Integer(value) => Some(Self::Integer(-value)),
                Self::Float(value) => Some(Self::Float(-value)),
                _ => None,
            },
            // An enumerator, such as `Mode(1)`.
            Expr::Call(call) => Self::read(call.args.first()?),
            _ => None,
        }
    }

    /// Whether the two are the same number, as an `int` of 1 and `true` are.
    fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Bool(flag), Self::Integer(number)) | (Self::Integer(number), Self::Bool(flag)) => {
                i128::from(*flag) == *number
            }
            (Self::Float(a), Self::Float(b)) if a.is_nan() => b.is_nan(),
            _ => self == other,
        }
    }

    /// The value as Rust. `float` is the type that has the constants for values which no literal can spell.
    fn code(&self, float: &str) -> String {
        match self {
            Self::Integer(value) => value.to_string(),
            Self::Bool(value) => value.to_string(),
            Self::Float(value) if value.is_nan() => format!("{float}::NAN"),
            Self::Float(value) if value.is_infinite() => {
                format!("{}{float}::INFINITY", if *value < 0.0 { "-" } else { "" })
            }
            Self::Float(value) if float == "f32" => format!("{:?}", *value as f32),
            Self::Float(value) => format!("{value:?}"),
            Self::Text(bytes) => format!("b\"{}\"", bytes.escape_ascii()),
        }
    }
}

/// The compiler's value, and the Rust type of its C++ type.
fn typed(question: &HostQuestion, answer: &HostAnswer) -> Option<(Literal, String)> {
    if let HostQuestion::Text(_) = question {
        return Some((Literal::Text(answer.0.clone()), format!("&[u8; {}]", answer.0.len())));
    }
    Some(match answer.number()? {
        Number::Integer { value, signed, size } => {
            (Literal::Integer(value), format!("{}{}", if signed { 'i' } else { 'u' }, size * 8))
        }
        Number::Float { value, size } => (Literal::Float(value), format!("f{}", size * 8)),
        Number::Bool(value) => (Literal::Bool(value), "bool".into()),
    })
}

/// The index of each free constant of the output, by its name.
fn free_constants(output: &Output) -> HashMap<String, usize> {
    let named = |(index, item): (usize, &Item)| match item {
        Item::Const(constant) => Some((constant.ident.to_string(), index)),
        _ => None,
    };
    output.items().iter().enumerate().filter_map(named).collect()
}

/// bindgen takes all the enumerators of an enum without a name once one of them is selected.
pub(crate) fn keep_selected(survey: &Survey, request: &Request, output: &mut Output) {
    for (name, index) in free_constants(output) {
        let declared = survey.constants.get(&(None, name)).filter(|name| survey.declared.contains(*name));
        if declared.is_some_and(|name| !request.selection.admits(name)) {
            output.remove(index);
        }
    }
}

fn written(output: &Output, index: Option<&usize>) -> Option<Literal> {
    let Item::Const(constant) = &output.items()[*index?] else { return None };
    Literal::read(&constant.expr)
}

fn macro_question(name: &str, written: Option<&Literal>) -> HostQuestion {
    match written {
        Some(Literal::Text(_)) => HostQuestion::Text(name.to_owned()),
        _ => HostQuestion::Macro(name.to_owned()),
    }
}

/// The question about a variable or an enumerator that bindgen gave a numeric value.
fn declared_question(survey: &Survey, of: Option<String>, name: &syn::Ident, value: &Expr) -> Option<HostQuestion> {
    let spelling = survey.constants.get(&(of, name.to_string()))?;
    match (value, Literal::read(value)?) {
        (_, Literal::Text(_)) => None,
        (Expr::Call(_), _) => Some(HostQuestion::value_of_enum(spelling)),
        _ => Some(HostQuestion::Number(spelling.clone())),
    }
}

pub(crate) fn questions(survey: &Survey, output: &Output) -> Vec<HostQuestion> {
    let constants = free_constants(output);
    let macros = survey.macros.iter().filter(|one| one.could_be_expression);
    let mut questions: Vec<_> = macros
        .map(|Macro { name, .. }| macro_question(name, written(output, constants.get(&identifier(name))).as_ref()))
        .collect();
    for item in output.items() {
        match item {
            Item::Const(constant) => questions.extend(declared_question(survey, None, &constant.ident, &constant.expr)),
            Item::Impl(block) => {
                for member in &block.items {
                    let ImplItem::Const(constant) = member else { continue };
                    questions.extend(declared_question(survey, owner(item), &constant.ident, &constant.expr));
                }
            }
            _ => {}
        }
    }
    questions
}

pub(crate) fn review(survey: &Survey, interview: &Interview, output: &mut Output, generated: &mut Generated) {
    if interview.has_compiler() {
        review_declared(survey, interview, output, generated);
        review_macros(survey, interview, output, generated);
    }
}

const DIFFERS: &str = "its value is not the same in all sources";

fn review_macros(survey: &Survey, interview: &Interview, output: &mut Output, generated: &mut Generated) {
    let constants = free_constants(output);
    let taken = output.identifiers();
    for Macro { name, .. } in &survey.macros {
        // A macro may stand in front of an enumerator or a variable of its own name, which has been dealt with.
        if survey.constants.contains_key(&(None, name.clone())) {
            continue;
        }
        let rust_name = identifier(name);
        let index = constants.get(&rust_name);
        let written = written(output, constants.get(&rust_name));
        let question = macro_question(name, written.as_ref());
        let mut answers: Vec<_> =
            interview.answers(&question).iter().filter_map(|answer| typed(&question, answer)).collect();
        // C and C++ may give one value different types.
        answers.dedup_by(|(later, _), (earlier, _)| later.equals(earlier));
        let differs = answers.len() > 1;
        let Some((value, ty)) = answers.pop().filter(|_| !differs) else {
            if let Some(index) = index {
                output.remove(*index);
            }
            if differs {
                generated.refused.push(NotBound::new(name, DIFFERS));
            } else {
                generated.unsupported.push(NotBound::new(
                    name,
                    "it is a macro that the compiler does not take for a number or a plain string",
                ));
            }
            continue;
        };
        // A macro that bindgen works out keeps bindgen's type, which is `f64` even for `0.1f`.
        let are_floats = matches!((&written, &value), (Some(Literal::Float(_)), Literal::Float(_)));
        let ty = if are_floats { "f64".to_owned() } else { ty };
        let Ok(item) = syn::parse_str(&format!("pub const {rust_name}: {ty} = {};", value.code(&ty))) else { continue };
        match index {
            Some(_) if written.is_some_and(|written| written.equals(&value)) => {}
            Some(index) => output.items_mut()[*index] = item,
            // In Rust, a constant takes over every variable of its name, so only one that looks like a constant is added.
            None if taken.contains(&rust_name) || !name.contains(char::is_uppercase) => {
                generated
                    .unsupported
                    .push(NotBound::new(name, "it is a macro whose name would clash with others in Rust"));
            }
            None => output.push(item),
        }
    }
}

/// Variables and enumerators keep their types, which the check of types covers.
fn review_declared(survey: &Survey, interview: &Interview, output: &mut Output, generated: &mut Generated) {
    // Mends one value, and returns whether the constant may stay.
    let mut mend = |of: Option<String>, name: &syn::Ident, ty: &syn::Type, expression: &mut Expr| {
        let Some(question) = declared_question(survey, of, name, expression) else { return true };
        let (value, written) = match interview.answers(&question) {
            [] => return true,
            [answer] => (typed(&question, answer), Literal::read(expression)),
            _ => {
                generated.refused.push(NotBound::new(&name.to_string(), DIFFERS));
                return false;
            }
        };
        let is_f32 = matches!(ty, syn::Type::Path(path) if path.path.is_ident("f32"));
        if let (Some((value, _)), Some(written)) = (value, written)
            && !written.equals(&value)
            && let Ok(corrected) = syn::parse_str(&value.code(if is_f32 { "f32" } else { "f64" }))
        {
            match expression {
                Expr::Call(call) => call.args[0] = corrected,
                other => *other = corrected,
            }
        }
        true
    };
    for index in 0..output.items().len() {
        let of = owner(&output.items()[index]);
        let stays = match &mut output.items_mut()[index] {
            Item::Const(constant) => mend(None, &constant.ident, &constant.ty, &mut constant.expr),
            Item::Impl(block) => {
                for mut member in std::mem::take(&mut block.items) {
                    if let ImplItem::Const(constant) = &mut member
                        && !mend(of.clone(), &constant.ident, &constant.ty, &mut constant.expr)
                    {
                        continue;
                    }
                    block.items.push(member);
                }
                true
            }
            _ => true,
        };
        if !stays {
            output.remove(index);
        }
    }
}
