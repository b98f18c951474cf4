//! Works out which kernels an edit can change.
//!
//! The text is split into the bodies of kernels, the bodies of plain device functions, and the
//! context, which is all the rest. A kernel depends on the context, on its own body, and on every
//! function that it can reach by name. A function that the context names, as a member function or
//! an operator might, counts as context. So every doubt makes a fingerprint cover more.

use super::outline::{self, Function};
use super::tokens::{self, Kind, Token};
use crate::base::codec::codec;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Range-for and structured bindings call these without naming them.
const CALLED_UNNAMED: &[&str] = &["operator", "begin", "end", "get"];

/// The hashes of a text's context and of each kernel. All the overloads and specialisations of one name count as one kernel.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Fingerprints {
    pub context: String,
    /// The entry with the empty name covers the functions that no kernel reaches.
    pub kernels: BTreeMap<String, String>,
}
codec! { struct Fingerprints { context, kernels } }

pub(crate) struct Analysis {
    pub fingerprints: Fingerprints,
    /// Each kernel's name and the bytes between its braces, in the text's order.
    kernel_bodies: Vec<(String, Range<usize>)>,
    function_bodies: Vec<Range<usize>>,
}

/// The bodies of all functions of one name, and the plain device functions that they name.
#[derive(Default)]
struct Node<'a> {
    bodies: Vec<&'a str>,
    names: BTreeSet<&'a str>,
}

/// Fingerprints each kernel of a canonical text. Returns `None` if a kernel's body could affect the code after it.
pub(crate) fn analyse(text: &str, is_system: impl Fn(&str) -> bool) -> Option<Analysis> {
    let tokens = tokens::split(text);
    let all = outline::functions(&tokens);
    let mut system = BTreeMap::new();
    let mut parts = Vec::new();
    for function in all.iter().filter(|function| function.global || function.device) {
        let Some(body) = function.body.clone() else { continue };
        if *system.entry(function.file).or_insert_with(|| is_system(function.file)) {
            continue;
        }
        let bytes = tokens[body.start - 1].end()..tokens.get(body.end)?.start;
        match (function.global, is_self_contained(&tokens[body.clone()])) {
            (true, false) => return None,
            (false, contained)
                if !contained
                    || function.evaluated
                    || function.qualified
                    || CALLED_UNNAMED.contains(&function.name) => {}
            _ => parts.push((function, body, bytes)),
        }
    }

    let names = Names::new(
        parts.iter().filter(|(function, ..)| !function.global).map(|(function, ..)| function.name).collect(),
    );
    let declared: BTreeSet<_> = all.iter().map(|function| function.name_at).collect();
    let (mut kernels, mut functions) = (BTreeMap::<_, Node>::new(), BTreeMap::<_, Node>::new());
    let (mut context, mut next_token, mut next_byte) = (Node::default(), 0, 0);
    for (function, body, bytes) in &parts {
        context.bodies.push(&text[next_byte..bytes.start]);
        context.names.extend(names.within(&tokens, next_token..body.start, &declared));
        context.bodies.extend(extern_declarations(text, &tokens[body.clone()]));
        let node = if function.global { &mut kernels } else { &mut functions }.entry(function.name).or_default();
        node.bodies.push(&text[bytes.clone()]);
        node.names.extend(names.within(&tokens, body.clone(), &declared));
        (next_token, next_byte) = (body.end, bytes.end);
    }
    context.bodies.push(&text[next_byte..]);
    context.names.extend(names.within(&tokens, next_token..tokens.len(), &declared));

    let mut unreached: BTreeSet<&str> = functions.keys().copied().collect();
    let mut fingerprint = |node: &Node| {
        let reached = reached_from(node, &functions);
        for name in &reached {
            unreached.remove(*name);
        }
        hash(node.bodies.iter().chain(reached.iter().flat_map(|name| &functions[name].bodies)))
    };
    let mut fingerprints = Fingerprints { context: fingerprint(&context), kernels: BTreeMap::new() };
    fingerprints.kernels.extend(kernels.iter().map(|(name, node)| (name.to_string(), fingerprint(node))));
    fingerprints.kernels.insert(String::new(), hash(unreached.iter().flat_map(|name| &functions[name].bodies)));

    let (of_kernels, others): (Vec<_>, Vec<_>) = parts.into_iter().partition(|(Function { global, .. }, ..)| *global);
    Some(Analysis {
        fingerprints,
        kernel_bodies: of_kernels.into_iter().map(|(function, _, bytes)| (function.name.to_owned(), bytes)).collect(),
        function_bodies: others.into_iter().map(|(.., bytes)| bytes).collect(),
    })
}

