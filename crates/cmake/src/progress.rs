//! Tells the journal which sources a CMake build may compile, and remembers how long each took.

use super::reply::Description;
use super::sources::CompiledSource;
use cudagen_base::error::Result;
use cudagen_config::sources::Language;
use cudagen_exec::{Executor, Key, journal};

/// Runs `build` as a stage of the journal. Only the build tool knows which sources are stale, so all are announced.
pub(crate) fn recorded(
    executor: &Executor,
    description: &Description,
    build: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let sources = || description.targets.iter().flat_map(|target| &target.compiled);
    let key = |source: &CompiledSource| Key::of(&("the time of a CMake source", &source.path));
    let mut stage = executor.journal.stage(journal::CMAKE_BUILD, "");
    for source in sources() {
        let milliseconds = executor.state.get(key(source)).unwrap_or_else(|| guess(source));
        executor.journal.expect(&source.path.to_string_lossy(), milliseconds);
    }
    let outcome = build();
    stage.has_failed = outcome.is_err();
    for source in sources() {
        if let Some(milliseconds) = executor.journal.spent_on(&source.path.to_string_lossy()) {
            executor.state.put(key(source), &milliseconds);
        }
    }
    outcome
}

/// Only the proportions matter, because the pace of the first sources corrects the scale.
fn guess(source: &CompiledSource) -> u64 {
    let bytes = source.path.metadata().map_or(0, |file| file.len());
    match source.language() {
        Language::Cuda => 5000 + bytes / 5,
        Language::C | Language::Cxx => 500 + bytes / 50,
    }
}
