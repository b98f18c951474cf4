//! One run of bindgen as a value, and its result.

use super::names;
use cudagen_base::codec::codec;
use cudagen_base::error::Result;
use cudagen_config::{Bindings, Selection};
use cudagen_cpp::interface::{HostAnswer, HostQuestion, Initial, NotBound, Types};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, Hash)]
pub struct Request {
    pub header: String,
    /// Whether the header includes nothing, so that its text alone decides the result.
    pub self_contained: bool,
    pub clang_arguments: Vec<String>,
    /// The user's arguments for bindgen, which it reads from the environment itself.
    pub extra_arguments: Vec<String>,
    pub files: BoundFiles,
    /// Which of the declarations in those files are wanted.
    pub selection: Selection,
    /// The functions that are wanted, where no whole files are.
    pub functions: Vec<String>,
    /// The macros that the bound files may define as numbers, also in branches that libclang does not take.
    pub possible_macros: Vec<String>,
    /// The user's own Rust types, by the name that bindgen would have used.
    pub mapped: BTreeMap<String, String>,
    /// What `T{}` gives for the types of a self-contained header.
    pub initial: BTreeMap<String, Initial>,
    /// The functions of a self-contained header that cannot throw.
    pub never_throwing: BTreeSet<String>,
    /// Whether all the sources are C, which has no exceptions.
    pub is_all_c: bool,
    pub is_windows: bool,
}

/// The files whose declarations are all wanted.
#[derive(Clone, Debug, Default, Hash)]
pub struct BoundFiles {
    pub single: Vec<PathBuf>,
    /// Folders with all that lies below them.
    pub trees: Vec<PathBuf>,
    /// Folders without their subfolders.
    pub folders: Vec<PathBuf>,
    /// The folder in which the module's own build writes headers.
    pub generated: Option<PathBuf>,
}

impl BoundFiles {
    pub fn contains(&self, path: &Path) -> bool {
        let path = cudagen_base::files::tidy(path);
        // CMake downloads other projects to `_deps`, and a wheel's completed copy lies in `toolkit`.
        let is_generated = |rest: &Path| !rest.iter().any(|part| part == "_deps" || part == "toolkit");
        self.single.contains(&path)
            || self.trees.iter().any(|folder| path.starts_with(folder))
            || self.folders.iter().any(|folder| path.parent() == Some(folder))
            || self.generated.as_ref().is_some_and(|folder| path.strip_prefix(folder).is_ok_and(is_generated))
    }
}

/// Answers questions with the real compiler: one list of answers for each way in which the sources see the header.
pub type Ask<'a> = &'a dyn Fn(&[HostQuestion]) -> Result<Vec<Vec<Option<HostAnswer>>>>;

/// What bindgen made of a request, without all that the compiler did not confirm.
#[derive(Default)]
pub struct Generated {
    pub code: String,
    /// The names of the user's own types that the code uses.
    pub mapped: BTreeSet<String>,
    /// The compiler's figures for the types that rustc is to check.
    pub measured: Types,
    /// The functions and constants that were taken out, each of which is worth a warning.
    pub refused: Vec<NotBound>,
    /// What bindgen never binds, such as inline functions.
    pub unsupported: Vec<NotBound>,
    pub warnings: Vec<String>,
    /// The C++ names that the bound files declare, whether or not they are selected.
    pub declared: BTreeSet<String>,
}
codec! {
    struct Generated { code, mapped, measured, refused, unsupported, warnings, declared }
}

/// The warnings and the omissions that generating an API gave.
#[derive(Default)]
pub struct Remarks {
    pub warnings: Vec<String>,
    pub not_bound: Vec<NotBound>,
}

impl Remarks {
    /// Lists a declaration as not bound, and warns of it.
    pub fn refuse(&mut self, omission: NotBound) {
        self.warnings.push(omission.to_string());
        self.not_bound.push(omission);
    }

    pub fn take_from(&mut self, generated: &mut Generated) {
        self.warnings.append(&mut generated.warnings);
        self.not_bound.append(&mut generated.unsupported);
        for omission in generated.refused.drain(..) {
            self.refuse(omission);
        }
    }
}

impl Request {
    /// `language` is clang's name for it.
    pub fn new(header: String, language: &str, target: &str, bindings: &Bindings) -> Self {
        let clang_arguments =
            ["-x", language, "-w", "-ferror-limit=20", &format!("--target={target}")].map(str::to_owned).into();
        Self {
            header,
            clang_arguments,
            mapped: names::mapped_types(bindings),
            is_windows: target.contains("windows"),
            ..Self::default()
        }
    }
}

/// libclang's diagnostics for a header that it refused. This is the source of the error that bindgen's failure gives.
#[derive(Debug)]
pub struct Diagnostics(pub String);

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Diagnostics {}
