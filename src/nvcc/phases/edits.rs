//! Compiles only the kernels that an edit can reach, into small images over the last whole one.
//!
//! Linking the pieces would change their machine code, so each stays an image of its own, and
//! each kernel is served by an image that was built from its current fingerprint.

use super::image::Front;
use super::preprocess::Unit;
use super::{Job, Whole, in_real_lines};
use crate::base::codec::{Codec, codec};
use crate::codegen;
use crate::cpp::canonical;
use crate::cpp::reach::{self, Analysis, Fingerprints};
use crate::exec::store::Key;
use crate::nvcc::compile::Product;
use crate::nvcc::usage;
use std::collections::{BTreeMap, BTreeSet};

/// More images than this cost more to carry than a whole build does.
const MOST_PATCHES: usize = 64;

/// What an image holds, for one whose kernels could live in different images.
pub(super) struct Contents {
    /// Each kernel's symbol, with its name in the source.
    kernels: BTreeMap<String, String>,
    constants: BTreeSet<String>,
}
codec! { struct Contents { kernels, constants } }

struct History {
    base: Key,
    fingerprints: Fingerprints,
    patches: Vec<Patch>,
}
codec! { struct History { base, fingerprints, patches } }

struct Patch {
    key: Key,
    kernels: BTreeMap<String, String>,
    /// The whole text that it was cut from, which its warnings' line numbers refer to.
    of: Key,
}
codec! { struct Patch { key, kernels, of } }

impl Contents {
    /// Each image would have its own copy of a variable, and cannot call through another's function pointers.
    pub fn of(fronts: &[Front]) -> Option<Self> {
        let mut contents = Self { kernels: BTreeMap::new(), constants: BTreeSet::new() };
        for front in fronts {
            let survey = codegen::survey(&front.ptx, &front.lowered)
                .filter(|_| !front.ptx.contains(".callprototype") && !front.ptx.contains(".calltargets"))?;
            contents.kernels.extend(survey.kernels);
            contents.constants.extend(survey.constants);
        }
        Some(contents)
    }
}

