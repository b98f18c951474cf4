//! Makes valid Rust identifiers out of any text.

/// Keywords, and the names that bindgen or the prelude would take for something else.
const RESERVED: &str = "_ abstract alignof as async await become bool box break const continue crate do dyn else enum \
    extern f32 f64 false final fn for gen i128 i16 i32 i64 i8 if impl in isize let loop macro match mod move mut offsetof \
    override priv proc pub pure ref return self sizeof static str struct super trait true try type typeof u128 u16 u32 u64 \
    u8 unsafe unsized use usize virtual where while yield Self Default None Some Ok Err";

/// Deeply nested templates would otherwise give names of thousands of characters.
pub const LONGEST: usize = 120;

pub fn is_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The nearest valid Rust name. A reserved word gets `_` behind it.
pub fn identifier(text: &str) -> String {
    let mut name = String::new();
    for character in text.chars() {
        match character {
            _ if character.is_ascii_alphanumeric() => name.push(character),
            _ if character.is_ascii() => name.push('_'),
            _ => name.push_str(&format!("u{:x}", u32::from(character))),
        }
    }
    if !is_identifier(&name) {
        name.insert(0, '_');
    }
    if name.len() > LONGEST {
        name = format!("{}_{}", &name[..LONGEST - 9], short_hash(text));
    }
    if RESERVED.contains(&name) && RESERVED.split(' ').any(|word| word == name) {
        name.push('_');
    }
    name
}

/// Eight digits that tell two names apart. They appear in generated Rust, so the hash must never change.
pub fn short_hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..8].to_owned()
}

/// The name in the value of a `-D` or `-U` option, as in `NAME`, `NAME=1` or `NAME(x)=x`.
pub fn macro_name(definition: &str) -> &str {
    definition.split(['=', '(']).next().unwrap_or_default()
}
