//! Compiles with one call of a compiler's driver, and learns from it which files were read.
//!
//! A module's plain build and a build tool's command both go through here.

use super::Nvcc;
use super::stage::Stage;
use cudagen_base::error::Result;
use cudagen_config::toolchain::Version;
use cudagen_cpp::depfile;
use cudagen_exec::{Action, Outcome, Outputs, Read};
use std::path::{Path, PathBuf};

/// The first release of nvcc with `--frandom-seed`.
const SEEDED: Version = Version::new(12, 9);
pub const DEPFILE: &str = "read.d";
const ASSEMBLER_DEPFILE: &str = "assembled.d";

/// The program that an action calls.
#[derive(Clone, Copy)]
pub enum Driver {
    Nvcc,
    HostCompiler,
}

/// The files that one call read.
pub struct Listed {
    pub included: Vec<PathBuf>,
    /// Those of `.incbin` and `.include`, if the assembler listed them.
    pub assembled: Option<Vec<PathBuf>>,
}

/// The hashes of which nvcc makes a source's internal names.
pub struct Seeds<'a> {
    /// It stands for the source's path.
    pub of_source: &'a str,
    /// It counts only where the source has no external definition, and must differ between the objects of a program.
    pub of_object: &'a str,
}

pub fn listing_includes(action: Action) -> Action {
    action.arg("-MD").output("-MF", DEPFILE)
}

/// Only gcc's assembler can do this.
pub fn listing_assembler_inputs(action: Action, driver: Driver) -> Action {
    match driver {
        // The scratch folder's path may hold spaces, but no quote or comma.
        Driver::Nvcc => action.scratch_arg_between(r"-Xcompiler=-Wa\,--MD\,'", ASSEMBLER_DEPFILE, "'"),
        Driver::HostCompiler => action.args(["-Xassembler", "--MD"]).output("-Xassembler", ASSEMBLER_DEPFILE),
    }
}

/// Keeps nvcc's process number and the source's absolute path out of symbols, so that two builds give the same bytes.
///
/// `arguments` are the user's own.
pub fn reproducible<'a, 'b>(
    action: Action<'a>,
    seeds: Seeds,
    release: Version,
    mut arguments: impl Iterator<Item = &'b str>,
) -> Action<'a> {
    let word = |seed: &str| format!("cudagen-{}", &seed[..16]);
    let needs_seed = release >= SEEDED && !arguments.any(|argument| argument.contains("-frandom-seed"));
    (action.arg("--keep").output("--keep-dir", ""))
        .arg(format!("-Xcudafe=--orig_src_path_name={}", word(seeds.of_source)))
        .args(needs_seed.then(|| format!("--frandom-seed={}", word(seeds.of_object))))
}

impl Nvcc<'_> {
    /// The files that a source includes when it is compiled with these arguments. Returns `None` if it cannot be read so.
    pub fn list_includes(&self, source: &str, arguments: &[String]) -> Result<Option<Vec<PathBuf>>> {
        let action = self.action().args(arguments).arg("-M").output("-MF", DEPFILE).arg(source);
        Ok(match self.executor.run(&action, &Stage::Preprocess.of(source))? {
            Outcome::Succeeded(outputs) => Some(Listed::read(&outputs)?.included),
            Outcome::Failed(_) => None,
        })
    }
}

impl Listed {
    pub fn read(outputs: &Outputs) -> Result<Self> {
        let mut included = depfile::parse(&outputs.text(DEPFILE)?);
        included.retain(|path| !outputs.scratch.holds(path));
        // The assembler's list also has the compiler's temporary files, and the source's bare name.
        let is_input = |path: &Path| outputs.scratch.root().join(path).is_file() && !outputs.scratch.holds(path);
        let mut assembled = outputs.text(ASSEMBLER_DEPFILE).ok().map(|text| depfile::parse(&text));
        assembled.iter_mut().for_each(|listed| listed.retain(|path| is_input(path)));
        Ok(Self { included, assembled })
    }

    /// `has_assembler` says whether the call made host code.
    pub fn for_cache(&self, has_assembler: bool) -> Read {
        let files = self.included.iter().chain(self.assembled.iter().flatten()).cloned().collect();
        Read { files, lacks_assembler_inputs: has_assembler && self.assembled.is_none() }
    }
}
