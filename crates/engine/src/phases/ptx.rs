//! Splits a PTX module into its kernels, functions and variables, and finds where they name each other.

use cudagen_base::collections::Collect;
use cudagen_base::search;
use cudagen_cpp::demangle;
use std::collections::BTreeSet;

/// The starts of the names of the compiler's own constants: strings, initial values and the maths library's tables.
const COMPILERS_OWN: &[&str] = &["$str", "__unnamed_", "__const_$", "__cudart_", "__nv_static_"];

pub(super) struct Module<'a> {
    /// The directives at the top.
    pub header: &'a str,
    pub items: Vec<Item<'a>>,
}

pub(super) struct Item<'a> {
    pub text: &'a str,
    pub name: &'a str,
    pub sort: Sort,
    pub is_code: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sort {
    Kernel,
    /// What the optimiser may have fitted to the kernels beside it, so that each module keeps its own.
    Private,
    /// A `static const` inside a function. Only the kernels that reach it have it, and they must agree on its address.
    Local,
    /// A variable that all kernels share with the host, or a declaration of something external.
    Common,
}

/// Some names, ready to be searched for.
pub(super) struct Names<'a> {
    all: BTreeSet<&'a str>,
    /// For each first byte, the lengths that occur with it, by which most words are passed over without a lookup.
    shapes: [u64; 256],
}

/// A name in a text.
pub(super) struct Use<'a> {
    pub name: &'a str,
    pub end: usize,
}

impl<'a> Names<'a> {
    pub fn of(items: &[Item<'a>], is_wanted: impl Fn(&Item) -> bool) -> Self {
        let all = items.iter().filter(|item| is_wanted(item)).map(|item| item.name).into_set();
        let mut shapes = [0; 256];
        for name in &all {
            shapes[name.as_bytes()[0] as usize] |= 1 << (name.len() % 64);
        }
        Self { all, shapes }
    }

    /// This sees megabytes without optimisation, hence the plain loop.
    pub fn uses_in<'t>(&self, text: &'t str) -> Vec<Use<'t>> {
        let bytes = text.as_bytes();
        let length = if self.all.is_empty() { 0 } else { text.len() };
        let mut found = Vec::new();
        let mut start = 0;
        let mut at = 0;
        while at < length {
            match bytes[at] {
                b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | b'%' | b'.' => {}
                _ => {
                    if at > start
                        && self.shapes[bytes[start] as usize] >> ((at - start) % 64) & 1 == 1
                        && self.all.contains(&text[start..at])
                    {
                        found.push(Use { name: &text[start..at], end: at });
                    }
                    start = at + 1;
                }
            }
            at += 1;
        }
        found
    }
}

/// Whether code calls through a pointer or takes a function's address.
///
/// No image can call through another's pointers, and each module has its own copy of a function, at another address.
pub(super) fn has_function_pointers(ptx: &str) -> bool {
    if search::contains(ptx, ".callprototype") || search::contains(ptx, ".calltargets") {
        return true;
    }
    let functions = search::matches(ptx, ".func ").filter_map(|at| declared_name(&ptx[at..])).into_set();
    let moved = |at: usize| ptx[at..at + search::find(&ptx.as_bytes()[at..], ";")?].rsplit([' ', '\t', ',']).next();
    let mut moves = ["mov.u64", "mov.b64"].into_iter().flat_map(|opcode| search::matches(ptx, opcode));
    !functions.is_empty() && moves.any(|at| moved(at).is_some_and(|name| functions.contains(name)))
}

/// `local_constants` are the constants inside functions. Returns `None` if the text has something unknown in it.
pub(super) fn parse<'a>(ptx: &'a str, local_constants: &BTreeSet<String>) -> Option<Module<'a>> {
    let last = ptx.find("\n.address_size ")? + 1;
    let (header, mut rest) = ptx.split_at(last + ptx[last..].find('\n')? + 1);
    let mut items = Vec::new();
    loop {
        rest = rest.trim_ascii_start();
        if rest.is_empty() {
            return Some(Module { header, items });
        } else if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
            continue;
        }
        let first_line = rest.split(['\n', '=']).next()?;
        let has = |directive: &str| first_line.split([' ', '\t']).any(|word| word == directive);
        let is_code = has(".entry") || has(".func");
        let text;
        (text, rest) = rest.split_at(if is_code { end_of_code(rest)? } else { rest.find(';')? + 1 });
        let name = declared_name(text)?;
        let sort = if has(".entry") {
            Sort::Kernel
        } else if has(".extern") {
            Sort::Common
        } else if local_constants.contains(name) && demangle::without_file_prefix(name).starts_with("_ZZ") {
            Sort::Local
        } else if is_code
            || has(".shared")
            || name.split('$').next().is_some_and(|bare| local_constants.contains(bare))
            || COMPILERS_OWN.iter().any(|start| name.starts_with(start))
        {
            Sort::Private
        } else if has(".global") || has(".const") {
            Sort::Common
        } else {
            return None;
        };
        items.push(Item { text, name, sort, is_code });
    }
}

/// The first word outside parentheses that is neither a directive nor a number.
fn declared_name(text: &str) -> Option<&str> {
    let mut depth = 0usize;
    let mut start = 0;
    for (at, byte) in text.bytes().enumerate() {
        if byte.is_ascii_whitespace() || b"()[=;".contains(&byte) {
            let word = &text[start..at];
            if depth == 0 && word.starts_with(|c: char| c != '.' && !c.is_ascii_digit()) {
                return Some(word);
            }
            depth = (depth + usize::from(byte == b'(')).saturating_sub(usize::from(byte == b')'));
            start = at + 1;
        }
    }
    None
}

/// The length of a function's definition or prototype. Inline PTX may put a brace at the start of a line.
fn end_of_code(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let length = text.len();
    let mut at = 0;
    let mut depth = 0usize;
    let mut line = 0;
    while at < length {
        match bytes[at] {
            b'\n' => line = at + 1,
            b'{' => depth += 1,
            b'}' if depth <= 1 => return Some(at + 1),
            b'}' => depth -= 1,
            b';' if depth == 0 && !text[line..].trim_ascii_start().starts_with(".pragma") => return Some(at + 1),
            b'/' if bytes.get(at + 1) == Some(&b'/') => at += text[at..].find('\n')? - 1,
            b'/' if bytes.get(at + 1) == Some(&b'*') => at += text[at..].find("*/")? + 1,
            _ => {}
        }
        at += 1;
    }
    None
}
