//! Spares an edit to device code the translation of the host's, which leaves out the bodies of device functions.
//!
//! cudafe++ would also check those bodies. So only the ones that the device's front end has checked may differ.

use super::front_end::Unit;
use super::job::Job;
use super::preprocess::Text;
use cudagen_base::codec::codec;
use cudagen_base::collections::Collect;
use cudagen_cpp::marker::Marker;
use cudagen_cpp::{canonical, kernels};
use cudagen_exec::Key;
use cudagen_nvcc::stage::Stage;
use cudagen_nvcc::tools::script::Command;

/// The milliseconds of a translation from which it is worth reading the host's text in every build.
const SLOW_TRANSLATION: u64 = 3000;

/// The host's text without those bodies.
pub(super) struct Outline {
    /// It stays the same where lines only move. There is none for a text that can tell.
    of_words: Option<Key>,
    of_lines: Key,
}

/// What became of a text with some outline.
pub(super) struct Translation {
    /// The key of the translated code.
    pub code: Key,
    pub of_translator: String,
    /// What the device's front end said. If it says something else now, so might cudafe++.
    pub of_device: String,
}
codec! { struct Translation { code, of_translator, of_device } }

impl Outline {
    pub fn pays(job: &Job) -> bool {
        let cost = || job.executor.last_cost(&Stage::Translate.of(job.source()));
        job.strategy.incremental && cost().is_some_and(|cost| cost.milliseconds >= SLOW_TRANSLATION)
    }

    pub fn of(job: &Job, translate: &Command, host: &Text, device: &Unit) -> Option<Self> {
        let text = host.content().ok()?;
        let analysis = kernels::analyse(text, |file| job.is_system(file));
        let of_device = device.text.content().ok()?;
        let checked =
            device.analysis().ok()?.device_ranges.iter().map(|body| words(&of_device[body.clone()])).into_set();

        let mut unchecked = Vec::new();
        let mut lines = blake3::Hasher::new();
        let mut copied = 0;
        for range in &analysis.device_ranges {
            let body = &text[range.clone()];
            let hash = words(body);
            if !checked.contains(&hash) {
                unchecked.push(hash);
                continue;
            }
            lines.update(&text.as_bytes()[copied..range.start]);
            for line in body.split('\n') {
                lines.update(if Marker::parse(line).is_some() { line.as_bytes() } else { b"" }).update(b"\n");
            }
            copied = range.end;
        }
        lines.update(&text.as_bytes()[copied..]);
        let setup = Key::of(&(&job.request.compilers.nvcc.identity, translate, &job.module_id));
        let can_tell = host.summary.shows_paths || canonical::asks_for_its_line(text);
        Some(Self {
            of_words: (!can_tell).then(|| Key::of(&(setup, &analysis.declarations, unchecked))),
            of_lines: Key::of(&(setup, lines.finalize().as_bytes())),
        })
    }

    pub fn earlier(&self, job: &Job) -> Option<Translation> {
        let state = &job.executor.state;
        state.get(self.of_lines).or_else(|| state.get(self.of_words?))
    }

    /// A warning names its line, so a translation that led to one serves only the same lines.
    pub fn remember(&self, job: &Job, translation: &Translation, compiler_has_warned: bool) {
        job.executor.state.put(self.of_lines, translation);
        if let Some(key) = self.of_words.filter(|_| !compiler_has_warned && translation.of_translator.is_empty()) {
            job.executor.state.put(key, translation);
        }
    }
}

/// A hash of code that is the same in the host's text and in an architecture's, which has other markers and no blank lines.
fn words(code: &str) -> [u8; 32] {
    let lines = code.split('\n').filter(|line| Marker::parse(line).is_none());
    blake3::hash(Vec::from_iter(lines.flat_map(str::split_ascii_whitespace)).join(" ").as_bytes()).into()
}
