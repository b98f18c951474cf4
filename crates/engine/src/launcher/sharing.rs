//! Finds an object that another build folder, checkout or machine has made of the same files.
//!
//! The key holds the content of the files that were read, but not their folders, nor the flags that only lead to them.
//! It also holds the preprocessed text, which shows what the macros, `__has_include` and `__FILE__` made of the files.

use super::job::Job;
use super::plain::Task;
use super::preprocessed::Preprocessed;
use crate::phases::object::Object;
use cudagen_base::codec::{Bytes, codec};
use cudagen_base::collections::Collect;
use cudagen_base::files;
use cudagen_base::search::find;
use cudagen_config::flags::{Flag, Opt};
use cudagen_config::plan::Format;
use cudagen_cpp::canonical;
use cudagen_exec::{Key, Stamp, stamp};
use cudagen_nvcc::implicit;
use std::path::PathBuf;

/// With these, the compiler proper reads a marker's path or a column, or the assembler reads a file.
const UNSHARED_WORDS: &[&str] = &[
    "__builtin_FILE",
    "__builtin_source_location",
    "__builtin_COLUMN",
    ".incbin",
    ".include ",
    ".include\\",
    ".INCBIN",
    ".INCLUDE",
];
/// The starts of the flags that put the paths of sources into an object, as debug information does.
const UNSHARED_FLAGS: &[&str] = &["-fsanitize", "-flto", "-dlto", "--dlink-time-opt", "-fembed-", "-fcontracts"];
pub(super) const SEARCH_OPTIONS: &[Opt] =
    &[Opt::IncludePath, Opt::SystemInclude, Opt::QuoteInclude, Opt::AfterInclude, Opt::PreInclude];

/// A source's place among the shared objects.
pub(super) struct Sharing<'a> {
    pub key: Key,
    job: &'a Job<'a>,
    preprocessed: &'a Preprocessed,
    /// The stamps of the files that were read, from before the compiler ran.
    stamps: Vec<Stamp>,
}

struct Shared {
    bytes: Bytes,
    printed: String,
    /// The key of the variables that chose the language and the colours of `printed`.
    locale: Key,
    names: Vec<String>,
    only_for: Option<String>,
}
codec! { struct Shared { bytes, printed, locale, names, only_for } }

pub(super) struct Found {
    pub object: Object,
    /// The id of the object that it was made for, if it serves no other.
    pub only_for: Option<String>,
}

#[derive(Hash)]
struct Inputs<'a> {
    compiler: Key,
    format: Format,
    flags: Vec<&'a Vec<String>>,
    contents: Vec<String>,
    texts: Vec<String>,
    printed: &'a str,
    owner: Option<&'a str>,
}

impl<'a> Sharing<'a> {
    /// Returns `None` where the object may depend on its folders.
    pub fn new(job: &'a Job<'a>, preprocessed: &'a Preprocessed, owner: Option<&str>) -> Option<Self> {
        let Job { executor, invocation, .. } = job;
        if let Some(why) = obstacle(job, preprocessed) {
            let reason = format_args!("its object serves only these same folders, because {why}");
            executor.fall_back(&invocation.source, reason);
            return None;
        }
        let Preprocessed { texts, outline, printed, read, .. } = preprocessed;
        // nvcc preprocesses its generated code with the macros once more.
        let needs_macros = invocation.is_cuda || outline.hides_macros;
        let counts = |option: Opt| match option {
            Opt::DefineMacro | Opt::UndefineMacro => needs_macros,
            _ => !SEARCH_OPTIONS.contains(&option),
        };
        let flags = invocation.flags.iter().filter(|flag| counts(flag.option) && !only_maps_paths(flag));
        let flags = Vec::from_iter(flags.map(|flag| &flag.arguments));
        let contents = Vec::from_iter(read.iter().map(|path| executor.cache.hash_of(&path.to_string_lossy())));
        let texts = Vec::from_iter(texts.iter().map(|text| files::content_hash(text)));
        let key = Key::of(&Inputs {
            compiler: compiler(job)?,
            format: invocation.format,
            flags,
            contents,
            texts,
            printed,
            owner,
        });
        Some(Self { key, job, preprocessed, stamps: stamps(job, read) })
    }

