//! Gives one module its place in the program, after the modules before it have theirs.

use super::entries::{Entries, Entry};
use super::isolation::{self, Isolation};
use super::libraries::{Libraries, Linker};
use super::{Directive, names};
use crate::base::environment::Environment;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::messages::Messages;
use crate::base::{distinct, files};
use crate::config::HostLibrary;
use crate::toolchain::Target;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) struct Linked<'a> {
    pub env: &'a Environment,
    pub messages: &'a Messages,
    pub target: &'a Target,
    pub libraries: &'a Libraries,
    pub module: &'a str,
    pub settings: &'a HostLibrary,
    /// The name of its library, which no other library of the program has.
    pub library: &'a str,
    /// The folder of its own files.
    pub folder: &'a Path,
    pub rust_file: &'a Path,
}

/// Text that no other module of the program has. A program may hold two versions of one crate.
pub(crate) fn identity(env: &Environment, library: &str) -> String {
    format!("{library} {}", env.unwatched("CARGO_PKG_VERSION").unwrap_or_default())
}

impl Linked<'_> {
    /// Keeps the module's definitions apart from those of earlier modules, and returns what rustc must be told.
    pub fn directives(&self, entries: &Entries) -> Result<Vec<Directive>> {
        let own = self.isolate(entries)?;
        Linker::new(self.env, self.target, self.libraries, self.folder, self.library)?.directives(&entries.all, &own)
    }

    /// Returns the module's own archives, each with the version of it that is to be linked.
    fn isolate<'e>(&self, entries: &'e Entries) -> Result<BTreeMap<&'e Path, PathBuf>> {
        let of_static = entries.all.iter().find(|entry| matches!(entry, Entry::Module { .. })).and_then(Entry::archive);
        let own = distinct(entries.all.iter().filter_map(Entry::archive).filter(|path| path.starts_with(self.folder)));
        let mut copies = BTreeMap::new();
        for (index, path) in own.into_iter().enumerate() {
            // A build tool would take a changed archive in its tree for its own work.
            let beside = self.folder.join(format!("isolated/{index}.a"));
            copies.insert(path, if of_static == Some(path) { path.to_owned() } else { beside });
        }
        let owners = of_static.map(|archive| isolation::repeated_c_names(self.module, archive)).unwrap_or_default();
        let isolation = Isolation {
            module: self.module,
            identity: identity(self.env, self.library),
            sources: entries.sources.clone(),
            is_whole: self.settings.whole_archive,
            messages: self.messages,
        };
        let renamed = isolation.apply(&Vec::from_iter(copies.iter().map(|(path, copy)| (*path, copy.as_path()))))?;
        let Some(renamed) = renamed else {
            return match owners.first_key_value() {
                Some((name, owner)) => Err(defined_twice(name, Some(owner))),
                None => Ok(copies.into_keys().map(|path| (path, path.to_owned())).collect()),
            };
        };
        if let Some(name) = renamed.keys().find(|name| self.settings.is_unbound && isolation::is_users_plain_name(name))
        {
            let why = "Only generated declarations can tell the two apart, and this module has `bind = false`.";
            return Err(defined_twice(name, owners.get(name)).detail(why));
        } else if !renamed.is_empty() {
            files::write(self.rust_file, names::redirected(&files::read_text(self.rust_file)?, &renamed))?;
        }
        Ok(copies)
    }
}

fn defined_twice(symbol: &str, owner: Option<&String>) -> Error {
    let owner = owner.map_or("an earlier module".to_owned(), |name| format!("module `{name}`"));
    Error::new(ErrorKind::Link, format!("`{symbol}` is defined by {owner} too, and the two cannot be kept apart"))
        .fix("give each its own name, as with a macro from `defines`, or keep the shared source in one module")
}
