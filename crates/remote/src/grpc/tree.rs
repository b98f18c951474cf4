//! Arranges an action's files as the tree of `Directory` messages that a server wants.

use super::api::{Digest, Directory, DirectoryNode, FileNode};
use crate::blob::Blob;
use crate::fault::{Fault, Result};
use std::collections::BTreeMap;

#[derive(Default)]
pub(super) struct Tree {
    files: BTreeMap<String, FileNode>,
    folders: BTreeMap<String, Tree>,
}

impl Tree {
    /// Makes each folder that a path passes through, also one that it leaves again with `..`.
    pub fn folder(&mut self, path: &str) -> Result<&mut Self> {
        let mut names = Vec::new();
        for name in path.split('/').filter(|name| !["", "."].contains(name)) {
            if name == ".." {
                self.descend(&names);
                names.pop().ok_or_else(|| Fault::of_request(format!("the input {path} lies outside its action")))?;
            } else {
                names.push(name);
            }
        }
        Ok(self.descend(&names))
    }

    fn descend(&mut self, names: &[&str]) -> &mut Self {
        names.iter().fold(self, |tree, name| tree.folders.entry((*name).to_owned()).or_default())
    }

    pub fn add(&mut self, path: &str, digest: Digest, is_executable: bool) -> Result<()> {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let file = FileNode { name: name.to_owned(), digest: Some(digest), is_executable, node_properties: None };
        self.folder(folder)?.files.insert(name.to_owned(), file);
        Ok(())
    }

    /// Adds the message of each folder to `blobs`, and returns the digest of this one's.
    pub fn encode(self, blobs: &mut Vec<Blob>) -> Digest {
        let node = |(name, tree): (String, Self)| DirectoryNode { name, digest: Some(tree.encode(blobs)) };
        let directories = self.folders.into_iter().map(node).collect();
        let blob = Blob::of_message(&Directory {
            files: self.files.into_values().collect(),
            directories,
            ..Default::default()
        });
        let digest = blob.digest.clone();
        blobs.push(blob);
        digest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_can_be_followed_as_it_is_spelled_and_never_leaves_the_root() {
        let mut tree = Tree::default();
        tree.add("in/./src/../../h.h", Digest::default(), false).unwrap();
        assert!(tree.files.contains_key("h.h") && tree.folders["in"].folders.contains_key("src"));
        assert!(tree.add("in/../../h.h", Digest::default(), false).is_err());
    }
}
