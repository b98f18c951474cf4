//! Works out the folders in which the `find_` commands may have looked.
//!
//! CMake does not say where it looked, so this takes every folder that its rules could give. A file that appears in one
//! of them, or leaves it, could be found in place of another, or where nothing was found.

use super::notes::{Doubt, Notes, PackageSearch};
use super::questions::Question;
use crate::trace::Call;
use cudagen_base::collections::Collect;
use cudagen_base::files;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The variables, of CMake and of the environment, that list installation prefixes.
const PREFIX_LISTS: &[&str] = &["CMAKE_PREFIX_PATH", "CMAKE_SYSTEM_PREFIX_PATH"];
/// Those that list folders to look in.
#[rustfmt::skip]
const FOLDER_LISTS: &[&str] = &[
    "CMAKE_INCLUDE_PATH", "CMAKE_LIBRARY_PATH", "CMAKE_PROGRAM_PATH", "CMAKE_SYSTEM_INCLUDE_PATH",
    "CMAKE_SYSTEM_LIBRARY_PATH", "CMAKE_SYSTEM_PROGRAM_PATH", "CMAKE_MODULE_PATH", "PATH", "LIB", "INCLUDE",
];
/// Those that list folders below which every search is repeated.
const ROOT_LISTS: &[&str] =
    &["CMAKE_FIND_ROOT_PATH", "CMAKE_SYSROOT", "CMAKE_SYSROOT_COMPILE", "CMAKE_SYSROOT_LINK", "CMAKE_STAGING_PREFIX"];
const LIBRARY_FOLDERS: &[&str] = &["lib", "lib32", "lib64", "libx32"];
const OTHER_FOLDERS: &[&str] = &["", "bin", "sbin", "include"];

/// The arguments of one search. Keywords that only narrow it are ignored.
#[derive(Default)]
struct Arguments {
    names: Vec<String>,
    hints: Vec<PathBuf>,
    suffixes: Vec<String>,
}

