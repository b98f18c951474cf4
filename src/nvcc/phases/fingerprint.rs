//! Fingerprints each kernel instance by the lowered C of all that it reaches.
//!
//! In lowered C, the compiler has resolved templates, overloads and constants, and every name is unique. So a kernel
//! depends on exactly the declarations whose names it holds, and on theirs in turn.

use super::slice::{TAG_TEXT, Tag};
use crate::cpp::kernels::Analysis;
use crate::cpp::tokens::{self, Kind};
use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The words whose parentheses hold no declarator.
const SPECIFIERS: &[&str] =
    &["__attribute__", "___device__", "__launch_bounds__", "__asm", "__asm__", "__align__", "_Alignas"];

#[derive(Default)]
pub(super) struct Fingerprints {
    /// Covers what belongs to no one kernel: the variables, and whatever could not be attributed.
    pub context: Option<blake3::Hash>,
    pub kernels: BTreeMap<String, Kernel>,
    /// Whether there is a variable that a kernel or the host could write, of which each image would have its own.
    pub has_state: bool,
    /// The constants inside functions, which the host does not know.
    pub local_constants: BTreeSet<String>,
}

pub(super) struct Kernel {
    pub hash: blake3::Hash,
    /// The size of the code that it reaches, which stands for the time that it takes to compile.
    pub weight: u64,
    /// Its definition in the text, if that was tagged.
    pub tag: Option<Tag>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sort {
    Type,
    Function,
    Kernel,
    Variable { is_read_only: bool },
    Shared,
    Unknown,
}

struct Declaration<'a> {
    head: &'a str,
    has_body: bool,
    /// The hash of its text, in which each invented name is replaced by its place in `words`.
    hash: blake3::Hash,
    size: u64,
    /// The words that it holds, each once.
    words: Vec<usize>,
    tag: Option<Tag>,
}

#[derive(Default)]
struct Word {
    /// Whether the compiler made it up from a line number or a counter, so that an unrelated edit changes it.
    is_invented: bool,
    /// The last declaration that held it, counted from 1, and its place among that one's words.
    last_use: (usize, usize),
    declarations: Vec<usize>,
}

#[derive(Default)]
struct Unit<'a> {
    ids: HashMap<&'a str, usize>,
    words: Vec<Word>,
    declarations: Vec<Declaration<'a>>,
}

pub(super) fn of(lowered: &str, analysis: &Analysis) -> Fingerprints {
    let mut unit = Unit::default();
    let (mut at, mut packing) = (0, "");
    while at < lowered.len() {
        at = unit.scan(lowered, at, &mut packing);
    }

    let mut found = Fingerprints::default();
    let mut context = blake3::Hasher::new();
    context.update(analysis.other_doubts.as_bytes());
    let (mut empty_types, mut matched) = (BTreeSet::new(), BTreeSet::new());
    let (mut kernels, mut shared_by_all, mut functions) = (Vec::new(), BTreeMap::new(), Vec::new());
    for index in 0..unit.declarations.len() {
        let Declaration { head, has_body, hash, words, tag, .. } = &unit.declarations[index];
        let (sort, name) = classify(head, &empty_types);
        let Some(&id) = unit.ids.get(name).filter(|_| sort != Sort::Unknown) else {
            // An empty statement, or a line that only aligns the next function.
            if !words.is_empty() && !head.trim_end().ends_with("(\".align 2\")") {
                context.update(hash.as_bytes());
            }
            continue;
        };
        let is_local = unit.words[id].is_invented || crate::cpp::demangle::without_file_prefix(name).starts_with("_ZZ");
        match sort {
            Sort::Kernel if *has_body => kernels.push((name, id, *tag)),
            Sort::Function if *has_body => functions.push((name, id)),
            Sort::Type if *has_body && words.len() <= 2 => drop(empty_types.insert(name)),
            Sort::Variable { is_read_only: true } if is_local => drop(found.local_constants.insert(name.to_owned())),
            Sort::Variable { is_read_only } => {
                found.has_state |= !is_read_only;
                shared_by_all.insert(name, id);
            }
            _ => {}
        }
        // The members of an enum are declared with it.
        let declared = if head.contains("enum ") && sort == Sort::Type && *has_body { words.clone() } else { vec![id] };
        let keywords = ["enum", "typedef"].map(|word| unit.ids.get(word).copied());
        for id in declared.into_iter().filter(|id| !keywords.contains(&Some(*id))) {
            unit.words[id].declarations.push(index);
        }
        if matches!(sort, Sort::Function | Sort::Kernel) {
            for (doubted, doubt) in analysis.doubts.iter().filter(|(doubted, _)| is_named(name, doubted)) {
                let hash = &mut unit.declarations[index].hash;
                *hash = blake3::keyed_hash(hash.as_bytes(), doubt.hash.as_bytes());
                matched.insert(doubted);
            }
        }
    }

    let mut visits = vec![(0, 0); unit.words.len()];
    let mut walks = 0;
    let mut walk = |id, visits: &mut Vec<_>| {
        walks += 1;
        unit.walk(id, walks, visits)
    };
    for (name, id, tag) in kernels {
        let (hash, weight) = walk(id, &mut visits);
        found.kernels.insert(name.to_owned(), Kernel { hash, weight, tag });
    }
    for id in shared_by_all.into_values() {
        context.update(walk(id, &mut visits).0.as_bytes());
    }
    // The optimiser calls some functions that no code names, and a source may have its own version of one.
    functions.retain(|(name, id)| visits[*id].0 == 0 && (name.starts_with("mem") || name.starts_with("__")));
    functions.sort();
    for (_, id) in functions {
        context.update(walk(id, &mut visits).0.as_bytes());
    }
    for (_, doubt) in analysis.doubts.iter().filter(|(name, doubt)| doubt.is_device_code && !matched.contains(name)) {
        context.update(doubt.hash.as_bytes());
    }
    Fingerprints { context: Some(context.finalize()), ..found }
}

