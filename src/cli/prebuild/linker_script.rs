//! Replaces a library that is only a linker script with the files that the script names.
//!
//! Red Hat's gcc-toolset has such a `libstdc++.so`. It names the system's older library, and an archive of all that
//! this one lacks. A user's machine may have neither the script nor the archive.

use super::versions;
use cudagen_base::error::Result;
use cudagen_base::files;
use cudagen_binary::archive;
use cudagen_link::entries::Entry;
use cudagen_link::pack::needs::System;
use std::path::{Path, PathBuf};

/// Far more than any script has, and less than most libraries.
const MOST_BYTES: u64 = 1 << 16;

pub(super) fn expanded(entries: Vec<Entry>, system: &System) -> Result<Vec<Entry>> {
    let undefined = versions::undefined_symbols(entries.iter().filter_map(Entry::archive))?;
    let is_needed = |path: &Path| archive::symbols(path).iter().any(|symbol| undefined.contains(symbol.as_bytes()));
    let as_entry = |path: PathBuf| match is_archive(&path) {
        true => is_needed(&path).then_some(Entry::Archive { path, whole: false }),
        false => Some(Entry::Shared(path)),
    };
    let mut all = Vec::new();
    for entry in entries {
        match &entry {
            Entry::Shared(path) if !named_by(path, system).is_empty() => {
                all.extend(named_by(path, system).into_iter().filter_map(as_entry));
            }
            Entry::Runtimes => {
                let named = system.find("libstdc++.so").map(|path| named_by(&path, system)).unwrap_or_default();
                all.extend(named.into_iter().filter(|path| is_archive(path)).filter_map(as_entry));
                all.push(entry);
            }
            _ => all.push(entry),
        }
    }
    Ok(all)
}

fn is_archive(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "a")
}

/// The libraries that a file names, if it is a script.
fn named_by(path: &Path, system: &System) -> Vec<PathBuf> {
    let is_small = path.metadata().is_ok_and(|file| file.len() < MOST_BYTES);
    let text = is_small.then(|| files::read_text(path).ok()).flatten().filter(|text| !text.contains('\0'));
    let find = |word: &str| {
        Some(path.with_file_name("").join(word)).filter(|beside| beside.is_file()).or_else(|| system.find(word))
    };
    libraries_in(&text.unwrap_or_default()).filter_map(find).collect()
}

fn libraries_in(script: &str) -> impl Iterator<Item = &str> {
    let code = script.split("*/").filter_map(|part| part.split("/*").next());
    let words = code.flat_map(|part| part.split([' ', '\t', '\n', '(', ')', ',']));
    words.filter(|word| word.starts_with("-l") || word.ends_with(".a") || word.contains(".so"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_script_names_libraries_outside_its_comments() {
        let script = "/* GNU ld script for libx.so */\nOUTPUT_FORMAT(elf64-x86-64)\n\
            INPUT ( /usr/lib64/libstdc++.so.6 -lstdc++_nonshared AS_NEEDED(libb.a))";
        let expected = ["/usr/lib64/libstdc++.so.6", "-lstdc++_nonshared", "libb.a"];
        assert_eq!(Vec::from_iter(super::libraries_in(script)), expected);
    }
}