impl Notes<'_> {
    pub fn add_search(&mut self, call: &Call) -> Result<(), Doubt> {
        self.check_steering(call, &[])?;
        let Arguments { names, hints, suffixes } = self.arguments_of(call);
        let searches = &mut self.searches;
        searches.hints.extend(hints);
        for name in &names {
            let folder = Path::new(name).parent().unwrap_or(Path::new(""));
            if folder.has_root() {
                searches.hints.insert(folder.to_owned());
            } else {
                searches.suffixes.insert(folder.to_owned());
                searches
                    .suffixes
                    .extend(suffixes.iter().map(|suffix| Path::new(suffix.trim_start_matches('/')).join(folder)));
            }
        }
        Ok(())
    }

    /// `next_file` is where the next command ran.
    pub fn add_package_search(&mut self, call: &Call, next_file: Option<&Path>) -> Result<(), Doubt> {
        let name = call.words().next().unwrap_or_default();
        self.searches.roots.extend([format!("{name}_ROOT"), format!("{}_ROOT", name.to_uppercase())]);
        let module = format!("Find{name}.cmake");
        if next_file.is_some_and(|file| file.ends_with(&module)) && !call.file.ends_with(&module) {
            return Ok(());
        }
        let variable = format!("{name}_DIR");
        self.check_steering(call, &[&variable])?;
        self.ask(Question::Variable("HOME".into()));
        let registry = Path::new(&self.env.unwatched("HOME").unwrap_or_default()).join(".cmake/packages").join(name);
        if registry.exists() {
            return Err(Doubt::about(call, "reads CMake's registry of packages"));
        }
        self.ask(Question::Kind(registry));
        let Arguments { mut names, mut hints, suffixes } = self.arguments_of(call);
        names.push(name.to_owned());
        hints.extend(self.listed_in(&variable));
        let names = cudagen_base::distinct(names.iter().map(|name| name.to_lowercase()));
        self.searches.packages.push(PackageSearch { names, hints, suffixes });
        Ok(())
    }

    /// Fails if a variable that steers the search has a value that the trace does not show.
    fn check_steering(&self, call: &Call, more: &[&str]) -> Result<(), Doubt> {
        let fixed = [PREFIX_LISTS, FOLDER_LISTS, ROOT_LISTS, more].into_iter().flatten().copied();
        let mut names = fixed.filter(|name| name.contains('_')).chain(self.searches.roots.iter().map(String::as_str));
        match names.find(|name| self.computed.contains(*name)) {
            Some(name) => Err(Doubt::about(call, &format!("searches {name}, which the project has computed"))),
            None => Ok(()),
        }
    }

    fn arguments_of(&mut self, call: &Call) -> Arguments {
        let is_keyword = |word: &str| {
            word.starts_with("NO_")
                || word.ends_with("CMAKE_FIND_ROOT_PATH")
                || ["CMAKE_FIND_ROOT_PATH_BOTH", "NAMES_PER_DIR", "REQUIRED", "OPTIONAL", "QUIET"].contains(&word)
        };
        let mut found = Arguments::default();
        // In the short form, one name is followed by paths.
        let mut section = if call.command.ends_with("find_package") { "OTHER" } else { "FIRST" };
        let mut words = call.words().skip(1);
        while let Some(word) = words.next() {
            match (word, section) {
                ("NAMES" | "HINTS" | "PATHS" | "PATH_SUFFIXES", _) => section = word,
                ("DOC" | "VALIDATOR" | "REGISTRY_VIEW" | "COMPONENTS" | "OPTIONAL_COMPONENTS" | "CONFIGS", _) => {
                    section = "OTHER"
                }
                ("ENV", _) => found.hints.extend(self.listed_in_environment(words.next().unwrap_or_default())),
                _ if is_keyword(word) => {}
                (_, "FIRST") => {
                    found.names.push(word.to_owned());
                    section = "PATHS";
                }
                (_, "NAMES") => found.names.push(word.to_owned()),
                (_, "PATH_SUFFIXES") => found.suffixes.push(word.to_owned()),
                (_, "HINTS" | "PATHS") => found.hints.extend(self.resolve(call, word)),
                _ => {}
            }
        }
        found
    }

    /// The folders that a variable of the environment has listed, at the start or since.
    fn listed_in_environment(&mut self, name: &str) -> Vec<PathBuf> {
        self.ask(Question::Variable(name.to_owned()));
        let given = self.env.unwatched(name);
        let lists = self.values.get(&format!("ENV{{{name}}}")).into_iter().flatten().chain(&given);
        lists.flat_map(std::env::split_paths).map(|folder| self.build.join(folder)).collect()
    }

    /// The folders that the variables of this name have listed, in CMake and in the environment.
    fn listed_in(&mut self, name: &str) -> Vec<PathBuf> {
        let mut folders = self.listed_in_environment(name);
        for word in self.values.get(name).into_iter().flatten().filter(|_| name.contains('_')) {
            match word.starts_with('/') {
                true => folders.push(word.into()),
                false => folders.extend(self.source_folders.iter().map(|folder| folder.join(word))),
            }
        }
        folders
    }

    fn listed_in_all(&mut self, names: &[&str]) -> Vec<PathBuf> {
        names.iter().flat_map(|name| self.listed_in(name)).collect()
    }

    /// Asks about the folders of all the searches that have been noted.
    pub fn ask_about_searched_folders(&mut self) {
        let searches = std::mem::take(&mut self.searches);
        let roots = self.listed_in_all(ROOT_LISTS);
        let mut prefixes = self.listed_in_all(PREFIX_LISTS);
        prefixes.extend(self.listed_in_all(&Vec::from_iter(searches.roots.iter().map(String::as_str))));
        // CMake may have been given a copy of the toolkit, which holds whatever this does.
        prefixes.push(self.toolkit.root().to_owned());
        let architectures = self.values_like("_LIBRARY_ARCHITECTURE");

        let mut folders = self.listed_in_all(FOLDER_LISTS);
        folders.extend(searches.hints);
        for prefix in self.spellings(prefixes.clone(), &roots) {
            folders.extend(LIBRARY_FOLDERS.iter().chain(OTHER_FOLDERS).map(|name| prefix.join(name)));
            for architecture in &architectures {
                folders.extend(["lib", "include"].map(|name| prefix.join(name).join(architecture)));
            }
        }
        for folder in self.spellings(folders, &roots) {
            if self.ask_about_folder(&folder) {
                searches.suffixes.iter().for_each(|suffix| _ = self.ask_about_folder(&folder.join(suffix)));
            }
        }

        for folder in self.listed_in("PATH") {
            let is_of_programs = folder.ends_with("bin") || folder.ends_with("sbin");
            prefixes.push(if is_of_programs { folder.with_file_name("") } else { folder });
        }
        for PackageSearch { names, hints, suffixes } in searches.packages {
            let of_suffixes = suffixes.iter().flat_map(|suffix| suffix.split('/'));
            let usual = LIBRARY_FOLDERS.iter().copied().chain(["share", "cmake", "cps"]);
            let steps = usual.chain(of_suffixes).chain(architectures.iter().map(String::as_str));
            let prefixes = self.spellings([prefixes.clone(), hints].concat(), &roots);
            self.ask(Question::Package { names, prefixes, steps: steps.map(str::to_lowercase).into_set() });
        }
    }

    /// The folders outside the module's that these stand for: below each root, with `lib64` for `lib`, and by wildcards.
    fn spellings(&mut self, folders: Vec<PathBuf>, roots: &[PathBuf]) -> BTreeSet<PathBuf> {
        let mut all = folders.into_set();
        for folder in all.clone() {
            let text = folder.to_string_lossy();
            all.extend(roots.iter().map(|root| root.join(text.trim_start_matches('/'))));
            all.insert(format!("{text}/").replace("/lib/", "/lib64/").into());
        }
        let mut found = BTreeSet::new();
        for folder in all {
            for expanded in self.expanded(&folder.to_string_lossy()) {
                found.extend(self.outside(&expanded));
            }
        }
        found
    }

    /// CMake replaces a part of a path that is only `*` with each folder there.
    fn expanded(&mut self, path: &str) -> Vec<PathBuf> {
        let Some((start, rest)) = path.split_once("/*") else { return vec![path.into()] };
        self.questions.extend(self.outside(start.as_ref()).map(Question::Entries));
        let children = files::children(start.as_ref());
        children.iter().flat_map(|child| self.expanded(&format!("{}{rest}", child.display()))).collect()
    }

    /// Asks what a folder holds, or else whether it is still missing. Returns whether it is there.
    fn ask_about_folder(&mut self, folder: &Path) -> bool {
        let is_there = folder.is_dir();
        if is_there {
            self.questions.extend(self.outside(folder).map(Question::Entries));
        } else {
            // Many folders are missing for want of the same one above them.
            let highest = folder.ancestors().take_while(|above| !above.is_dir()).last();
            self.questions.extend(highest.and_then(|path| self.outside(path)).map(Question::Kind));
        }
        is_there
    }
}