/// Whether a symbol could be that of a function with this name, or of something inside one.
fn is_named(symbol: &str, name: &str) -> bool {
    symbol == name || symbol.contains(&format!("{}{name}", name.len()))
}

fn is_invented(word: &[u8]) -> bool {
    matches!(word, [b'_', b'_', b'A'..=b'Z', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit))
        || word.starts_with(b"__cuda_local_var_")
}

macro_rules! word_byte {
    () => { b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'$' | 0x80.. };
}

impl<'a> Unit<'a> {
    /// Reads the declaration that starts at `start`, and returns where it ends.
    ///
    /// Build scripts are compiled without optimisation and this sees megabytes, hence the plain loop.
    fn scan(&mut self, text: &'a str, start: usize, packing: &mut &'a str) -> usize {
        let (bytes, length, number) = (text.as_bytes(), text.len(), self.declarations.len() + 1);
        let (mut normal, mut words, mut tag) = (Vec::<u8>::new(), Vec::new(), None);
        let (mut at, mut depth, mut head_end, mut is_function, mut in_asm) = (start, 0usize, None, false, false);
        while at < length {
            let (from, byte) = (at, bytes[at]);
            at += 1;
            match byte {
                b' ' | b'\n' | b'\t' | b'\r' => {}
                b'#' => {
                    at = text[from..].find('\n').map_or(length, |end| from + end);
                    match &text[from..at] {
                        line if line.starts_with("#pragma pack") => *packing = line,
                        line if line.starts_with("#pragma") => normal.extend_from_slice(line.as_bytes()),
                        _ => {}
                    }
                }
                b'"' | b'\'' => {
                    at = tokens::end_of_quoted(bytes, from);
                    normal.extend_from_slice(&bytes[from..at]);
                    // Inline PTX names functions and variables in its strings.
                    let named = text[from..at].split(|c: char| !c.is_alphanumeric() && c != '_').filter(|_| in_asm);
                    for word in named.filter(|word| !word.is_empty()) {
                        self.note(word, number, &mut words);
                    }
                }
                word_byte!() => {
                    while at < length && matches!(bytes[at], word_byte!()) {
                        at += 1;
                    }
                    let word = &text[from..at];
                    if at - from == 5 && word == "__asm" {
                        if let Some((found, rest)) = text[at..]
                            .strip_prefix(" volatile(\"")
                            .and_then(|rest| Tag::parse(rest.strip_prefix(TAG_TEXT)?))
                        {
                            (tag, at) = (Some(found), length - rest.len());
                            continue;
                        }
                        in_asm = true;
                    }
                    match if byte.is_ascii_digit() { None } else { self.note(word, number, &mut words) } {
                        Some(place) => normal.extend_from_slice(format!("@{place}").as_bytes()),
                        None => normal.extend_from_slice(word.as_bytes()),
                    }
                    normal.push(b' ');
                }
                b'=' if depth == 0 && head_end.is_none() => head_end = Some(from),
                b'{' | b'(' | b'[' => {
                    if byte == b'{' && depth == 0 && head_end.is_none() {
                        let is_type = ["struct ", "union ", "enum ", "typedef "]
                            .iter()
                            .any(|word| normal.starts_with(word.as_bytes()));
                        is_function = !is_type;
                        // A typedef's name follows the braces.
                        head_end = (!normal.starts_with(b"typedef ")).then_some(from);
                        if is_type {
                            normal.extend_from_slice(packing.as_bytes());
                        }
                    }
                    depth += 1;
                    normal.push(byte);
                }
                b'}' | b')' | b']' => {
                    depth = depth.saturating_sub(1);
                    normal.push(byte);
                    if depth == 0 && is_function {
                        break;
                    }
                }
                b';' if depth == 0 => break,
                _ => {
                    in_asm &= byte != b';';
                    normal.push(byte);
                }
            }
        }
        let (head, has_body) = (&text[start..head_end.unwrap_or(at)], head_end.is_some());
        self.declarations.push(Declaration {
            head,
            has_body,
            hash: blake3::hash(&normal),
            size: normal.len() as u64,
            words,
            tag,
        });
        at
    }

