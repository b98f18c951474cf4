//! Writes types and functions as a self-contained header for bindgen.
//!
//! The header asserts nvcc's figures, so libclang either agrees with nvcc or says which type differs.

use super::names;
use cudagen_base::text::join;
use cudagen_cpp::interface::{Definition, Function, Record, Scalar, Shape, Type, Types};
use std::collections::BTreeSet;
use std::fmt::Write;

const PRELUDE: &str = "typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t; typedef unsigned long long uint64_t;
typedef __SIZE_TYPE__ size_t; typedef __PTRDIFF_TYPE__ ptrdiff_t;\n";
const MISMATCH: &str = "cudagen-layout-of-";

/// Whose memory a struct's pointers point to.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    /// The pointers become plain 64-bit addresses, which host code cannot dereference by mistake.
    Device,
    Host,
}

pub(crate) struct Header<'a> {
    pub types: &'a Types,
    pub side: Side,
}

impl Header<'_> {
    pub fn write(&self, functions: &[Function]) -> String {
        let mut text = PRELUDE.to_owned();
        for (name, definition) in self.types {
            match &definition.shape {
                Shape::Enum { .. } => self.define(name, definition, &mut text),
                Shape::Record(Record { union: true, .. }) => text += &format!("union {name};\n"),
                _ => text += &format!("struct {name};\n"),
            }
        }
        for name in in_dependency_order(self.types) {
            if !matches!(self.types[name].shape, Shape::Enum { .. }) {
                self.define(name, &self.types[name], &mut text);
            }
        }
        let taken: Vec<_> = self.types.keys().map(String::as_str).collect();
        for Function { name, result, parameters, .. } in functions {
            // A parameter named like a type would hide it from the parameters that follow.
            let names = names::distinct(parameters.iter().map(|parameter| parameter.name.as_deref()), "arg", &taken);
            let list = join(
                parameters.iter().zip(names).map(|(parameter, name)| self.declare(&parameter.ty, false, name)),
                ", ",
            );
            text += &format!("extern \"C\" {};\n", self.declare(result, false, format!("{name}({list})")));
        }
        text
    }

    fn define(&self, name: &str, definition: &Definition, text: &mut String) {
        let mut checks = Vec::new();
        match (&definition.shape, definition.layout) {
            (Shape::Enum { underlying, constants }, _) => {
                let names = names::distinct(constants.iter().map(|(name, _)| Some(name.as_str())), "", &[]);
                let base = scalar(underlying.unwrap_or(Scalar::Signed(32)));
                let constant = |(name, (_, value)): (String, &(_, Option<String>))| match value {
                    Some(value) => format!("{name} = ({base})({value})"),
                    None => name,
                };
                *text += &format!(
                    "enum class {name} : {base} {{ {} }};\n",
                    join(names.into_iter().zip(constants).map(constant), ", ")
                );
            }
            (Shape::Record(record), _) => {
                let mut record = record.clone();
                let mut members = record.members();
                let names = names::distinct(members.iter().map(|member| member.name.as_deref()), "_unnamed", &[]);
                for (member, unique) in members.iter_mut().zip(names).filter(|(member, _)| member.name.is_some()) {
                    checks.extend(
                        member.offset.map(|offset| format!("__builtin_offsetof({name}, {unique}) == {offset}")),
                    );
                    member.name = Some(unique);
                }
                record.align = record.align.filter(|align| *align > natural_alignment(&record, self.types));
                let pack = record.pack.map(|pack| pack.to_string()).unwrap_or_default();
                *text += &format!("#pragma pack({pack})\n{};\n#pragma pack()\n", self.record(name, &record));
            }
            (Shape::Bytes, Some(layout)) => {
                *text += &format!("struct alignas({}) {name} {{ uint8_t bytes[{}]; }};\n", layout.align, layout.size);
            }
            _ => return,
        }
        checks.extend(
            definition
                .layout
                .map(|layout| format!("sizeof({name}) == {} && alignof({name}) == {}", layout.size, layout.align)),
        );
        if !checks.is_empty() {
            let _ = writeln!(text, "static_assert({}, \"{MISMATCH}{name};\");", checks.join(" && "));
        }
    }

    fn record(&self, name: &str, record: &Record) -> String {
        let aligned =
            |align: Option<u64>| align.map(|align| format!(" __attribute__((aligned({align})))")).unwrap_or_default();
        let mut text =
            format!("{}{} {name} {{\n", if record.union { "union" } else { "struct" }, aligned(record.align));
        for field in &record.fields {
            let bits = field.bits.map(|bits| format!(" : {bits}")).unwrap_or_default();
            let packed = if field.packed { " __attribute__((packed))" } else { "" };
            let declaration = self.declare(&field.ty, false, field.name.clone().unwrap_or_default());
            let _ = writeln!(text, "  {declaration}{bits}{}{packed};", aligned(field.align));
        }
        text + "}"
    }

    /// Whether it is a function that passes a value of which Rust does not know the registers.
    fn is_uncallable(&self, ty: &Type) -> bool {
        let Type::Function { result, parameters } = ty else { return false };
        let mut values = parameters.iter().chain([&**result]);
        values.any(|ty| unusable(ty, self.types).or_else(|| bytes_within(ty.tags(false), self.types)).is_some())
    }

    /// C's inside-out spelling of `inner` having this type.
    fn declare(&self, ty: &Type, constant: bool, inner: String) -> String {
        let qualifier = if constant { "const " } else { "" };
        let base = match ty {
            Type::Void | Type::Unknown(_) => "void".to_owned(),
            Type::Scalar(kind) => scalar(*kind),
            // The name gets its keyword, because a member or a function may have the same name.
            Type::Named(name) => match self.types.get(name).map(|definition| &definition.shape) {
                Some(Shape::Enum { .. }) => format!("enum {name}"),
                Some(Shape::Record(Record { union: true, .. })) => format!("union {name}"),
                _ => format!("struct {name}"),
            },
            Type::Inline(record) => self.record("", record),
            Type::Pointer { .. } if self.side == Side::Device => "uint64_t".to_owned(),
            Type::Pointer { to, .. } if self.is_uncallable(to) => return format!("void *{qualifier}{inner}"),
            Type::Pointer { to, constant } => return self.declare(to, *constant, format!("(*{qualifier}{inner})")),
            Type::Array(element, length) => return self.declare(element, constant, format!("{inner}[{length}]")),
            Type::Function { result, parameters } => {
                let list = join(parameters.iter().map(|ty| self.declare(ty, false, String::new())), ", ");
                return self.declare(result, false, format!("{inner}({list})"));
            }
        };
        format!("{qualifier}{base} {inner}")
    }
}

