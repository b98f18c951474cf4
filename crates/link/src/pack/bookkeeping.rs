//! The files that Cargo or `prebuild` writes into a package. They are a pack's inputs only if a build reads them.

use cudagen_base::files;
use jzon::JsonValue;
use std::path::Path;

pub const MANIFEST: &str = "Cargo.toml";
/// Where `cargo package` keeps the author's manifest, beside the one that it writes anew.
pub(super) const ORIGINAL_MANIFEST: &str = "Cargo.toml.orig";
pub(super) const INDEX: &str = "index.json";
pub(super) const LARGEST_INDEX: u64 = 64 << 20;

/// Whether a file or a folder is one of those.
pub(super) fn is_bookkeeping(path: &Path) -> bool {
    let name = files::name(path);
    [MANIFEST, ORIGINAL_MANIFEST, "Cargo.lock"].contains(&name.as_str())
        || name.ends_with(".pack") && name.contains("-cuda")
        || name == INDEX && is_index(path)
        || path.is_dir() && (path.join("CACHEDIR.TAG").exists() || is_index(&path.join(INDEX)))
}

/// A project may have an `index.json` of its own, so this looks for the fields that every format of ours has.
fn is_index(path: &Path) -> bool {
    if !path.metadata().is_ok_and(|file| file.len() <= LARGEST_INDEX) {
        return false;
    }
    let text = files::read_text(path).unwrap_or_default();
    let document = jzon::parse(text.trim_start_matches('\u{feff}')).unwrap_or(JsonValue::Null);
    let is_pack = |pack: &JsonValue| pack["blake3"].is_string() && pack["module"].is_string();
    document["format"].is_number()
        && document["inputs"].is_array()
        && document["packs"].as_array().is_some_and(|packs| packs.iter().all(is_pack))
}
