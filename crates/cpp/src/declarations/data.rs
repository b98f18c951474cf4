//! Finds the types with their members, and the variables outside functions.

use super::{Form, Found, closing_angle, items};
use crate::outline::TAKE_PARENTHESES;
use crate::tokens::{Kind, Token, closing};

/// Deeper namespaces and classes are passed over, so that no text can overflow the stack.
const DEEPEST: usize = 64;

/// The namespace or the class that a declaration stands in.
#[derive(Clone, Copy, Default)]
struct Parent<'a> {
    name: &'a str,
    is_record: bool,
    /// A template's constants have no value until it is instantiated.
    is_template: bool,
    depth: usize,
}

pub(super) fn find(tokens: &[Token]) -> Vec<Found> {
    let mut found = Vec::new();
    read_block(tokens, Parent::default(), &mut found);
    found
}

impl Parent<'_> {
    fn qualify(&self, name: &str) -> String {
        if self.name.is_empty() || name.is_empty() {
            format!("{}{name}", self.name)
        } else {
            format!("{}::{name}", self.name)
        }
    }
}

fn read_block(mut tokens: &[Token], scope: Parent, found: &mut Vec<Found>) {
    while !tokens.is_empty() && scope.depth < DEEPEST {
        if let [access, colon, rest @ ..] = tokens
            && colon.text == ":"
            && ["public", "protected", "private"].contains(&access.text)
        {
            tokens = rest;
            continue;
        }
        let (head, length) = statement(tokens);
        read_statement(&tokens[..length], &head, scope, found);
        tokens = &tokens[length..];
    }
}

/// The indices of a statement's tokens that stand in no brackets and are no attribute, and its length.
///
/// A function ends with its body, and so does a namespace.
pub(super) fn statement(tokens: &[Token]) -> (Vec<usize>, usize) {
    let mut head = Vec::new();
    let mut at = 0;
    let mut ends_with_block = false;
    let mut has_value = false;
    while let Some(token) = tokens.get(at) {
        let next = tokens.get(at + 1).map_or("", |token| token.text);
        let last = match token.text {
            ";" => return (head, at + 1),
            word if next == "(" && TAKE_PARENTHESES.contains(&word) => closing(tokens, at + 1),
            "[" if next == "[" => closing(tokens, at),
            text => {
                let follows_operator = at > 0 && tokens[at - 1].text == "operator";
                head.push(at);
                has_value |= text == "=" && !ends_with_block && !follows_operator;
                ends_with_block |= !has_value && (matches!(text, "(" | "namespace") || token.kind == Kind::Literal);
                match text {
                    "{" if ends_with_block => return (head, closing(tokens, at).map_or(tokens.len(), |end| end + 1)),
                    "(" | "[" | "{" => closing(tokens, at),
                    "<" if !has_value && !follows_operator => closing_angle(tokens, at).or(Some(at)),
                    _ => Some(at),
                }
            }
        };
        at = last.map_or(tokens.len(), |last| last + 1);
    }
    (head, tokens.len())
}

fn read_statement(tokens: &[Token], head: &[usize], scope: Parent, found: &mut Vec<Found>) {
    let words = Vec::from_iter(head.iter().map(|at| tokens[*at].text));
    let is_template = scope.is_template || words.first() == Some(&"template");
    let inner = Parent { depth: scope.depth + 1, is_template, ..scope };
    let start = tokens[0].start;
    let brace = words.iter().position(|word| *word == "{");
    let body = brace.and_then(|brace| tokens.get(head[brace] + 1..closing(tokens, head[brace])?)).unwrap_or_default();
    let before = &words[..brace.unwrap_or(0)];
    match before {
        ["extern", literal] if literal.starts_with('"') => return read_block(body, inner, found),
        ["namespace", name @ ..] | ["inline", "namespace", name @ ..] => {
            return read_block(body, Parent { name: &scope.qualify(&name.concat()), ..inner }, found);
        }
        _ => {}
    }
    let keyword = before.iter().rposition(|word| ["struct", "class", "union", "enum"].contains(word));
    let mut declarators = 0;
    if let (Some(keyword), Some(brace)) = (keyword.filter(|_| !before.contains(&"(") && !before.contains(&"=")), brace)
    {
        let own =
            Vec::from_iter(before[keyword + 1..].iter().copied().take_while(|word| ![":", "final"].contains(word)));
        // A specialisation has no name of its own.
        if own.contains(&"<") {
            return;
        }
        let alias = words.get(brace + 1).filter(|_| own.is_empty() && before.contains(&"typedef"));
        let name = alias.map_or(own.concat(), |alias| (*alias).to_owned());
        let qualified = scope.qualify(&name);
        let end = tokens[tokens.len() - 1].end();
        if !name.is_empty() {
            found.push(Found { name: qualified.clone(), form: Form::Type, start, end });
        }
        if !before.contains(&"enum") {
            read_block(body, Parent { name: &qualified, is_record: true, ..inner }, found);
        } else if !is_template {
            let of = if name.is_empty() { "" } else { &qualified };
            let is_scoped = before[keyword] != "enum";
            read_enumerators(body, of, if is_scoped { Parent { name: of, ..inner } } else { scope }, found);
        }
        declarators = brace + 1;
    }
    let is_value = |word: &&&str| **word != "=";
    let declares_no_data = ["(", "typedef", "using", "friend", "template", "operator", "namespace"];
    let is_forward = matches!(words[..], ["struct" | "class" | "union" | "enum", _] | ["enum", "class", ..]);
    if !is_forward && !words.iter().take_while(is_value).any(|word| declares_no_data.contains(word)) {
        read_variables(tokens, head, declarators, scope, found);
    }
}

fn read_enumerators(body: &[Token], of: &str, scope: Parent, found: &mut Vec<Found>) {
    for item in items(body) {
        if let (Some(first), Some(last)) = (item.first().filter(|first| first.kind == Kind::Word), item.last()) {
            let form = Form::Enumerator { of: of.to_owned() };
            found.push(Found { name: scope.qualify(first.text), form, start: first.start, end: last.end() });
        }
    }
}

/// The declarators start at the index `from` of `head`.
fn read_variables(tokens: &[Token], head: &[usize], from: usize, scope: Parent, found: &mut Vec<Found>) {
    let has = |wanted: &str| {
        head.iter().map(|at| tokens[*at].text).take_while(|word| *word != "=").any(|word| word == wanted)
    };
    let form = match scope.is_record && !has("static") {
        true => Form::Field,
        false if scope.is_template => return,
        false => Form::Variable { is_constant: has("constexpr") || has("const"), is_size: has("size_t") },
    };
    let Some(first) = head.get(from) else { return };
    let mut rest = &head[from..];
    for item in items(&tokens[*first..]) {
        let Some(end) = item.last().map(Token::end) else { continue };
        let own;
        (own, rest) = rest.split_at(rest.partition_point(|at| tokens[*at].start < end));
        let before_value =
            own.iter().map(|at| &tokens[*at]).take_while(|token| !["=", "[", "{", ":"].contains(&token.text));
        if let Some(name) = before_value.last().filter(|name| name.kind == Kind::Word) {
            found.push(Found { name: scope.qualify(name.text), form: form.clone(), start: tokens[0].start, end });
        }
    }
}
