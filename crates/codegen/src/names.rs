//! Makes readable Rust names out of C++ ones.

use cudagen_base::collections::Collect;
use cudagen_base::identifier::{identifier, is_identifier};
use cudagen_config::Bindings;
use cudagen_cpp::demangle;
use std::collections::{BTreeMap, BTreeSet};

/// C++ types as the demangler spells them, longest first, with the words that stand for them in names.
const TYPE_NAMES: &[(&str, &str)] = &[
    ("unsigned long long", "u64"),
    ("unsigned __int128", "u128"),
    ("unsigned long", "u64"),
    ("unsigned short", "u16"),
    ("unsigned char", "u8"),
    ("unsigned int", "u32"),
    ("signed char", "i8"),
    ("long long", "i64"),
    ("__int128", "i128"),
    ("long", "i64"),
    ("short", "i16"),
    ("int", "i32"),
    ("float", "f32"),
    ("double", "f64"),
    ("__half", "f16"),
    ("__nv_bfloat16", "bf16"),
];

/// `sim::scale<float, 4>` becomes `sim_scale_f32_4`.
pub fn readable(cpp: &str) -> String {
    let cpp = cpp.replace("{unnamed type#", "{unnamed#");
    let mut words = Vec::new();
    let mut rest = cpp.as_str();
    let mut in_arguments = false;
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    while let Some(first) = rest.chars().next() {
        let whole_word = |name: &str| rest.strip_prefix(name).is_some_and(|after| !after.starts_with(is_word));
        let known = TYPE_NAMES.iter().find(|(name, _)| in_arguments && whole_word(name));
        let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
        let (word, taken) = match (known, first) {
            (Some((name, rust)), _) => (*rust, name.len()),
            (_, '*') => ("ptr", 1),
            (_, '&') => ("ref", 1),
            (_, '-') => ("minus", 1),
            _ if length == 0 => ("", first.len_utf8()),
            _ if in_arguments => (rest[..length].trim_start_matches("__nv").trim_start_matches('_'), length),
            _ => (&rest[..length], length),
        };
        in_arguments |= matches!(first, '<' | '(');
        words.extend((!word.is_empty() && !is_version_namespace(&rest[..taken], &rest[taken..])).then_some(word));
        rest = &rest[taken..];
    }
    identifier(&words.join("_"))
}

/// What tells a kernel or a variable from its neighbours with any toolkit and for any architectures.
pub(crate) fn identity(symbol: &str) -> String {
    let varies =
        demangle::is_made_up(symbol) || ["THRUST_", "CUB_", "4cuda3std"].iter().any(|mark| symbol.contains(mark));
    if varies && demangle::signature(symbol) != symbol {
        readable(&demangle::signature(symbol))
    } else {
        symbol.to_owned()
    }
}

/// Libraries put their version, and even the architectures, into inline namespaces.
fn is_version_namespace(word: &str, after: &str) -> bool {
    let numbered =
        |start: &&str| word.strip_prefix(start).is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    after.starts_with("::") && ["__", "__cxx", "CUB_", "THRUST_"].iter().any(numbered)
}

/// A path that the user wrote, as it must be spelled two modules further in.
pub(crate) fn from_generated_code(path: &str) -> String {
    let path = path.trim();
    match path.split("::").next().unwrap_or_default() {
        "self" | "super" => format!("super::super::{}", path.strip_prefix("self::").unwrap_or(path)),
        // With `::` in front, a C++ type of the same name cannot hide the crate.
        first if first != "crate" && first != path && is_identifier(first) => {
            format!("::{path}")
        }
        _ => path.to_owned(),
    }
}

/// The user's own Rust types, by the name that the C++ type would have had.
pub(crate) fn mapped_types(bindings: &Bindings) -> BTreeMap<String, String> {
    bindings.types.iter().map(|(cpp, rust)| (readable(cpp), from_generated_code(rust))).into_map()
}

/// The types, constants, functions and variables that generated Rust declares, where each declaration starts a line.
///
/// Fields and the members of an `impl` have scopes of their own, and do not count.
pub(crate) fn declared_in(code: &str) -> BTreeSet<&str> {
    let mut names = BTreeSet::new();
    let mut depth_in_impl = 0;
    for line in code.lines() {
        let line = line.trim();
        if depth_in_impl == 0 && !line.starts_with("impl ") && !line.starts_with("impl<") {
            names.extend(declared_by(line));
        } else if !line.starts_with("//") && !line.contains('"') {
            depth_in_impl = (depth_in_impl + line.matches('{').count()).saturating_sub(line.matches('}').count());
        }
    }
    names
}

fn declared_by(line: &str) -> Option<&str> {
    let (keyword, rest) = line.strip_prefix("pub ")?.split_once(' ')?;
    let rest = match keyword {
        "struct" | "union" | "type" | "const" | "fn" => rest,
        "static" => rest.strip_prefix("mut ").unwrap_or(rest),
        "use" => rest.split_once(" as ")?.1,
        _ => return None,
    };
    rest.split(|c: char| !c.is_alphanumeric() && c != '_').next()
}

pub fn of_type(tag: &str) -> String {
    readable(&demangle::name(tag))
}

/// Gives each of a list's names a valid spelling that no other has. `None` becomes `{unnamed}N`.
pub fn distinct<'a>(names: impl IntoIterator<Item = Option<&'a str>>, unnamed: &str, taken: &[&str]) -> Vec<String> {
    let mut result = Vec::new();
    let mut used = BTreeSet::new();
    for (index, name) in names.into_iter().enumerate() {
        let mut name = name.map_or_else(|| format!("{unnamed}{index}"), identifier);
        while taken.contains(&name.as_str()) || !used.insert(name.clone()) {
            name.push('_');
        }
        result.push(name);
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_modules_own_items_count_as_declared() {
        let code = "pub struct Status(pub u32);\nimpl Status {\n    /// }\n    pub const Error: Status = Status(1);\n\
                    pub fn load(&self) {\n}\n    pub const Dim: Status = Status(2);\n}\nimpl Eq for Status {}\n\
                    pub use self::Status as status_t;\npub union U {\n    pub x: Raw,\n}\npub const N: u32 = 1;\n\
                    unsafe extern \"C\" {\n    pub fn f();\n    pub static mut count: i32;\n}";
        assert_eq!(Vec::from_iter(declared_in(code)), ["N", "Status", "U", "count", "f", "status_t"]);
    }

    #[test]
    fn readable_names() {
        for (cpp, expected) in [
            ("saxpy", "saxpy"),
            ("__half", "__half"),
            ("sim::step", "sim_step"),
            ("scale<unsigned long long, -4, true>", "scale_u64_minus_4_true"),
            ("pack<Arr<__half, 2>, __nv_fp8_e4m3, integer>", "pack_Arr_f16_2_fp8_e4m3_integer"),
            ("over(float const*, int)", "over_f32_const_ptr_i32"),
            ("match", "match_"),
            ("größe", "gruf6udfe"),
        ] {
            assert_eq!(readable(cpp), expected);
        }
        let long = readable(&"a".repeat(500));
        let longer = readable(&"a".repeat(501));
        assert!(long.len() == cudagen_base::identifier::LONGEST && long != longer);
    }
}
