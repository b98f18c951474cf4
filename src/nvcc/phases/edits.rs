//! Brings one architecture's PTX up to date, by compiling only the kernels whose fingerprints have changed.
//!
//! The PTX comes in pieces: a base that held the whole source once, and patches that serve kernels in its place.

use super::fingerprint::{self, Fingerprints};
use super::front_end::{self, Checked, FrontEnd, Unit};
use super::{addresses, merge, ptx};
use crate::base::codec::codec;
use crate::base::error::{ErrorKind, Result};
use crate::base::search;
use crate::config::Split;
use crate::cpp::kernels::{self, Analysis};
use crate::exec::Key;
use crate::nvcc::signatures::Intermediates;
use crate::nvcc::stage::{Kernels, Stage};
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// An architecture's last build, as keys into the cache. Every kernel of its pieces is right for its text.
#[derive(Clone, PartialEq)]
pub(super) struct History {
    text: Option<Key>,
    front_end: Key,
    /// The key of each piece's [`FrontEnd`], with the kernels that it serves. The base serves all the others.
    pieces: Vec<(Key, BTreeSet<String>)>,
    /// The key of the device half that it belongs to.
    pub result: Key,
}
codec! { struct History { text, front_end, pieces, result } }

pub(super) struct Piece {
    key: Key,
    pub ptx: String,
    /// The kernels that a patch serves.
    pub kernels: BTreeSet<String>,
}

/// The last build, read back.
pub(super) struct Earlier {
    result: Key,
    fingerprints: Fingerprints,
    declarations: String,
    has_late_warnings: bool,
    pieces: Vec<Piece>,
}

