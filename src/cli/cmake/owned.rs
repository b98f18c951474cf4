//! Writes files that may be written again, but only as long as the user has not changed them.

use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use std::path::PathBuf;

/// The text behind a line with its checksum. Line endings don't count, because git may change them.
pub(super) fn signed(text: &str) -> String {
    let checksum = blake3::hash(text.as_bytes()).to_hex();
    format!("# Written by cudagen, which replaces this file only while it is unchanged ({}).\n{text}", &checksum[..16])
}

/// Writes all of them or none.
pub(super) fn write(texts: &[(PathBuf, &str)]) -> Result<()> {
    let is_ours = |path: &PathBuf| {
        let text = files::read_text(path).unwrap_or_default().replace("\r\n", "\n");
        text.split_once('\n').is_some_and(|(_, rest)| signed(rest) == text)
    };
    let changed: Vec<_> =
        texts.iter().map(|(path, _)| path).filter(|path| path.symlink_metadata().is_ok() && !is_ours(path)).collect();
    if !changed.is_empty() {
        return Err(Error::new(
            ErrorKind::Config,
            "nothing was written, because it would replace files that you wrote or changed",
        )
        .list("they are", changed.iter().map(|path| path.display()))
        .fix("move them away, or write to another folder"));
    }
    texts.iter().try_for_each(|(path, text)| files::write(path, signed(text)))
}
