//! Follows a project's trial compilations, which do not say what they read.
//!
//! One that can see only the compilers' own headers and libraries gives the same result while all of those are the same.

use super::notes::{Doubt, Notes};
use super::questions::Question;
use crate::trace::Call;
use cudagen_base::collections::Collect;
use cudagen_base::files;
use cudagen_config::variables::HEADER_VARIABLES;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

impl Notes<'_> {
    /// For a `try_compile`. `caller` is the project's command that led to it, which may hold the source.
    pub fn add_check(&mut self, call: &Call, caller: Option<&Call>) -> Result<(), Doubt> {
        if call.has("PROJECT") || Path::new(call.argument(2)).join("CMakeLists.txt").exists() {
            return Err(Doubt::about(call, "builds another project"));
        }
        let mut linked = call.words().skip_while(|word| *word != "LINK_LIBRARIES");
        if let Some(target) = linked.find(|word| self.imported.contains(*word)) {
            return Err(Doubt::about(caller.unwrap_or(call), &format!("compiles a check with {target}")));
        }
        let is_source =
            |word: &&str| !word.starts_with('/') && self.resolve(call, word).iter().any(|path| path.is_file());
        if let Some(source) = call.words().find(is_source) {
            return Err(Doubt::about(call, &format!("compiles a check with {source}")));
        }
        if caller.is_some_and(|caller| caller.command == call.command && caller.has("SOURCE_FROM_VAR")) {
            return Err(Doubt::about(call, "compiles a check with a variable's text"));
        }
        let mut texts = call.arguments.clone();
        texts.extend(self.values_like("_EXTRA_INCLUDE_FILES"));
        texts.extend(
            caller
                .filter(|caller| caller.command.contains("check"))
                .into_iter()
                .flat_map(|caller| caller.arguments.clone()),
        );
        texts.extend(self.values_like("_FLAGS"));
        self.add_compilation(caller.unwrap_or(call), texts)
    }

    /// Notes a run of a compiler. `texts` hold its arguments and its source.
    pub fn add_compilation(&mut self, call: &Call, mut texts: Vec<String>) -> Result<(), Doubt> {
        let generated = texts.iter().flat_map(|text| text.split(';')).filter(|word| self.is_in_folder(word.as_ref()));
        // A file may have been written again or removed since.
        let versions = |path: &str| {
            let earlier = self.generated.get(Path::new(path)).into_iter().flatten().cloned();
            Vec::from_iter(earlier.chain(std::fs::read_to_string(path).ok()))
        };
        texts.extend(Vec::from_iter(generated.flat_map(versions)));
        let changed = |name: &&str| self.environment.get(*name).cloned().flatten();
        let search_paths = HEADER_VARIABLES.iter().chain(&["LIBRARY_PATH"]).filter_map(changed);
        texts.extend(search_paths.map(|paths| paths.replace(':', ";")));

        let mut headers = self.compilers_folders("_IMPLICIT_INCLUDE_DIRECTORIES", self.toolkit.include_dirs());
        // A compiler lists this folder only once it exists.
        headers.push("/usr/local/include".into());
        let libraries = self.compilers_folders("_IMPLICIT_LINK_DIRECTORIES", self.toolkit.library_dirs());
        let mut known =
            [&headers[..], &libraries, &[self.folder.to_owned(), self.cmake_root.clone(), "/dev/null".into()]].concat();
        known.extend(self.compilers());
        if let Some(path) = texts.iter().find_map(|text| first_unknown_path(text, &known)) {
            return Err(Doubt::about(call, &format!("compiles a check with {path}")));
        }

        let headers = self.real_folders(headers);
        for folder in headers.iter().filter(|folder| !folder.ancestors().skip(1).any(|above| headers.contains(above))) {
            self.ask(Question::Dates { folder: folder.clone(), is_deep: true });
        }
        for folder in self.real_folders(libraries) {
            self.ask(Question::Dates { folder, is_deep: false });
        }
        Ok(())
    }

    /// The compilers that CMake has detected or has been given.
    pub fn compilers(&self) -> Vec<PathBuf> {
        let named = self.values.iter().filter(|(name, _)| name.starts_with("CMAKE_") && name.ends_with("_COMPILER"));
        named.flat_map(|(_, words)| words).filter(|word| word.starts_with('/')).map(PathBuf::from).collect()
    }

    fn compilers_folders(&self, variable: &str, of_toolkit: &[PathBuf]) -> Vec<PathBuf> {
        let listed = self.values_like(variable).into_iter().filter(|word| word.starts_with('/'));
        listed.map(PathBuf::from).chain(of_toolkit.iter().cloned()).collect()
    }

    fn real_folders(&self, folders: Vec<PathBuf>) -> BTreeSet<PathBuf> {
        let outside = folders.iter().filter_map(|folder| self.outside(folder));
        outside.map(|folder| folder.canonicalize().unwrap_or(folder)).into_set()
    }
}

/// The first path in a command line or a source that lies in none of the `known` folders.
fn first_unknown_path<'a>(text: &'a str, known: &[PathBuf]) -> Option<&'a str> {
    let ends_word = |character: char| character.is_whitespace() || "\"'<>;,=@".contains(character);
    let word_at = |at: usize| text[at..].split(ends_word).next().unwrap_or_default();
    if let Some(at) = text.find("\"../").or(text.find("<../")) {
        return Some(word_at(at + 1));
    }
    let starts_path = |at: &usize| {
        let before = text[..*at].rsplit(ends_word).next().unwrap_or_default();
        let is_option =
            before.strip_prefix('-').is_some_and(|name| name.chars().all(|letter| letter.is_ascii_alphabetic()));
        // The others are comments and divisions.
        (before.is_empty() || is_option)
            && text[at + 1..].starts_with(|next: char| next.is_alphanumeric() || "._".contains(next))
    };
    let is_known = |at: &usize| {
        let lies_in = |folder: &PathBuf| {
            let rest = text[*at..].strip_prefix(&*folder.to_string_lossy());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || rest.starts_with(ends_word))
        };
        let word = Path::new(word_at(*at));
        match word.iter().any(|part| part == "..") {
            true => known.iter().any(|folder| files::tidy(word).starts_with(folder)),
            false => known.iter().any(lies_in),
        }
    };
    text.match_indices('/').map(|(at, _)| at).filter(starts_path).find(|at| !is_known(at)).map(word_at)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_is_told_from_a_comment_and_from_the_compilers_own() {
        let unknown = |text| super::first_unknown_path(text, &["/usr/include".into(), "/a b/out".into()]);
        assert_eq!(unknown("#include <sys/types.h>\n/* one */ int a = 4 / 2; // two"), None);
        assert_eq!(unknown("-I/usr/include/x \"/a b/out/check.c\" -isystem /usr/include"), None);
        assert_eq!(unknown("-DINCLUDE_DIRECTORIES=/usr/include;/opt/x"), Some("/opt/x"));
        assert_eq!(unknown("-O2 -L/usr/include2"), Some("/usr/include2"));
        assert_eq!(unknown("#include \"../own.h\""), Some("../own.h"));
    }
}
