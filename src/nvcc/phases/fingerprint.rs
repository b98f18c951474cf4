//! Fingerprints each kernel instance by the lowered C of all that it reaches.
//!
//! In lowered C, the compiler has resolved templates, overloads and constants, and every name is unique. So a kernel
//! depends on exactly the declarations whose names it holds, and on theirs in turn.

use super::declarations::{Declaration, Declarations, Sort, classify};
use super::slice::Tag;
use crate::cpp::demangle;
use crate::cpp::kernels::Analysis;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Fingerprints {
    /// What belongs to no one kernel, such as each variable, by a description that can follow "the edit changes".
    pub context: BTreeMap<String, blake3::Hash>,
    pub kernels: BTreeMap<String, Kernel>,
    /// Whether there is a variable that a kernel or the host could write, of which each image would have its own.
    pub has_state: bool,
    pub has_constant_memory: bool,
    /// The constants inside functions, which the host does not know.
    pub local_constants: BTreeSet<String>,
    /// The kernels that reach one of the functions that [`tracing`] was given.
    pub traced: BTreeSet<String>,
}

pub(super) struct Kernel {
    pub hash: blake3::Hash,
    /// The size of the code that it reaches, which stands for the time that it takes to compile.
    pub weight: u64,
    /// Its definition in the text, if that was tagged.
    pub tag: Option<Tag>,
}

pub(super) fn of(lowered: &str, analysis: &Analysis) -> Fingerprints {
    tracing(lowered, analysis, &[])
}

pub(super) fn tracing(lowered: &str, analysis: &Analysis, names: &[&str]) -> Fingerprints {
    let (mut unit, mut found) = (Declarations::read(lowered), Fingerprints::default());
    let mut context = BTreeMap::<String, blake3::Hasher>::new();
    let mut add = |what: String, bytes: &[u8]| _ = context.entry(what).or_default().update(bytes);
    add("an attribute or a pragma that could reach any of them".into(), analysis.other_doubts.as_bytes());
    // Lowered C spells every NaN alike, whatever its sign and its payload.
    let nans = Vec::from_iter(unit.ids.iter().filter(|(word, _)| word.starts_with("__builtin_nan")).map(|(_, id)| *id));
    for declaration in unit.all.iter_mut().filter(|declaration| nans.iter().any(|id| declaration.words.contains(id))) {
        declaration.hash = blake3::keyed_hash(declaration.hash.as_bytes(), analysis.whole.as_bytes());
    }
    let (mut empty_types, mut matched) = (BTreeSet::new(), BTreeSet::new());
    let (mut kernels, mut shared_by_all, mut functions) = (Vec::new(), BTreeMap::new(), Vec::new());
    for index in 0..unit.all.len() {
        let Declaration { head, has_body, hash, words, tag, .. } = &unit.all[index];
        let (sort, name) = classify(head, &empty_types);
        let Some(&id) = unit.ids.get(name).filter(|_| sort != Sort::Unknown) else {
            // An empty statement, or a line that only aligns the next function.
            if !words.is_empty() && !head.ends_with("(\".align 2\");") {
                let line = head.trim_end().lines().next_back().unwrap_or_default();
                add(format!("the unknown declaration `{line}`"), hash.as_bytes());
            }
            continue;
        };
        let is_local = unit.words[id].is_invented || demangle::without_file_prefix(name).starts_with("_ZZ");
        match sort {
            Sort::Kernel if *has_body => kernels.push((name, id, *tag)),
            Sort::Function if *has_body => functions.push((name, id)),
            Sort::Type if *has_body && words.len() <= 2 => drop(empty_types.insert(name)),
            Sort::Variable { is_read_only: true } if is_local => drop(found.local_constants.insert(name.to_owned())),
            Sort::Variable { is_read_only } => {
                found.has_state |= !is_read_only;
                found.has_constant_memory |= head.contains("__constant__");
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
            for (doubted, doubt) in names_in(name).into_iter().filter_map(|part| analysis.doubts.get_key_value(part)) {
                let hash = &mut unit.all[index].hash;
                *hash = blake3::keyed_hash(hash.as_bytes(), doubt.hash.as_bytes());
                matched.insert(doubted);
            }
        }
    }

    let names = BTreeSet::from_iter(names.iter().copied());
    let mut is_traced = vec![false; unit.words.len()];
    for (symbol, id) in functions.iter().copied().chain(kernels.iter().map(|(name, id, _)| (*name, *id))) {
        is_traced[id] = !names.is_empty() && !names_in(symbol).is_disjoint(&names);
    }
    let mut walker = Walker::new(&unit);
    for (name, id, tag) in kernels {
        let Reach { hash, weight, words } = walker.walk(id);
        if words.iter().any(|word| is_traced[*word]) {
            found.traced.insert(name.to_owned());
        }
        found.kernels.insert(name.to_owned(), Kernel { hash, weight, tag });
    }
    for (name, id) in shared_by_all {
        add(format!("the device variable `{}`", demangle::name(name)), walker.walk(id).hash.as_bytes());
    }
    // The optimiser calls some functions that no code names, and a source may have its own version of one.
    functions.retain(|(name, id)| !walker.has_met(*id) && (name.starts_with("mem") || name.starts_with("__")));
    functions.sort();
    for (name, id) in functions {
        add(format!("`{name}`, which the optimiser may call"), walker.walk(id).hash.as_bytes());
    }
    for (name, doubt) in analysis.doubts.iter().filter(|(name, doubt)| doubt.is_device_code && !matched.contains(name))
    {
        add(
            format!("`{name}`, which has an attribute or a pragma that the compiler does not show"),
            doubt.hash.as_bytes(),
        );
    }
    Fingerprints { context: context.into_iter().map(|(what, hasher)| (what, hasher.finalize())).collect(), ..found }
}

/// The names of the functions that a symbol could belong to, or lie inside of. Mangling puts each after its length.
fn names_in(symbol: &str) -> BTreeSet<&str> {
    let bytes = symbol.as_bytes();
    let mut names = BTreeSet::from([symbol]);
    let mut digits = 0;
    for at in 0..bytes.len() {
        if bytes[at].is_ascii_digit() {
            digits += 1;
            continue;
        }
        // The first digits may be the end of the name before.
        for start in at - digits..at {
            names.extend(symbol[start..at].parse().ok().and_then(|length| symbol.get(at..at.checked_add(length)?)));
        }
        digits = 0;
    }
    names
}

/// Follows names from one declaration to the next. It keeps its marks, so a walk costs only as much as it reaches.
struct Walker<'a> {
    unit: &'a Declarations<'a>,
    /// The last visit to each word.
    visits: Vec<Visit>,
    walks: usize,
}