    pub fn find(&self) -> Option<Found> {
        let Job { executor, invocation, .. } = self.job;
        let Shared { bytes, mut printed, locale, names, only_for } = match invocation.is_nvcc {
            true => executor.cache.get(self.key)?,
            false => executor.shared_value(self.key, &self.job.step(Task::Compile))?,
        };
        if !printed.is_empty() && locale != implicit::locale(self.job.executor.env) {
            return None;
        }
        for (old, new) in names.iter().zip(&self.preprocessed.outline.names).filter(|(old, new)| old != new) {
            // The lists above cannot know every way in which a compiler records a path.
            if old.contains('/') && find(&bytes.0, old).is_some() {
                return None;
            }
            printed = with_path_replaced(&printed, old, new);
        }
        Some(Found { object: Object { bytes: bytes.0, printed, read: self.preprocessed.read.clone() }, only_for })
    }

    /// Stores an object, unless the compiler may have seen other files than the preprocessor did.
    pub fn store(self, object: &Object, only_for: Option<String>) {
        let Self { key, job, preprocessed, .. } = self;
        let root = &job.executor.places.root;
        let set = |paths: &[PathBuf]| paths.iter().map(|path| root.join(path).into_os_string()).into_set();
        let is_old = |stamp: &Stamp| stamp.is_some_and(|(_, changed)| changed < preprocessed.started);
        if set(&preprocessed.read) != set(&object.read)
            || !self.stamps.iter().all(is_old)
            || self.stamps != stamps(job, &preprocessed.read)
        {
            job.executor.fall_back(&job.invocation.source, "not shared, because a file changed while it was compiled");
            return;
        }
        let shared = Shared {
            bytes: Bytes(object.bytes.clone()),
            printed: object.printed.clone(),
            locale: implicit::locale(job.executor.env),
            names: preprocessed.outline.names.clone(),
            only_for,
        };
        match job.invocation.is_nvcc {
            true => job.executor.cache.put(key, &shared),
            false => job.executor.share_value(key, &shared),
        }
    }
}

/// The host compiler is known by its content, so its objects serve other machines. nvcc is known by its path and date.
fn compiler(job: &Job) -> Option<Key> {
    if job.invocation.is_nvcc {
        return Some(Key::of(job.tool));
    }
    let arguments = job.invocation.flags.arguments().map(str::to_owned).collect();
    let digest = job.compilers().digest_of_host_compiler(&job.tool.program, arguments)?;
    Some(Key::of(&(digest, &job.setup.circumstances)))
}

/// The text shows what such a flag does to `__FILE__`, and no shared object has other paths.
fn only_maps_paths(flag: &Flag) -> bool {
    let is_map = |word: &String| implicit::maps_paths(word);
    match flag.option {
        Opt::CompilerOptions => {
            flag.values.iter().all(|text| shlex::split(text).is_some_and(|all| all.iter().all(is_map)))
        }
        _ => flag.arguments.iter().all(is_map),
    }
}

/// Says why the files and the text do not decide the object, if they do not.
fn obstacle(job: &Job, preprocessed: &Preprocessed) -> Option<String> {
    let records_paths = |argument: &String| {
        UNSHARED_FLAGS.iter().any(|start| argument.starts_with(start))
            || job.invocation.is_cuda && argument.contains("lto_")
    };
    if job.records_folder() || job.setup.all_arguments.iter().any(records_paths) {
        return Some("a flag has the compiler record paths".into());
    }
    // nvcc compiles CUDA from the preprocessed text, so no branch is hidden there.
    if preprocessed.outline.hides_branches && !job.invocation.is_cuda {
        return Some("a pragma changes the compiler's options".into());
    }
    let spells_names = |text: &Vec<u8>| canonical::spells_names(&String::from_utf8_lossy(text));
    if job.compiler.host.is_clang() && preprocessed.texts.iter().any(spells_names) {
        return Some("clang spells a lambda's type with its path".into());
    }
    let word = UNSHARED_WORDS.iter().find(|word| preprocessed.texts.iter().any(|text| find(text, word).is_some()))?;
    Some(format!("it uses `{}`", word.trim_end_matches([' ', '\\'])))
}

fn stamps(job: &Job, paths: &[PathBuf]) -> Vec<Stamp> {
    paths.iter().map(|path| stamp(&job.executor.places.root.join(path))).collect()
}

/// Replaces a path where a message names it, which is at the start of a word and before a line's number.
fn with_path_replaced(printed: &str, old: &str, new: &str) -> String {
    let mut result = String::new();
    let mut done = 0;
    for (start, _) in printed.match_indices(old) {
        let before = &printed[..start];
        let after = &printed[start + old.len()..];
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