    /// Adds a word to those of a declaration. Returns its place among them if it is invented.
    fn note(&mut self, text: &'a str, declaration: usize, words: &mut Vec<usize>) -> Option<usize> {
        let id = *self.ids.entry(text).or_insert(self.words.len());
        if id == self.words.len() {
            self.words.push(Word { is_invented: is_invented(text.as_bytes()), ..Word::default() });
        }
        let word = &mut self.words[id];
        if word.last_use.0 != declaration {
            word.last_use = (declaration, words.len());
            words.push(id);
        }
        word.is_invented.then_some(word.last_use.1)
    }

    /// Hashes all that a name reaches, and adds up its size. Invented names count by the order in which they are met.
    ///
    /// `visits` holds, for each word, the last walk that met it and its place in that walk.
    fn walk(&self, start: usize, walk: usize, visits: &mut [(usize, usize)]) -> (blake3::Hash, u64) {
        let (mut met, mut next, mut bytes, mut size) = (vec![start], 0, Vec::new(), 0);
        visits[start] = (walk, 0);
        while let Some(&id) = met.get(next) {
            next += 1;
            for declaration in self.words[id].declarations.iter().map(|index| &self.declarations[*index]) {
                bytes.extend_from_slice(declaration.hash.as_bytes());
                size += declaration.size;
                for &id in &declaration.words {
                    let word = &self.words[id];
                    if visits[id].0 != walk && (word.is_invented || !word.declarations.is_empty()) {
                        visits[id] = (walk, met.len());
                        met.push(id);
                    }
                    if word.is_invented {
                        bytes.extend_from_slice(&visits[id].1.to_le_bytes());
                    }
                }
            }
        }
        (blake3::hash(&bytes), size)
    }
}

