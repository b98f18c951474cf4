//! Keeps the linker from taking one module's definition for another's.
//!
//! A linker keeps only the first template instance or inline function of each name, and reads an archive's member only
//! for a name that is still missing. Two modules or crates with the same name would thus run the same code, and a crate
//! cannot know which others its program will have. So every definition gets a suffix that belongs to its module, and keeps
//! its plain name as a weak alias for outside users.

use super::offer::{Offer, Suffixes};
use super::renaming::{self, Renaming};
use super::sharing::Sharing;
use super::symbols;
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_base::messages::Messages;
use cudagen_binary::archive::{self, Member};
use cudagen_binary::relocatable::Relocatable;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// One module's side of the link.
pub(crate) struct Isolation<'a> {
    pub module: &'a str,
    /// No other module of the program has it, even in another crate.
    pub suffix: &'a str,
    pub sources: &'a BTreeSet<PathBuf>,
    /// What the earlier modules of this script offer, and then the crates that this module uses.
    pub neighbours: Vec<&'a Offer>,
    /// The earlier modules' objects that this one may share.
    pub lenders: Vec<&'a Objects>,
    /// The ordinary names that an earlier module offers without a suffix too.
    pub taken: BTreeSet<&'a str>,
    /// The names that must stay as they are, because something else on the link line knows them.
    pub pinned: BTreeSet<String>,
    /// Whether C++ that cudagen does not see may share the module's inline variables.
    pub has_foreign_code: bool,
    /// Whether an object with a static constructor of its own gets an anchor.
    pub keeps_constructors: bool,
    pub messages: &'a Messages,
}

/// How each of a module's objects was renamed, by its fingerprint.
pub(crate) type Objects = BTreeMap<String, Renaming>;

/// One of a module's archives, and where its version with suffixes goes, which may be the same path.
pub(crate) struct Rewrite<'a> {
    pub original: &'a Path,
    pub copy: &'a Path,
}

pub(crate) struct Isolated {
    pub offer: Offer,
    pub objects: Objects,
    /// The names that it needs or lets others replace, and that none of its neighbours has.
    pub unresolved: BTreeSet<String>,
    /// The plain names that its objects could not keep themselves.
    pub aliases: Suffixes,
}

