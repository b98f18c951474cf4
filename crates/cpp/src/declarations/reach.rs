//! Hashes the project's declarations that some names lead to, so that two sources' views of a template can be compared.

use super::data::statement;
use super::items;
use crate::outline::TYPE_WORDS;
use crate::own;
use crate::tokens::{self, Kind, Token, closing};
use cudagen_base::collections::Collect;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// Deeper namespaces are passed over, so that no text can overflow the stack.
const DEEPEST: usize = 64;

/// A hash of the declarations of each qualified name.
pub(crate) type Hashes = BTreeMap<String, String>;

struct Declared<'t, 'a> {
    qualified: String,
    tokens: &'t [Token<'a>],
}

type ByName<'t, 'a> = HashMap<&'a str, Vec<Declared<'t, 'a>>>;

/// What the words of each piece of code lead to in preprocessed text, which must have kept its `#define` lines.
///
/// Names are followed by their spelling alone, so this may find more than the compiler would use.
pub fn from(
    codes: &BTreeMap<String, String>,
    text: &str,
    is_system: &dyn Fn(&str) -> bool,
) -> BTreeMap<String, Hashes> {
    let all = own::tokens(text, is_system, |_| false, &mut blake3::Hasher::new());
    let (directives, tokens): (Vec<Token>, Vec<Token>) =
        all.into_iter().partition(|token| token.kind == Kind::Directive);
    let mut by_name = ByName::new();
    read_block(&tokens, "", 0, &mut by_name);
    codes.iter().map(|(label, code)| (label.clone(), follow(code, &directives, &by_name))).into_map()
}

fn follow<'a>(code: &'a str, directives: &[Token<'a>], by_name: &ByName<'_, 'a>) -> Hashes {
    let mut hashes = Hashes::new();
    let mut waiting = words_after_macros(code, directives, &mut hashes);
    let mut seen = HashSet::new();
    let mut texts = BTreeMap::<&str, BTreeSet<String>>::new();
    while let Some(word) = waiting.pop() {
        for Declared { qualified, tokens } in by_name.get(word).filter(|_| seen.insert(word)).into_iter().flatten() {
            let is_member = |at: usize| at > 0 && [".", "->"].contains(&tokens[at - 1].text);
            let words = (0..tokens.len()).filter(|at| tokens[*at].kind == Kind::Word && !is_member(*at));
            waiting.extend(words.map(|at| tokens[at].text));
            let spelled = tokens.iter().filter(|token| !is_file_name(token)).flat_map(|token| [token.text, " "]);
            texts.entry(qualified).or_default().insert(spelled.collect());
        }
    }
    hashes.extend(texts.into_iter().map(|(name, texts)| (name.to_owned(), hash(&String::from_iter(texts)))));
    hashes
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex().to_string()
}

/// Two sources may reach one header by different paths, which `__FILE__` shows.
fn is_file_name(token: &Token) -> bool {
    token.kind == Kind::Literal && [".h\"", ".hpp\"", ".cuh\"", ".cu\""].iter().any(|end| token.text.ends_with(end))
}

