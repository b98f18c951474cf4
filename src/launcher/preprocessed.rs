//! Finds an object by its preprocessed text, so that build folders and checkouts share it.
//!
//! The key leaves out the folders in the text's line markers, and the flags that only the preprocessor reads. A path
//! that `__FILE__` put into the text stays there.

use super::Job;
use super::plain::{DEPFILE, Stored};
use crate::base::codec::{Bytes, codec};
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::files;
use crate::base::search::find;
use crate::config::flags::Opt;
use crate::cpp::depfile;
use crate::exec::{Key, Stamp, stamp};
use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::SystemTime;

/// With these, the compiler proper reads a marker's path or a column, or the assembler reads a file.
const UNSHARED_WORDS: &[&str] =
    &["__builtin_FILE", "__builtin_source_location", "__builtin_COLUMN", ".incbin", ".include ", ".include\\"];
/// The starts of the flags that put the paths of sources into an object, as debug information does.
const UNSHARED_FLAGS: &[&str] = &["-fsanitize", "-flto", "-dlto", "--dlink-time-opt", "-fembed-", "-fcontracts"];

pub(super) struct Preprocessed {
    pub key: Key,
    /// The key that also covers the files' content. Warnings depend on comments and macros, and quote whole lines.
    exact_key: Key,
    /// The paths in the line markers, in the order of their first use.
    names: Vec<String>,
    read: Vec<PathBuf>,
    stamps: Vec<Stamp>,
    started: SystemTime,
}

struct Shared {
    bytes: Bytes,
    printed: String,
    names: Vec<String>,
}
codec! { struct Shared { bytes, printed, names } }

impl Preprocessed {
    /// Returns `None` where the text does not decide the object.
    pub fn new(job: &Job, records_folder: bool) -> Result<Option<Self>> {
        let (executor, invocation) = (job.executor, job.invocation);
        let unshared = |why: &str| {
            let reason = format_args!("its object serves only these same folders, because {why}");
            executor.fall_back(&invocation.source, reason);
            Ok(None)
        };
        let records_paths = |argument: &String| {
            UNSHARED_FLAGS.iter().any(|start| argument.starts_with(start))
                || invocation.is_cuda && argument.contains("lto_")
        };
        let started = SystemTime::now();
        let Passes { texts, printed, read } = preprocess(job)?;
        refuse_precompiled(job, &read)?;
        if records_folder || job.setup.all_arguments.iter().any(records_paths) {
            return unshared("a flag has the compiler record paths");
        }
        if let Some(word) = UNSHARED_WORDS.iter().find(|word| texts.iter().any(|text| find(text, word).is_some())) {
            return unshared(&format!("it uses `{}`", word.trim_end_matches([' ', '\\'])));
        }
        let mut names = Names::default();
        let hashes: Vec<_> = texts.iter().map(|text| files::content_hash(&names.left_out_of(text))).collect();
        let mut preprocessors =
            vec![Opt::IncludePath, Opt::SystemInclude, Opt::QuoteInclude, Opt::AfterInclude, Opt::PreInclude];
        // nvcc preprocesses its generated code with the macros once more.
        preprocessors.extend([Opt::DefineMacro, Opt::UndefineMacro].into_iter().filter(|_| !invocation.is_cuda));
        let flags = invocation.flags.iter().filter(|flag| !preprocessors.contains(&flag.option));
        let flags: Vec<_> = flags.map(|flag| &flag.arguments).collect();
        let key = Key::of(&(job.tool, flags, hashes, printed, invocation.is_cuda.then_some(job.name)));
        let contents: Vec<_> = read.iter().map(|path| executor.cache.hash_of(&path.to_string_lossy())).collect();
        let stamps = stamps(job, &read);
        Ok(Some(Self { key, exact_key: Key::of(&(key, contents)), names: names.in_order, read, stamps, started }))
    }

    pub fn find(&self, job: &Job) -> Option<Stored> {
        let cache = &job.executor.cache;
        let Shared { bytes, mut printed, names } = cache.get(self.exact_key).or_else(|| cache.get(self.key))?;
        for (old, new) in names.iter().zip(&self.names).filter(|(old, new)| old != new) {
            // The lists above cannot know every way in which a compiler records a path.
            if old.contains('/') && find(&bytes.0, old).is_some() {
                return None;
            }
            printed = with_path_replaced(&printed, old, new);
        }
        Some(Stored { bytes, printed, read: self.read.clone() })
    }

    /// Stores an object, unless the compiler may have seen other files than the preprocessor did.
    pub fn store(self, job: &Job, object: &Stored) {
        let root = &job.executor.places.root;
        let set = |paths: &[PathBuf]| BTreeSet::from_iter(paths.iter().map(|path| root.join(path).into_os_string()));
        let is_old = |stamp: &Stamp| stamp.is_some_and(|(_, changed)| changed < self.started);
        if set(&self.read) != set(&object.read)
            || !self.stamps.iter().all(is_old)
            || self.stamps != stamps(job, &self.read)
        {
            job.executor.fall_back(&job.invocation.source, "not shared, because a file changed while it was compiled");
            return;
        }
        let is_strict = job.setup.all_arguments.iter().any(|argument| argument.contains("-Werror"));
        let is_exact = job.invocation.is_cuda || is_strict || !object.printed.is_empty();
        let shared =
            Shared { bytes: Bytes(object.bytes.0.clone()), printed: object.printed.clone(), names: self.names };
        job.executor.cache.put(if is_exact { self.exact_key } else { self.key }, &shared);
    }
}

