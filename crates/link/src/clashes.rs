//! Makes it an error that two modules define a name which cannot get a suffix.
//!
//! A module claims each name that it offers plainly. The modules of one script are compared here. Other crates are known
//! only to the linker, so each claim also becomes a symbol, which is a duplicate exactly where two claims clash.

use super::symbols;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_binary::elf::Elf;
use cudagen_binary::elf::inline::Definitions;
use cudagen_binary::elf::write::{MOST_GROUPS, Machine, Object};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Ends the name of a claim that concerns only the inline functions of archives.
const AS_INLINE: &str = " (inline)";

/// For each inline name of the user's, the hashes of its different definitions in a module's objects.
pub(crate) type Versions = BTreeMap<String, String>;

/// Reads the objects in a build tree.
pub(crate) fn add_versions(folder: &Path, versions: &mut Versions) -> Result<()> {
    for path in files::children(folder).iter().filter(|path| !path.is_symlink()) {
        if path.is_dir() {
            add_versions(path, versions)?;
        } else if path.extension().is_some_and(|ending| ending == "o")
            && let Some(object) = Elf::parse(&files::read(path)?)
        {
            let definitions = Definitions::of(&object);
            for (symbol, _) in object.definitions() {
                if !symbol.is_strong() && symbols::is_users(symbol.name) {
                    let hash = definitions.hash(symbol);
                    let all = versions.entry(symbol.name.to_owned()).or_default();
                    if !all.contains(&hash) {
                        *all += &hash;
                    }
                }
            }
        }
    }
    Ok(())
}

/// Why a name can stand for only one definition in the program.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reason {
    /// The module reaches its own definition by a suffix, so the plain name may be anyone's.
    None,
    Unbound,
    Pinned,
    NoMachineCode,
    SharedLibrary,
}

struct Claim {
    /// Two claims on one name go together only if they have the same key.
    key: String,
    reason: Reason,
}

#[derive(Default)]
pub struct Claims {
    names: BTreeMap<String, Claim>,
    /// The inline names among them, whose definitions other modules may have too.
    inline: BTreeSet<String>,
}

impl Claims {
    pub fn add(&mut self, name: &str, key: &str, reason: Reason) {
        self.names.insert(name.to_owned(), Claim { key: key.to_owned(), reason });
    }

    /// Adds an inline function that has a suffix. Only a module that cannot be renamed could take it for its own.
    pub fn add_renamed_inline(&mut self, name: &str) {
        self.add(&format!("{name}{AS_INLINE}"), "", Reason::None);
    }

    /// Adds the names in the index of an archive that cannot be renamed. `key` is the module's own.
    ///
    /// Nothing shows which of them are inline, or whether another module's definition is the same.
    pub fn add_unrenamed(&mut self, names: Vec<String>, key: &str) {
        for name in names.iter().filter(|name| symbols::is_users(name)) {
            self.add(name, key, Reason::NoMachineCode);
            self.add(&format!("{name}{AS_INLINE}"), key, Reason::NoMachineCode);
        }
    }

    /// The loader gives all libraries the first definition of a name, and loads one library of each name.
    pub fn add_shared_library(&mut self, library: &Elf, versions: &Versions) {
        let code = library.hash_of_code();
        for (symbol, _) in library.definitions().filter(|(symbol, _)| symbols::is_users(symbol.name)) {
            // Unrelated libraries may well have the same inline function from a third.
            let version = versions.get(symbol.name).filter(|_| !symbol.is_strong());
            self.add(symbol.name, version.unwrap_or(&code), Reason::SharedLibrary);
            if !symbol.is_strong() {
                self.inline.insert(symbol.name.to_owned());
            }
        }
        if let Some(soname) = library.loading().soname {
            self.add(soname, &code, Reason::SharedLibrary);
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    pub fn is_inline(&self, name: &str) -> bool {
        self.inline.contains(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// The error for the first name on which this module and an earlier one, the `owner`, clash.
    pub fn clash(&self, earlier: &Self, owner: &str) -> Option<Error> {
        self.names.iter().find_map(|(name, ours)| {
            let theirs = earlier.names.get(name).filter(|theirs| theirs.key != ours.key)?;
            let reason = if ours.reason > theirs.reason { ours.reason } else { theirs.reason };
            Some(defined_twice(name.trim_end_matches(AS_INLINE), owner, reason))
        })
    }

    /// The objects that bring the claims to the linker. Its error quotes the symbol, so that is a sentence.
    pub fn objects(&self, machine: Machine) -> Vec<Vec<u8>> {
        let object = |claims: &[(&String, &Claim)]| {
            let mut object = Object::new(machine);
            for (name, Claim { key, .. }) in claims {
                object.define_in_group(&as_sentence(name), &format!("cudagen.claim.{name}.{key}"));
            }
            object.finish()
        };
        Vec::from_iter(&self.names).chunks(MOST_GROUPS).map(object).collect()
    }

    /// The same as options of Microsoft's linker, which refuses two different values for one text.
    pub fn options(&self) -> String {
        let option =
            |(name, claim): (&String, &Claim)| format!("/FAILIFMISMATCH:\"{}=_{}\" ", as_sentence(name), claim.key);
        self.names.iter().map(option).collect()
    }
}

fn as_sentence(name: &str) -> String {
    format!("cudagen: two crates define `{name}` and cannot be kept apart; fix: rename it in one")
}

pub(crate) fn defined_twice(symbol: &str, owner: &str, reason: Reason) -> Error {
    let name = symbols::demangled(symbol);
    let (why, way_out) = match reason {
        Reason::None | Reason::Pinned => ("The link line or the C library knows it by its plain name.", ""),
        Reason::Unbound => (
            "Only generated declarations can tell the two apart, and this module has `bind = false` or binds no `headers`.",
            "let cudagen bind it, or ",
        ),
        Reason::NoMachineCode => {
            ("Only objects with machine code can be renamed, which those for link-time optimisation lack.", "")
        }
        Reason::SharedLibrary => (
            "The loader takes each name from the first shared library that has it.",
            "have the project build static libraries, or ",
        ),
    };
    Error::new(
        ErrorKind::Link,
        format!("`{name}` is defined by module `{owner}` too, and the two cannot be kept apart"),
    )
    .detail(why)
    .fix(format!(
        "{way_out}give each its own name, as with a macro from `defines`, or keep the shared source in one module"
    ))
}
