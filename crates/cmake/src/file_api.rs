//! Reads the lists, paths and command lines in the JSON of CMake's File API.

use cudagen_base::files;
use jzon::JsonValue as Value;
use std::path::{Path, PathBuf};

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.members()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn paths(list: &Value, base: &Path) -> Vec<PathBuf> {
    items(list).map(|item| files::tidy(&base.join(text(&item["path"])))).collect()
}

/// Fragments are in the shell's own quoting.
pub fn arguments<'a>(fragments: impl Iterator<Item = &'a Value>) -> Vec<String> {
    let split = |fragment: &Value| {
        let fragment = text(&fragment["fragment"]);
        shlex::split(&if cfg!(windows) { fragment.replace('\\', "/") } else { fragment.to_owned() }).unwrap_or_default()
    };
    fragments.flat_map(split).collect()
}
