//! Fingerprints each kernel instance by the lowered C of all that it reaches.

use super::call_graph::{CallGraph, Symbol, Visibility};
use super::declarations::Sort;
use super::ptx::Linkage;
use super::tag::Tag;
use cudagen_base::collections::Collect;
use cudagen_base::search;
use cudagen_cpp::demangle;
use cudagen_cpp::kernels::Analysis;
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(super) struct Fingerprints {
    /// What belongs to no one kernel, such as each variable, by a description that can follow "the edit changes".
    pub context: BTreeMap<String, blake3::Hash>,
    pub kernels: BTreeMap<String, Kernel>,
    /// Whether there is a variable that a kernel or the host could write, of which each image would have its own.
    pub has_state: bool,
    pub has_constant_memory: bool,
    pub linkage: Linkage,
    /// The inline functions of relocatable code. Where one is not inlined, other objects may be linked to this one's.
    pub inline_functions: BTreeMap<String, blake3::Hash>,
    /// The functions that other objects may call, and that reach a kernel, or shared memory that a slice could rearrange.
    pub entangled: BTreeSet<String>,
    /// Whether a kernel or a variable of relocatable code reaches another kernel.
    pub has_nested_kernels: bool,
    /// The kernels that reach one of the functions that [`with_edited`] was given.
    pub reaching_edited: BTreeSet<String>,
}

pub(super) struct Kernel {
    pub hash: blake3::Hash,
    /// The size of the code that it reaches, which stands for the time that it takes to compile.
    pub weight: u64,
    /// Its definition in the text, if that was tagged.
    pub tag: Option<Tag>,
}

/// What belongs to no one kernel, while it is gathered.
#[derive(Default)]
struct Context(BTreeMap<String, blake3::Hash>);

impl Context {
    fn add(&mut self, what: String, bytes: &[u8]) {
        let hash = self.0.entry(what).or_insert(blake3::Hash::from_bytes([0; blake3::OUT_LEN]));
        *hash = blake3::keyed_hash(hash.as_bytes(), bytes);
    }
}

impl Fingerprints {
    pub fn weight_of<'a>(&self, symbols: impl IntoIterator<Item = &'a String>) -> u64 {
        symbols.into_iter().map(|symbol| self.kernels[symbol].weight).sum()
    }
}

pub(super) fn of(lowered: &str, analysis: &Analysis, is_relocatable: bool) -> Fingerprints {
    with_edited(lowered, analysis, is_relocatable, &[])
}

/// As [`of`], and also finds the kernels that reach a function with one of the `edited` names.
pub(super) fn with_edited(lowered: &str, analysis: &Analysis, is_relocatable: bool, edited: &[&str]) -> Fingerprints {
    let lowered = with_nans_named(lowered);
    let mut graph = CallGraph::build(&lowered);
    let symbols = std::mem::take(&mut graph.symbols);
    let mut context = Context::default();
    for unknown in &graph.unknown {
        context.add(format!("the unknown declaration `{}`", unknown.last_line), unknown.hash.as_bytes());
    }
    add_what_lowering_hides(&mut graph, &symbols, analysis, &mut context);

    let mut found = Fingerprints::default();
    add_kernels(&mut graph, &symbols, edited, &mut found);
    add_variables(&mut graph, &symbols, &mut found, &mut context);
    add_implicit_callees(&mut graph, &symbols, &mut context);
    if is_relocatable {
        found.linkage.is_relocatable = true;
        add_what_others_can_reach(&mut graph, &symbols, &mut found, &mut context);
    }
    Fingerprints { context: context.0, ..found }
}

/// cicc.exe writes a NaN as a division of zeros, where cicc for Linux calls a function.
fn with_nans_named(lowered: &str) -> Cow<'_, str> {
    if !search::contains(lowered, "/(0,0.0") {
        return lowered.into();
    }
    let named = |text: String, zero| search::replace(&text, &format!("({zero}/(0,{zero}))"), "__builtin_nan()");
    ["0.0F", "0.0", "0.0L"].into_iter().fold(lowered.to_owned(), named).into()
}

fn is_code(symbol: &&Symbol) -> bool {
    matches!(symbol.sort, Sort::Function | Sort::Kernel)
}

/// Lowered C leaves out some attributes and pragmas, so the text of a function that has one counts as well.
fn add_what_lowering_hides(graph: &mut CallGraph, symbols: &[Symbol], analysis: &Analysis, context: &mut Context) {
    context.add("an attribute or a pragma that could reach any of them".into(), analysis.other_doubts.as_bytes());
    // It also spells every NaN alike, whatever its sign and its payload.
    graph.mix_into_users_of("__builtin_nan", &analysis.whole);
    let mut found = BTreeSet::new();
    for symbol in symbols.iter().filter(is_code) {
        for name in names_in(symbol.name) {
            if let Some(doubt) = analysis.doubts.get(name) {
                graph.mix_into(symbol, &doubt.hash);
                found.insert(name);
            }
        }
    }
    for (name, doubt) in &analysis.doubts {
        // A function that is not in lowered C has no code. Only one whose name was misread could be there unnoticed.
        if doubt.is_device_code && doubt.may_be_misnamed && !found.contains(name.as_str()) {
            let what = format!("`{name}`, which has an attribute or a pragma that the compiler does not show");
            context.add(what, doubt.hash.as_bytes());
        }
    }
}

