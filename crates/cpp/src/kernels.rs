//! Finds the bodies of kernels in preprocessed text, and what the text holds that lowered C would not show.
//!
//! Nothing here decides what an edit reached. The compiler does that, and this only adds doubts to its answer.

use super::outline::{self, Function};
use super::own::{self, feed};
use super::tokens::{Kind, Token, closing};
use cudagen_base::collections::Collect;
use cudagen_base::search;
use std::collections::BTreeMap;
use std::ops::Range;

/// The attributes that lowered C repeats with their arguments evaluated, and those that change no code.
#[rustfmt::skip]
const SHOWN_ATTRIBUTES: &[&str] = &[
    "global", "device", "host", "shared", "constant", "managed", "launch_bounds", "noinline", "always_inline",
    "aligned", "align", "packed", "const", "pure", "nothrow", "noreturn",
    "unused", "maybe_unused", "nodiscard", "warn_unused_result", "deprecated", "fallthrough", "format", "visibility",
    "nodebug", "artificial", "abi_tag", "device_builtin", "cudart_builtin", "exclude_from_explicit_instantiation",
];
/// The same for pragmas, by how they start.
#[rustfmt::skip]
const SHOWN_PRAGMAS: &[&str] = &[
    "unroll", "pack", "once", "message", "nv_diag", "diag_", "nv_exec_check_disable", "hd_warning_disable", "omp ",
    "GCC diagnostic", "GCC visibility", "GCC system_header", "GCC push_options", "GCC pop_options", "GCC target",
    "clang diagnostic", "region", "endregion", "warning", "external_header",
];

pub struct Analysis {
    /// The bytes between the braces of each kernel's definition, in the text's order.
    pub bodies: Vec<Range<usize>>,
    /// The same for every function that runs only on the device, and whose body no declaration can depend on.
    pub device_ranges: Vec<Range<usize>>,
    /// A hash for each name under which a function has an attribute or a pragma that lowered C may leave out.
    pub doubts: BTreeMap<String, Doubt>,
    /// A hash of such attributes and pragmas elsewhere, which could reach any kernel.
    pub other_doubts: String,
    /// A hash of the text without the bodies of device functions, which no signature can depend on.
    pub declarations: String,
    /// For each name, a hash of the bodies that `declarations` leaves out. `None` stands for one with `if constexpr`.
    pub device_bodies: BTreeMap<String, Vec<Option<blake3::Hash>>>,
    /// A hash of the whole text.
    pub whole: String,
}

impl Analysis {
    /// The device functions whose text differs, if nothing else does. This is a guess at what the compiler will find.
    pub fn edited_since<'a>(&'a self, earlier: &Self) -> Vec<&'a str> {
        let differing = self.device_bodies.iter().filter(|(name, own)| earlier.device_bodies.get(*name) != Some(own));
        differing.filter(|_| self.declarations == earlier.declarations).map(|(name, _)| name.as_str()).collect()
    }
}

#[derive(Default)]
pub struct Doubt {
    pub hash: String,
    pub is_device_code: bool,
    /// Whether the word that was taken for its name may be a type or a specifier, or its symbol may lack that name.
    pub may_be_misnamed: bool,
}

/// An attribute or a pragma that is not known to show in lowered C.
struct Site {
    at: usize,
    /// Whether it has an argument whose value could change while its own text stays the same.
    names_a_value: bool,
}

/// Headers that come with the compilers are read only where they define kernels.
pub fn analyse(text: &str, is_system: impl Fn(&str) -> bool) -> Analysis {
    let mut declarations = blake3::Hasher::new();
    let has_kernel = |run: &str| search::contains(run, "((global))") || search::contains(run, "(__global__)");
    let tokens = own::tokens(text, is_system, has_kernel, &mut declarations);
    let functions = outline::functions(&tokens);

    let mut bodies = Vec::new();
    let mut device_ranges = Vec::new();
    let mut device_bodies = BTreeMap::<_, Vec<_>>::new();
    let mut next = 0;
    for function in functions.iter().filter(|function| (function.global || function.device) && !function.evaluated) {
        let Some(body) = function.body.clone().filter(|body| body.end < tokens.len()) else { continue };
        let bytes = tokens[body.start - 1].end()..tokens[body.end].start;
        if function.global {
            bodies.push(bytes.clone());
        }
        // The body of a function that also runs on the host can choose the arguments of a kernel's template.
        if !function.host {
            feed(&mut declarations, &tokens[next..body.start]);
            next = body.end;
            device_ranges.push(bytes.clone());
            let code = Some(&text[bytes]).filter(|code| !search::contains(code, "if constexpr"));
            device_bodies
                .entry(function.name.to_owned())
                .or_default()
                .push(code.map(|code| blake3::hash(code.as_bytes())));
        }
    }
    feed(&mut declarations, &tokens[next..]);

    let whole = blake3::hash(text.as_bytes()).to_hex().to_string();
    let (doubts, other_doubts) = doubts(&whole, &tokens, &functions);
    Analysis { bodies, device_ranges, doubts, other_doubts, declarations: hex(&declarations), device_bodies, whole }
}

