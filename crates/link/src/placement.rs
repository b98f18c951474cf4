//! Sets a module's definitions beside those of the script's earlier modules and of the crates that it uses.

use super::clashes::{self, Claims, Reason, Versions};
use super::entries::{Entries, Entry};
use super::isolation::{Isolated, Isolation, Objects, Rewrite};
use super::libraries::{Archive, Archives};
use super::linked::Linked;
use super::offer::{Offer, Suffixes};
use super::renaming::{self, Renaming};
use super::{names, symbols};
use cudagen_base::collections::Collect;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_binary::archive;
use cudagen_binary::elf::Elf;
use cudagen_config::Kind;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A module that has its place.
pub struct Placed {
    pub offer: Offer,
    pub objects: Objects,
    pub claims: Claims,
    /// The names that it needs or lets others replace, and that no module so far has.
    pub unresolved: BTreeSet<String>,
    /// The plain names that its objects could not keep themselves.
    pub aliases: Suffixes,
    archives: Vec<PathBuf>,
    rust_file: PathBuf,
}

impl Linked<'_> {
    /// Gives the module's own archives their suffixes, and refuses the names that clash all the same.
    ///
    /// `pinned` are the names that the linker's options know.
    pub fn place(
        &self,
        entries: &Entries,
        mut pinned: BTreeSet<String>,
        archives: &mut Archives,
        earlier: &mut [Placed],
    ) -> Result<Placed> {
        let used = self.used.iter().map(|path| Offer::read(path)).collect::<Result<Vec<_>>>()?;
        let is_static = entries.all.iter().any(|entry| matches!(entry, Entry::Module { .. }));
        let is_whole = self.module.product.library().is_some_and(|library| library.whole_archive);
        let suffix = self.suffix();

        pinned.extend(archives.values().filter(|one| !one.is_own).flat_map(|one| archive::symbols(&one.path)));
        // Only a definition that is strong under its plain name replaces the weak one of another crate.
        pinned.extend(
            used.iter().flat_map(|offer| offer.overridable.iter().filter(|name| symbols::is_users(name))).cloned(),
        );
        let isolation = Isolation {
            module: &self.module.name,
            suffix: &suffix,
            sources: &entries.sources,
            neighbours: earlier.iter().map(|other| &other.offer).chain(&used).collect(),
            lenders: earlier.iter().filter(|_| !is_whole).map(|other| &other.objects).collect(),
            taken: earlier.iter().flat_map(Placed::plain_names).into_set(),
            pinned,
            has_foreign_code: self.has_foreign_code,
            keeps_constructors: is_static && !is_whole,
            messages: self.messages,
        };
        let mut own = Vec::from_iter(archives.values_mut().filter(|archive| archive.is_own));
        // A build tool would take a changed archive in its tree for its own work.
        let copy =
            |(index, archive): (usize, &&mut Archive)| match is_static && archive.path.parent() == Some(self.folder) {
                true => archive.path.clone(),
                false => self.folder.join(format!("isolated/{index}.a")),
            };
        let copies = Vec::from_iter(own.iter().enumerate().map(copy));
        let rewrites = own.iter().zip(&copies).map(|(archive, copy)| Rewrite { original: &archive.path, copy });

        let mut placed = Placed {
            offer: Offer::of(&self.module.name, &entries.sources, &[]),
            objects: Objects::new(),
            claims: Claims::default(),
            unresolved: BTreeSet::new(),
            aliases: Suffixes::new(),
            archives: Vec::new(),
            rust_file: self.rust_file.to_owned(),
        };
        if let Some(Isolated { offer, objects, unresolved, aliases }) = isolation.apply(&Vec::from_iter(rewrites))? {
            own.iter_mut().zip(&copies).for_each(|(archive, copy)| archive.path.clone_from(copy));
            self.claim_definitions(&offer, &isolation, &mut placed.claims)?;
            placed = Placed { offer, objects, unresolved, aliases, archives: copies, ..placed };
        } else {
            // Of a whole archive the linker itself reports each ordinary name that another crate defines too.
            for archive in own {
                archive.is_whole = true;
                placed.claims.add_unrenamed(archive::symbols(&archive.path), &suffix);
            }
        }
        self.claim_shared_libraries(entries, &mut placed.claims)?;
        if let Some(error) = earlier.iter().find_map(|other| placed.claims.clash(&other.claims, &other.offer.module)) {
            return Err(error);
        }

        let is_plain = |name: &str| placed.offer.strong.contains(name) || placed.claims.has(name);
        let imported = |name: &str| isolation.import(name).filter(|_| !is_plain(name));
        redirect(self.rust_file, &|name| placed.offer.suffixes.get(name).or_else(|| imported(name)).cloned())?;
        earlier.iter_mut().try_for_each(|other| other.resolve_with(&placed.offer))?;
        Ok(placed)
    }

    fn claim_shared_libraries(&self, entries: &Entries, claims: &mut Claims) -> Result<()> {
        let mut versions = Versions::new();
        let mut has_read_objects = false;
        for entry in &entries.all {
            if let Entry::Shared(path) = entry
                && path.starts_with(self.folder)
                && let Some(library) = Elf::parse(&files::read(path)?)
            {
                if !std::mem::replace(&mut has_read_objects, true) {
                    clashes::add_versions(self.folder, &mut versions)?;
                }
                claims.add_shared_library(&library, &versions);
            }
        }
        Ok(())
    }

    fn claim_definitions(&self, offer: &Offer, isolation: &Isolation, claims: &mut Claims) -> Result<()> {
        let is_unbound = self.module.product.library().is_some_and(|library| {
            library.is_unbound || library.headers.is_empty() && self.module.product.kind() == Kind::Cmake
        });
        for name in offer.strong.iter().filter(|name| symbols::is_users(name) || symbols::is_allocator(name)) {
            let suffix = offer.suffixes.get(name);
            let is_reached_plainly = is_unbound && symbols::is_c_name(name);
            let first = isolation.neighbours.iter().find(|other| other.strong.contains(name));
            match suffix {
                None => claims.add(name, isolation.suffix, Reason::Pinned),
                Some(_) if !isolation.taken.contains(name.as_str()) => match is_reached_plainly {
                    true => claims.add(name, isolation.suffix, Reason::Unbound),
                    false => claims.add(name, "", Reason::None),
                },
                // The plain name is an earlier module's, which is right only if the two share the object.
                Some(_) if is_reached_plainly && first.is_none_or(|other| other.suffixes.get(name) != suffix) => {
                    let owner = first.map_or("an earlier one", |other| &other.module);
                    return Err(clashes::defined_twice(name, owner, Reason::Unbound));
                }
                Some(_) => {}
            }
        }
        for name in offer.suffixes.keys().filter(|name| !offer.strong.contains(*name) && symbols::is_users(name)) {
            claims.add_renamed_inline(name);
        }
        let is_the_programs = |name: &&String| symbols::is_users(name) && !offer.suffixes.contains_key(*name);
        for (name, variable) in offer.variables.iter().filter(|(name, _)| is_the_programs(name)) {
            claims.add(name, &variable.key(), Reason::Pinned);
            // Two versions of a crate compile much the same sources, so the rule for modules that do holds for them too.
            if variable.may_differ(name) {
                claims.add(&format!("{name} of {}", self.library), isolation.suffix, Reason::Pinned);
            }
        }
        Ok(())
    }
}