fn add_kernels(graph: &mut CallGraph, symbols: &[Symbol], edited: &[&str], found: &mut Fingerprints) {
    let edited = edited.iter().copied().into_set();
    let mut is_edited = vec![false; graph.word_count()];
    for symbol in symbols.iter().filter(is_code).filter(|symbol| symbol.has_body && !edited.is_empty()) {
        is_edited[symbol.word] = !names_in(symbol.name).is_disjoint(&edited);
    }
    for symbol in symbols.iter().filter(|symbol| symbol.sort == Sort::Kernel && symbol.has_body) {
        let reach = graph.reach(symbol);
        if reach.words.iter().any(|word| is_edited[*word]) {
            found.reaching_edited.insert(symbol.name.to_owned());
        }
        found
            .kernels
            .insert(symbol.name.to_owned(), Kernel { hash: reach.hash, weight: reach.weight, tag: symbol.tag });
    }
}

/// A variable that the host knows is one for all kernels, so a change to it concerns the whole source.
fn add_variables(graph: &mut CallGraph, symbols: &[Symbol], found: &mut Fingerprints, context: &mut Context) {
    let mut seen = BTreeSet::new();
    for symbol in symbols {
        let Sort::Variable { is_read_only } = symbol.sort else { continue };
        if is_read_only && symbol.is_local {
            found.linkage.local_constants.insert(symbol.name.to_owned());
            continue;
        }
        found.has_state |= !is_read_only;
        found.has_constant_memory |= symbol.is_in_constant_memory;
        if seen.insert(symbol.name) {
            context.add(
                format!("the device variable `{}`", demangle::name(symbol.name)),
                graph.reach(symbol).hash.as_bytes(),
            );
        }
    }
}

/// The optimiser calls some functions that no code names, and a source may have its own version of one.
fn add_implicit_callees(graph: &mut CallGraph, symbols: &[Symbol], context: &mut Context) {
    let is_implicit = |symbol: &&Symbol| {
        let may_be_called = symbol.name.starts_with("mem") || symbol.name.starts_with("__");
        symbol.sort == Sort::Function && symbol.has_body && may_be_called && !graph.was_reached(symbol)
    };
    for symbol in Vec::from_iter(symbols.iter().filter(is_implicit)) {
        context.add(format!("`{}`, which the optimiser may call", symbol.name), graph.reach(symbol).hash.as_bytes());
    }
}

/// In relocatable code, a function counts even if no kernel of its own source calls it.
fn add_what_others_can_reach(
    graph: &mut CallGraph,
    symbols: &[Symbol],
    found: &mut Fingerprints,
    context: &mut Context,
) {
    let mut is_kernel = vec![false; graph.word_count()];
    let mut is_private_memory = vec![false; graph.word_count()];
    for symbol in symbols {
        is_kernel[symbol.word] |= symbol.sort == Sort::Kernel;
        is_private_memory[symbol.word] |= symbol.sort == Sort::Shared && symbol.visibility == Visibility::Internal;
    }
    for symbol in symbols.iter().filter(|symbol| symbol.has_body) {
        if symbol.sort == Sort::Function && symbol.visibility == Visibility::Internal {
            continue;
        }
        let reach = graph.reach(symbol);
        let reaches = |marks: &[bool]| reach.words[1..].iter().any(|word| marks[*word]);
        if symbol.sort != Sort::Function {
            found.has_nested_kernels |= reaches(&is_kernel);
            continue;
        }
        if reaches(&is_kernel) || reaches(&is_private_memory) {
            found.entangled.insert(symbol.name.to_owned());
        }
        if symbol.visibility == Visibility::Inline {
            found.inline_functions.insert(symbol.name.to_owned(), reach.hash);
        } else {
            let what = format!("`{}`, which other sources can call", demangle::name(symbol.name));
            context.add(what, reach.hash.as_bytes());
        }
    }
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

#[cfg(test)]
mod tests {
    use super::super::declarations::classify;
    use super::*;
    use crate::captured;
    use cudagen_cpp::kernels;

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
        let before = of(LOWERED, &analysis, false);
        let after = of(&LOWERED.replace(old, new), &analysis, false);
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
        let found = |name| of(&captured(name), &kernels::analyse("", |_| false), false);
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
