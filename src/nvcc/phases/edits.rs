//! Compiles only the kernels that an edit can reach, into small images that patch the last whole one.
//!
//! Linking the pieces would change their machine code, so each stays an image of its own, and
//! each kernel is served by an image that was built from its current fingerprint.

use super::preprocess::Unit;
use super::slice::{Contents, LISTS_DIFFER, Slice};
use super::{Job, Whole, in_real_lines};
use crate::base::codec::codec;
use crate::cpp::reach::{self, Analysis, Fingerprints};
use crate::exec::Key;
use crate::interface::Images;
use crate::nvcc::compile::Compiled;
use crate::nvcc::usage;
use std::collections::{BTreeMap, BTreeSet};

/// More images than this cost more to carry than a whole build does.
const MOST_PATCHES: usize = 64;

/// A source's last whole build, and the patches that have been made over it.
struct History {
    /// The key of the [`Whole`].
    base: Key,
    fingerprints: Fingerprints,
    patches: Vec<Patch>,
}
codec! { struct History { base, fingerprints, patches } }

struct Patch {
    /// The key of the [`Slice`].
    slice: Key,
    /// The names of the kernels that it serves, with their fingerprints.
    kernels: BTreeMap<String, String>,
    /// The key of the whole text that it was cut from, which its warnings' line numbers refer to.
    text: Key,
}
codec! { struct Patch { slice, kernels, text } }

impl Job<'_> {
    /// Each package has its own history, since two may have different sources under one path.
    fn history_key(&self) -> Key {
        Key::of(&(self.phase_inputs(), self.nvcc.executor.env.unwatched("CARGO_PKG_NAME")))
    }

    /// One analysis for each unit, and their fingerprints joined.
    fn analyse(&self, units: &[Unit]) -> Option<(Vec<Analysis>, Fingerprints)> {
        let analyse = |unit: &Unit| reach::analyse(&unit.text, |file| self.nvcc.is_system(file));
        let analyses: Vec<_> =
            self.nvcc.executor.jobs.map(units, |_| u64::MAX, analyse).into_iter().collect::<Option<_>>()?;
        let mut joined = Fingerprints::default();
        for Analysis { fingerprints, .. } in &analyses {
            joined.context += &fingerprints.context;
            for (name, fingerprint) in &fingerprints.kernels {
                *joined.kernels.entry(name.clone()).or_default() += fingerprint;
            }
        }
        Some((analyses, joined))
    }

    /// Makes a whole build the one that later edits are compared with.
    pub(super) fn make_base(&self, key: Key, whole: &Whole, units: &[Unit]) {
        let cache = &self.nvcc.executor.cache;
        if cache.get::<History>(self.history_key()).is_some_and(|history| history.base == key) {
            return;
        }
        // Empty fingerprints match nothing, so the next edit then compiles the whole file.
        let analyse = || Ok(whole.contents.as_ref().and_then(|_| self.analyse(units)).unwrap_or_default().1);
        let fingerprints = cache.memoize(&key, analyse).unwrap_or_default();
        cache.put(self.history_key(), &History { base: key, fingerprints, patches: Vec::new() });
    }

    /// `key` is that of the whole source as it is now. Returns `None` if all of it has to be compiled.
    pub(super) fn compile_edits(&self, units: &[Unit], key: Key) -> Option<Compiled<Vec<u8>>> {
        let history = self.nvcc.executor.cache.get(self.history_key())?;
        match self.patch(history, units, key) {
            Ok(compiled) => Some(compiled),
            Err(reason) => {
                self.nvcc
                    .messages()
                    .explain(&self.source.path, format_args!("all kernels are compiled, because {reason}"));
                None
            }
        }
    }

    fn patch(&self, mut history: History, units: &[Unit], key: Key) -> Result<Compiled<Vec<u8>>, &'static str> {
        let cache = &self.nvcc.executor.cache;
        let mut base: Whole = cache.get(history.base).ok_or("the last whole build has left the cache")?;
        let contents = base.contents.take().ok_or("they share device state")?;
        let (analyses, now) = self.analyse(units).ok_or("a kernel holds a pragma or a launch")?;
        let mut edited = edited_kernels(&history.fingerprints, &now, &contents)?;

        let mut slices: Vec<Slice> = Vec::new();
        for mut patch in std::mem::take(&mut history.patches) {
            patch.kernels.retain(|name, fingerprint| edited.get(name) == Some(fingerprint));
            if patch.kernels.is_empty() {
                continue;
            }
            let Some(slice) = cache.get(patch.slice) else { continue };
            edited.retain(|name, _| !patch.kernels.contains_key(name));
            slices.push(slice);
            history.patches.push(patch);
        }
        // The empty name stands for the functions that no kernel reaches, which are only checked for errors.
        let kept: BTreeSet<_> = edited.keys().map(String::as_str).filter(|name| !name.is_empty()).collect();
        let count = contents.kernels.values().filter(|name| kept.contains(name.as_str())).count();
        if count * 2 > contents.kernels.len() || history.patches.len() >= MOST_PATCHES {
            return Err("most of them have changed");
        }
        // A name that nvcc does not list may be a misreading of another kept kernel, which no slice would show.
        let listed: BTreeSet<_> = contents.kernels.values().map(String::as_str).collect();
        if count > 0 && !kept.is_subset(&listed) {
            return Err(LISTS_DIFFER);
        }
        if !edited.is_empty() {
            let slice = self.compile_slice(units, &analyses, &kept, &contents)?;
            let patch = Patch { slice: Key::of(&(key, &kept)), kernels: edited.clone(), text: key };
            cache.put(patch.slice, &slice);
            slices.push(slice);
            history.patches.push(patch);
        }
        cache.put(self.history_key(), &history);

        let mut compiled = Compiled {
            images: Images::new(base.image.0),
            interface: base.interface,
            usage: usage::parse(&base.warnings.join("\n"), false),
            inputs: Vec::new(),
            warnings: String::new(),
        };
        for (patch, slice) in history.patches.iter().zip(slices) {
            if patch.text == key {
                compiled.warnings += &in_real_lines(&slice.warnings, units);
            }
            let served = contents.kernels.iter().filter(|(_, name)| patch.kernels.contains_key(*name));
            apply(&mut compiled, slice, served.map(|(symbol, _)| symbol.clone()).collect());
        }
        Ok(compiled)
    }
}