/// Each site counts with the whole declaration around it, or with the whole text if it names a value.
fn doubts(whole: &str, tokens: &[Token], functions: &[Function]) -> (BTreeMap<String, Doubt>, String) {
    let mut named = BTreeMap::<&str, (blake3::Hasher, Doubt)>::new();
    let mut others = blake3::Hasher::new();
    let mut last_span = 0..0;
    for Site { at, names_a_value } in sites(tokens) {
        let index = functions.partition_point(|function| function.span.end <= at);
        let around = functions.get(index).filter(|function| function.span.contains(&at));
        let between = || {
            let start = index.checked_sub(1).map_or(0, |before| functions[before].span.end);
            start..functions.get(index).map_or(tokens.len(), |after| after.span.start)
        };
        let span = around.map_or_else(between, |function| function.span.clone());
        let in_body = around.and_then(|function| function.body.as_ref()).is_some_and(|body| body.contains(&at));
        let is_loose_pragma = tokens[at].kind == Kind::Directive && !in_body;
        // The symbols of operators and constructors do not hold the name that the text gives them.
        let hasher = match around.filter(|function| function.name != "operator" && !function.qualified) {
            Some(function) if !is_loose_pragma => {
                let (hasher, doubt) = named.entry(function.name).or_default();
                doubt.is_device_code |= function.global || function.device;
                doubt.may_be_misnamed |= may_be_misnamed(function, tokens);
                hasher
            }
            _ => &mut others,
        };
        if names_a_value || is_loose_pragma {
            hasher.update(whole.as_bytes());
        } else if span != last_span {
            hasher.update(around.map(|function| function.scope.join("::")).unwrap_or_default().as_bytes());
            feed(hasher, &tokens[span.start..span.end.min(tokens.len())]);
            last_span = span;
        }
    }
    let finish = |(name, (hasher, doubt)): (&str, _)| (name.to_owned(), Doubt { hash: hex(&hasher), ..doubt });
    (named.into_iter().map(finish).into_map(), hex(&others))
}

/// Only a function's real parameters are followed by one of these, and `asm` may give it another symbol.
fn may_be_misnamed(function: &Function, tokens: &[Token]) -> bool {
    const AFTER_PARAMETERS: &[&str] = &["{", ";", "noexcept", "throw", "-", "->", "requires"];
    let end = function.body.as_ref().map_or(function.span.end, |body| body.start).min(tokens.len());
    let rest = tokens.get(function.parameters.end + 1..end).unwrap_or_default();
    let mut words = rest.iter().filter(|token| token.kind != Kind::Directive).map(|token| token.text);
    !words.next().is_some_and(|next| AFTER_PARAMETERS.contains(&next))
        || words.any(|word| word.trim_matches('_') == "asm")
}

fn sites(tokens: &[Token]) -> Vec<Site> {
    let mut found = Vec::new();
    let mut at = 0;
    while at < tokens.len() {
        let token = &tokens[at];
        let list = match token.text.as_bytes() {
            [b'#', ..] => {
                let pragma = token.text[1..].trim_ascii_start().strip_prefix("pragma").map(str::trim_ascii_start);
                if let Some(pragma) = pragma.filter(|text| !SHOWN_PRAGMAS.iter().any(|start| text.starts_with(start))) {
                    found.push(Site { at, names_a_value: pragma.trim_ascii_end().contains([' ', '(']) });
                }
                None
            }
            b"__attribute__" | b"__attribute" => Some(at + 2),
            b"__declspec" => Some(at + 1),
            b"__pragma" | b"_Pragma" => {
                let pragma = tokens.get(at + 2).map_or("", |first| first.text.trim_start_matches('"'));
                if !SHOWN_PRAGMAS.iter().any(|start| pragma.starts_with(start)) {
                    found.push(Site { at, names_a_value: true });
                }
                None
            }
            b"[" if tokens.get(at + 1).is_some_and(|next| next.text == "[") => Some(at + 1),
            _ => None,
        };
        if let Some(open) = list.filter(|open| *open < tokens.len()) {
            let end = closing(tokens, open).unwrap_or(tokens.len());
            found.extend(
                unknown_attribute(&tokens[(open + 1).min(end)..end]).map(|names_a_value| Site { at, names_a_value }),
            );
        }
        at += 1;
    }
    found
}

