//! Hashes what the host's code can depend on in text that was preprocessed for it. In doubt, a part of the text counts.

use super::outline;
use super::own::{self, feed};
use super::tokens::{Kind, Token, closing};
use std::collections::HashSet;

/// It leaves out the bodies of the functions that only the device runs, and the heads of those that nothing else names.
pub fn hash(text: &str, is_system: impl Fn(&str) -> bool) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    let tokens = own::tokens(text, is_system, |_| false, &mut hasher);
    let mut kept = Vec::new();
    let mut heads = Vec::new();
    let mut next = 0;
    for function in outline::functions(&tokens) {
        let is_on_device = (function.global || function.device) && !function.host && !function.evaluated;
        let Some(body) = function.body.filter(|body| is_on_device && body.end < tokens.len()) else { continue };
        let head = function.span.start.max(next)..body.start.max(next);
        keep_without_members(&mut kept, &tokens[next..head.start]);
        // A pragma such as `pack` acts on all that follows it.
        kept.extend(tokens[head.clone()].iter().filter(|token| function.global || token.kind == Kind::Directive));
        heads.extend((!function.global).then(|| (function.name, &tokens[head])));
        next = next.max(body.end + usize::from(!function.global));
    }
    keep_without_members(&mut kept, &tokens[next..]);
    feed(&mut hasher, &kept);
    // A type can come from a call in `decltype`, and a call of an operator does not name it.
    let mut named = HashSet::<_>::from_iter(kept.iter().map(|token| token.text).chain(["operator"]));
    while !heads.is_empty() {
        let reached = Vec::from_iter(heads.extract_if(.., |(name, _)| named.contains(name)));
        if reached.is_empty() {
            break;
        }
        for (_, head) in reached {
            feed(&mut hasher, head);
            named.extend(head.iter().map(|token| token.text));
        }
    }
    hasher.finalize().into()
}

fn keep_without_members<'a>(kept: &mut Vec<Token<'a>>, tokens: &[Token<'a>]) {
    let mut start = 0;
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        kept.push(*token);
        let is_body = token.text == "{" && is_head_of_device_function(&tokens[start..at]);
        at = is_body.then(|| closing(tokens, at)).flatten().unwrap_or(at + 1);
        if matches!(token.text, "{" | "}" | ";") {
            start = at;
        }
    }
}

fn is_head_of_device_function(head: &[Token]) -> bool {
    let words = Vec::from_iter(head.iter().filter(|token| token.kind != Kind::Directive).map(|token| token.text));
    let has_attribute = |name, of_msvc| {
        words.windows(5).any(|five| five == ["__attribute__", "(", "(", name, ")"])
            || words.windows(4).any(|four| four == ["__declspec", "(", of_msvc, ")"])
    };
    // A lambda's body decides what it captures, and the host passes that.
    let is_lambda_or_type = words.windows(2).any(|pair| match pair {
        ["]", "(" | "__attribute__" | "__declspec"] => true,
        [first, "__attribute__" | "__declspec" | "alignas"] => ["struct", "class", "union"].contains(first),
        _ => false,
    });
    let is_subscript = words.windows(3).any(|three| three == ["operator", "[", "]"]);
    has_attribute("device", "__device__")
        && !has_attribute("host", "__host__")
        && (is_subscript || !is_lambda_or_type)
        && matches!(words.last(), Some(&(")" | "const" | "noexcept" | "override" | "final")))
        && !words.iter().any(|word| ["constexpr", "consteval", "auto"].contains(word))
}

#[cfg(test)]
mod tests {
    fn differs(text: &str, old: &str, new: &str) -> bool {
        assert!(text.contains(old));
        let [for_gcc, for_msvc] = ["__attribute__((NAME))", "__declspec(__NAME__)"].map(|spelling| {
            let expand =
                |text: String, name: &str| text.replace(&format!("__{name}__"), &spelling.replace("NAME", name));
            let hash =
                |text: String| super::hash(&["global", "device", "host"].into_iter().fold(text, expand), |_| false);
            hash(text.to_owned()) != hash(text.replace(old, new))
        });
        assert_eq!(for_gcc, for_msvc, "{text}");
        for_gcc
    }

    #[test]
    fn only_what_the_device_alone_runs_is_left_out() {
        for (text, counts) in [
            ("__global__ void k(int *p) { *p = 1; }", false),
            ("__global__ void k(int (&p)[1]) { }", true),
            ("template <int N = 1> static __device__ int f() { return N; } int x;", false),
            ("struct S { int a; __device__ int f() const { return 1; } };", false),
            ("struct S { __device__ int operator[](int) { return 1; } };", false),
            ("struct S { __device__ int f() { return 0; } int a[1]; };", true),
            ("struct S { __host__ __device__ int f() { return 1; } };", true),
            ("struct S { static constexpr __device__ int f() { return 1; } };", true),
            ("__device__ auto f() { return 1; }", true),
            ("void h() { run([=] __device__(int i) { p[i] = 1; }); }", true),
            ("__device__ int table[] = { 1 };", true),
            ("#pragma pack(1)\n__device__ int f() { return 0; }", true),
            ("int h() { return 1; }", true),
            ("int h(int device) { if (is_big(device)) { return 1; } }", true),
            ("int h(int device) { switch (device) { case 1: break; } }", true),
            ("struct S { S(int device) : d(device) { n = 1; } };", true),
            ("int h(int device) noexcept(sizeof(device)) { return 1; }", true),
            ("__device__ V<1> f() { return {}; } struct A { decltype(f()) a; };", true),
            ("__device__ V<1> f() { return {}; } __device__ decltype(f()) g() {} decltype(g()) a;", true),
            ("__device__ V<1> operator+(A, A) { return {}; } decltype(A() + A()) a;", true),
            ("__device__ V<1> f() { return {}; } __global__ void k() { f(); }", false),
        ] {
            assert_eq!(differs(text, "1", "2"), counts, "{text}");
        }
        assert!(!differs("int x; __device__ int f() { return 0; }", "int x;", "int x; __device__ void g() {}"));
    }
}
