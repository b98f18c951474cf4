//! What the name of a symbol says about it.

use cudagen_base::identifier::is_identifier;

/// The functions that a library defines only to replace the C or C++ library's for the whole program.
const ALLOCATORS: &[&str] =
    &["malloc", "calloc", "realloc", "free", "aligned_alloc", "memalign", "posix_memalign", "malloc_usable_size"];
const NEW_AND_DELETE: &[&str] = &["_Znw", "_Zna", "_Zdl", "_Zda"];

pub(crate) fn demangled(symbol: &str) -> String {
    let readable = cpp_demangle::Symbol::new(symbol).ok().and_then(|parsed| parsed.demangle().ok());
    readable.unwrap_or_else(|| symbol.to_owned())
}

/// Whether it is a C name of the user's, which Rust can declare by hand.
pub(crate) fn is_c_name(name: &str) -> bool {
    // nvcc puts weak tables such as `hostRefKernelArrayInternalLinkage` into every relocatable object.
    !name.starts_with('_') && !name.starts_with("hostRef") && is_identifier(name)
}

/// Whether the user's code declares it, and neither a compiler nor the standard library nor the toolkit.
pub fn is_users(name: &str) -> bool {
    let is_toolkits = |scope: &str| {
        ["cuda", "__"].iter().any(|start| scope.starts_with(start))
            || ["thrust", "cub", "nv", "nvcuda", "cooperative_groups", "dim3"].contains(&scope)
    };
    match name.strip_prefix('?') {
        // MSVC spells the scopes from the inside out, and starts the names that it invents with `?_`.
        Some(rest) => !rest.starts_with("?_") && !rest.split('@').any(|scope| scope == "std" || is_toolkits(scope)),
        None => is_c_name(name) || !is_standard(name) && outermost_scope(name).is_some_and(|scope| !is_toolkits(scope)),
    }
}

pub(crate) fn is_standard(name: &str) -> bool {
    outermost_scope(name).is_some_and(|scope| ["std", "__gnu_cxx", "__cxxabiv1"].contains(&scope))
}

/// The first identifier of a mangled name. For a table or a guard, it is that of the type or the variable.
fn outermost_scope(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("_Z")?;
    let rest = if rest.starts_with(['T', 'G']) { rest.get(2..)? } else { rest };
    let rest = rest.trim_start_matches(['Z', 'N', 'L', 'P', 'K', 'V', 'R', 'O', 'r']);
    if rest.starts_with('S') {
        return Some("std");
    }
    let start = rest.find(|c: char| !c.is_ascii_digit())?;
    // An operator has no identifier.
    rest[..start].parse().map_or(Some(""), |length: usize| rest[start..].get(..length))
}

/// Whether a program can have only one function of this name, because memory from one must not be freed by another.
pub(crate) fn is_allocator(name: &str) -> bool {
    ALLOCATORS.contains(&name) || NEW_AND_DELETE.iter().any(|start| name.starts_with(start))
}

/// Whether a name is a variable's own, and not that of a guard, a virtual table, a type's description or a compiler's table.
pub fn is_variable(name: &str) -> bool {
    match name.strip_prefix("_Z") {
        Some(rest) => !rest.starts_with(['T', 'G']),
        None => is_c_name(name),
    }
}

/// Whether it names a table that never changes: a virtual table, or a type's description.
///
/// The name of a type stays shared, because exceptions and `dynamic_cast` may compare its address.
pub(crate) fn is_table_of_a_type(name: &str) -> bool {
    ["_ZTV", "_ZTT", "_ZTC"].iter().any(|start| name.starts_with(start)) || name.starts_with("_ZTI") && is_users(name)
}

/// How a variable is spelled inside a mangled name. The symbol of one in the global namespace is not mangled.
fn encoding(name: &str) -> String {
    name.strip_prefix("_Z").map_or_else(|| format!("{}{name}", name.len()), str::to_owned)
}

/// The name of the flag that records that a variable has been initialised.
pub(crate) fn guard(variable: &str) -> String {
    format!("_ZGV{}", encoding(variable))
}

/// A variable's name, and those that go with it: its guard, the temporary that a reference is bound to, and the functions
/// that initialise and reach a `thread_local`.
pub(crate) fn with_companions(variable: &str) -> [String; 5] {
    let inner = encoding(variable);
    [variable.to_owned(), guard(variable), format!("_ZGR{inner}_"), format!("_ZTH{inner}"), format!("_ZTW{inner}")]
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_users_names_are_told_from_the_libraries() {
        for name in
            ["tile", "_Z4tileIiEiv", "_ZNK3geo5Shape4sideEv", "_ZTI5Shape", "_ZGVZ3bufvE1v", "_Zpl1VS_", "?tile@@YAHXZ"]
        {
            assert!(super::is_users(name), "{name}");
        }
        let others = "_end hostRefKernelArrayInternalLinkage _ZNKSt6vectorIiSaIiEE4sizeEv _ZSt4moveIiEvv _ZN4dim3C2Ejjj \
                      _ZZNSt8__detail3tagEvE1t _ZTISt9exception _ZN6thrust4sortEv _ZN9__gnu_cxx3fooEv __fatbinwrap_1 \
                      ?size@?$vector@H@std@@QEBA_KXZ ??_C@_02ABC@hi@";
        for name in others.split_whitespace() {
            assert!(!super::is_users(name), "{name}");
        }
    }
}