impl Isolation<'_> {
    /// Writes the module's own version of each archive.
    ///
    /// Returns `None`, and writes nothing, if the archives hold anything but machine code.
    pub fn apply(&self, archives: &[Rewrite]) -> Result<Option<Isolated>> {
        let contents = archives.iter().map(|archive| files::read(archive.original)).collect::<Result<Vec<_>>>()?;
        let Some(members) = contents.iter().map(|bytes| archive::members(bytes)).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let Some(objects) = machine_code(&members) else { return Ok(None) };
        let Some(fingerprints) = objects.iter().map(Relocatable::fingerprint).collect::<Option<Vec<_>>>() else {
            return Ok(None);
        };
        let mut offer = Offer::of(self.module, self.sources, &objects);
        let copies_of = |hash: &String| self.lenders.iter().filter_map(|objects| objects.get(hash)).collect();
        let copies = Vec::from_iter(fingerprints.iter().map(copies_of));
        let chosen = self.choose_suffixes(&offer, &objects);
        let sharing = Sharing::decide(&objects, &copies, &chosen);
        offer.suffixes = sharing.offered();

        let renaming = |index: usize| match sharing.copy(index) {
            Some(copy) => copy.clone(),
            None => self.renaming(&objects[index], index, &offer, &sharing),
        };
        let renamings = Vec::from_iter((0..objects.len()).map(renaming));
        let mut rest = renamings.iter();
        for (archive, members) in archives.iter().zip(&members) {
            let of_files = Vec::from_iter(rest.by_ref().take(members.len()));
            renaming::write_archive(archive.copy, members, &of_files)?;
        }
        let mut unresolved = BTreeSet::new();
        let mut aliases = Suffixes::new();
        for (object, renaming) in objects.iter().zip(&renamings) {
            aliases.extend(renaming.outside_aliases(object));
            let is_open = |name: &&str| !sharing.defines(name) || offer.overridable.contains(*name);
            let open = object.globals().into_iter().map(|symbol| symbol.name).filter(is_open);
            let is_plain = |name: &&str| !renaming.suffixes.contains_key(*name) && !self.pinned.contains(*name);
            unresolved.extend(open.filter(is_plain).map(str::to_owned));
        }
        Ok(Some(Isolated { offer, objects: fingerprints.into_iter().zip(renamings).into_map(), unresolved, aliases }))
    }

    /// The suffix of each name that the module defines, wherever it does so in an object that is not shared.
    fn choose_suffixes(&self, offer: &Offer, objects: &[Relocatable]) -> Suffixes {
        let own = |name: &str| (name.to_owned(), self.suffix.to_owned());
        let mut chosen = objects.iter().flat_map(renaming::stateless).map(own).into_map();
        chosen.extend(offer.strong.iter().filter(|name| !symbols::has_version(name)).map(|name| own(name)));
        for name in &offer.overridable {
            let replacing = self.neighbours.iter().find(|other| other.strong.contains(name));
            chosen.extend(
                replacing.and_then(|other| other.suffixes.get(name)).map(|suffix| (name.clone(), suffix.clone())),
            );
        }
        for name in offer.variables.keys() {
            let suffix = self.suffix_of_variable(name, offer);
            chosen.extend(
                suffix
                    .into_iter()
                    .flat_map(|suffix| symbols::with_companions(name).map(|one| (one, suffix.to_owned()))),
            );
        }
        let named = objects.iter().flat_map(Relocatable::named_to_linker).into_set();
        let is_pinned = |name: &String| self.pinned.contains(name) || named.contains(&**name);
        // A variable that modules share must not be initialised once for each, so MSVC's guard stays as it does.
        let of_msvc = || offer.variables.keys().filter(|name| name.starts_with('?'));
        let functions = of_msvc().filter(|name| is_pinned(name)).filter_map(|name| symbols::enclosing_function(name));
        let functions = functions.into_set();
        for name in of_msvc().filter(|name| symbols::enclosing_function(name).is_some_and(|it| functions.contains(&it)))
        {
            chosen.remove(name);
        }
        chosen.retain(|name, _| !is_pinned(name) && !symbols::is_allocator(name));
        chosen
    }

    fn suffix_of_variable(&self, name: &str, offer: &Offer) -> Option<&str> {
        // nvcc gives an unnamed namespace a name, which a like source of another crate gets too.
        if name.contains("_GLOBAL__N_") {
            return Some(self.suffix);
        }
        if let Some(other) = self.neighbours.iter().find(|other| offer.shares_variable(name, other)) {
            let readable = symbols::demangled(name);
            self.messages.explain(self.module, format_args!("shares `{readable}` with module `{}`", other.module));
            return other.suffixes.get(name).map(String::as_str);
        }
        let is_disputed = self.neighbours.iter().any(|other| other.variables.contains_key(name));
        (!self.pinned.contains(name) && (is_disputed || !self.has_foreign_code)).then_some(self.suffix)
    }

    /// The suffix under which a neighbour offers a name.
    pub fn import(&self, name: &str) -> Option<&String> {
        // The C++ library has its own instances of its templates, which every link finds.
        let is_importable = !self.pinned.contains(name) && !symbols::is_standard(name);
        self.neighbours.iter().filter(|_| is_importable).find_map(|other| other.suffixes.get(name))
    }

    fn renaming(&self, object: &Relocatable, index: usize, offer: &Offer, sharing: &Sharing) -> Renaming {
        let mut renaming = Renaming::default();
        for symbol in object.globals() {
            let name = symbol.name;
            let suffix = if sharing.defines(name) { offer.suffixes.get(name) } else { self.import(name) };
            let Some(suffix) = suffix else { continue };
            renaming.suffixes.insert(name.to_owned(), suffix.clone());
            // Of several weak aliases the linker would take any, so only the definition that is to win gets one.
            let is_replaced = !symbol.is_strong && (offer.strong.contains(name) || offer.overridable.contains(name));
            if is_replaced || self.taken.contains(name) {
                renaming.without_alias.insert(name.to_owned());
            }
        }
        // nvcc's constructor only registers the object's kernels, which nothing can launch unless it uses the object.
        if self.keeps_constructors && object.has_own_constructor() {
            renaming.anchor = Some(format!("cudagen.constructors.{index}{}", self.suffix));
        }
        renaming
    }
}

/// Returns `None` unless every member is an object that has machine code.
fn machine_code<'a>(archives: &'a [Vec<Member>]) -> Option<Vec<Relocatable<'a>>> {
    let has_code = |object: &Relocatable| object.globals().iter().all(|symbol| symbol.name != "__gnu_lto_slim");
    archives.iter().flatten().map(|member| Relocatable::parse(member.content).filter(has_code)).collect()
}
