//! How an argument gets from a Rust method to a kernel.

use super::types::{is_void, rust_type};
use crate::base::text::join;
use crate::codegen::writer::RustWriter;
use crate::interface::Type;

/// What stands in front of the module's own types.
pub(super) const SCOPE: &str = "types::";

/// A pointer's element is `None` where any will do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::codegen) enum Passing {
    Value(String),
    Pointer { element: Option<String>, constant: bool },
}

impl Passing {
    pub fn of(ty: &Type) -> Self {
        match ty {
            Type::Pointer { to, constant } if ty.is_data_pointer() => {
                Self::Pointer { element: (!is_void(to)).then(|| rust_type(to, SCOPE)), constant: *constant }
            }
            ty => Self::Value(rust_type(ty, SCOPE)),
        }
    }

    /// The Rust type of the value or of the elements.
    pub fn ty(&self) -> Option<&str> {
        match self {
            Self::Value(ty) => Some(ty),
            Self::Pointer { element, .. } => element.as_deref(),
        }
    }

    pub fn with_type(&self, ty: String) -> Self {
        match self {
            Self::Value(_) => Self::Value(ty),
            Self::Pointer { element, constant } => {
                Self::Pointer { element: element.as_ref().map(|_| ty), constant: *constant }
            }
        }
    }

    /// The runtime's `Pointer` for the buffer in the variable `name`, if this is a pointer.
    pub fn pointer(&self, name: &str, stream: &str) -> Option<String> {
        let Self::Pointer { element, constant } = self else { return None };
        let (access, unit) =
            (if *constant { "reading" } else { "writing" }, if element.is_none() { ".in_bytes()" } else { "" });
        Some(format!("runtime::Pointer::{access}({name}, {stream}){unit}"))
    }
}

/// The generics, and the parameters with a comma before each. `any` starts the names of the generics.
pub(super) fn signature(passing: &[Passing], names: &[String], any: &str) -> (String, String) {
    let (mut generics, mut list) = (Vec::new(), String::new());
    for (index, (passing, name)) in passing.iter().zip(names).enumerate() {
        let ty = match passing {
            Passing::Value(ty) => ty.clone(),
            Passing::Pointer { element, constant } => {
                let any = format!("{any}{index}");
                generics.extend(element.is_none().then(|| any.clone()));
                let element = element.as_ref().unwrap_or(&any);
                if *constant {
                    format!("&impl DevicePtr<{element}>")
                } else {
                    format!("&mut impl DevicePtrMut<{element}>")
                }
            }
        };
        list += &format!(", {name}: {ty}");
    }
    (if generics.is_empty() { String::new() } else { format!("<{}>", generics.join(", ")) }, list)
}

/// The statements that launch. `engine`, `kernel` and `config` are expressions, and `stream` is in scope.
pub(super) fn write_launch(
    out: &mut RustWriter,
    passing: &[Passing],
    names: &[String],
    [engine, kernel, config]: [&str; 3],
) {
    out.line(format_args!("{engine}.check_stream(stream)?;"));
    let (mut addresses, mut lengths) = (Vec::new(), Vec::new());
    for (passing, name) in passing.iter().zip(names) {
        match passing.pointer(name, "stream") {
            Some(pointer) => {
                out.line(format_args!("let {name} = {pointer};"));
                addresses.push(format!("{name}.address"));
                lengths.push(format!("{name}.length"));
            }
            None => addresses.push(name.clone()),
        }
    }
    let (addresses, lengths) =
        (join(addresses.iter().map(|place| format!("runtime::argument(&{place})")), ", "), lengths.join(", "));
    out.line(format_args!(
        "unsafe {{ {engine}.launch_checked({kernel}, stream, {config}, &mut [{addresses}], &[{lengths}]) }}"
    ));
}
