//! A constant of C++, with the compiler's own value and type.

use super::types::Scalar;
use crate::comments::DocLine;
use cudagen_base::codec::codec;

#[derive(Clone)]
pub struct Constant {
    /// The name with its scopes.
    pub name: String,
    /// The value, or a clause that says why it has none.
    pub value: Result<Value, String>,
    pub doc: Vec<DocLine>,
}
codec! { struct Constant { name, value, doc } }

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    /// The type of the value, or of each element. For an enum, this is the underlying type.
    pub scalar: Scalar,
    /// The name of its enum.
    pub of_enum: Option<String>,
    pub is_array: bool,
    /// The elements' bytes, with the lowest first.
    pub bytes: Vec<u8>,
}
codec! { struct Value { scalar, of_enum, is_array, bytes } }

/// One number of a constant.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Element {
    Signed(i128),
    Unsigned(u128),
    Single(f32),
    Double(f64),
}

impl Value {
    pub fn elements(&self) -> impl Iterator<Item = Element> {
        self.bytes.chunks(self.scalar.size() as usize).map(|bytes| {
            let bits = bytes.iter().rev().fold(0u128, |number, byte| number << 8 | u128::from(*byte));
            let unused = 128 - 8 * bytes.len() as u32;
            match self.scalar {
                Scalar::Float(32) => Element::Single(f32::from_bits(bits as u32)),
                Scalar::Float(_) => Element::Double(f64::from_bits(bits as u64)),
                Scalar::Signed(_) | Scalar::Isize => Element::Signed((bits << unused) as i128 >> unused),
                Scalar::Bool | Scalar::Char | Scalar::Unsigned(_) | Scalar::Usize => Element::Unsigned(bits),
            }
        })
    }

    /// The text, if this is a string.
    pub fn text(&self) -> Option<&str> {
        let (text, rest) = self.bytes.split_at(self.bytes.iter().position(|byte| *byte == 0)?);
        let is_string = self.is_array && self.scalar == Scalar::Char && rest.iter().all(|byte| *byte == 0);
        std::str::from_utf8(text).ok().filter(|_| is_string)
    }
}
