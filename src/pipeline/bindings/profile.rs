//! Keeps Cargo's profile out of the questions to the compiler, so that all profiles share the cached answers.
//!
//! Debug information changes no declaration. Optimisation changes one only through the macros that it defines.

use cudagen_base::files;
use cudagen_config::flags::{Flags, Opt};
use cudagen_config::plan::Profile;
use cudagen_nvcc::Nvcc;
use cudagen_nvcc::compiled::Compiled;
use std::cell::OnceCell;
use std::path::Path;

/// How the names of the macros start that follow from `-O`.
const OF_OPTIMISATION: &[&str] = &["__OPTIMIZE", "__NO_INLINE__"];

pub(super) struct ProfileFilter<'a> {
    nvcc: &'a Nvcc<'a>,
    files: Vec<&'a Path>,
    /// The files are read only once some arguments hold an `-O`.
    files_ask: OnceCell<bool>,
}

impl<'a> ProfileFilter<'a> {
    pub fn new(nvcc: &'a Nvcc<'a>) -> Self {
        Self { nvcc, files: Vec::new(), files_ask: OnceCell::new() }
    }

    pub fn of_sources(nvcc: &'a Nvcc<'a>, compiled: &'a [Compiled]) -> Self {
        let mut filter = Self::new(nvcc);
        for source in compiled {
            for path in &source.inputs {
                filter.add_read(path);
            }
        }
        filter
    }

    /// Adds a file that the compiler will read. A header's layouts must suit a library that was compiled with any
    /// `-O`, so those of the system are passed over.
    pub fn add_read(&mut self, path: &'a Path) {
        if !self.nvcc.is_system(path) {
            self.files.push(path);
        }
    }

    /// Adds a file whose own constants are bound, wherever it lies.
    pub fn add_bound(&mut self, path: &'a Path) {
        self.files.push(path);
    }

    /// nvcc's arguments without those of the profile that cannot change what the files declare.
    pub fn apply(&self, flags: &Flags) -> Vec<String> {
        let debug_flag = Profile::host_debug_flag(&self.nvcc.toolchain.target);
        let keeps_optimisation = flags.has(Opt::Optimize) && self.can_tell_optimisation(flags);
        let mut arguments = Vec::new();
        for flag in flags.iter() {
            if flag.arguments != [debug_flag] && (flag.option != Opt::Optimize || keeps_optimisation) {
                arguments.extend_from_slice(&flag.arguments);
            }
        }
        arguments
    }

    fn can_tell_optimisation(&self, flags: &Flags) -> bool {
        let asks = |text: &str| OF_OPTIMISATION.iter().any(|name| text.contains(name));
        let files_ask = || {
            let mut all = cudagen_base::distinct(self.files.iter().copied()).into_iter();
            all.any(|path| files::read_text(&self.nvcc.root().join(path)).is_ok_and(|text| asks(&text)))
        };
        flags.arguments().chain(self.nvcc.flags.arguments()).any(asks) || *self.files_ask.get_or_init(files_ask)
    }
}