/// A pragma can reach past the closing brace, and a launch instantiates kernels.
fn is_self_contained(body: &[Token]) -> bool {
    let is_harmless = |line: &str| line.starts_with("# 1 ") || line.starts_with("#pragma unroll");
    body.iter().enumerate().all(|(index, token)| match token.kind {
        Kind::Directive => is_harmless(token.text),
        Kind::Punctuation => !(token.text == "<<" && body.get(index + 1).is_some_and(|next| next.text == "<")),
        _ => true,
    })
}

/// These declare something outside the body, and must agree with those of other bodies.
fn extern_declarations<'a>(text: &'a str, body: &[Token]) -> Vec<&'a str> {
    let starts = body.iter().enumerate().filter(|(_, token)| token.text == "extern");
    let statement = |(index, _): (usize, _)| {
        let start =
            body[..index].iter().rposition(|token| matches!(token.text, ";" | "{" | "}")).map_or(0, |at| at + 1);
        let end = body[index..].iter().find(|token| token.text == ";")?;
        Some(&text[body[start].start..end.start])
    };
    starts.filter_map(statement).collect()
}

fn reached_from<'a>(start: &Node<'a>, functions: &BTreeMap<&'a str, Node<'a>>) -> BTreeSet<&'a str> {
    let (mut reached, mut waiting) = (BTreeSet::new(), Vec::from_iter(start.names.iter().copied()));
    while let Some(name) = waiting.pop() {
        if reached.insert(name) {
            waiting.extend(&functions[name].names);
        }
    }
    reached
}

