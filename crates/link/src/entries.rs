//! What a module puts on the link line, before any toolkit is looked at. A build from source and a pack both give this.

use super::lazy::LazyLibrary;
use super::runtimes::Runtime;
use cudagen_config::Cudart;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    /// The archive of a `static` module, which rustc knows by the module's own name.
    Module {
        path: PathBuf,
        whole: bool,
    },
    Archive {
        path: PathBuf,
        whole: bool,
    },
    /// A shared library that is not the toolkit's.
    Shared(PathBuf),
    /// One of the toolkit's libraries, as `link` names them.
    Toolkit(String),
    /// A shared one of those that a pack loads lazily, and that the machine which links it need not have.
    Lazy(LazyLibrary),
    /// A library that the linker must find, in rustc's `[KIND[:MODIFIERS]=]NAME` form.
    Library(String),
    /// An argument for the compiler that drives the link.
    Argument(String),
    Search(PathBuf),
    RunPath(PathBuf),
    /// The archives between these two are searched until they have nothing more to give.
    GroupStart,
    GroupEnd,
    /// The C++ library, and the parts of the C library that the CUDA runtime needs.
    Runtimes,
}

#[derive(Clone, Debug, Default)]
pub struct Entries {
    pub all: Vec<Entry>,
    /// The files that the module compiles.
    pub sources: BTreeSet<PathBuf>,
}

impl Entries {
    pub fn add(&mut self, entry: Entry) {
        self.all.push(entry);
    }

    /// Keeps a shared library that the program takes no symbol from. rustc's own `--as-needed` would drop it.
    pub fn force(&mut self, library: &str) {
        for word in ["--push-state", "--no-as-needed", library, "--pop-state"] {
            self.add_linker_word(word);
        }
    }

    pub fn add_linker_word(&mut self, word: &str) {
        // `-Wl,` would split the word at its commas.
        if word.contains(',') {
            self.add(Entry::Argument("-Xlinker".into()));
            self.add(Entry::Argument(word.into()));
        } else {
            self.add(Entry::Argument(format!("-Wl,{word}")));
        }
    }

    /// Adds the libraries that the host compiler's flags call for.
    pub fn add_runtimes(&mut self, runtimes: Vec<Runtime>) {
        for runtime in runtimes {
            self.add(match runtime {
                Runtime::Named(name) => Entry::Library(name),
                Runtime::Shared(path) => Entry::Shared(path),
                Runtime::Archive(path) => Entry::Archive { path, whole: false },
            });
        }
    }

    /// Ends the line with the toolkit's libraries that the module names, and then the runtimes.
    pub fn finish(mut self, named: &[String], cudart: Cudart, is_device_linked: bool) -> Self {
        let runtime = cudart.library();
        for name in named.iter().map(String::as_str).chain(is_device_linked.then_some("cudadevrt")).chain(runtime) {
            self.add(Entry::Toolkit(name.to_owned()));
        }
        self.add(Entry::Runtimes);
        self
    }
}

impl Entry {
    pub fn archive(&self) -> Option<&Path> {
        match self {
            Self::Module { path, .. } | Self::Archive { path, .. } => Some(path),
            _ => None,
        }
    }
}
