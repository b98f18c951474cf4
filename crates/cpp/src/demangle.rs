//! Turns nvcc's symbols back into C++ spellings.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

const RECURSION_LIMIT: u32 = 192;
/// How nvcc's own names for a file's private scopes start.
const PRIVATE_SCOPES: [&str; 2] = ["_INTERNAL_", "_GLOBAL__N_"];

/// Whether a part of this symbol is nvcc's invention, which another compilation may not repeat.
pub fn is_made_up(symbol: &str) -> bool {
    without_file_prefix(symbol) != symbol || PRIVATE_SCOPES.iter().any(|marker| symbol.contains(marker))
}

/// Whether a name is CUB's or Thrust's, whose kernels come and go with the toolkit's version.
pub fn is_of_a_library(name: &str) -> bool {
    ["cub::", "thrust::"].iter().any(|start| name.starts_with(start))
}

/// The qualified name with template arguments. Scopes that cannot be spelled in C++ are left out.
pub fn name(symbol: &str) -> String {
    spell(symbol, DemangleOptions::new().no_params().hide_expression_literal_types())
}

/// As [`name`], with the type of each number among the template arguments, as in `k<(Op)0>`.
pub fn name_with_casts(symbol: &str) -> String {
    spell(symbol, DemangleOptions::new().no_params())
}

/// The name as it stands in the definition: no scope, and no template arguments.
pub fn unqualified(symbol: &str) -> String {
    let name = name(symbol);
    name.split('<').next().and_then(|qualified| qualified.rsplit("::").next()).unwrap_or_default().to_owned()
}

/// A name without the template arguments of any of its parts.
pub fn without_arguments(name: &str) -> String {
    let mut depth = 0usize;
    let is_outside = |character: &char| {
        depth += usize::from(*character == '<');
        let is_outside = depth == 0;
        depth = depth.saturating_sub(usize::from(*character == '>'));
        is_outside
    };
    name.chars().filter(is_outside).collect()
}

/// As [`name`], with a function's parameter types.
pub fn signature(symbol: &str) -> String {
    spell(symbol, DemangleOptions::new().hide_expression_literal_types())
}

fn spell(symbol: &str, options: DemangleOptions) -> String {
    let symbol = without_file_prefix(symbol);
    let options = options.no_return_type().recursion_limit(RECURSION_LIMIT);
    // The demangler also reads a bare `f` as the type `float`.
    let parsed = symbol
        .starts_with("_Z")
        .then(|| Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(RECURSION_LIMIT)));
    let spelled = parsed.and_then(|parsed| parsed.ok()?.demangle_with_options(&options).ok());
    let mut spelled = spelled.unwrap_or_else(|| symbol.to_owned()).replace("(anonymous namespace)::", "");
    for marker in PRIVATE_SCOPES {
        while let Some((start, length)) =
            spelled.find(marker).and_then(|start| Some((start, spelled[start..].find("::")?)))
        {
            spelled.replace_range(start..start + length + 2, "");
        }
    }
    spelled
}

/// With relocatable code, a static's symbol is `__nv_static_N_`, N characters, `_`, and its own.
pub fn without_file_prefix(symbol: &str) -> &str {
    let own = || {
        let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse::<usize>().ok()?.checked_add(1)?..)
    };
    own().unwrap_or(symbol)
}

/// The items inside the brackets that `text` ends with, be they `(…)` or `<…>`.
pub fn last_list(text: &str) -> Vec<&str> {
    let text = text.trim_end_matches('*');
    let mut items = Vec::new();
    let mut depth = 0;
    let mut end = text.len().saturating_sub(1);
    for (index, byte) in text.bytes().enumerate().rev() {
        match byte {
            b')' | b'>' | b']' | b'}' => depth += 1,
            b'(' | b'<' | b'[' | b'{' => depth -= 1,
            _ => {}
        }
        if depth <= 0 || depth == 1 && byte == b',' {
            items.extend(text.get(index + 1..end).map(str::trim).filter(|item| !item.is_empty()));
            end = index;
        }
        if depth <= 0 {
            break;
        }
    }
    items.reverse();
    items
}

/// A type's spelling without qualifiers, pointers and arrays.
pub fn innermost(spelling: &str) -> &str {
    let mut rest = spelling;
    loop {
        let mut shorter = rest.trim_end_matches([' ', '*', '&', '(', ')']);
        for qualifier in [" const", " volatile", " restrict"] {
            shorter = shorter.trim_end_matches(qualifier);
        }
        if let Some((element, _)) = shorter.rsplit_once('[').filter(|_| shorter.ends_with(']')) {
            shorter = element;
        }
        if shorter.len() == rest.len() {
            return rest;
        }
        rest = shorter;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols() {
        for (symbol, expected) in [
            ("f", "f"),
            ("_ZN3sim1PE", "sim::P"),
            ("_Z5scaleIfLi4EEvPT_3ArrIS0_XT0_EEm", "scale<float, 4>"),
            ("_ZN34_INTERNAL_276d9c40_4_a_cu_b43b53f536_GLOBAL__N__276d9c40_4_a_cu_b43b53f57anonvarE", "anonvar"),
            ("__nv_static_23__a1f9eeee_4_a_cu__Z1kPf_cnt", "cnt"),
            ("__nv_static_23__a1f9eeee_4_a_cu__Z1kPf__Z2skPf", "sk"),
        ] {
            assert_eq!(name(symbol), expected);
        }
    }

    #[test]
    fn lists_and_types() {
        assert_eq!(last_list("k<a>(A<1, 2> const*, int (*)(x, y))"), ["A<1, 2> const*", "int (*)(x, y)"]);
        assert_eq!((last_list("k()"), last_list("plain")), (vec![], vec![]));
        assert_eq!((innermost("ns::M const* const*"), innermost("M (*) [4][2]")), ("ns::M", "M"));
    }
}
