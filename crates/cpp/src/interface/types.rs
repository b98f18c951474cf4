//! C++ types, with nvcc's own figures for each layout.
//!
//! The `Debug` form of [`Shape`] and of what it holds is hashed into the names of some generated types, so renaming
//! a field or a variant there would rename users' types. A test of `codegen::unify` guards this.

use cudagen_base::codec::codec;
use std::collections::BTreeMap;

pub type Types = BTreeMap<String, Definition>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    Char,
    Signed(u8),
    Unsigned(u8),
    Float(u8),
    Usize,
    Isize,
}
codec! { enum Scalar { Bool, Char, Signed(bits), Unsigned(bits), Float(bits), Usize, Isize } }

#[derive(Clone, Debug, PartialEq)]
pub enum Type {
    Void,
    Scalar(Scalar),
    Named(String),
    /// An anonymous struct or union whose members belong to the enclosing one.
    Inline(Box<Record>),
    Pointer {
        to: Box<Type>,
        constant: bool,
    },
    Array(Box<Type>, u64),
    Function {
        result: Box<Type>,
        parameters: Vec<Type>,
    },
    /// Something that Rust has no form for, with its C++ spelling.
    Unknown(String),
}
codec! {
    enum Type {
        Void, Scalar(inner), Named(inner), Inline(inner), Pointer { to,
        constant }, Array(element, length), Function { result, parameters }, Unknown(inner)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: u64,
    pub align: u64,
}
codec! { struct Layout { size, align } }

#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub shape: Shape,
    pub layout: Option<Layout>,
    pub initial: Initial,
    /// The file that defines it, where that is known.
    pub file: String,
}
codec! { struct Definition { shape, layout, initial, file } }

/// What `T{}` gives in C++.
#[derive(Clone, Debug, Hash, PartialEq)]
pub enum Initial {
    Zeros,
    /// The value's bytes, of which some are not zero.
    Bytes(Vec<u8>),
    /// The value is no constant, holds an address, or could not be asked for. Such a type gets no `Default`.
    Unknown,
}
codec! { enum Initial { Zeros, Bytes(bytes), Unknown } }

impl Initial {
    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        if bytes.iter().all(|byte| *byte == 0) { Self::Zeros } else { Self::Bytes(bytes) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// A type that is only ever behind a pointer.
    Incomplete,
    Record(Record),
    Enum {
        underlying: Option<Scalar>,
        constants: Vec<(String, Option<String>)>,
    },
    /// The right size and alignment, but members that Rust cannot name.
    Bytes,
}
codec! { enum Shape { Incomplete, Record(inner), Enum { underlying, constants }, Bytes } }

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Record {
    pub union: bool,
    pub fields: Vec<Field>,
    /// The most that any member is aligned to.
    pub pack: Option<u64>,
    pub align: Option<u64>,
}
codec! { struct Record { union, fields, pack, align } }

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub name: Option<String>,
    pub ty: Type,
    pub is_base: bool,
    pub bits: Option<u64>,
    pub align: Option<u64>,
    pub packed: bool,
    pub offset: Option<u64>,
}
codec! { struct Field { name, ty, is_base, bits, align, packed, offset } }

impl Scalar {
    /// The number type that the demangler spells in this way.
    pub fn of_spelling(spelling: &str, has_short_long: bool) -> Option<Self> {
        let bits = |name: &str| match name {
            "char" => Some(8),
            "short" => Some(16),
            "int" => Some(32),
            "long" if has_short_long => Some(32),
            "long" | "long long" => Some(64),
            "__int128" => Some(128),
            _ => None,
        };
        Some(match spelling {
            "bool" => Self::Bool,
            "char" => Self::Char,
            "signed char" => Self::Signed(8),
            "float" => Self::Float(32),
            "double" => Self::Float(64),
            _ => match spelling.strip_prefix("unsigned ") {
                Some(rest) => Self::Unsigned(bits(rest)?),
                None => Self::Signed(bits(spelling)?),
            },
        })
    }

