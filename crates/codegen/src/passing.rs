//! How an argument gets from a Rust method to a kernel.

use super::rust_type::{SCOPE, is_void, rust_type};
use super::style::Style;
use super::writer::RustWriter;
use cudagen_base::text::join;
use cudagen_cpp::interface::{Parameter, Type};

/// A pointer's element is `None` where any will do.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Passing {
    Value(String),
    /// A value that `Filled` may have given the lengths of its pointer fields.
    Struct(String),
    Pointer {
        element: Option<String>,
        constant: bool,
    },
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

    pub fn of_each(parameters: &[Parameter]) -> Vec<Self> {
        parameters.iter().map(|parameter| Self::of(&parameter.ty)).collect()
    }

    /// The Rust type of the value or of the elements.
    pub fn ty(&self) -> Option<&str> {
        match self {
            Self::Value(ty) | Self::Struct(ty) => Some(ty),
            Self::Pointer { element, .. } => element.as_deref(),
        }
    }

    pub fn with_type(&self, ty: String) -> Self {
        match self {
            Self::Value(_) => Self::Value(ty),
            Self::Struct(_) => Self::Struct(ty),
            Self::Pointer { element, constant } => {
                Self::Pointer { element: element.as_ref().map(|_| ty), constant: *constant }
            }
        }
    }

    /// Lets a value come with lengths, if `can_be_filled`.
    pub fn with_lengths_if(self, can_be_filled: bool) -> Self {
        match self {
            Self::Value(ty) if can_be_filled => Self::Struct(ty),
            other => other,
        }
    }

    /// The runtime's `Pointer` for the buffer in the variable `name`, if this is a pointer.
    pub fn pointer(&self, style: Style, name: &str, stream: &str) -> Option<String> {
        let Self::Pointer { element, constant } = self else { return None };
        let unit = if element.is_none() { ".in_bytes()" } else { "" };
        Some(match (style, constant) {
            (Style::Cudarc, true) => format!("runtime::Pointer::reading({name}, {stream}){unit}"),
            (Style::Cudarc, false) => format!("runtime::Pointer::writing({name}, {stream}){unit}"),
            (Style::Driver, _) => format!("runtime::Pointer::of({name}){unit}"),
        })
    }
}

/// The type of a parameter that takes a struct, with or without the lengths of its fields.
pub(crate) fn with_lengths(ty: &str) -> String {
    format!("impl Into<runtime::WithLengths<{ty}>>")
}

/// The parts of a function's head that its arguments decide.
pub(crate) struct RustSignature {
    /// The generics with their brackets, or nothing.
    pub generics: String,
    /// The parameters, with a comma before each.
    pub list: String,
}

/// `any` starts the names of the generics.
pub fn signature(style: Style, passing: &[Passing], names: &[String], any: &str) -> RustSignature {
    let mut generics = Vec::new();
    let mut list = String::new();
    for (index, (passing, name)) in passing.iter().zip(names).enumerate() {
        let ty = match passing {
            Passing::Value(ty) => ty.clone(),
            Passing::Struct(ty) => with_lengths(ty),
            Passing::Pointer { element, constant } => {
                let any = format!("{any}{index}");
                generics.extend(element.is_none().then(|| any.clone()));
                let element = element.as_ref().unwrap_or(&any);
                match (style, constant) {
                    (Style::Cudarc, true) => format!("&impl DevicePtr<{element}>"),
                    (Style::Cudarc, false) => format!("&mut impl DevicePtrMut<{element}>"),
                    (Style::Driver, _) => format!("runtime::Raw<{element}>"),
                }
            }
        };
        list += &format!(", {name}: {ty}");
    }
    let generics = if generics.is_empty() { String::new() } else { format!("<{}>", generics.join(", ")) };
    RustSignature { generics, list }
}

/// The expressions that name a launch's kernel and configuration.
pub struct Receiver {
    engine: &'static str,
    kernel: &'static str,
    config: &'static str,
}

impl Receiver {
    /// In a body that the methods of `Kernels` share.
    pub const MODULE: Self = Self { engine: "self", kernel: "kernel", config: "config" };
    /// In a generic front.
    pub const INSTANCE: Self =
        Self { engine: "self.chosen.engine", kernel: "self.chosen.kernel", config: "&config.into()" };
}

/// The statements that launch, with `stream` in scope.
pub(crate) fn write_launch(
    out: &mut RustWriter,
    style: Style,
    passing: &[Passing],
    names: &[String],
    receiver: &Receiver,
) {
    let Receiver { engine, kernel, config } = receiver;
    if style == Style::Cudarc {
        out.line(format_args!("{engine}.check_stream(stream)?;"));
    }
    let mut places = Vec::new();
    let mut lengths = Vec::new();
    let mut structs = Vec::new();
    for (index, (passing, name)) in passing.iter().zip(names).enumerate() {
        if let Some(pointer) = passing.pointer(style, name, "stream") {
            out.line(format_args!("let {name} = {pointer};"));
            places.push(format!("{name}.address"));
            lengths.push(format!("{name}.length"));
        } else if let Passing::Struct(_) = passing {
            out.line(format_args!("let {name} = {name}.into();"));
            places.push(format!("*{name}"));
            structs.push(format!("runtime::FieldBuffers::of({index}, &{name})"));
        } else {
            places.push(name.clone());
        }
    }
    let arguments = join(places.iter().map(|place| format!("runtime::argument(&{place})")), ", ");
    out.line("// SAFETY: the arguments are those of the kernel's signature.");
    out.line(format_args!(
        "unsafe {{ {engine}.launch({kernel}, stream, {config}, &mut [{arguments}], &[{}], &[{}]) }}",
        lengths.join(", "),
        structs.join(", ")
    ));
}
