//! Makes text that was preprocessed for the host fit for a probe, which is device code.
//!
//! There, what the host's side of a `__host__ __device__` function does, such as throwing, is an error.

use cudagen_cpp::outline;
use cudagen_cpp::tokens::{self, closing};

pub(crate) fn for_probe(text: &str) -> String {
    let tokens = tokens::split(text);
    let functions = outline::functions(&tokens);
    // Members and `constexpr` functions keep their bodies.
    without_exceptions(&outline::without_bodies(text, &tokens, functions.iter().filter(|function| !function.evaluated)))
}

fn without_exceptions(text: &str) -> String {
    let all = tokens::split(text);
    let tokens: Vec<_> = all.into_iter().filter(|token| token.kind != tokens::Kind::Directive).collect();
    let word = |at: usize| tokens.get(at).map_or("", |token| token.text);
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    let mut at = 1;
    while at < tokens.len() {
        let cut = match tokens[at].text {
            // Whole statements only, and not `throw()` after a function's parameters.
            "throw" if matches!(word(at - 1), "{" | "}" | ";" | ")" | "else") && word(at + 1) != "(" => {
                let mut end = at;
                while !matches!(word(end), ";" | "") {
                    end = if matches!(word(end), "(" | "{") { closing(&tokens, end).unwrap_or(end) } else { end } + 1;
                }
                Some((end - 1, "__builtin_unreachable()"))
            }
            "try" => Some((at, "")),
            "catch" => closing(&tokens, at + 1).and_then(|end| closing(&tokens, end + 1)).map(|end| (end, "")),
            _ => None,
        };
        if let Some((last, instead)) = cut {
            result.extend([&text[copied..tokens[at].start], instead]);
            (copied, at) = (tokens[last].end(), last);
        }
        at += 1;
    }
    result + &text[copied..]
}

#[cfg(test)]
mod tests {
    #[test]
    fn members_lose_their_exceptions_and_nothing_else() {
        let text = "struct S { int f() throw() { try { if (a) throw E([] { return 1; }); } catch (E& e) { throw; } return 1; } };";
        assert_eq!(
            super::for_probe(text),
            "struct S { int f() throw() {  { if (a) __builtin_unreachable(); }  return 1; } };"
        );
    }
}
