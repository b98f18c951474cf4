//! Brings one architecture's PTX up to date, by compiling only the kernels whose fingerprints have changed.

use super::fingerprint::{self, Fingerprints};
use super::front_end::{self, Checked, Unit};
use super::pieces::{Origin, Piece, Pieces};
use super::renumbering::{Renumbered, Renumbering};
use super::{merge, ptx, split};
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_base::search;
use cudagen_config::plan::Parts;
use cudagen_cpp::{demangle, kernels};
use cudagen_exec::{Digest, Key};
use cudagen_nvcc::attempt::{Attempt, Stop, declined, unless_declined};
use cudagen_nvcc::tools::cicc::FrontEnd;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// An architecture's last build. Every kernel of its pieces is right for its text.
#[derive(Clone, PartialEq)]
pub(super) struct History {
    text: Key,
    lowered: Digest,
    has_late_warnings: bool,
    pieces: Vec<StoredPiece>,
    /// The key of the device half that it belongs to.
    result: Key,
}
codec! { struct History { text, lowered, has_late_warnings, pieces, result } }

#[derive(Clone, PartialEq)]
struct StoredPiece {
    ptx: Digest,
    kernels: BTreeSet<String>,
}
codec! { struct StoredPiece { ptx, kernels } }

/// The last build, read back.
pub(super) struct Earlier {
    result: Key,
    fingerprints: Fingerprints,
    declarations: String,
    has_late_warnings: bool,
    pieces: Vec<Piece>,
    /// Where the edit has moved its lines, if the code records those.
    renumbering: Option<Renumbering>,
}

/// What is known once the front end has run for the first time.
pub(super) enum Draft {
    Whole(FrontEnd),
    Checked { checked: Box<Checked>, earlier: Option<Box<Earlier>> },
}

/// PTX that was made of slices.
struct Sliced {
    pieces: Vec<Piece>,
    /// The number of parts that the newest piece was compiled in.
    parts: usize,
    has_leftovers: bool,
}

impl History {
    /// Stores what later builds need to start from these pieces.
    pub fn record(unit: &Unit, pieces: &Pieces, result: Key) -> Self {
        let blobs = &unit.job.executor.actions;
        let store =
            |piece: &Piece| StoredPiece { ptx: blobs.put_blob(piece.ptx.as_bytes()), kernels: piece.kernels.clone() };
        Self {
            text: unit.text.key,
            lowered: blobs.put_blob(pieces.front_end.intermediates.lowered.as_bytes()),
            has_late_warnings: front_end::has_late_warnings(&pieces.front_end.warnings),
            pieces: pieces.all.iter().map(store).collect(),
            result,
        }
    }

    /// Each module has its own, since two may have different sources under one path.
    fn key(unit: &Unit) -> Key {
        let job = unit.job;
        Key::of(&(job.front_end_inputs(unit.targets[0]), job.request.name, job.request.format))
    }

    fn last(unit: &Unit) -> Option<Self> {
        unit.job.strategy.incremental.then(|| unit.job.executor.state.get(Self::key(unit)))?
    }

    /// Makes this the build that later edits are compared with.
    pub fn make_last(&self, unit: &Unit) {
        if unit.job.strategy.incremental && Self::last(unit).as_ref() != Some(self) {
            unit.job.executor.state.put(Self::key(unit), self);
        }
    }

    /// The fingerprints are made only now, so that a source which is never edited does not pay for them.
    fn read_back(&self, unit: &Unit) -> Option<Earlier> {
        let executor = unit.job.executor;
        let text_of = |digest: Digest| String::from_utf8(executor.actions.blob(digest)?).ok();
        let text = executor.cache.get::<String>(self.text)?;
        let analysis = kernels::analyse(&text, |file| unit.job.is_system(file));
        let renumbering = match unit.job.debug_info.records_places() {
            true => Some(Renumbering::between(&text, unit.text.content().ok()?, unit.job.root())?),
            false => None,
        };
        let lowered = text_of(self.lowered)?;
        let now = unit.analysis().ok()?;
        let piece = |stored: &StoredPiece| Some(Piece { ptx: text_of(stored.ptx)?, kernels: stored.kernels.clone() });
        Some(Earlier {
            result: self.result,
            renumbering,
            fingerprints: fingerprint::with_edited(
                &lowered,
                &analysis,
                unit.job.is_relocatable(),
                &now.edited_since(&analysis),
            ),
            declarations: analysis.declarations,
            has_late_warnings: self.has_late_warnings,
            pieces: self.pieces.iter().map(piece).collect::<Option<_>>()?,
        })
    }
}