/// The words of `code` and of the macros that it uses at the end of the text. Those macros are added to `hashes`.
fn words_after_macros<'a>(code: &'a str, directives: &[Token<'a>], hashes: &mut Hashes) -> Vec<&'a str> {
    let mut macros = HashMap::new();
    for directive in directives {
        if let Some(definition) = directive.text.strip_prefix("#define ") {
            macros.insert(definition.split([' ', '(']).next().unwrap_or_default(), definition);
        } else if let Some(name) = directive.text.strip_prefix("#undef ") {
            macros.remove(name.trim());
        }
    }
    let mut words = Vec::new();
    let mut waiting = vec![code];
    while let Some(text) = waiting.pop() {
        for word in tokens::split(text).into_iter().filter(|token| token.kind == Kind::Word) {
            words.push(word.text);
            if let Some(definition) = macros.remove(word.text) {
                hashes.insert(word.text.to_owned(), hash(definition));
                waiting.push(definition);
            }
        }
    }
    words
}

fn read_block<'t, 'a>(mut block: &'t [Token<'a>], scope: &str, depth: usize, by_name: &mut ByName<'t, 'a>) {
    while !block.is_empty() && depth < DEEPEST {
        let (head, length) = statement(block);
        let tokens;
        (tokens, block) = block.split_at(length);
        let words = Vec::from_iter(head.iter().map(|at| tokens[*at].text));
        let brace = words.iter().position(|word| *word == "{");
        let body = brace.and_then(|brace| tokens.get(head[brace] + 1..closing(tokens, head[brace])?));
        match (&words[..brace.unwrap_or(0)], body) {
            (["extern", literal], Some(body)) if literal.starts_with('"') => {
                read_block(body, scope, depth + 1, by_name)
            }
            (["namespace"] | ["inline", "namespace", ..], Some(body)) => read_block(body, scope, depth + 1, by_name),
            (["namespace", name @ ..], Some(body)) => {
                read_block(body, &format!("{scope}{}::", name.concat()), depth + 1, by_name)
            }
            _ if can_shape_kernel(tokens, &words, body.is_some()) => {
                let enumerators = body.filter(|_| words.contains(&"enum")).map(items).unwrap_or_default();
                let enumerators = enumerators.into_iter().filter_map(|item| Some(item.first()?.text));
                for name in names(tokens, &head).into_iter().chain(enumerators) {
                    by_name.entry(name).or_default().push(Declared { qualified: format!("{scope}{name}"), tokens });
                }
            }
            _ => {}
        }
    }
}

/// Prototypes, explicit instantiations and host functions change no kernel.
fn can_shape_kernel(tokens: &[Token], words: &[&str], has_body: bool) -> bool {
    let is_function = words.iter().take_while(|word| **word != "=").any(|word| *word == "(");
    let is_for_device = |token: &Token| ["global", "device", "constexpr"].iter().any(|word| token.text.contains(word));
    match words {
        ["extern", ..] if !has_body => false,
        ["template", next, ..] if *next != "<" => false,
        [.., "struct" | "class" | "union", _] | ["using", "namespace", ..] => false,
        _ if is_function && has_body => tokens.iter().take_while(|token| token.text != "{").any(is_for_device),
        _ => !is_function || words.contains(&"constexpr") || words.contains(&"typedef"),
    }
}

/// The names that a statement declares. `head` holds the indices of its tokens that stand in no brackets.
fn names<'a>(tokens: &[Token<'a>], head: &[usize]) -> Vec<&'a str> {
    let word = |index: usize| head.get(index).map_or(";", |at| tokens[*at].text);
    let mut names = Vec::new();
    let mut is_in_value = false;
    for index in 0..head.len() {
        is_in_value = ["=", ":"].contains(&word(index)) || is_in_value && ![",", "{"].contains(&word(index));
        // The arguments of a specialisation follow its name.
        let next = if word(index + 1) == "<" { word(index + 2) } else { word(index + 1) };
        let is_name = tokens[head[index]].kind == Kind::Word && !TYPE_WORDS.contains(&word(index));
        let is_keyword = ["struct", "class", "union", "enum", "template", "operator"].contains(&word(index));
        if is_name && !is_keyword && !is_in_value && ["(", "=", ";", "[", "{", ",", ":", "final"].contains(&next) {
            names.push(word(index));
        }
    }
    names
}

#[cfg(test)]
mod tests {
    const TEXT: &str = "# 1 \"k.cu\"\n#define WIDTH (LANES * 10)\nconstexpr int LANES = 11, OTHER = 0;\n\
        namespace sim { typedef Pack<12> real; enum { STEP = 13 }; template <class T> struct Traits;\n\
        template <> struct Traits<real> { int n = 14; };\n\
        __attribute__((device)) int helper(real x) { return STEP + Traits<real>::n + 15; }\n\
        __attribute__((device)) int unused() { return 16; } static int field = 17; void p() { 18; }\n\
        template <int N> __attribute__((global)) void k(S p) { helper(p.field); fail(\"19/k.cuh\"); 20; }\n\
        template __attribute__((global)) void k<21>(S); }";

    #[test]
    fn only_what_a_template_and_its_arguments_lead_to_counts() {
        let hashes = |text: &str| super::from(&[("k".into(), "k WIDTH".into())].into(), text, &|_| false);
        let counts = |number: &u32| hashes(&TEXT.replace(&number.to_string(), "99")) != hashes(TEXT);
        assert_eq!(Vec::from_iter((10..=21).filter(counts)), [10, 11, 12, 13, 14, 15, 20]);
    }
}
