//! A `Cargo.toml` as TOML, whether a package's or a workspace's.

use cudagen_base::error::{Error, ErrorKind, Result};
use std::path::{Path, PathBuf};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub(crate) const PACKAGE_TABLE: &str = "package.metadata.cudagen";

pub(crate) fn parse_toml<'a>(text: &'a str, path: &Path) -> Result<Spanned<DeTable<'a>>> {
    DeTable::parse(text).map_err(|error| {
        Error::new(ErrorKind::Config, format!("{} is not valid TOML", path.display()))
            .detail(error.to_string())
            .caused_by(error)
    })
}

/// The value under keys that have dots between them.
pub fn at<'a>(document: &'a Spanned<DeTable<'a>>, keys: &str) -> Option<&'a Spanned<DeValue<'a>>> {
    let mut keys = keys.split('.');
    let first = document.get_ref().get(keys.next()?)?;
    keys.try_fold(first, |value, key| value.get_ref().get(key))
}

pub fn in_folder(folder: &Path) -> PathBuf {
    folder.join("Cargo.toml")
}
