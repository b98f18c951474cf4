//! The binary form of what the cache and the build folders keep.
//!
//! Every user compiles this crate before their own, and serde's derive would nearly double that
//! wait. Most keys hold a fingerprint of the code that wrote the entry. Those of pure actions do not, and a test of
//! `exec` pins their form.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

pub trait Codec: Sized {
    fn write(&self, out: &mut Vec<u8>);
    fn read(input: &mut &[u8]) -> Option<Self>;

    fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.write(&mut out);
        out
    }

    fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        Self::read(&mut bytes).filter(|_| bytes.is_empty())
    }
}

/// Implements [`Codec`], given a type's field names. Leaving one out does not compile.
#[macro_export]
macro_rules! implement_codec {
    (struct $name:ident { $($field:ident),* }) => {
        impl $crate::codec::Codec for $name {
            fn write(&self, out: &mut Vec<u8>) {
                $($crate::codec::Codec::write(&self.$field, out);)*
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::codec::Codec::read(input)?),* })
            }
        }
    };
    (enum $name:ident { $($variant:ident $(($($item:ident),*))? $({ $($field:ident),* })?),* }) => {
        impl $crate::codec::Codec for $name {
            fn write(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant $(($($item),*))? $({ $($field),* })? => {
                        $crate::codec::write_bytes(stringify!($variant).as_bytes(), out);
                        $($($crate::codec::Codec::write($item, out);)*)?
                        $($($crate::codec::Codec::write($field, out);)*)?
                    })*
                }
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                let tag = $crate::codec::read_bytes(input)?;
                $(if tag == stringify!($variant).as_bytes() {
                    $($(let $item = $crate::codec::Codec::read(input)?;)*)?
                    $($(let $field = $crate::codec::Codec::read(input)?;)*)?
                    return Some(Self::$variant $(($($item),*))? $({ $($field),* })?);
                })*
                None
            }
        }
    };
}
pub use implement_codec as codec;

pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    (bytes.len() as u64).write(out);
    out.extend_from_slice(bytes);
}

pub fn read_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = usize::try_from(u64::read(input)?).ok()?;
    input.split_off(..length)
}

/// Seven bits to a byte, because nearly all numbers are small.
impl Codec for u64 {
    fn write(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let mut value = 0;
        let mut shift = 0;
        while let ([byte, rest @ ..], 0..64) = (*input, shift) {
            *input = rest;
            value |= ((*byte & 0x7f) as u64) << shift;
            if *byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
        None
    }
}

impl Codec for u8 {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        let [byte, rest @ ..] = *input else { return None };
        *input = rest;
        Some(*byte)
    }
}

impl Codec for bool {
    fn write(&self, out: &mut Vec<u8>) {
        out.push(*self as u8);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some(u8::read(input)? != 0)
    }
}

impl Codec for String {
    fn write(&self, out: &mut Vec<u8>) {
        write_bytes(self.as_bytes(), out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some(str::from_utf8(read_bytes(input)?).ok()?.to_owned())
    }
}

/// Binary data. A `Vec<u8>` would be coded byte by byte, which is slow in an unoptimised build script.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bytes(pub Vec<u8>);

impl Codec for Bytes {
    fn write(&self, out: &mut Vec<u8>) {
        write_bytes(&self.0, out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some(Self(read_bytes(input)?.to_vec()))
    }
}

impl Codec for usize {
    fn write(&self, out: &mut Vec<u8>) {
        (*self as u64).write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        u64::read(input)?.try_into().ok()
    }
}

impl Codec for PathBuf {
    fn write(&self, out: &mut Vec<u8>) {
        write_bytes(self.to_string_lossy().as_bytes(), out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        String::read(input).map(Self::from)
    }
}

impl Codec for SystemTime {
    fn write(&self, out: &mut Vec<u8>) {
        (self.duration_since(Self::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64).write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Self::UNIX_EPOCH.checked_add(Duration::from_nanos(u64::read(input)?))
    }
}

impl<T: Codec> Codec for Box<T> {
    fn write(&self, out: &mut Vec<u8>) {
        T::write(self, out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        T::read(input).map(Self::new)
    }
}

impl<T: Codec> Codec for Option<T> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_some().write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some(if bool::read(input)? { Some(T::read(input)?) } else { None })
    }
}

impl<T: Codec, E: Codec> Codec for Result<T, E> {
    fn write(&self, out: &mut Vec<u8>) {
        self.is_ok().write(out);
        match self {
            Ok(value) => value.write(out),
            Err(error) => error.write(out),
        }
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some(if bool::read(input)? { Ok(T::read(input)?) } else { Err(E::read(input)?) })
    }
}

impl<A: Codec, B: Codec> Codec for (A, B) {
    fn write(&self, out: &mut Vec<u8>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut &[u8]) -> Option<Self> {
        Some((A::read(input)?, B::read(input)?))
    }
}

macro_rules! collection {
    ($(<$($parameter:ident $(: $bound:ident)?),*> $collection:ty, $add:ident($($part:ident),*);)*) => {$(
        impl<$($parameter: Codec $(+ $bound)?),*> Codec for $collection {
            #[allow(unused_parens)]
            fn write(&self, out: &mut Vec<u8>) {
                (self.len() as u64).write(out);
                for ($($part),*) in self {
                    $($part.write(out);)*
                }
            }

            fn read(input: &mut &[u8]) -> Option<Self> {
                let mut all = Self::new();
                for _ in 0..u64::read(input)? {
                    all.$add($($parameter::read(input)?),*);
                }
                Some(all)
            }
        }
    )*};
}

collection! {
    <T> Vec<T>, push(item);
    <T: Ord> BTreeSet<T>, insert(item);
    <K: Ord, V> BTreeMap<K, V>, insert(key, value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq)]
    enum Tree {
        Leaf,
        Number(u64, bool),
        Branch { below: Vec<Tree>, names: BTreeMap<String, Option<PathBuf>> },
    }
    codec! { enum Tree { Leaf, Number(value, flag), Branch { below, names } } }

    #[test]
    fn a_value_is_read_back_and_a_truncated_one_is_refused() {
        let below = vec![Tree::Leaf, Tree::Number(u64::MAX, true), Tree::Number(128, false)];
        let tree = Tree::Branch { below, names: [("é".into(), Some("/a".into())), (String::new(), None)].into() };
        let bytes = tree.to_bytes();
        assert!((0..bytes.len()).all(|length| Tree::from_bytes(&bytes[..length]).is_none()));
        assert_eq!(Tree::from_bytes(&bytes), Some(tree));
    }
}
