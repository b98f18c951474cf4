//! Finds the names of files that sources use without including them, as with `__has_include` and `.incbin`.
//!
//! No compiler lists such files, so no build tool notices when one appears, changes or goes.

use cudagen_base::{files, search};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A larger file is a library or a table of data.
const LARGEST_SOURCE: u64 = 16 << 20;

/// The files that some sources may use. One too many costs only a rebuild.
#[derive(Default)]
pub(crate) struct Mentions {
    /// The file names in their directives, without folders.
    names: BTreeSet<OsString>,
    /// Whether a macro makes some name, which a command line may define as any.
    has_unknown_name: bool,
}

impl Mentions {
    pub fn of(read: &BTreeSet<PathBuf>) -> Self {
        let is_small = |path: &&PathBuf| path.metadata().is_ok_and(|file| file.len() <= LARGEST_SOURCE);
        let mut mentions = Self::default();
        for text in read.iter().filter(is_small).filter_map(|path| files::read_text(path).ok()) {
            mentions.names.extend(names_in(&text));
            mentions.has_unknown_name |= has_unknown_name(&text);
        }
        mentions
    }

    pub fn may_name(&self, path: &Path) -> bool {
        self.has_unknown_name || path.file_name().is_some_and(|name| self.names.contains(name))
    }
}

fn has_unknown_name(text: &str) -> bool {
    let after =
        |word: &'static str| search::matches(text, word).map(move |at| (at, text[at + word.len()..].trim_start()));
    let is_spelled =
        |rest: &str| rest.trim_start_matches('\\').strip_prefix('"').is_some_and(|name| !name.starts_with(['"', ' ']));
    let is_in_condition = |at: usize| {
        let line = text[..at].rsplit('\n').next().unwrap_or_default();
        line.trim_start().starts_with('#') && !line.contains("define ")
    };
    after(".incbin ").any(|(_, rest)| !is_spelled(rest))
        || after("__has_include(").any(|(at, rest)| !rest.starts_with(['"', '<']) && is_in_condition(at))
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
    fn a_name_that_a_macro_makes_is_unknown() {
        for text in [r#"asm(".incbin \"" DATA "\"");"#, r#"asm(".incbin " #file);"#, "#if __has_include(CONFIG)"] {
            assert!(super::has_unknown_name(text), "{text}");
        }
        for text in [r#"asm(".incbin \"a\"");"#, "#if __has_include(<a.h>)", "# define HAS(x) __has_include(x)"] {
            assert!(!super::has_unknown_name(text), "{text}");
        }
    }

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