/// The kernels whose fingerprints differ from the base's, or why the edit cannot be narrowed to kernels.
fn edited_kernels(
    base: &Fingerprints,
    now: &Fingerprints,
    contents: &Contents,
) -> Result<BTreeMap<String, String>, &'static str> {
    if now.context != base.context {
        return Err("the edit is not inside the body of a kernel or of a plain device function");
    }
    if !contents.kernels.values().all(|name| now.kernels.contains_key(name)) {
        return Err("some of them come from a library's header");
    }
    let mut edited = now.kernels.clone();
    edited.retain(|name, fingerprint| base.kernels.get(name) != Some(fingerprint));
    Ok(edited)
}

/// Has a slice serve these symbols, with its own figures for their registers and spills.
fn apply(compiled: &mut Compiled<Vec<u8>>, slice: Slice, symbols: Vec<String>) {
    if symbols.is_empty() {
        return;
    }
    compiled.usage.retain(|old| !symbols.contains(&old.symbol));
    let measured = usage::parse(&slice.warnings.join("\n"), false);
    compiled.usage.extend(measured.into_iter().filter(|new| symbols.contains(&new.symbol)));
    compiled.images.add(slice.image.0, symbols);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprints(context: &str, kernels: &[(&str, &str)]) -> Fingerprints {
        let kernels = kernels.iter().map(|(name, hash)| (name.to_string(), hash.to_string())).collect();
        Fingerprints { context: context.into(), kernels }
    }

    #[test]
    fn an_edit_is_narrowed_to_kernels_only_where_all_of_them_are_accounted_for() {
        let (base, mut contents) = (fingerprints("c", &[("a", "1"), ("b", "2")]), Contents::default());
        contents.kernels.extend([("_Z1av".into(), "a".into()), ("_Z1bv".into(), "b".into())]);
        let edited = |now, contents: &Contents| {
            edited_kernels(&base, &now, contents).map(|edited| Vec::from_iter(edited.into_keys()))
        };
        assert_eq!(edited(fingerprints("c", &[("a", "1"), ("b", "3")]), &contents).unwrap(), ["b"]);
        assert!(edited(fingerprints("other", &[("a", "1"), ("b", "2")]), &contents).is_err());
        contents.kernels.insert("_Z4sortv".into(), "sort".into());
        assert!(edited(base.clone(), &contents).unwrap_err().contains("library"));
    }
}