impl Earlier {
    /// The kernels that are new or differ. It declines where the edit cannot be narrowed to kernels.
    fn changed(&self, now: &Fingerprints) -> Attempt<BTreeSet<String>> {
        let old = &self.fingerprints;
        let mut context = old.context.keys().chain(now.context.keys());
        if let Some(what) = context.find(|what| old.context.get(*what) != now.context.get(*what)) {
            return Err(declined(format!("the edit changes {what}")));
        }
        if self.has_late_warnings {
            return Err(declined(front_end::LATE_WARNINGS));
        }
        if now.linkage.is_relocatable {
            let linked = Vec::from_iter(self.pieces.iter().flat_map(|piece| ptx::linked_functions(&piece.ptx)));
            front_end::refuse_entangled(&linked, now)?;
            let differs = |symbol: &&&str| old.inline_functions.get(**symbol) != now.inline_functions.get(**symbol);
            if let Some(symbol) = linked.iter().find(differs) {
                return Err(declined(format!(
                    "the edit changes `{}`, which other sources can call",
                    demangle::name(symbol)
                )));
            }
        }
        let is_changed =
            |symbol: &&String| old.kernels.get(*symbol).is_none_or(|old| old.hash != now.kernels[*symbol].hash);
        Ok(now.kernels.keys().filter(is_changed).cloned().into_set())
    }

    /// Gives the other kernels their new lines. Those for which that cannot be done are added to the `changed` ones.
    fn renumber(&mut self, now: &Fingerprints, changed: &mut BTreeSet<String>) -> Attempt<()> {
        let Some(renumbering) = &self.renumbering else { return Ok(()) };
        let mut elsewhere = changed.clone();
        for piece in self.pieces.iter_mut().rev() {
            let is_served = |symbol: &str| now.kernels.contains_key(symbol) && !elsewhere.contains(symbol);
            let is_base = piece.kernels.is_empty();
            let is_here = |symbol: &str| is_served(symbol) && (is_base || piece.kernels.contains(symbol));
            let Renumbered { ptx, outdated } = renumbering.apply(&piece.ptx, &now.linkage, &is_here)?;
            piece.ptx = ptx;
            changed.extend(outdated);
            elsewhere.extend(piece.kernels.iter().cloned());
        }
        Ok(())
    }

    fn has_same_signatures(&self, now: &Checked) -> bool {
        self.declarations == now.analysis.declarations
            && self.fingerprints.context == now.fingerprints.context
            && self.fingerprints.kernels.keys().eq(now.fingerprints.kernels.keys())
    }

    /// Compiles the kernels that the edit seems to reach, while the front end is still working out which it does.
    ///
    /// The result only goes into the cache, under the key of its text, so a wrong guess is never used.
    fn compile_ahead(&self, unit: &Unit) {
        let all = &self.fingerprints;
        let reached = &all.reaching_edited;
        if !split::is_one_small_part(unit, all, reached) {
            return;
        }
        let is_tagged = all.kernels.values().all(|kernel| kernel.tag.is_some());
        if reached.len() == all.kernels.len() {
            let _ = unit.compile_whole();
        } else if is_tagged && !self.has_late_warnings && reached.len() <= all.kernels.len() / 2 {
            let _ = unit.compile_slices(all, std::slice::from_ref(reached));
        }
    }

    /// The earlier pieces with a patch for what has changed.
    fn patched(mut self, unit: &Unit, checked: &Checked) -> Attempt<Sliced> {
        let job = unit.job;
        let now = &checked.fingerprints;
        let mut changed = self.changed(now)?;
        self.renumber(now, &mut changed)?;
        if changed.len() * 2 > now.kernels.len() && now.weight_of(&changed) * 3 > now.weight_of(now.kernels.keys()) * 2
        {
            return Err(declined("most of them have changed"));
        }
        let mut pieces = self.pieces;
        let mut patches = pieces.split_off(1.min(pieces.len()));
        for patch in &mut patches {
            patch.kernels.retain(|symbol| now.kernels.contains_key(symbol) && !changed.contains(symbol));
        }
        pieces.extend(patches.into_iter().filter(|patch| !patch.kernels.is_empty()));
        let mut parts = 1;
        if changed.is_empty() {
            job.executor.messages.explain(job.source(), format_args!("no kernel has changed (for {})", unit.name()));
        } else if pieces.first().is_none_or(|base| base.has_function_pointers(&job.executor.cache)) {
            return Err(declined(merge::INDIRECT));
        } else {
            parts = split::parts_for(unit, now, &changed);
            pieces
                .push(Piece { ptx: unit.compile_slices(now, &split::divide(now, &changed, parts))?, kernels: changed });
        }
        let is_left =
            |symbol: &String| pieces.iter().any(|piece| search::contains(&piece.ptx, &format!(".entry {symbol}(")));
        let has_leftovers = self.fingerprints.kernels.keys().filter(|old| !now.kernels.contains_key(*old)).any(is_left);
        Ok(Sliced { pieces, parts, has_leftovers })
    }
}