/// What is known once the front end has run for the first time.
pub(super) enum Draft {
    Whole(FrontEnd),
    Checked(Box<Checked>, Option<Earlier>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Origin {
    /// The compiler got the whole text, so a release may use the result.
    Whole,
    /// The newest piece was compiled in this many parts.
    Slices(usize),
}

/// One architecture's PTX.
pub(super) struct Lowered {
    front_end_key: Key,
    /// Its PTX has moved into the pieces.
    pub front_end: FrontEnd,
    pub pieces: Vec<Piece>,
    /// The fingerprints, unless the text was compiled whole without them.
    pub fingerprints: Option<Fingerprints>,
    /// Whether the pieces hold a kernel that the source no longer has.
    pub has_leftovers: bool,
    pub origin: Origin,
    /// The key of an earlier device half whose signatures are still right for this architecture.
    pub same_signatures_as: Option<Key>,
}

impl Draft {
    pub fn front_end(&self) -> &FrontEnd {
        match self {
            Self::Whole(front_end) => front_end,
            Self::Checked(checked, _) => &checked.front_end,
        }
    }

    pub fn is_edit(&self) -> bool {
        matches!(self, Self::Checked(_, Some(_)))
    }
}

impl Earlier {
    /// The kernels that are new or differ, or why the edit cannot be narrowed to kernels.
    fn changed(&self, now: &Fingerprints) -> Result<BTreeSet<String>, String> {
        let (old, new) = (&self.fingerprints.context, &now.context);
        if let Some(what) = old.keys().chain(new.keys()).find(|what| old.get(*what) != new.get(*what)) {
            return Err(format!("the edit changes {what}"));
        }
        if self.has_late_warnings {
            return Err(front_end::LATE_WARNINGS.into());
        }
        let old = &self.fingerprints.kernels;
        let changed: Vec<_> = now
            .kernels
            .iter()
            .filter(|(symbol, kernel)| old.get(*symbol).is_none_or(|old| old.hash != kernel.hash))
            .collect();
        let weight: u64 = changed.iter().map(|(_, kernel)| kernel.weight).sum();
        if changed.len() * 2 > now.kernels.len()
            && weight * 3 > now.kernels.values().map(|kernel| kernel.weight * 2).sum()
        {
            return Err("most of them have changed".into());
        }
        Ok(changed.into_iter().map(|(symbol, _)| symbol.clone()).collect())
    }
}

impl Unit<'_> {
    /// Each module has its own history, since two may have different sources under one path.
    pub fn history_key(&self) -> Key {
        Key::of(&("history", self.job.front_end_inputs(self.targets[0]), self.job.name, self.job.format))
    }

    pub fn draft(&self) -> Result<Draft> {
        let (job, cache) = (self.job, &self.job.executor.cache);
        if job.takes_whole_results()
            && let Some(whole) = cache.get(self.whole_key())
        {
            job.executor.served(&self.step(Stage::FrontEnd(Kernels::All)));
            return Ok(Draft::Whole(whole));
        }
        let history = cache.get::<History>(self.history_key()).filter(|_| job.strategy.incremental);
        if history.is_none() && !self.might_split() {
            return self.compile_whole().map(Draft::Whole);
        }
        let (analysed, is_checked) = (OnceLock::new(), AtomicBool::new(false));
        let analysis = || analysed.get_or_init(|| self.analyse()).clone();
        let check =
            || analysis().and_then(|analysis| self.check(analysis)).inspect(|_| is_checked.store(true, Relaxed));
        let read_back = || {
            let earlier = self.earlier(history.as_ref()?, &analysis)?;
            if !is_checked.load(Relaxed) && !earlier.has_late_warnings {
                self.compile_ahead(analysis().as_ref().ok()?, &earlier.fingerprints);
            }
            Some(earlier)
        };
        match job.executor.jobs.join(job.expected_time(&self.text), check, read_back) {
            (Ok(checked), earlier) => {
                if history.is_some() && earlier.is_none() {
                    job.fall_back("all kernels are compiled, because the last build has left the cache");
                }
                Ok(Draft::Checked(Box::new(checked), earlier))
            }
            (Err(error), _) if error.kind() == ErrorKind::OutOfMemory => Err(error),
            // The tags may be at fault, as they are in C++11.
            (Err(error), _) => {
                let whole = self.compile_whole()?;
                job.fall_back(format_args!("it is compiled whole, because {}", error.summary()));
                Ok(Draft::Whole(whole))
            }
        }
    }

    /// The fingerprints are made only now, so that a source which is never edited does not pay for them.
    fn earlier(&self, history: &History, now: &dyn Fn() -> Result<Arc<Analysis>>) -> Option<Earlier> {
        let cache = &self.job.executor.cache;
        let analysis =
            kernels::analyse(&cache.get::<String>(history.text?)?, |file| self.job.header_folders.is_system(file));
        let front_end = cache.get::<FrontEnd>(history.front_end)?;
        let now = now().ok()?;
        let fingerprints =
            fingerprint::tracing(&front_end.intermediates.lowered, &analysis, &now.edited_since(&analysis));
        let has_late_warnings = front_end::has_late_warnings(&front_end.warnings);
        let piece = |(key, kernels): &(Key, BTreeSet<String>)| {
            Some(Piece { key: *key, ptx: cache.get::<FrontEnd>(*key)?.intermediates.ptx, kernels: kernels.clone() })
        };
        let pieces = history.pieces.iter().map(piece).collect::<Option<_>>()?;
        Some(Earlier {
            result: history.result,
            fingerprints,
            declarations: analysis.declarations,
            has_late_warnings,
            pieces,
        })
    }

    pub fn finish(&self, draft: Draft) -> Result<Lowered> {
        let (checked, earlier) = match draft {
            Draft::Whole(whole) => return Ok(self.of_whole(whole)),
            Draft::Checked(checked, earlier) => (*checked, earlier),
        };
        let (now, job) = (&checked.fingerprints, self.job);
        let same_signatures_as = earlier.as_ref().and_then(|earlier| {
            let is_same = earlier.declarations == checked.analysis.declarations
                && earlier.fingerprints.context == now.context
                && earlier.fingerprints.kernels.keys().eq(now.kernels.keys());
            is_same.then_some(earlier.result)
        });
        let done = |checked: Checked, pieces, parts, has_leftovers| {
            let Checked { key, front_end, fingerprints, .. } = checked;
            let fingerprints = Some(fingerprints);
            Ok(Lowered {
                front_end_key: key,
                front_end,
                pieces,
                fingerprints,
                has_leftovers,
                origin: Origin::Slices(parts),
                same_signatures_as,
            })
        };
        if let Some(earlier) = earlier {
            let removed = earlier.fingerprints.kernels.keys().filter(|old| !now.kernels.contains_key(*old));
            let removed = Vec::from_iter(removed.map(|symbol| format!(".entry {symbol}(")));
            match self.patch(&checked, earlier)? {
                Ok((pieces, parts)) => {
                    let is_left = |entry: &String| pieces.iter().any(|piece| search::contains(&piece.ptx, entry));
                    let has_leftovers = removed.iter().any(is_left);
                    return done(checked, pieces, parts, has_leftovers);
                }
                Err(reason) => job.fall_back(format_args!("all kernels are compiled, because {reason}")),
            }
        }
        let all = now.kernels.keys().cloned().collect();
        match self.parts_for(&checked, &all) {
            1 if job.strategy.split == Split::Auto && self.cores() > 1 => {
                job.fall_back("it is not split, because its kernels are too few or too quick beside its front end");
            }
            1 => {}
            parts => match self.compile_kernels(&checked, &all, parts) {
                Ok(sliced) => return done(checked, vec![self.piece(sliced.ptx, BTreeSet::new())], sliced.parts, false),
                Err(error) if error.kind() == ErrorKind::OutOfMemory => return Err(error),
                Err(error) => job.fall_back(format_args!("it is not split, because {}", error.summary())),
            },
        }
        Ok(Lowered { same_signatures_as, ..self.of_whole(self.compile_whole()?) })
    }

    fn of_whole(&self, mut front_end: FrontEnd) -> Lowered {
        let (key, ptx) = (self.whole_key(), std::mem::take(&mut front_end.intermediates.ptx));
        let pieces = vec![Piece { key, ptx, kernels: BTreeSet::new() }];
        Lowered {
            front_end_key: key,
            front_end,
            pieces,
            fingerprints: None,
            has_leftovers: false,
            origin: Origin::Whole,
            same_signatures_as: None,
        }
    }

    /// The earlier pieces with a patch for what has changed, and the number of parts that it was compiled in.
    fn patch(&self, checked: &Checked, earlier: Earlier) -> Result<Result<(Vec<Piece>, usize), String>> {
        let now = &checked.fingerprints;
        let changed = match earlier.changed(now) {
            Ok(changed) => changed,
            Err(reason) => return Ok(Err(reason)),
        };
        let mut pieces = earlier.pieces;
        let mut patches = pieces.split_off(1.min(pieces.len()));
        for patch in &mut patches {
            patch.kernels.retain(|symbol| now.kernels.contains_key(symbol) && !changed.contains(symbol));
        }
        pieces.extend(patches.into_iter().filter(|patch| !patch.kernels.is_empty()));
        if changed.is_empty() {
            self.job
                .executor
                .messages
                .explain(self.job.source, format_args!("no kernel has changed (for {})", self.name()));
            return Ok(Ok((pieces, 1)));
        }
        let is_indirect = |base: &Piece| {
            self.job.executor.cache.memoize(&("indirect", base.key), || Ok(ptx::has_function_pointers(&base.ptx)))
        };
        if pieces.first().map_or(Ok(true), is_indirect)? {
            return Ok(Err(merge::INDIRECT.into()));
        }
        match self.compile_kernels(checked, &changed, self.parts_for(checked, &changed)) {
            Ok(sliced) => {
                pieces.push(self.piece(sliced.ptx, changed));
                Ok(Ok((pieces, sliced.parts)))
            }
            Err(error) if error.kind() == ErrorKind::OutOfMemory => Err(error),
            Err(error) => Ok(Err(error.summary().to_owned())),
        }
    }

    /// Stores PTX for later builds to start from.
    fn piece(&self, ptx: String, kernels: BTreeSet<String>) -> Piece {
        let key = Key::of(&ptx);
        let intermediates = Intermediates { lowered: String::new(), stub: String::new(), ptx };
        let stored = FrontEnd { intermediates, module_id: String::new(), warnings: String::new(), milliseconds: 0 };
        if self.job.strategy.incremental {
            self.job.executor.cache.put(key, &stored);
        }
        Piece { key, ptx: stored.intermediates.ptx, kernels }
    }

    /// Whether a piece lets the address of a constant table out.
    pub fn shows_address(&self, lowered: &Lowered, piece: usize) -> bool {
        let Piece { key, ptx, .. } = &lowered.pieces[piece];
        let ask = || Ok(lowered.with_fingerprints(|all| addresses::any_escapes(ptx, &all.local_constants)));
        self.job.executor.cache.memoize(&("shows an address", key), ask).unwrap_or(true)
    }

    /// Makes one patch of all of them.
    pub fn join_patches(&self, lowered: &mut Lowered) -> Result<()> {
        if let Some(all) = lowered.fingerprints.as_ref().filter(|_| lowered.pieces.len() > 2) {
            let patches = lowered.pieces.split_off(1);
            let modules = Vec::from_iter(patches.iter().map(|patch| (patch.ptx.as_str(), &patch.kernels)));
            let ptx = merge::merge(&modules, &all.local_constants).map_err(super::declined)?;
            lowered.pieces.push(self.piece(ptx, patches.into_iter().flat_map(|patch| patch.kernels).collect()));
        }
        Ok(())
    }

    /// Makes one piece of all of them.
    pub fn join_pieces(&self, lowered: &mut Lowered) -> Result<()> {
        if lowered.pieces.len() > 1 || lowered.has_leftovers {
            lowered.pieces = vec![self.piece(lowered.whole_ptx()?, BTreeSet::new())];
            lowered.has_leftovers = false;
        }
        Ok(())
    }
}

impl Lowered {
    /// The index of the piece that serves a kernel.
    pub fn home_of(&self, symbol: &str) -> usize {
        self.pieces.iter().rposition(|piece| piece.kernels.contains(symbol)).unwrap_or(0)
    }

