//! Makes it an error that two modules define a name which cannot get a suffix.
//!
//! A module claims each name that it offers plainly. The modules of one script are compared here. Other crates are known
//! only to the linker, so each claim also becomes a symbol, which is a duplicate exactly where two claims clash.

use super::offer::Offer;
use super::symbols;
use cudagen_base::error::{Error, ErrorKind};
use cudagen_base::files;
use cudagen_binary::elf::Elf;
use cudagen_binary::elf::write::{MOST_GROUPS, Machine, Object};
use std::collections::{BTreeMap, BTreeSet};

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
    /// The C++ names of its archives that got no suffix, of which some may be inline.
    unrenamed: BTreeSet<String>,
    /// The inline names that its shared libraries export, each with a hash of the library's code.
    exported: BTreeMap<String, String>,
    /// The module's `-D` and `-U` options.
    macros: Vec<String>,
}

impl Claims {
    pub fn new(macros: Vec<String>) -> Self {
        Self { macros, ..Self::default() }
    }

    pub fn add(&mut self, name: &str, key: &str, reason: Reason) {
        self.names.insert(name.to_owned(), Claim { key: key.to_owned(), reason });
    }

    /// Adds the names in the index of an archive that cannot be renamed. `key` is the module's own.
    pub fn add_unrenamed(&mut self, names: Vec<String>, key: &str) {
        for name in names.into_iter().filter(|name| symbols::is_users(name)) {
            if symbols::is_c_name(&name) {
                self.add(&name, key, Reason::NoMachineCode);
            } else {
                self.unrenamed.insert(name);
            }
        }
    }

    /// The loader gives all libraries the first definition of a name, and loads one library of each name.
    pub fn add_shared_library(&mut self, library: &Elf) {
        let code = library.hash_of_code();
        for (symbol, _) in library.definitions().filter(|(symbol, _)| symbols::is_users(symbol.name)) {
            if symbol.is_strong() {
                self.add(symbol.name, &code, Reason::SharedLibrary);
            } else {
                // Unrelated libraries may well have the same inline function from a third.
                let key = format!("{}.{}", symbol.size, files::content_hash(library.code_without_addresses(symbol)));
                self.add(symbol.name, &key, Reason::SharedLibrary);
                self.exported.insert(symbol.name.to_owned(), code.clone());
            }
        }
        if let Some(soname) = library.loading().soname {
            self.add(soname, &code, Reason::SharedLibrary);
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains_key(name) || self.unrenamed.contains(name)
    }

    pub fn is_inline(&self, name: &str) -> bool {
        self.exported.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str)
    }

    /// The error for the first name on which this module and an earlier one clash.
    pub fn clash(&self, offer: &Offer, earlier: &Self, earlier_offer: &Offer) -> Option<Error> {
        let error = |name: &String, reason| defined_twice(name, &earlier_offer.module, reason);
        for (name, ours) in &self.names {
            if let Some(theirs) = earlier.names.get(name).filter(|theirs| theirs.key != ours.key) {
                return Some(error(name, if ours.reason > theirs.reason { ours.reason } else { theirs.reason }));
            }
        }
        // Nothing shows whether two inline definitions are the same, but these are the ways in which they come to differ.
        if self.macros == earlier.macros && offer.sources.is_disjoint(&earlier_offer.sources) {
            return None;
        }
        let differs =
            |(name, code): &(&String, &String)| earlier.exported.get(*name).is_some_and(|other| other != *code);
        let in_libraries = self.exported.iter().find(differs).map(|(name, _)| error(name, Reason::SharedLibrary));
        let in_archives = self.unrenamed_of(earlier, earlier_offer).or(earlier.unrenamed_of(self, offer));
        in_libraries.or(in_archives.map(|name| error(name, Reason::NoMachineCode)))
    }

    /// One of this module's unrenamed names that another module defines too.
    fn unrenamed_of(&self, other: &Self, offer: &Offer) -> Option<&String> {
        self.unrenamed.iter().find(|name| {
            other.unrenamed.contains(*name) || other.exported.contains_key(*name) || offer.suffixes.contains_key(*name)
        })
    }

    /// The objects that bring the claims to the linker. Its error quotes the symbol, so that is a sentence.
    pub fn objects(&self, machine: Machine) -> Vec<Vec<u8>> {
        let object = |claims: &[(&String, &Claim)]| {
            let mut object = Object::new(machine);
            for (name, Claim { key, .. }) in claims {
                let symbol =
                    format!("cudagen: two crates define `{name}` and cannot be kept apart; fix: rename it in one");
                object.define_in_group(&symbol, &format!("cudagen.claim.{name}.{key}"));
            }
            object.finish()
        };
        Vec::from_iter(&self.names).chunks(MOST_GROUPS).map(object).collect()
    }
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
            ("Only ELF objects with machine code can be renamed, which those of Windows and of LTO are not.", "")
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
