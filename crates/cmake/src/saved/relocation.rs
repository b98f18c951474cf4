//! Moves the text of a build tree from one module's folder to another's.
//!
//! CMake writes a path in many ways: escaped for each tool, relative to the sources, and inside objects' names. So only
//! an end of the path is replaced that looks the same in all of them. The rest of it is a part of the key.

use cudagen_base::codec::codec;
use cudagen_base::search;
use std::path::{Path, PathBuf};

/// A module's folder.
#[derive(Clone)]
pub(super) struct Place {
    pub folder: PathBuf,
    /// The same without links, as a project may have written it.
    real: PathBuf,
    /// The end of the path that may be replaced. It has no special character, and no folder that holds the sources.
    end: String,
}
codec! { struct Place { folder, real, end } }

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

impl Place {
    pub fn new(folder: &Path, source: &Path) -> Self {
        let is_replaceable = |above: &&Path| {
            let name = above.file_name().and_then(|name| name.to_str());
            !source.starts_with(above) && name.is_some_and(|name| name.chars().all(is_plain))
        };
        let start = folder.ancestors().find(|above| !is_replaceable(above)).unwrap_or(folder);
        Self {
            folder: folder.to_owned(),
            real: folder.canonicalize().unwrap_or_else(|_| folder.to_owned()),
            end: folder.strip_prefix(start).unwrap_or(Path::new("")).to_string_lossy().into_owned(),
        }
    }

    /// A path that is the same for all the folders between which a tree can move. They are equally deep.
    pub fn stand_in(&self) -> PathBuf {
        let depth = Path::new(&self.end).iter().count();
        let start = self.folder.ancestors().nth(depth).unwrap_or(&self.folder);
        start.join(vec!["*"; depth].join("/"))
    }

    /// The highest folder whose name may be replaced.
    pub fn highest_replaced(&self) -> &Path {
        let depth = Path::new(&self.end).iter().count();
        self.folder.ancestors().nth(depth.saturating_sub(1)).unwrap_or(&self.folder)
    }

    /// Returns `None` if the text would still name something of this place that `other` does not share.
    pub fn moved(&self, text: &str, other: &Self) -> Option<String> {
        if self.folder == other.folder {
            return Some(text.to_owned());
        }
        let mut moved = String::with_capacity(text.len());
        let mut copied = 0;
        for at in whole_matches(text, &self.end) {
            moved.extend([&text[copied..at], &other.end]);
            copied = at + self.end.len();
        }
        moved += &text[copied..];
        let highest_own = self.folder.ancestors().take_while(|above| !other.folder.starts_with(above)).last()?;
        let names = |path: &Path| whole_matches(&moved, &path.to_string_lossy()).next().is_some();
        (!names(highest_own) && !names(&self.real)).then_some(moved)
    }

    /// Whether a file that is not text may be used in `other` as it is.
    pub fn can_share(&self, content: &[u8], other: &Self) -> bool {
        self.folder == other.folder
            || [&self.end, &*self.real.to_string_lossy()].iter().all(|path| search::find(content, path).is_none())
    }
}

/// The matches of a path that are not the start or the end of a longer name. An absolute one may follow `-I`.
fn whole_matches(text: &str, path: &str) -> impl Iterator<Item = usize> {
    search::matches(text, path).filter(move |at| {
        (path.starts_with('/') || !text[..*at].ends_with(is_plain)) && !text[at + path.len()..].starts_with(is_plain)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(folder: &str) -> Place {
        Place::new(folder.as_ref(), "/a b/p/native".as_ref())
    }

    #[test]
    fn a_tree_moves_only_between_folders_that_are_written_alike() {
        let debug = place("/a b/p/target/debug/m").stand_in();
        assert_eq!(debug, place("/a b/p/target/release/m").stand_in());
        for other in ["/a b/p/target/x/release/m", "/a b/p/my target/debug/m", "/a b/q/target/debug/m"] {
            assert_ne!(debug, place(other).stand_in(), "{other}");
        }
    }

    #[test]
    fn every_spelling_moves_and_a_neighbour_is_refused() {
        let moved = |text| place("/a b/p/target/debug/m").moved(text, &place("/a b/p/target/release/m"));
        let text = "/a\\ b/p/target/debug/m/x -I/a$ b/p/target/debug/m \"target/debug/m/y\" my-target/debug/m";
        let expected =
            "/a\\ b/p/target/release/m/x -I/a$ b/p/target/release/m \"target/release/m/y\" my-target/debug/m";
        assert_eq!(moved(text).unwrap(), expected);
        assert_eq!(moved("-I/a b/p/target/debug/m2"), None);
    }
}
