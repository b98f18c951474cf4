//! Finds the declarations of kernels and of C functions.

use super::{Form, Found, Parameter, Signature, TemplateParameter, closing_angle, items};
use crate::outline::{self, Function, TYPE_WORDS};
use crate::tokens::{Kind, Token};

pub(super) fn find(tokens: &[Token]) -> Vec<Found> {
    let found = |function: &Function| {
        let form = match function {
            Function { global: true, .. } | Function { tile: true, .. } => {
                signature(tokens, function).map_or(Form::Instance { has_body: function.body.is_some() }, Form::Kernel)
            }
            Function { extern_c: true, .. } => Form::Function,
            _ => return None,
        };
        let start = tokens.get(function.span.start)?.start;
        let end = tokens.get(function.parameters.end)?.end();
        Some(Found { name: name(tokens, function), form, start, end })
    };
    outline::functions(tokens).iter().filter_map(found).collect()
}

pub(super) fn name(tokens: &[Token], function: &Function) -> String {
    [&function.scope[..], &qualifiers(tokens, function), &[function.name]].concat().join("::")
}

/// A definition outside its namespace has the rest of its scope in front of its name.
pub(super) fn qualifiers<'a>(tokens: &[Token<'a>], function: &Function) -> Vec<&'a str> {
    let head = &tokens[function.span.start..function.parameters.start.saturating_sub(2).max(function.span.start)];
    let pairs = head.rchunks_exact(2).take_while(|pair| pair[1].text == "::" && pair[0].text != "void");
    let mut qualifiers = Vec::from_iter(pairs.map(|pair| pair[0].text));
    qualifiers.reverse();
    qualifiers
}

/// Returns `None` for a specialisation or an explicit instantiation, which stand for their template.
fn signature(tokens: &[Token], function: &Function) -> Option<Signature> {
    let mut template = None;
    if function.template {
        let open = function.span.clone().find(|at| tokens.get(*at).is_some_and(|token| token.text == "template"))? + 1;
        let close = closing_angle(tokens, open).filter(|close| tokens[open].text == "<" && *close > open + 1)?;
        template = Some(items(&tokens[open + 1..close]).into_iter().map(template_parameter).collect());
    }
    let list = tokens.get(function.parameters.clone()).filter(|list| !matches!(list, [only] if only.text == "void"));
    let parameter = |(item, name): (&[Token], Option<String>)| {
        let words = item.iter().map(|token| token.text).take_while(|word| *word != "=");
        let words = words.filter(|word| Some(*word) != name.as_deref() && !word.contains("restrict"));
        Parameter { words: words.map(str::to_owned).collect(), name }
    };
    let parameters = items(list.unwrap_or_default()).into_iter().zip(function.parameter_names(tokens));
    Some(Signature {
        is_definition: function.body.is_some(),
        template,
        parameters: parameters.map(parameter).collect(),
    })
}

fn template_parameter(item: &[Token]) -> TemplateParameter {
    // An `=` inside the arguments of `enable_if` is part of another token.
    let head = &item[..item.iter().position(|token| token.text == "=").unwrap_or(item.len())];
    let is_name = |token: &&Token| {
        token.kind == Kind::Word && !TYPE_WORDS.contains(&token.text) && !["class", "typename"].contains(&token.text)
    };
    let name = head.last().filter(is_name).filter(|_| head.len() > 1 && head[head.len() - 2].text != "::");
    let words = Vec::from_iter(head.iter().map(|token| token.text).filter(|word| *word != "."));
    TemplateParameter {
        name: name.map(|token| token.text.to_owned()),
        is_type: matches!(words[..], ["class" | "typename"] | ["class" | "typename", _] | ["template", ..]),
        is_pack: words.len() < head.len(),
        is_size: words.contains(&"size_t"),
        has_default: head.len() < item.len(),
    }
}