impl Job<'_> {
    fn history_key(&self) -> Key {
        let package = self.nvcc.session.env.unwatched("CARGO_PKG_NAME").unwrap_or_default();
        self.key("history").with_all(&self.plan.gencode).with(package)
    }

    fn history(&self) -> Option<History> {
        self.nvcc.session.store.get_value(self.history_key())
    }

    /// One analysis for each unit, and their fingerprints together.
    fn analyse(&self, units: &[Unit]) -> Option<(Vec<Analysis>, Fingerprints)> {
        let analyse = |unit: &Unit| reach::analyse(&unit.text, |file| codegen::is_system(self.nvcc, file));
        let analyses: Vec<_> =
            self.nvcc.session.jobs.map(units, |_| u64::MAX, analyse).into_iter().collect::<Option<_>>()?;
        let mut all = Fingerprints::default();
        for Analysis { fingerprints, .. } in &analyses {
            all.context += &fingerprints.context;
            fingerprints
                .kernels
                .iter()
                .for_each(|(name, print)| *all.kernels.entry(name.clone()).or_default() += print);
        }
        Some((analyses, all))
    }

    /// Makes a whole build the one that later edits are compared with.
    pub(super) fn start_from(&self, whole: &Whole, units: &[Unit]) {
        let store = &self.nvcc.session.store;
        if self.history().is_some_and(|history| history.base == whole.key) {
            return;
        }
        let key = whole.key.with("fingerprints");
        let analysed = || self.analyse(units).map(|(_, found)| found).inspect(|found| store.put_value(key, found));
        // With none, no later text has the same context.
        let fingerprints =
            whole.contents.as_ref().and_then(|_| store.get_value(key).or_else(analysed)).unwrap_or_default();
        store.put_value(self.history_key(), &History { base: whole.key, fingerprints, patches: Vec::new() });
    }

    /// `None` where the whole file has to be compiled.
    pub(super) fn patch(&self, units: &[Unit], key: Key) -> Option<Product> {
        let outcome = self.patch_over(self.history()?, units, key);
        outcome
            .inspect_err(|why| {
                self.nvcc.explain(&self.source.path, &format!("all kernels are compiled, because {why}"))
            })
            .ok()
    }

    fn patch_over(&self, mut history: History, units: &[Unit], key: Key) -> Result<Product, &'static str> {
        let store = &self.nvcc.session.store;
        let base = self.stored(history.base).ok_or("the last whole build has left the cache")?;
        let contents = base.contents.ok_or("they share device state")?;
        let (analyses, now) = self.analyse(units).ok_or("a kernel holds a pragma or a launch")?;
        if now.context != history.fingerprints.context {
            return Err("the edit is not inside the body of a kernel or of a plain device function");
        }
        if !contents.kernels.values().all(|name| now.kernels.contains_key(name)) {
            return Err("some of them come from a library's header");
        }

        let is_edited = |(name, print): &(&String, &String)| history.fingerprints.kernels.get(*name) != Some(print);
        let mut edited: BTreeMap<_, _> =
            now.kernels.iter().filter(is_edited).map(|(name, print)| (name.clone(), print.clone())).collect();
        let mut images = Vec::new();
        history.patches.retain_mut(|patch| {
            patch.kernels.retain(|name, print| edited.get(name) == Some(print));
            let stored = store.get::<2>(patch.key).filter(|_| !patch.kernels.is_empty());
            stored
                .map(|parts| (images.push(parts), edited.retain(|name, _| !patch.kernels.contains_key(name))))
                .is_some()
        });
        let kept: BTreeSet<_> = edited.keys().map(String::as_str).filter(|name| !name.is_empty()).collect();
        let share = contents.kernels.values().filter(|name| kept.contains(name.as_str())).count();
        if share * 2 > contents.kernels.len() || history.patches.len() >= MOST_PATCHES {
            return Err("most of them have changed");
        }
        if !edited.is_empty() {
            let parts =
                self.compile_slice(units, &analyses, &kept, &contents).ok_or("the edited ones do not compile alone")?;
            let patch = Patch { key: key.with_all(edited.keys()), kernels: edited.clone(), of: key };
            store.put(patch.key, &parts);
            history.patches.push(patch);
            images.push(parts);
        }
        store.put_value(self.history_key(), &history);

        let usage = usage::parse(&base.warnings.join("\n"), false);
        let mut product = Product { output: base.image, interface: base.interface, usage, ..Product::default() };
        for (patch, [image, warnings]) in history.patches.iter().zip(images) {
            let warnings = Vec::<String>::from_bytes(&warnings).unwrap_or_default();
            if patch.of == key {
                product.warnings += &in_real_lines(&warnings, units);
            }
            let served = contents.kernels.iter().filter(|(_, name)| patch.kernels.contains_key(*name));
            let symbols: Vec<_> = served.map(|(symbol, _)| symbol.clone()).collect();
            product.usage.retain(|old| !symbols.contains(&old.symbol));
            let measured = usage::parse(&warnings.join("\n"), false).into_iter();
            product.usage.extend(measured.filter(|new| symbols.contains(&new.symbol)));
            product.patches.extend((!symbols.is_empty()).then_some((image, symbols)));
        }
        Ok(product)
    }

    /// An image of just these kernels, and its warnings. With none, this only checks the text for errors.
    fn compile_slice(
        &self,
        units: &[Unit],
        analyses: &[Analysis],
        kept: &BTreeSet<&str>,
        base: &Contents,
    ) -> Option<[Vec<u8>; 2]> {
        let slices: Vec<_> =
            units.iter().zip(analyses).map(|(unit, analysis)| analysis.slice(&unit.text, kept)).collect();
        let texts: Vec<_> = units.iter().zip(&slices).map(|(unit, slice)| (unit.arch, slice.as_str())).collect();
        let (wanted, emptied): (BTreeMap<_, _>, BTreeMap<_, _>) =
            base.kernels.iter().partition(|(_, name)| kept.contains(name.as_str()));
        let what = if kept.is_empty() {
            "no kernel".to_owned()
        } else {
            format!("only {}", crate::base::text::join(kept, ", "))
        };
        let (image, fronts) = self
            .image(&texts, &what, &|ptx| without_kernels(ptx, |symbol| emptied.contains_key(&symbol.to_owned())))
            .ok()?;

        // The edit may have brought in state, a kernel or a variable that the bindings do not know.
        let contents = Contents::of(&fronts)?;
        if !contents.kernels.keys().eq(wanted.into_keys()) || !contents.constants.is_subset(&base.constants) {
            return None;
        }
        let warnings = fronts.iter().zip(units.iter().zip(analyses)).map(|(front, (unit, analysis))| {
            // What only the emptied kernels used looks unused.
            let is_real = |warning: &&str| {
                !["#177-D", "#550-D"].iter().any(|number| warning.contains(number))
                    || canonical::line_meant(warning, &unit.text)
                        .is_some_and(|line| analysis.is_in_a_body(&unit.text, line.trim()))
            };
            front.warnings.split("\n\n").filter(is_real).collect::<Vec<_>>().join("\n\n")
        });
        Some([image, warnings.collect::<Vec<_>>().to_bytes()])
    }
}

/// Cuts out emptied kernels, whose PTX ends at the first closing brace.
fn without_kernels(ptx: &str, is_emptied: impl Fn(&str) -> bool) -> Option<String> {
    let (mut result, mut rest) = (String::new(), ptx);
    while let Some(at) = rest.find(".entry ") {
        let line = rest[..at].rfind('\n').map_or(0, |end| end + 1);
        let symbol = rest[at + 7..].split(['(', '\n']).next()?.trim();
        if is_emptied(symbol) {
            result += &rest[..line];
            rest = &rest[at + rest[at..].find("\n}\n")? + 3..];
        } else {
            result += &rest[..at + 7];
            rest = &rest[at + 7..];
        }
    }
    Some(result + rest)
}
