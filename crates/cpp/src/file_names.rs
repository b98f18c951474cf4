//! Tells whether preprocessed text uses `__FILE__` only at run time, as in a message.

use super::tokens::{Kind, Token};
use super::{outline, own};
use cudagen_base::collections::Collect;

const LIBRARY_FUNCTIONS: &[&str] =
    &["__assert_fail", "printf", "fprintf", "sprintf", "snprintf", "puts", "fputs", "perror"];

/// Whether a constant could depend on the path of a file with one of these names.
///
/// It cannot if each string that ends in such a name is a whole argument of a plain function.
pub fn may_be_evaluated(text: &str, names: &[String], is_system: impl Fn(&str) -> bool) -> bool {
    let tokens = own::tokens(text, is_system, |_| false, &mut blake3::Hasher::new());
    let mut is_plain = LIBRARY_FUNCTIONS.iter().map(|name| (*name, true)).into_map();
    for function in outline::functions(&tokens) {
        *is_plain.entry(function.name).or_insert(true) &= !function.evaluated && !function.template;
    }
    let is_path =
        |literal: &str| literal.strip_suffix('"').is_some_and(|rest| names.iter().any(|name| rest.ends_with(name)));
    tokens.iter().enumerate().any(|(at, token)| match token.kind {
        Kind::Literal if is_path(token.text) => {
            callee(&tokens, at).is_none_or(|name| is_plain.get(name) != Some(&true))
        }
        Kind::Word => matches!(token.text, "source_location" | "__builtin_FILE"),
        _ => false,
    })
}

/// The function that has the string at `at`, with the strings beside it, as one of its arguments.
fn callee<'a>(tokens: &[Token<'a>], at: usize) -> Option<&'a str> {
    let is_code = |token: &&Token| token.kind != Kind::Directive;
    let is_other = |token: &&Token| token.kind != Kind::Literal;
    let mut before = tokens[..at].iter().rev().filter(is_code).skip_while(|token| !is_other(token)).peekable();
    let after = tokens[at..].iter().filter(is_code).find(is_other)?;
    if !matches!(before.peek()?.text, "(" | ",") || !matches!(after.text, ")" | ",") {
        return None;
    }
    let mut depth = 0;
    let open = before.find(|token| {
        depth += i32::from(matches!(token.text, ")" | "]" | "}")) - i32::from(matches!(token.text, "(" | "[" | "{"));
        depth < 0
    })?;
    let name = before.next().filter(|_| open.text == "(")?.text;
    before.next().is_none_or(|token| !matches!(token.text, "." | "->")).then_some(name)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_argument_of_a_plain_function_is_harmless() {
        let evaluated = |usage: &str| {
            let text =
                format!("void fail(const char*, int);\nconstexpr int hash(const char*);\nvoid f() {{ {usage}; }}");
            super::may_be_evaluated(&text.replace("FILE", "\"src/k.cu\""), &["k.cu".into()], |_| false)
        };
        for usage in
            ["fail(FILE, 1)", "printf(\"at \" FILE \":%d\", g(1))", "__assert_fail(g(), FILE)", "hash(\"other\")"]
        {
            assert!(!evaluated(usage), "{usage}");
        }
        for usage in [
            "k<hash(FILE)>()",
            "char c[sizeof(FILE)]",
            "fail(FILE + 1, 1)",
            "x.fail(FILE)",
            "auto p = FILE",
            "S s{FILE, 1}",
        ] {
            assert!(evaluated(usage), "{usage}");
        }
    }
}
