//! Carries relocatable device code from one crate's objects into another crate's device link.
//!
//! The first crate's objects will not do there, because each device link defines the function by which an object
//! registers itself, and waits until all have done so. So the code travels as a fatbin, and gets a new, empty object.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_binary::relocatable;
use cudagen_nvcc::device_link::PLACEHOLDER;

const SECTION: &str = "__nv_relfatbin";

fn unsupported() -> Error {
    Error::new(ErrorKind::Link, "device code cannot cross crates in an object that holds no machine code")
        .fix("turn off the host compiler's link-time optimisation, or use `fatbin` modules")
}

pub(super) fn fatbin_in(object: &[u8]) -> Result<&[u8]> {
    relocatable::section_range(object, SECTION).and_then(|range| object.get(range)).ok_or_else(unsupported)
}

/// `empty` has [`PLACEHOLDER`] in all its symbols. `identity` is text that no other object of the program has.
pub(super) fn object_around(fatbin: Vec<u8>, empty: &[u8], identity: &str) -> Result<Vec<u8>> {
    let mut renamed = empty.to_vec();
    let hash = files::content_hash(identity.as_bytes());
    for (at, _) in empty.windows(PLACEHOLDER.len()).enumerate().filter(|(_, text)| *text == PLACEHOLDER.as_bytes()) {
        renamed[at..at + PLACEHOLDER.len()].copy_from_slice(&hash.as_bytes()[..PLACEHOLDER.len()]);
    }
    relocatable::replace_section(&mut renamed, SECTION, &fatbin).ok_or_else(unsupported)?;
    Ok(renamed)
}
