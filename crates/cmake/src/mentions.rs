//! Finds the names of files that sources use without including them, as with `__has_include` and `.incbin`.
//!
//! No compiler lists such files, so no build tool notices when one appears, changes or goes.

use cudagen_base::collections::Collect;
use cudagen_base::files;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

/// A larger file is a library or a table of data.
const LARGEST_SOURCE: u64 = 16 << 20;

/// The file names in the directives of these files, without their folders. A name too many costs only a rebuild.
pub(crate) fn file_names(read: &BTreeSet<PathBuf>) -> BTreeSet<OsString> {
    let is_small = |path: &&PathBuf| path.metadata().is_ok_and(|file| file.len() <= LARGEST_SOURCE);
    let texts = read.iter().filter(is_small).filter_map(|path| files::read_text(path).ok());
    texts.flat_map(|text| names_in(&text)).into_set()
}

fn names_in(text: &str) -> Vec<OsString> {
    let may_name_file = |line: &&str| match line.trim_ascii_start().strip_prefix('#') {
        Some(directive) => !directive.trim_ascii_start().starts_with("include"),
        None => ["incbin", "INCBIN", ".include"].iter().any(|word| line.contains(word)),
    };
    let joined = text.replace("\\\r\n", "").replace("\\\n", "");
    let quoted = joined.lines().filter(may_name_file).flat_map(|line| line.split(['"', '<']).skip(1));
    quoted.filter_map(|rest| rest.split(['>', '\\']).next()?.rsplit('/').next()).map(OsString::from).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_come_from_conditions_macros_and_the_assemblers_directives() {
        let names = super::names_in(
            "#include \"read.h\"\n#if HAS(<lib/a.h>) || \\\n __has_include(\"b c.h\")\n#define DATA \"d.bin\"\n\
             asm(\".incbin \\\"../e\\\"\");\nopen(\"log.txt\");",
        );
        let has = |name: &str| names.contains(&name.into());
        assert!(["a.h", "b c.h", "d.bin", "e"].into_iter().all(has), "{names:?}");
        assert!(!has("read.h") && !has("log.txt"));
    }
}
