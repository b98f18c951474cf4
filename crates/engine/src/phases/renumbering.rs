//! Gives the kernels that an edit has only moved their new lines, so that they need ptxas but no optimiser.

use super::line_table::{self, Place};
use super::merge::UNKNOWN;
use super::ptx::{self, Item, Linkage, Sort};
use cudagen_base::files;
use cudagen_cpp::moves::{self, Moves};
use cudagen_nvcc::attempt::{Attempt, declined};
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

/// The moves in each file that an edit has touched.
pub(super) struct Renumbering(HashMap<PathBuf, Moves>);

pub(super) struct Renumbered {
    pub ptx: String,
    /// The kernels with a line that is gone or has other columns now, which must be compiled again.
    pub outdated: BTreeSet<String>,
}

/// PTX and line markers may spell one file in different ways.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| files::tidy(path))
}

impl Renumbering {
    /// Returns `None` if a touched file has a name that PTX would spell with other escapes.
    pub fn between(old_text: &str, new_text: &str, root: &Path) -> Option<Self> {
        let mut files = HashMap::new();
        for (name, moves) in moves::between(old_text, new_text) {
            if name.contains('\\') {
                return None;
            }
            // A header that is included under two names has its lines under each, and they must agree.
            let path = real(&root.join(name));
            let known = files.entry(path).or_insert_with(|| moves.clone());
            known.retain(|old, new| moves.get(old) == Some(new));
        }
        Some(Self(files))
    }

    /// Only the kernels that `is_served` count, so the text stays as it is unless one of those has moved.
    pub fn apply(&self, ptx: &str, linkage: &Linkage, is_served: &dyn Fn(&str) -> bool) -> Attempt<Renumbered> {
        let module = ptx::parse(ptx, linkage).ok_or_else(|| declined(UNKNOWN))?;
        let mut touched = HashMap::new();
        for (number, path) in module.lines.paths() {
            if path.contains('\\') {
                return Err(declined("a file's name has a character that its line information escapes"));
            }
            touched.extend(self.0.get(&real(path.as_ref())).map(|moves| (number, moves)));
        }
        let mut new_place = |place: Place| match touched.get(&place.file).filter(|_| place.line > 0) {
            Some(moves) => Some(Place { line: *moves.get(&place.line)?, ..place }),
            None => Some(place),
        };
        let is_root = |item: &Item| item.sort == Sort::Exported || item.sort == Sort::Kernel && is_served(item.name);
        let reached = ptx::reached(&module.items, &is_root, &|item| item.is_code && item.sort == Sort::Private);

        let mut text = String::with_capacity(ptx.len());
        let mut copied = 0;
        let mut callers = HashMap::<&str, Vec<&Item>>::new();
        let mut waiting = Vec::new();
        for (item, uses) in module.items.iter().zip(&reached) {
            let Some(uses) = uses else { continue };
            uses.iter().for_each(|callee| callers.entry(callee.name).or_default().push(item));
            let Some(new) = line_table::rewritten(item.text, &mut new_place, &mut Some) else {
                waiting.push(item);
                continue;
            };
            let start = item.text.as_ptr().addr() - ptx.as_ptr().addr();
            text.extend([&ptx[copied..start], &new]);
            copied = start + item.text.len();
        }
        let mut outdated = BTreeSet::new();
        while let Some(item) = waiting.pop() {
            match item.sort {
                Sort::Exported => {
                    return Err(declined("the edit changes the lines of a function that others can call"));
                }
                Sort::Kernel => _ = outdated.insert(item.name.to_owned()),
                _ => waiting.extend(callers.remove(item.name).into_iter().flatten()),
            }
        }
        Ok(Renumbered { ptx: text + &ptx[copied..], outdated })
    }
}
