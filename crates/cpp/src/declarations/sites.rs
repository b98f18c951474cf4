//! Finds where each kernel is defined, so that the compiler can be asked what a name means there.

use super::{Place, functions, items, places};
use crate::outline::{self, Function, TYPE_WORDS};
use crate::own;
use crate::tokens::{Kind, Token, closing};
use cudagen_base::collections::Collect;
use std::collections::BTreeSet;

/// The attribute in which each kernel carries expressions, so that their macros are expanded where it stands.
pub const ATTRIBUTE: &str = "__cudagen_expressions";
/// The words that can stand in front of a name without declaring it.
const NOT_TYPES: &[&str] = &["return", "else", "do", "sizeof", "const", "volatile", "and", "or", "not", "new"];

/// A kernel's definition.
pub struct Site {
    /// Its name and its first line, as its [`super::Declaration`] has them.
    pub name: String,
    pub line: u64,
    /// Where it starts in the text.
    pub start: usize,
    /// The namespaces that only its name enters, as `sim` in `void sim::step()`.
    pub qualifiers: Vec<String>,
    /// The arguments of its [`ATTRIBUTE`].
    pub expansions: Vec<String>,
    /// The names that its parameters or its body may declare, macros included.
    pub own_names: BTreeSet<String>,
}

/// `text` must have kept its `#define` lines.
pub fn read(text: &str, is_system: &dyn Fn(&str) -> bool) -> Vec<Site> {
    let all = own::tokens(text, is_system, |_| false, &mut blake3::Hasher::new());
    let (directives, code): (Vec<Token>, Vec<Token>) = all.into_iter().partition(|token| token.kind == Kind::Directive);
    let mut kernels = outline::functions(&code);
    kernels.retain(|function| (function.global || function.tile) && function.body.is_some());
    let places = places(text, &directives, kernels.iter().map(|kernel| code[kernel.span.start].start).collect());
    let site = |(kernel, Place { offset: start, line, .. }): (&Function, Place)| {
        let tokens = &code[kernel.span.start..kernel.span.end.min(code.len())];
        let end = tokens.last().map_or(start, Token::end);
        let inside = directives[directives.partition_point(|one| one.start < start)..].iter();
        let macros = inside.take_while(|one| one.start < end).filter_map(macro_name);
        Site {
            name: functions::name(&code, kernel),
            line,
            start,
            qualifiers: functions::qualifiers(&code, kernel).into_iter().map(str::to_owned).collect(),
            expansions: expansions(tokens),
            own_names: declared_names(tokens).chain(macros).map(str::to_owned).into_set(),
        }
    };
    kernels.iter().zip(places).map(site).collect()
}

fn macro_name<'a>(directive: &Token<'a>) -> Option<&'a str> {
    let rest = directive.text.strip_prefix("#define ").or(directive.text.strip_prefix("#undef "))?;
    rest.split([' ', '(']).next()
}

fn expansions(tokens: &[Token]) -> Vec<String> {
    let open = tokens.iter().position(|token| token.text == ATTRIBUTE).map(|at| at + 1);
    let list = open.and_then(|open| tokens.get(open + 1..closing(tokens, open)?)).unwrap_or_default();
    // Line markers may stand between the tokens, and some operators are two tokens.
    let spelled = |item: &[Token]| {
        let is_apart = |at: usize| at > 0 && item[at - 1].end() < item[at].start;
        (0..item.len()).flat_map(|at| [if is_apart(at) { " " } else { "" }, item[at].text]).collect()
    };
    items(list).into_iter().map(spelled).collect()
}

fn declared_names<'a>(tokens: &[Token<'a>]) -> impl Iterator<Item = &'a str> {
    let mut is_in_using = false;
    tokens.windows(3).filter_map(move |window| {
        let [before, name, after] = window else { return None };
        is_in_using = before.text == "using" && name.text != "namespace" || is_in_using && before.text != ";";
        let follows_type = before.kind == Kind::Word && !NOT_TYPES.contains(&before.text);
        let is_declared = match after.text {
            "=" => ![".", "->", "::"].contains(&before.text),
            ";" if is_in_using => true,
            ";" | "," | ")" | ">" | "{" | "(" | "[" => follows_type,
            _ => false,
        };
        (is_declared && name.kind == Kind::Word && !TYPE_WORDS.contains(&name.text)).then_some(name.text)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kernel_shows_its_expansions_and_the_names_that_it_declares() {
        let text = "# 7 \"k.cu\"\nnamespace a { template <int N> __attribute__((__cudagen_expressions((1 &&\n# 7\nX), (Y<1, 2>))))\n\
                    __attribute__((global)) void b::k(const Params p) {\n#define M 1\n\
                    constexpr unsigned int L = USED, O{}; using c::U; s.field = 1; return USED; } }";
        let [site] = &super::read(text, &|_| false)[..] else { panic!("there is one kernel") };
        assert_eq!((site.name.as_str(), site.line, site.qualifiers.concat().as_str()), ("a::b::k", 7, "b"));
        assert_eq!(site.expansions, ["(1 && X)", "(Y<1, 2>)"]);
        assert_eq!(Vec::from_iter(&site.own_names), ["L", "M", "N", "U", "p"]);
    }
}
