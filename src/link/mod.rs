//! Works out what rustc needs on its link line for a module's libraries.

pub(crate) mod archive;
pub(crate) mod libraries;

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::identifier::is_identifier;
use crate::base::locked;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// Something that rustc must be told. It stays data until the front for build scripts prints it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Directive {
    /// A `cfg` that exists, and whether it is set.
    Cfg(String, bool),
    LinkSearch(PathBuf),
    /// A library in rustc's `[KIND[:MODIFIERS]=]NAME` form.
    LinkLib(String),
    LinkArg(String),
}

/// Refuses a C name that an earlier module of this script defines. The linker would silently take the first for both.
pub(crate) fn refuse_shared_symbols(module: &str, archive: &Path) -> Result<()> {
    static OWNERS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut owners = locked(&OWNERS);
    for symbol in archive::symbols(archive).into_iter().filter(|name| !name.starts_with('_') && is_identifier(name)) {
        let owner = owners.entry(symbol.clone()).or_insert_with(|| module.to_owned());
        if owner != module {
            return Err(Error::new(
                ErrorKind::Link,
                format!("`{symbol}` is defined by module `{owner}` too, and a program can have only one"),
            )
            .fix("give each its own name, as with a macro from `defines`, or keep the shared source in one module"));
        }
    }
    Ok(())
}
