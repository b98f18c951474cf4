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
            for (doubted, doubt) in analysis.doubts.iter().filter(|(doubted, _)| is_named(name, doubted)) {
                let hash = &mut unit.all[index].hash;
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
    let defined = functions.iter().copied().chain(kernels.iter().map(|(name, id, _)| (*name, *id)));
    let traced =
        Vec::from_iter(defined.filter(|(symbol, _)| names.iter().any(|name| is_named(symbol, name))).map(|(_, id)| id));
    for (name, id, tag) in kernels {
        let (hash, weight) = walk(id, &mut visits);
        if traced.iter().any(|other| visits[*other].0 == visits[id].0) {
            found.traced.insert(name.to_owned());
        }
        found.kernels.insert(name.to_owned(), Kernel { hash, weight, tag });
    }
    for (name, id) in shared_by_all {
        add(format!("the device variable `{}`", demangle::name(name)), walk(id, &mut visits).0.as_bytes());
    }
    // The optimiser calls some functions that no code names, and a source may have its own version of one.
    functions.retain(|(name, id)| visits[*id].0 == 0 && (name.starts_with("mem") || name.starts_with("__")));
    functions.sort();
    for (name, id) in functions {
        add(format!("`{name}`, which the optimiser may call"), walk(id, &mut visits).0.as_bytes());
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

/// Whether a symbol could be that of a function with this name, or of something inside one.
fn is_named(symbol: &str, name: &str) -> bool {
    symbol == name || symbol.contains(&format!("{}{name}", name.len()))
}

impl Declarations<'_> {
    /// Hashes all that a name reaches, and adds up its size. Invented names count by the order in which they are met.
    ///
    /// `visits` holds, for each word, the last walk that met it and its place in that walk.
    fn walk(&self, start: usize, walk: usize, visits: &mut [(usize, usize)]) -> (blake3::Hash, u64) {
        let (mut met, mut next, mut bytes, mut size) = (vec![start], 0, Vec::new(), 0);
        visits[start] = (walk, 0);
        while let Some(&id) = met.get(next) {
            next += 1;
            for declaration in self.words[id].declarations.iter().map(|index| &self.all[*index]) {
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
