//! The Rust spelling of a C++ type in device code.

use cudagen_cpp::interface::{Scalar, Type};

/// What stands in front of the module's own types.
pub(crate) const SCOPE: &str = "types::";

/// `scope` goes in front of the module's own types.
pub fn rust_type(ty: &Type, scope: &str) -> String {
    match ty {
        Type::Scalar(Scalar::Bool) => "bool".into(),
        Type::Scalar(Scalar::Char) => "::core::ffi::c_char".into(),
        Type::Scalar(Scalar::Signed(bits)) => format!("i{bits}"),
        Type::Scalar(Scalar::Unsigned(bits)) => format!("u{bits}"),
        Type::Scalar(Scalar::Float(bits)) => format!("f{bits}"),
        Type::Scalar(Scalar::Usize) => "usize".into(),
        Type::Scalar(Scalar::Isize) => "isize".into(),
        Type::Named(name) => format!("{scope}{name}"),
        Type::Array(element, length) => format!("[{}; {length}]", rust_type(element, scope)),
        Type::Pointer { .. } => "u64".into(),
        Type::Void | Type::Inline(_) | Type::Function { .. } | Type::Unknown(_) => "::core::ffi::c_void".into(),
    }
}

/// Whether [`rust_type`] can only call a type, or its elements, `c_void`.
pub(crate) fn is_void(ty: &Type) -> bool {
    match ty {
        Type::Array(element, _) => is_void(element),
        Type::Void | Type::Inline(_) | Type::Function { .. } | Type::Unknown(_) => true,
        Type::Scalar(_) | Type::Named(_) | Type::Pointer { .. } => false,
    }
}