#[derive(Clone, Copy, Default)]
struct Visit {
    /// The number of the walk, counted from 1.
    walk: usize,
    /// How many words that walk had met before.
    place: usize,
}

/// All that a name reaches.
struct Reach {
    /// Invented names count by the order in which they are met.
    hash: blake3::Hash,
    weight: u64,
    words: Vec<usize>,
}

impl<'a> Walker<'a> {
    fn new(unit: &'a Declarations<'a>) -> Self {
        Self { unit, visits: vec![Visit::default(); unit.words.len()], walks: 0 }
    }

    fn has_met(&self, word: usize) -> bool {
        self.visits[word].walk > 0
    }

    fn walk(&mut self, start: usize) -> Reach {
        self.walks += 1;
        let walk = self.walks;
        self.visits[start] = Visit { walk, place: 0 };
        let mut met = vec![start];
        let mut bytes = Vec::new();
        let mut weight = 0;
        let mut next = 0;
        while let Some(&id) = met.get(next) {
            next += 1;
            for declaration in self.unit.words[id].declarations.iter().map(|index| &self.unit.all[*index]) {
                bytes.extend_from_slice(declaration.hash.as_bytes());
                weight += declaration.size;
                for &id in &declaration.words {
                    let word = &self.unit.words[id];
                    if self.visits[id].walk != walk && (word.is_invented || !word.declarations.is_empty()) {
                        self.visits[id] = Visit { walk, place: met.len() };
                        met.push(id);
                    }
                    if word.is_invented {
                        bytes.extend_from_slice(&self.visits[id].place.to_le_bytes());
                    }
                }
            }
        }
        Reach { hash: blake3::hash(&bytes), weight, words: met }
    }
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
            ("# 4 ", "__asm__(\".align 2\");\n# 4 "),
            ("{{ f", "{{ __asm volatile(\"// cudagen kernel 1 %0\" : : \"n\" (7U)); f"),
        ] {
            assert_eq!(changed(old, new), "", "{new}");
        }
    }

    #[test]
    fn a_symbol_gives_every_name_that_follows_its_length() {
        let names = names_in("_ZZN3ns210scale_rowsILi4EEEvPfE5table");
        assert!(["ns2", "scale_rows", "table"].iter().all(|name| names.contains(name)), "{names:?}");
        assert!(!names.contains("scale") && !names.contains("rows"), "{names:?}");
        assert_eq!(names_in("plain"), ["plain"].into());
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
