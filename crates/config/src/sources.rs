//! Expands files, folders and globs into a module's sources.

use super::SourcePatterns;
use cudagen_base::error::{Error, ErrorKind, Result};
use cudagen_base::files;
use cudagen_base::text::nearest;
use glob::{MatchOptions, Pattern};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Far above any real project, and low enough to stop quickly on a glob over a whole disk.
const MOST_FILES_SEARCHED: usize = 500_000;
const MATCHING: MatchOptions =
    MatchOptions { case_sensitive: !cfg!(windows), require_literal_separator: true, require_literal_leading_dot: true };

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Language {
    Cuda,
    Cxx,
    C,
}

impl Language {
    pub fn of(path: &Path) -> Option<Self> {
        match files::folded(path.extension()?).to_str()? {
            "cu" => Some(Self::Cuda),
            "cpp" | "cc" | "cxx" => Some(Self::Cxx),
            "c" => Some(Self::C),
            _ => None,
        }
    }
}

#[derive(Debug, Default)]
pub struct Found {
    /// The paths, which are relative to the project where they lie inside it.
    pub files: Vec<PathBuf>,
    /// The folders in which a new file could become a source.
    pub folders: Vec<PathBuf>,
}

/// Which sources a folder or an open-ended glob finds.
#[derive(Clone, Copy, PartialEq)]
pub enum Accept {
    CudaOnly,
    AnyLanguage,
}

pub fn find(patterns: &SourcePatterns, accept: Accept, root: &Path) -> Result<Found> {
    if patterns.entries.is_empty() {
        return Err(Error::new(ErrorKind::Config, "no sources are named")
            .fix("add `sources = [\"kernels\"]`, or call `.file(…)`"));
    }
    let compiled = |path: &Path| match Language::of(path) {
        Some(Language::Cuda) => true,
        other => other.is_some() && accept == Accept::AnyLanguage,
    };
    let found = expand(&patterns.entries, &patterns.exclude, root, &compiled)?;
    if found.files.is_empty() {
        return Err(Error::new(ErrorKind::Config, "`exclude` leaves no source")
            .list("excluded", &patterns.exclude)
            .fix("exclude less"));
    }
    // MSVC reads it; other preprocessors report hundreds of stray bytes.
    match found.files.iter().find(|path| !cfg!(windows) && is_utf_16(&root.join(path))) {
        Some(path) => {
            Err(Error::new(ErrorKind::Input, format!("{} is UTF-16, which the compiler cannot read", path.display()))
                .fix("save it as UTF-8"))
        }
        None => Ok(found),
    }
}

fn is_utf_16(path: &Path) -> bool {
    let mut start = [0; 2];
    let read = std::fs::File::open(path).and_then(|mut file| std::io::Read::read_exact(&mut file, &mut start));
    read.is_ok() && matches!(start, [0xff, 0xfe] | [0xfe, 0xff])
}

pub fn headers(entries: &[PathBuf], root: &Path) -> Result<Found> {
    expand(entries, &[], root, &is_header)
}

pub fn is_header(path: &Path) -> bool {
    path.extension().is_some_and(|found| ["h", "hpp", "hh", "cuh"].iter().any(|known| *files::folded(found) == **known))
}

pub fn may_be_included(path: &Path) -> bool {
    const ENDINGS: &[&str] = &["hxx", "h++", "inc", "inl", "ipp", "tpp", "tcc", "def", "cu"];
    is_header(path) || path.extension().is_none_or(|found| ENDINGS.iter().any(|known| *files::folded(found) == **known))
}

/// `wanted` filters what a folder or a glob's open ending finds; a file named outright always counts.
fn expand(entries: &[PathBuf], exclude: &[String], root: &Path, wanted: &dyn Fn(&Path) -> bool) -> Result<Found> {
    let exclude = exclude.iter().map(|text| pattern(Path::new(text))).collect::<Result<Vec<_>>>()?;
    let mut found = Found::default();
    let mut seen = BTreeSet::new();
    for entry in entries {
        let path = files::tidy(&root.join(entry));
        let matches = if path.is_file() { vec![path] } else { search(entry, root, wanted, &mut found.folders)? };
        for path in matches.iter().map(|path| files::relative(path, root)) {
            if !is_excluded(&path, &exclude) && seen.insert(path.clone()) {
                found.files.push(path);
            }
        }
    }
    Ok(found)
}

fn search(
    entry: &Path,
    root: &Path,
    wanted: &dyn Fn(&Path) -> bool,
    folders: &mut Vec<PathBuf>,
) -> Result<Vec<PathBuf>> {
    // The longest part that exists is taken as it is, so that a folder may have `[` in its name.
    let fixed = entry.ancestors().find(|part| root.join(part).is_dir()).unwrap_or(Path::new(""));
    let base = files::tidy(&root.join(fixed));
    let rest = entry.strip_prefix(fixed).unwrap_or(entry);
    let glob = pattern(if rest.as_os_str().is_empty() { Path::new("**/*") } else { rest })?;
    let depth = if glob.as_str().contains("**") { usize::MAX } else { rest.components().count() };

    let mut candidates = Vec::new();
    walk(&base, depth, &mut BTreeSet::new(), &mut candidates)?;
    let open_ended = glob.as_str().ends_with('*');
    let matches = |path: &&PathBuf| {
        glob.matches_path_with(&files::relative(path, &base), MATCHING) && (!open_ended || wanted(path))
    };
    let matched: Vec<_> = candidates.iter().filter(matches).cloned().collect();
    if !matched.is_empty() {
        folders.push(base);
        return Ok(matched);
    }
    let names: Vec<_> = files::children(&base).iter().map(|path| files::name(path)).collect();
    let missing = rest.iter().next().unwrap_or_default().to_string_lossy();
    let fix = match nearest(&missing, names.iter().map(String::as_str)) {
        Some(name) if !missing.contains('*') => format!("did you mean `{}`?", fixed.join(name).display()),
        _ => "paths start at the folder of Cargo.toml; `*` stays within a folder and `**` goes below it".to_owned(),
    };
    Err(Error::new(ErrorKind::Input, format!("`{}` matches no file that this module can use", entry.display()))
        .detail(format!("looked in {}", base.display()))
        .list("which holds", names.iter().take(20))
        .fix(fix))
}

