//! What a C++ type is made of, as far as that decides the registers in which a value of it travels.
#![allow(non_upper_case_globals)]

use super::cursor::Type;
use clang_sys::*;

/// A value with more pointers than this is not worth a question about each.
const MOST_POINTERS: usize = 256;

/// A function's result or one of its parameters.
#[derive(Default)]
pub(crate) struct Value {
    pub spelling: String,
    pub size: u64,
    pub is_record: bool,
    /// Whether it is a record without any data, which C++ does not pass at all.
    pub is_empty: bool,
    /// The number of floating-point numbers in it.
    pub floats: u64,
    /// Whether it is or holds a type that Rust passes in other registers, such as `long double` or a SIMD vector.
    pub is_exotic: bool,
    /// The result and the parameters, if it is a pointer to a function.
    pub callback: Vec<Value>,
}

impl Value {
    pub(super) fn of(ty: Type) -> Self {
        let ty = ty.canonical();
        let mut value = Self {
            spelling: ty.spelling(),
            size: ty.size().unwrap_or(0),
            is_record: ty.kind() == CXType_Record,
            ..Self::default()
        };
        value.is_empty = value.add_leaves(ty, 1) == 0 && value.is_record;
        if ty.kind() == CXType_Pointer && ty.pointee().kind() == CXType_FunctionProto {
            value.callback = ty.pointee().signature().into_iter().map(Self::of).collect();
        }
        // bindgen takes the rows of C's `float m[n][n]` for pointers.
        value.is_exotic |= ty.kind() == CXType_Pointer && ty.pointee().kind() == CXType_VariableArray;
        value
    }

    /// The result and the parameters of the function that a stored value leads to, through any arrays and pointers.
    pub(super) fn of_callback(ty: Type) -> Vec<Self> {
        let ty = ty.canonical();
        match ty.kind() {
            CXType_FunctionProto => ty.signature().into_iter().map(Self::of).collect(),
            CXType_Pointer | CXType_LValueReference => Self::of_callback(ty.pointee()),
            CXType_ConstantArray | CXType_IncompleteArray => Self::of_callback(ty.element().0),
            _ => Vec::new(),
        }
    }

    /// Counts in `copies` values of a type, and returns how many scalars they hold.
    fn add_leaves(&mut self, ty: Type, copies: u64) -> u64 {
        let ty = ty.canonical();
        match ty.kind() {
            CXType_Record => {
                let parts = ty.bases().into_iter().chain(ty.fields().into_iter().map(|field| field.ty()));
                return parts.fold(0, |count, part| count.saturating_add(self.add_leaves(part, copies)));
            }
            CXType_ConstantArray | CXType_IncompleteArray => {
                return self.add_leaves(ty.element().0, copies.saturating_mul(ty.element().1));
            }
            CXType_Complex => return self.add_leaves(ty.element().0, copies.saturating_mul(2)),
            CXType_Float | CXType_Double => self.floats = self.floats.saturating_add(copies),
            CXType_Void..=CXType_Int128 | CXType_Enum | CXType_NullPtr => {}
            CXType_Pointer | CXType_LValueReference | CXType_RValueReference => {}
            _ => self.is_exotic = true,
        }
        copies
    }

    /// Whether it is passed by value as a record, or is a callback that takes or returns one so.
    pub fn involves_record(&self) -> bool {
        self.is_record || self.callback.iter().any(Self::involves_record)
    }
}

/// The path to each pointer in a value of this type, as in `.inner.names[1]`. Returns `None` if there are too many,
/// or if one has no name, as that to a virtual table has none.
pub(super) fn pointer_paths(ty: Type) -> Option<Vec<String>> {
    let ty = ty.canonical();
    let mut paths = Vec::new();
    match ty.kind() {
        CXType_Pointer | CXType_MemberPointer => paths.push(String::new()),
        CXType_LValueReference | CXType_RValueReference => return None,
        CXType_ConstantArray => {
            let (element, length) = ty.element();
            for inner in pointer_paths(element)? {
                paths.extend((0..length.min(MOST_POINTERS as u64 + 1)).map(|index| format!("[{index}]{inner}")));
            }
        }
        CXType_Record if ty.members().into_iter().any(|member| member.is_virtual()) => return None,
        CXType_Record => {
            for base in ty.bases() {
                paths.extend(pointer_paths(base)?);
            }
            for field in ty.fields() {
                // The members of an anonymous struct belong to the enclosing one.
                let name = Some(field.name()).filter(|name| !name.is_empty() && !name.contains(' '));
                let prefix = name.map(|name| format!(".{name}")).unwrap_or_default();
                paths.extend(pointer_paths(field.ty())?.into_iter().map(|inner| format!("{prefix}{inner}")));
            }
        }
        _ => {}
    }
    (paths.len() <= MOST_POINTERS).then_some(paths)
}
