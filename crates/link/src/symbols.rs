//! What the name of a symbol says about it.

use cudagen_base::identifier::is_identifier;

/// The functions that a library defines only to replace the C or C++ library's for the whole program.
const ALLOCATORS: &[&str] =
    &["malloc", "calloc", "realloc", "free", "aligned_alloc", "memalign", "posix_memalign", "malloc_usable_size"];
const NEW_AND_DELETE: &[&str] = &["_Znw", "_Zna", "_Zdl", "_Zda", "??2@", "??3@", "??_U@", "??_V@"];

/// How MSVC starts the names of the flags that record that a function's static variables have been initialised.
const GUARDS_OF_MSVC: &[&str] = &["?$TSS", "?$S", "??_B", "??__J"];

pub(crate) fn demangled(symbol: &str) -> String {
    #[cfg(windows)]
    if let Ok(readable) = msvc_demangler::demangle(symbol, msvc_demangler::DemangleFlags::NAME_ONLY) {
        return readable;
    }
    let readable = cpp_demangle::Symbol::new(symbol).ok().and_then(|parsed| parsed.demangle().ok());
    readable.unwrap_or_else(|| symbol.to_owned())
}

/// Whether it is a C name of the user's, which Rust can declare by hand.
pub(crate) fn is_c_name(name: &str) -> bool {
    // nvcc puts weak tables such as `hostRefKernelArrayInternalLinkage` into every relocatable object.
    !name.starts_with('_') && !name.starts_with("hostRef") && is_identifier(name)
}

/// A symbol's version follows an `@`, and must end its name. MSVC's mangled names use that character for their own ends.
pub(crate) fn has_version(name: &str) -> bool {
    name.contains('@') && !name.starts_with('?')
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

/// Whether a name is a variable's own, and not that of a virtual table, a type's description or a compiler's table.
///
/// gcc's guard is none, because it follows from its variable's name. MSVC's is one.
pub fn is_variable(name: &str) -> bool {
    match name.strip_prefix("_Z") {
        Some(rest) => !rest.starts_with(['T', 'G']),
        None => is_c_name(name) || name.starts_with('?') && !name.starts_with("??") || is_guard_of_msvc(name),
    }
}

/// Whether a variable is the C or C++ library's, of which a program must have only one.
pub(crate) fn is_standard_variable(name: &str) -> bool {
    if !name.starts_with('?') {
        return is_standard(name);
    }
    // A static variable's name starts with the signature of its function.
    let readable = demangled(name);
    let owner = readable.split_once("__cdecl ").map_or(readable.trim_start_matches('`'), |(_, function)| function);
    owner.starts_with("std::") || name.contains("@?1??__local_stdio_")
}

pub(crate) fn is_guard_of_msvc(name: &str) -> bool {
    GUARDS_OF_MSVC.iter().any(|start| name.starts_with(start))
}

/// The function that one of MSVC's static variables or guards lies in. Where that is not known, all have the same.
pub(crate) fn enclosing_function(name: &str) -> Option<String> {
    let is_local = is_guard_of_msvc(name) || name.split_once('@').is_some_and(|(_, scope)| is_in_block(scope));
    is_local.then(|| demangled(name).split_once("'::`").map_or("", |(function, _)| function).to_owned())
}

/// A block is spelled as its number between two question marks, and a template as `?$`.
fn is_in_block(scope: &str) -> bool {
    scope.strip_prefix('?').is_some_and(|rest| rest.starts_with(|first: char| first.is_ascii_alphanumeric()))
        && !scope.starts_with("?A0x")
}

/// Whether it names a table that never changes: a virtual table, or a type's description.
///
/// The name of a type stays shared, because exceptions and `dynamic_cast` may compare its address.
pub(crate) fn is_table_of_a_type(name: &str) -> bool {
    let of_msvc = ["??_7", "??_8", "??_R1", "??_R2", "??_R3", "??_R4", "_TI", "_CT"];
    ["_ZTV", "_ZTT", "_ZTC"].iter().chain(&of_msvc).any(|start| name.starts_with(start))
        || name.starts_with("_ZTI") && is_users(name)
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
