//! Reads which files each object's compiler read, from the records of the build tool.

use cudagen_base::collections::Collect;
use cudagen_base::files;
use cudagen_cpp::depfile;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// The rule that a linker writes. The libraries of link lines are followed elsewhere, and without hashing them.
const LINKERS_RULE: &str = "link.d";

/// An object, a precompiled header or another output of the build.
pub struct Object {
    /// Its path as the build tool spells it.
    pub name: String,
    pub read: BTreeSet<PathBuf>,
}

impl Object {
    pub fn is_precompiled_header(&self) -> bool {
        self.name.ends_with(".gch") || self.name.ends_with(".pch")
    }
}

/// The objects of a build tree. `from_ninja` is the output of `ninja -t deps`, and is empty for other tools.
pub(crate) fn objects(build: &Path, from_ninja: &str) -> Vec<Object> {
    let mut records = Records { build, read_for: BTreeMap::new() };
    records.add_files_below(build);
    records.add_listing(from_ninja);
    records.read_for.into_iter().map(|(name, read)| Object { name, read: read.into_iter().into_set() }).collect()
}

struct Records<'a> {
    build: &'a Path,
    read_for: BTreeMap<String, Vec<PathBuf>>,
}

impl Records<'_> {
    fn add(&mut self, object: &str, read: Vec<PathBuf>) {
        let whole = read.iter().map(|file| files::tidy(&self.build.join(file)));
        self.read_for.entry(object.to_owned()).or_default().extend(whole);
    }

    /// Ninja ends each object's list with an empty line.
    fn add_listing(&mut self, listing: &str) {
        let mut lines = listing.lines();
        while let Some(line) = lines.next() {
            if let Some((object, _)) = line.split_once(": #deps") {
                let read = lines.by_ref().map_while(|line| line.strip_prefix("    ")).map(PathBuf::from);
                self.add(object, read.collect());
            }
        }
    }

    /// Compilers and custom commands write make rules, whichever the build tool is. CMake before 3.20 writes such rules
    /// itself, and FindCUDA keeps a CMake list of quoted paths beside each object.
    fn add_files_below(&mut self, folder: &Path) {
        for path in files::children(folder).into_iter().filter(|path| !path.is_symlink()) {
            let name = files::name(&path);
            if path.is_dir() {
                self.add_files_below(&path);
            } else if name.contains("_generated_") && name.ends_with(".depend") {
                let list = files::read_text(&path).unwrap_or_default();
                self.add(&name, list.split('"').skip(1).step_by(2).map(PathBuf::from).collect());
            } else if name.ends_with(".d") && name != LINKERS_RULE || name == "depend.make" {
                let rules = files::read_text(&path).unwrap_or_default().replace("\\\n", " ");
                for rule in rules.lines().filter(|line| !line.starts_with('#')) {
                    let object = rule.split(": ").next().unwrap_or_default().trim();
                    self.add(object, depfile::parse(rule).into_iter().collect());
                }
            }
        }
    }
}
