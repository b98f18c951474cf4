//! Keeps what CMake found out about the compilers, for a project that has to be configured each time.
//!
//! With these files and cache entries in a build tree, CMake skips its detection, as it does in any second run.

use super::notes::Notes;
use super::reading::is_of_detection;
use super::relocation::Place;
use super::snapshot::Snapshot;
use crate::cache_file::{self, CacheFile};
use crate::trace;
use cudagen_base::files;
use std::collections::BTreeSet;

/// Returns `None` if no compiler was detected before the first doubt, or if the project has changed the results.
pub(super) fn snapshot(notes: &Notes, trace: &str, cache: &CacheFile, place: &Place) -> Option<Snapshot> {
    let names = cached_by_detection(notes, trace).filter(|_| !notes.detected.is_empty())?;
    let mut snapshot = Snapshot::new(place);
    let entries = cache.entries.iter().filter(|entry| names.contains(entry.name));
    let text = String::from_iter(entries.map(|entry| format!("{}\n", entry.line)));
    snapshot.add_text(&notes.build.join(cache_file::NAME), text);
    for path in &notes.detected {
        // After detecting a compiler, CMake names it in `CC` or its like, for the programs that the project runs.
        let compiler =
            format!("CMAKE_{}_COMPILER", files::name(path).strip_prefix("CMake")?.strip_suffix("Compiler.cmake")?);
        let export = format!("\nset(ENV{{${{{compiler}_ENV_VAR}}}} \"${{{compiler}}}\")\n");
        snapshot.add_text(path, files::read_text(path).ok()? + &export);
    }
    Some(snapshot)
}

/// The names of the cache entries that the detection of those compilers made, unless the project has overwritten one.
fn cached_by_detection(notes: &Notes, trace: &str) -> Option<BTreeSet<String>> {
    let mut names = BTreeSet::from(["CMAKE_PLATFORM_INFO_INITIALIZED".to_owned()]);
    let mut overwritten = BTreeSet::new();
    let mut left = notes.detected.len();
    for line in trace::lines(trace).flatten() {
        let is_search = line.command == "find_program";
        if !is_search && line.command != "configure_file" && !line.has("\"CACHE\"") {
            continue;
        }
        let call = line.call()?;
        if !is_of_detection(&call.file, &notes.cmake_root, &notes.build) {
            let forces = call.command == "set" && (call.has("FORCE") || call.has("INTERNAL"));
            overwritten.extend(forces.then(|| call.argument(0).to_owned()));
        } else if left > 0 && (is_search || call.command == "set") {
            names.insert(call.argument(0).to_owned());
        } else if call.command == "configure_file" && files::name(&call.file).starts_with("CMakeTest") {
            left = left.saturating_sub(1);
        }
    }
    names.is_disjoint(&overwritten).then_some(names)
}
