//! Runs the preprocessor over a source, and reads from its text what the compiler will make of the source's files.

use super::job::Job;
use super::plain::Task;
use cudagen_base::files;
use cudagen_base::search::find;
use cudagen_cpp::depfile;
use cudagen_cpp::marker::Marker;
use cudagen_nvcc::attempt::Attempt;
use cudagen_nvcc::one_call::DEPFILE;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// The pragmas in which no compiler expands a macro, by how they start.
#[rustfmt::skip]
const LITERAL_PRAGMAS: &[&str] = &[
    "GCC diagnostic", "clang diagnostic", "GCC visibility", "GCC push_options", "GCC pop_options", "GCC system_header",
];
/// The pragmas with which gcc changes its predefined macros when it compiles, but not when it only preprocesses.
const OPTION_PRAGMAS: &[&str] = &["GCC target", "GCC optimize", "GCC reset_options"];

pub(super) struct Preprocessed {
    /// The text of each pass. The folders in its line markers are replaced by a number for each file.
    pub texts: Vec<Vec<u8>>,
    pub outline: Outline,
    /// A `#warning` leaves no trace in the texts.
    pub printed: String,
    pub read: Vec<PathBuf>,
    pub started: SystemTime,
}

/// What the line markers and the pragmas say.
#[derive(Default)]
pub(super) struct Outline {
    /// The paths in the line markers, in the order of their first use.
    pub names: Vec<String>,
    /// The files that the preprocessor took for system headers when it first entered them.
    pub system_headers: BTreeSet<PathBuf>,
    /// Whether a pragma may hold a macro that only the compiler proper expands, as clang does in `#pragma pack`.
    pub hides_macros: bool,
    /// Whether the compiler may take other branches of `#if` than the text shows.
    pub hides_branches: bool,
    /// The place of each path in `names`.
    numbers: HashMap<Vec<u8>, usize>,
}

impl Preprocessed {
    pub fn new(job: &Job) -> Attempt<Self> {
        let started = SystemTime::now();
        let action = job.action().output("-MF", DEPFILE);
        let action = match job.invocation.is_nvcc {
            // nvcc's `-E` would leave out the host's pass, and it takes only one architecture.
            true => action.args(["-M", "--keep"]).output("--keep-dir", ""),
            false => action.args(["-E", "-MD"]).output("-o", "text.ii"),
        };
        let outputs = job.run(action, Task::Preprocess)?;
        let mut kept = files::children(&outputs.scratch.path(""));
        kept.retain(|path| path.extension().is_some_and(|ending| ending == "ii" || ending == "i"));
        if kept.is_empty() {
            kept.push(outputs.scratch.path("text.ii"));
        }
        let mut outline = Outline::default();
        let texts = kept.iter().map(|path| Ok(outline.add(&files::read(path)?))).collect::<Attempt<_>>()?;
        let read = depfile::parse(&outputs.text(DEPFILE)?);
        Ok(Self { texts, outline, printed: outputs.printed, read, started })
    }
}

impl Outline {
    /// Takes in a text, and returns it without the folders in its line markers.
    pub fn add(&mut self, text: &[u8]) -> Vec<u8> {
        let mut result = Vec::with_capacity(text.len());
        let mut rest = text;
        let mut file = &b""[..];
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(find(rest, "\n#").map_or(rest.len(), |end| end + 1));
            rest = later;
            // A line within a raw string can look like a marker, but then its path is in the object too.
            let line = &piece[..find(piece, "\n").unwrap_or(piece.len())];
            match Marker::parse_bytes(line) {
                Some(marker @ Marker { file: Some(path), file_start, .. }) => {
                    file = path;
                    let number = self.number(file, marker.is_entry && marker.is_system);
                    result.extend_from_slice(&piece[..file_start]);
                    result.extend_from_slice(format!("{number}/").as_bytes());
                    result.extend_from_slice(file.rsplit(|byte| *byte == b'/').next().unwrap_or(file));
                    result.extend_from_slice(&piece[file_start + file.len()..]);
                }
                _ => {
                    if let Some(pragma) = line.strip_prefix(b"#pragma") {
                        self.add_pragma(&String::from_utf8_lossy(pragma), &String::from_utf8_lossy(file));
                    }
                    result.extend_from_slice(piece);
                }
            }
        }
        result
    }

    fn number(&mut self, path: &[u8], enters_system_header: bool) -> usize {
        if let Some(known) = self.numbers.get(path) {
            return *known;
        }
        let name = String::from_utf8_lossy(path).into_owned();
        if enters_system_header {
            self.system_headers.insert(name.trim_start_matches("./").into());
        }
        self.numbers.insert(path.to_vec(), self.names.len());
        self.names.push(name);
        self.names.len() - 1
    }

    fn add_pragma(&mut self, pragma: &str, file: &str) {
        let words = Vec::from_iter(pragma.split_whitespace()).join(" ");
        let is_among = |starts: &[&str]| starts.iter().any(|start| words.starts_with(start));
        if is_among(OPTION_PRAGMAS) {
            // gcc's headers of intrinsics lie beside its `stddef.h`. Each undoes its pragma, and tests no user's macro.
            let file = Path::new(file);
            self.hides_branches |= !(file.has_root() && file.with_file_name("stddef.h").is_file());
        } else {
            self.hides_macros |= !is_among(LITERAL_PRAGMAS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_folders_in_markers_are_left_out() {
        let mut outline = Outline::default();
        let text = outline.add(b"# 1 \"/a/k.c\"\nf(\"/a/k.c\");\n# 1 \"/b/k.c\" 1 3\n# 2 \"/a/k.c\" 2 3\n# \"x\"");
        assert_eq!(files::text(text), "# 1 \"0/k.c\"\nf(\"/a/k.c\");\n# 1 \"1/k.c\" 1 3\n# 2 \"0/k.c\" 2 3\n# \"x\"");
        assert_eq!(outline.names, ["/a/k.c", "/b/k.c"]);
        assert_eq!(Vec::from_iter(outline.system_headers), [Path::new("/b/k.c")]);
    }

    #[test]
    fn an_unknown_pragma_may_hold_a_macro() {
        let mut outline = Outline::default();
        outline.add(b"# 1 \"k.c\"\n#pragma  GCC  diagnostic push\n");
        assert!(!outline.hides_macros && !outline.hides_branches);
        outline.add(b"# 1 \"k.c\"\n#pragma vendor N\n");
        assert!(outline.hides_macros && !outline.hides_branches);
        outline.add(b"# 1 \"k.c\"\n#pragma GCC target(\"avx\")\n");
        assert!(outline.hides_branches);
    }
}