impl Placed {
    /// The ordinary names that it offers without a suffix too.
    fn plain_names(&self) -> impl Iterator<Item = &str> {
        let is_ordinary = |name: &&str| !self.offer.variables.contains_key(*name) && !self.claims.is_inline(name);
        self.offer.strong.iter().map(String::as_str).chain(self.claims.names().filter(is_ordinary))
    }

    /// Points what this module lacks at a later module of the script, so that no other crate's definition can get between.
    fn resolve_with(&mut self, later: &Offer) -> Result<()> {
        let is_resolved = |name: &&String| {
            !symbols::is_standard(name) && (later.strong.contains(*name) || !self.offer.overridable.contains(*name))
        };
        let found = self.unresolved.iter().filter(is_resolved);
        let suffixes = found.filter_map(|name| Some((name.clone(), later.suffixes.get(name)?.clone()))).into_map();
        let is_own = |name: &str| self.offer.strong.contains(name) || self.claims.has(name);
        redirect(&self.rust_file, &|name| later.suffixes.get(name).filter(|_| !is_own(name)).cloned())?;
        if suffixes.is_empty() {
            return Ok(());
        }
        self.unresolved.retain(|name| !suffixes.contains_key(name));
        let renaming = Renaming { without_alias: suffixes.keys().cloned().into_set(), suffixes, anchor: None };
        for object in self.objects.values_mut() {
            object.suffixes.extend(renaming.suffixes.clone());
            object.without_alias.extend(renaming.without_alias.iter().cloned());
        }
        self.archives.iter().try_for_each(|path| renaming::rewrite_archive(path, &renaming))
    }
}

pub(crate) fn redirect(rust_file: &Path, suffix_of: &dyn Fn(&str) -> Option<String>) -> Result<()> {
    files::write(rust_file, names::redirected(&files::read_text(rust_file)?, suffix_of))
}