/// What the preprocessor's passes over a source gave.
struct Passes {
    texts: Vec<Vec<u8>>,
    /// A `#warning` leaves no trace in the texts.
    printed: String,
    read: Vec<PathBuf>,
}

fn preprocess(job: &Job) -> Result<Passes> {
    let action = job.action().output("-MF", DEPFILE);
    let action = match job.invocation.is_nvcc {
        // nvcc's `-E` would leave out the host's pass, and it takes only one architecture.
        true => action.args(["-M", "--keep"]).output("--keep-dir", ""),
        false => action.args(["-E", "-MD"]).output("-o", "text.ii"),
    };
    let outputs = job.run(action, "preprocess")?;
    let mut kept = files::children(&outputs.scratch.path(""));
    kept.retain(|path| path.extension().is_some_and(|ending| ending == "ii" || ending == "i"));
    if kept.is_empty() {
        kept.push(outputs.scratch.path("text.ii"));
    }
    let texts = kept.iter().map(|path| files::read(path)).collect::<Result<_>>()?;
    Ok(Passes { texts, read: depfile::parse(&outputs.text(DEPFILE)?), printed: outputs.printed })
}

/// gcc uses a precompiled header that lies beside the real one without being asked, and then lists neither.
fn refuse_precompiled(job: &Job, read: &[PathBuf]) -> Result<()> {
    let root = &job.executor.places.root;
    let is_precompiled = |header: &&PathBuf| {
        ["gch", "pch"].iter().any(|ending| root.join(format!("{}.{ending}", header.display())).exists())
    };
    match read.iter().find(is_precompiled) {
        Some(header) => Err(Error::new(ErrorKind::Compile, format!("{} is precompiled", header.display()))),
        None => Ok(()),
    }
}

fn stamps(job: &Job, paths: &[PathBuf]) -> Vec<Stamp> {
    paths.iter().map(|path| stamp(&job.executor.places.root.join(path))).collect()
}

/// Replaces a path where a message names it, which is at the start of a word and before a line's number.
fn with_path_replaced(printed: &str, old: &str, new: &str) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for (start, _) in printed.match_indices(old) {
        let (before, after) = (&printed[..start], &printed[start + old.len()..]);
        // A colour's code ends in `K`.
        if (before.is_empty() || before.ends_with([' ', '\n', '"']) || before.ends_with("\x1b[K"))
            && after.starts_with([':', '(', '"'])
        {
            result += &printed[done..start];
            result += new;
            done = start + old.len();
        }
    }
    result + &printed[done..]
}

#[derive(Default)]
struct Names {
    in_order: Vec<String>,
    /// What stands for each path in the text.
    replacements: HashMap<Vec<u8>, Vec<u8>>,
}

impl Names {
    /// The text with the folders in its line markers replaced by a number for each file.
    fn left_out_of(&mut self, text: &[u8]) -> Vec<u8> {
        let (mut result, mut rest) = (Vec::with_capacity(text.len()), text);
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(find(rest, "\n# ").map_or(rest.len(), |end| end + 1));
            // A line within a raw string can look like a marker, but then its path is in the object too.
            let line = &piece[..find(piece, "\n").unwrap_or(piece.len())];
            let start = find(line, "\"").filter(|_| matches!(line, [b'#', b' ', b'0'..=b'9', ..]));
            match start.zip(line.iter().rposition(|byte| *byte == b'"')).filter(|(start, end)| start < end) {
                Some((start, end)) => {
                    result.extend_from_slice(&piece[..=start]);
                    result.extend_from_slice(self.replacement(&line[start + 1..end]));
                    result.extend_from_slice(&piece[end..]);
                }
                None => result.extend_from_slice(piece),
            }
            rest = later;
        }
        result
    }

    fn replacement(&mut self, path: &[u8]) -> &[u8] {
        if !self.replacements.contains_key(path) {
            let name = path.rsplit(|byte| *byte == b'/').next().unwrap_or(path);
            self.replacements.insert(path.to_vec(), [format!("{}/", self.in_order.len()).as_bytes(), name].concat());
            self.in_order.push(String::from_utf8_lossy(path).into_owned());
        }
        &self.replacements[path]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folders_in_markers_are_left_out() {
        let mut names = Names::default();
        let text = names.left_out_of(b"# 1 \"/a/k.c\"\nf(\"/a/k.c\");\n# 1 \"/b/k.c\" 1 3\n# 2 \"/a/k.c\" 2\n# \"x\"");
        assert_eq!(files::text(text), "# 1 \"0/k.c\"\nf(\"/a/k.c\");\n# 1 \"1/k.c\" 1 3\n# 2 \"0/k.c\" 2\n# \"x\"");
        assert_eq!(names.in_order, ["/a/k.c", "/b/k.c"]);
    }
}
