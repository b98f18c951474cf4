//! One architecture's PTX, as a base that held the whole source once, and patches that serve kernels in its place.

use super::fingerprint::{self, Fingerprints};
use super::{addresses, merge, ptx};
use cudagen_base::collections::Collect;
use cudagen_cpp::kernels;
use cudagen_exec::{Cache, Digest, Key};
use cudagen_nvcc::attempt::{Attempt, declined};
use cudagen_nvcc::tools::cicc::FrontEnd;
use std::collections::BTreeSet;

pub(super) struct Piece {
    pub ptx: String,
    /// The kernels that a patch serves. The base serves all the others.
    pub kernels: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The compiler got the whole text, so a release may use the result.
    Whole,
    /// The newest piece was compiled in this many parts.
    Slices(usize),
}

pub(super) struct Pieces {
    /// Its PTX is of no use.
    pub front_end: FrontEnd,
    /// The base, and then the patches.
    pub all: Vec<Piece>,
    /// The fingerprints, unless the text was compiled whole without them.
    pub fingerprints: Option<Fingerprints>,
    /// Whether the pieces hold a kernel that the source no longer has.
    pub has_leftovers: bool,
    pub origin: Origin,
    /// The key of an earlier device half whose signatures are still right for this architecture.
    pub same_signatures_as: Option<Key>,
}

impl Piece {
    pub fn base(ptx: String) -> Self {
        Self { ptx, kernels: BTreeSet::new() }
    }

    pub fn has_function_pointers(&self, cache: &Cache) -> bool {
        let key = ("has function pointers", Digest::of(self.ptx.as_bytes()));
        cache.memoize(&key, || Ok(ptx::has_function_pointers(&self.ptx))).unwrap_or(true)
    }
}

impl Pieces {
    pub fn of_whole(mut front_end: FrontEnd, same_signatures_as: Option<Key>) -> Self {
        let all = vec![Piece::base(std::mem::take(&mut front_end.intermediates.ptx))];
        Self { front_end, all, fingerprints: None, has_leftovers: false, origin: Origin::Whole, same_signatures_as }
    }

    /// The index of the piece that serves a kernel.
    pub fn home_of(&self, symbol: &str) -> usize {
        self.all.iter().rposition(|piece| piece.kernels.contains(symbol)).unwrap_or(0)
    }

    /// One module with the current version of every kernel.
    pub fn whole_ptx(&self) -> Attempt<String> {
        let Some(known) = self.fingerprints.as_ref().filter(|_| self.all.len() > 1 || self.has_leftovers) else {
            return Ok(self.all[0].ptx.clone());
        };
        let rest = known.kernels.keys().filter(|symbol| self.home_of(symbol) == 0).cloned().into_set();
        let sets = std::iter::once(&rest).chain(self.all[1..].iter().map(|patch| &patch.kernels));
        let modules = Vec::from_iter(self.all.iter().map(|piece| piece.ptx.as_str()).zip(sets));
        merge::merge(&modules, &known.linkage).map_err(declined)
    }

    /// Makes one patch of all of them.
    pub fn join_patches(&mut self) -> Attempt<()> {
        if let Some(known) = self.fingerprints.as_ref().filter(|_| self.all.len() > 2) {
            let patches = self.all.split_off(1);
            let modules = Vec::from_iter(patches.iter().map(|patch| (patch.ptx.as_str(), &patch.kernels)));
            let ptx = merge::merge(&modules, &known.linkage).map_err(declined)?;
            self.all.push(Piece { ptx, kernels: patches.into_iter().flat_map(|patch| patch.kernels).into_set() });
        }
        Ok(())
    }

    /// Makes one piece of all of them.
    pub fn join(&mut self) -> Attempt<()> {
        if self.all.len() > 1 || self.has_leftovers {
            self.all = vec![Piece::base(self.whole_ptx()?)];
            self.has_leftovers = false;
        }
        Ok(())
    }

    /// Whether each image would need its own copy of something that there must be only one of.
    pub fn has_state(&self, is_object: bool) -> bool {
        // Host code can write to constant memory even where it is `const`, which the launchers of a fatbin do not allow.
        self.with_fingerprints(|found| found.has_state || is_object && found.has_constant_memory)
            || self.fingerprints.is_none() && ptx::has_function_pointers(&self.all[0].ptx)
    }

    /// Whether a piece lets the address of a constant table out.
    pub fn shows_address(&self, piece: usize, cache: &Cache) -> bool {
        let ptx = &self.all[piece].ptx;
        let ask = || Ok(self.with_fingerprints(|known| addresses::any_escapes(ptx, &known.linkage)));
        cache.memoize(&("shows an address", Digest::of(ptx.as_bytes())), ask).unwrap_or(true)
    }

    /// Makes the fingerprints for `ask` if the text was compiled whole without them.
    fn with_fingerprints(&self, ask: impl FnOnce(&Fingerprints) -> bool) -> bool {
        match &self.fingerprints {
            Some(known) => ask(known),
            None => {
                ask(&fingerprint::of(&self.front_end.intermediates.lowered, &kernels::analyse("", |_| false), false))
            }
        }
    }
}