/// Returns `None` if lowered C shows every attribute of a list, and otherwise whether another one names a value.
fn unknown_attribute(list: &[Token]) -> Option<bool> {
    let mut found = None;
    let mut depth = 0usize;
    let mut is_shown = true;
    for (index, token) in list.iter().enumerate() {
        match (token.kind, token.text) {
            (_, "(") => depth += 1,
            (_, ")") => depth = depth.saturating_sub(1),
            (Kind::Word, _) if depth > 0 => found = if is_shown { found } else { Some(true) },
            (Kind::Word, name) if list.get(index + 1).is_none_or(|next| next.text != "::") => {
                let name = name.trim_matches('_');
                is_shown = SHOWN_ATTRIBUTES.contains(&name)
                    && !(name == "launch_bounds" && may_limit_clusters(&list[index..]));
                found = found.or((!is_shown).then_some(false));
            }
            _ => {}
        }
    }
    found
}

fn hex(hasher: &blake3::Hasher) -> String {
    hasher.finalize().to_hex().to_string()
}

/// Lowered C leaves out the third argument of `launch_bounds`. A template's commas count too, which only costs time.
fn may_limit_clusters(attribute: &[Token]) -> bool {
    let mut depth = 0;
    let commas =
        attribute[..closing(attribute, 1.min(attribute.len())).unwrap_or(attribute.len())].iter().filter(|token| {
            depth += i32::from(token.text == "(") - i32::from(token.text == ")");
            depth == 1 && token.text == ","
        });
    commas.count() > 1
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"# 1 "/usr/include/s.h"
        [[gnu::cold]] void library(int = 10);
# 1 "k.cu"
        constexpr int registers = 11;
        struct S { [[likely]] DEVICE int member() { return 12; } };
        DEVICE int helper(int n) { if (n) [[likely]] return 13; return 0; }
        GLOBAL void __attribute__((maxnreg(registers))) limited();
        GLOBAL void __attribute__((launch_bounds(registers), cluster_dims(14))) clustered() { }
        GLOBAL void plain(int* p) {
#pragma unroll 2
            *p = 15; }
        void host() { 16; }"#;

    fn analysed(text: &str) -> Analysis {
        let text = text.replace("DEVICE", "__attribute__((device))").replace("GLOBAL", "__attribute__((global))");
        analyse(&text, |file| file.starts_with("/usr"))
    }

    #[test]
    fn what_lowered_c_leaves_out_casts_doubt_on_the_functions_that_have_it() {
        let before = analysed(TEXT);
        assert_eq!(Vec::from_iter(before.doubts.keys()), ["clustered", "helper", "limited"]);
        for (number, expected) in [
            ("11", "limited others"),
            ("12", "limited others"),
            ("13", "helper limited"),
            ("14", "clustered limited"),
            ("15", "limited"),
        ] {
            let after = analysed(&TEXT.replace(number, "99"));
            let changed = after.doubts.iter().filter(|(name, doubt)| before.doubts[*name].hash != doubt.hash);
            let others = (after.other_doubts != before.other_doubts).then_some("others");
            assert_eq!(
                Vec::from_iter(changed.map(|(name, _)| name.as_str()).chain(others)).join(" "),
                expected,
                "{number}"
            );
        }
        assert_ne!(analysed(&TEXT.replace("unroll 2", "nv_abi x")).doubts.get("plain").map(|_| ()), None);
    }

    #[test]
    fn a_name_is_certain_only_before_plain_parameters() {
        let is_misnamed = |head: &str| {
            let text = format!("# 1 \"k.cu\"\n[[gnu::cold]] DEVICE {head} {{ }}");
            analysed(&text).doubts.values().all(|doubt| doubt.may_be_misnamed)
        };
        assert!(!is_misnamed("int f(int n) noexcept"));
        assert!(["T (max)(int n)", "__new__(2) int f()", "int f() noexcept asm(\"g\")"].into_iter().all(is_misnamed));
    }

    #[test]
    fn only_the_bodies_of_device_code_are_no_declarations() {
        let before = analysed(TEXT);
        assert_eq!(before.bodies.len(), 2);
        for (number, is_same) in [("10", false), ("11", false), ("13", true), ("15", true), ("16", false)] {
            assert_eq!(analysed(&TEXT.replace(number, "99")).declarations == before.declarations, is_same, "{number}");
        }
    }
}
