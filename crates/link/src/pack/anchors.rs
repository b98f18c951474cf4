//! Spells paths so that they mean the same in the author's checkout and in a user's copy of the crate.

use cudagen_base::environment::Environment;
use cudagen_base::files;
use std::path::{Path, PathBuf};

const PACKAGE: &str = "{package}";

/// The folders that are somewhere else in each build: the package, `OUT_DIR`, and those that dependencies name.
pub struct Anchors {
    root: PathBuf,
    /// Each folder with its name in braces. One that lies inside another comes first.
    all: Vec<(String, PathBuf)>,
}

impl Anchors {
    pub fn new(env: &Environment, root: &Path) -> Self {
        let mut all = vec![(PACKAGE.to_owned(), files::tidy(root))];
        for (name, value) in [env.starting_with("OUT_DIR"), env.starting_with("DEP_")].concat() {
            for (index, folder) in std::env::split_paths(&value).enumerate() {
                let number = if index == 0 { String::new() } else { format!(":{index}") };
                if folder.is_absolute() && folder.parent().is_some() && folder.is_dir() {
                    all.push((format!("{{{name}{number}}}"), files::tidy(&folder)));
                }
            }
        }
        all.sort_by_key(|(_, folder)| std::cmp::Reverse(folder.as_os_str().len()));
        Self { root: files::tidy(root), all }
    }

    /// A path in the package is relative. So is one near it, which a second checkout has too.
    pub fn spell(&self, path: &Path) -> String {
        let path = files::tidy(&self.root.join(path));
        let top = self.root.ancestors().filter(|folder| folder.parent().is_some()).last().unwrap_or(&self.root);
        let spelled = match self.all.iter().find(|(_, folder)| path.starts_with(folder)) {
            Some((name, folder)) if name != PACKAGE => {
                files::tidy(&Path::new(name).join(files::relative(&path, folder)))
            }
            _ if path.starts_with(top) => files::path_between(&self.root, &path),
            _ => path,
        };
        spelled.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }

    /// The reverse of [`Self::spell`]. A name that this build lacks leads to a path that does not exist.
    pub fn find(&self, spelled: &str) -> PathBuf {
        files::tidy(&self.root.join(self.expanded(spelled)))
    }

    /// Text such as a flag, with each of the folders replaced by its name.
    pub fn abbreviated(&self, text: &str) -> String {
        self.all.iter().fold(text.to_owned(), |text, (name, folder)| with_name(&text, &folder.to_string_lossy(), name))
    }

    pub fn expanded(&self, text: &str) -> String {
        self.all.iter().fold(text.to_owned(), |text, (name, folder)| text.replace(name, &folder.to_string_lossy()))
    }

    /// Whether a spelled path lies in none of the folders, so that a published crate lacks it.
    pub fn is_outside(spelled: &str) -> bool {
        spelled.starts_with("..") || Path::new(spelled).has_root()
    }
}

/// Replaces a folder only where a path starts with it. A package may lie in `/src`, which other paths have inside them.
fn with_name(text: &str, folder: &str, name: &str) -> String {
    let is_in_name = |character: char| character.is_alphanumeric() || "_-.+}".contains(character);
    let mut result = String::new();
    let mut copied = 0;
    for (at, _) in text.match_indices(folder) {
        let before = &text[..at];
        let after = &text[at + folder.len()..];
        let word = before.rsplit(|character| !is_in_name(character) && character != '/').next().unwrap_or_default();
        let starts_path = word.is_empty() || word.starts_with('-') && !word.contains('/');
        if starts_path && !after.starts_with(is_in_name) {
            result.extend([&text[copied..at], name]);
            copied = at + folder.len();
        }
    }
    result + &text[copied..]
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_not_found_inside_another_path() {
        let text = "-I/src/a A=/src cuda/src/x.cu /srcs /x/src -I/x/src";
        assert_eq!(with_name(text, "/src", "{p}"), "-I{p}/a A={p} cuda/src/x.cu /srcs /x/src -I/x/src");
    }

    #[test]
    fn the_innermost_folder_names_a_path() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("crate");
        let out = folder.path().join("crate/target/out");
        files::create_dir(&out).unwrap();
        let list = format!("/nowhere:{}", folder.path().join("crate/target").display());
        let env = Environment::new([("OUT_DIR", out.to_str().unwrap()), ("DEP_A_INCLUDE", &list)], "/".into());
        let anchors = Anchors::new(&env, &root);
        for spelled in ["k/a.cu", ".", "{OUT_DIR}/gen.h", "{DEP_A_INCLUDE:1}/a.h", "../b.h", "/nowhere/c.h"] {
            assert_eq!(anchors.spell(&anchors.find(spelled)), spelled);
        }
        assert_eq!(
            anchors.abbreviated(&format!("-I{0}/inc,{1}", root.display(), out.display())),
            "-I{package}/inc,{OUT_DIR}"
        );
    }
}