    pub fn size(self) -> u64 {
        match self {
            Self::Bool | Self::Char => 1,
            Self::Signed(bits) | Self::Unsigned(bits) | Self::Float(bits) => u64::from(bits) / 8,
            Self::Usize | Self::Isize => 8,
        }
    }
}

impl Type {
    pub fn pointer(to: Self, constant: bool) -> Self {
        Self::Pointer { to: Box::new(to), constant }
    }

    /// Whether a buffer can stand for it. A pointer to a function is only a number.
    pub fn is_data_pointer(&self) -> bool {
        matches!(self, Self::Pointer { to, .. } if !matches!(**to, Self::Function { .. }))
    }

    /// Calls `visit` with the tag of each type that this one mentions.
    pub fn visit_tags(&mut self, through_pointers: bool, visit: &mut dyn FnMut(&mut String)) {
        match self {
            Self::Named(tag) => visit(tag),
            Self::Inline(record) => record.visit_tags(through_pointers, visit),
            Self::Array(element, _) => element.visit_tags(through_pointers, visit),
            Self::Pointer { to, .. } if through_pointers => to.visit_tags(true, visit),
            Self::Function { result, parameters } => {
                for ty in parameters.iter_mut().chain([&mut **result]) {
                    ty.visit_tags(through_pointers, visit);
                }
            }
            _ => {}
        }
    }

    pub fn tags(&self, through_pointers: bool) -> Vec<String> {
        let mut tags = Vec::new();
        self.clone().visit_tags(through_pointers, &mut |tag| tags.push(tag.clone()));
        tags
    }

    /// What is left without pointers and arrays.
    pub fn innermost(&mut self) -> &mut Self {
        match self {
            Self::Pointer { to: inner, .. } | Self::Array(inner, _) => inner.innermost(),
            other => other,
        }
    }

    pub fn layout(&self, types: &Types) -> Option<Layout> {
        match self {
            Self::Scalar(scalar) => Some(Layout { size: scalar.size(), align: scalar.size() }),
            Self::Pointer { .. } => Some(Layout { size: 8, align: 8 }),
            Self::Named(tag) => types.get(tag)?.layout,
            Self::Array(element, length) => {
                let layout = element.layout(types)?;
                Some(Layout { size: layout.size.checked_mul(*length)?, ..layout })
            }
            _ => None,
        }
    }
}

impl Field {
    pub fn new(name: Option<String>, ty: Type) -> Self {
        Self { name, ty, is_base: false, bits: None, align: None, packed: false, offset: None }
    }
}

impl Record {
    fn visit_tags(&mut self, through_pointers: bool, visit: &mut dyn FnMut(&mut String)) {
        for field in &mut self.fields {
            field.ty.visit_tags(through_pointers, visit);
        }
    }

    /// The named members: the fields, with each anonymous struct or union replaced by its own.
    pub fn members(&mut self) -> Vec<&mut Field> {
        let mut members = Vec::new();
        for field in &mut self.fields {
            match field {
                Field { ty: Type::Inline(record), .. } => members.extend(record.members()),
                _ => members.push(field),
            }
        }
        members
    }
}

impl Definition {
    pub fn record(&self) -> Option<&Record> {
        if let Shape::Record(record) = &self.shape { Some(record) } else { None }
    }

    pub fn new(shape: Shape) -> Self {
        Self { shape, layout: None, initial: Initial::Zeros, file: String::new() }
    }

    pub fn visit_tags(&mut self, through_pointers: bool, visit: &mut dyn FnMut(&mut String)) {
        if let Shape::Record(record) = &mut self.shape {
            record.visit_tags(through_pointers, visit);
        }
    }

    pub fn tags(&self, through_pointers: bool) -> Vec<String> {
        let mut tags = Vec::new();
        self.clone().visit_tags(through_pointers, &mut |tag| tags.push(tag.clone()));
        tags
    }
}