/// Every file below a folder, without hidden ones and build folders.
pub fn files_below(folder: &Path) -> Result<Vec<PathBuf>> {
    tree_below(folder).map(|tree| tree.files)
}

#[derive(Default)]
pub struct Tree {
    /// Their real paths.
    pub folders: BTreeSet<PathBuf>,
    pub files: Vec<PathBuf>,
}

/// As [`files_below`], with the folders that were searched.
pub fn tree_below(folder: &Path) -> Result<Tree> {
    let mut tree = Tree::default();
    walk(folder, usize::MAX, &mut tree.folders, &mut tree.files)?;
    Ok(tree)
}

fn walk(folder: &Path, depth: usize, visited: &mut BTreeSet<PathBuf>, found: &mut Vec<PathBuf>) -> Result<()> {
    let Ok(real) = folder.canonicalize() else { return Ok(()) };
    if depth == 0 || !visited.insert(real) {
        return Ok(());
    }
    for path in files::children(folder).into_iter().filter(|path| !files::name(path).starts_with('.')) {
        let is_build_output = || ["CACHEDIR.TAG", "CMakeCache.txt"].iter().any(|marker| path.join(marker).exists());
        if path.is_file() {
            found.push(path);
        } else if !is_build_output() {
            walk(&path, depth - 1, visited, found)?;
        }
    }
    if found.len() > MOST_FILES_SEARCHED {
        return Err(Error::new(
            ErrorKind::Input,
            format!("searched {MOST_FILES_SEARCHED} files for sources, up to {}", folder.display()),
        )
        .fix("name the folder that holds the sources"));
    }
    Ok(())
}

fn pattern(text: &Path) -> Result<Pattern> {
    Pattern::new(&files::tidy(text).to_string_lossy()).map_err(|error| {
        Error::new(ErrorKind::Config, format!("`{}` is not a valid glob: {}", text.display(), error.msg))
            .fix("globs know `*`, `?`, `[abc]` and `**` as a whole folder name, as in `kernels/**/*.cu`")
    })
}

/// A pattern without a folder matches a name anywhere, and a matched folder takes its files with it.
fn is_excluded(path: &Path, patterns: &[Pattern]) -> bool {
    patterns.iter().any(|pattern| {
        path.ancestors().any(|part| pattern.matches_path_with(part, MATCHING) || pattern.matches(&files::name(part)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand_in_tree(accept: Accept, sources: &[&str], exclude: &[&str]) -> String {
        let root = tempfile::tempdir().unwrap();
        for file in "k/a.cu k/b.cpp k/h.cuh k/.#a.cu k/old/c.cu k/x[1]/d.cu target/CACHEDIR.TAG target/t.cu".split(' ')
        {
            files::write(&root.path().join(file), "").unwrap();
        }
        let entries = sources.iter().map(PathBuf::from).collect();
        let exclude = exclude.iter().map(|s| s.to_string()).collect();
        match find(&SourcePatterns { instances: Vec::new(), entries, exclude }, accept, root.path()) {
            Ok(found) => cudagen_base::text::join(found.files.iter().map(|path| path.display()), " "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn files_folders_and_globs() {
        for (accept, sources, exclude, expected) in [
            (Accept::CudaOnly, &["k"][..], &[][..], "k/a.cu k/old/c.cu k/x[1]/d.cu"),
            (Accept::CudaOnly, &["**/*.cu"], &["old", "d*.cu"], "k/a.cu"),
            (Accept::CudaOnly, &["./k/*.cu", "k/a.cu"], &[], "k/a.cu"),
            (Accept::CudaOnly, &["k/x[1]/*.cu"], &[], "k/x[1]/d.cu"),
            (Accept::AnyLanguage, &["k/*"], &[], "k/a.cu k/b.cpp"),
            (Accept::AnyLanguage, &["k/"], &["./k/*/*.cu"], "k/a.cu k/b.cpp"),
        ] {
            assert_eq!(expand_in_tree(accept, sources, exclude), expected, "{sources:?}");
        }
    }

    #[test]
    fn finding_nothing_is_an_error() {
        assert!(expand_in_tree(Accept::CudaOnly, &["k/aa.cu"], &[]).contains("did you mean `k/a.cu`?"));
        assert!(expand_in_tree(Accept::CudaOnly, &["k/a.cu", "*.cu"], &[]).contains("`*.cu` matches no file"));
        assert!(expand_in_tree(Accept::CudaOnly, &["k/**.cu"], &[]).contains("not a valid glob"));
        assert!(expand_in_tree(Accept::CudaOnly, &["k"], &["*.cu"]).contains("leaves no source"));
    }
}