/// What a declaration declares, from the text before its body or its value.
fn classify<'a>(head: &'a str, empty_types: &BTreeSet<&str>) -> (Sort, &'a str) {
    let all = tokens::split(head);
    let (mut kept, mut at) = (Vec::new(), 0);
    while let Some(token) = all.get(at) {
        let group = if SPECIFIERS.contains(&token.text) { Some(at + 1) } else { (token.text == "{").then_some(at) };
        match group {
            Some(open) => at = tokens::closing(&all, open).unwrap_or(all.len()),
            None if token.kind != Kind::Directive && token.text != ";" => kept.push(*token),
            None => {}
        }
        at += 1;
    }
    let text = |index: usize| kept.get(index).map_or("", |token| token.text);
    if matches!(text(0), "struct" | "union" | "enum") && kept.len() == 2 {
        return (Sort::Type, text(1));
    }
    let is_name = |index: &usize| {
        kept[*index].kind == Kind::Word
            && matches!(text(index + 1), "" | "[" | ")" | "(")
            && !matches!((text(index + 1), text(index + 2)), ("(", "*" | "("))
    };
    let Some(name) = (0..kept.len()).find(is_name) else { return (Sort::Unknown, "") };
    let has = |word: &str| kept[..name].iter().any(|token| token.text == word);
    let sort = if has("typedef") {
        Sort::Type
    } else if text(name + 1) == "(" {
        if has("__global__") { Sort::Kernel } else { Sort::Function }
    } else if has("__shared__") {
        Sort::Shared
    } else {
        // A class may have `mutable` members, which lowering does not show; one without members has none.
        let pointer = kept[..name].iter().rposition(|token| token.text == "*");
        let is_class =
            |index: usize| matches!(text(index), "struct" | "union") && !empty_types.contains(text(index + 1));
        let qualifiers = pointer.map_or(0, |star| star + 1)..name;
        let is_const = qualifiers.clone().any(|index| text(index) == "const") && !has("volatile");
        Sort::Variable { is_read_only: is_const && !qualifiers.into_iter().any(is_class) }
    };
    (sort, text(name))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpp::kernels;
    use crate::nvcc::captured;

    const LOWERED: &str = r#"struct S;
enum E {
_ZN1E1AE = 10};
#pragma pack(1)
struct S { int __T7; int __T8; char c[11];};
#pragma pack()
typedef int (*callback)(char [12]);
___device__(static  __no_sc__) int helper(int);
static  __device__  __var_used__ const char __T0[3] = "13";
static  __device__  __var_used__ const int table[2] = {14,2};
static  __shared__  __var_used__ char _ZZ1bvE1s[15];
# 4 "a.cu"
___device__(static  __no_sc__) int helper(int x){{ return x + 16; }}
___device__(static  __no_sc__) void in_ptx(void){{ 17; }}
___device__(static  __no_sc__) void memcpy(void){{ 18; }}
__launch_bounds__(19) __global__ __var_used__ void a(struct S *p){{ int __cuda_local_var_50_3_non_const_n;
#pragma unroll 20
for (;;) p->__T7 = helper(_ZN1E1AE); }}
__global__ __var_used__ void b(callback f){{ f(__T0); _ZZ1bvE1s[0] = table[0]; __asm volatile("call in_ptx;"); }}
"#;

    fn changed(old: &str, new: &str) -> String {
        let analysis = kernels::analyse("", |_| false);
        let (before, after) = (of(LOWERED, &analysis), of(&LOWERED.replace(old, new), &analysis));
        let kernels = after.kernels.iter().filter(|(name, kernel)| before.kernels[*name].hash != kernel.hash);
        let context = (before.context != after.context).then_some("context");
        Vec::from_iter(kernels.map(|(name, _)| name.as_str()).chain(context)).join(" ")
    }

    #[test]
    fn a_change_counts_for_the_kernels_that_reach_it() {
        let expected = ["a", "a", "b", "b", "b context", "b", "a", "b", "context", "a", "a"];
        for (number, expected) in (10..).zip(expected) {
            assert_eq!(changed(&number.to_string(), "99"), expected, "{number}");
        }
        assert_eq!(changed("pack(1)", "pack(2)"), "a");
        assert_eq!(changed("p->__T7", "p->__T8"), "a");
    }

    #[test]
    fn invented_names_line_numbers_and_tags_do_not_count() {
        for (old, new) in [
            ("__T0", "__T5"),
            ("_50_3_", "_61_9_"),
            ("# 4", "# 9"),
            ("{{ f", "{{ __asm volatile(\"// cudagen kernel 1 %0\" : : \"n\" (7U)); f"),
        ] {
            assert_eq!(changed(old, new), "", "{new}");
        }
    }

    #[test]
    fn constants_are_no_state_and_variables_are() {
        let found = |name| of(&captured(name), &kernels::analyse("", |_| false));
        assert_eq!((found("unit.gpu").kernels.len(), found("unit.gpu").has_state), (3, false));
        assert!(found("state.gpu").has_state);
        for (head, is_read_only) in [
            ("const char *p", false),
            ("char *const p", true),
            ("const struct S s", false),
            ("int (*f)(const int)", false),
        ] {
            assert!(classify(head, &BTreeSet::new()).0 == Sort::Variable { is_read_only }, "{head}");
        }
    }
}
