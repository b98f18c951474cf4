//! Finds the comments of declarations in the files as the user wrote them, and the `@requires` that no kernel takes.

mod file;
mod lines;
mod macros;
mod tags;
#[cfg(test)]
mod tests;

pub use super::doc_line::DocLine;
pub use file::Unused;

use super::declarations::Declaration;
use cudagen_base::collections::Collect;
use cudagen_base::files;
use file::{File, Rank};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

impl DocLine {
    /// The condition, if this is a `@requires` line.
    pub fn requirement(&self) -> Option<&str> {
        tags::condition_of(&self.text)
    }

    /// Whether this is a `@requires` that holds a condition, and not prose.
    pub fn states_condition(&self) -> bool {
        self.requirement().is_some_and(tags::starts_as_condition)
    }

    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.number)
    }
}

/// The comments of a module's files. Each file is read once, however many sources include it.
pub struct Comments<'a> {
    root: &'a Path,
    read: &'a dyn Fn(&Path) -> Option<String>,
    /// It is `None` for a file that cannot be read, as one that only a `#line` names.
    files: BTreeMap<PathBuf, Option<File>>,
    /// The stretches of lines that follow a `#line`, by the file in which the compiler takes them to be.
    claims: BTreeMap<PathBuf, Vec<Stretch>>,
    /// The macros whose comment each of their kernels gets, by their names.
    macros: BTreeMap<String, Macro>,
    /// Whether some kernel could not be traced through `#line` to its real place.
    has_untraced_kernel: bool,
}

/// Where a macro is defined.
struct Macro {
    path: PathBuf,
    line: usize,
}

/// Lines of a real file, from the index `start` on, which the compiler numbers from `number`.
#[derive(Clone)]
struct Stretch {
    path: PathBuf,
    start: usize,
    number: u64,
}

impl Stretch {
    /// The indices of a declaration's lines, if it lies in this stretch.
    fn lines_of(&self, declaration: &Declaration) -> Option<RangeInclusive<usize>> {
        let index = |line: u64| self.start.checked_add(usize::try_from(line.checked_sub(self.number)?).ok()?);
        Some(index(declaration.line)?..=index(declaration.last_line.max(declaration.line))?)
    }
}

impl<'a> Comments<'a> {
    pub fn new(root: &'a Path, read: &'a dyn Fn(&Path) -> Option<String>) -> Self {
        Self {
            root,
            read,
            files: BTreeMap::new(),
            claims: BTreeMap::new(),
            macros: BTreeMap::new(),
            has_untraced_kernel: false,
        }
    }

    /// Adds files that the compiler read. One may hold a `@requires` although no declaration claims to be in it.
    pub fn include(&mut self, paths: impl IntoIterator<Item: AsRef<Path>>) {
        let paths = Vec::from_iter(paths.into_iter().map(|path| self.whole(path.as_ref())));
        for path in &paths {
            if let Some(text) = (self.read)(path).filter(|text| file::has_tag_or_renumbering(text)) {
                self.load(path, |_| Some(text));
            }
        }
        let distinct = paths.iter().into_set();
        for (path, file) in &self.files {
            for (name, line) in file.iter().flat_map(File::macros_with_conditions) {
                if macros::is_used_plainly(name, distinct.iter().filter_map(|path| (self.read)(path))) {
                    self.macros.insert(name.to_owned(), Macro { path: path.clone(), line });
                }
            }
        }
    }

    /// Gives each of one source's declarations its comment.
    pub fn attach(&mut self, declarations: &mut [Declaration]) {
        let mut by_file = BTreeMap::<String, Vec<&mut Declaration>>::new();
        for declaration in declarations {
            by_file.entry(declaration.file.clone()).or_default().push(declaration);
        }
        for (name, declarations) in by_file {
            let claimed = self.whole(name.as_ref());
            self.load(&claimed, self.read);
            let mut started = BTreeSet::new();
            let mut with_function = BTreeSet::new();
            for declaration in declarations {
                let located = self.locate(&claimed, declaration);
                let Some((path, lines)) = located.filter(|(path, _)| self.files[path].is_some()) else {
                    self.has_untraced_kernel |= declaration.signature().is_some();
                    continue;
                };
                let start = (path.clone(), *lines.start());
                let rank = Rank {
                    is_first: started.insert(start.clone()),
                    is_first_function: declaration.is_function() && with_function.insert(start),
                };
                let Some(Some(file)) = self.files.get_mut(&path) else { continue };
                let maker =
                    self.macros.get(file.called_in(*lines.start())).filter(|_| declaration.signature().is_some());
                declaration.doc = file.take_comment(lines, declaration, rank);
                if let Some(Macro { path, line }) = maker
                    && let Some(Some(file)) = self.files.get_mut(path)
                {
                    declaration.doc.extend(file.take_comment_of_macro(*line));
                }
            }
        }
    }

    /// Each `@requires` that no kernel has taken so far, unless `#if` has left out the code below it.
    pub fn unused(&self) -> Vec<Unused> {
        self.files.values().flatten().flat_map(|file| file.unused(self.has_untraced_kernel)).collect()
    }

    fn whole(&self, path: &Path) -> PathBuf {
        files::tidy(&self.root.join(path))
    }

    fn load(&mut self, path: &Path, read: impl FnOnce(&Path) -> Option<String>) {
        if self.files.contains_key(path) {
            return;
        }
        let file = read(path).map(|text| File::new(files::with_slashes(&files::relative(path, self.root)), &text));
        for renumbering in file.iter().flat_map(|file| &file.renumberings) {
            let claimed = renumbering.file.as_ref().map_or(path.to_owned(), |name| self.whole(name.as_ref()));
            let stretch = |number| Stretch { path: path.to_owned(), start: renumbering.start, number };
            self.claims.entry(claimed).or_default().extend(renumbering.number.map(stretch));
        }
        self.files.insert(path.to_owned(), file);
    }

    /// The real file and lines of a declaration that the compiler puts into the file `claimed`.
    ///
    /// Only the preprocessor knows which `#line` directives count, so each is tried, and the name decides.
    fn locate(&self, claimed: &Path, declaration: &Declaration) -> Option<(PathBuf, RangeInclusive<usize>)> {
        let plain = Stretch { path: claimed.to_owned(), start: 0, number: 1 };
        let Some(stretches) = self.claims.get(claimed) else {
            return Some((claimed.to_owned(), plain.lines_of(declaration)?));
        };
        let fitting = |stretch: &Stretch| {
            let lines = stretch.lines_of(declaration)?;
            let file = self.files.get(&stretch.path)?.as_ref()?;
            file.declares(lines.clone(), declaration.split_name().1).then(|| (stretch.path.clone(), lines))
        };
        let mut found = stretches.iter().chain([&plain]).filter_map(fitting);
        let first = found.next()?;
        found.all(|other| other == first).then_some(first)
    }
}