    /// One module with the current version of every kernel.
    pub fn whole_ptx(&self) -> Result<String> {
        let Some(all) = self.fingerprints.as_ref().filter(|_| self.pieces.len() > 1 || self.has_leftovers) else {
            return Ok(self.pieces[0].ptx.clone());
        };
        let rest = all.kernels.keys().filter(|symbol| self.home_of(symbol) == 0).cloned().collect();
        let sets = std::iter::once(&rest).chain(self.pieces[1..].iter().map(|patch| &patch.kernels));
        let modules = Vec::from_iter(self.pieces.iter().map(|piece| piece.ptx.as_str()).zip(sets));
        merge::merge(&modules, &all.local_constants).map_err(super::declined)
    }

    /// Whether each image would need its own copy of something that there must be only one of.
    pub fn has_state(&self, is_object: bool) -> bool {
        // Host code can write to constant memory even where it is `const`, which the launchers of a fatbin do not allow.
        self.with_fingerprints(|found| found.has_state || is_object && found.has_constant_memory)
            || self.fingerprints.is_none() && ptx::has_function_pointers(&self.pieces[0].ptx)
    }

    /// Makes the fingerprints for `ask` if the text was compiled whole without them.
    fn with_fingerprints(&self, ask: impl FnOnce(&Fingerprints) -> bool) -> bool {
        match &self.fingerprints {
            Some(known) => ask(known),
            None => ask(&fingerprint::of(&self.front_end.intermediates.lowered, &kernels::analyse("", |_| false))),
        }
    }

    pub fn history(&self, unit: &Unit, result: Key) -> History {
        let pieces = self.pieces.iter().map(|piece| (piece.key, piece.kernels.clone())).collect();
        History { text: unit.text.key(), front_end: self.front_end_key, pieces, result }
    }
}