fn hash<'a>(texts: impl Iterator<Item = &'a &'a str>) -> String {
    let mut hasher = blake3::Hasher::new();
    for text in texts {
        hasher.update(&text.len().to_le_bytes()).update(text.as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// A set of names, with a quick test that rules out nearly all of a text's other words.
struct Names<'a> {
    all: BTreeSet<&'a str>,
    shapes: Vec<bool>,
}

fn takes_an_address(ptx: &str) -> bool {
    ptx.contains("call") || ptx.contains("mov.")
}

/// A word's length with its first and last byte, as an index into `Names::shapes`.
fn shape(word: &[u8]) -> usize {
    (word.len() % 64) << 14 | (word[0] as usize % 128) << 7 | (word[word.len() - 1] as usize % 128)
}

impl<'a> Names<'a> {
    fn new(all: BTreeSet<&'a str>) -> Self {
        let mut shapes = vec![false; 1 << 20];
        for name in &all {
            shapes[shape(name.as_bytes())] = true;
        }
        Self { all, shapes }
    }

    /// The names of the set that these tokens use, other than to declare them.
    fn within(&self, tokens: &[Token<'a>], range: Range<usize>, declared: &BTreeSet<usize>) -> Vec<&'a str> {
        let (mut found, mut at, shapes) = (Vec::new(), range.start, &self.shapes[..]);
        let (mut strings, mut searched_up_to) = (String::new(), 0);
        while at < range.end {
            let token = &tokens[at];
            if matches!(token.kind, Kind::Word)
                && shapes[shape(token.text.as_bytes())]
                && self.all.contains(token.text)
                && !declared.contains(&at)
            {
                found.push(token.text);
            } else if matches!(token.kind, Kind::Literal) && at >= searched_up_to && takes_an_address(token.text) {
                // Inline PTX names functions in strings, and may do so in any string of the same statement.
                let statement = tokens[at..range.end].iter().take_while(|token| token.text != ";");
                searched_up_to = at + statement.clone().count();
                let literals = statement.filter(|token| token.kind == Kind::Literal);
                strings.extend(literals.map(|token| token.text));
            }
            at += 1;
        }
        // One search of all the strings for each name: the toolkit's headers have thousands.
        found.extend(self.all.iter().filter(|name| !strings.is_empty() && strings.contains(**name)));
        found
    }
}

impl Analysis {
    /// The text with `filler` as the body of every other kernel. Its lines stay where they are.
    pub fn slice(&self, text: &str, kept: &BTreeSet<&str>, filler: &str) -> String {
        let (mut result, mut copied) = (String::with_capacity(text.len()), 0);
        for (_, body) in self.kernel_bodies.iter().filter(|(name, _)| !kept.contains(name.as_str())) {
            result.extend([&text[copied..body.start], filler]);
            let lines = text[body.clone()].split('\n').map(|line| if line.starts_with("# 1 ") { line } else { "" });
            result.push_str(&lines.collect::<Vec<_>>().join("\n"));
            copied = body.end;
        }
        result + &text[copied..]
    }

    /// Whether a line of code is inside some function's body.
    pub fn is_in_a_body(&self, text: &str, line: &str) -> bool {
        self.kernel_bodies
            .iter()
            .map(|(_, body)| body)
            .chain(&self.function_bodies)
            .any(|body| text[body.clone()].contains(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"
        DEVICE int leaf(int);
        DEVICE int middle(int n) { return leaf(n) + 10; }
        DEVICE int leaf(int n) { return 11; }
        DEVICE int leaf(float n) { return 12; }
        DEVICE int for_member() { return 13; }
        struct S { DEVICE int member() { return for_member() + 14; } };
        DEVICE int operator+(S, S) { return 15; }
        constexpr DEVICE int size() { return 16; }
        DEVICE int unused() { return 17; }
        GLOBAL void a(int* p) { *p = middle(18); }
        template<int (*F)(int)> DEVICE int apply() { return F(19); }
        GLOBAL void b(int* p) { *p = apply<leaf>(); }
        GLOBAL void c(int* p, int = 20) { *p = 21; extern char shared[22]; asm("call.uni " "_Z6in_ptxv;"); }
        DEVICE void in_ptx() { return 23; }
        void host() { c<<<1, 1>>>(0); }"#;

    fn analysed(text: &str) -> Analysis {
        analyse(&text.replace("DEVICE", "__attribute__((device))").replace("GLOBAL", "__attribute__((global))"), |_| {
            false
        })
        .unwrap()
    }

    #[test]
    fn an_edit_changes_the_kernels_that_can_reach_it() {
        let before = analysed(TEXT).fingerprints;
        for (number, expected) in [
            ("10", "a"),
            ("11", "a b"),
            ("12", "a b"),
            ("13", "context"),
            ("14", "context"),
            ("15", "context"),
            ("16", "context"),
            ("17", ""),
            ("18", "a"),
            ("19", "b"),
            ("20", "context"),
            ("21", "c"),
            ("22", "context"),
            ("23", "c"),
        ] {
            let after = analysed(&TEXT.replace(number, "99")).fingerprints;
            let changed: Vec<_> = after
                .kernels
                .iter()
                .filter(|(name, print)| before.kernels[*name] != **print)
                .map(|(name, _)| name.as_str())
                .collect();
            assert!(after != before);
            assert_eq!(
                if after.context == before.context { changed.join(" ") } else { "context".into() },
                expected,
                "{number}"
            );
        }
    }
}
