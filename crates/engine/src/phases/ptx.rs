//! Splits a PTX module into its kernels, functions and variables, and finds where they name each other.

use super::line_table::LineTable;
use cudagen_base::collections::Collect;
use cudagen_base::search;
use cudagen_cpp::demangle;
use std::collections::{BTreeSet, HashMap};

/// The starts of the names of the compiler's own constants: strings, initial values and the maths library's tables.
const COMPILERS_OWN: &[&str] = &["$str", "__unnamed_", "__const_$", "__cudart_", "__nv_static_"];

pub(super) struct Module<'a> {
    /// The directives at the top.
    pub header: &'a str,
    pub items: Vec<Item<'a>>,
    pub lines: LineTable,
}

/// What must be known of a source to sort the items of its PTX.
#[derive(Default)]
pub(super) struct Linkage {
    /// The constants inside functions, which the host does not know.
    pub local_constants: BTreeSet<String>,
    pub is_relocatable: bool,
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
    /// A `static const` inside a function. Only the kernels that reach it have it, and they must agree on its address. In
    /// relocatable code, so it is with a template's shared memory and with what another object defines.
    Local,
    /// A function of relocatable code that other objects can call. It is the same beside any kernels, and keeps its name.
    Exported,
    /// A variable that all kernels share with the host, or a declaration of something external.
    Common,
}

impl Item<'_> {
    /// Whether its first line has a directive, such as `.weak`.
    pub fn has(&self, directive: &str) -> bool {
        has(self.text, directive)
    }
}

fn has(text: &str, directive: &str) -> bool {
    let first_line = text.split(['\n', '=']).next().unwrap_or_default();
    first_line.split([' ', '\t']).any(|word| word == directive)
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

/// The functions that relocatable code offers to other objects, or takes from them.
pub(super) fn linked_functions(ptx: &str) -> Vec<&str> {
    let is_linked = |at: &usize| [".visible", ".weak", ".extern"].iter().any(|word| ptx[..*at].ends_with(word));
    search::matches(ptx, " .func ").filter(is_linked).filter_map(|at| declared_name(&ptx[at..])).collect()
}

/// Returns `None` if the text has something unknown in it.
pub(super) fn parse<'a>(ptx: &'a str, linkage: &Linkage) -> Option<Module<'a>> {
    let last = ptx.find("\n.address_size ")? + 1;
    let (header, mut rest) = ptx.split_at(last + ptx[last..].find('\n')? + 1);
    let mut items = Vec::new();
    let mut lines = LineTable::default();
    loop {
        rest = rest.trim_ascii_start();
        if rest.is_empty() {
            return Some(Module { header, items, lines });
        } else if rest.starts_with("//") {
            rest = rest.split_once('\n').map_or("", |(_, after)| after);
            continue;
        } else if rest.starts_with(".file") || rest.starts_with(".section") {
            rest = lines.read(rest)?;
            continue;
        }
        let is_code = has(rest, ".entry") || has(rest, ".func");
        let text;
        (text, rest) = rest.split_at(if is_code { end_of_code(rest)? } else { rest.find(';')? + 1 });
        let name = declared_name(text)?;
        items.push(Item { text, name, sort: linkage.sort_of(text, name, is_code)?, is_code });
    }
}

impl Linkage {
    fn sort_of(&self, text: &str, name: &str, is_code: bool) -> Option<Sort> {
        let has = |directive| has(text, directive);
        let Self { local_constants, is_relocatable } = self;
        let is_linked = *is_relocatable && (has(".visible") || has(".weak"));
        // Relocatable code gives this start to every `static` variable.
        let is_static = *is_relocatable && name.starts_with("__nv_static_");
        Some(if has(".extern") {
            if *is_relocatable { Sort::Local } else { Sort::Common }
        } else if has(".entry") {
            Sort::Kernel
        } else if local_constants.contains(name) && demangle::without_file_prefix(name).starts_with("_ZZ") {
            Sort::Local
        } else if is_linked && is_code {
            Sort::Exported
        } else if is_linked {
            if has(".shared") && has(".weak") { Sort::Local } else { Sort::Common }
        } else if is_code
            || has(".shared")
            || name.split('$').next().is_some_and(|bare| local_constants.contains(bare))
            || !is_static && COMPILERS_OWN.iter().any(|start| name.starts_with(start))
        {
            Sort::Private
        } else if has(".global") || has(".const") {
            Sort::Common
        } else {
            return None;
        })
    }
}

/// For each item that the roots reach, the uses in it of the items that are `optional`. Others count only as roots.
pub(super) fn reached<'a>(
    items: &[Item<'a>],
    is_root: &dyn Fn(&Item) -> bool,
    is_optional: &dyn Fn(&Item) -> bool,
) -> Vec<Option<Vec<Use<'a>>>> {
    let optional = Names::of(items, is_optional);
    let mut unreached = HashMap::<_, Vec<_>>::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| is_optional(item)) {
        unreached.entry(item.name).or_default().push(index);
    }
    let mut found = Vec::from_iter(items.iter().map(|_| None));
    let mut waiting: Vec<_> = (0..items.len()).filter(|index| is_root(&items[*index])).collect();
    while let Some(index) = waiting.pop() {
        let named = optional.uses_in(items[index].text);
        waiting.extend(named.iter().filter_map(|one| unreached.remove(one.name)).flatten());
        found[index] = Some(named);
    }
    found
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