impl Draft {
    pub fn of(unit: &Unit) -> Attempt<Self> {
        let job = unit.job;
        let history = History::last(unit).filter(|_| !job.batch.was_fetched());
        let is_edited = history.as_ref().is_some_and(|history| history.text != unit.text.key);
        if job.takes_whole_results()
            && !is_edited
            && let Some(whole) = unit.cached_whole()?
        {
            return Ok(Self::Whole(whole));
        }
        if history.is_none() && !split::is_worth_a_look(unit)? {
            return unit.compile_whole().map(Self::Whole);
        }
        if is_edited && split::is_mostly_parsing(unit) {
            job.fall_back("all kernels are compiled, because that takes little longer than finding those that changed");
            return unit.compile_whole().map(Self::Whole);
        }
        let is_checked = AtomicBool::new(false);
        let check = || unit.check().inspect(|_| is_checked.store(true, Relaxed));
        let read_back = || {
            let earlier = history.as_ref()?.read_back(unit)?;
            if !is_checked.load(Relaxed) {
                earlier.compile_ahead(unit);
            }
            Some(Box::new(earlier))
        };
        match job.executor.jobs.join(unit.text.expected_time(), check, read_back) {
            (Ok(checked), earlier) => {
                if history.is_some() && earlier.is_none() {
                    job.fall_back("all kernels are compiled, because the last build has left the cache");
                }
                Ok(Self::Checked { checked: Box::new(checked), earlier })
            }
            // The tags may be at fault, as they are in C++11.
            (Err(Stop::Declined(reason) | Stop::Rejected(reason)), _) => {
                let whole = unit.compile_whole()?;
                job.fall_back(format_args!("it is compiled whole, because {reason}"));
                Ok(Self::Whole(whole))
            }
            (Err(failed @ Stop::Failed(_)), _) => Err(failed),
        }
    }

    pub fn front_end(&self) -> &FrontEnd {
        match self {
            Self::Whole(front_end) => front_end,
            Self::Checked { checked, .. } => &checked.front_end,
        }
    }

    pub fn is_edit(&self) -> bool {
        matches!(self, Self::Checked { earlier: Some(_), .. })
    }

    /// Patches the last build if that can be done, and otherwise compiles all kernels, in parts if that pays.
    pub fn finish(self, unit: &Unit) -> Attempt<Pieces> {
        let (checked, earlier) = match self {
            Self::Whole(whole) => return Ok(Pieces::of_whole(whole, None)),
            Self::Checked { checked, earlier } => (*checked, earlier),
        };
        let job = unit.job;
        let same_signatures_as =
            earlier.as_ref().filter(|last| last.has_same_signatures(&checked)).map(|last| last.result);
        let mut sliced = None;
        if let Some(earlier) = earlier {
            let explain = |reason| job.fall_back(format_args!("all kernels are compiled, because {reason}"));
            sliced = unless_declined(earlier.patched(unit, &checked), explain)?;
        }
        if sliced.is_none() {
            sliced = in_parts(unit, &checked.fingerprints)?;
        }
        Ok(match sliced {
            None => Pieces::of_whole(unit.compile_whole()?, same_signatures_as),
            Some(Sliced { pieces, parts, has_leftovers }) => Pieces {
                front_end: checked.front_end,
                all: pieces,
                fingerprints: Some(checked.fingerprints),
                has_leftovers,
                origin: Origin::Slices(parts),
                same_signatures_as,
            },
        })
    }
}

/// Compiles all kernels in parts. Returns `None` where they are better compiled whole.
fn in_parts(unit: &Unit, all: &Fingerprints) -> Attempt<Option<Sliced>> {
    let job = unit.job;
    let kernels = all.kernels.keys().cloned().into_set();
    let parts = split::earlier_parts(unit)?.unwrap_or_else(|| split::parts_for(unit, all, &kernels));
    if parts == 1 {
        if job.strategy.parts == Parts::Auto && split::cores(unit) > 1 {
            job.fall_back("it is not split, because its kernels are too few or too quick beside its front end");
        }
        return Ok(None);
    }
    let explain = |reason| job.fall_back(format_args!("it is not split, because {reason}"));
    let Some(ptx) = unless_declined(unit.compile_slices(all, &split::divide(all, &kernels, parts)), explain)? else {
        return Ok(None);
    };
    job.executor.state.put_division(unit.whole_action()?.digest(), parts);
    Ok(Some(Sliced { pieces: vec![Piece::base(ptx)], parts, has_leftovers: false }))
}
