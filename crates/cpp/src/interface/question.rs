//! Questions for the host compiler about declarations, and the form of its answers.

use cudagen_base::codec::{self, Codec};

/// Each question names types and values as C or C++ spells them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostQuestion {
    /// A type's size, its alignment, and 1 if `T{}` only fills it with zeros.
    Layout(String),
    /// 1 if a field has this type, then its offset unless it is a bit-field.
    Field { of: String, name: String, ty: String, bit_field: bool },
    /// 1 if two spellings mean one type.
    Same(String, String),
    /// 1 if a function has this result and these parameters.
    Signature { function: String, result: String, parameters: Vec<String>, variadic: bool },
    /// An answer only if one of a function's overloads has this type.
    Overload { function: String, result: String, parameters: Vec<String>, variadic: bool },
    /// 1 if a call of the function with these types of arguments cannot throw.
    NeverThrows { function: String, parameters: Vec<String> },
    /// 1 if a variable has this type.
    Variable { name: String, ty: String },
    /// Two values of a struct, of which only the second has the bits of this bit-field set.
    Bits { of: String, name: String },
    /// For the result and then each parameter of a pointer to a function, a bit that is set if C++ passes it, or an
    /// argument of it if it is a callback, through a hidden pointer.
    HiddenPointers(String),
    /// The value of a constant expression, which [`HostAnswer::number`] reads.
    Number(String),
    /// The same for a macro, which C can be asked about too.
    Macro(String),
    /// The bytes of a string literal, with its terminator.
    Text(String),
    /// The bytes of `T{}`. There is no answer unless it is a constant, and all these pointer fields are null in it.
    Initial { ty: String, pointers: Vec<String> },
}

/// The bytes of a constant that the compiler worked out.
#[derive(Clone, Debug, PartialEq)]
pub struct HostAnswer(pub Vec<u8>);

impl Codec for HostAnswer {
    fn write(&self, out: &mut Vec<u8>) {
        codec::write_bytes(&self.0, out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some(Self(codec::read_bytes(input)?.to_vec()))
    }
}

/// A constant's value, and its type's size in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer { value: i128, signed: bool, size: u64 },
    Float { value: f64, size: u64 },
    Bool(bool),
}

impl HostQuestion {
    /// Asks for the value of a constant of an enum's type. A scoped enum becomes a number only through a cast.
    pub fn value_of_enum(constant: &str) -> Self {
        Self::Number(format!("(__underlying_type(decltype({constant}))){constant}"))
    }

    pub fn is_about_constant(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Macro(_) | Self::Text(_))
    }
}

impl HostAnswer {
    /// The answer's words of 64 bits. Every platform that has CUDA is little-endian.
    pub fn words(&self) -> Vec<u64> {
        self.0.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect()
    }

    /// Reads `struct number` of the nvcc crate's `host_probe.h`. Returns `None` for a value that is no number.
    pub fn number(&self) -> Option<Number> {
        match self.words()[..] {
            [1, size, bits, _] => Some(Number::Integer { value: (bits as i64).into(), signed: true, size }),
            [2, size, bits, _] => Some(Number::Integer { value: bits.into(), signed: false, size }),
            [3, size, _, bits] => Some(Number::Float { value: f64::from_bits(bits), size }),
            [4, _, bits, _] => Some(Number::Bool(bits != 0)),
            _ => None,
        }
    }
}