fn scalar(scalar: Scalar) -> String {
    match scalar {
        Scalar::Bool => "bool".into(),
        Scalar::Char => "char".into(),
        Scalar::Signed(128) => "__int128".into(),
        Scalar::Unsigned(128) => "unsigned __int128".into(),
        Scalar::Signed(bits) => format!("int{bits}_t"),
        Scalar::Unsigned(bits) => format!("uint{bits}_t"),
        Scalar::Float(32) => "float".into(),
        Scalar::Float(_) => "double".into(),
        Scalar::Usize => "size_t".into(),
        Scalar::Isize => "ptrdiff_t".into(),
    }
}

fn natural_alignment(record: &Record, types: &Types) -> u64 {
    let widest = record.fields.iter().filter_map(|field| field.ty.layout(types)).map(|layout| layout.align).max();
    widest.unwrap_or(1).min(record.pack.unwrap_or(u64::MAX))
}

/// Each type after those that it holds by value.
pub(crate) fn in_dependency_order(types: &Types) -> Vec<&str> {
    fn visit<'a>(name: &str, types: &'a Types, seen: &mut BTreeSet<&'a str>, order: &mut Vec<&'a str>) {
        let Some((name, definition)) = types.get_key_value(name) else { return };
        if seen.insert(name) {
            for held in definition.tags(false) {
                visit(&held, types, seen, order);
            }
            order.push(name);
        }
    }
    let mut seen = BTreeSet::new();
    let mut order = Vec::new();
    for name in types.keys() {
        visit(name, types, &mut seen, &mut order);
    }
    order
}

/// The first type whose assertion failed, which is one that holds none of the others.
pub(crate) fn first_mismatch(diagnostics: &str) -> Option<&str> {
    diagnostics.split_once(MISMATCH)?.1.split(';').next()
}

/// Why Rust cannot have a struct with these fields, if it cannot.
pub(crate) fn obstacle(record: &Record, types: &Types) -> Option<String> {
    let is_packed = record.pack.is_some() || record.fields.iter().any(|field| field.packed);
    if is_packed && is_over_aligned(record, types) {
        return Some("Rust cannot both pack and align a type".into());
    }
    record.clone().members().into_iter().find_map(|member| unusable(&member.ty, types))
}

fn is_over_aligned(record: &Record, types: &Types) -> bool {
    let holds_one = |tag: String| match types.get(&tag).map(|definition| &definition.shape) {
        Some(Shape::Record(inner)) => is_over_aligned(inner, types),
        other => other == Some(&Shape::Bytes),
    };
    record.align.is_some_and(|align| align > natural_alignment(record, types))
        || record.fields.iter().any(|field| field.align.is_some() || field.ty.tags(false).into_iter().any(holds_one))
}

/// The first type that is plain bytes, among these and those that they hold.
pub(crate) fn bytes_within(names: Vec<String>, types: &Types) -> Option<String> {
    names.into_iter().find_map(|name| match types.get(&name)? {
        Definition { shape: Shape::Bytes, .. } => Some(name),
        holder => bytes_within(holder.tags(false), types),
    })
}

/// Why Rust cannot hold a value of this type, if it cannot.
pub(crate) fn unusable(ty: &Type, types: &Types) -> Option<String> {
    match ty {
        Type::Unknown(spelling) => Some(format!("Rust has no form for {spelling}")),
        Type::Array(element, _) => unusable(element, types),
        Type::Named(name) if types.get(name).is_none_or(|found| found.shape == Shape::Incomplete) => {
            Some(format!("the layout of {name} is not known"))
        }
        _ => None,
    }
}
